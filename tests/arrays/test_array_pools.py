"""JAX's and CuPy's own figures are ours, with the lines that hold arrays and their failures."""

from pathlib import Path

import pytest
from gpu_jobs import line_of, python_argv, run_traced

from harness import GIB, MIB, eventually, wait_until

SCRIPT = "pool_jobs.py"


def agrees(job, framework, theirs):
    """Returns our figures, once they are theirs."""

    def check():
        (ours,) = (gpu[framework] for gpu in job.query("show")["gpus"] if gpu["allocated_bytes"])
        assert ours and ours["tensor_bytes"] == theirs["used"]
        assert ours["reserved_bytes"] == theirs["reserved"] == theirs["used"] + ours["cache_bytes"]
        assert ours["limit_bytes"] == (theirs["limit"] or None)
        return ours

    return eventually(check)


def by_line(groups, *comments):
    """The bytes of the groups that pass through each marked line. Scalars are left out."""
    lines = {line_of(SCRIPT, f"# {comment}"): comment for comment in comments}
    found = {}
    for group in (group for group in groups if group["bytes"] >= MIB):
        own = [f["line"] for f in group["frames"] if (f["file"] or "").endswith(SCRIPT)]
        name = next((lines[line] for line in own if line in lines), group["name"])
        found[name] = found.get(name, 0) + group["bytes"] // MIB * MIB
    return found


def holds(job, expected, *options):
    def check():
        answer = job.query("stacks", "--space", "tensor", *options)
        assert by_line(answer["groups"], *expected) == expected
        assert answer["complete"] and not answer["sampled"]

    eventually(check)


def one_oom(job, framework):
    def check():
        (oom,) = job.query("ooms")["ooms"]
        assert oom[framework]
        return oom

    return eventually(check)


def test_with_no_flag_the_pools_use_is_known_and_its_lines_are_not(node, pool_job, framework):
    job = pool_job(framework, "hold")
    for _ in range(2):
        theirs = job.advance()
        ours = agrees(job, framework, theirs)
    assert ours["peak_sampled"] == (framework == "cupy")
    assert ours["peak_tensor_bytes"] == theirs.get("peak", ours["peak_tensor_bytes"])
    assert ours["roles"] is None
    parts = job.query("stacks", "--space", framework)
    assert parts["sampled"] and parts["bytes"] == theirs["reserved"]

    shown = " ".join(job.print_report("show").split())
    assert f"run --{framework}" in shown and ("as it is sampled" in shown) == ours["peak_sampled"]
    refusal = node.ctl("stacks", job.pid, "--space", "tensor", check=False)
    assert f"run --{framework}" in refusal.stderr
    assert job.query("leaks")["unseen_bytes"] >= theirs["reserved"]
    job.finish()


def test_the_flag_names_the_lines_on_every_thread_and_at_the_peak(node, pool_job, framework):
    job = pool_job(framework, "hold", mode="on")
    ours = agrees(job, framework, job.advance())
    assert not ours["peak_sampled"] and 0 <= ours["peak_tensor_bytes"] - 520 * MIB < MIB
    assert ours["roles"] is None
    holds(job, {"first": 8 * MIB, "thread": 32 * MIB})
    holds(job, {"first": 8 * MIB, "spike": 512 * MIB}, "--at", "peak")
    job.advance()
    holds(job, {"thread": 32 * MIB})
    assert "roles" in node.ctl("stacks", job.pid, "--by", "role", check=False).stderr
    job.finish()


def test_a_leak_is_blamed_on_the_line_that_keeps_and_not_on_the_scratch(pool_job, framework):
    job = pool_job(framework, "leak", mode="on")
    job.advance()
    job.finish()

    def check():
        answer = job.query("leaks")
        assert (answer["verdict"], answer["result"]) == ("exited", "growing")
        assert list(by_line(answer["groups"], "leak")) == ["leak"]

    eventually(check)
    holds(job, {"leak": 200 * MIB}, "--at", "exit")


@pytest.mark.parametrize(("framework", "mode"), [("jax", None), ("jax", "on"), ("cupy", "on")])
def test_a_failure_inside_the_pool_is_reported_once(node, pool_job, framework, mode):
    job = pool_job(framework, "ask_too_much", "cap", mode=mode)
    theirs = job.advance()
    assert theirs["failed"]
    oom = one_oom(job, framework)
    ours = oom[framework]
    assert (oom["count"], oom["requested_bytes"]) == (1, theirs["size"])
    assert (ours["verdict"], ours["by_fraction"]) == ("tensors", True)
    assert ours["total_bytes"] == theirs["limit"]
    assert 0 <= oom["missing_bytes"] - (theirs["size"] + 256 * MIB - theirs["limit"]) < MIB
    assert 0 <= ours["tensor_bytes"] - 256 * MIB < MIB
    assert line_of(SCRIPT, "# too much") in [frame["line"] for frame in oom["frames"]]
    assert by_line(oom["largest_tensors"] or [], "held") == ({"held": 256 * MIB} if mode else {})
    assert "The job's own cap" in job.print_report("ooms")

    capture = node.folder / "job.gpumem"
    node.ctl("record", job.pid, "-o", capture, "--for", "1ms")
    (saved,) = node.query("--file", capture, "ooms")["ooms"]
    assert saved[framework] == ours
    (gpu,) = node.query("--file", capture, "show")["gpus"]
    assert gpu[framework]["peak_tensor_bytes"] >= 256 * MIB
    job.finish()


def test_a_refusal_by_the_driver_is_not_blamed_on_cupys_cap(pool_job):
    job = pool_job("cupy", "ask_too_much", "none", mode="on")
    assert job.advance()["failed"]

    def accounts():
        return [oom["cupy"] for oom in job.query("ooms")["ooms"] if oom["cupy"]]

    (ours,) = wait_until(accounts, "CuPy's account, which follows its last try")
    assert (ours["verdict"], ours["by_fraction"]) == ("tensors", False)
    job.finish()


@pytest.mark.parametrize("quirk", [pytest.param("undone", marks=pytest.mark.sim_only), ""])
def test_a_program_whose_results_do_not_all_fit_is_not_called_fragmentation(pool_job, quirk):
    """With the quirk, the first results are given back before the failure is told."""
    job = pool_job("jax", "fail_in_third_result", env={"FAKE_JAX_QUIRK": quirk})
    assert job.advance()["failed"]
    assert one_oom(job, "jax")["jax"]["verdict"] == (None if quirk else "tensors")
    assert ("cause is unknown" in job.print_report("ooms")) == bool(quirk)
    job.finish()


def test_donated_and_deleted_arrays_hold_nothing(pool_job):
    job = pool_job("jax", "move", mode="on")
    job.advance()
    holds(job, {"donated": 4 * MIB})
    assert job.query("stacks", "--space", "tensor", "--at", "peak")["bytes"] < 9 * MIB
    job.finish()


@pytest.mark.sim_only
@pytest.mark.parametrize("release", ["0.7", "0.11", "0.12"])
def test_a_failure_is_put_on_its_own_gpu_and_not_on_the_fullest(pool_job, release):
    job = pool_job("jax", "use_two_gpus", env={"FAKE_JAX_GPUS": "2", "FAKE_JAX_QUIRK": release})
    theirs = job.advance()
    oom = one_oom(job, "jax")
    assert (oom["requested_bytes"], oom["jax"]["tensor_bytes"] // MIB) == (8 * GIB, 16)

    def check():
        used = [gpu["jax"]["tensor_bytes"] for gpu in job.query("show")["gpus"]]
        assert sorted(used) == sorted(theirs["used"])

    eventually(check)
    job.finish()


@pytest.mark.parametrize("first", ["jax", "cupy"])
def test_two_frameworks_keep_their_own_figures_and_the_first_has_the_list(pool_job, first):
    second = {"jax": "cupy", "cupy": "jax"}[first]
    job = pool_job(first, "use_both", second, mode="on", env={f"GPUMEM_{second.upper()}": "on"})
    for name, theirs in job.advance().items():
        agrees(job, name, theirs)
    assert 0 <= job.query("stacks", "--space", "tensor")["bytes"] - 16 * MIB < MIB
    process = job.query("show")
    assert (process[first]["exact"], process[second]["exact"]) == (True, False)
    assert f"GPUMEM_{first.upper()}" in process[second]["lines_reason"]
    job.finish()


@pytest.mark.sim_only
@pytest.mark.parametrize("is_first", [True, False])
def test_pytorchs_tensors_are_never_mixed_with_arrays(pool_job, framework, is_first):
    first, second = (framework, "torch") if is_first else ("torch", framework)
    here = Path(__file__).resolve().parent
    env = {"PYTHONPATH": f"{here}/site-packages:{here.parent}/pytorch/fake"}
    job = pool_job(first, "use_both", second, env=env | {f"GPUMEM_{framework.upper()}": "on"})
    agrees(job, framework, job.advance()[framework])
    assert job.query("stacks", "--space", "tensor", "--at", "peak")["bytes"] == 16 * MIB
    assert "came first" in " ".join(job.print_report("show").split())
    job.finish()


@pytest.mark.sim_only
@pytest.mark.parametrize(
    ("words", "options", "said"),
    [
        (["hold", "jax"], ["520M"], None),
        (["hold", "jax"], ["519M"], "peaked at 520.0 MiB"),
        (["hold", "cupy"], ["1G"], "only sampled"),
        (["hold", "cupy"], ["520M", "--cupy"], None),
        (["use_both", "cupy", "jax"], ["70M", "--cupy"], "two frameworks"),
    ],
)
def test_a_check_passes_only_on_peaks_that_are_known(node, pool_env, words, options, said):
    argv = python_argv(SCRIPT, *words)
    result = run_traced(node, argv, "--space", "tensor", "--fail-above", *options, env=pool_env)
    assert (result.returncode == 0) == (said is None)
    assert (said or "") in " ".join(result.stderr.split())


@pytest.mark.sim_only
def test_a_check_cannot_pass_on_one_framework_while_another_is_not_read(node, pool_env):
    here = Path(__file__).resolve().parent
    env = pool_env | {"PYTHONPATH": f"{here}/site-packages:{here.parent}/pytorch/fake"}
    argv = python_argv(SCRIPT, "use_both", "jax", "torch")
    result = run_traced(node, argv, "--jax", "--space", "tensor", "--fail-above", "17M", env=env)
    assert result.returncode != 0
    assert "cannot pass: the peak of the tensors" in " ".join(result.stderr.split())
