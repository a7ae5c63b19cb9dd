"""Counters in `kernels`, the CSV export and the summary of `run`."""

import csv
import io
import json

import pytest

from cli.plots.counted_captures import counted_capture
from harness import eventually, wait_until

pytestmark = pytest.mark.sim_only


@pytest.fixture
def capture(bare_node):
    return counted_capture(bare_node.folder / "c.gpumem", n_skipped_collectives=4)


def words(text):
    return [line.split() for line in text.splitlines()]


def test_kernels_gives_totals_and_on_request_each_launch(bare_node, capture):
    answer = bare_node.query("kernels", "--file", capture)
    add = next(kernel for kernel in answer["kernels"] if kernel["name"] == "add(float*)")
    assert add["metrics"] == {"flop_count_sp": 150, "l2_hit_rate": 25, "dram_read_bytes": 3072}
    assert "launches" not in answer

    launches = bare_node.query("kernels", "--file", capture, "--per-launch")["launches"]
    assert [launch["metrics"]["l2_hit_rate"] for launch in launches] == [100, 0, None]
    assert (launches[1]["name"], launches[1]["block"]) == ("add(float*)", [50, 1, 1])


def test_the_table_has_values_passes_and_what_was_skipped(bare_node, capture):
    text = bare_node.ctl("kernels", "--file", capture, "--per-launch").stdout
    assert "3 launches measured, in 3 passes each" in text
    assert "4 launches of collective kernels" in text
    assert ["2", "150", "25.0%", "3.0", "KiB", "add(float*)"] in words(text)
    assert ["1", "1", "50", "50", "0.0%", "2.0", "KiB", "add(float*)"] in words(text)
    assert ["1", "7", "-", "-"] in [line[:4] for line in words(text)]
    assert "\x1b" not in text


def test_csv_has_a_row_for_each_value(bare_node, capture):
    def values(event, *options):
        text = bare_node.ctl("export", "--file", capture, "--format", "csv", *options).stdout
        rows = list(csv.DictReader(io.StringIO(text)))
        assert all(None not in row and None not in row.values() for row in rows)
        assert not any(row["name"].startswith("=") for row in rows)
        columns = ["name", "launch", "n_measured", "metric", "value", "unit"]
        return [[row[name] for name in columns] for row in rows if row["event"] == event]

    assert ["add(float*)", "", "2", "l2_hit_rate", "25", "%"] in values("kernel_metric")
    assert values("launch_metric") == []
    launches = values("launch_metric", "--per-launch")
    assert launches[3] == ["add(float*)", "1", "1", "flop_count_sp", "50", ""]
    assert [row[4] for row in launches[6:]] == ["7", "", ""]


def run(node, *options, program=None):
    job = program or [node.build.gpujob, "use 0", "launch 3 0 1 100"]
    return node.ctl("run", *options, "--", *job).stderr


def test_the_summary_adds_up_the_processes(node):
    script = '"$0" "use 0" "launch 3 0 1 100"; "$0" "use 0" "launch 1 0 1 50"'
    program = ["sh", "-c", script, node.build.gpujob]
    summary = json.loads(run(node, "--json", "--metrics", "flop_count_sp,memory", program=program))
    (kernel,) = summary["counters"]["kernels"]
    assert summary["counters"]["complete"]
    assert (kernel["n_measured"], kernel["metrics"]["flop_count_sp"]) == (4, 350)

    parts = [process["kernels"][0] for process in summary["processes"]]
    weights = [part["metric_weights"]["dram_bandwidth"] for part in parts]
    amounts = [p["metrics"]["dram_bandwidth"] * w for p, w in zip(parts, weights, strict=True)]
    assert kernel["metrics"]["dram_bandwidth"] == pytest.approx(sum(amounts) / sum(weights))


def test_the_daemon_a_capture_and_a_snapshot_agree(node):
    options = ["--metrics", "flop_count_sp,sm__cycles_active", "--launch-skip", "1"]
    assert "2 launches measured" in run(node, "-o", node.folder / "c.gpumem", *options)
    live = node.query("kernels", "--per-launch")
    node.ctl("record", live["pid"], "-o", node.folder / "state.gpumem")
    assert [launch["launch"] for launch in live["launches"]] == [1, 2]
    for launch in live["launches"]:  # Each recording ties the two clocks together anew.
        launch["time"] = pytest.approx(launch["time"], rel=0, abs=0.1)
    for name in ["c.gpumem", "state.gpumem"]:
        saved = node.query("kernels", "--per-launch", "--file", node.folder / name)
        for key in ["kernels", "counters", "launches"]:
            assert saved[key] == live[key], name


def measure_until(node, job, launch, n_measured):
    job.call(launch)

    def answer():
        found = node.query("kernels", job.pid)
        assert found["counters"]
        assert found["counters"]["n_measured"] == n_measured
        return found

    return eventually(answer)


def test_what_a_restart_of_the_daemon_loses_is_marked(node):
    job = node.job(env={"GPUMEM_METRICS": "flop_count_sp"})
    assert measure_until(node, job, "launch 2 0 1 100", 2)["counters"]["complete"]
    node.daemon.stop()
    node.start_daemon()
    wait_until(lambda: any(row["traced"] for row in node.query("ps")["processes"]))
    answer = measure_until(node, job, "launch 1 0 1 50", 1)
    assert answer["kernels"][0]["metrics"] == {"flop_count_sp": 50}
    assert "never reached the daemon" in answer["counters"]["incomplete_reason"]


def test_a_window_leaves_earlier_launches_out(node):
    job = node.job(env={"GPUMEM_METRICS": "flop_count_sp"})
    measure_until(node, job, "launch 2 0 1 100", 2)
    answer = node.query("kernels", job.pid, "--for", "100ms", "--per-launch")
    assert (answer["counters"]["n_measured"], answer["launches"]) == (0, [])


def test_the_summary_says_once_why_there_are_none(node):
    assert "no launch was chosen" in run(node, "--metrics", "ipc", "--kernel", "^nothing$")
    assert "ounters" not in run(node)
    program = ["env", "-u", "GPUMEM_METRICS", node.build.gpujob, "use 0", "launch 1"]
    assert "did not report them" in run(node, "--metrics", "ipc", program=program)
    node.fault("counters-denied")
    assert run(node, "--metrics", "ipc").count("NVreg_RestrictProfilingToAdminUsers") == 1


def test_names_are_listed_and_refused_for_the_gpu_at_hand(node):
    listed = [metric["name"] for metric in node.query("metrics")["metrics"]]
    assert {"memory", "flop_count_sp", "dram__bytes_read"} <= set(listed)
    assert node.query("metrics", "--passes", "flop_count_sp,memory")["passes"] > 1
    result = node.ctl("run", "--metrics", "dram__byte_read", "--", "true", check=False)
    assert result.returncode == 2
    assert "the nearest are dram__bytes_read" in result.stderr


def test_the_chip_is_that_of_the_gpu_and_asking_is_no_job(node):
    assert node.query("metrics", "flop_count_sp", traced=True)["chip"] == "GH100"
    assert node.query("ps", "--all")["processes"] == []
