"""The most that the driver held at one moment, and the memory of graphs."""

import json

import pytest

from harness import GIB, MIB, eventually, expect, explained
from harness.figures import LATE_READING

GRAPH = ["stream", "capture", "alloc_async 3G", "launch 1", "free_async $4", "end_capture"]


def graph_of(job, size):
    job.call("capture")
    job.call("free_async", job.call("alloc_async", size))
    return job.call("end_capture")


def expect_footprint(node, job, size):
    """The size comes from NVML, so on a GPU it may have bytes that are unexplained."""
    seen = expect(node, job, footprint_exact=True)
    assert abs(seen["peak_footprint"] - size) <= (0 if node.simulated else 16 * MIB)


def test_a_spike_counts_with_the_local_memory_of_its_moment(node):
    job = node.job()
    job.call("alloc", 2 * GIB + 1)
    job.call("launch", 1, 2)
    at_rest = explained(node, job)
    assert at_rest["local_memory"] > GIB
    job.call("spike", GIB)
    job.call("reset", 0)
    job.call("use", 0)
    job.call("spike", 3 * GIB + 512 * MIB)
    expect(node, job, peak_allocated=3 * GIB + 512 * MIB)
    expect_footprint(node, job, at_rest["driver"] + GIB)


@pytest.mark.parametrize("taker", ["alloc", "pool", "graph", "vmm_create"])
def test_a_cache_that_was_given_back_does_not_count_beside_what_follows(node, taker):
    job = node.job()
    job.call("stream")
    pool = job.call("pool_create", 0)
    graph = graph_of(job, 2 * GIB)
    job.call("free_async", job.call("alloc_async", GIB, pool))
    job.call("sync")
    if taker == "graph":
        job.call("replay", graph, 1)
    else:
        job.call("alloc_async" if taker == "pool" else taker, 2 * GIB)
    expect_footprint(node, job, explained(node, job, allocated=2 * GIB)["driver"])


def test_a_pools_cache_counts_at_a_spike(node):
    job = node.job()
    pool = job.call("pool_create", 0)
    job.call("pool_keep", pool, 2**64 - 1)
    job.call("free_async", job.call("alloc_async", GIB, pool))
    job.call("spike", GIB)
    at_rest = explained(node, job, peak_allocated=GIB, pool_cached=GIB)
    expect_footprint(node, job, at_rest["driver"] + GIB)


def test_a_chunk_that_a_small_request_adds_counts_though_it_goes_at_once(node):
    job = node.job()
    job.call("pool_spike", 65, MIB // 2)
    _, high = job.call("pool_reserved", job.call("pool_default", 0))
    assert high > 32 * MIB
    expect_footprint(node, job, explained(node, job, pool_cached=0)["driver"] + high)


def test_a_request_that_is_repeated_after_a_release_counts_again(node):
    job = node.job()
    pool = job.call("pool_default", 0)
    job.call("pool_spike", 1, 4096)
    _, chunk = job.call("pool_reserved", pool)
    job.call("alloc", GIB)
    job.call("pool_spike", 1, 4096)
    expect_footprint(node, job, explained(node, job, pool_cached=0)["driver"] + chunk)


@pytest.mark.sim_only
@pytest.mark.parametrize("change", ["first growth", "later growth", "release"])
def test_no_reading_is_matched_while_a_pool_differs_from_nvml(node, change):
    job = node.job()
    size = explained(node, job)["driver"] + GIB
    fault = "pool-release-hang" if change == "release" else "pool-growth-hang"
    if change == "later growth":
        job.call("pool_spike", 1, MIB)
    node.fault(fault)
    job.send("pool_spike", 1, GIB)
    for _ in range(5):
        seen = expect(node, job, latest_driver=size)
        assert not seen["unexplained"]
    node.fault(fault, on=False)
    assert job.read_line().startswith("ok")
    explained(node, job, peak_footprint=size, footprint_exact=True)


def test_graph_memory_is_allocated_by_its_launch_until_a_trim(node):
    job = node.job()
    job.call("stream")
    graph = graph_of(job, GIB)
    job.call("replay", graph, 3)
    job.call("sync")
    explained(node, job, allocated=GIB, graph=GIB)
    (group,) = node.query("stacks", job.pid)["groups"]
    assert (group["bytes"], group["count"]) == (GIB, 1)
    assert any("replay" in (frame["function"] or "") for frame in group["frames"])
    job.call("free_graph", graph)
    job.call("alloc_async", GIB)
    explained(node, job, allocated=GIB, peak_allocated=GIB, graph=0)


def test_a_check_fails_on_graph_memory_which_is_no_leak(node):
    checks = ["--fail-above", "1G", "--error-exitcode", "9"]
    argv = [node.build.gpujob, "use 0", *GRAPH, "replay $7 1", "sync"]
    capture, events = node.folder / "run.gpumem", node.folder / "run.mem_events"
    result = node.ctl("run", "--json", "-o", capture, *checks, "--", *argv, check=False)
    summary = json.loads(result.stderr[result.stderr.index("{") :])
    assert result.returncode == 9
    assert {c["name"]: c["result"] for c in summary["checks"]} == {
        "peak": "failed",
        "leak": "passed",
    }
    assert summary["processes"][0]["gpus"][0]["peak_allocated_bytes"] == 3 * GIB
    node.ctl("export", "--file", capture, "--format", "mem-events", "-o", events)
    assert node.query("stacks", "--file", events, "--at", "peak")["bytes"] == 3 * GIB
    assert node.query("leaks", "--file", events)["groups"] == []


@pytest.mark.parametrize(
    ("space", "size", "result"),
    [
        ("device", "1100M", "passed"),
        ("footprint", "1100M", "failed"),
        ("footprint", "2G", "passed"),
    ],
)
def test_a_check_is_of_allocated_bytes_unless_it_names_the_footprint(node, space, size, result):
    options = ["--json", "--fail-above", size, "--space", space]
    text = node.ctl(
        "run", *options, "--", node.build.gpujob, "use 0", "spike 1G", check=False
    ).stderr
    (check,) = json.loads(text[text.index("{") :])["checks"]
    assert "in time" not in (check["reason"] or ""), LATE_READING
    assert check["result"] == result


@pytest.mark.sim_only
def test_an_inexact_footprint_passes_no_check(node):
    node.fault("nvml-no-process-memory")
    options = ["--fail-above", "70G", "--space", "footprint"]
    result = node.ctl("run", *options, "--", node.build.gpujob, "use 0", check=False)
    assert result.returncode == 1
    assert "is inexact: the size of a context" in result.stderr


def take_and_give_back(job, size, release):
    if release == "spike":
        job.call("spike", size)
        return
    pool = job.call("pool_create", 0)
    address = job.call("alloc_async", size, pool)
    if release == "free":
        job.call("free", address)
        return
    if release == "pool_destroy":
        job.call("pool_keep", pool, 2**64 - 1)
    job.call("free_async", address)
    if release == "pool_destroy":
        job.call("sync")
        job.call("pool_destroy", pool)
    else:
        job.call(release)


@pytest.mark.parametrize(
    "release", ["spike", "sync", "sync_stream", "sync_event", "free", "pool_destroy"]
)
def test_a_job_adds_its_processes_at_one_moment(node, release):
    jobs = [node.job(env={"GPUMEM_RUN": "both"}) for _ in range(2)]
    at_rest = sum(explained(node, job)["driver"] for job in jobs)
    for _ in range(3):
        take_and_give_back(jobs[0], 2 * GIB, release)
        jobs[1].call("spike", GIB)
    for job in jobs:
        explained(node, job, allocated=0, pool_cached=0)

    def check():
        (both,) = node.query("jobs", jobs[0].pid)["jobs"]
        assert both["footprint_exact"]
        assert abs(both["peak_footprint_bytes"] - at_rest - 2 * GIB) <= 32 * MIB * (
            not node.simulated
        )

    eventually(check)


@pytest.mark.sim_only
def test_it_survives_a_restart_and_an_unmeasured_context_is_marked(node):
    job = node.job()
    size = explained(node, job)["driver"] + GIB
    job.call("spike", GIB)
    node.daemon.stop()
    late = node.job()
    node.start_daemon()
    eventually(lambda: expect_footprint(node, job, size))
    eventually(lambda: expect(node, late, traced=True, context=None, breakdown_age_seconds=0))
    late.call("spike", GIB)
    expect(node, late, peak_footprint=size, footprint_exact=False)


@pytest.mark.sim_only
def test_only_plot_and_timeline_show_its_records(node):
    job = node.job()
    size = explained(node, job)["driver"] + GIB
    job.call("spike", GIB)
    expect_footprint(node, job, size)
    assert node.query("timeline", job.pid, "--space", "footprint")["peak"]["bytes"] == size
    assert "footprint" in node.ctl("plot", job.pid, "--space", "footprint").stdout
    for name in ("csv", "perfetto", "mem-events", "massif", "folded"):
        assert "footprint" not in node.ctl("export", job.pid, "--format", name, "-o", "-").stdout
    for command in ("stacks", "leaks", "report -o -", "export --format csv"):
        result = node.ctl(*command.split(), job.pid, "--space", "footprint", check=False)
        assert result.returncode != 0
        assert "only plot and timeline" in result.stderr
