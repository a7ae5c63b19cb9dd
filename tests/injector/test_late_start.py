"""CUPTI starts in a running job before, during or after a profiler's session, harming neither."""

from pathlib import Path

import pytest
from guests import TAKEN, LateJob, succeed

RECORD = ("own-clock", "buffers", "start", "alloc", "launch")


def check_session(job):
    succeed(job, "listen", *RECORD, "stop", "mute-all")
    assert (job.call("callbacks"), job.call("kernels")) == (2, 10)


@pytest.fixture(params=[(), ("--dlsym",)], ids=["linked", "dlsym"])
def late(request, bare_node):
    with LateJob(bare_node, arguments=request.param) as late:
        yield late
        assert late.job.finish() == 0


def test_cupti_is_not_loaded_until_the_start(bare_node):
    with LateJob(bare_node, "gpujob") as late:
        late.job.call("use", 0)
        late.job.call("launch", 10)
        assert late.turn() == (0, 0, 0)
        assert "libcupti" not in Path(f"/proc/{late.job.pid}/maps").read_text()
        assert late.start() == late.start() == "started"
        late.job.call("launch", 10)
        late.job.call("sync")
        assert late.turn() == (1, 10, 10)


@pytest.mark.parametrize("leave", ["unsubscribe", "finalize"])
def test_until_the_start_a_guest_really_holds_cupti_and_gives_it_up(late, leave):
    succeed(late.job, "init", "subscribe-directly")
    for _ in range(2):
        succeed(late.job, "subscribe")
        assert late.job.call("subscribe") == late.job.call("subscribe-directly") == TAKEN
        check_session(late.job)
        succeed(late.job, leave, "subscribe-directly")
    assert late.turn() == (0, 0, 0)


def test_a_start_before_a_session(late):
    succeed(late.job, "init")
    assert late.start() == "started"
    late.check_recording()
    succeed(late.job, "subscribe")
    check_session(late.job)
    late.check_recording()


@pytest.mark.parametrize("leave", ["mute-all", "unsubscribe", "finalize"])
def test_a_start_during_a_session(late, leave):
    succeed(late.job, "init", "subscribe", "listen", *RECORD)
    assert late.start() == "started"
    succeed(late.job, "alloc", "launch")
    assert late.turn() == (0, 10, 0)
    succeed(late.job, "stop", leave)
    assert (late.job.call("callbacks"), late.job.call("kernels")) == (4, 20)
    late.check_recording()
    assert late.job.call("subscribe-directly") == TAKEN


@pytest.mark.parametrize("leave", ["mute-all", "unsubscribe", "finalize"])
def test_a_start_between_sessions(late, leave):
    succeed(late.job, "init", "subscribe")
    check_session(late.job)
    succeed(late.job, leave)
    assert late.start() == "started"
    late.check_recording()

    if leave != "mute-all":
        succeed(late.job, "subscribe")
    check_session(late.job)
    late.check_recording()


def test_a_guest_that_registered_its_buffers_and_clock_only_once_keeps_them(late):
    succeed(late.job, "init", *RECORD, "stop")
    assert late.start() == "started"
    late.check_recording()
    succeed(late.job, "start", "launch", "stop")
    assert late.job.call("kernels") == 20


def test_a_start_waits_for_a_guest_that_subscribed_before_cuda_started(late):
    succeed(late.job, "subscribe", "init")
    assert "taken" in late.start()
    check_session(late.job)
    succeed(late.job, "unsubscribe")
    assert late.start() == "started"
    late.check_recording()


@pytest.mark.sim_only
@pytest.mark.parametrize(
    ("fault", "reason"), [("cupti-taken", "taken"), ("cupti-too-new", "newer")]
)
def test_a_failed_start_does_no_damage_and_can_be_repeated(bare_node, late, fault, reason):
    succeed(late.job, "init")
    bare_node.fault(fault)
    assert reason in late.start()
    assert reason in late.start()
    bare_node.fault(fault, on=False)
    succeed(late.job, "subscribe-directly", "subscribe")
    check_session(late.job)
    assert late.start() == "started"
    late.check_recording()


@pytest.mark.sim_only
def test_a_cupti_that_the_job_opened_after_cuda_started_is_left_to_it(bare_node):
    with LateJob(bare_node, "gpujob", env={"GMD_TEST_OPEN": "libcupti.so.13"}) as late:
        late.job.call("use", 0)
        late.open_library()
        for _ in range(2):
            assert "after CUDA had started" in late.start()
        late.job.call("launch", 10)
        assert late.turn() == (0, 0, 0)


@pytest.mark.sim_only
def test_a_cupti_that_came_with_a_library_after_cuda_started_is_shared(bare_node, build):
    linked = build.root / "lib/gpumemd/cupti-13/libcupti.so"
    with LateJob(bare_node, "gpujob", env={"GMD_TEST_OPEN": linked}) as late:
        late.job.call("use", 0)
        late.open_library()
        assert late.start() == "started"
        late.job.call("launch", 10)
        assert late.turn() == (1, 10, 10)
