"""GPUMEM_TORCH harms no job, and says why when it leaves one alone."""

import os
import signal
import sys

import pytest
from gpu_jobs import WORKLOADS

from harness import GIB, MIB, eventually, wait_until
from injector.stacks.interpreters import every_python

ON = {"GPUMEM_TORCH": "on"}
WITHOUT_TORCH = WORKLOADS.parents[1] / "injector/stacks/python_job.py"


def is_left_alone(node, pid, reason):
    def check():
        process = node.query("show", pid)
        assert process["torch"] and process["torch"]["state"] == "left_alone"
        assert reason in process["torch"]["reason"]
        assert all(gpu["torch"] is None for gpu in process["gpus"])

    eventually(check)
    assert reason in node.ctl("show", pid).stdout


def test_a_program_with_no_python(node):
    job = node.job(env=ON)
    is_left_alone(node, job.pid, "not a Python program")
    assert job.finish() == 0


@pytest.mark.sim_only
def test_a_python_program_with_no_pytorch(node, torch_env):
    job = node.spawn([sys.executable, "-I", WITHOUT_TORCH], env=ON)
    job.read_line()
    is_left_alone(node, job.pid, "has not imported PyTorch")
    assert (job.finish(), job.log) == (0, "")


@pytest.mark.sim_only
@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ("version", "PyTorch 3.1.0 is not understood"),
        ("backend", "pluggable backend"),
        ("snapshot", "KeyError"),
        ("pool", "allocator of its own"),
    ],
)
def test_a_pytorch_that_cannot_be_read_safely(node, tensor_job, how, reason):
    job = tensor_job("be_odd", how)
    assert job.advance()["allocated"] == MIB
    is_left_alone(node, job.pid, reason)
    job.finish()


@pytest.mark.parametrize("when", ["first", "later"])
def test_a_job_with_its_own_history_gets_exactly_that(node, tensor_job, when):
    job = tensor_job("record_history", when)
    if when == "later":
        job.advance()
        wait_until(lambda: job.query("stacks", "--space", "tensor")["bytes"] == 3 * MIB, "lines")
    job.advance()
    is_left_alone(node, job.pid, "records its own memory history")
    if when == "later":
        assert not job.query("stacks", "--space", "tensor")["complete"]
    assert job.advance() == {"n_recorded": 3, "is_on": True}
    job.finish()


def test_it_imports_nothing_and_forks_and_the_exit_go_as_they_would(node, tensor_job):
    job = tensor_job("fork_and_leave", env={"GPUMEM_LOG": None, "PYTHONWARNINGS": "ignore"})
    job.advance()
    wait_until(lambda: job.query("stacks", "--space", "tensor")["bytes"] == MIB, "a snapshot")
    theirs = job.advance()
    assert (theirs["threads"], theirs["modules"]) == (2, [])
    assert (job.job.finish(), job.job.log) == (3, "")

    def check():
        process = job.query("show")
        assert process["state"] == "exited" and process["complete"]
        assert process["gpus"][0]["torch"]["peak_tensor_bytes"] == 5 * GIB + MIB

    eventually(check)


@pytest.mark.sim_only
@pytest.mark.skipif("GMD_TEST_TORCH" in os.environ, reason="a real PyTorch fits one Python")
@every_python
def test_every_python_gives_lines_and_exits_cleanly(node, torch_env, python):
    if python.endswith("t/bin/python3"):
        pytest.skip("tensors are not read in a free-threaded Python")
    job = node.spawn([python, WORKLOADS / "tensor_jobs.py", "hold"], env=torch_env | ON)
    job.read_line()

    def check():
        answer = node.query("stacks", job.pid, "--space", "tensor")
        assert answer["bytes"] == 141 * MIB
        assert answer["groups"][0]["frames"][0]["function"] == "hold"

    eventually(check)
    assert (job.finish(), job.log) == (0, "")


def test_ctrl_c_reaches_the_job(tensor_job):
    job = tensor_job("serve")
    job.advance()
    job.job.signal(signal.SIGINT)
    assert job.job.wait() == -signal.SIGINT
    assert "KeyboardInterrupt" in job.job.log


def test_the_jobs_own_sitecustomize_runs_and_another_thread_may_start_pytorch(
    node, tensor_job, torch_env
):
    (node.folder / "sitecustomize.py").write_text("open('customized', 'w').close()\n")
    inherited = node.environment(torch_env).get("PYTHONPATH")
    path = ":".join(map(str, filter(None, [node.folder, inherited])))
    job = tensor_job("start_on_a_thread", env={"PYTHONPATH": path})
    theirs = job.advance()
    assert (node.folder / "customized").exists()

    def check():
        answer = job.query("stacks", "--space", "tensor")
        assert answer["bytes"] == theirs["allocated"]
        assert all(group["frames"] for group in answer["groups"])

    eventually(check)


def test_the_jobs_memory_stays_flat(tensor_job, torch_env, allocator):
    n_tensors = 20_000 if "FAKE_TORCH_BINDING" in torch_env else 1_000_000
    job = tensor_job("replace_tensors", n_tensors, env=allocator)
    resident = job.advance()["resident"]
    print(f"KiB resident after each tenth of {n_tensors}:", [size >> 10 for size in resident])
    assert job.query("show")["torch"]["state"] == "on"
    # The injector's record queues, of 4 MiB, are touched only as they are needed.
    assert resident[-1] - resident[0] < 5 * MIB
