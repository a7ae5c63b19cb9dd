"""Looking into PyTorch harms no job, and says why when it leaves one alone."""

import json
import os
import signal

import pytest
from gpu_jobs import WORKLOADS

from harness import GIB, MIB, eventually, wait_until
from injector.stacks.interpreters import every_python


def is_left_alone(node, pid, reason):
    def check():
        process = node.query("show", pid)
        assert process["torch"] and process["torch"]["state"] == "left_alone"
        assert reason in process["torch"]["reason"]
        assert all(gpu["torch"] is None for gpu in process["gpus"])

    eventually(check)
    assert reason in node.ctl("show", pid).stdout


def test_a_program_with_no_pytorch_is_told_of_only_with_the_flag(node):
    job, plain = node.job(env={"GPUMEM_TORCH": "on"}), node.job()
    is_left_alone(node, job.pid, "has made no tensor")
    assert node.query("show", plain.pid)["torch"] is None
    assert job.finish() == 0


def start_libtorch(node, *words, folder="fake-torch", env=None):
    library = node.build.testbin / folder / "libc10_cuda.so"
    job = node.spawn([node.build.testbin / "libtorch_job", library, *words], env=env)
    return job, json.loads(job.read_line())


@pytest.mark.sim_only
@pytest.mark.parametrize("mode", ["auto", "on"])
def test_libtorch_that_is_loaded_late_and_used_by_four_threads(node, mode):
    job, theirs = start_libtorch(node, env={"GPUMEM_TORCH": mode})
    assert theirs["n_reports"] == 8000

    @eventually
    def _():
        gpus = [gpu["torch"] or {} for gpu in node.query("show", job.pid)["gpus"]]
        names = "tensor_bytes", "peak_tensor_bytes", "reserved_bytes"
        assert sorted([gpu.get(name, 0) for name in names] for gpu in gpus) == sorted(
            theirs["gpus"]
        )

    groups = node.query("stacks", job.pid, "--space", "tensor")["groups"]
    assert sum(group["bytes"] for group in groups) == sum(gpu[0] for gpu in theirs["gpus"])
    assert job.finish() == 0


@pytest.mark.sim_only
@pytest.mark.parametrize(
    ("folder", "how", "reason"),
    [
        ("fake-torch/without-imports", "", "does not report its tensors in the known way"),
        ("fake-torch", "miscounts", "differs from the sum of its events"),
        ("fake-torch", "hides_segment", "the driver was not seen to give"),
    ],
)
def test_a_pytorch_that_cannot_be_trusted_shows_only_segments(node, folder, how, reason):
    job, theirs = start_libtorch(node, how, folder=folder)
    assert theirs["n_reports"] == (8000 if how else 0)
    is_left_alone(node, job.pid, reason)
    assert node.query("stacks", job.pid)["bytes"] == 128 * MIB
    assert reason in node.ctl("stacks", job.pid, "--space", "tensor", check=False).stderr
    assert job.finish() == 0


@pytest.mark.sim_only
def test_an_exit_from_a_signal_handler_waits_for_no_lock_of_its_own_thread(node):
    job, _ = start_libtorch(node, "exits")
    assert job.finish() == 3


def test_a_job_with_its_own_history_gets_that_and_is_seen_too(real_torch, tensor_job):
    job = tensor_job("record_history")
    assert job.advance()["n_recorded"] == 3
    wait_until(lambda: job.query("stacks", "--space", "tensor")["bytes"] == 3 * MIB, "its tensors")
    job.finish()


def test_it_imports_nothing_and_forks_and_the_exit_go_as_they_would(node, tensor_job):
    job = tensor_job("fork_and_leave", env={"GPUMEM_LOG": None, "PYTHONWARNINGS": "ignore"})
    job.advance()
    wait_until(lambda: job.query("stacks", "--space", "tensor")["bytes"] == MIB, "its tensor")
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
    job = node.spawn([python, WORKLOADS / "tensor_jobs.py", "hold"], env=torch_env)
    job.read_line()

    def check():
        answer = node.query("stacks", job.pid, "--space", "tensor")
        assert answer["bytes"] == 141 * MIB
        assert "hold" in [frame["function"] for frame in answer["groups"][0]["frames"]]

    eventually(check)
    assert (job.finish(), job.log) == (0, "")


def test_ctrl_c_reaches_the_job(tensor_job):
    job = tensor_job("serve")
    job.advance()
    job.job.signal(signal.SIGINT)
    assert job.job.wait() == -signal.SIGINT
    assert "KeyboardInterrupt" in job.job.log


def test_another_thread_may_start_pytorch(tensor_job):
    job = tensor_job("start_on_a_thread")
    theirs = job.advance()

    def check():
        answer = job.query("stacks", "--space", "tensor")
        assert answer["bytes"] == theirs["allocated"]
        assert all(group["frames"] for group in answer["groups"])

    eventually(check)


@pytest.mark.parametrize("lines", [False, True], ids=["auto", "on"])
def test_the_jobs_memory_stays_flat(tensor_job, torch_env, allocator, lines):
    n_tensors = 20_000 if "FAKE_TORCH_BINDING" in torch_env else 1_000_000
    job = tensor_job("replace_tensors", n_tensors, env=allocator, lines=lines)
    resident = job.advance()["resident"]
    print(f"KiB resident after each tenth of {n_tensors}:", [size >> 10 for size in resident])
    assert job.query("show")["torch"]["state"] == "on"
    # The injector's record queues, of 4 MiB, are touched only as they are needed.
    assert resident[-1] - resident[0] < 5 * MIB
