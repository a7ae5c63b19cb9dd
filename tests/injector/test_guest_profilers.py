"""A profiler in the job gets what it would get without us, and memory tracing never stops."""

from pathlib import Path

import pytest
from guests import TAKEN, start_guest, succeed, wait_for_state

from harness import MIB, wait_until


def allocated(node, job):
    process = node.query("show", job.pid)
    assert process["complete"]
    return process["gpus"][0]["allocated_bytes"]


@pytest.mark.parametrize("binding", [(), ("--dlsym",)], ids=["linked", "dlsym"])
def test_a_guest_gets_its_callbacks_and_cannot_switch_ours_off(node, binding):
    job = start_guest(node, *binding, env={"GPUMEM_HOOKS": "cupti"})
    succeed(job, "init", "subscribe", "alloc")
    assert job.call("subscribe") == TAKEN
    assert job.call("callbacks") == 0

    mutes = ["mute-callback", "mute-domain", "mute-all", "unsubscribe", "finalize"]
    for mute in mutes:
        succeed(job, "listen", "alloc", mute, "alloc")
        assert job.call("callbacks") == 2, mute
        if mute in ("unsubscribe", "finalize"):
            succeed(job, "subscribe")
    assert allocated(node, job) == (1 + 2 * len(mutes)) * 2 * MIB


def test_a_guest_that_switches_id_zero_off_does_not_end_tracing(node):
    job = start_guest(node, env={"GPUMEM_HOOKS": "cupti"})
    succeed(job, "init", "subscribe", "toggle-id-zero", "unsubscribe", "alloc")
    assert allocated(node, job) == 2 * MIB


@pytest.mark.parametrize("clock", [(), ("own-clock",)], ids=["default-clock", "own-clock"])
def test_kernel_records_pause_for_a_guest_and_resume(node, clock):
    job = start_guest(node)
    succeed(job, "init", "launch", *clock, "buffers")

    for _ in range(2):
        succeed(job, "start", "launch", "alloc")
        wait_for_state(node, job, "paused")
        succeed(job, "stop")
        assert job.call("kernels") == 10
        wait_for_state(node, job, "on")
        succeed(job, "launch")

    answer = node.query("kernels", job.pid)
    (kernel,) = answer["kernels"]
    assert (kernel["count"], kernel["n_bad_times"]) == (30, 0)
    assert not answer["complete"]
    assert "another profiler" in answer["incomplete_reason"]
    assert job.call("kernels") == 0
    assert allocated(node, job) == 4 * MIB


def test_a_guest_records_while_ours_are_off(node):
    job = start_guest(node, env={"GPUMEM_KERNELS": "off"})
    succeed(job, "init", "launch", "own-clock", "buffers", "start", "launch", "stop")
    assert job.call("kernels") == 10
    assert node.query("show", job.pid)["kernel_state"] == "off"


def test_a_guest_that_finalizes_while_recording_gets_its_records(node):
    job = start_guest(node)
    succeed(job, "init", "subscribe", "buffers", "start", "launch", "finalize", "alloc")
    assert job.call("kernels") == 10
    wait_for_state(node, job, "on")
    assert allocated(node, job) == 2 * MIB


def test_a_guest_that_subscribed_before_cuda_started_keeps_its_callbacks(node):
    job = start_guest(node, env={"GPUMEM_HOOKS": "cupti"})
    succeed(job, "subscribe", "listen", "init", "alloc")
    assert job.call("callbacks") == 2

    wait_until(
        lambda: any("taken" in (row["untraced_reason"] or "") for row in node.rows(job.pid)),
        "the reason",
    )


def test_a_guest_that_recorded_before_cuda_started_keeps_its_records(node):
    job = start_guest(node, program="early_profiler")
    succeed(job, "buffers", "start", "init", "alloc", "launch", "stop")
    assert job.call("kernels") == 10
    assert not node.query("show", job.pid)["kernels_complete"]
    assert allocated(node, job) == 2 * MIB

    succeed(job, "buffers")
    wait_for_state(node, job, "on")


def test_page_protections_are_as_they_were(node):
    def protections(job):
        succeed(job, "init")
        lines = Path(f"/proc/{job.pid}/maps").read_text().splitlines()
        pages = []
        for fields in map(str.split, lines):
            if "libcupti" in fields[-1] or "guest_profiler" in fields[-1]:
                start, end = (int(address, 16) for address in fields[0].split("-"))
                first = int(fields[2], 16)
                pages += [(fields[-1], first + at, fields[1]) for at in range(0, end - start, 4096)]
        return sorted(pages)

    traced = protections(start_guest(node))
    assert traced
    assert traced == protections(start_guest(node, traced=False))


@pytest.mark.sim_only
@pytest.mark.parametrize("n_granted", [0, 5, 31], ids=["none", "some symbols", "some slots"])
def test_if_the_redirect_is_refused_the_guest_has_cupti_to_itself(node, n_granted):
    if node.build.sanitizers:
        pytest.skip("a sanitizer's library must be the first that is loaded")
    preload = node.build.testbin / "libsealed_pages.so"
    env = {"LD_PRELOAD": preload, "GMD_TEST_UNSEALS": n_granted, "GPUMEM_HOOKS": "cupti"}
    job = start_guest(node, env=env)
    succeed(job, "init", "subscribe", "listen", "buffers", "start", "alloc", "launch", "stop")
    assert (job.call("callbacks"), job.call("kernels")) == (2, 10)

    wait_until(
        lambda: any("be shared" in (row["untraced_reason"] or "") for row in node.rows(job.pid)),
        "the reason",
    )
    assert job.finish() == 0
