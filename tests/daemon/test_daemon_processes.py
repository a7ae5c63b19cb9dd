"""Who a client is, and when it has ended: with pidfds, and on a kernel without them."""

import os
import shutil
import time

import pytest
from peers import PeerProcess, allocated, client, count_descriptors, stopped
from wire import memory, request

from harness import wait_until

pytestmark = pytest.mark.sim_only


@pytest.fixture(params=["pidfd", "polling"])
def node(bare_node, request):
    build = bare_node.build
    program = build.testbin / "without-pidfd" if request.param == "polling" else None
    bare_node.start_daemon(program=program, env={"GMD_TEST_PROGRAM": build.gpumemd})
    return bare_node


def test_identity_is_the_kernels(node):
    peer = PeerProcess(node)
    peer.call("name", 'a") Z\n\x1b\udcff')
    injector = peer.connect().introduce(namespace_pid=1, arguments=["other"])
    injector.report(memory=memory(100, 50, -100))
    (row,) = client(node).rows(peer.pid)
    assert (row["uid"], row["command"], row["state"]) == (
        os.geteuid(),
        'a") Z\n\x1b\ufffd',
        "running",
    )
    assert (allocated(row), row["gpus"][0]["peak_allocated_bytes"]) == (50, 150)


def test_a_long_name_is_whole(node):
    peer = PeerProcess(node)
    peer.call("name", "a-rather-long-program-name")
    injector = peer.connect().introduce(arguments=["/opt/a-rather-long-program-name", "secret"])
    assert client(node).rows(peer.pid)[0]["command"] == "a-rather-long-program-name"
    injector.close()


def test_the_end_is_seen_after_all_reports_though_the_socket_stays_open(node):
    peer, asker = PeerProcess(node), client(node)
    injector = peer.connect().introduce()
    injector.expect("welcome")
    with stopped(node.daemon):
        goodbye = {"time_ns": time.monotonic_ns(), "exit_status": 3}
        batch = memory(*[1] * 10000)
        injector.write(request(report={"memory": batch}) + request(report={"goodbye": goodbye}))
        peer.end()
        asker.ask("ps", all=True)
    (row,) = asker.answer()["processes"]
    assert (row["state"], row["exit_status"], allocated(row)) == ("exited", 3, 10000)


def test_a_closed_socket_is_not_the_end(node):
    peer = PeerProcess(node)
    peer.connect().introduce().close()
    assert client(node).rows(peer.pid)[0]["state"] == "running"


def test_a_process_that_was_gone_before_it_was_accepted_is_kept(node):
    peer = PeerProcess(node)
    with stopped(node.daemon):
        injector = peer.connect().introduce(arguments=["/bin/brief"])
        injector.report(memory=memory(4096))
        injector.close()
        peer.vanish()
    (row,) = client(node).rows(peer.pid)
    assert (row["state"], row["command"], allocated(row)) == ("exited", "brief", 4096)


def test_unread_replies_lose_no_reports(node):
    peer = PeerProcess(node)
    injector = peer.connect().introduce()
    client(node).rows(peer.pid)
    with stopped(node.daemon):
        injector.report(memory=memory(*[1] * 10000))
        injector.close()
    wait_until(lambda: allocated(client(node).rows(peer.pid)[0]) == 10000)


def test_a_reconnect_keeps_the_row_and_an_exec_starts_another(node):
    peer = PeerProcess(node)
    with stopped(node.daemon):
        first = peer.connect().introduce(instance=1)
        first.report(memory=memory(*[1] * 10000))
        second = peer.connect().introduce(instance=1, resumed=True)
        third = peer.connect().introduce(instance=2)
        third.report(memory=memory(7))
        peer.vanish()
    old, new = client(node).rows(peer.pid)
    assert (old["ending"], old["gpus"][0]["peak_allocated_bytes"]) == ("exec", 10000)
    assert (new["state"], allocated(new)) == ("exited", 7)
    second.close()


@pytest.mark.needs_root
@pytest.mark.parametrize("accepted_first", [True, False])
def test_a_reused_pid_is_another_process(node, accepted_first):
    old, new = PeerProcess(node, uid=61001), PeerProcess(node)
    if accepted_first:
        injector = old.connect().introduce()
        # The Welcome comes before the daemon has looked at the process.
        wait_until(lambda: client(node).rows(old.pid), "the first holder's row")
    with stopped(node.daemon):
        if not accepted_first:
            injector = old.connect().introduce()
        injector.report(memory=memory(111))
        old.vanish()
        time.sleep(2 / os.sysconf("SC_CLK_TCK"))  # Start times are told apart in ticks.
        new.call_or_skip("fork", old.pid)
        new.call("user", 61002)
        successor = new.connect().introduce()
        successor.report(memory=memory(222))
    rows = [(r["uid"], r["state"], allocated(r)) for r in client(node).rows(old.pid)]
    assert rows == [(61001, "exited", 111), (61002, "running", 222)]


@pytest.mark.needs_root
def test_a_client_in_its_own_pid_namespace_has_one_row_with_both_pids(node):
    peer = PeerProcess(node)
    peer.call_or_skip("unshare")
    pid = peer.call("fork")
    injector = peer.connect().introduce(namespace_pid=1)
    (row,) = client(node).query("ps")["processes"]
    assert (row["pid"], row["namespace_pid"]) == (pid, 1)
    injector.close()


@pytest.mark.needs_root
@pytest.mark.skipif(not shutil.which("unshare"), reason="needs unshare")
def test_clients_outside_the_daemons_pid_namespace_stay_apart(bare_node):
    unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if bare_node.run([*unshare, "true"]).returncode != 0:
        pytest.skip("cannot make a PID namespace here")
    daemon = bare_node.spawn([*unshare, bare_node.build.gpumemd], traced=False)
    wait_until(lambda: "listening" in daemon.log)

    peers = [PeerProcess(bare_node), PeerProcess(bare_node)]
    injectors = [peer.connect().introduce(instance=peer.pid) for peer in peers]
    injectors[0].report(memory=memory(1))
    injectors[1].report(memory=memory(2))
    injectors[0].close()
    peers[0].end()
    rows = [(allocated(row), row["state"]) for row in client(bare_node).rows(None)]
    assert rows == [(1, "exited"), (2, "running")]


def test_a_worker_that_outlives_its_parent_is_orphaned(node):
    peer = PeerProcess(node)
    worker = peer.call("fork")
    injector = peer.connect().introduce()
    injector.report(memory=memory(1 << 30))
    assert client(node).rows(worker)[0]["waste"] == []
    peer.process.kill()
    (waste,) = client(node).rows(worker)[0]["waste"]
    assert (waste["kind"], waste["parent_pid"]) == ("orphaned", peer.pid)


def test_ended_processes_leave_no_descriptor(node):
    asker = client(node)
    asker.query("ps")
    before = count_descriptors(node.daemon.pid)
    for _ in range(5):
        peer = PeerProcess(node)
        injector = peer.connect().introduce()
        injector.expect("welcome")
        peer.end()
    wait_until(lambda: count_descriptors(node.daemon.pid) <= before)
