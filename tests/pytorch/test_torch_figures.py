"""What the reports say of a PyTorch job's tensors."""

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
        parts = sum(ours[f"{part}_bytes"] for part in ("tensor", "cache", "fragment", "graph_pool"))
        assert parts == ours["reserved_bytes"] == theirs["reserved"]
        assert job.query("stacks", "--space", "tensor")["bytes"] == theirs["allocated"]
        assert job.query("stacks", "--space", "tensor", "--at", "peak")["bytes"] == theirs[peak]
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
        by_line = node.query(*source, "plot", job.pid, "--space", "tensor")
        assert by_line["peak"]["exact"] and not by_line["sampled"]
        at_peak = node.query(*source, "stacks", job.pid, "--space", "tensor", "--at", "peak")
        assert at_peak["bytes"] > 2 * GIB and at_peak["exact_time"]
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
    job = tensor_job("serve", env=allocator, lines=True)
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
    job = tensor_job("serve", lines=True)
    job.advance()
    eventually(lambda: the_leak(lambda: job.query("leaks")))
    job.finish()
    wait_until(lambda: job.query("leaks")["verdict"] == "exited", "its end")
    assert job.query("leaks")["result"] == "none"


@pytest.mark.sim_only
def test_the_leak_is_still_found_once_the_history_is_thinned(node, tensor_job):
    node.daemon.stop()
    node.start_daemon(config="history_points = 256\n")
    job = tensor_job("serve", lines=True)
    job.advance()
    wait_until(lambda: job.query("stacks", "--space", "tensor")["bytes"] > GIB, "its tensors")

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


@pytest.mark.parametrize("lines", [False, True], ids=["auto", "on"])
def test_a_peak_that_small_tensors_set_is_exact(tensor_job, allocator, lines):
    job = tensor_job("peak_on_small_tensors", env=allocator, lines=lines)
    agrees(job, job.advance())
    small, large = job.query("stacks", "--space", "tensor", "--at", "peak")["groups"]
    assert (line(large), large["bytes"]) == (line_of(JOBS, "# large"), MIB)
    assert small["bytes"] == 5050 * KIB
    expected = (line_of(JOBS, "# small"), 100) if lines else (None, None)
    assert (line(small), small["count"]) == expected


def test_a_line_has_the_size_that_it_asked_for(tensor_job):
    job = tensor_job("ask_for_less_than_a_block")
    agrees(job, job.advance())
    asked, rest = job.query("stacks", "--space", "tensor")["groups"]
    assert (line(asked), asked["bytes"], asked["count"]) == (line_of(JOBS, "# asks"), 33 * MIB, 3)
    assert (rest["bytes"], rest["count"], rest["frames"]) == (3 * MIB, None, [])


@pytest.mark.sim_only
def test_with_no_flag_a_leak_of_small_tensors_gets_its_line(tensor_job):
    job = tensor_job("serve")
    job.advance()
    wait_until(
        lambda: line_of(JOBS, "# leaks") in map(line, job.query("leaks")["groups"]), timeout=120
    )


def test_tensors_of_a_pool_that_sleeps_are_not_on_the_gpu(build, tensor_job):
    job = tensor_job("sleep_in_a_pool", build.testbin / "libsleeping_pool.so")
    awake = agrees(job, job.advance())
    assert (awake["released_bytes"], awake["cache_bytes"]) == (0, 60 * MIB)

    theirs = job.advance()

    @eventually
    def _():
        gpu = job.gpu()
        assert gpu["torch"]["tensor_bytes"] == theirs["allocated"]
        assert gpu["torch"]["released_bytes"] == 100 * MIB + 4 * KIB
        assert gpu["torch"]["reserved_bytes"] == gpu["allocated_bytes"] == 60 * MIB

    again = agrees(job, job.advance())
    assert (again["released_bytes"], again["cache_bytes"]) == (0, 60 * MIB)


def test_a_graphs_pool_is_no_cache_for_as_long_as_the_graph_lives(tensor_job, torch_env):
    if "LD_PRELOAD" in torch_env:
        pytest.skip("the stand-in for the runtime cannot capture")
    job = tensor_job("hold_a_graph", env={"GPUMEM_MEMORY_LIMIT": "2500M"})
    held = agrees(job, job.advance())
    assert (held["graph_pool_bytes"], held["cache_bytes"]) == (GIB, 0)
    assert "held by CUDA graphs" in job.print_report("show")
    job.advance()
    wait_until(lambda: job.query("ooms")["ooms"][-1]["torch"], "PyTorch's account")
    oom = job.query("ooms")["ooms"][-1]
    assert (oom["torch"]["graph_pool_bytes"], oom["torch"]["verdict"]) == (GIB, "graph_pools")
    assert (oom["advice"][0]["change"], oom["advice"][0]["bytes"]) == ("graph_pools", GIB)
    freed = agrees(job, job.advance())
    assert (freed["graph_pool_bytes"], freed["cache_bytes"]) == (0, GIB)


def test_switched_off_it_sees_only_segments(node, tensor_job):
    job = tensor_job("hold", env={"GPUMEM_TORCH": "off"})
    job.advance()
    wait_until(lambda: (job.query("show")["torch"] or {}).get("state") == "off", "the hint")
    assert job.gpu()["torch"] is None
    refusal = node.ctl("stacks", job.pid, "--space", "tensor", check=False)
    assert refusal.returncode == 1 and "GPUMEM_TORCH" in refusal.stderr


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
