"""A job's peak outlasts the daemon's memory of the job."""

import pytest
from history_node import HistoryNode

from harness import GIB, eventually, wait_until
from harness.cgroups import Cgroups, slurm

pytestmark = pytest.mark.sim_only


@pytest.fixture
def cgroups(bare_node):
    return Cgroups(bare_node)


@pytest.fixture
def history(bare_node, cgroups):
    return HistoryNode(bare_node, cgroups.env)


def step(cgroups, size, job=7):
    process = cgroups.job(slurm(job))
    process.call("alloc", size)
    return process


def peak_of(job):
    return job["peak_allocated_bytes"], job["peak_exact"]


def expect_peak(history, *peak, job=7):
    @eventually
    def found():
        jobs = history.node.query("jobs", "--job", f"slurm:{job}")["jobs"]
        assert [*map(peak_of, jobs)] == [peak]
        return jobs[0]

    return found


def run_two_together(history, cgroups):
    steps = [step(cgroups, 4 * GIB), step(cgroups, 5 * GIB)]
    expect_peak(history, 9 * GIB, True)
    for process in steps:
        process.finish()
    wait_until(lambda: history.ask()["jobs"], "the job's row")


def test_a_restart_between_steps(history, cgroups):
    run_two_together(history.start(), cgroups)
    history.restart()
    step(cgroups, 2 * GIB, job=8)
    later = step(cgroups, GIB)
    found = expect_peak(history, 9 * GIB, False)
    assert "earlier steps" in found["inexact_reason"] and found["peak_time"] is None
    wait_until(lambda: expect_peak(history, 9 * GIB, False)["allocated_bytes"] == GIB)
    expect_peak(history, 2 * GIB, True, job=8)

    later.finish()
    rows = [(9 * GIB, False), (9 * GIB, True)]
    wait_until(lambda: [*map(peak_of, history.ask()["jobs"])] == rows, "a row from each daemon")


def test_a_later_step_that_is_not_traced(history, cgroups):
    run_two_together(history.start(), cgroups)
    history.restart()
    cgroups.job(slurm(7), traced=False)
    expect_peak(history, 9 * GIB, False)


def test_a_file_that_is_locked_when_the_step_begins(history, cgroups):
    run_two_together(history.start(), cgroups)
    history.restart().ask()
    with history.connection() as sql:
        sql.execute("BEGIN EXCLUSIVE")
        step(cgroups, GIB)
        wait_until(lambda: history.status()["n_errors"], "the search to fail")
    expect_peak(history, 9 * GIB, False)


def test_a_pause_longer_than_the_daemons_memory(history, cgroups):
    run_two_together(history.start("keep_ended = 1s"), cgroups)
    wait_until(lambda: not history.node.query("jobs", "--all")["jobs"], "the job to be forgotten")
    step(cgroups, GIB)
    expect_peak(history, 9 * GIB, False)


def test_a_daemon_that_is_killed_while_the_job_runs(history, cgroups):
    history.start()
    step(cgroups, GIB)
    step(cgroups, 8 * GIB).finish()
    wait_until(lambda: history.ask()["processes"], "the ended step's row")
    history.node.daemon.kill()
    history.start()
    expect_peak(history, 8 * GIB, False)


@pytest.mark.parametrize(
    "change", ["uid = uid + 1", "end_ns = end_ns - 1000000000000000000", "job_kind = 'run'"]
)
def test_the_name_of_another_user_boot_or_kind_is_another_job(history, cgroups, change):
    forever = "keep_history = 100000d"
    run_two_together(history.start(forever), cgroups)
    history.stop()
    history.sql(f"UPDATE ended SET {change}")
    history.start(forever)
    step(cgroups, GIB)
    expect_peak(history, GIB, True)
    history.ask()  # Searches are served in order, so the job's is done.
    expect_peak(history, GIB, True)
