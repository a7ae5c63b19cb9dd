"""cuda-checkpoint works on a traced job, which holds nothing while it is suspended."""

import pytest

from harness import MIB, eventually, expect, explained, kernel_counts

LOCK, CHECKPOINT, RESTORE, UNLOCK = range(4)


@pytest.mark.hooks("direct")
def test_a_job_is_suspended_and_comes_back_with_its_figures(node):
    job = node.job()
    address = job.call("alloc", 256 * MIB)
    job.call("burn", 20, 1000)
    explained(node, job, allocated=256 * MIB, suspended=False)
    tool = node.job(device=None, traced=False)

    def holds_nothing():
        (row,) = node.rows(job.pid)
        assert row["suspended"]
        assert [(gpu["allocated_bytes"], gpu["driver_bytes"]) for gpu in row["gpus"]] == [(0, 0)]

    for _ in range(2):
        tool.call("checkpoint", job.pid, LOCK)
        tool.call("checkpoint", job.pid, CHECKPOINT)
        eventually(holds_nothing)
        assert "suspended" in node.ctl("ps").stdout
        expect(node, job, suspended=True, peak_allocated=256 * MIB)
        tool.call("checkpoint", job.pid, RESTORE)
        tool.call("checkpoint", job.pid, UNLOCK)
        job.call("burn", 20, 1000)
        explained(node, job, allocated=256 * MIB, suspended=False, kernels_complete=True)

    job.call("free", address)
    explained(node, job, allocated=0)
    assert kernel_counts(node, job)[1] == {"burn": 60}
    assert job.finish() == 0


@pytest.mark.sim_only
@pytest.mark.hooks("direct")
def test_a_driver_that_only_hangs_is_not_taken_for_a_suspension(node):
    job = node.job()
    job.call("alloc", 256 * MIB)
    explained(node, job, allocated=256 * MIB)
    node.fault("query-hang")
    for _ in range(3):
        assert not node.query("show", job.pid)["suspended"]
    node.fault("query-hang", on=False)


@pytest.mark.sim_only
@pytest.mark.hooks("cupti")
def test_cupti_in_the_job_forbids_a_checkpoint(node):
    job = node.job()
    tool = node.job(device=None, traced=False)
    tool.call("checkpoint", job.pid, LOCK)
    assert tool.fails("checkpoint", job.pid, CHECKPOINT) == 801
    tool.call("checkpoint", job.pid, UNLOCK)
    expect(node, job, suspended=False)
