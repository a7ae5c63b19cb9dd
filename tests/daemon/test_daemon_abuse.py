"""The daemon survives every client, and a refusal harms nobody else."""

import contextlib
import errno
import os
import random
import resource
import signal
import socket
import struct
import threading
import time

import pytest
from peers import PeerProcess, allocated, client, count_descriptors, stat_fields
from wire import Refused, delimited, frame, memory, request

from harness import MIB, eventually, wait_until

pytestmark = pytest.mark.sim_only
HELLO = request(protocol_version=1, report={"hello": {"instance": 1}})


def refusal(connection, data=b""):
    with contextlib.suppress(ConnectionError):
        connection.write(data)
    return connection.expect("refusal")


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", errno.EMSGSIZE),
        (struct.pack("<I", 4 * MIB + 1), errno.EMSGSIZE),
        (frame(b"\xff" * 9), errno.EBADMSG),
        (frame(b""), errno.EPROTONOSUPPORT),
        (frame(b"\x08\x01" + delimited(99, b"")), errno.EOPNOTSUPP),
        (request(protocol_version=1, report={"memory": {}}), errno.EPROTO),
        (HELLO + HELLO, errno.EPROTO),
        (HELLO + request(query={}), errno.EPROTO),
        (HELLO + request(report={"memory": memory(1)}), errno.EBADMSG),
        (HELLO + request(report={"definition": {"id": 1, "text": "x" * 16385}}), errno.EBADMSG),
        (request(protocol_version=1, query={"selector": {"job": "x" * 20000}}), errno.EMSGSIZE),
        (HELLO + request(report={"sample": b"\x22\x00" * 2_000_000}), errno.EMSGSIZE),
    ],
    ids=lambda value: errno.errorcode[value] if isinstance(value, int) else "",
)
def test_a_bad_request_is_refused_and_a_neighbour_goes_on(node, data, code):
    good, bad = PeerProcess(node), PeerProcess(node)
    injector = good.connect().introduce()
    connection = bad.connect()
    assert refusal(connection, data)["code"] == code
    with pytest.raises((EOFError, ConnectionError)):
        connection.reply()
    injector.report(memory=memory(5))
    (row,) = client(node).rows(good.pid)
    assert (allocated(row), row["complete"]) == (5, True)


def test_a_newer_client_is_served_at_our_version(node):
    peer = PeerProcess(node)
    injector = peer.connect()
    injector.write(request(protocol_version=7))
    assert injector.expect("welcome")["protocol_version"] == 1
    injector.introduce()
    injector.write(request(report=delimited(99, b"a report of the future")))
    injector.report(memory=memory(5))
    assert allocated(client(node).rows(peer.pid)[0]) == 5


def test_damaged_streams_leave_the_daemon_serving(node):
    peer, chance = PeerProcess(node), random.Random(1)
    stream = HELLO + request(report={"definition": {"id": 1, "gpu": {"uuid": "GPU-1"}}})
    stream += request(report={"definition": {"id": 1, "site": {"gpu": 1, "kind": 1}}})
    stream += request(report={"memory": memory(9, -9)}) + request(report={"oom": {"site": 1}})
    for _ in range(300):
        damaged = bytearray(stream[: chance.randrange(len(stream) // 2, len(stream) + 1)])
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        with contextlib.suppress(ConnectionError):
            peer.connect().write(damaged)
    assert client(node).rows(peer.pid)
    assert node.daemon.log.count("\n") < 50


def test_frames_may_come_byte_by_byte_and_ahead_of_their_answers(node):
    asker = client(node)
    for byte in request(protocol_version=1, query={"topic": "TOPIC_PS"}):
        asker.write(bytes([byte]))
    asker.ask("show", {"pid": 1})
    asker.ask("devices")
    asker.socket.shutdown(socket.SHUT_WR)
    assert "processes" in asker.answer()
    assert asker.expect("refusal")["code"] == errno.ESRCH
    assert "devices" in asker.answer()
    with pytest.raises(EOFError):
        asker.reply()


def test_half_frames_time_out_but_silence_between_frames_does_not(bare_node):
    bare_node.start_daemon(config="client_timeout = 1s")
    patient, mute, half = client(bare_node), client(bare_node), client(bare_node)
    patient.query("ps")
    half.query("ps")
    assert refusal(half, HELLO[:-1])["code"] == errno.ETIMEDOUT
    assert refusal(mute)["code"] == errno.ETIMEDOUT
    assert patient.query("ps")["processes"] == []


def test_a_client_that_never_reads_is_no_longer_read(node):
    asker = client(node)
    asker.socket.settimeout(1)
    with pytest.raises(TimeoutError):
        asker.write(request(protocol_version=1, query={"topic": "TOPIC_DEVICES"}) * 1_000_000)
    assert client(node).query("ps")["processes"] == []


def test_an_injector_that_never_reads_is_cut_off(node):
    peer = PeerProcess(node)
    injector = peer.connect().introduce()
    with contextlib.suppress(ConnectionError):
        injector.write(request(report={"measure": {"id": 1, "gpu": 1}}) * 100_000)
    wait_until(lambda: "does not read its replies" in node.daemon.log)
    assert client(node).rows(peer.pid)[0]["complete"] is False


def test_a_flood_starves_nobody(node):
    flooder, quiet = PeerProcess(node), PeerProcess(node)
    flood, injector = flooder.connect().introduce(), quiet.connect().introduce()
    data, done = request(report={"memory": memory(*[1, -1] * 2000)}) * 20, threading.Event()

    def keep_writing():
        while not done.is_set():
            flood.write(data)

    thread = threading.Thread(target=keep_writing)
    thread.start()
    try:
        for n in range(1, 20):
            injector.report(memory=memory(1))
            assert allocated(client(node).rows(quiet.pid)[0]) == n
        assert thread.is_alive()
    finally:
        done.set()
        thread.join()


def test_stray_descriptors_are_refused_and_closed(node):
    connection = client(node)
    connection.query("ps")
    before = count_descriptors(node.daemon.pid)
    with open(os.devnull) as file:
        socket.send_fds(connection.socket, [b"\x01"], [file.fileno()] * 200)
    assert refusal(connection)["code"] == errno.EPROTO
    wait_until(lambda: count_descriptors(node.daemon.pid) < before)


@pytest.mark.parametrize("first", [b"", b"\xff" * 4], ids=["read", "left-unread"])
def test_a_descriptor_that_is_slow_to_close_holds_up_nobody(node, first):
    with socket.create_server(("127.0.0.1", 0)) as server:
        lingering = socket.create_connection(server.getsockname())
        lingering.setblocking(False)
        with pytest.raises(BlockingIOError):
            while lingering.send(bytes(1 << 20)):
                pass
        lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 600))

        connection = client(node)
        node.daemon.signal(signal.SIGSTOP)
        connection.write(first * 10000)
        socket.send_fds(connection.socket, [b"\x01"], [lingering.fileno()] * 200)
        lingering.close()
        node.daemon.signal(signal.SIGCONT)
        assert refusal(connection)
        assert node.query("ps")["processes"] == []


def test_module_files_that_are_no_files_do_no_harm(node):
    peer = PeerProcess(node)
    injector = peer.connect().introduce()
    reader, writer = os.pipe()
    for module in range(1, 30):
        injector.report(definition={"id": module, "module": {"path": "x"}})
        socket.send_fds(
            injector.socket, [request(report={"module_file": {"module": module}})], [writer]
        )
    injector.report(module_file={"module": 1})
    injector.report(memory=memory(5))
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert pipe.read() == b""
    wait_until(lambda: allocated(client(node).rows(peer.pid)[0]) == 5)


@pytest.mark.needs_root
def test_connection_limits_are_per_user_and_overall(bare_node):
    bare_node.start_daemon(config="max_user_connections = 2\nmax_connections = 4")
    root = client(bare_node)
    root.query("ps")
    greedy, other = PeerProcess(bare_node, uid=61001), PeerProcess(bare_node, uid=61002)
    held = [greedy.connect(), greedy.connect(), other.connect()]
    assert "max_user_connections" in refusal(greedy.connect())["message"]
    assert "max_connections" in refusal(other.connect())["message"]
    assert "processes" in held[2].query("ps")
    assert "processes" in client(bare_node).query("ps")
    held.clear()
    root.query("ps")
    assert "processes" in greedy.connect().query("ps")


def test_buffers_are_limited_and_refunded(bare_node):
    bare_node.start_daemon(config="max_user_buffer_bytes = 1MiB")
    assert (
        "max_user_buffer_bytes" in refusal(client(bare_node), frame(bytes(3 * MIB))[:-1])["message"]
    )
    peer = PeerProcess(bare_node)
    injector = peer.connect().introduce()
    for _ in range(5):
        injector.write(request(report=delimited(99, bytes(MIB))))
    injector.report(measure={"id": 1})
    assert injector.expect("ack")["id"] == 1


@pytest.mark.needs_root
def test_one_users_definitions_cannot_fill_the_model(bare_node):
    bare_node.start_daemon(config="max_user_model_bytes = 1MiB")
    greedy, other = PeerProcess(bare_node, uid=61001), PeerProcess(bare_node, uid=61002)
    texts = [request(report={"definition": {"id": n, "text": "x" * 16000}}) for n in range(1, 99)]
    assert refusal(greedy.connect(), HELLO + b"".join(texts))["code"] == errno.EDQUOT
    injector = other.connect().introduce()
    assert client(bare_node).rows(greedy.pid)[0]["complete"] is False
    assert client(bare_node).rows(other.pid)[0]["complete"] is True
    injector.close()


def test_the_descriptor_limit_is_raised(bare_node):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    daemon = bare_node.start_daemon(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard))
    )
    client(bare_node).query("ps")
    assert resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE) == (hard, hard)


@pytest.mark.parametrize("can_refuse", [True, False])
def test_running_out_of_descriptors_neither_spins_nor_lasts(node, can_refuse):
    if node.build.sanitizers:
        pytest.skip("the sanitizers need descriptors of their own")
    pid, served = node.daemon.pid, client(node)
    served.query("ps")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    room = count_descriptors(pid) + 2 if can_refuse else 3
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (room, limits[1]))
    others = [client(node) for _ in range(10)]
    if can_refuse:
        assert refusal(others[-1])["code"] == errno.EMFILE
    assert "processes" in served.query("ps")

    before = sum(map(int, stat_fields(pid)[11:13]))
    time.sleep(0.5)
    assert sum(map(int, stat_fields(pid)[11:13])) - before < 10
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    eventually(lambda: client(node).query("ps"))


@pytest.mark.needs_root
def test_private_parts_are_for_the_owner_root_and_the_admin_group(bare_node):
    bare_node.start_daemon(config="admin_group = 61999")
    owner = PeerProcess(bare_node, uid=61001)
    injector = owner.connect().introduce(arguments=["train", "--token=secret"], run="r")
    injector.report(memory=memory(5))
    injector.close()
    selector = {"pid": owner.pid}

    admins = [PeerProcess(bare_node, uid=61003, group=61999), PeerProcess(bare_node, uid=61999)]
    for viewer in (owner.connect(), client(bare_node), *(admin.connect() for admin in admins)):
        assert viewer.rows(owner.pid)[0]["arguments"] == ["train", "--token=secret"]
        assert viewer.query("stacks", selector)["bytes"] == 5
        viewer.send(record={"selector": selector, "state_only": True})
        assert b"secret" in viewer.chunks()

    outsider = PeerProcess(bare_node, uid=61002, group=61001)
    stranger = outsider.connect()
    row = stranger.query("show", selector)
    assert (row["uid"], allocated(row), row["arguments"]) == (61001, 5, None)
    for topic, window_ns in [("stacks", 0), ("leaks", 0), ("kernels", 0), ("kernels", 1)]:
        with pytest.raises(Refused) as refused:
            stranger.query(topic, selector, window_ns=window_ns)
        assert refused.value.code == errno.EACCES
    stranger.send(record={"selector": selector})
    assert stranger.expect("refusal")["code"] == errno.EACCES

    stranger.send(record={"selector": {"run": "r"}})
    head = stranger.expect("chunk")["data"]
    injector = owner.connect().introduce(instance=2, arguments=["secret"], run="r")
    stranger.send(stop_record={})
    assert b"secret" not in head + stranger.chunks()
