"""Counters on a GPU: known counts, Nsight Compute's counts, and the job's own results."""

import csv
import os
import shutil
from pathlib import Path

import pytest
from gpu_jobs import ENVIRONMENT, SLOW, WORKLOADS, compile_cuda, needs, python_argv, run_traced

from harness import GIB, MIB

pytestmark = [
    pytest.mark.gpu_only,
    pytest.mark.exclusive,
    pytest.mark.usefixtures("readable_counters"),
]

OPERATIONS = ("fadd", "fmul", "ffma", "dfma")
# These do not depend on timing or on the caches.
EXACT = [
    "smsp__inst_executed.sum",
    "smsp__thread_inst_executed.sum",
    "smsp__warps_launched.sum",
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    *(f"smsp__sass_thread_inst_executed_op_{op}_pred_on.sum" for op in OPERATIONS),
]
DRAM = ["dram__bytes_read.sum", "dram__bytes_write.sum"]
L2_HIT_RATE = "lts__t_sector_hit_rate.pct"
SEVERAL_PASSES = "flop_count_sp,flop_count_dp,achieved_occupancy,branch_efficiency,memory"


@pytest.fixture(scope="module")
def kept_program(tmp_path_factory):
    return tmp_path_factory.mktemp("counters") / "counters"


@pytest.fixture
def program(node, kept_program):
    if not kept_program.exists():
        shutil.copy(compile_cuda(node, WORKLOADS / "counters.cu"), kept_program)
    return kept_program


def measure(node, argv, metrics, *options):
    """Returns the job's output, and the answer of `kernels`."""
    capture = node.folder / f"{len(node.processes)}.gpumem"
    options = ("-o", capture, "--metrics", metrics, *options)
    result = run_traced(node, argv, *options, env={"GPUMEM_LOG": 1})
    assert result.returncode == 0
    answer = node.query("--file", capture, "kernels", "--per-launch")
    assert answer["counters"]["complete"], answer["counters"]
    return result.stdout, answer


def measure_with_ncu(node, argv, metrics, *options):
    """Returns the name and the values of each launch."""
    if not shutil.which("ncu"):
        pytest.skip("needs ncu")
    log = node.folder / "ncu.csv"
    command = ["ncu", "--csv", "--print-units", "base", "--clock-control", "none"]
    command += ["--log-file", log, "--metrics", ",".join(metrics), *options, *argv]
    result = node.run(command, env=ENVIRONMENT, timeout=SLOW)
    text = log.read_text() if log.exists() else ""
    assert result.returncode == 0, result.stdout + result.stderr + text

    launches = {}
    for row in csv.DictReader(line for line in text.splitlines() if line.startswith('"')):
        _, values = launches.setdefault(row["ID"], (row["Kernel Name"], {}))
        values[row["Metric Name"]] = float(row["Metric Value"].replace(",", ""))
    assert launches, text
    return list(launches.values())


def assert_equal_to_ncu(ours, theirs):
    for launch, (name, values) in zip(ours, theirs, strict=False):
        print(f"{launch['name'][:70]} | ncu: {name[:70]}")
        for metric in EXACT:
            print(f"  {metric}: {launch['metrics'][metric]} | {values[metric]}")
    assert [launch["metrics"] for launch in ours] == [values for _, values in theirs]


def test_names_are_checked_against_the_gpus_own_chip(bare_node):
    result = bare_node.ctl("run", "--metrics", "dram__bytes_raed", "--", "true", check=False)
    print(result.stderr)
    chip = bare_node.query("metrics", "ipc")["chip"]
    assert result.returncode == 2
    assert f"on {chip}; the nearest are dram__bytes_read" in result.stderr


@pytest.mark.parametrize("n_threads", [100, 50])
def test_adding_a_constant_is_one_operation_for_each_thread(node, program, n_threads):
    _, answer = measure(node, [program, str(n_threads)], "flop_count_sp,flop_count_dp")
    (kernel,) = answer["kernels"]
    assert (kernel["name"], kernel["count"]) == ("add_constant", 1)
    assert kernel["metrics"] == {"flop_count_sp": n_threads, "flop_count_dp": 0}


def test_replays_leave_the_results_as_they_were(node, program):
    argv = [program, "mix", "race", "mix"]
    output, answer = measure(node, argv, SEVERAL_PASSES)
    assert answer["counters"]["passes"] > 1
    assert answer["counters"]["n_measured"] == 4 + 20 + 4
    assert output == node.run(argv, timeout=SLOW).stdout


def test_four_kernels_have_the_counts_that_ncu_gives(node, program):
    _, answer = measure(node, [program, "mix"], ",".join(EXACT))
    assert len(answer["launches"]) == 4
    assert_equal_to_ncu(answer["launches"], measure_with_ncu(node, [program, "mix"], EXACT))


@needs("torch")
def test_a_pytorch_kernel_has_the_counts_that_ncu_gives_and_training_is_unchanged(node):
    argv = python_argv("counter_steps.py", 3)
    choice = ["--launch-skip", "1", "--launch-count", "4"]
    kernel = "vectorized_elementwise_kernel"
    output, answer = measure(node, argv, ",".join(EXACT), "--kernel", kernel, *choice)
    theirs = measure_with_ncu(node, argv, EXACT, "--kernel-name", f"regex:{kernel}", *choice)
    assert len(answer["launches"]) == 4
    assert_equal_to_ncu(answer["launches"], theirs)
    assert output == node.run(argv, env=ENVIRONMENT, timeout=SLOW).stdout


def test_a_large_copy_moves_its_bytes_through_dram(node, program):
    _, answer = measure(node, [program, "copy"], "memory")
    ours = answer["launches"][0]["metrics"]
    print("ours:", ours)
    moved = [ours["dram_read_bytes"], ours["dram_write_bytes"]]
    assert moved == pytest.approx([4 * GIB, 4 * GIB], rel=0.05)
    assert 30 < ours["dram_bandwidth_pct"] <= 100

    ((_, theirs),) = measure_with_ncu(node, [program, "copy"], [*DRAM, L2_HIT_RATE])
    print("ncu:", theirs)
    assert moved == pytest.approx([theirs[name] for name in DRAM], rel=0.05)
    assert ours["l2_hit_rate"] == pytest.approx(theirs[L2_HIT_RATE], abs=2)


def test_a_job_that_fills_the_gpu_survives_metrics_that_need_a_replay(node):
    job = node.job(env={"GPUMEM_METRICS": SEVERAL_PASSES})
    job.call("launch", 1)
    held = job.call("mem_info")[0] - 64 * MIB
    if held < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4:
        pytest.skip("needs a GPU whose memory the host cannot hold")
    job.call("alloc", held)
    job.call("launch", 2)
    job.call("sync")
    counters = node.query("kernels", job.pid)["counters"]
    print(counters)
    assert counters["n_measured"] == 1 and "a replay would copy" in counters["incomplete_reason"]
    assert job.finish() == 0


@pytest.mark.needs_root
def test_a_job_without_the_right_is_told_how_to_get_it(node, program):
    settings = Path("/proc/driver/nvidia/params")
    is_restricted = settings.exists() and "RmProfilingAdminOnly: 1" in settings.read_text()
    if not is_restricted or not shutil.which("setpriv"):
        pytest.skip("needs setpriv, and a driver that keeps counters for administrators")
    argv = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", program, "mix"]
    result = node.run(argv, traced=True, env={"GPUMEM_METRICS": "ipc"}, timeout=SLOW)
    print(result.stdout + result.stderr)
    (line,) = result.stderr.splitlines()
    assert "no permission" in line
    assert result.stdout == node.run([program, "mix"], timeout=SLOW).stdout
