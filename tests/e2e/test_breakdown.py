"""Every kind of memory that the driver holds is named, and the parts sum to NVML's figure."""

import pytest

from harness import GIB, KIB, MIB, expect, explained

OUT_OF_MEMORY = 2


def test_context_blocks_and_failures(node):
    job = node.job()
    stack_bytes, n_threads = job.call("local_memory")
    empty = explained(node, job, allocated=0, local_memory=stack_bytes * n_threads)
    assert empty["context"] > 100 * MIB

    big = job.call("alloc", 100 * MIB + 1)
    explained(
        node,
        job,
        allocations=100 * MIB + 1,
        rounding=2 * MIB - 1,
        driver=empty["driver"] + 102 * MIB,
    )
    job.call("free", big)

    small = [job.call("alloc", 4 * KIB) for _ in range(10)]
    shared = explained(node, job, allocations=40 * KIB, rounding=2 * MIB - 40 * KIB)
    assert job.fails("alloc", 4096 * GIB) == OUT_OF_MEMORY
    explained(node, job, allocated=40 * KIB, peak_allocated=100 * MIB + 1, driver=shared["driver"])
    for address in small:
        job.call("free", address)
    explained(node, job, allocated=0, rounding=0, driver=empty["driver"])

    address, pitch = job.call("alloc_pitch", 1000, 3000)
    explained(node, job, allocations=pitch * 3000)
    job.call("free", address)

    flat = job.call("array", 4096, 4096)
    explained(node, job, arrays=64 * MIB)
    solid = job.call("array_3d", 256, 256, 128)
    mipmap = job.call("mipmap", 2048, 2048, 3)
    explained(node, job, arrays=(64 + 32 + 16 + 4 + 1) * MIB)
    job.call("free_array", flat)
    job.call("free_array", solid)
    job.call("free_mipmap", mipmap)
    explained(node, job, allocated=0, peak_allocated=117 * MIB)


def test_managed_and_pinned_memory_stand_beside_the_sum(node):
    job = node.job()
    managed = job.call("alloc_managed", 64 * MIB)
    job.call("memset", managed, 64 * MIB)
    job.call("sync")
    explained(node, job, managed=64 * MIB, allocated=0)

    first = job.call("alloc_host", 8 * MIB)
    second = job.call("host_alloc", 4 * MIB)
    third = job.call("register", 2 * MIB)
    explained(node, job, pinned=14 * MIB, allocated=0)
    job.fails("free", first)
    expect(node, job, pinned=14 * MIB)

    job.call("free", managed)
    job.call("free_host", first)
    job.call("free_host", second)
    job.call("unregister", third)
    explained(node, job, managed=0, pinned=0, peak_managed=64 * MIB, peak_pinned=14 * MIB)


def test_pools_keep_memory_until_a_synchronize(node):
    job = node.job()
    address = job.call("alloc_async", 100 * MIB)
    explained(node, job, pool_used=100 * MIB, pool_cached=28 * MIB)
    job.call("free_async", address)
    explained(node, job, pool_used=0, pool_cached=128 * MIB)
    job.call("sync")
    explained(node, job, pool_cached=0)
    # The high-water mark is the program's, and the injector's queries must leave it alone.
    assert job.call("pool_reserved", job.call("pool_default", 0)) == (0, 128 * MIB)

    pool = job.call("pool_create", 0)
    job.call("pool_keep", pool, GIB)
    addresses = [job.call("alloc_async", 32 * MIB, pool), job.call("alloc_ptsz", 32 * MIB, pool)]
    job.call("pool_set", 0, pool)
    addresses.append(job.call("alloc_ptsz", 32 * MIB))
    explained(node, job, pool_used=96 * MIB)
    for free, address in zip(("free_async", "free_ptsz", "free"), addresses, strict=True):
        job.call(free, address)
    job.call("sync")
    explained(node, job, pool_used=0, pool_cached=job.call("pool_reserved", pool)[0])
    job.call("pool_trim", pool, 0)
    explained(node, job, pool_cached=0)

    survivor = job.call("alloc_async", 40 * MIB, pool)
    job.call("pool_destroy", pool)
    expect(node, job, pool_used=40 * MIB)
    job.call("free", survivor)
    job.call("free_async", job.call("alloc", 64 * MIB))
    job.call("sync")
    explained(node, job, allocated=0, pool_cached=0)


def test_virtual_memory_lasts_until_its_last_reference(node):
    job = node.job()
    start = job.call("vmm_reserve", GIB)
    handles = [job.call("vmm_create", 64 * MIB) for _ in range(2)]
    explained(node, job, vmm=128 * MIB)
    for i, handle in enumerate(handles):
        job.call("vmm_map", start + i * 64 * MIB, 64 * MIB, handle)
        job.call("vmm_release", handle)
    job.fails("vmm_release", handles[0])
    explained(node, job, vmm=128 * MIB)

    retained = job.call("vmm_retain", start + 4096)
    job.call("vmm_unmap", start, 128 * MIB)
    explained(node, job, vmm=64 * MIB)
    job.call("vmm_release", retained)
    explained(node, job, vmm=0)

    # Thread 1 has no context.
    handle = job.call("on", 1, "vmm_create", 32 * MIB)
    job.call("vmm_map", start, 32 * MIB, handle)
    job.call("vmm_map", start + 64 * MIB, 32 * MIB, handle)
    job.call("vmm_release", handle)
    job.call("vmm_unmap", start, 32 * MIB)
    explained(node, job, vmm=32 * MIB)
    job.call("vmm_unmap", start, 256 * MIB)
    explained(node, job, vmm=0, peak_allocated=128 * MIB)


@pytest.mark.sim_only
def test_host_vmm_and_host_pools_are_on_no_gpu(node):
    job = node.job()
    handle = job.call("vmm_host", 8 * MIB)
    address = job.call("alloc_async", 4 * MIB, job.call("pool_host"))
    explained(node, job, allocated=0, pool_cached=0, pinned=12 * MIB)
    job.call("vmm_release", handle)
    job.call("free_async", address)
    explained(node, job, pinned=0, peak_allocated=0)


def test_graphs_modules_and_local_memory(node):
    job = node.job()
    job.call("capture")
    job.call("free_async", job.call("alloc_async", 200 * MIB))
    graph = job.call("end_capture")
    explained(node, job, peak_allocated=0, graph=0)
    job.call("replay", graph, 2)
    job.call("sync")
    before = explained(node, job, allocated=224 * MIB, graph=224 * MIB)
    job.call("free_graph", graph)
    explained(node, job, allocated=0, peak_allocated=224 * MIB, graph=0)

    job.call("launch", 1, 3)
    job.call("sync")
    assert 32 * MIB <= explained(node, job)["modules"] - before["modules"] <= 36 * MIB

    job.call("launch", 1, 2)
    job.call("sync")
    stack_bytes, n_threads = job.call("local_memory")
    assert stack_bytes >= 8 * KIB
    node.query("kernels", job.pid)
    seen = explained(node, job, local_memory=stack_bytes * n_threads)
    assert seen["local_memory_kernel"]["name"] == "big_stack"
    job.call("stack_limit", 512)
    explained(node, job, local_memory=512 * n_threads)


def test_a_reset_frees_what_the_context_owned_and_no_more(node):
    job = node.job()
    job.call("alloc", 64 * MIB)
    job.call("array", 1024, 1024)
    job.call("alloc_managed", 8 * MIB)
    job.call("alloc_host", 8 * MIB)
    job.call("launch", 1, 3)
    pooled = job.call("alloc_async", 32 * MIB)
    handle = job.call("vmm_create", 16 * MIB)
    job.call("reset", 0)
    seen = expect(node, job, allocated=48 * MIB, managed=0, pinned=0, peak_allocated=116 * MIB)
    assert seen["unexplained"] is None or seen["unexplained"] >= 0

    job.call("use", 0)
    explained(node, job, pool_used=32 * MIB, vmm=16 * MIB, allocations=0, modules=0)
    job.call("free", pooled)
    job.call("vmm_release", handle)
    explained(node, job, allocated=0)


def test_a_gigabyte_that_lives_for_a_moment_is_in_the_peak(node):
    job = node.job()
    job.call("alloc", 12345)
    print("it lived for", job.call("spike", GIB), "ns, the free included")
    expect(node, job, allocated=12345, peak_allocated=GIB + 12345)
    groups = node.query("stacks", job.pid, "--at", "peak")["groups"]
    assert [group["bytes"] for group in groups] == [GIB, 12345]


@pytest.mark.sim_only
def test_a_busy_job_shows_no_phantom_difference(node):
    job = node.job()
    explained(node, job)
    job.call("background", "random_calls", 2, 0, 1)
    for _ in range(15):
        gpu = node.query("show", job.pid)["gpus"][0]
        assert gpu["breakdown_bytes"]["unexplained"] in (0, None), gpu
    explained(node, job, allocated=job.call("join"))
