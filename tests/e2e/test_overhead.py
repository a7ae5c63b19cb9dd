"""What code and streams take is measured around the calls that load them."""

import pytest

from harness import MIB, eventually, explained
from harness.figures import READING_WAIT_SECONDS

BIG_GLOBAL = 3
MAY_PRINT = 6


def test_the_heap_that_printing_code_brings_is_named(node):
    job = node.job()
    job.call("launch", 1, MAY_PRINT)
    job.call("sync")
    assert 64 * MIB <= explained(node, job)["modules"] <= 128 * MIB


def test_a_module_that_is_unloaded_is_taken_off(node):
    job = node.job()
    for _ in range(3):
        job.call("launch_once", BIG_GLOBAL)
    assert explained(node, job)["modules"] <= 4 * MIB


@pytest.mark.sim_only
def test_a_library_is_measured_on_its_streams_gpu_and_taken_off_each(node):
    job = node.job()
    stream = job.call("stream")
    job.call("use", 1)
    job.call("launch", 1, BIG_GLOBAL)
    job.call("stream_set", stream)
    job.call("launch", 1, BIG_GLOBAL)
    for device in (0, 1):
        explained(node, job, job.uuid(device), modules=32 * MIB)
    job.call("on", 1, "unload", BIG_GLOBAL)
    for device in (0, 1):
        explained(node, job, job.uuid(device), modules=0)


def test_streams_count_with_their_context(node):
    job = node.job()
    before = explained(node, job)
    for _ in range(64):
        job.call("stream")
    seen = explained(node, job, modules=before["modules"])
    assert seen["context"] - before["context"] >= 24 * MIB


@pytest.mark.sim_only
def test_threads_that_load_at_once_count_each_byte_once(node):
    job = node.job(env={"GMD_SIM_FAULTS": "yield"})
    for _ in range(4):
        job.call("background", "launch", 1, BIG_GLOBAL)
        job.call("background", "launch", 1, MAY_PRINT)
    job.call("join")
    explained(node, job, modules=124 * MIB)


@pytest.mark.sim_only
def test_another_process_on_the_gpu_is_not_charged_to_our_code(node):
    neighbour = node.job(traced=False)
    job = node.job()
    neighbour.call("background", "alloc_free", 0, 64 * MIB)
    job.call("launch", 1, MAY_PRINT)
    neighbour.call("join")
    explained(node, job, modules=92 * MIB)


@pytest.mark.sim_only
def test_with_a_slow_nvml_loads_share_readings_and_are_still_told_apart(node):
    job = node.job()
    before = explained(node, job)
    node.fault("nvml-slow")
    for _ in range(400):
        job.call("stream")
    job.call("launch", 1, MAY_PRINT)
    for _ in range(400):
        job.call("stream")
    job.call("launch", 1, BIG_GLOBAL)
    # The prober takes most of these readings, so a late one need not show in any call's time.
    job.longest_call_seconds = max(job.longest_call_seconds, READING_WAIT_SECONDS)
    explained(node, job, modules=124 * MIB, context=before["context"] + 400 * MIB)


@pytest.mark.sim_only
def test_code_that_no_daemon_measured_is_unknown(bare_node, hooks):
    job = bare_node.job()
    job.call("launch", 1, BIG_GLOBAL)
    bare_node.start_daemon()

    def check():
        gpus = bare_node.query("show", job.pid)["gpus"]
        assert gpus
        (gpu,) = gpus
        parts = gpu["breakdown_bytes"]
        assert parts and (parts["modules"], parts["context"]) == (None, None)
        assert parts["unexplained"] == (254 + 32) * MIB + (12 * MIB if hooks == "cupti" else 0)

    eventually(check)
