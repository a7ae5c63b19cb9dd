"""Calls and locations that came after CUDA 13.0."""

import pytest

from harness import GIB, MIB, expect, explained

pytestmark = pytest.mark.sim_only

LOCALITY_DOMAIN = 6
UNHEARD_OF = 7
SECOND_DOMAIN = 1 << 8


def test_a_locality_domain_is_part_of_its_gpu_and_of_its_limit(node):
    job = node.job(device=1, env={"GPUMEM_MEMORY_LIMIT": "2G"})
    job.call("vmm_create", 64 * MIB, SECOND_DOMAIN | 1, 0, LOCALITY_DOMAIN)
    pool = job.call("pool_create", SECOND_DOMAIN | 1, 0, LOCALITY_DOMAIN)
    job.call("alloc_async", 32 * MIB, pool)
    explained(node, job, job.uuid(1), vmm=64 * MIB, pool_used=32 * MIB, pinned=0)
    assert job.fails("vmm_create", 2 * GIB, SECOND_DOMAIN | 1, 0, LOCALITY_DOMAIN) == 2
    assert job.fails("alloc_async", 2 * GIB, pool) == 2


@pytest.mark.parametrize("is_pooled", [False, True])
def test_memory_at_an_unknown_kind_of_location_marks_the_figures(node, is_pooled):
    job = node.job()
    if is_pooled:
        job.call("alloc_async", 32 * MIB, job.call("pool_create", 0, 0, UNHEARD_OF))
    else:
        job.call("vmm_create", 64 * MIB, 0, 0, UNHEARD_OF)
    expect(node, job, complete=False, pinned=0)


def test_a_recapture_is_a_capture_like_any_other(node):
    job = node.job()
    job.call("stream")
    for begin in ("recapture", "capture"):
        job.call(begin)
        job.call("free_async", job.call("alloc_async", 3 * GIB))
        job.call("end_capture")
    explained(node, job, peak_allocated=0)
