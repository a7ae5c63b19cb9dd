"""CUPTI's records count all work exactly, and a count that may be short says so."""

import pytest

from harness import MIB, eventually, expect, explained, kernel_counts

RECORDED = {"GPUMEM_KERNELS": "on"}


def test_launches_copies_and_graph_nodes_are_counted_exactly(node):
    job = node.job(env=RECORDED)
    address = job.call("alloc", 2 * MIB)
    job.call("launch", 5000)
    job.call("launch", 7, 1, 3, 64)
    job.call("copy_in", address, 1000)
    job.call("copy_out", address, 2000)
    job.call("capture")
    job.call("launch", 10)
    job.call("memset", address, MIB)
    job.call("copy", address, address + MIB, MIB)
    job.call("replay", job.call("end_capture"), 100)
    job.call("sync")

    def check():
        answer, counts = kernel_counts(node, job)
        assert counts == {"tick": 6000, "_Z5scaleIfEvi": 7}
        return answer

    answer = eventually(check, 30 if node.simulated else 3)
    assert answer["complete"]
    scale = next(k for k in answer["kernels"] if k["count"] == 7)
    assert scale["name"] == "void scale<float>(int)"
    assert (scale["grid"], scale["block"]) == ([3, 1, 1], [64, 1, 1])
    assert 0 < 7 * scale["min_ns"] <= scale["total_ns"] <= 7 * scale["max_ns"]
    assert {copy["name"]: (copy["count"], copy["bytes"]) for copy in answer["copies"]} == {
        "HtoD": (1, 1000),
        "DtoH": (1, 2000),
        "DtoD": (100, 100 * MIB),
        "memset": (100, 100 * MIB),
    }

    # These are still in CUPTI's buffer when the job exits.
    job.call("launch", 11)
    job.call("sync")
    assert job.finish() == 0
    expect(node, job, state="exited", kernels_complete=True)
    assert kernel_counts(node, job)[1]["tick"] == 6011


@pytest.mark.sim_only
def test_with_kernels_off_a_window_opens_on_demand(node):
    job = node.job(env={"GPUMEM_KERNELS": "off"})
    job.call("launch", 10)
    answer, counts = kernel_counts(node, job)
    assert (counts, answer["kernel_state"], answer["complete"]) == ({}, "off", False)
    job.call("background", "launch", 0)
    window = node.query("kernels", job.pid, "--for", "500ms")
    assert 0 < window["kernels"][0]["count"] <= job.call("join")
    expect(node, job, kernel_state="off")


@pytest.mark.sim_only
@pytest.mark.parametrize("count_fails", [False, True])
def test_records_that_cupti_drops_are_marked(node, count_fails):
    job = node.job(env=RECORDED)
    node.fault("cupti-drop")
    if count_fails:
        node.fault("cupti-drop-count-fails")
    job.call("launch", 1000)
    assert job.finish() == 0
    seen = expect(node, job, state="exited", kernels_complete=False)
    answer, counts = kernel_counts(node, job)
    assert answer["incomplete_reason"] and counts["tick"] < 1000
    if not count_fails:
        dropped = 1000 - counts["tick"]
        assert seen["records"]["activity"] == {
            "made": 1000,
            "received": counts["tick"],
            "dropped": dropped,
        }


@pytest.mark.sim_only
def test_zero_timestamps_are_counted_and_not_summed(node):
    job = node.job(env=RECORDED)
    job.call("launch", 10)
    eventually(lambda: expect_ticks(node, job, 10))
    node.fault("cupti-zero-times")
    job.call("launch", 5)
    kernel = eventually(lambda: expect_ticks(node, job, 15))
    assert (kernel["n_bad_times"], kernel["total_ns"], kernel["min_ns"]) == (5, 20000, 2000)


def expect_ticks(node, job, count):
    answer, counts = kernel_counts(node, job)
    assert counts == {"tick": count}
    return answer["kernels"][0]


def resident_bytes(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmRSS"))


@pytest.mark.sim_only
def test_graph_replays_make_nothing_grow(node):
    job = node.job(env=RECORDED)
    address = job.call("alloc", 2 * MIB)
    job.call("capture")
    job.call("launch", 199)
    job.call("memset", address, MIB)
    graph = job.call("end_capture")
    job.call("replay", graph, 1500)
    before = explained(node, job)["driver"], resident_bytes(job.pid)
    job.call("replay", graph, 8500, timeout=120)
    explained(node, job, driver=before[0])
    # A sanitizer holds on to freed memory. Two million records, if kept, would be over 100 MiB.
    assert node.build.sanitizers or resident_bytes(job.pid) - before[1] < 32 * MIB
    assert job.finish() == 0
    records = expect(node, job, state="exited")["records"]["activity"]
    assert records["received"] + records["dropped"] == records["made"] == 2_000_000
