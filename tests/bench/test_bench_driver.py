"""The benchmarks run on the simulator."""

import json
import sys
from pathlib import Path

import pytest
from plan import ALLOCATING, LAUNCHING

pytestmark = pytest.mark.sim_only

COMPARE = Path(__file__).with_name("compare.py")


def bench(node, *options):
    argv = [sys.executable, COMPARE, "--build", node.build.root, "--simulate"]
    return node.run([*argv, "--rounds", "1", "--scale", "0.002", *options], timeout=120)


def test_every_driver_benchmark_gives_samples_for_its_variants(bare_node):
    path = bare_node.folder / "samples.json"
    result = bench(bare_node, "driver", "--tool", "other=SOME=thing nice", "--samples", path)
    assert result.returncode == 0, result.stdout + result.stderr
    samples = json.loads(path.read_text())
    expected = dict.fromkeys(("launch", "graph", "start-up", "host-memory"), LAUNCHING)
    expected |= dict.fromkeys(
        ("async", "async-threads", "malloc-small", "malloc-large"), ALLOCATING
    )
    expected["soak-exit"] = ("gpumem", "kernels-on")
    for figure, variants in expected.items():
        assert set(samples[figure]) == {*variants, "other"} - {"nsys"}
        assert all(min(rounds["0"]) > 0 for rounds in samples[figure].values())
    assert "launch: kernels-on / floor" in result.stdout


def test_the_targets_group_judges_the_variable_alone(bare_node):
    result = bench(bare_node, "targets", "--rounds", "2")
    assert result.returncode == 0, result.stdout + result.stderr
    summary = result.stdout.partition("All the targets:")[2]
    judged = [line.split()[0] for line in summary.splitlines() if ": gpumem " in line]
    figures = ["launch", "async", "async-threads", "start-up", "host-memory", "gpu-memory"]
    assert judged == [f"{figure}:" for figure in figures]
    assert "kernels-on" not in result.stdout
    assert "Left out, for want of PyTorch and a GPU: train-launch-bound, generate" in summary


def test_a_tool_that_fails_is_named_and_costs_no_other_figure(bare_node):
    path = bare_node.folder / "samples.json"
    options = ["--variants", "none", "--tool", "broken=false", "--samples", path]
    result = bench(bare_node, "launch", "async", *options)
    assert result.returncode == 1
    assert "FAILED: launch: broken: did not start" in result.stdout
    samples = json.loads(path.read_text())
    assert list(samples["launch"]) == list(samples["async"]) == ["none"]
