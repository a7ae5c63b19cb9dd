"""Python frames, read from real interpreters with no driver and no daemon."""

import shutil
import subprocess
from pathlib import Path

import pytest
from interpreters import HERE, every_python, skip_if_sanitized

CASES = [
    "kinds_of_call",
    "kinds_of_call_in_a_thread",
    "threads_that_share_code",
    "every_line_of_real_code",
    "unusual_names",
    "code_at_a_used_address",
    "order_among_native_frames",
    "deep_stacks",
    "thread_without_python",
    "nothing_is_written",
    "exit_while_threads_capture",
]


@pytest.fixture
def probe(build):
    skip_if_sanitized(build)
    return build.testbin / "libstacks_probe.so"


def output(*argv):
    result = subprocess.run(argv, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def setting(python, name):
    return output(python, "-c", f"import sysconfig; print(sysconfig.get_config_var('{name}'))")


@every_python
@pytest.mark.parametrize("case", CASES)
def test_frames_match_the_interpreters_own(probe, python, case):
    assert output(python, HERE / "python_cases.py", probe, case) == "passed"


@every_python
def test_a_shared_libpython_loaded_late(build, probe, python):
    version = setting(python, "LDVERSION")
    library = Path(setting(python, "LIBDIR")) / f"libpython{version}.so.1.0"
    if not library.exists():
        pytest.skip("this Python has no shared library")
    host = [build.testbin / "stacks_python_host", probe, library, python]
    for case in ("kinds_of_call", "order_among_native_frames"):
        assert output(*host, HERE / "python_cases.py", probe, case) == "passed"


@pytest.mark.sim_only
@every_python
@pytest.mark.parametrize("flags", [[], ["-DPy_GIL_DISABLED=1"]], ids=["as-built", "free-threaded"])
def test_offsets_match_the_real_headers(python, flags, tmp_path):
    if flags and int(setting(python, "VERSION").split(".")[1]) < 13:
        pytest.skip("this version has no free-threaded build")
    include = Path(setting(python, "INCLUDEPY"))
    if not (include / "Python.h").exists() or not shutil.which("cc"):
        pytest.skip("needs this Python's headers and a compiler")
    root = HERE.parents[2]
    sources = [HERE / "python_layout_check.c", root / "injector/stacks/python_layout.c"]
    output("cc", *flags, f"-I{include}", f"-I{root}", *sources, "-o", tmp_path / "check")
    assert output(tmp_path / "check") == ""
