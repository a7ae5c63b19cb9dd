"""MIG devices and MPS clients, on a simulated NVML that follows nvml.h."""

import pytest

from harness import GIB, MIB, eventually, explained

pytestmark = pytest.mark.sim_only
CONTEXT = 518 * MIB
CAPACITY = (81559 + 480) * MIB


@pytest.fixture
def split(bare_node):
    """CUDA's device 0 is a whole GPU. 1 to 3 are MIG devices, and the last two share memory."""
    bare_node.env |= {"GMD_SIM_GPUS": "4", "GMD_SIM_MIG": "122"}
    bare_node.start_daemon()
    return bare_node


def test_a_process_is_shown_on_its_mig_device(split):
    job = split.job(2)
    job.call("alloc", GIB)
    explained(split, job, allocations=GIB)
    (gpu,) = split.rows(job.pid)[0]["gpus"]
    mig = gpu["mig"]
    assert (gpu["uuid"], mig["uuid"]) == (job.uuid(2), job.uuid(2).replace("GPU", "MIG"))
    assert (gpu["index"], mig["index"], mig["gpu_instance"], mig["compute_instance"]) == (
        0,
        1,
        2,
        0,
    )
    assert " 0:1 " in split.ctl("ps").stdout and mig["uuid"] in split.ctl("devices").stdout

    split.ctl("record", job.pid, "--for", "1ms", "-o", "mig.gpumem")
    assert split.query("jobs", "--file", "mig.gpumem")["jobs"][0]["gpus"][0]["mig"] == mig
    for name in ("0", "0:1", mig["uuid"][:12], mig["parent_uuid"]):
        assert len(split.query("ps", "--gpu", name)["processes"]) == 1, name
    for name in ("1", "0:0", "0:2"):
        assert split.query("ps", "--gpu", name)["processes"] == [], name


def test_instances_count_each_byte_once_and_may_be_destroyed(split):
    split.job(2).call("alloc", GIB)
    split.job(3, traced=False).call("alloc", 2 * GIB)
    used = 3 * GIB + 2 * CONTEXT

    def expect_devices(rows, n_memories):
        @eventually
        def _():
            answer = split.query("devices")
            assert [(d["used_bytes"], d["n_processes"]) for d in answer["devices"]] == rows
            totals = answer["totals"]
            assert (totals["used_bytes"], totals["peak_used_bytes"]) == (used, used)
            assert totals["total_bytes"] == n_memories * CAPACITY
            assert answer["devices"][0]["utilization_percent"] is None

    expect_devices([(0, 0), (used, 1), (used, 1), (0, 0)], 3)
    split.fault("mig-destroyed")
    expect_devices([(used, 1), (used, 1), (0, 0)], 2)


@pytest.mark.parametrize("fault", ["mps", "mps-in-both-lists"])
def test_an_mps_client_is_marked_and_counts_once(node, fault):
    node.fault(fault)
    traced, untraced = node.job(), node.job(traced=False)
    traced.call("alloc", GIB)
    explained(node, traced, allocations=GIB)

    @eventually
    def _():
        gpus = [row["gpus"][0] for job in (traced, untraced) for row in node.rows(job.pid)]
        figures = [(gpu["mps_client"], gpu["driver_bytes"]) for gpu in gpus]
        assert figures == [(True, GIB + CONTEXT), (True, CONTEXT)]

    assert "MPS[" in node.ctl("ps").stdout
