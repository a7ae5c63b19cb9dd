"""Jobs under a compute limit. Only lower bounds are put on time, as a machine may be loaded.

That a job gets no less than its share is tested on a simulated clock, and by scripts/bench shares.
"""

import re
import select
import sys
import time
from contextlib import contextmanager

import pytest

from harness import kernel_counts, wait_until

ROUNDS_2_MS = 500_000
ROUNDS_20_US = 5_000
PLAIN, COOPERATIVE, EXTENDED = range(3)
# What a share that was saved up, and the last burst, can take off a span.
SLACK_SECONDS = 0.2
LOG = {"GPUMEM_LOG": "on"}


def finish(job, *command):
    job.call(*command)
    job.call("sync")


def charged_percents(job, gpu=0):
    """One for each period in which the job was charged. A period is a second or more."""
    return [float(figure) for figure in re.findall(rf"GPU {gpu}: charged ([\d.]+)%", job.log)]


def assert_not_overcharged(node, job, work_seconds, percent, gpu=0):
    """A slow host only lengthens the periods, which lowers the sum."""
    charged_seconds = sum(charged_percents(job, gpu)) / 100
    # A real GPU is somewhat slower than the simulator, and other tests share it.
    assert not node.simulated or charged_seconds < 2 * work_seconds + percent / 100


@contextmanager
def slowed(work_seconds, percent):
    start = time.monotonic()
    yield
    assert time.monotonic() - start > work_seconds * 100 / percent - SLACK_SECONDS


def assert_held(node, job, command, work_seconds=0.2, percent=25, gpu=0):
    with slowed(work_seconds, percent):
        finish(job, *command)
    assert_not_overcharged(node, job, work_seconds, percent, gpu)


def limited(node, percent, **env):
    return node.job(env={"GPUMEM_SM_LIMIT": percent, **LOG, **env})


@contextmanager
def shorter_than_a_pause(node):
    """A neighbour begins a pause of 20 s before the block, and must still be in it afterwards."""
    neighbour = limited(node, 1)
    finish(neighbour, "burn", 1, 100 * ROUNDS_2_MS)
    wait_until(lambda: kernel_counts(node, neighbour)[1], "the neighbour's record")
    neighbour.send("burn", 1, ROUNDS_20_US)
    yield
    assert not select.select([neighbour.popen.stdout], [], [], 0)[0]


def record_graph(job, n_kernels, rounds):
    job.call("capture")
    job.call("burn", n_kernels, rounds)
    return job.call("end_capture")


@pytest.mark.parametrize("how", [PLAIN, COOPERATIVE, EXTENDED])
def test_every_kind_of_launch_is_held(node, how):
    assert_held(node, limited(node, 25), ("burn", 100, ROUNDS_2_MS, how))


def test_short_kernels_are_held(node):
    assert_held(node, limited(node, 25), ("burn", 10_000, ROUNDS_20_US))


def test_a_graph_is_held_when_it_runs_and_not_while_it_is_captured(node):
    job = limited(node, 25)
    finish(job, "burn", 10, ROUNDS_2_MS)
    record_graph(job, 2_000, ROUNDS_2_MS)  # Charged, it would count as 4 s of work.
    assert_held(node, job, ("replay", record_graph(job, 200, ROUNDS_20_US), 50))


@pytest.mark.sim_only
def test_a_limit_needs_no_daemon(bare_node):
    assert_held(bare_node, limited(bare_node, 25), ("burn", 100, ROUNDS_2_MS))


def test_a_limit_turns_kernel_records_on(node):
    job = limited(node, 25, GPUMEM_KERNELS="off")
    assert_held(node, job, ("burn", 100, ROUNDS_2_MS))
    assert [kernel["count"] for kernel in node.query("kernels", job.pid)["kernels"]] == [100]


@pytest.mark.sim_only
def test_a_limit_on_one_gpu_leaves_the_others_alone(node):
    job = node.job(env={"CUDA_DEVICE_SM_LIMIT_1": 2, **LOG})
    finish(job, "burn", 100, ROUNDS_2_MS)
    job.call("use", 1)
    assert_held(node, job, ("burn", 20, ROUNDS_2_MS), 0.03, 2, gpu=1)
    wait_until(lambda: charged_percents(job, gpu=1), "a charge")
    assert charged_percents(job, gpu=0) == []


@pytest.mark.sim_only
def test_the_threads_of_a_process_have_one_share(node):
    job = limited(node, 25)
    with slowed(0.2, 25):
        job.call("background", "burn", 50, ROUNDS_2_MS)
        job.call("burn", 50, ROUNDS_2_MS)
        job.call("join")
    assert_not_overcharged(node, job, 0.2, 25)


@pytest.mark.sim_only
def test_a_held_job_exits_at_once(node):
    with shorter_than_a_pause(node):
        job = limited(node, 1)
        job.call("background", "burn", 0, 100 * ROUNDS_2_MS)  # Each costs a pause of 20 s.
        job.call("sleep", 500)
        job.send("exit", 7)
        assert job.wait() == 7


@pytest.mark.sim_only
def test_launches_in_an_exit_handler_are_not_held(node):
    if node.build.sanitizers:
        pytest.skip("Python cannot load a library that was built with a sanitizer")
    script = f"""if True:
        import ctypes, sys, time
        work = ctypes.CDLL(sys.argv[1])
        ctypes.CDLL(None).__cxa_atexit(work.share_replay, 2, None)
        assert work.share_init() == work.share_capture(1, {100 * ROUNDS_2_MS}) == 0
        assert work.share_replay(1) == 0
        time.sleep(0.5)  # Its record comes, and with it a debt of 20 s."""
    argv = [sys.executable, "-c", script, node.build.testbin / "libbench-shares.so"]
    with shorter_than_a_pause(node):
        assert node.spawn(argv, env={"GPUMEM_SM_LIMIT": 1}).wait() == 0


@pytest.mark.sim_only
def test_the_log_gives_the_measured_share(node):
    job = limited(node, 40)
    job.call("background", "burn", 0, ROUNDS_2_MS)
    wait_until(lambda: any(abs(p - 40) < 3 for p in charged_percents(job)), "a second at the share")
    assert "% of a share of 40.0%" in job.log
    job.call("join")


@pytest.mark.parametrize("fault", ["cupti-zero-times", "cupti-drop", "cupti-flush-hang"])
@pytest.mark.sim_only
def test_a_job_goes_on_when_its_records_fail(node, fault):
    node.fault(fault)
    assert limited(node, 50).call("burn", 300, ROUNDS_2_MS) == 300


@pytest.mark.sim_only
def test_the_pace_is_kept_while_a_profiler_has_the_records(node):
    env = {"GPUMEM_SM_LIMIT": 25, "GPUMEM_KERNELS": "off", **LOG}
    job = node.spawn([node.build.testbin / "guest_profiler"], env=env)
    for command in ("init", "burn", "buffers", "start"):
        assert job.call(command) == 0
    wait_until(lambda: node.query("show", job.pid)["kernel_state"] == "paused", "the guest")

    with slowed(0.2, 25):
        assert job.call("burn") == 0
    assert_not_overcharged(node, job, 2 * 0.2, 25)
    assert job.call("launch") == job.call("stop") == 0
    assert job.call("kernels") == 10  # It counts only those of `launch`.


@pytest.mark.sim_only
def test_a_limit_can_be_set_and_lifted_on_a_running_job(node):
    job = node.job(env={"GPUMEM_KERNELS": "off", **LOG})
    wait_until(lambda: node.rows(job.pid), "the job")
    node.ctl("limit", job.pid, "--sm-limit", 25)
    wait_until(lambda: node.query("show", job.pid)["kernel_state"] == "on", "kernel records")
    assert_held(node, job, ("burn", 100, ROUNDS_2_MS))

    node.ctl("limit", job.pid, "--sm-limit", 1)
    job.call("background", "burn", 10, 100 * ROUNDS_2_MS)  # 200 s under the limit.
    node.ctl("limit", job.pid, "--sm-limit", 0)
    assert job.call("join") == 10
    wait_until(lambda: node.query("show", job.pid)["kernel_state"] == "off", "no kernel records")


@pytest.mark.sim_only
def test_the_processes_of_a_job_have_one_share(node):
    env = {"CUDA_DEVICE_SM_LIMIT": 40, "CUDA_DEVICE_MEMORY_SHARED_CACHE": "/job", **LOG}
    first, second, _idle = (node.job(env=env) for _ in range(3))
    for job in (first, second):
        job.call("background", "burn", 0, ROUNDS_2_MS)
    time.sleep(1)  # They have to be seen at work.
    n_launched = {job: job.call("join") for job in (first, second)}

    with slowed(0.85, 40):
        for job in (first, second):
            job.call("background", "burn", 250, ROUNDS_2_MS)
        for job in (first, second):
            job.call("join")
    for job in (first, second):
        assert_not_overcharged(node, job, 0.002 * (n_launched[job] + 250), 40)
