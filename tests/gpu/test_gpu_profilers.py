"""Other profilers and NVIDIA's tools work in a traced job as they do without us."""

import glob
import shutil

import pytest
from gpu_jobs import SLOW, needs

from harness import eventually

pytestmark = pytest.mark.gpu_only

DONE = "three steps done"


def events_without_us(baseline):
    baseline.advance()
    events = baseline.advance()["events"]
    baseline.advance()
    return events


def check_session(job, kernels):
    """Steps the job through one profiling session. Returns its events and its launches after."""
    probe_bytes = job.advance()["probe_bytes"]
    job.gpu()
    assert probe_bytes in [group["bytes"] for group in job.query("stacks")["groups"]]
    during = job.query("show")["kernel_state"]
    print("our kernel records during the session:", during)
    assert during == ("paused" if kernels == "on" else "sampled")

    events = job.advance()["events"]

    def resumed():
        assert job.query("show")["kernel_state"] == kernels

    eventually(resumed, timeout=5)
    return events, job.advance()["n_probes"]


@pytest.mark.parametrize("kernels", ["sampled", "on"])
@pytest.mark.parametrize(
    ("scenario", "teardown"),
    [
        pytest.param("torch_after_init", None, marks=needs("torch")),
        pytest.param("torch_after_init", "1", marks=needs("torch")),
        pytest.param("torch_before_init", None, marks=needs("torch")),
        pytest.param("torch_graphs", None, marks=needs("torch")),
        pytest.param("jax_profiler", None, marks=needs("jax")),
        pytest.param("proton", None, marks=[needs("torch"), needs("triton")]),
    ],
)
def test_a_profiler_gets_the_events_that_it_gets_without_us(start, scenario, teardown, kernels):
    env = {"TEARDOWN_CUPTI": teardown, "GPUMEM_KERNELS": kernels, "GPUMEM_LOG": "1"}
    baseline = start("profiler_jobs.py", scenario, traced=False, env=env)
    job = start("profiler_jobs.py", scenario, env=env)
    n_probes = 0

    def counted():
        # Sampled counts go on during a session.
        n_seen = job.launches("probe")
        assert n_seen >= n_probes if kernels == "sampled" else n_seen == n_probes

    for session in (1, 2):
        expected = events_without_us(baseline)
        print(f"session {session} without us: {sum(expected.values())} GPU events, {expected}")
        events, n_launched = check_session(job, kernels)
        print(f"session {session} with us: {sum(events.values())} GPU events, {events}")
        assert expected, "the profiler sees nothing even without us"
        assert events == expected
        n_probes += n_launched
        eventually(counted, timeout=5)
    assert job.query("show")["kernels_complete"] == (kernels == "sampled")
    job.finish()


def find_tool(name):
    beside_ncu = glob.glob(f"/opt/nvidia/nsight-compute/*/host/target-linux-x64/{name}")
    return shutil.which(name) or max(beside_ncu, default=None) or pytest.skip(f"needs {name}")


def run_tool(node, argv, traced):
    result = node.run(argv, traced=traced, timeout=SLOW)
    print(f"{argv}, traced={traced}, status {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


@pytest.mark.parametrize(
    ("tool", "options"),
    [
        ("nsys", ["profile", "-t", "cuda", "-s", "none", "--cpuctxsw=none"]),
        ("compute-sanitizer", ["--error-exitcode", "3"]),
    ],
)
def test_the_job_runs_under(node, leaky_program, tool, options):
    argv = [find_tool(tool), *options, leaky_program]
    baseline = run_tool(node, argv, traced=False)
    if DONE not in baseline.stdout:
        pytest.skip(f"{tool} does not work on this host, even without us")
    result = run_tool(node, argv, traced=True)
    print(node.ctl("ps", "--all").stdout)
    assert DONE in result.stdout
    assert result.returncode == baseline.returncode


@pytest.mark.exclusive
def test_ncu_works_with_the_variable_unset(node, leaky_program):
    ncu = [find_tool("ncu"), "--clock-control", "none", "--metrics", "gpu__time_duration.sum"]
    argv = ["env", "-u", "CUDA_INJECTION64_PATH", *ncu, leaky_program]
    result = run_tool(node, argv, traced=True)
    if "ERR_NVGPUCTRPERM" in result.stdout or "LibraryNotLoaded" in result.stdout:
        pytest.skip("this host does not let ncu read counters")
    assert result.returncode == 0
    assert DONE in result.stdout
    assert result.stdout.count("gpu__time_duration.sum") == 3
