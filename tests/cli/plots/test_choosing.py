"""Which capture and which process a command means."""

import pytest
from plot_captures import Capture, ranks, solver

from harness import MIB, wait_until

pytestmark = pytest.mark.sim_only


@pytest.mark.parametrize(
    "command",
    [
        *["ps", "jobs", "devices", "show", "stacks"],
        *["leaks", "kernels", "ooms", "timeline", "plot"],
        "diff --from 2s",
        "export --format csv",
        "report -o -",
    ],
)
def test_a_capture_needs_no_option(bare_node, command):
    solver(bare_node.folder / "run.gpumem")
    short = bare_node.ctl(*command.split(), "run.gpumem").stdout
    long = bare_node.ctl(*command.split(), "--file", "run.gpumem").stdout
    # A report has the time at which it was made.
    assert "solver" in short if "report" in command else short == long != ""


def test_a_number_is_a_pid_whatever_files_there_are(bare_node):
    ranks(bare_node.folder / "ranks")
    solver(bare_node.folder / "101")
    for words in (["ranks", 101], [101, "ranks"], [".//101", "ranks", 101]):
        assert bare_node.query("show", *words)["rank"] == 1
    assert bare_node.query("show", "./101")["pid"] == 4211
    assert "put ./ before" in bare_node.ctl("show", 5, 101, check=False).stderr


def test_folders_and_stdin_are_captures_too(bare_node):
    path = solver(bare_node.folder / "run.gpumem")
    assert bare_node.query("show", ".")["pid"] == 4211
    with path.open("rb") as file:
        assert bare_node.query("show", "-", stdin=file)["pid"] == 4211


def test_two_captures_are_compared_from_any_moment(bare_node):
    for name in "ab":
        solver(bare_node.folder / name)
    assert bare_node.query("diff", "a", "b")["bytes"] == 0
    assert bare_node.query("diff", "a", "b", 4211, "--from", "2s")["bytes"] == 2304 * MIB


def test_a_missing_capture_is_named(bare_node):
    result = bare_node.ctl("stacks", "gone.gpumem", check=False)
    assert result.returncode == 1
    assert "cannot read gone.gpumem: No such file" in result.stderr


def test_the_command_that_run_prints_opens_the_capture(node):
    said = node.ctl("run", "-o", "123", "--", node.build.gpujob, "use 0", "alloc 1M").stderr
    assert said.endswith("  gpumemctl show ./123\n")


def launched(path, n_workers):
    """The launcher outlives the capture, and only the workers allocate."""
    capture = Capture()
    capture.process("launcher", 10)
    loader = capture.process("loader", 11)
    loader.allocate(1, loader.site(kind="KIND_PINNED"), MIB)
    workers = [capture.process("worker", 20 + i) for i in range(n_workers)]
    for worker in workers:
        worker.free(3, worker.allocate(2, worker.site(stack=["step"]), MIB))
    for process in (loader, *workers):
        process.exit(4)
    return capture.save(path)


@pytest.mark.parametrize("job", [[], ["--job", "run:r"]])
def test_processes_with_no_gpu_memory_are_passed_over(bare_node, job):
    path = launched(bare_node.folder / "run.gpumem", 1)
    for command in ("show", "kernels", "leaks"):
        assert bare_node.query(command, path, *job)["pid"] == 20
    assert "step" in bare_node.ctl("stacks", path, "--at", "peak", *job).stdout
    assert "step" in bare_node.ctl("export", path, "--format", "mem-events", *job).stdout
    assert bare_node.query("show", path, 11)["command"] == "loader"


def test_the_question_names_only_those_with_memory(bare_node):
    said = bare_node.ctl("show", launched(bare_node.folder / "x", 2), check=False).stderr
    assert said.endswith(
        "2 processes match; choose one by PID or --rank: 20 (worker), 21 (worker)\n"
    )


def test_a_live_job_is_chosen_over_its_helpers_and_over_ended_jobs(node):
    ended = node.job()
    ended.call("alloc", MIB)
    ended.finish()
    wait_until(lambda: node.rows(ended.pid)[0]["state"] == "exited", "its end")
    job = node.job()
    assert node.query("show")["pid"] == job.pid
    node.job(device=None).call("init")
    assert node.query("show")["pid"] == job.pid
    node.job()
    job.call("alloc", MIB)
    assert node.query("stacks", job.pid)["bytes"] == MIB
    assert node.query("stacks")["pid"] == job.pid
    assert "this starts CUPTI" in node.ctl("kernels", "--for", "10ms").stderr
