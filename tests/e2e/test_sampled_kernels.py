"""By default every launch is counted, and a few are timed."""

import time

import pytest

from harness import MIB, eventually, expect, kernel_counts

SCALE = "_Z5scaleIfEvi"
ROUND_NS = 4  # Of the simulator's `burn`.


def kernel(node, job, name):
    found = [k for k in kernel_counts(node, job)[0]["kernels"] if name in k["name"]]
    assert len(found) == 1
    return found[0]


def test_launches_are_counted_exactly_and_a_graph_is_one_row(node):
    job = node.job()
    address = job.call("alloc", 2 * MIB)
    job.call("launch", 5000)
    job.call("launch", 7, 1, 3, 64)
    for how in range(3):
        job.call("burn", 2, 1, how)
    job.call("capture")
    job.call("launch", 10)
    job.call("memset", address, MIB)
    job.call("replay", job.call("end_capture"), 100)

    answer, counts = kernel_counts(node, job)
    assert counts == {"tick": 5000, SCALE: 7, "burn": 6, "graph 1": 100}
    assert (answer["complete"], answer["kernel_state"], answer["copies"]) == (True, "sampled", None)
    assert all(row["estimated"] for row in answer["kernels"])
    assert kernel(node, job, "graph 1")["graph_kernels"] == 10
    scale = kernel(node, job, "scale<float>")
    assert (scale["grid"], scale["block"]) == ([3, 1, 1], [64, 1, 1])

    job.call("launch", 11)
    assert job.finish() == 0
    expect(node, job, state="exited", kernels_complete=True)
    assert kernel_counts(node, job)[1]["tick"] == 5011


def test_threads_that_share_a_kernel_lose_no_launch(node):
    job = node.job()
    for _ in range(8):
        job.call("background", "launch", 20_000)
    job.call("join")
    assert kernel_counts(node, job)[1] == {"tick": 160_000}


def test_a_handle_that_goes_to_another_kernel_gets_that_kernels_name(node):
    job = node.job()
    for index in (0, 1, 1, 0, 1):
        job.call("launch_once", index)
    assert kernel_counts(node, job)[1] == {"tick": 2, SCALE: 3}


def test_a_graph_whose_handle_is_used_again_is_a_new_row(node):
    job = node.job()
    for n_kernels in (2, 3):
        job.call("capture")
        job.call("launch", n_kernels)
        graph = job.call("end_capture")
        job.call("replay", graph, 5)
        job.call("sync")
        job.call("free_graph", graph)
    rows = kernel_counts(node, job)[0]["kernels"]
    assert sorted((row["graph_kernels"], row["count"]) for row in rows) == [(2, 5), (3, 5)]


@pytest.mark.sim_only
@pytest.mark.parametrize("is_gpu_busy", [True, False])
def test_the_events_own_time_is_taken_out(node, is_gpu_busy):
    job = node.job()

    def check():
        for _ in range(1 if is_gpu_busy else 200):
            job.call("burn", 1000 if is_gpu_busy else 1, 50_000)
            job.call("sync")
        burn = kernel(node, job, "burn")
        assert burn["n_timed"] >= 4
        # Left in, it would be 3 us or more. Only the shortest is free of this host's delays.
        assert burn["min_ns"] <= 50_000 * ROUND_NS + 1000
        assert burn["total_ns"] / burn["count"] == pytest.approx(50_000 * ROUND_NS, rel=0.05)

    eventually(check)


@pytest.mark.sim_only
def test_timing_keeps_to_its_budget_however_many_kernels_are_new(node):
    job = node.job()
    start = time.monotonic()
    for n_threads in range(1, 400):
        job.call("launch", 50, 0, 1, n_threads)
    job.call("sync")
    n_timed = kernel(node, job, "tick")["n_timed"]
    assert 0 < n_timed <= 129 + 200 * (time.monotonic() - start)


@pytest.mark.sim_only
def test_a_new_kernel_is_timed_even_if_another_has_just_had_many_turns(node):
    job = node.job()
    job.send("launch", 1200)
    job.send("burn", 20, 250_000)
    job.send("sync")
    assert all(job.read_line().startswith("ok") for _ in range(3))
    assert job.finish() == 0
    assert kernel(node, job, "burn")["n_timed"] > 0


@pytest.mark.sim_only
def test_loading_other_code_between_launches_does_not_keep_them_from_being_timed(node):
    job = node.job()
    for _ in range(50):
        job.call("launch_once", 1)
        job.call("burn", 1, 50_000)
    assert job.finish() == 0
    assert kernel(node, job, "burn")["n_timed"] > 0


def test_launches_beside_another_streams_are_counted_and_never_timed(node):
    job = node.job()
    streams = [job.call("stream") for _ in range(2)]
    for _ in range(50):
        for stream in streams:
            job.call("stream_set", stream)
            job.call("burn", 1, 10_000)
    job.call("sync")
    assert job.finish() == 0
    burn = kernel(node, job, "burn")
    assert (burn["count"], burn["n_timed"], burn["total_ns"]) == (100, 0, None)


def test_a_capture_is_never_timed_nor_broken_by_the_timing_of_another_thread(node):
    job = node.job()
    job.call("launch", 1)
    job.call("on", 1, "use", 0)
    job.call("on", 1, "stream")
    job.call("capture")
    for _ in range(10):
        job.call("launch", 100)
        job.call("on", 1, "launch", 100, 1)
        node.query("show", job.pid)
    job.call("replay", job.call("end_capture"), 1)
    assert kernel_counts(node, job)[1] == {"tick": 1, SCALE: 1000, "graph 1": 1}
    assert kernel(node, job, "graph 1")["graph_kernels"] == 1000


def test_timers_that_are_pending_when_their_context_ends_are_dropped(node):
    job = node.job(env={"GMD_SIM_FAULTS": "dead-handles-crash"})
    for n_threads in range(1, 4):
        job.call("launch", 100, 0, 1, n_threads)
        job.call("reset", 0)
        job.call("use", 0)
        context = job.call("ctx_create", 0)
        job.call("launch", 100, 1, 1, n_threads)
        job.call("ctx_destroy", context)
        node.query("show", job.pid)

    def timed_again():
        job.call("burn", 10, 50_000)
        job.call("sync")
        assert kernel(node, job, "burn")["n_timed"] > 0

    eventually(timed_again)
    counts = kernel_counts(node, job)[1]
    assert (counts["tick"], counts[SCALE]) == (300, 300)
    assert job.finish() == 0


@pytest.mark.sim_only
def test_each_gpu_has_its_own_counts(node):
    job = node.job()
    stream = job.call("stream")
    job.call("launch", 3)
    job.call("use", 1)
    job.call("launch", 5)
    job.call("stream_set", stream)
    job.call("launch", 4)
    for device, count in ((0, 7), (1, 5)):
        answer = node.query("kernels", job.pid, "--gpu", job.uuid(device))
        assert [row["count"] for row in answer["kernels"]] == [count]


@pytest.mark.sim_only
def test_counts_are_whole_again_under_a_new_daemon(node):
    job = node.job()
    job.call("launch", 10)
    node.daemon.stop()
    job.call("launch", 5, 1)
    node.start_daemon()
    expect(node, job, kernels_complete=True)
    assert kernel_counts(node, job)[1] == {"tick": 10, SCALE: 5}


def test_a_window_starts_cupti_late_and_leaves_the_counts_exact(node, hooks):
    job = node.job()
    job.call("capture")
    job.call("launch", 2, 1)
    graph = job.call("end_capture")
    expect(node, job, has_cupti=hooks == "cupti")
    job.call("background", "burn", 0, 20_000)
    window = node.query("kernels", job.pid, "--for", "500ms")
    n_launched = job.call("join")
    assert not window["kernels"][0]["estimated"]
    assert 0 < window["kernels"][0]["count"] <= n_launched
    job.call("replay", graph, 3)
    job.call("sync")
    expect(node, job, kernel_state="sampled", has_cupti=True, kernels_complete=True)
    assert kernel_counts(node, job)[1] == {"burn": n_launched, "graph 1": 3}


@pytest.mark.sim_only
@pytest.mark.parametrize("mode", ["sampled", "off"])
def test_a_window_begins_once_a_deep_queue_has_drained(node, mode):
    job = node.job(env={"GPUMEM_KERNELS": mode})
    job.call("background", "burn", 0, 250_000)
    time.sleep(0.3)
    # The second follows while the first one's records are still coming.
    for _ in range(2):
        window = node.query("kernels", job.pid, "--for", "1s")
        assert window["complete"]
        assert 0.8e9 < window["kernels"][0]["total_ns"] < 1.01e9
        time.sleep(0.5)


@pytest.mark.sim_only
def test_a_window_behind_a_queue_that_does_not_drain_is_incomplete(node):
    job = node.job()
    job.call("background", "burn", 0, 25_000_000)
    time.sleep(0.3)
    window = node.query("kernels", job.pid, "--for", "100ms")
    assert not window["complete"] and "queued before" in window["incomplete_reason"]
