"""What each tensor is for."""

import importlib.machinery
import sys
from pathlib import Path

import pytest
from gpu_jobs import WORKLOADS

from harness import MIB, eventually, wait_until

SMALL = 4096


def roles(job, at="now"):
    groups = job.query("stacks", "--space", "tensor", "--by", "role", "--at", at)["groups"]
    return {group["name"]: group["bytes"] for group in groups}


@pytest.fixture
def fake_training(tensor_job, torch_env):
    if "FAKE_TORCH_BINDING" not in torch_env:
        pytest.skip("needs the fake PyTorch")
    script = Path(__file__).with_name("fake") / "training.py"
    path = {"PYTHONPATH": f"{torch_env['PYTHONPATH']}:{WORKLOADS}"}
    return lambda *words, lines: tensor_job(*words, script=script, env=path, lines=lines)


@pytest.mark.parametrize("lines", [False, True], ids=["auto", "on"])
@pytest.mark.parametrize("optimizer", ["torch/optim/adam.py", "own_optimizer.py"])
def test_each_role_now_and_at_the_peak(fake_training, optimizer, lines):
    job = fake_training(optimizer, 1, lines=lines)
    peak = job.advance()["peak"]
    small = SMALL if lines else 0
    lasting = {
        "weights": 126 * MIB + small,
        "gradients": 100 * MIB + small,
        "optimizer": 200 * MIB,
        "other": 48 * MIB + 2 * (SMALL - small),  # The input, and cuBLAS's workspace.
    }

    @eventually
    def _():
        assert roles(job) == lasting
        assert roles(job, "peak") == lasting | {"activations": 300 * MIB, "temporaries": 50 * MIB}
        assert sum(roles(job, "peak").values()) == peak


def test_small_tensors_have_no_role_while_they_are_sampled(fake_training):
    job = fake_training("leak", lines=False)
    job.advance()

    def count_sampled():
        groups = job.query("stacks", "--space", "tensor")["groups"]
        return sum(group["count"] for group in groups if group.get("share"))

    wait_until(lambda: count_sampled() >= 10, "a sample", timeout=120)
    told = job.query("stacks", "--by", "role")["roles"]
    assert (told["weights"], told["activations"]) == (100 * MIB, 0)
    assert told["other"] == told["small_tensor_bytes"] > 0


def test_what_is_added_to_a_gradient_is_not_a_second_one(fake_training):
    job = fake_training("torch/optim/adam.py", 2, lines=True)
    job.advance()

    @eventually
    def _():
        at_peak = roles(job, "peak")
        assert at_peak["gradients"] == 100 * MIB + SMALL
        assert at_peak["temporaries"] == 150 * MIB + SMALL


def test_a_subclass_an_addend_and_a_hooks_tensors_are_no_weights_or_gradients(fake_training):
    job = fake_training(lines=False)
    job.advance()

    @eventually
    def _():
        assert roles(job) == {"optimizer": 32 * MIB, "other": 14 * MIB}


NEEDS = {"lora": "peft", "lightning": "lightning"}


@pytest.mark.parametrize("way", ["plain", "trainer", "lora", "lightning", "ddp", "compiled"])
def test_the_roles_are_the_models_own_figures(real_torch, driver, tensor_job, torch_env, way):
    path = [*filter(None, [torch_env.get("PYTHONPATH")]), *sys.path]
    if not importlib.machinery.PathFinder.find_spec(NEEDS.get(way, "transformers"), path):
        pytest.skip(f"needs the Python package {NEEDS.get(way, 'transformers')}")
    one_gpu = {"CUDA_VISIBLE_DEVICES": "0"} if driver == "sim" else {}
    job = tensor_job(way, script="role_jobs.py", lines=True, env=one_gpu)
    theirs = job.advance()

    @eventually
    def _():
        now, at_peak = roles(job), roles(job, "peak")
        print("PyTorch:", theirs, "\nnow:", now, "\nat the peak:", at_peak)
        assert (sum(now.values()), sum(at_peak.values())) == (theirs["allocated"], theirs["peak"])
        for role in "weights", "gradients", "optimizer":
            assert now[role] == pytest.approx(theirs[role], rel=0.02), role
        assert at_peak["weights"] == now["weights"]

    job.print_report("stacks", "--space", "tensor", "--at", "peak")
    job.finish()
