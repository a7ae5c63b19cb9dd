"""One daemon gives one time for one moment, and follows the wall clock when that is set."""

import pytest
from history_node import HistoryNode

from harness import GIB, wait_until
from harness.cgroups import Cgroups

pytestmark = pytest.mark.sim_only

JOB = "--job", "run:timed"
# The clock never falls behind the kernel's, which judges the daemon's deadlines.
AHEAD = 3600


def set_clock(node, seconds_ahead):
    (node.folder / "new").symlink_to(str(seconds_ahead))
    (node.folder / "new").rename(node.folder / "step")


@pytest.fixture
def history(bare_node):
    set_clock(bare_node, AHEAD)
    env = Cgroups(bare_node).env | {
        "LD_PRELOAD": bare_node.build.testbin / "libfaulty_clock.so",
        "GMD_CLOCK_STEP": bare_node.folder / "step",
    }
    return HistoryNode(bare_node, env).start("max_ended = 1")


def end_times(answer):
    return {row["pid"]: row["end_time"] for row in answer["processes"]}


def live(node):
    return end_times(node.query("ps", "--all", *JOB))


def recorded(node):
    node.ctl("record", *JOB, "--for", "1ms", "-o", node.folder / "job.gpumem")
    return end_times(node.query("ps", "--file", node.folder / "job.gpumem"))


def test_answers_recordings_and_the_history_agree(history):
    node = history.node
    pids = {history.live(GIB, run="timed") for _ in range(2)}
    wait_until(lambda: len(history.ask()["processes"]) == 2, "their rows")

    assert live(node).keys() == pids
    assert live(node) == recorded(node) == recorded(node) == end_times(history.ask())


@pytest.mark.parametrize("step", [3600, -3600])
def test_a_step_of_the_wall_clock_moves_a_whole_job(history, step):
    node = history.node
    pids = [history.live(GIB, run="timed") for _ in range(2)]
    wait_until(lambda: len(history.ask()["processes"]) == 2, "their rows")
    before = live(node)

    set_clock(node, AHEAD + step)
    wait_until(lambda: live(node)[pids[1]] != before[pids[1]], "the new time")
    last = history.live(GIB, run="timed")
    wait_until(lambda: last in end_times(history.ask()), "its row")

    after = live(node)
    assert [round(after[pid] - before[pid]) for pid in pids] == [step, step]
    assert after[pids[0]] < after[pids[1]] < after[last] == end_times(history.ask())[last]
    assert recorded(node) == after
