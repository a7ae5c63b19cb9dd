"""The roles in `show` and in the summary of `run`."""

import re
import subprocess
from pathlib import Path

import pytest
from gpu_jobs import WORKLOADS, python_argv
from made_up import MadeUpJob

from harness import GIB

pytestmark = pytest.mark.sim_only


def rows(text, *names):
    """The sizes in the lines that begin with those names."""
    lines = [line.strip() for line in text.splitlines()]
    found = [next(line for line in lines if line.startswith(f"{name}  ")) for name in names]
    return [re.findall(r"[\d.]+ \w*B", line) for line in found]


def test_show_has_the_roles_now_and_at_the_peak(bare_node):
    job = MadeUpJob(bare_node)
    job.change(job.segments, 20 * GIB)
    job.tensors(weights=2, activations=9)
    job.tensors(activations=-9, gradients=2)
    job.publish(graph_pool_bytes=3 * GIB)
    text = bare_node.ctl("show", job.save()).stdout
    assert rows(text, "weights", "gradients", "activations", "total", "held by CUDA graphs") == [
        ["2.0 GiB", "2.0 GiB"],
        ["2.0 GiB", "0 B"],
        ["0 B", "9.0 GiB"],
        ["4.0 GiB", "11.0 GiB"],
        ["3.0 GiB"],
    ]
    assert "optimizer" not in text


@pytest.mark.parametrize("exact", [True, False])
def test_show_makes_up_no_roles(bare_node, exact):
    job = MadeUpJob(bare_node, exact)
    job.tensors(other=2)
    job.publish()
    text = bare_node.ctl("show", job.save()).stdout
    assert "AT THE PEAK" not in text and ("has a known role" in text) == exact


@pytest.fixture
def train(node, torch_env):
    """train(OPTION...) gives what `run` says of a few steps."""
    if "FAKE_TORCH_BINDING" not in torch_env:
        pytest.skip("needs the fake PyTorch")
    fake = Path(__file__).with_name("fake")
    argv = python_argv("training.py", "torch/optim/adam.py", 1, folder=fake)
    env = torch_env | {"PYTHONPATH": f"{fake}:{WORKLOADS}", "XDG_STATE_HOME": node.folder}

    def run(*options):
        result = node.ctl(
            "run", *options, "--", *argv, env=env, check=False, stdin=subprocess.DEVNULL
        )
        return result.stderr[result.stderr.rindex("gpumemctl: python") :]

    return run


def test_the_summary_of_run_leads_with_memory(train):
    lead = train().split("\n\n")[1]
    assert re.match(r"Peak footprint ~?[\d.]+ GiB; tensors peaked at 824.0 MiB:", lead)
    assert rows(lead, "weights", "optimizer", "activations") == [
        ["126.0 MiB"],
        ["200.0 MiB"],
        ["300.0 MiB"],
    ]


def test_the_summary_of_a_failure_has_the_roles_once_and_the_advice(train):
    text = train("--memory-limit", "800M")
    assert "Cause: live tensors" in text and "What would help" in text
    assert text.count("the model's parameters") == 1
    assert "Its largest stacks" not in text
