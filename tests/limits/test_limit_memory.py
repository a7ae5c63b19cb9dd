"""One process under a memory limit."""

import pytest
from limited import BLOCK, budget, driver_bytes, fill, free, limited, refused, says, total, used

from harness import GIB, MIB, eventually, expect

# Each asks for 1 GiB, or for the mipmap a third more.
REQUESTS = [
    ("alloc", GIB),
    ("alloc_pitch", MIB, 1024),
    ("alloc_managed", GIB),
    ("array", 16384, 16384),
    ("array_3d", 1024, 1024, 256),
    ("mipmap", 16384, 16384, 4),
    ("alloc_async", GIB),
    ("alloc_ptsz", GIB),
    ("vmm_create", GIB),
]


@pytest.mark.parametrize("words", REQUESTS, ids=lambda words: words[0])
def test_every_kind_of_request_is_charged_and_refused(node, words):
    job = limited(node, "2G")
    job.call(*words)
    held = driver_bytes(node, job)
    assert refused(job, *words)
    assert driver_bytes(node, job) == held <= 2 * GIB
    job.call("alloc", 16 * MIB)
    (oom,) = node.query("ooms")["ooms"]
    assert (oom["cause"], oom["limit_bytes"], oom["pid"]) == ("limit", 2 * GIB, job.pid)
    assert oom["requested_bytes"] >= GIB
    assert job.log == ""


@pytest.mark.sim_only
def test_a_pool_that_is_growing_is_charged_once(node):
    job = limited(node, "2G")
    before = free(job)
    node.fault("pool-growth-hang")
    job.call("background", "alloc_async", GIB)
    job.call("sleep", 300)  # Until the last reading of NVML is stale.
    during = free(job)
    node.fault("pool-growth-hang", on=False)
    job.call("join")
    assert during >= free(job) == before - GIB
    assert job.log == ""


@pytest.mark.parametrize("command", ["alloc", "vmm_create"])
def test_the_limit_bounds_nvmls_figure_and_all_of_it_can_be_used(node, command):
    job = limited(node, "2G")
    job.call("launch", 1)
    promised = free(job)
    assert abs(fill(job, command) - promised) <= BLOCK
    assert 2 * GIB - 16 * MIB <= driver_bytes(node, job) <= 2 * GIB
    assert job.call("mem_info") == (0, 2 * GIB)


def test_freed_memory_can_be_had_again_and_the_ledger_stays_exact(node):
    job = limited(node, "2G")
    address = job.call("alloc", GIB)
    assert refused(job, "alloc", GIB)
    job.call("free", address)
    job.call("alloc", GIB)
    expect(node, job, allocated=GIB, peak_allocated=GIB)
    assert "The job's limit of 2.0 GiB refused it" in " ".join(node.ctl("ooms").stdout.split())


def test_host_memory_is_not_charged(node):
    job = limited(node, "1G")
    fill(job)
    job.call("alloc_host", 64 * MIB)
    job.call("vmm_host", 64 * MIB)
    job.call("alloc_async", 64 * MIB, job.call("pool_host"))
    expect(node, job, pinned=192 * MIB)


@pytest.mark.parametrize("keeps", [False, True])
def test_an_async_loop_never_runs_out(node, keeps):
    job = limited(node, "2G")
    if keeps:
        job.call("pool_keep", job.call("pool_default", 0), 2**64 - 1)
    for size in (GIB, 700 * MIB, 4096):
        job.call("alloc_free", 2000, size)
        job.call("sync")
    for size in range(900 * MIB, 1400 * MIB, 100 * MIB):
        job.call("free_async", job.call("alloc_async", size))
        job.call("burn", 1, 5_000_000)
    assert driver_bytes(node, job) <= 2 * GIB
    assert node.query("ooms")["ooms"] == []


@pytest.mark.sim_only
def test_a_stream_that_does_not_get_to_its_frees_is_not_waited_for_without_end(node):
    job = limited(node, "2G")
    job.call("free_async", job.call("alloc_async", GIB))
    job.call("burn", 20, 4_000_000_000)
    assert refused(job, "alloc_async", GIB + 64 * MIB)
    job.call("alloc_async", GIB)


@pytest.mark.sim_only
def test_the_wait_for_a_streams_frees_leaves_a_capture_alone(node):
    job = limited(node, "2G")
    stream = job.call("stream")
    job.call("free_async", job.call("alloc_async", GIB))
    job.call("burn", 20, 4_000_000_000)
    job.call("background", "alloc_async", GIB + 64 * MIB, 0, stream)
    job.call("sleep", 300)
    job.call("capture")
    assert refused(job, "join")
    job.call("end_capture")


def test_a_pools_cache_is_charged_serves_a_full_job_and_gives_way(node):
    job = limited(node, "2G")
    pool = job.call("pool_create", 0)
    job.call("pool_keep", pool, 2**64 - 1)
    before = free(job)
    job.call("free_async", job.call("alloc_async", GIB, pool))
    job.call("sync")
    assert free(job) <= before - GIB
    job.call("alloc", free(job))
    address = job.call("alloc_async", GIB, pool)
    assert refused(job, "alloc_async", 64 * MIB, pool)
    job.call("free_async", address)
    job.call("sync")
    job.call("alloc", 512 * MIB)
    assert job.call("pool_reserved", pool)[0] == 0
    assert driver_bytes(node, job) <= 2 * GIB


def test_local_memory_is_charged_reported_and_stops_growth(node):
    job = limited(node, "1G")
    job.call("alloc", 16 * MIB)
    job.call("launch", 1, 2)
    assert refused(job, "alloc", BLOCK)
    says(job, "over its limit of 1.0 GiB")
    assert budget(node)["gpus"][0]["over"]
    assert "over its limit" in node.ctl("limit").stdout
    says(node.daemon, f"over its limit: process:{job.pid}")


def test_a_graph_is_captured_unharmed_and_charged_once_it_runs(node):
    job = limited(node, "2G")
    job.call("stream")
    job.call("capture")
    job.call("free_async", job.call("alloc_async", GIB))
    job.call("sleep", 250)
    graph = job.call("end_capture")
    assert free(job) > GIB
    job.call("replay", graph, 1)
    job.call("sync")
    assert refused(job, "alloc", GIB)
    job.call("free_graph", graph)
    job.call("alloc", GIB)


def test_a_module_is_charged(node):
    job = limited(node, "2G")
    before = free(job)
    job.call("launch", 1, 3)
    assert free(job) <= before - 32 * MIB
    assert abs(used(node) - driver_bytes(node, job)) <= BLOCK


def test_a_reset_gives_everything_back(node):
    job = limited(node, "2G")
    got = fill(job)
    job.call("reset", 0)
    job.call("use", 0)
    assert abs(fill(job) - got) <= 16 * MIB


def test_a_limit_below_the_context_leaves_nothing_free(node):
    job = limited(node, "100M")
    assert job.call("mem_info") == (0, 100 * MIB)
    assert job.call("total_memory", 0) == 100 * MIB
    assert refused(job, "alloc", 1)


@pytest.mark.sim_only
def test_a_limit_above_the_card_shows_the_card(node):
    card = node.job(traced=False)
    job = limited(node, "1T")
    assert job.call("mem_info") == card.call("mem_info")
    assert job.call("total_memory", 0) == total(card)
    assert refused(job, "alloc", 100 * GIB)
    assert refused(job, "alloc", 2**64 - 1)
    assert [oom["cause"] for oom in node.query("ooms")["ooms"]] == ["device", "limit"]


@pytest.mark.sim_only
def test_each_gpu_has_the_limit_to_itself(node):
    job = limited(node, "2G")
    fill(job)
    job.call("use", 1)
    assert fill(job) > GIB
    assert refused(job, "vmm_create", BLOCK, 0)


@pytest.mark.sim_only
def test_threads_together_stay_within_the_limit(node):
    job = limited(node, "2G")
    for _ in range(8):
        job.call("background", "alloc_many", 100, 16 * MIB)
    assert refused(job, "join")
    assert 2 * GIB - 16 * MIB < driver_bytes(node, job) <= 2 * GIB


@pytest.mark.hooks("cupti")
def test_refusal_is_checked_at_the_start_and_leaves_no_trace(node):
    job = limited(node, "2G", env={"GPUMEM_LOG": "on"})
    says(job, "checked that allocations can be refused")
    expect(node, job, peak_allocated=0)
    assert budget(node)["enforced"]
    assert node.query("ooms")["ooms"] == []


@pytest.mark.sim_only
@pytest.mark.parametrize("fault", ["callbacks-read-only", "cupti-taken"])
@pytest.mark.hooks("cupti")
def test_a_limit_that_cannot_be_enforced_is_said_loudly(node, fault):
    job = limited(node, "1G", env={"GMD_SIM_FAULTS": fault, "LIBCUDA_LOG_LEVEL": "0"})
    says(job, "LIMIT IS NOT ENFORCED")
    job.call("free", job.call("alloc", 2 * GIB))

    def listed():
        assert "NOT ENFORCED" in node.ctl("limit").stdout

    eventually(listed)
    assert job.finish() == 0


@pytest.mark.sim_only
def test_a_capture_keeps_the_cause(node):
    capture = node.folder / "job.gpumem"
    argv = [node.build.gpujob, "use 0", "alloc 2G"]
    result = node.ctl("run", "--memory-limit", "1G", "-o", capture, "--", *argv, check=False)
    assert "limit of 1.0 GiB" in " ".join(result.stderr.split())
    assert [oom["cause"] for oom in node.query("--file", capture, "ooms")["ooms"]] == ["limit"]
