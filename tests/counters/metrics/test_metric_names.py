"""`gpumemctl metrics`, and the names that `run` takes, on NVIDIA's own CUPTI with no GPU."""

import os
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.sim_only

ROOT = Path(__file__).parents[3]
# What each has no counters for.
CHIPS = {chip: set() for chip in ["GV100", "TU104", "GA100", "GA102", "GH100"]} | {
    "AD102": {"nvlink"},
    "GB100": {"stall_constant_memory_dependency"},
    "GB202": {"stall_constant_memory_dependency", "nvlink"},
}
NVPROF = """flop_count_sp flop_count_dp flop_count_hp inst_executed active_warps active_cycles
achieved_occupancy ipc inst_per_warp branch_efficiency warp_execution_efficiency dram_read_bytes
dram_write_bytes gld_efficiency shared_ld_bank_conflict stall_sync"""


@pytest.fixture
def node(bare_node):
    if bare_node.build.sanitizers:
        pytest.skip("CUPTI loads its metrics with RTLD_DEEPBIND, which sanitizers refuse")
    for top in [ROOT / ".deps/cuda", os.environ.get("CUDA_HOME", ""), "/usr/local/cuda"]:
        for folder in ["lib", "lib64", "extras/CUPTI/lib64"]:
            for library in sorted(Path(top, folder).glob("libcupti.so.1[23]")):
                if b"cuptiProfilerHostInitialize" in library.read_bytes():
                    bare_node.env["GPUMEM_CUPTI"] = str(library)
                    bare_node.env["CUDA_VISIBLE_DEVICES"] = ""
                    return bare_node
    pytest.skip("needs the CUPTI of CUDA 12.6 or later")


def listed(node, *arguments, chip="GH100"):
    return {m["name"]: m for m in node.query("metrics", "--chip", chip, *arguments)["metrics"]}


def refusal(node, *arguments, status=2):
    result = node.ctl(*arguments, check=False)
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    return result.stderr


def completions(node, *words):
    return [line.split("\t")[0] for line in node.ctl("__complete", *words).stdout.splitlines()]


def known_chip(node, chip):
    if chip not in refusal(node, "metrics", "--chip", "none"):
        pytest.skip(f"this CUPTI is older than {chip}")
    return chip


@pytest.mark.parametrize("chip", CHIPS)
def test_every_old_name_can_be_scheduled(node, chip):
    metrics = listed(node, chip=known_chip(node, chip))
    derived = [name for name, metric in metrics.items() if metric["kind"] == "derived"]
    missing = set(completions(node, "run", "--metrics", "")) - set(metrics)
    assert {name.split("_")[0] if "nvlink" in name else name for name in missing} == CHIPS[chip]
    assert set(NVPROF.split()) <= set(derived)
    assert all(metrics[name]["description"] for name in [*derived, "memory", "dram__bytes"])
    links = [name for name in derived if name.startswith(("pcie_", "nvlink_"))]
    others = [name for name in derived if name not in links]
    assert node.query("metrics", "--chip", chip, "--passes", ",".join(others))["passes"] > 5
    assert node.query("metrics", "--chip", chip, "--passes", ",".join(links))["passes"] > 0


def test_passes_grow_with_the_set_and_repeats_are_free(node):
    def passes(names):
        return node.query("metrics", "--chip", "h200", "--passes", names)

    assert passes("dram_read_bytes")["passes"] == 1
    assert passes("memory, dram_read_bytes,") == passes("memory")
    assert passes("memory,flop_count_sp")["passes"] > passes("memory")["passes"]
    text = node.ctl("metrics", "--chip", "GH100", "--passes", "inst_executed").stdout
    assert text.startswith("1 pass on GH100")


@pytest.mark.parametrize("pattern", ["FLOP_count_.p$", "flop_count_?p", "*count_[sdh]p"])
def test_a_pattern_is_a_regular_expression_or_a_glob(node, pattern):
    assert list(listed(node, pattern)) == ["flop_count_sp", "flop_count_dp", "flop_count_hp"]


def test_a_whole_name_shows_its_formula(node):
    assert "+ 2 * smsp__sass_thread_inst_executed_op_ffma" in " ".join(
        node.ctl("metrics", "--chip", "GH100", "flop_count_sp").stdout.split()
    )
    rate = listed(node, "lts__t_sector_hit_rate")["lts__t_sector_hit_rate"]
    assert (rate["weighted_by"], rate["unit"]) == ("lts__t_sectors.sum", "%")
    assert ".ratio" in rate["suffixes"]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("flop_cont_sp", "nearest are flop_count_sp"),
        ("occupancy", "achieved_occupancy"),
        ("dram__byte_read.sum", "nearest are dram__bytes_read.sum"),
        ("dram__bytes_read.sun", "nearest are dram__bytes_read.sum"),
        ("dram_bytes_read.sum", "nearest are dram__bytes_read.sum"),
        ("pcie_total_data_received", "cannot measure pcie__read_bytes.sum together with"),
        ("launch__grid_size", "an attribute of Nsight Compute's"),
        ("gst_inst_32bit", "no equivalent on today's GPUs; the nearest is inst_executed_global_st"),
        ("\x1b[31m__x", "\\x1b[31m"),
        ("a__" * 100, "too long"),
    ],
)
def test_an_unknown_name_is_refused_before_the_job_starts(node, name, advice):
    mark = node.folder / "started"
    assert advice in refusal(node, "run", "--metrics", f"ipc,{name}", "--", "touch", mark)
    assert advice in refusal(node, "metrics", "--chip", "GH100", "--passes", f"ipc,{name}")
    assert not mark.exists()


def test_what_is_offered_for_a_retired_name_exists(node):
    offers = []
    for pattern in re.findall(r'\{"([\w*]+)",', (ROOT / "counters/metrics/retired.c").read_text()):
        said = refusal(node, "env", "--metrics", pattern.replace("*", "x"))
        offers.append(re.search(r"the nearest is ([\w.]+)", said)[1])
    assert len(offers) > 20
    for chip in CHIPS:
        answer = node.query(
            "metrics", "--chip", known_chip(node, chip), "--passes", ",".join(offers)
        )
        assert answer["passes"] > 1


@pytest.mark.parametrize(
    ("name", "rollup", "weight"),
    [
        ("sm__cycles_active.avg", "sum", None),
        ("sm__cycles_active.max", "max", None),
        ("gpu__time_start", "min", None),
        ("sm__warps_active.avg.pct_of_peak_sustained_active", "ratio", "sm__cycles_active.avg"),
        ("dram__throughput", "ratio", "dram__cycles_elapsed.avg"),
        ("lts__t_sector_op_read_hit_rate", "ratio", "lts__t_sectors_op_read.sum"),
        ("smsp__thread_inst_executed_per_inst_executed", "ratio", "smsp__inst_executed.sum"),
        ("branch_efficiency", "ratio", "smsp__sass_branch_targets.sum"),
    ],
)
def test_a_metric_adds_up_as_its_name_says(node, name, rollup, weight):
    metric = listed(node, name)[name]
    assert (metric["rollup"], metric.get("weighted_by")) == (rollup, weight)


def test_names_and_chips_are_completed(bare_node):
    assert "ipc,memory" in completions(bare_node, "run", "--metrics", "ipc,mem")
    assert "flop_count_sp" in completions(bare_node, "metrics", "--passes", "")
    assert "flop_count_sp" in completions(bare_node, "metrics", "fl")
    chips = completions(bare_node, "metrics", "--chip", "")
    assert (chips.count("GH100"), chips.count("H200")) == (1, 1)


def test_the_option_may_repeat(bare_node):
    answer = bare_node.query("env", "--metrics", "ipc", "--metrics=memory")
    assert answer["environment"]["GPUMEM_METRICS"] == "ipc,memory"


def test_a_wrong_chip_or_pattern_is_explained(node):
    assert "GA100" in refusal(node, "metrics", "--chip", "GX999")
    assert "--chip" in refusal(node, "metrics", status=1)
    assert "no regular expression" in refusal(node, "metrics", "--chip", "GH100", "(", status=1)
    assert "no equivalent" in refusal(node, "metrics", "--chip", "T4", "gst_inst_32bit", status=1)


def test_the_gpus_name_stands_in_when_the_profiler_will_not_start(node):
    del node.env["CUDA_VISIBLE_DEVICES"]  # NVIDIA's profiler fails on the simulated driver.
    assert node.query("metrics", "ipc")["chip"] == "GH100"
    assert "on GH100" in refusal(node, "run", "--metrics", "dram__bytes_raed", "--", "true")


def test_env_sets_the_variables(node):
    options = ["--metrics", "sm__cycles_active", "--kernel", "a|b", "--launch-skip", "0"]
    variables = node.query("env", *options, "--launch-count", "3")["environment"]
    assert {name: value for name, value in variables.items() if "METRICS" in name} == {
        "GPUMEM_METRICS": "sm__cycles_active",
        "GPUMEM_METRICS_KERNEL": "a|b",
        "GPUMEM_METRICS_LAUNCH_SKIP": "0",
        "GPUMEM_METRICS_LAUNCH_COUNT": "3",
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--kernel", "k"], "needs it"),
        (["--metrics", "ipc", "--sm-limit", "50"], "does not go with --sm-limit"),
        (["--metrics", ","], "no metric is named"),
        (["--metrics", "ipc", "--kernel", "("], "--kernel needs a regular expression"),
        (["--metrics", "ipc", "--launch-skip", "-1"], "--launch-skip needs a whole number"),
        (["--metrics", "ipc", "--launch-count", "0"], "from 1 up"),
        (["--metrics", "ipc", "--launch-count", "9" * 30], "from 1 up"),
    ],
)
def test_a_bad_choice_of_launches_is_refused(bare_node, options, cause):
    assert cause in refusal(bare_node, "run", *options, "--", "true")


def test_an_inherited_list_is_checked_too(bare_node):
    bare_node.env["GPUMEM_METRICS"] = "ipcc"
    assert "GPUMEM_METRICS: unknown metric 'ipcc'" in refusal(bare_node, "run", "--", "true")
