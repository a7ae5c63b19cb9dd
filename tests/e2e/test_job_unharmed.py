"""The job cannot tell that the injector is there."""

import signal

import pytest

from harness import MIB, eventually, expect, explained, wait_until


def test_queries_during_a_capture_do_not_break_it(node):
    job = node.job()
    job.call("alloc_async", MIB)
    job.call("launch", 1)
    state = job.call("current")
    job.call("capture")
    job.call("launch", 3)
    job.call("free_async", job.call("alloc_async", 8 * MIB))
    for _ in range(3):
        expect(node, job, allocated=MIB)
        node.query("kernels", job.pid)
    job.call("replay", job.call("end_capture"), 1)
    job.call("sync")
    explained(node, job, allocated=33 * MIB, graph=32 * MIB)
    assert job.call("current") == state
    assert job.call("on", 1, "current")[0] == 0


def hang_a_query(node, job):
    node.fault("query-hang")
    job.call("alloc", MIB)
    node.query("show", job.pid)  # Wakes the injector's thread, and gives up waiting for it.


@pytest.mark.sim_only
def test_a_query_that_was_stuck_touches_nothing_that_was_destroyed_meanwhile(node):
    node.fault("dead-handles-crash")
    job = node.job()
    primary = job.call("current")[0]
    pool = job.call("pool_create", 0)
    second = job.call("ctx_create", 0)
    job.call("ctx_set", primary)
    hang_a_query(node, job)
    job.call("pool_destroy", pool)
    job.call("ctx_destroy", second)
    node.fault("query-hang", on=False)
    explained(node, job, allocated=MIB)
    assert job.finish() == 0


@pytest.mark.sim_only
def test_the_job_waits_for_a_stuck_query_only_once(node):
    job = node.job()
    hang_a_query(node, job)
    # With a wait of 100 ms for each, the job would count as hung.
    job.send("use 0\nrelease 0\n" * 1000 + "exit 7")
    assert job.wait() == 7


@pytest.mark.sim_only
def test_the_injectors_threads_take_no_signals(node):
    job = node.job()
    expect(node, job, traced=True)
    for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT, signal.SIGPIPE, signal.SIGALRM):
        assert job.call("signal", int(number)) == number
    job.signal(signal.SIGTERM)
    assert job.wait() == -signal.SIGTERM


@pytest.mark.sim_only
@pytest.mark.parametrize("with_daemon", [True, False])
def test_errno_is_untouched(bare_node, with_daemon):
    if with_daemon:
        bare_node.start_daemon()
    assert bare_node.job(device=None).call("watch_errno") == 0


@pytest.mark.sim_only
def test_descriptors_that_the_job_closes_and_reuses_are_left_alone(node):
    if "thread" in node.build.sanitizers:
        pytest.skip("closing another thread's descriptor is itself the race that it would report")
    job = node.job()
    job.call("alloc", 10 * MIB)
    expect(node, job, allocated=10 * MIB)
    reused = job.call("reuse_fds")
    job.call("leak", 5 * MIB)
    job.call("on", 1, "use", 0)
    job.call("on", 1, "alloc_free", 1000, MIB)
    expect(node, job, state="running", allocated=15 * MIB, peak_allocated=16 * MIB)
    assert job.call("check_fds", reused) == 0
    assert job.finish() == 0


@pytest.mark.sim_only
@pytest.mark.parametrize(
    "from_start, n_granted",
    [*((True, n) for n in (0, 1, 2, 3, 5, 8, 13, 21, 34)), *((False, n) for n in (0, 1, 3, 8))],
)
def test_when_the_injectors_malloc_fails_the_job_runs_and_no_figure_lies(
    node, from_start, n_granted
):
    if node.build.sanitizers:
        pytest.skip("a sanitizer's malloc cannot be wrapped")
    preload = node.build.testbin / "libfailing_malloc.so"
    if from_start:
        node.fault("malloc-fails")
    job = node.job(env={"LD_PRELOAD": preload, "GMD_SIM_MALLOCS_LEFT": n_granted})
    node.fault("malloc-fails")
    address = job.call("alloc", 10 * MIB)
    job.call("alloc_many", 3000, 1024)
    job.call("alloc_async", 2 * MIB)
    job.call("vmm_create", 2 * MIB)
    job.call("launch", 100)
    job.call("free", address)
    job.fails("alloc", 1 << 42)
    node.fault("malloc-fails", on=False)

    def check():
        rows = node.rows(job.pid)
        assert rows
        for row in rows:
            if row["complete"]:
                assert [gpu["allocated_bytes"] for gpu in row["gpus"]] == [4 * MIB + 3000 * 1024]
            else:
                assert row["incomplete_reason"] or row["untraced_reason"]

    eventually(check)
    assert job.finish() == 0 and job.log == ""


@pytest.mark.sim_only
@pytest.mark.parametrize("fault", ["cupti-taken", "cupti-too-new"])
@pytest.mark.hooks("cupti")
def test_without_a_usable_cupti_the_job_runs_and_ps_says_why(node, fault):
    node.fault(fault)
    assert_untraced_for_cupti(node, node.job())


@pytest.mark.sim_only
def test_without_any_cupti_only_its_own_back_end_fails(node, hooks):
    # An empty file in the library's place stops the loader from going on to a real one.
    folder = node.folder / "lib"
    folder.mkdir()
    (folder / "libcuda.so.1").symlink_to(node.build.sim / "libcuda.so.1")
    for name in ("libcupti.so", "libcupti.so.12", "libcupti.so.13"):
        (folder / name).touch()
    env = {"LD_LIBRARY_PATH": folder, "GPUMEM_CUPTI": folder / "libcupti.so.13"}
    job = node.job(env=env)
    if hooks == "cupti":
        assert_untraced_for_cupti(node, job)
    else:
        job.call("alloc", MIB)
        expect(node, job, allocated=MIB, kernel_state="sampled", cupti_problem=None)


def assert_untraced_for_cupti(node, job):
    job.call("alloc", MIB)
    job.call("launch", 1)

    def check():
        rows = node.rows(job.pid)
        assert [row["traced"] for row in rows] == [False]
        assert "cupti" in rows[0]["untraced_reason"].lower()

    eventually(check)
    assert "untraced" in node.ctl("ps").stdout
    assert job.finish() == 0 and job.log == ""


@pytest.mark.sim_only
def test_disable_does_nothing_at_all(node):
    job = node.job(env={"GPUMEM_DISABLE": "1"})
    job.call("alloc", MIB)
    (row,) = wait_until(lambda: node.rows(job.pid))
    assert not row["traced"]
    with open(f"/proc/{job.pid}/maps") as maps:
        assert "libcupti" not in maps.read()


@pytest.mark.sim_only
def test_the_injector_speaks_only_when_asked(node):
    argv = [node.build.gpujob, "use 0", "alloc 1M"]
    assert node.run(argv, traced=True).stderr == ""
    asked = node.run(argv, traced=True, env={"GPUMEM_LOG": "1"})
    assert "gpumem" in asked.stderr and "gpumem" not in asked.stdout
