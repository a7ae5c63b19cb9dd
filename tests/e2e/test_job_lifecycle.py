"""Forks, execs and every way to end: the job never hangs, and its end is seen."""

import os
import signal

import pytest

from harness import MIB, eventually, expect, figures, kernel_counts, wait_until

EXITS, LINGERS, EXECS, ALLOCATES = range(4)
NOT_INITIALIZED = 3
# A child of a threaded program cannot be checked for leaks.
FORKING = {"LSAN_OPTIONS": "detect_leaks=0"}


def test_forked_children_leave_the_parents_figures_alone(node):
    job = node.job(env=FORKING)
    job.call("alloc", 10 * MIB)
    job.call("launch", 3)
    job.call("background", "alloc_free", 0, MIB)
    for plan in (EXITS, EXECS) * 3:
        assert job.call("wait", job.call("fork", plan)) == 0
    assert job.call("wait", job.call("fork", ALLOCATES, MIB)) == NOT_INITIALIZED
    job.call("join")
    job.call("sync")
    expect(node, job, state="running", allocated=10 * MIB, peak_allocated=11 * MIB, ending=None)
    assert kernel_counts(node, job)[1] == {"tick": 3}
    assert [row["pid"] for row in node.query("ps", "--all")["processes"] if row["traced"]] == [
        job.pid
    ]


@pytest.mark.sim_only
def test_a_raw_clone_exits_without_hanging(node):
    if node.build.sanitizers:
        pytest.skip("sanitizers do not survive a raw clone")
    job = node.job()
    job.call("alloc", 10 * MIB)
    job.call("launch", 3)
    expect(node, job, allocated=10 * MIB)
    assert job.call("wait", job.call("clone", EXITS)) == 0
    job.call("alloc", MIB)
    expect(node, job, state="running", allocated=11 * MIB, ending=None)


@pytest.mark.sim_only
@pytest.mark.parametrize("how", ["fork", "clone"])
@pytest.mark.parametrize("end, ending", [("exit", "exit"), ("_exit", "killed")])
def test_the_parents_end_is_seen_while_its_child_lives(node, how, end, ending):
    job = node.job(env=FORKING)
    job.call("alloc", 10 * MIB)
    expect(node, job, allocated=10 * MIB)
    child = job.call(how, LINGERS)
    job.send(end, 0)
    assert job.wait() == 0
    expect(node, job, state="exited", ending=ending, allocated=10 * MIB, complete=end == "exit")
    os.kill(child, 0)


@pytest.mark.sim_only
def test_workers_forked_before_cuda_starts_are_jobs_of_their_own(node):
    job = node.job(device=None, env=FORKING)
    sizes = {job.call("fork", ALLOCATES, size): size for size in (MIB, 2 * MIB, 3 * MIB)}
    job.call("use", 0)
    job.call("alloc", 4 * MIB)

    def check():
        rows = node.query("ps")["processes"]
        assert {row["pid"]: figures(row)["allocated"] for row in rows} == {
            **sizes,
            job.pid: 4 * MIB,
        }

    eventually(check)


@pytest.mark.sim_only
def test_exec_ends_one_record_and_starts_another(node):
    job = node.job()
    job.call("alloc", 10 * MIB)
    expect(node, job, allocated=10 * MIB)
    job.call("exec")
    job.call("use", 0)
    job.call("alloc", 3 * MIB)

    def check():
        rows = [figures(row) for row in node.rows(job.pid) if row["traced"]]
        assert sorted((row["state"], row["ending"], row["allocated"]) for row in rows) == [
            ("exited", "exec", 10 * MIB),
            ("running", None, 3 * MIB),
        ]

    eventually(check)


def sim_only(*values, name):
    return pytest.param(*values, id=name, marks=pytest.mark.sim_only)


@pytest.mark.parametrize(
    "steps",
    [
        sim_only(["exit 7"], name="main thread"),
        sim_only(["on 1 exit 7"], name="other thread"),
        pytest.param(["launch 1", "background launch 0", "sleep 20", "exit 7"], id="launching"),
        pytest.param(["launch 1", "capture", "launch 3", "on 1 exit 7"], id="capturing"),
        sim_only(["background alloc_free 0 1", "sleep 5", "on 1 exit 7"], name="allocating"),
    ],
)
def test_exit_keeps_its_status_and_loses_nothing(node, steps):
    job = node.spawn([node.build.gpujob, "use 0", "alloc 10M", "spike 100M", *steps])
    assert job.wait() == 7
    expect(node, job, state="exited", exit_status=7, peak_allocated=110 * MIB, allocations=10 * MIB)
    assert job.log == ""


@pytest.mark.sim_only
def test_a_free_by_a_late_destructor_is_no_leak(node):
    # The handler is registered before the injector's, so it runs after it.
    steps = ["free_at_exit", "use 0", "alloc 10M", "free_at_exit $3"]
    job = node.spawn([node.build.gpujob, *steps])
    assert job.wait() == 0
    expect(node, job, state="exited", allocated=0, peak_allocated=10 * MIB)
    assert node.query("leaks", job.pid)["groups"] == []


@pytest.mark.sim_only
def test_records_reach_the_daemon_unasked_so_a_kill_loses_only_the_newest(node):
    job = node.job()
    capture = node.folder / "job.gpumem"
    expect(node, job, allocated=0)
    node.spawn([node.build.gpumemctl, "record", str(job.pid), "-o", capture], traced=False)
    wait_until(lambda: capture.exists() and capture.stat().st_size, "the recording")
    job.call("alloc", 10 * MIB)
    job.call("launch", 5)

    # Reading the growing capture, unlike a query, asks nothing of the job.
    def check():
        assert figures(node.query("--file", capture, "show"))["allocated"] == 10 * MIB
        assert [k["count"] for k in node.query("--file", capture, "kernels")["kernels"]] == [5]

    eventually(check)
    assert job.kill() == -signal.SIGKILL
    expect(
        node,
        job,
        state="exited",
        ending="killed",
        exit_status=None,
        allocated=10 * MIB,
        complete=False,
    )
    leaks = node.query("leaks", job.pid)
    assert (leaks["verdict"], leaks["groups"]) == ("killed", [])


@pytest.mark.sim_only
def test_kernels_are_not_called_complete_while_a_flush_hangs(node):
    job = node.job(env={"GPUMEM_KERNELS": "on"})
    expect(node, job, kernels_complete=True)
    node.fault("cupti-flush-hang")
    job.call("launch", 5)
    for window in ((), ("--for", "10ms")):
        answer = node.query("kernels", job.pid, *window)
        assert not answer["complete"] and "not answering" in answer["incomplete_reason"]
    node.fault("cupti-flush-hang", on=False)
    expect(node, job, kernels_complete=True)
    assert kernel_counts(node, job)[1] == {"tick": 5}


@pytest.mark.sim_only
def test_a_flush_that_hangs_stops_neither_memory_tracing_nor_the_exit(node):
    job = node.job(env={"GPUMEM_KERNELS": "on"})
    job.call("launch", 5)
    node.fault("cupti-flush-hang")
    node.ctl("kernels", job.pid, check=False)
    job.call("alloc", 10 * MIB)
    expect(node, job, allocated=10 * MIB)
    job.call("alloc", MIB)
    assert job.finish() == 0
    expect(node, job, state="exited", allocated=11 * MIB, kernels_complete=False)
