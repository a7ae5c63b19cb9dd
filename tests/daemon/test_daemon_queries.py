"""What queries wait for, and recordings."""

import errno
import time

import pytest
from peers import PeerProcess, allocated, client
from wire import Refused, capture_events, launches, memory, request

from harness import wait_until

pytestmark = pytest.mark.sim_only


@pytest.fixture
def node(bare_node):
    """Every Sync comes from a query."""
    bare_node.start_daemon(config="nvml_interval = 1h\nmax_backlog_bytes = 256KiB")
    wait_until(lambda: client(bare_node).query("devices")["devices"])
    return bare_node


@pytest.fixture
def peer(node):
    return PeerProcess(node)


def start_recording(node, **selector):
    recorder = client(node)
    recorder.send(record={"selector": selector})
    return recorder, recorder.expect("chunk")["data"]


def replay(node, capture):
    path = node.folder / "test.gpumem"
    path.write_bytes(capture)
    return node.query("--file", path, "ps", "--all")["processes"]


def test_show_syncs_twice_and_has_what_the_job_had_queued(node, peer):
    injector, asker = peer.connect().introduce(), client(node)
    asker.ask("show")
    first = injector.answer_sync()
    second = injector.expect("sync")
    injector.report(memory=memory(5))
    injector.report(sample={"time_ns": time.monotonic_ns(), "sync": second["id"]})
    assert second["id"] > first["id"]
    assert allocated(asker.answer()) == 5


def test_a_query_can_do_without_a_sync(node, peer):
    injector, asker = peer.connect().introduce(), client(node)
    wait_until(lambda: asker.rows(peer.pid))
    for topic in ("stacks", "leaks", "timeline"):
        assert asker.query(topic, skip_sync=True)["pid"] == peer.pid
    asker.ask("kernels")
    assert injector.answer_sync()["kernels"]


def test_a_stopped_job_only_gives_an_older_answer(node, peer):
    injector, asker = peer.connect().introduce(), client(node)
    injector.report(memory=memory(5))
    for topic in ("show", "kernels", "stacks", "leaks", "timeline"):
        assert asker.query(topic)["pid"] == peer.pid


def open_window(injector, asker, window_ns):
    """Plays the injector's part up to the start of the window itself."""
    asker.ask("kernels", window_ns=window_ns)
    assert injector.answer_sync()["kernels"]
    injector.expect("kernel_window")
    assert injector.answer_sync()["kernels"]
    assert injector.expect("kernel_window")["duration_ns"] >= window_ns


def test_a_kernel_window_counts_only_what_runs_in_it(node, peer):
    injector, asker = peer.connect().introduce(), client(node)
    injector.report(definition={"id": 1, "text": "step"})
    injector.report(definition={"id": 1, "work": {"gpu": 1, "name": 1}})
    injector.report(activity=launches(10))
    early = launches(7)
    open_window(injector, asker, 500_000_000)
    injector.report(activity=launches(3))
    injector.report(activity=early)
    injector.report(activity=launches(5) | {"base_ns": early["base_ns"] + 3600 * 10**9})
    assert injector.answer_sync()["kernels"]
    assert [kernel["count"] for kernel in asker.answer()["kernels"]] == [3]


def test_a_kernel_window_ends_with_the_job(node, peer):
    injector, asker = peer.connect().introduce(), client(node)
    open_window(injector, asker, 3600 * 10**9)
    peer.end()
    assert asker.answer()["kernels"] == []
    with pytest.raises(Refused, match="it has ended"):
        asker.query("kernels", window_ns=1)


def test_a_recording_by_run_takes_in_its_processes_and_no_others(node, peer):
    recorder, head = start_recording(node, run="mine")
    other = PeerProcess(node)
    stranger = other.connect().introduce(run="theirs")
    injector = peer.connect().introduce(run="mine")
    injector.report(memory=memory(7, 2, -7))
    injector.report(goodbye={"time_ns": time.monotonic_ns()})
    peer.end()
    recorder.send(stop_record={})
    capture = head + recorder.chunks()

    events = capture_events(capture)
    assert "node" in events[0]
    assert "reading" in events[1]
    assert events[-1]["trailer"] == {}
    (row,) = replay(node, capture)
    (live,) = recorder.rows(peer.pid)
    for field in ("pid", "state", "ending", "complete", "timeline_complete"):
        assert row[field] == live[field]
    assert (allocated(row), row["gpus"][0]["peak_allocated_bytes"]) == (2, 9)
    stranger.close()


def test_a_recording_by_pid_has_the_past_follows_an_exec_and_ends_with_the_process(node, peer):
    injector = peer.connect().introduce()
    injector.report(memory=memory(100))
    recorder, head = start_recording(node, pid=peer.pid)
    injector.report(memory=memory(20))
    successor = peer.connect().introduce(instance=2)
    successor.report(memory=memory(3))
    peer.end()
    assert sorted(map(allocated, replay(node, head + recorder.chunks()))) == [3, 120]


def test_a_recording_of_no_such_process_is_refused(node):
    recorder = client(node)
    recorder.send(record={"selector": {"pid": 1}})
    assert recorder.expect("refusal")["code"] == errno.ESRCH


def test_a_reader_that_falls_behind_is_cut_off_and_the_job_is_not(node, peer):
    injector = peer.connect().introduce()
    recorder, head = start_recording(node, pid=peer.pid)
    injector.write(request(report={"memory": memory(*[1, -1] * 1000)}) * 300)
    injector.report(measure={"id": 1})
    injector.expect("ack")

    with pytest.raises(Refused, match="max_backlog_bytes") as refused:
        recorder.chunks()
    assert "behind" in capture_events(head + refused.value.data)[-1]["trailer"]["error"]
    assert recorder.rows(peer.pid)[0]["complete"]
