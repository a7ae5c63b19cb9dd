"""Several contexts and GPUs: memory is counted once, and on the right one."""

import pytest

from harness import MIB, expect, explained, wait_until


def test_contexts_are_counted_once_and_each_takes_its_own_memory_along(node):
    job = node.job()
    job.call("alloc", 10 * MIB)
    one = explained(node, job, allocated=10 * MIB)
    primary = job.call("use", 0)
    job.call("release", 0)
    explained(node, job, allocated=10 * MIB, context=one["context"], driver=one["driver"])

    second = job.call("ctx_create", 0)
    job.call("alloc", 20 * MIB)
    explained(node, job, allocated=30 * MIB, local_memory=2 * one["local_memory"])
    job.call("ctx_destroy", second)
    explained(node, job, allocated=10 * MIB, context=one["context"])

    job.call("ctx_set", primary)
    green = job.call("green", 0)
    job.call("alloc", 30 * MIB)
    explained(node, job, allocated=40 * MIB, local_memory=one["local_memory"])
    job.call("ctx_set", primary)
    job.call("green_destroy", green)
    explained(node, job, allocated=40 * MIB)

    job.call("release", 0)
    expect(node, job, allocated=0, peak_allocated=40 * MIB)


@pytest.mark.sim_only
@pytest.mark.parametrize("other, n_contexts", [("ctx_create", 2), ("use", 2), ("use", 1)])
def test_contexts_made_at_once_are_not_charged_for_each_other(node, other, n_contexts):
    one = explained(node, node.job())["context"]
    job = node.job(device=None)
    job.call("init")
    node.fault("context-hang")  # A real one takes long enough for the calls to overlap.
    job.call("background", other, 0)
    job.call("background", "ctx_create" if n_contexts == 2 else "use", 0)
    job.call("sleep", 20)
    node.fault("context-hang", on=False)
    job.call("join")
    seen = expect(node, job, allocated=0, breakdown_age_seconds=0)
    assert seen["context"] in (None, n_contexts * one)


def begin_a_slow_context(node):
    """Returns a job that has taken a second to make its context, and finds NVML stuck."""
    job = node.job(device=None, env={"GPUMEM_LOG": 1})
    job.call("init")
    node.fault("context-hang")
    job.call("background", "use", 0)
    job.call("sleep", 1000)
    node.fault("nvml-hang")
    node.fault("context-hang", on=False)
    wait_until(lambda: "NVML is slow" in job.log or "did not answer in time" in job.log)
    return job


@pytest.mark.sim_only
def test_a_context_that_was_slow_to_make_is_measured_by_a_late_reading(bare_node):
    bare_node.start_daemon(config="nvml_timeout = 10m")
    one = explained(bare_node, bare_node.job())["context"]
    job = begin_a_slow_context(bare_node)
    bare_node.fault("nvml-hang", on=False)
    job.call("join")
    explained(bare_node, job, context=one)


@pytest.mark.sim_only
def test_what_comes_and_goes_during_a_reading_is_not_charged_to_the_context(bare_node):
    bare_node.env["GMD_SIM_GPUS"] = "1"  # Or NVML would block at another GPU's answer.
    bare_node.start_daemon(config="nvml_interval = 1m\nnvml_timeout = 10m")
    one = explained(bare_node, bare_node.job())["context"]
    job = begin_a_slow_context(bare_node)
    job.call("use", 0)
    pointer = job.call("alloc", 1024 * MIB)
    bare_node.fault("nvml-answer-hang")
    bare_node.fault("nvml-hang", on=False)
    job.call("sleep", 50)
    job.call("free", pointer)
    bare_node.fault("nvml-answer-hang", on=False)
    job.call("join")
    assert expect(bare_node, job, allocated=0, breakdown_age_seconds=0)["context"] in (None, one)


@pytest.mark.sim_only
def test_a_job_goes_on_without_a_reading_that_never_comes(bare_node):
    bare_node.start_daemon(config="nvml_timeout = 10m")
    job = begin_a_slow_context(bare_node)
    job.call("join")
    bare_node.fault("nvml-hang", on=False)
    expect(bare_node, job, breakdown_age_seconds=0, context=None)


@pytest.mark.sim_only
def test_a_retain_that_fails_counts_nothing(node):
    neighbour = node.job(traced=False)
    neighbour.call("alloc", neighbour.call("mem_info")[0] - 100 * MIB)
    job = node.job(device=None)
    job.fails("use", 0)
    assert neighbour.finish() == 0
    job.call("use", 0)
    job.call("alloc", MIB)
    explained(node, job, allocated=MIB)
    assert len(node.query("show", job.pid)["gpus"][0]["contexts"]) == 1
    job.call("release", 0)
    expect(node, job, allocated=0)


@pytest.mark.sim_only
@pytest.mark.parametrize("alloc, free", [("alloc", "free"), ("alloc_async", "free_async")])
def test_a_free_debits_the_gpu_that_allocated(node, alloc, free):
    job = node.job(device=0)
    address = job.call(alloc, 10 * MIB)
    job.call("use", 1)
    job.call(alloc, 20 * MIB)
    job.call(free, address)
    explained(node, job, job.uuid(0), allocated=0, peak_allocated=10 * MIB)
    explained(node, job, job.uuid(1), allocated=20 * MIB)


@pytest.mark.sim_only
def test_the_stream_pool_or_properties_choose_the_gpu_and_not_the_current_context(node):
    job = node.job(device=1)
    stream = job.call("stream")
    job.call("use", 0)
    job.call("vmm_create", 2 * MIB, 1)
    job.call("alloc_async", 4 * MIB, job.call("pool_create", 1))
    job.call("alloc_async", 8 * MIB, job.call("pool_default", 1))
    job.call("stream_set", stream)
    job.call("alloc_async", 16 * MIB)
    explained(node, job, job.uuid(1), vmm=2 * MIB, pool_used=28 * MIB)
    explained(node, job, job.uuid(0), peak_allocated=0)


@pytest.mark.sim_only
def test_memory_shows_on_the_right_uuid_whatever_the_order(node):
    plain = node.job(device=None, traced=False)
    uuids = [plain.uuid(i) for i in range(plain.call("init"))]
    job = node.job(device=0, env={"CUDA_VISIBLE_DEVICES": "1,0"})
    job.call("alloc", 10 * MIB)
    job.call("use", 1)
    job.call("alloc", 20 * MIB)
    explained(node, job, uuids[1], allocated=10 * MIB, index=2)
    explained(node, job, uuids[0], allocated=20 * MIB, index=1)
    devices = [(d["uuid"], d["allocated_bytes"]) for d in node.query("devices")["devices"]]
    assert devices == [(uuids[2], 0), (uuids[0], 20 * MIB), (uuids[1], 10 * MIB)]
