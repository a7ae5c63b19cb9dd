"""What the history keeps of a PyTorch job's tensors."""

from pathlib import Path

import pytest
from gpu_jobs import WORKLOADS, first_line_in, line_of

from daemon.history.history_node import HistoryNode, steady
from harness import eventually, wait_until

JOBS = "tensor_jobs.py"


@pytest.fixture
def history(node):
    node.daemon.stop()
    return HistoryNode(node).start()


def ask_across_restart(history, job, *questions):
    """Ends the job, and returns the answers, which a restart does not change."""
    job.finish()
    history.ask()
    before = [steady(job.query(*question.split())) for question in questions]
    history.restart()
    assert [steady(job.query(*question.split())) for question in questions] == before
    return before


def test_the_split_and_the_tensors_lines_are_kept(history, tensor_job):
    job = tensor_job("hold")
    theirs = job.advance()
    wait_until(lambda: (job.gpu()["torch"] or {}).get("tensor_bytes") == theirs["allocated"])
    shown, stacks, parts = ask_across_restart(
        history, job, "show", "stacks --space tensor --at peak", "plot --space torch"
    )
    (row,) = history.ask({"pid": job.pid})["processes"]
    assert row["gpus"][0]["torch"] == shown["gpus"][0]["torch"]
    assert row["gpus"][0]["torch"]["peak_tensor_bytes"] >= theirs["peak"]
    assert stacks["groups"][0]["tensors"]
    assert {"live tensors", "reusable cache"} <= {group["name"] for group in parts["groups"]}


def test_roles_are_the_same_live_in_a_capture_and_in_the_history(
    node, history, tensor_job, torch_env, tmp_path
):
    if "FAKE_TORCH_BINDING" not in torch_env:
        pytest.skip("needs the fake PyTorch")
    script = Path(__file__).with_name("fake") / "training.py"
    path = {"PYTHONPATH": f"{torch_env['PYTHONPATH']}:{WORKLOADS}"}
    job = tensor_job("torch/optim/adam.py", 1, script=script, env=path)
    peak = job.advance()["peak"]
    question = "stacks --by role --at peak"
    wait_until(lambda: job.query(*question.split())["bytes"] == peak)
    capture = tmp_path / "live.gpumem"
    node.ctl("record", job.pid, "--for", "100ms", "-o", capture)

    answers = [job.query(*question.split()), node.query(*question.split(), capture)]
    answers += ask_across_restart(history, job, question)
    live, *others = ({g["name"]: g["bytes"] for g in answer["groups"]} for answer in answers)
    assert len(live) == 6
    assert others == [live, live]


def test_a_leak_of_tensors_is_still_found(history, tensor_job):
    job = tensor_job("serve", "all", 4, lines=True)
    job.advance()

    def check():
        groups = job.query("leaks")["groups"]
        assert groups and first_line_in(groups[0]["frames"], JOBS) == line_of(JOBS, "# leaks")

    eventually(check)
    ask_across_restart(history, job, "show")
    check()


def test_a_failure_keeps_its_verdict(history, tensor_job):
    job = tensor_job("exceed_fraction")
    job.advance()

    def check():
        accounts = [oom["torch"] for oom in job.query("ooms")["ooms"] if oom["torch"]]
        assert accounts and accounts[-1]["verdict"] == "tensors"

    eventually(check)
    ask_across_restart(history, job, "ooms")
    check()
