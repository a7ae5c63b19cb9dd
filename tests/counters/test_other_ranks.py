"""Counters in a job that works with other GPUs and processes: no write is undone, no rank waits."""

import select
import socket

import pytest
from counted_jobs import (
    COLLECTIVE,
    LONG_ROUNDS,
    SCALE,
    SEVERAL_PASSES,
    TICK,
    WARPS,
    ask,
    counted,
    hang_in_a_replay,
    settings,
    warps,
)

from harness import MIB

pytestmark = [pytest.mark.exclusive, pytest.mark.usefixtures("readable_counters")]
sim_only = pytest.mark.sim_only

SIZE = 2 * MIB


def assert_replays_end(node, job, share, cause):
    job.call("launch", 1, TICK, 1)
    share()
    job.call("launch", 3, TICK, 2)

    counters, kernels, launches = ask(node, job)
    assert warps(launches) == [1]
    assert (counters["complete"], counters["n_failed"], kernels["tick"]["count"]) == (False, 3, 4)
    assert f"({cause})" in counters["incomplete_reason"]
    assert counters["incomplete_reason"].endswith("one pass")
    (line,) = job.log.splitlines()
    assert line.endswith(counters["incomplete_reason"])


def mapped(job, device=0):
    address = job.call("vmm_reserve", SIZE)
    job.call("vmm_map", address, SIZE, job.call("vmm_create", SIZE, device))
    return address


def on_second_gpu(job, *command):
    """Returns its context, or the command's reply."""
    result = job.call("on", 1, "use", 1)
    return job.call("on", 1, *command) if command else result


def test_an_ipc_handle_that_is_given_out(node):
    job = counted(node)
    address = job.call("alloc", SIZE)
    assert_replays_end(node, job, lambda: job.call("ipc_export", address), "cuIpcGetMemHandle")

    text = " ".join(node.ctl("kernels", job.pid).stdout.split())
    assert "a replay could undo" in text
    assert "Skipped: 3 launches" in text
    other = counted(node)  # The counters have been given back.
    other.call("launch", 1)
    assert warps(ask(node, other)[2]) == [1]


def test_an_ipc_handle_that_is_opened(node):
    owner, job = node.job(), counted(node)
    handle = owner.call("ipc_export", owner.call("alloc", SIZE))
    assert_replays_end(node, job, lambda: job.call("ipc_open", *handle), "cuIpcOpenMemHandle")


@pytest.mark.parametrize("side", ["Export", "Import"])
@pytest.mark.parametrize("kind", ["vmm", "pool"])
def test_a_shareable_handle(node, kind, side):
    ends = socket.socketpair()
    with ends[0], ends[1]:
        fds = [end.fileno() for end in ends]
        envs = [settings(), None] if side == "Export" else [None, settings()]
        giver, taker = (node.job(env=e, pass_fds=[fd]) for e, fd in zip(envs, fds, strict=True))
    made = giver.call(*(("vmm_create", SIZE, 0, 1) if kind == "vmm" else ("pool_create", 0, 1)))

    def share():
        giver.call(f"{kind}_send", fds[0], made)
        taker.call(f"{kind}_receive", fds[1])

    verb = "ExportTo" if side == "Export" else "ImportFrom"
    cause = f"cuMem{'Pool' * (kind == 'pool')}{verb}ShareableHandle"
    assert_replays_end(node, giver if side == "Export" else taker, share, cause)


def test_host_memory_that_another_process_can_map(node):
    job = counted(node)
    assert_replays_end(node, job, lambda: job.call("register_shared", SIZE), "cuMemHostRegister")


BETWEEN_GPUS = {
    "cuCtxEnablePeerAccess": lambda job: job.call("peer_enable", on_second_gpu(job)),
    "cuMemSetAccess": lambda job: job.call("vmm_access", mapped(job), SIZE, 1),
    "cuMemPoolSetAccess": lambda job: job.call("pool_access", job.call("pool_default", 0), 1),
    "cuMemcpyDtoDAsync_v2": lambda job: on_second_gpu(
        job, "copy", job.call("alloc", SIZE), on_second_gpu(job, "alloc", SIZE), SIZE
    ),
    "managed memory on several GPUs": lambda job: (
        job.call("alloc_managed", SIZE),
        on_second_gpu(job),
    ),
}


@sim_only
@pytest.mark.parametrize("cause", BETWEEN_GPUS)
def test_another_gpu_of_the_same_process(node, cause):
    job = counted(node)
    assert_replays_end(node, job, lambda: BETWEEN_GPUS[cause](job), cause)


def test_calls_that_share_nothing_leave_replays_on(node):
    job = counted(node)
    job.call("vmm_access", mapped(job), SIZE, 0)
    job.call("pool_access", job.call("pool_default", 0), 0)
    job.call("register", SIZE)
    job.call("alloc_managed", SIZE)
    job.fails("ipc_export", 1)
    job.call("launch", 1)
    assert ask(node, job)[0]["complete"]
    assert job.log == ""


@sim_only
def test_gpus_that_cannot_write_each_others_memory_are_replayed(node):
    job = counted(node)
    job.call("vmm_access", mapped(job), SIZE, 1, 1)
    on_second_gpu(job, "vmm_access", mapped(job, 1), SIZE, 1)
    job.call("copy", job.call("alloc", SIZE), job.call("alloc", SIZE), SIZE)
    job.call("launch", 1)
    on_second_gpu(job, "launch", 1)
    assert warps(ask(node, job)[2]) == [1, 1]


def test_one_pass_needs_no_replay_and_is_measured(node):
    job = counted(node, metrics=WARPS)
    job.call("ipc_export", job.call("alloc", SIZE))
    job.call("launch", 2)
    counters, _, launches = ask(node, job)
    assert (counters["complete"], warps(launches)) == (True, [1, 1])


def test_sharing_before_the_first_launch(node):
    job = counted(node)
    job.call("ipc_export", job.call("alloc", SIZE))
    job.call("launch", 2)
    counters, _, _ = ask(node, job)
    assert (counters["n_measured"], counters["n_failed"]) == (0, 2)


@sim_only
@pytest.mark.parametrize("way", ["handle", "managed memory"])
def test_nobody_gets_to_write_until_a_replay_has_ended(node, way):
    job = counted(node, kernel="tick")
    address = job.call("alloc" if way == "handle" else "alloc_managed", SIZE)
    hang_in_a_replay(node, job)
    if way == "handle":
        job.send("ipc_export", address)
    else:
        on_second_gpu(job)
        job.send("on", 1, "launch", 1, SCALE)
    assert not select.select([job.popen.stdout], [], [], 0.2)[0]
    node.fault("replay-hang", on=False)
    job.read_line()
    job.call("join")
    assert warps(ask(node, job)[2]) == [1]


@pytest.mark.parametrize("way", ["matched", "not matched", "in a graph"])
@pytest.mark.parametrize("metrics", [WARPS, SEVERAL_PASSES])
def test_nothing_is_measured_behind_a_running_collective(node, metrics, way):
    job = counted(node, metrics=metrics, kernel="tick" if way == "not matched" else ".")
    job.call("launch", 1, TICK, 1)
    job.call("stream")
    if way == "in a graph":
        job.call("capture")
        job.call("receive", LONG_ROUNDS)
        job.call("replay", job.call("end_capture"), 1)
    else:
        job.call("receive", LONG_ROUNDS)
    job.call("stream")
    job.call("launch", 2, TICK, 2)
    job.call("sync")
    job.call("launch", 1, TICK, 3)

    counters, _, launches = ask(node, job)
    assert (warps(launches), counters["n_failed"]) == ([1, 3], 2)
    assert "a collective was still running" in counters["incomplete_reason"]
    assert job.log.count("\n") == job.log.count("a collective was still running") == 1


@sim_only
def test_a_collective_on_another_gpu_counts_too(node):
    job = counted(node)
    on_second_gpu(job, "receive", LONG_ROUNDS)
    job.call("launch", 1)
    assert ask(node, job)[0]["n_failed"] == 1


def test_a_graph_with_no_collective_is_waited_for(node):
    job = counted(node)
    job.call("capture")
    job.call("burn", 1, 10**7)
    job.call("replay", job.call("end_capture"), 1)
    job.call("launch", 1)
    assert warps(ask(node, job)[2]) == [1]


def test_many_collectives_and_the_end_of_their_context(node):
    job = counted(node, kernel="scale")
    job.call("launch", 3000, COLLECTIVE)
    job.call("reset", 0)
    job.call("use", 0)
    job.call("launch", 1, SCALE)
    assert warps(ask(node, job)[2]) == [1]


def test_each_cause_is_said_once(node):
    job = counted(node)
    job.call("launch", 1)
    job.call("receive", LONG_ROUNDS)
    job.call("launch", 2)
    job.call("sync")
    job.call("ipc_export", job.call("alloc", SIZE))
    job.call("launch", 2)
    assert ask(node, job)[0]["n_failed"] == 4
    first, second = job.log.splitlines()
    assert ("collective" in first, "shared" in second) == (True, True)
