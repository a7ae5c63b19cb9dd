"""A job's peak outlasts the daemon's memory of the job."""

import re

import pytest
from history_node import HistoryNode
from wire import decode, read_varint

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
    found = expect_peak(history, 9 * GIB, True)
    assert found["gpus"][0]["peak_allocated_bytes"] == 9 * GIB and found["n_processes"] == 3
    wait_until(lambda: expect_peak(history, 9 * GIB, True)["allocated_bytes"] == GIB)
    expect_peak(history, 2 * GIB, True, job=8)

    later.finish()
    wait_until(lambda: [row["n_processes"] for row in history.ask()["jobs"]] == [3], "one row")
    assert [*map(peak_of, history.ask()["jobs"])] == [(9 * GIB, True)]


def test_steps_of_which_the_history_has_only_rows(history, cgroups):
    run_two_together(history.start(), cgroups)
    history.stop()
    history.sql("DELETE FROM job_states")
    history.start()
    step(cgroups, GIB)
    found = expect_peak(history, 9 * GIB, False)
    assert "earlier steps" in found["inexact_reason"] and found["peak_time"] is None


def peaks(job):
    """Every peak that a job has, in all and on each GPU."""
    figures = [job, *job["gpus"]]
    return [{k: v for k, v in each.items() if re.match(r"peak_\w+_bytes", k)} for each in figures]


def peak_together(ranks):
    addresses = [rank.call("alloc", 30 * GIB) for rank in ranks]
    for rank, address in zip(ranks, addresses, strict=True):
        rank.call("free", address)


def only_job(history):
    jobs = history.node.query("jobs")["jobs"]
    assert len(jobs) == 1
    return jobs[0]


@pytest.mark.parametrize("how", ["restart", "crash"])
@pytest.mark.parametrize("kind", ["slurm", "run"])
def test_a_running_jobs_peaks_outlast_the_daemon(history, cgroups, kind, how):
    node = history.start().node
    ranks = [
        cgroups.job(slurm(7), device)
        if kind == "slurm"
        else node.job(device, env={"GPUMEM_RUN": 7})
        for device in (0, 1)
    ]
    peak_together(ranks)
    wait_until(lambda: only_job(history)["peak_allocated_bytes"] == 60 * GIB)
    before = only_job(history)
    assert before["peak_footprint_bytes"] > 60 * GIB

    for _ in range(2 if how == "restart" else 1):
        if how == "crash":
            wait_until(lambda: saved_peak_is(history, 60 * GIB), "the state to be written")
            node.daemon.kill()
        else:
            history.stop()
        history.start()

        @eventually
        def back():
            after = only_job(history)
            assert after["peak_exact"] and after["n_processes"] == 2
            assert after["start_time"] == pytest.approx(before["start_time"], abs=0.05)
            for now, then in zip(peaks(after), peaks(before), strict=True):
                # A crash may lose NVML's last readings.
                readings = now.pop("peak_driver_bytes"), then.pop("peak_driver_bytes")
                assert how == "crash" or readings[0] >= readings[1]
                assert now == then


def saved_peak_is(history, size):
    states = history.sql("SELECT state FROM job_states")
    totals = [decode("JobCheckpoint", state)["slots"][0]["peak_bytes"] for (state,) in states]
    return any(read_varint(column, 0)[0] == size for (column,) in totals)


def test_a_peak_just_before_a_restart_that_nobody_has_asked_about(history, cgroups):
    history.start()
    peak_together([step(cgroups, GIB), step(cgroups, GIB)])
    history.restart()
    expect_peak(history, 62 * GIB, True)


def test_one_process_on_two_gpus(history):
    job = history.start().node.job()
    address = job.call("alloc", 5 * GIB)
    job.call("use", 1)
    job.call("spike", 4 * GIB)
    job.call("free", address)
    history.restart()
    wait_until(lambda: [*map(peak_of, history.node.query("jobs")["jobs"])] == [(9 * GIB, True)])
    job.finish()
    history.ask()
    history.restart()
    assert [*map(peak_of, history.node.query("jobs", "--all", job.pid)["jobs"])] == [
        (9 * GIB, True)
    ]
    history.stop()
    assert history.sql("SELECT job FROM job_states") == []


def test_a_gap_that_may_hide_a_higher_peak_is_marked(history, cgroups):
    history.start()
    ranks = [step(cgroups, GIB), step(cgroups, GIB)]
    expect_peak(history, 2 * GIB, True)
    history.stop()
    peak_together(ranks)
    history.start()
    wait_until(lambda: "gap" in expect_peak(history, 31 * GIB, False)["inexact_reason"])


def test_a_process_that_ends_while_no_daemon_runs_is_named(history, cgroups):
    history.start()
    ranks = [step(cgroups, GIB), step(cgroups, GIB)]
    history.stop()
    ranks[0].finish()
    history.start()
    found = expect_peak(history, 2 * GIB, False)
    assert f"PID {ranks[0].pid} " in found["inexact_reason"] and found["n_processes"] == 2


@pytest.mark.parametrize("how", ["restart", "crash"])
@pytest.mark.parametrize("n_earlier", [0, 2])
def test_a_job_that_ends_while_no_daemon_runs_gets_one_marked_row(history, cgroups, n_earlier, how):
    history.start()
    if n_earlier:
        run_two_together(history, cgroups)
    ranks = [step(cgroups, 10 * GIB), step(cgroups, 10 * GIB)]
    step(cgroups, GIB, job=8)
    expect_peak(history, 20 * GIB, True)
    if how == "crash":
        wait_until(lambda: saved_peak_is(history, 20 * GIB), "the state to be written")
        history.node.daemon.kill()
    else:
        history.stop()
    for rank in ranks:
        rank.finish()

    (row,) = history.start().ask()["jobs"]
    assert (row["job"], row["state"], row["n_processes"]) == ("slurm:7", "exited", n_earlier + 2)
    assert peak_of(row) == (20 * GIB, False) and "no daemon saw" in row["inexact_reason"]
    assert not row["complete"] and not row["footprint_exact"] and row["allocated_bytes"] == 0
    assert "~20.0 GiB" in history.node.ctl("history", "--job", 7).stdout
    assert history.restart().ask()["jobs"] == [row]

    step(cgroups, GIB).finish()
    wait_until(lambda: [job["n_processes"] for job in history.ask()["jobs"]] == [n_earlier + 3])
    assert [*map(peak_of, history.ask()["jobs"])] == [(20 * GIB, False)]


def test_a_run_of_the_same_name_after_a_long_pause_is_another_job(history):
    history.start("keep_ended = 1ms").live(5 * GIB, run="again")
    history.restart("keep_ended = 1ms")
    history.node.job(env={"GPUMEM_RUN": "again"}).call("alloc", GIB)
    wait_until(lambda: peak_of(only_job(history)) == (GIB, True))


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
    expect_peak(history, 9 * GIB, True)


def test_a_pause_longer_than_the_daemons_memory(history, cgroups):
    run_two_together(history.start("keep_ended = 1s"), cgroups)
    wait_until(lambda: not history.node.query("jobs", "--all")["jobs"], "the job to be forgotten")
    step(cgroups, GIB)
    expect_peak(history, 9 * GIB, True)


def test_a_daemon_that_is_killed_before_it_saves_the_job(history, cgroups):
    history.start()
    step(cgroups, GIB)
    step(cgroups, 8 * GIB).finish()
    wait_until(lambda: history.ask()["processes"], "the ended step's row")
    history.node.daemon.kill()
    history.sql("DELETE FROM job_states")
    history.start()
    expect_peak(history, 8 * GIB, False)


@pytest.mark.parametrize(
    ("change", "state_change"),
    [
        ("uid = uid + 1", "scope = '/elsewhere'"),
        ("end_ns = 1", "saved_ns = 1"),
        ("job_kind = 'run'", "job = 'run:7'"),
    ],
)
def test_the_name_of_another_user_boot_or_kind_is_another_job(
    history, cgroups, change, state_change
):
    forever = "keep_history = 100000d"
    run_two_together(history.start(forever), cgroups)
    history.stop()
    history.sql(f"UPDATE ended SET {change}")
    history.sql(f"UPDATE job_states SET {state_change}")
    history.start(forever)
    step(cgroups, GIB)
    expect_peak(history, GIB, True)
    history.ask()  # Searches are served in order, so the job's is done.
    expect_peak(history, GIB, True)
