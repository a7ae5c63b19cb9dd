"""Crashes, full and hanging disks, and damaged files."""

import contextlib
import itertools
import resource
import shutil
import signal

import pytest
from history_node import HistoryNode
from peers import PeerProcess, client
from wire import Refused, memory

from harness import MIB, functions, wait_until

pytestmark = pytest.mark.sim_only


@pytest.fixture
def history(bare_node):
    """With one committed process, whose peak is 1."""
    history = HistoryNode(bare_node).start(faulty=True)
    history.first = history.live(1)
    assert history.peaks() == [1]
    return history


def assert_live_queries_work(node):
    peer = PeerProcess(node)
    injector = peer.connect().introduce()
    injector.report(memory=memory(77))
    assert node.rows(peer.pid)[0]["gpus"][0]["allocated_bytes"] == 77
    assert client(node).query("stacks", {"pid": peer.pid}, skip_sync=True)["bytes"] == 77
    assert client(node).query("ooms", with_history=True)["ooms"] == []
    return peer, injector


def assert_whole(history):
    assert history.sql("PRAGMA integrity_check") == [("ok",)]
    ended = history.sql("SELECT id FROM ended ORDER BY 1")
    assert ended == history.sql("SELECT id FROM captures ORDER BY 1")
    assert history.status()["n_set_aside"] == 0


def dies_at(history, point, action):
    """False if the action and the daemon's next commit make fewer calls than that."""
    history.fault("kill", point)
    try:
        action()
        history.ask()
        history.node.daemon.kill()
        return False
    except (OSError, EOFError, RuntimeError):
        assert history.node.daemon.wait() == -signal.SIGKILL
        return True
    finally:
        history.fault("kill", None)


def test_a_kill_at_each_write_of_a_commit_loses_no_committed_row(history):
    committed = [1]
    for point in itertools.count(1):
        died = dies_at(history, point, lambda size=point + 1: history.live(size))
        peaks = history.start(faulty=True).peaks()
        assert peaks == [*committed, point + 1] or (died and peaks == committed)
        assert client(history.node).query("stacks", {"pid": history.first})["bytes"] == 1
        assert_whole(history)
        committed = peaks
        if not died:
            break
    assert point > 20


def test_a_kill_at_each_write_of_the_first_start_leaves_a_usable_file(bare_node):
    history = HistoryNode(bare_node)
    for point in itertools.count(1):
        died = dies_at(history, point, lambda: history.start(faulty=True))
        assert history.start(faulty=True).peaks() == []
        assert_whole(history)
        bare_node.daemon.kill()
        shutil.rmtree(history.folder)
        if not died:
            break
    assert point > 10


def test_a_kill_while_old_rows_are_removed_keeps_the_others(history):
    history.stop()
    history.multiply(12, step_ns=40 * 86400 * 10**9)
    before = history.file.read_bytes()
    for point in itertools.count(1, 3):
        died = dies_at(history, point, lambda: history.start(faulty=True))
        assert history.start(faulty=True).peaks() == [1]
        assert_whole(history)
        history.node.daemon.kill()
        history.file.write_bytes(before)
        if not died:
            break
    assert point > 20


def test_a_full_disk_is_reported_and_its_rows_are_written_once_there_is_room(history):
    node = history.node
    history.fault("full")
    history.live(2, count=3)
    result = node.ctl("history")
    assert str(history.first) in result.stdout
    assert "the disk is full" in result.stderr
    assert "the disk is full" in node.ctl("ooms").stderr
    assert "the disk is full" in node.ctl("history", "--status").stdout
    wait_until(lambda: "the disk is full" in node.daemon.log)
    assert (history.status()["failing"], history.status()["n_queued"]) == (True, 3)
    _running = assert_live_queries_work(node)

    history.fault("full", None)
    wait_until(lambda: "works again" in node.daemon.log)
    assert history.peaks() == [1, 2, 2, 2]
    assert "history_warning" not in history.ask()
    assert_whole(history)


def test_a_limit_on_file_sizes_does_not_end_the_daemon(history):
    pid = history.node.daemon.pid
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (4096, before[1]))
    history.live(2)
    assert "not being written" in history.ask()["history_warning"]
    resource.prlimit(pid, resource.RLIMIT_FSIZE, before)
    wait_until(lambda: history.peaks() == [1, 2])
    assert_whole(history)


def test_a_process_that_ends_as_the_daemon_is_stopped_is_kept_whole(history):
    node = history.node
    job = node.job()
    job.call("leak", 100 * MIB)
    node.daemon.signal(signal.SIGSTOP)
    job.finish()
    node.daemon.signal(signal.SIGTERM)
    node.daemon.signal(signal.SIGCONT)
    assert node.daemon.wait() == 0

    history.start()
    process = node.query("show", job.pid)
    assert (process["ending"], process["complete"]) == ("exit", True)
    (group,) = node.query("leaks", job.pid)["groups"]
    assert (group["bytes"], "planted_leak" in functions(group["frames"])) == (100 * MIB, True)


def test_a_daemon_starts_and_stops_on_a_full_disk(history):
    history.fault("full")
    history.restart(faulty=True).live(2)
    assert history.peaks() == [1]
    assert history.node.query("stacks", history.first)["bytes"] == 1
    history.stop()
    assert "1 ended processes and jobs could not be written" in history.node.daemon.log


def test_a_hanging_disk_holds_up_neither_live_queries_nor_the_exit(history):
    node = history.node
    history.fault("hang")
    history.live(2)
    client(node).ask("history")  # It leaves before the answer.
    with pytest.raises(Refused, match="busy or hangs"):
        history.ask()
    _running = assert_live_queries_work(node)
    assert "busy or hangs" in client(node).query("ooms", with_history=True)["history_warning"]
    history.stop()
    assert history.start().peaks() == [1]


def test_somebody_elses_transaction_only_delays_rows(history):
    with history.connection() as sql:
        sql.execute("BEGIN")
        sql.execute("SELECT count(*) FROM ended").fetchall()
        history.live(2)
        assert "holds a lock" in history.ask()["history_warning"]
    wait_until(lambda: history.peaks() == [1, 2])


def test_two_daemons_do_not_share_a_file(history, build, driver):
    with contextlib.closing(type(history.node)(build, driver)) as other:
        other.start_daemon("--state-dir", history.folder)
        assert "another gpumemd" in other.ctl("history", check=False).stderr
        history.stop()
        assert len(other.query("history")["processes"]) == 1


def test_a_file_that_is_moved_away_is_replaced(history):
    history.file.rename(history.folder / "kept.sqlite")
    history.live(2)
    assert history.peaks() == [2]


def overwrite(data, start, length):
    return data[:start] + b"\xa5" * length + data[start + length :]


DAMAGES = {
    "header": lambda data: overwrite(data, 0, 100),
    "schema": lambda data: data.replace(b"CREATE TABLE ended", b"CREATE TABLE \0\0\0\0\0"),
    "column": lambda data: data.replace(b"checksum", b"checksun"),
    "pages": lambda data: overwrite(data, 8192, len(data) - 8192),
    "cut": lambda data: data[: len(data) // 2],
    "foreign": lambda data: overwrite(data, 68, 4),  # The application id.
    "text": lambda _: b"notes\n",
}


def assert_set_aside(history, damaged):
    result = history.node.ctl("history")
    (kept,) = history.folder.glob("history.sqlite.damaged-*[0-9]")
    assert kept.read_bytes() == damaged
    assert str(kept) in result.stderr
    wait_until(lambda: str(kept) in history.node.daemon.log)
    assert str(kept) in history.node.ctl("show", history.first, check=False).stderr


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_set_aside_whole_and_a_new_one_begun(history, damage):
    history.stop()
    damaged = DAMAGES[damage](history.file.read_bytes())
    history.file.write_bytes(damaged)
    history.start()
    _running = assert_live_queries_work(history.node)
    history.live(2)
    assert history.peaks() == [2]
    assert_set_aside(history.restart(), damaged)


def test_damage_under_a_running_daemon_does_not_lose_the_next_row(history):
    damaged = overwrite(history.file.read_bytes(), 16, 8192)
    with history.file.open("r+b") as file:
        file.write(damaged)
    history.live(2)
    assert history.peaks() == [2]
    history.restart()
    assert_set_aside(history, damaged)


def test_a_second_damaged_file_does_not_replace_the_first(history):
    for text in (b"first damage", b"second damage"):
        history.stop()
        history.file.write_bytes(text)
        history.start().ask()
    assert history.status()["n_set_aside"] == 2
    kept = {path.read_bytes() for path in history.folder.glob("*damaged*")}
    assert kept == {b"first damage", b"second damage"}


def test_a_changed_figure_is_left_out_and_never_shown(history):
    history.live(2)
    history.ask()
    history.restart()
    history.sql("UPDATE ended SET summary = replace(summary, 'bytes\":1,', 'bytes\":9,')")
    ((data,),) = history.sql("SELECT data FROM captures WHERE id = 1")
    history.sql("UPDATE captures SET data = ? WHERE id = 1", overwrite(data, len(data) // 2, 2))
    assert history.peaks() == [2]
    assert "damaged rows" in history.ask()["history_warning"]
    assert "damaged rows" in history.node.ctl("show", history.first, check=False).stderr
