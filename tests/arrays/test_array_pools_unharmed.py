"""Looking into JAX and CuPy harms no job, and says why when it leaves one alone."""

from pathlib import Path

import pytest

from harness import MIB, eventually


def is_left_alone(job, framework, reason):
    def check():
        process = job.query("show")
        assert process[framework] and process[framework]["state"] == "left_alone"
        assert reason in process[framework]["reason"]
        assert all(gpu[framework] is None for gpu in process["gpus"])

    eventually(check)
    assert reason in " ".join(job.print_report("show").split())


def figures(job, framework):
    (gpu,) = job.query("show")["gpus"]
    assert gpu[framework]
    return [gpu[framework][name + "_bytes"] // MIB * MIB for name in ("tensor", "peak_tensor")]


def has_figures(job, framework, *expected):
    def check():
        assert figures(job, framework) == list(expected)

    eventually(check)


@pytest.mark.parametrize(
    ("scenario", "mode"), [("only_import", None), ("only_import", "on"), ("hold", "off")]
)
def test_a_framework_that_is_unused_or_switched_off_is_not_touched(
    pool_job, framework, scenario, mode
):
    job = pool_job(framework, scenario, mode=mode)
    job.advance()
    gpu = job.gpu()
    if mode == "on":
        is_left_alone(job, framework, "the job has")
    else:
        assert (job.query("show")[framework], gpu[framework]) == (None, None)
    assert scenario == "hold" or gpu["allocated_bytes"] == MIB
    threads = [path.read_text() for path in Path(f"/proc/{job.pid}/task").glob("*/comm")]
    assert "gpumem-cupy\n" not in threads
    job.finish()


@pytest.mark.sim_only
@pytest.mark.parametrize(
    ("quirk", "reason"),
    [
        ("major", "version of PJRT"),
        ("hooked", "another tool"),
        ("platform", "keeps no pool"),
        ("nonsense", "contradict"),
    ],
)
def test_a_plugin_that_cannot_be_trusted(pool_job, quirk, reason):
    job = pool_job("jax", "move", mode="on", env={"FAKE_JAX_QUIRK": quirk})
    job.advance()
    is_left_alone(job, "jax", reason)
    job.finish()


@pytest.mark.sim_only
def test_a_client_that_is_destroyed_is_not_read_and_the_next_one_is(pool_job):
    job = pool_job("jax", "replace_client", "destroy", mode="on")
    job.advance()
    has_figures(job, "jax", 0, 512 * MIB)
    job.advance()
    has_figures(job, "jax", MIB, 512 * MIB)
    job.finish()


@pytest.mark.sim_only
def test_two_clients_at_once_are_not_taken_for_one(pool_job):
    job = pool_job("jax", "replace_client", "keep")
    job.advance()
    job.advance()
    is_left_alone(job, "jax", "two clients")
    job.finish()


def test_cupy_with_an_allocator_of_the_jobs_own(pool_job):
    job = pool_job("cupy", "use_own_pool", mode="on")
    assert job.advance()["pool_is_known"]
    has_figures(job, "cupy", MIB, MIB)
    job.advance()
    is_left_alone(job, "cupy", "other than the default pool")
    job.finish()


@pytest.mark.sim_only
@pytest.mark.parametrize("mode", [None, "on"])
def test_cupy_13_is_read_only_when_asked(pool_job, mode):
    job = pool_job("cupy", "hold", mode=mode, env={"FAKE_CUPY_VERSION": "13"})
    job.advance()
    if mode:
        has_figures(job, "cupy", 40 * MIB, 520 * MIB)
    else:
        is_left_alone(job, "cupy", "before CuPy 14")
    job.finish()


@pytest.mark.sim_only
def test_nothing_is_imported_and_forks_and_the_exit_go_as_they_would(pool_job, framework):
    job = pool_job(framework, "fork_and_leave", mode="on", env={"PYTHONWARNINGS": "ignore"})
    job.advance()
    has_figures(job, framework, 2 * MIB, 2 * MIB)
    assert job.advance() == {"threads": 1, "modules": []}
    assert (job.job.finish(), job.job.log) == (3, "")

    def check():
        assert job.query("show")["state"] == "exited"
        assert figures(job, framework)[1] == 514 * MIB
        assert job.query("stacks", "--space", "tensor", "--at", "exit")["bytes"] == 2 * MIB

    eventually(check)
