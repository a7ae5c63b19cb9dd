"""torch.cuda.nvtx gives regions to PyTorch's memory and kernels, and disturbs no profiler."""

from collections import Counter

import pytest
from gpu_jobs import needs

from harness import MIB, eventually

pytestmark = [pytest.mark.gpu_only, needs("torch")]


@pytest.fixture
def start_with_nvtx(start, node):
    env = {
        "NVTX_INJECTION64_PATH": node.build.injector,
        "GPUMEM_KERNELS": "on",
        "TEARDOWN_CUPTI": None,
    }
    return lambda scenario: start("nvtx_jobs.py", scenario, env=env)


def memory_by_region(job):
    job.gpu()
    job.print_report("stacks", "--by", "region")
    groups = job.query("stacks", "--by", "region")["groups"]
    return {group["name"]: (group["bytes"], group["max_bytes"]) for group in groups}


def expect_launches(job, expected):
    """expected counts by region and function, for the three that the workloads call."""

    def check():
        counts = Counter()
        for group in job.query("kernels", "--by", "region")["groups"]:
            for kernel in group["kernels"]:
                for function in ("sin", "cos", "tan"):
                    if f"{function}_kernel" in kernel["name"]:
                        counts[group["name"], function] += kernel["count"]
        assert counts == expected

    try:
        eventually(check, timeout=5)
    finally:
        job.print_report("kernels", "--by", "region", "--top", "all")


def test_regions_of_memory_kernels_and_graphs(start_with_nvtx):
    job = start_with_nvtx("phases")
    depths = job.advance()["depths"]
    memory = memory_by_region(job)
    outside = {("(no region)", function): 1 for function in ("sin", "cos", "tan")}
    inside = {("step/forward", "sin"): 7, ("step", "cos"): 1, ("decode", "tan"): 6}

    expect_launches(job, outside | inside)
    assert memory["load"] == (512 * MIB, 512 * MIB)
    assert memory["step/forward"] == (0, 256 * MIB)
    assert "before CUDA" not in memory
    assert depths == [0, 0, 1, 1]
    job.finish()


def test_torch_profiler_works_with_the_variable_set(start_with_nvtx):
    job = start_with_nvtx("profiled")
    kernels = job.advance()["kernels"]
    assert ["sin_kernel" in name for name in kernels] == [True] * 10, kernels
    assert memory_by_region(job)["profiled"] == (128 * MIB, 128 * MIB)

    def resumed():
        assert job.query("show")["kernel_state"] == "on"

    eventually(resumed, timeout=10)
    job.advance()
    expect_launches(job, {("warm-up", "sin"): 1, ("afterwards", "cos"): 4})
    job.finish()
