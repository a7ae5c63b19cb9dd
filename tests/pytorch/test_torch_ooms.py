"""What `ooms` says of a PyTorch job that runs out of memory."""

import json

import pytest
from gpu_jobs import first_line_in, line_of

from harness import GIB, MIB, eventually, wait_until

JOBS = "tensor_jobs.py"
SETTING = "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"


def line(group):
    return first_line_in(group["frames"], JOBS)


def newest_oom(node, job, after):
    def check():
        ooms = node.query("ooms", job.pid)["ooms"]
        explained = [oom for oom in ooms if oom["torch"] and oom["last_time"] > after]
        assert explained, json.dumps(ooms)
        return explained[-1]

    try:
        return eventually(check)
    finally:
        job.print_report("ooms")


@pytest.mark.exclusive
def test_each_kind_of_out_of_memory_gets_its_verdict(node, tensor_job, allocator):
    job = tensor_job("run_out_four_ways", env=allocator)
    tenth = job.advance()["tenth"]
    neighbour = node.job(traced=False)
    taken = neighbour.call("alloc", 9 * tenth)
    ooms, after = {}, 0
    for kind in "neighbour", "outside", "tensors", "fragmentation":
        theirs = job.advance()
        ooms[kind] = newest_oom(node, job, after)
        after = ooms[kind]["last_time"]
        assert ooms[kind]["torch"]["tensor_bytes"] == theirs["allocated"]
        if kind == "neighbour":
            neighbour.call("free", taken)  # The driver may take its time over one that has ended.
            neighbour.finish()

    print(*(oom["torch"] for oom in ooms.values()), sep="\n")
    assert [oom["torch"]["verdict"] for oom in ooms.values()] == list(ooms)
    assert 9 * tenth <= ooms["neighbour"]["torch"]["neighbour_bytes"] < 9 * tenth + 2 * GIB
    assert 9 * tenth <= ooms["outside"]["torch"]["outside_bytes"] < 9 * tenth + 2 * GIB
    assert line(ooms["tensors"]["largest_tensors"][0]) == line_of(JOBS, "# model")
    fragmented = ooms["fragmentation"]["torch"]
    assert 15 * MIB <= fragmented["largest_free_bytes"] < 40 * MIB
    assert fragmented["setting"] == (None if allocator else SETTING)
    assert "Cause: fragmentation" in job.print_report("ooms")


def test_a_failure_that_never_reaches_the_driver_is_reported(node, tensor_job):
    job = tensor_job("exceed_fraction")
    job.advance()
    oom = newest_oom(node, job, 0)
    assert (oom["cause"], oom["torch"]["by_fraction"]) == ("limit", True)
    assert oom["torch"]["verdict"] == "tensors"
    assert line(oom) == line_of(JOBS, "# fails")
    assert "<gpumem>" not in [frame["file"] for frame in oom["frames"]]


def test_the_setting_that_is_named_cures_the_fragmentation(node, tensor_job, allocator):
    job = tensor_job("pin_segments", env=allocator)
    assert job.advance()["has_run_out"] == (not allocator)
    if allocator:
        return
    torch = newest_oom(node, job, 0)["torch"]
    assert (torch["verdict"], torch["setting"]) == ("fragmentation", SETTING)
    assert (torch["largest_free_bytes"], torch["fragment_bytes"]) == (180 * MIB, 9 * 180 * MIB)


def test_under_a_memory_limit_the_limit_is_the_whole(node, tensor_job):
    job = tensor_job("exceed", 1400, env={"GPUMEM_MEMORY_LIMIT": "2G"})
    job.advance()
    oom = newest_oom(node, job, 0)
    assert (oom["cause"], oom["torch"]["verdict"]) == ("limit", "tensors")
    assert (oom["torch"]["total_bytes"], oom["torch"]["by_fraction"]) == (2 * GIB, False)


@pytest.mark.sim_only
def test_a_verdict_outlives_the_job_in_a_capture(node, tensor_job):
    job = tensor_job("pin_segments")
    job.advance()
    live = newest_oom(node, job, 0)
    job.finish()
    capture = node.folder / "job.gpumem"
    node.ctl("record", job.pid, "-o", capture)
    (kept,) = node.query("--file", capture, "ooms")["ooms"]
    assert (kept["torch"], kept["largest_tensors"]) == (live["torch"], live["largest_tensors"])


def test_switched_off_a_failure_suggests_it(node, tensor_job):
    job = tensor_job("exceed", 1400, env={"GPUMEM_MEMORY_LIMIT": "2G", "GPUMEM_TORCH": "off"})
    job.advance()
    wait_until(lambda: "tells live tensors from" in job.print_report("ooms"), "the hint")
    assert all(oom["torch"] is None for oom in node.query("ooms", job.pid)["ooms"])


def test_the_state_outlives_the_process(node, tensor_job):
    node.daemon.stop()
    node.start_daemon(config="keep_ended = 1s\n")
    job = tensor_job("exceed", 1400, env={"GPUMEM_MEMORY_LIMIT": "2G", "GPUMEM_TORCH": "off"})
    job.advance()

    def states():
        return {oom["torch_state"] for oom in node.query("ooms", job.pid)["ooms"]}

    wait_until(lambda: states() == {"off"})
    job.finish()
    wait_until(lambda: not node.rows(job.pid), "the process to be forgotten")
    assert states() == {"off"}
