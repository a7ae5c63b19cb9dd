"""From an allocation in a job to the named line in `gpumemctl stacks`."""

import json
import os
import re
import resource
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from interpreters import HERE, every_python, skip_if_sanitized

from harness import GIB, MIB, eventually, wait_until

OWNER, DAEMON = 61001, 61002
FORWARD = "model::Layer::forward(int)"
sim_only = pytest.mark.sim_only
needs_root = pytest.mark.needs_root


def frames_of(node, *arguments):
    def ask():
        groups = node.query("stacks", *arguments)["groups"]
        assert [group["bytes"] for group in groups] == [2 * MIB]
        return groups[0]["frames"]

    return eventually(ask)


def assert_calls(node, expected, *arguments):
    """The frames hold these (function, file's name, line), one straight after another."""

    def check():
        frames = frames_of(node, *arguments)
        found = [(f["function"], f["file"] and Path(f["file"]).name, f["line"]) for f in frames]
        assert expected[0] in found
        assert found[found.index(expected[0]) :][: len(expected)] == expected
        return frames[found.index(expected[0]) :]

    return eventually(check)


def wait_for_function(node, job, name):
    wait_until(lambda: name in [frame["function"] for frame in frames_of(node, job.pid)], name)


def start(node, library=None, function="sample_run", prefix=(), program=None, **options):
    """Returns the job, and the calls that it says it made."""
    library = library or node.build.testbin / "libstacks_sample.so"
    program = program or node.build.testbin / "stacks_job"
    job = node.spawn([*prefix, program, library, function], **options)
    names = ["allocate", "reserve", FORWARD, "sample_run"]
    files = ["job.c", "sample.c", "sample.c", "sample.c"]
    return job, list(zip(names, files, map(int, job.read_line().split()), strict=True))


def unnamed(calls):
    return [calls[0], (None, None, None), ("sample_run", None, None)]


def copy_job(node, folder):
    folder.mkdir()
    for name in ("stacks_job", "libstacks_sample.so"):
        shutil.copy(node.build.testbin / name, folder)
    return {"program": folder / "stacks_job", "library": folder / "libstacks_sample.so"}


def tool(*argv):
    if not shutil.which(argv[0]):
        pytest.skip(f"needs {argv[0]}")
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def in_mount_namespace(mount):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    return ["unshare", "--mount", "sh", "-c", f'{mount} && exec "$@"', "sh"]


def test_a_library_opened_late_by_a_relative_path(node):
    job, calls = start(node, "./libstacks_sample.so", cwd=node.build.testbin)
    frames = assert_calls(node, calls, job.pid)
    assert [frame["library"] for frame in frames[:2]] == ["stacks_job", "libstacks_sample.so"]
    assert "libgpumem.so" not in [frame["library"] for frame in frames_of(node, job.pid)]


def test_a_stripped_library_shows_as_library_and_offset(node):
    job, calls = start(node, node.build.testbin / "libstacks_sample_stripped.so")
    frame = assert_calls(node, unnamed(calls), job.pid)[1]
    assert f"{frame['library']}+{frame['offset']:#x}" in node.ctl("stacks", job.pid).stdout


def test_an_unusual_frame_is_crossed(node):
    job, calls = start(node, function="sample_run_oddly")
    assert_calls(node, calls[:1], job.pid)
    wait_for_function(node, job, "main")


def test_a_frame_that_cannot_be_crossed_leaves_a_short_stack(node):
    job, calls = start(node, function="sample_run_blindly")
    assert [frame["library"] for frame in assert_calls(node, calls[:1], job.pid)[1:]] == [
        "libstacks_sample.so"
    ]
    assert node.query("stacks", job.pid)["groups"][0]["truncated"]


def test_after_the_job_has_ended_and_its_files_are_gone(node):
    job, calls = start(node, **copy_job(node, node.folder / "gone"))
    assert job.finish() == 0
    shutil.rmtree(node.folder / "gone")
    assert_calls(node, calls, job.pid, "--at", "peak")


def test_a_capture_needs_neither_the_files_nor_the_daemon(node):
    paths = copy_job(node, node.folder / "gone")
    capture = node.folder / "job.gpumem"
    result = node.ctl("run", "-o", capture, "--", *paths.values(), "sample_run")
    shutil.rmtree(node.folder / "gone")
    node.daemon.stop()
    calls = [(FORWARD, "sample.c", int(result.stdout.split()[2]))]
    assert_calls(node, calls, "--file", capture, "--at", "peak")


def test_a_restarted_daemon_gets_the_files_again(node):
    job, calls = start(node)
    assert_calls(node, calls, job.pid)
    node.daemon.kill()
    node.start_daemon()
    assert_calls(node, calls, job.pid)


def status_of(pid):
    """The process's state and its parent's PID; dead if it is gone."""
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return "X", 0
    return state, int(parent)


@sim_only
def test_the_reader_is_limited_and_ends_with_the_daemon(node):
    job, calls = start(node)
    assert_calls(node, calls, job.pid)
    pids = map(int, filter(str.isdigit, os.listdir("/proc")))
    [child] = [pid for pid in pids if status_of(pid)[1] == node.daemon.pid]
    assert resource.prlimit(child, resource.RLIMIT_CORE) == (0, 0)
    if not node.build.sanitizers:
        assert resource.prlimit(child, resource.RLIMIT_DATA) == (2 * GIB, 2 * GIB)
    node.daemon.kill()
    wait_until(lambda: status_of(child)[0] in "XZ", "the reader's end")


def test_stacks_can_be_switched_off(node):
    job, _ = start(node, env={"GPUMEM_STACKS": "off"})
    assert not frames_of(node, job.pid)


@every_python
def test_python_lines(node, python):
    skip_if_sanitized(node.build)
    job = node.spawn([python, HERE / "python_job.py"])
    expected = json.loads(job.read_line())
    frames = [frame for frame in frames_of(node, job.pid) if frame["language"] == "python"]
    assert [[f["function"], f["file"], f["line"]] for f in frames] == expected


def compile_sample(node, compiler, *flags):
    library = node.folder / "libsample.so"
    # With one section, GCC's DWARF 4 loses a call that is inlined at its very start.
    flags = ["-O2", "-g", "-ffunction-sections", "-shared", "-fPIC", "-Wl,--build-id", *flags]
    tool(compiler, *flags, HERE / "sample.cpp", "-o", library)
    return library


@sim_only
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("flag", ["-gdwarf-4", "-gdwarf-5", "-gz"])
def test_cpp_names(node, compiler, flag):
    job, calls = start(node, compile_sample(node, compiler, flag))
    expected = [
        ("model::Pool<unsigned int>::reserve(unsigned int (*)())", "sample.cpp", calls[1][2]),
        ("model::forward(unsigned int (*)())", "sample.cpp", calls[2][2]),
    ]
    assert assert_calls(node, expected, job.pid)[0]["file"] == str(HERE / "sample.cpp")


@sim_only
@pytest.mark.parametrize("way", ["split", ".gnu_debugaltlink", ".gnu_debuglink"])
def test_paths_that_a_binary_names_are_not_opened(node, way):
    """Opening the named pipe would block the reader for longer than the test waits."""
    library = compile_sample(node, "g++", *(["-gsplit-dwarf"] if way == "split" else []))
    trap = next(node.folder.glob("*.dwo"), node.folder / "trap")
    trap.unlink(missing_ok=True)
    os.mkfifo(trap)
    if way != "split":
        (node.folder / "link").write_bytes(bytes(trap) + bytes(1) + b"x" * 20)
        tool("objcopy", "--add-section", f"{way}={node.folder}/link", library)
    job, _ = start(node, library)
    wait_for_function(node, job, "model::forward(unsigned int (*)())")


@sim_only
@needs_root
@pytest.mark.parametrize("private", [None, "file", "folder"])
def test_only_world_readable_debug_files_are_read(bare_node, private):
    node = bare_node
    library = node.folder / "libsample.so"
    tool("objcopy", "--strip-all", node.build.testbin / "libstacks_sample.so", library)
    build_id = re.search(r"Build ID: (\w+)", tool("readelf", "-n", library))[1]
    debug = node.folder / f"upper/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    debug.parent.mkdir(parents=True)
    tool("objcopy", "--only-keep-debug", node.build.testbin / "libstacks_sample.so", debug)
    debug.chmod(0o600 if private == "file" else 0o644)
    debug.parent.chmod(0o700 if private == "folder" else 0o755)
    if not Path("/usr/lib/debug").is_dir():
        pytest.skip("needs a /usr/lib/debug to mount over")

    prefix = in_mount_namespace(f"mount --bind {node.folder}/upper/debug /usr/lib/debug")
    wrapper = node.folder / "gpumemd"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([*prefix, str(node.build.gpumemd)])} "$@"\n')
    wrapper.chmod(0o755)
    node.start_daemon(program=wrapper)
    job, calls = start(node, library)
    assert_calls(node, unnamed(calls) if private else calls, job.pid)


@sim_only
@needs_root
def test_a_job_in_its_own_mount_namespace(node):
    paths = copy_job(node, node.folder / "image")
    inside = node.folder / "inside"
    inside.mkdir()
    shutil.copy(node.build.testbin / "libstacks_sample_stripped.so", inside / paths["library"].name)
    prefix = in_mount_namespace(f"mount --bind {node.folder}/image {inside}")
    job, calls = start(node, prefix=prefix, **{key: inside / p.name for key, p in paths.items()})
    assert_calls(node, calls, job.pid)


@sim_only
@needs_root
def test_a_private_home_with_the_daemon_as_another_user(bare_node):
    node = bare_node
    tree = node.folder / "tree"  # The build tree itself may be in a private folder.
    for part in ("bin", "lib", "libexec", "sim"):
        shutil.copytree(node.build.root / part, tree / part)
    node.env |= {"LD_LIBRARY_PATH": tree / "sim", "GPUMEM_CUPTI": tree / "sim/libcupti.so.13"}
    os.chown(node.folder, DAEMON, DAEMON)
    node.start_daemon(program=tree / "bin/gpumemd", user=DAEMON, group=DAEMON, extra_groups=[])

    home = node.folder / "home"
    paths = copy_job(node, home)
    for path in (home, *paths.values()):
        os.chown(path, OWNER, OWNER)
        path.chmod(0o700)
    env = {"CUDA_INJECTION64_PATH": tree / "lib/libgpumem.so"}
    job, calls = start(node, env=env, user=OWNER, group=OWNER, extra_groups=[], **paths)
    assert_calls(node, calls, job.pid)
