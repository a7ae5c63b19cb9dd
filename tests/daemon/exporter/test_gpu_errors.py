"""Drivers and GPUs that NVML reads badly, in `devices`, `doctor`, the log and /metrics."""

import pytest
from scraping import Exporter

from harness import GIB, MIB, eventually, wait_until

pytestmark = pytest.mark.sim_only


def doctor(node):
    """The exit status, and the findings about NVML."""
    checks = node.query("doctor", check=False)["checks"]
    found = [(check["result"], check["message"]) for check in checks if check["name"] == "nvml"]
    return node.processes[-1].status, found


def used(node):
    return [device["used_bytes"] for device in node.query("devices")["devices"]]


def test_every_process_has_its_figure_on_a_driver_with_wide_records(bare_node):
    bare_node.fault("nvml-wide-records")
    bare_node.start_daemon()
    jobs = [bare_node.job(traced=False) for _ in range(4)]
    for number, job in enumerate(jobs, 1):
        job.call("alloc", number * GIB)

    def check():
        rows = bare_node.query("ps")["processes"]
        assert {row["pid"]: row["gpus"][0]["driver_bytes"] for row in rows} == {
            job.pid: number * GIB + 518 * MIB for number, job in enumerate(jobs, 1)
        }

    eventually(check)


@pytest.mark.parametrize("is_lost_at_start", [False, True])
def test_a_lost_gpu_is_named_with_its_error(bare_node, is_lost_at_start):
    node = bare_node
    if is_lost_at_start:
        node.fault("nvml-gpu-lost")
    exporter = Exporter(node)
    if not is_lost_at_start:
        exporter.shows("gpumemd_nvml_up", 1)
        node.fault("nvml-gpu-lost")

    page = exporter.shows("gpumemd_nvml_gpu_error", 1, index=1, failed="true")
    assert page.value("gpumemd_nvml_up") == 0
    (error,) = node.query("devices", "--gpu", 1)["gpu_errors"]
    message = error["message"]
    assert "GPU 1" in message
    assert message.endswith("Unknown Error" if is_lost_at_start else "GPU is lost")
    assert (error["uuid"] is None) == is_lost_at_start
    assert page.by("error", "gpumemd_nvml_gpu_error") == {message: 1}
    assert message in " ".join(node.ctl("devices").stdout.split())
    assert message in " ".join(node.ctl("nvml", check=False).stdout.split())
    assert doctor(node) == (1, [("failed", message)])
    assert node.daemon.log.count(message) == 1
    assert node.query("devices", "--gpu", 0)["nvml_error"] is None

    node.fault("nvml-gpu-lost", False)
    assert not exporter.shows("gpumemd_nvml_up", 1).select("gpumemd_nvml_gpu_error")
    assert "no error for GPU 1" in node.daemon.log


def test_a_gpu_that_nvml_no_longer_counts_is_named(bare_node):
    node = bare_node
    exporter = Exporter(node)
    exporter.shows("gpumemd_nvml_up", 1)
    uuid = node.query("devices", "--gpu", 1)["devices"][0]["uuid"]
    message = f"NVML no longer lists GPU 1 ({uuid})"
    node.fault("nvml-gpu-vanished")

    page = exporter.shows("gpumemd_nvml_gpu_error", 1, index=1, failed="true")
    assert page.value("gpumemd_nvml_up") == 0
    assert page.by("error", "gpumemd_nvml_gpu_error") == {message: 1}
    (error,) = node.query("devices")["gpu_errors"]
    assert (error["uuid"], error["message"], error["failed"]) == (uuid, message, True)
    assert message in " ".join(node.ctl("devices").stdout.split())
    assert doctor(node) == (1, [("failed", message)])
    assert node.daemon.log.count(message) == 1

    node.fault("nvml-gpu-vanished", False)
    assert not exporter.shows("gpumemd_nvml_up", 1).select("gpumemd_nvml_gpu_error")
    assert "no error for GPU 1" in node.daemon.log


def test_a_reserve_that_was_seen_is_never_counted_as_used(node):
    wait_until(lambda: used(node) == [0, 0, 0])
    node.fault("nvml-memory-v2-fails")
    node.job(traced=False)
    wait_until(lambda: used(node) == [0, 518 * MIB, 0])
    assert node.query("devices")["gpu_errors"] == []


@pytest.mark.parametrize(
    ("fault", "words"),
    [("nvml-memory-v2-fails", "tell used from reserved"), ("nvml-no-memory", "Not Supported")],
)
def test_used_memory_that_the_driver_cannot_give_is_unknown_with_the_reason(
    bare_node, fault, words
):
    bare_node.fault(fault)
    exporter = Exporter(bare_node)
    page = exporter.shows("gpumemd_nvml_gpu_error", 3, failed="false")
    assert page.value("gpumemd_nvml_up") == 1
    assert not page.select("gpumem_gpu_used_bytes")
    assert bool(page.select("gpumem_gpu_free_bytes")) == (fault == "nvml-memory-v2-fails")
    assert used(bare_node) == [None] * 3
    assert words in bare_node.ctl("devices").stdout
    status, findings = doctor(bare_node)
    assert status == 0
    assert [(result, words in message) for result, message in findings] == [("warning", True)] * 3
