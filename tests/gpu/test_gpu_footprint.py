"""A job that keeps no cache runs under a limit 1% above its footprint, and fails 3% below it.

The gpujob cases run on the simulator too. A limit cannot refuse local memory or a graph's, so those
jobs allocate once more after it has come.
"""

import json

import pytest
from gpu_jobs import needs, python_argv, run_traced

from harness import MIB
from harness.figures import LATE_READING

JOBS = {
    "spike": "alloc 3G; launch 5; sync; spike 2G; alloc 100M",
    "small allocations": "alloc_many 3000 700K; alloc_many 500 2100K",
    "large stack": "alloc 1G; launch 1 2; sync; spike 1G",
    "graph": "stream; capture; alloc_async 3000M; launch 1; free_async $4; end_capture;"
    " replay $7 3; sync; spike 1G",
    "pool": "stream; alloc_async 3000M; free_async $3; sync;"
    " alloc 1G; alloc_async 2500M; free_async $7; sync",
}


def run(node, argv, env, limit=None):
    """Returns the exit status and the summary."""
    options = ["--kernels", "sampled", "--json", *(["--memory-limit", limit] if limit else [])]
    result = run_traced(node, argv, *options, env=env)
    return result.returncode, json.loads(result.stderr[result.stderr.index('{"schema"') :])


def check_fit(node, name, argv, env=None):
    status, summary = run(node, argv, env)
    assert status == 0
    ((gpu,),) = (process["gpus"] for process in summary["processes"])
    footprint = gpu["peak_footprint_bytes"]
    above, _ = run(node, argv, env, footprint * 101 // 100)
    below, failure = run(node, argv, env, footprint * 97 // 100)

    print(
        f"FOOTPRINT {name}: {footprint / MIB:.1f} MiB,"
        f" {gpu['footprint_inexact_reason'] or 'exact'};"
        f" allocated {gpu['peak_allocated_bytes'] / MIB:.1f} MiB,"
        f" NVML's highest reading {(gpu['peak_driver_bytes'] or 0) / MIB:.1f} MiB;"
        f" status {above} at +1%, {below} at -3%"
    )
    assert "in time" not in (gpu["footprint_inexact_reason"] or ""), LATE_READING
    assert above == 0
    assert below != 0
    assert {oom["cause"] for oom in failure["ooms"]} == {"limit"}
    assert gpu["footprint_exact"]


@pytest.mark.parametrize("name", JOBS)
def test_the_footprint_is_what_a_job_needs(node, name):
    check_fit(node, name, [node.build.gpujob, "use 0", *JOBS[name].split("; ")])


@pytest.mark.gpu_only
@needs("torch")
def test_the_footprint_is_what_pytorch_needs_with_no_cache(node):
    argv = python_argv("limit_jobs.py", "pytorch_steps")
    check_fit(node, "PyTorch", argv, {"PYTORCH_NO_CUDA_MEMORY_CACHING": 1})
