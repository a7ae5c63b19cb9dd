"""Whatever happens to the daemon, the job goes on, and its figures become exact again."""

import signal
import socket
import struct

import pytest

from harness import GIB, MIB, eventually, expect, explained, functions, kernel_counts

# More than the injector's queue and the socket hold together.
FLOOD_ROUNDS = 150_000
GAVE_UP = "the daemon did not answer in time"


def test_a_daemon_that_starts_after_the_job_learns_the_past(bare_node):
    job = bare_node.job()
    job.call("leak", 10 * MIB)
    job.call("spike", GIB)
    bare_node.start_daemon()
    expect(bare_node, job, allocated=10 * MIB, peak_allocated=GIB + 10 * MIB, traced=True)
    groups = bare_node.query("stacks", job.pid, "--at", "peak")["groups"]
    assert [group["bytes"] for group in groups] == [GIB, 10 * MIB]
    assert job.finish() == 0 and job.log == ""


@pytest.mark.sim_only
def test_with_no_daemon_at_all_the_job_runs_in_silence(bare_node):
    steps = ["use 0", f"alloc_free {FLOOD_ROUNDS} 1M", "launch 1000", "try alloc 999G"]
    result = bare_node.run([bare_node.build.gpujob, *steps], traced=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.sim_only
@pytest.mark.parametrize("how", ["kill", "stop"])
def test_after_a_restart_current_and_peak_are_exact(node, how):
    job = node.job()
    first = job.call("alloc", 10 * MIB)
    explained(node, job, allocated=10 * MIB)
    getattr(node.daemon, how)()
    # Writing to the closed socket must not raise SIGPIPE, which this job does not ignore.
    job.call("leak", 20 * MIB)
    job.call("spike", GIB)
    job.call("free", first)
    node.start_daemon()
    explained(node, job, allocated=20 * MIB, peak_allocated=GIB + 30 * MIB, timeline_complete=False)

    def check():
        assert "planted_leak" in functions(node.query("stacks", job.pid)["groups"][0]["frames"])

    eventually(check)
    assert len(node.rows(job.pid)) == 1 and job.finish() == 0


@pytest.mark.sim_only
def test_restarts_under_load_end_exact(node):
    job = node.job()
    job.call("background", "random_calls", 2, 0, 7)
    for _ in range(2):
        expect(node, job, traced=True)
        node.daemon.kill()
        node.start_daemon()
    expect(node, job, allocated=job.call("join"))


def frame(payload):
    return struct.pack("<I", len(payload)) + payload


WELCOME = b"\x0a\x05\x08\x01\xf8\x07\x01"  # Version 1, with a field numbered 127.
UNKNOWN_REPLY = b"\xfa\x07\x03new"


@pytest.mark.sim_only
@pytest.mark.parametrize(
    "reply",
    [frame(WELCOME) + frame(UNKNOWN_REPLY), b"\xff" * 64, frame(WELCOME)[:6], b""],
    ids=["a later release", "garbage", "half a frame", "silence"],
)
def test_another_program_on_the_socket_does_no_lasting_harm(bare_node, reply):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(bare_node.socket))
        server.listen()
        server.settimeout(30)
        job = bare_node.job()
        with server.accept()[0] as connection:
            assert connection.recv(4096)
            connection.sendall(reply)
            job.call("alloc", 10 * MIB)
            job.call("spike", GIB)
    bare_node.start_daemon()
    expect(bare_node, job, allocated=10 * MIB, peak_allocated=GIB + 10 * MIB)


@pytest.mark.sim_only
def test_a_stopped_daemon_fills_the_queue_and_every_record_is_accounted_for(node):
    job = node.job(env={"GPUMEM_KERNELS": "on", "GPUMEM_LOG": "on"})
    job.call("alloc", 10 * MIB)
    expect(node, job, allocated=10 * MIB)
    node.daemon.signal(signal.SIGSTOP)
    job.call("alloc_free", FLOOD_ROUNDS, MIB)
    job.call("spike", GIB)
    job.call("alloc", 5 * MIB)
    job.call("launch", 300_000)
    # Only the first of these may wait for the daemon.
    n_waits = job.log.count(GAVE_UP)
    for i in range(100):
        job.fails("alloc", 500 * GIB + i)
    assert 0 < job.log.count(GAVE_UP) <= n_waits + 1
    node.daemon.signal(signal.SIGCONT)

    expect(node, job, allocated=15 * MIB, peak_allocated=GIB + 10 * MIB, timeline_complete=False)
    assert job.finish() == 0
    seen = expect(node, job, state="exited")
    memory, activity = seen["records"]["memory"], seen["records"]["activity"]
    assert memory["dropped"] > 0
    assert memory["received"] + memory["dropped"] == memory["made"] == 2 * FLOOD_ROUNDS + 4
    assert activity["received"] + activity["dropped"] == activity["made"] == 300_000
    assert seen["kernels_complete"] == (activity["dropped"] == 0)
    assert kernel_counts(node, job)[1].get("tick", 0) == activity["received"]


@pytest.mark.sim_only
def test_a_job_that_ends_while_the_daemon_is_stopped_is_not_called_exact(node):
    job = node.job()
    expect(node, job, allocated=0)
    node.daemon.signal(signal.SIGSTOP)
    job.call("alloc_free", FLOOD_ROUNDS, MIB)
    job.call("alloc", 5 * MIB)
    assert job.finish() == 0
    node.daemon.signal(signal.SIGCONT)

    def check():
        (row,) = node.rows(job.pid)
        assert row["state"] == "exited"
        return row

    row = eventually(check)
    assert not row["complete"] or row["gpus"][0]["allocated_bytes"] == 5 * MIB
