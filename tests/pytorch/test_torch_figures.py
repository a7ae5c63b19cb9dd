"""What the reports say of a PyTorch job's tensors."""

import time

import pytest
from gpu_jobs import first_line_in, line_of, python_argv, run_traced

from harness import GIB, KIB, MIB, eventually, wait_until

JOBS = "tensor_jobs.py"


def agrees(job, theirs, peak="peak"):
    def check():
        ours = job.gpu()["torch"]
        print("PyTorch:", theirs, "\nours:", ours)
        assert ours
        assert ours["tensor_bytes"] == theirs["allocated"]
        assert ours["peak_tensor_bytes"] == theirs[peak]
        parts = ours["tensor_bytes"] + ours["cache_bytes"] + ours["fragment_bytes"]
        assert parts == ours["reserved_bytes"] == theirs["reserved"]
        assert job.query("stacks", "--space", "tensor")["bytes"] == theirs["allocated"]
        return ours

    return eventually(check)


def line(group):
    return first_line_in(group["frames"], JOBS)


def test_the_figures_are_pytorchs_own_and_the_cache_is_what_it_can_give_back(tensor_job, allocator):
    job = tensor_job("hold", env=allocator)
    before = job.advance()
    split = agrees(job, before)
    assert split["expandable_segments"] == bool(allocator)
    weights, pieces = job.query("stacks", "--space", "tensor")["groups"]
    assert (line(weights), weights["count"]) == (line_of(JOBS, "# weights"), 1)
    assert (line(pieces), pieces["count"]) == (line_of(JOBS, "# pieces"), 15)
    assert weights["tensors"] and not weights["caching_allocator"]
    assert "--torch" not in job.print_report("stacks")

    after = job.advance()
    emptied = agrees(job, after)
    assert emptied["cache_bytes"] == 0
    assert split["cache_bytes"] == before["reserved"] - after["reserved"] >= GIB - 20 * MIB
    assert split["fragment_bytes"] == emptied["fragment_bytes"] >= 45 * MIB

    reset = job.advance()
    assert reset["peak"] < 2 * GIB < reset["earlier_peak"]
    agrees(job, reset, peak="earlier_peak")
    job.finish()


def test_every_report_shows_it_live_and_from_a_capture(node, tensor_job):
    job = tensor_job("hold")
    agrees(job, job.advance())
    capture = node.folder / "job.gpumem"
    recorder = node.spawn([node.build.gpumemctl, "record", str(job.pid), "-o", capture], False)
    eventually(lambda: node.ctl("--file", capture, "show"))
    assert "FRAGMENTS" in node.ctl("top", "--once", env={"COLUMNS": "200"}).stdout
    job.finish()
    assert recorder.wait() == 0

    for source in [], ["--file", capture]:
        assert "reusable cache" in node.ctl(*source, "show", job.pid).stdout
        assert "TENSOR PEAK" in node.ctl(*source, "ps", "--all").stdout
        assert "live tensors" in node.ctl(*source, "plot", job.pid).stdout
        parts = node.query(*source, "plot", job.pid, "--space", "torch")
        names = {group["name"] for group in parts["groups"]}
        assert names == {"live tensors", "reusable cache", "fragments"}
        assert parts["sampled"] and not parts["peak"]["exact"]
        assert (
            "hold (tensor_jobs.py" in node.ctl(*source, "plot", job.pid, "--space", "tensor").stdout
        )
        at_peak = node.query(*source, "stacks", job.pid, "--space", "tensor", "--at", "peak")
        assert at_peak["bytes"] >= 141 * MIB and not at_peak["exact_time"]
    for form in "folded", "csv", "perfetto", "mem-events":
        space = [] if form == "mem-events" else ["--space", "tensor"]
        assert node.ctl("--file", capture, "export", "--format", form, *space).stdout


def the_leak(ask):
    groups = ask()["groups"]
    assert groups and line(groups[0]) == line_of(JOBS, "# leaks")
    assert groups[0]["bytes"] == groups[0]["count"] * 64 * KIB
    assert groups[0]["bytes_per_second"] > 0
    assert not any(group["caching_allocator"] for group in groups)


def test_a_small_leak_among_large_temporaries_comes_first(tensor_job, allocator):
    job = tensor_job("serve", env=allocator)
    job.advance()
    eventually(lambda: the_leak(lambda: job.query("leaks")))
    eventually(lambda: the_leak(lambda: job.query("leaks", "--space", "tensor")))
    assert "live tensors" in job.print_report("leaks")
    # An ended job is judged without its last moments, so the growth must have gone on a while.
    first = job.query("leaks")["groups"][0]["count"]
    wait_until(lambda: job.query("leaks")["groups"][0]["count"] > 1.5 * first, "more growth")
    job.job.kill()
    wait_until(lambda: job.query("leaks")["verdict"] == "killed", "its end")
    the_leak(lambda: job.query("leaks"))


@pytest.mark.sim_only
def test_tensors_that_grew_and_were_freed_before_a_normal_exit_are_no_leak(tensor_job):
    job = tensor_job("serve")
    job.advance()
    eventually(lambda: the_leak(lambda: job.query("leaks")))
    job.finish()
    wait_until(lambda: job.query("leaks")["verdict"] == "exited", "its end")
    assert job.query("leaks")["result"] == "none"


@pytest.mark.sim_only
def test_a_span_too_short_for_tensors_still_shows_another_leak(tensor_job):
    job = tensor_job("leak_outside")
    job.advance()
    start = time.monotonic()
    wait_until(lambda: job.query("stacks", "--space", "tensor")["bytes"], "a snapshot")

    @eventually
    def _():
        answer = job.query("leaks", "--since", f"{max(time.monotonic() - start - 3, 0.1):.1f}s")
        assert answer["groups"] and "tensors" in (answer["unknown_reason"] or "")


@pytest.mark.sim_only
def test_the_leak_is_still_found_once_the_history_is_thinned(node, tensor_job):
    node.daemon.stop()
    node.start_daemon(config="history_points = 256\n")
    job = tensor_job("serve")
    job.advance()
    wait_until(lambda: job.query("stacks", "--space", "tensor")["bytes"] > GIB, "a snapshot")

    def check():
        assert job.query("leaks")["bytes"] > 600 * 64 * KIB
        the_leak(lambda: job.query("leaks"))

    eventually(check)
    assert job.query("timeline", "--space", "tensor", "--points", 100_000)["thinned"]


def test_run_takes_the_flag_and_a_bounded_cache_is_no_leak(node, torch_env):
    argv = ["env", *(f"{k}={v}" for k, v in torch_env.items()), *python_argv(JOBS, "serve", 3, 1)]
    capture = node.folder / "job.gpumem"
    result = run_traced(node, argv, "--torch", "-o", capture)
    assert result.returncode == 0 and "TENSOR PEAK" in result.stderr
    assert node.query("--file", capture, "leaks")["groups"] == []
    assert node.query("--file", capture, "show")["gpus"][0]["torch"]["peak_tensor_bytes"] > GIB
    assert node.query("env", "--torch")["environment"]["GPUMEM_TORCH"] == "on"


@pytest.mark.sim_only
def test_a_capture_has_the_leak_that_lasted_to_the_end(node, torch_env):
    argv = ["env", *(f"{k}={v}" for k, v in torch_env.items()), *python_argv(JOBS, "serve")]
    capture = node.folder / "job.gpumem"
    assert run_traced(node, [*argv, "all", 3], "--torch", "-o", capture).returncode == 0
    the_leak(lambda: node.query("--file", capture, "leaks"))
    groups = node.query("--file", capture, "stacks", "--space", "tensor")["groups"]
    assert line(groups[1]) == line_of(JOBS, "# leaks")


def test_without_the_flag_the_reports_suggest_it(node, tensor_job):
    job = tensor_job("hold", env={"GPUMEM_TORCH": None})
    job.advance()
    wait_until(lambda: (job.query("show")["torch"] or {}).get("state") == "off", "the hint")
    assert job.gpu()["torch"] is None
    for command in "show", "stacks", "leaks", "plot":
        assert "run --torch" in job.print_report(command)
    refusal = node.ctl("stacks", job.pid, "--space", "tensor", check=False)
    assert refusal.returncode == 1 and "--torch" in refusal.stderr


def test_a_new_daemon_is_told_everything_again(node, tensor_job):
    job = tensor_job("hold")
    theirs = job.advance()
    agrees(job, theirs)
    node.daemon.kill()
    node.start_daemon()
    agrees(job, theirs)


def test_with_stacks_off_there_are_figures_but_no_lines(tensor_job):
    job = tensor_job("hold", env={"GPUMEM_STACKS": "off"})
    agrees(job, job.advance())
    answer = job.query("stacks", "--space", "tensor")
    assert (answer["complete"], answer["incomplete_reason"]) == (False, "stacks are off")


@pytest.mark.gpu_only
def test_training_and_a_graph_capture_are_unharmed(tensor_job, allocator):
    job = tensor_job("train_and_capture", env=allocator)
    job.advance()
    job.print_report("show")
    agrees(job, job.advance())
    job.finish()
