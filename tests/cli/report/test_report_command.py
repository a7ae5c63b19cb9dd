"""What `report` writes and says, with no browser."""

import signal

import pytest

pytestmark = pytest.mark.sim_only


def test_it_needs_an_output(bare_node):
    result = bare_node.ctl("report", check=False)
    assert result.returncode == 2 and "needs -o" in result.stderr


def test_json_names_the_file_and_a_dash_is_stdout(node):
    node.job().call("alloc", 1 << 20)
    answer = node.query("report", "-o", "r.html")
    assert answer == {"schema": 1, "report": "r.html", "n_processes": 1, "n_detailed": 1}
    text = node.ctl("report", "-o", "-").stdout
    assert text.startswith("<!doctype html>") and text.endswith("</html>\n")


def test_a_failure_leaves_the_old_report(node):
    path = node.folder / "r.html"
    path.write_text("old")

    def expect_failure(cause, *arguments):
        result = node.ctl("report", "-o", path, *arguments, check=False)
        assert result.returncode == 1 and cause in result.stderr
        assert path.read_text() == "old" and not list(node.folder.glob(".*"))

    expect_failure("no process matches")
    job = node.job()
    expect_failure("no process matches", job.pid, "--rank", 7)
    expect_failure("missing.gpumem", "--file", "missing.gpumem")
    expect_failure("missing.supp", "--suppressions", "missing.supp")
    expect_failure("cannot write no/r.html", "-o", "no/r.html")
    node.daemon.signal(signal.SIGSTOP)
    expect_failure("did not answer", "--timeout", "100ms")


def test_a_capture_is_never_overwritten(node):
    node.ctl("run", "-o", "job.gpumem", "--", node.build.gpujob, "use 0")
    before = (node.folder / "job.gpumem").read_bytes()
    assert node.ctl("report", "-f", "job.gpumem", "-o", "job.gpumem", check=False).returncode == 1
    assert (node.folder / "job.gpumem").read_bytes() == before
