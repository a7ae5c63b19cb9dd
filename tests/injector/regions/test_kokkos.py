"""libgpumem.so as a Kokkos tool: with real Kokkos on the host, and as its CUDA backend calls."""

import pytest
from region_jobs import expect_held, expect_launches, expect_table, program, start, table

from harness import MIB, eventually

HEADER = 128
HOST = ("--space", "host")


def test_real_kokkos_with_no_cuda(node):
    capture = node.folder / "kokkos.gpumem"
    summary = node.ctl("run", "-o", capture, "--", program(node, "kokkosjob")).stderr
    assert "14.0 MiB" in summary

    def sizes(by):
        answer = node.query("stacks", "--file", capture, "--by", by, *HOST)
        assert answer["complete"]
        in_mib = {k: tuple(size // MIB for size in v) for k, v in table(answer).items()}
        return {name: figures for name, figures in in_mib.items() if any(figures)}

    assert sizes("region") == {"setup": (1, 9, 11), "step/exchange": (0, 5, 5)}
    assert sizes("label") == {
        "mesh": (0, 8, 8),
        "table": (0, 0, 3),
        "forgotten": (1, 1, 1),
        "halo": (0, 5, 5),
    }
    leaks = node.query("leaks", "--file", capture, *HOST)["groups"]
    assert (leaks[0]["name"], leaks[0]["bytes"]) == ("setup: forgotten", MIB)
    (process,) = node.query("ps", "--file", capture)["processes"]
    assert (process["gpus"], process["peak_host_bytes"] // MIB) == ([], 14)


def test_kokkos_is_told_not_to_fence(bare_node):
    assert not start(bare_node, init=False).call("wants-fences")


def make_view(job, size, label, offset=0):
    address = job.call("alloc", size + HEADER)
    job.call("view", address + offset, "Cuda", size, label)
    return address


@pytest.mark.parametrize("offset", [0, HEADER])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_label_follows_its_allocation_into_the_peak(node, offset, restarts):
    job = start(node)
    job.call("kokkos-push", 0, "setup")
    make_view(job, 4 * MIB, "mesh", offset)
    job.call("free", make_view(job, 16 * MIB, "scratch", offset))
    make_view(job, 2 * MIB, "halo", offset)
    if restarts:
        eventually(lambda: node.query("stacks", job.pid))
        node.daemon.stop()
        node.start_daemon()

    mesh, scratch, halo = (size * MIB + HEADER for size in (4, 16, 2))
    expected = {"mesh": (mesh,) * 3, "scratch": (0, scratch, scratch), "halo": (halo, 0, halo)}
    expect_table(node, job.pid, expected, by="label")
    both = {f"setup: {label}": figures for label, figures in expected.items()}
    expect_table(node, job.pid, both, by="region,label")


def test_a_late_label_keeps_the_region_and_the_peak_of_its_allocation(node):
    job = start(node)
    job.call("kokkos-push", 0, "setup")
    address = job.call("alloc", MIB + HEADER)
    job.call("kokkos-pop")
    job.call("free", job.call("alloc", 8 * MIB))
    job.call("view", address, "Cuda", MIB, "mesh")

    def check():
        groups = node.query("stacks", job.pid, "--by", "region,label", "--at", "peak")["groups"]
        held = {group["name"]: group["bytes"] for group in groups if group["bytes"]}
        assert held == {"setup: mesh": MIB + HEADER, "(no region): (no label)": 8 * MIB}

    eventually(check)


def test_a_view_inside_a_pool_does_not_name_the_pool(node):
    job = start(node)
    pool = job.call("alloc", 64 * MIB)
    job.call("view", pool, "Cuda", MIB, "first")
    job.call("view", pool + 2 * MIB, "Cuda", MIB, "second")
    make_view(job, MIB, "own")
    expect_held(node, job.pid, {"(no label)": 64 * MIB, "own": MIB + HEADER}, by="label")


@pytest.mark.parametrize(("kind", "space"), [("managed", "CudaUVM"), ("pinned", "CudaHostPinned")])
def test_managed_and_pinned_views_are_labelled_and_counted_once(node, kind, space):
    job = start(node)
    job.call("view", job.call("alloc", MIB + HEADER, kind), space, MIB, "ids")
    expect_held(node, job.pid, {"ids": MIB + HEADER}, "--space", kind, by="label")
    expect_held(node, job.pid, {}, *HOST)


def test_kernels_get_their_label_and_allocations_do_not(node):
    job = start(node)
    job.call("kokkos-push", 0, "solve")
    job.call("kokkos-push", 1, "dot")
    job.call("alloc", MIB)
    job.call("launch", 2)
    job.call("kokkos-pop", 1)
    job.call("launch", 1)
    expect_launches(node, job, {"solve: dot": 2, "solve: (no label)": 1}, by="region,label")
    expect_launches(node, job, {"dot": 2, "(no label)": 1}, by="label")
    expect_held(node, job.pid, {"solve: (no label)": MIB}, by="region,label")


def test_cuda_may_start_after_host_views(node):
    job = start(node, init=False)
    job.call("view", 4096, "Host", MIB, "input")
    expect_held(node, job.pid, {"input": MIB}, *HOST, by="label")
    assert not job.call("is-loaded", 0, "libcupti.so.13")

    job.call("init")
    job.call("kokkos-push", 0, "solve")
    job.call("alloc", 2 * MIB)
    job.call("launch", 3)
    job.call("view", 4096, "Host", -MIB, "input")
    assert job.finish() == 0

    def check():
        (process,) = node.rows(job.pid)
        assert (process["ending"], process["host_bytes"]) == ("exit", 0)
        assert process["complete"]
        assert process["kernels_complete"]

    eventually(check)
    expect_held(node, job.pid, {"solve": 2 * MIB})
    assert node.query("kernels", job.pid, "--by", "region")["groups"][0]["count"] == 3


def test_the_child_of_a_process_with_host_views_may_start_cuda(node):
    if "thread" in node.build.sanitizers:
        pytest.skip("ThreadSanitizer allows no threads in the child of a threaded process")
    job = start(node, init=False)
    job.call("view", 4096, "Host", MIB, "input")
    job.call("view", 8192, "Host", 2 * MIB, "table")
    expect_held(node, job.pid, {"input": MIB, "table": 2 * MIB}, *HOST, by="label")

    child = job.call("fork")
    job.call("view", 8192, "Host", -2 * MIB, "table")
    job.call("init")
    job.call("alloc", 4 * MIB)
    expect_held(node, child, {"(no region)": 4 * MIB})
    assert node.rows(child)[0]["host_bytes"] == MIB
    assert job.call("leave") == 0

    job.call("view", 8192, "Host", -2 * MIB, "table")
    expected = {"input": (MIB,) * 3, "table": (0, 2 * MIB, 2 * MIB)}
    assert expect_table(node, job.pid, expected, *HOST, by="label")["complete"]


@pytest.mark.sim_only
def test_host_views_alone_are_not_passed_off_as_the_whole(node):
    def reason(job):
        return eventually(lambda: node.query("show", job.pid))["incomplete_reason"] or ""

    unattached = start(node, init=False, traced=False)
    unattached.call("view", 4096, "Host", MIB, "input")
    taken = {"GMD_SIM_FAULTS": "cupti-taken", "GPUMEM_HOOKS": "cupti"}
    refused = start(node, init=False, env=taken)
    refused.call("view", 4096, "Host", MIB, "input")
    refused.call("init")
    under_another_tool = start(node, init=False, env={"CUDA_INJECTION64_PATH": "/opt/other.so"})
    under_another_tool.call("view", 4096, "Host", MIB, "input")

    def check():
        assert "CUDA_INJECTION64_PATH is not set" in reason(unattached)
        assert "already taken" in reason(refused)

    eventually(check)
    assert node.rows(under_another_tool.pid) == []
