"""`export --format torch-snapshot`."""

import pickle
import random
import time
from pathlib import Path

import pytest
from plot_captures import HOSTILE, UUIDS, Capture, ns, solver
from snapshots import MADE_UP, read_snapshot

from daemon.wire import Connection
from harness import KIB, MIB

pytestmark = pytest.mark.sim_only

BASE = 0x7F0000000000
SAMPLED = Path(__file__).parents[2] / "captures/pytorch-leak.gpumem"


class Job:
    """A PyTorch process, whose every record comes a millisecond after the one before."""

    def __init__(self, capture=None, pid=4211):
        self.capture = capture or Capture()
        self.process = self.capture.process("python", pid)
        self.seconds, self.sums = 0, {}
        gpus = [{"gpu": 1}, {"gpu": 2}]
        torch = {"state": "TORCH_STATE_ON", "time_ns": ns(0), "is_exact": 1, "gpus": gpus}
        self.process.report(0, torch=torch)

    def tick(self):
        self.seconds += 0.001
        return self.seconds

    def site(self, kind, gpu=1, **more):
        return self.process.define("site", {"gpu": gpu, "kind": kind, **more})

    def stack(self, name, module=0):
        text = 0 if module else self.process.define("text", name)
        frame = {"module": [module], "address": [module], "function": [text], "file": [text]}
        return self.process.define("stack", {**frame, "line": [0 if module else 7]})

    def segment_site(self, kind="KIND_ALLOCATION", gpu=1):
        module = self.process.define("module", {"path": "/lib/libc10_cuda.so"})
        return self.site(kind, gpu, stack=self.stack("", module))

    def tensor_site(self, name, role="OTHER", gpu=1):
        return self.site("KIND_TENSOR", gpu, stack=self.stack(name), role=f"ROLE_{role}")

    def allocate(self, site, size, offset):
        return self.process.record(self.tick(), 0, site, size, BASE + offset)

    def segment(self, size, offset, **where):
        return self.allocate(self.segment_site(**where), size, offset)

    def tensor(self, name, size, offset, **where):
        return self.allocate(self.tensor_site(name, **where), size, offset)

    def free(self, block):
        self.process.free(self.tick(), block)

    def resize(self, kind, size):
        self.tick()
        if kind in self.sums:
            self.process.free(self.seconds, self.sums[kind])
        self.sums[kind] = self.process.record(self.seconds, 0, self.site(kind), size, 0)

    def save(self, node):
        return self.capture.save(node.folder / "job.gpumem")


def export(node, capture, *options):
    path = node.folder / "snapshot.pickle"
    node.ctl("export", capture, "--format", "torch-snapshot", "-o", path, *options)
    return read_snapshot(path)


def refusal(node, capture, *options):
    words = ["export", capture, "--format", "torch-snapshot", "-o", "out", *options]
    result = node.ctl(*words, check=False)
    assert result.returncode == 1 and not (node.folder / "out").exists()
    return result.stderr


def named(events):
    return [(event["frames"][0]["name"], event["size"]) for event in events]


def one_step(job):
    segment = job.segment(40 * MIB, 0)
    weight = job.tensor("linear", 8 * MIB, 0)
    hidden = job.tensor("forward", 16 * MIB, 8 * MIB, role="ACTIVATIONS")
    job.process.relabel(job.tick(), weight, job.tensor_site("linear", "WEIGHTS"))
    job.free(hidden)
    job.process.report(job.tick(), goodbye={"time_ns": ns(job.seconds)})
    job.process.record(job.tick(), 2, *segment)
    return job


def test_tensors_keep_their_places_lines_and_last_roles(bare_node):
    (device,) = export(bare_node, one_step(Job()).save(bare_node))
    assert [(e["action"], e["addr"] - BASE, e.get("category")) for e in device.events[:-1]] == [
        ("segment_alloc", 0, None),
        ("alloc", 0, "weights"),
        ("alloc", 8 * MIB, "activations"),
        ("free_requested", 8 * MIB, "activations"),
        ("free_completed", 8 * MIB, "activations"),
    ]
    assert device.events[1]["frames"] == [{"name": "linear", "filename": "linear", "line": 7}]
    assert device.events[1]["time_us"] == 1_800_000_000_002_000
    assert (device.allocated, device.reserved) == (8 * MIB, 40 * MIB)


@pytest.mark.parametrize(("at", "mib"), [("peak", 24), ("2.5ms", 8), ("3.5ms", 24), ("exit", 8)])
def test_it_can_end_at_any_moment(bare_node, at, mib):
    (device,) = export(bare_node, one_step(Job()).save(bare_node), "--at", at)
    assert device.allocated == mib * MIB


def test_small_tensors_are_one_block_and_the_reserved_bytes_stay_true(bare_node):
    job = Job()
    job.segment(20 * MIB, 0)
    job.segment(2 * MIB, 20 * MIB)
    job.segment(2 * MIB, 22 * MIB)
    job.resize("KIND_SMALL_TENSORS", 512)
    job.tensor("large", 4 * MIB, 0)
    job.resize("KIND_SMALL_TENSORS", 2 * MIB + 512)
    job.tensor("sampled", KIB, 20 * MIB)
    job.resize("KIND_SMALL_TENSORS", 3 * MIB)
    (device,) = export(bare_node, job.save(bare_node))
    assert sorted(named(device.tensors.values())) == [
        ("(tensors under 1 MiB)", 3 * MIB),
        ("large", 4 * MIB),
        ("sampled", KIB),
    ]
    assert BASE in device.tensors
    assert device.peak == 7 * MIB + KIB
    assert {reserved for _, reserved in device.totals} == {24 * MIB}


def test_rounding_is_part_of_its_tensors_block_where_that_is_known(bare_node):
    job = Job()
    job.segment(20 * MIB, 0)
    first = job.tensor("first", 2 * MIB - KIB, 0)
    job.resize("KIND_TENSOR_ROUNDING", KIB)
    job.tensor("second", 17 * MIB, 2 * MIB)
    job.resize("KIND_TENSOR_ROUNDING", MIB + KIB)
    job.free(first)
    job.resize("KIND_TENSOR_ROUNDING", MIB)
    (device,) = export(bare_node, job.save(bare_node))
    assert named(device.of("alloc")) == [("first", 2 * MIB), ("second", 18 * MIB)]
    (segment,) = pickle.loads((bare_node.folder / "snapshot.pickle").read_bytes())["segments"]
    assert (segment["address"], segment["blocks"][1]["requested_size"]) == (BASE, 17 * MIB)

    job.capture.frames.pop()  # The trailer.
    job.resize("KIND_TENSOR_ROUNDING", KIB)
    (device,) = export(bare_node, job.save(bare_node))
    held = sorted(named(device.tensors.values()))
    assert held == [("(rounded up by the allocator)", KIB), ("second", 17 * MIB)]
    assert device.reserved == 20 * MIB


@pytest.mark.parametrize("kind", ["KIND_VMM", "KIND_TORCH_CACHE"])
def test_tensors_in_unknown_segments_get_made_up_ones(bare_node, kind):
    job, chance, live, totals = Job(), random.Random(1), {}, []
    site = job.segment_site(kind) if kind == "KIND_VMM" else job.site(kind)
    job.allocate(site, 200 * MIB, 1 << 40)
    for slot in (chance.randrange(20) for _ in range(200)):
        if slot in live:
            job.free(live.pop(slot))
        else:
            live[slot] = job.tensor(f"f{slot}", chance.randint(1, 10) * MIB, slot * 10 * MIB)
        totals.append((sum(size for _, size, _ in live.values()), 200 * MIB))
    (device,) = export(bare_node, job.save(bare_node))
    assert device.totals == totals
    assert min(device.segments) >= MADE_UP


def test_after_a_gap_each_line_holds_what_it_did(bare_node):
    job = Job()
    segment = job.segment(100 * MIB, 0)
    kept = job.tensor("kept", 10 * MIB, 0)
    gone = [job.tensor("shrunk", 10 * MIB, offset * MIB) for offset in (10, 20, 30)]
    now = {kept[0]: 10 * MIB, gone[0][0]: 5 * MIB, job.tensor_site("new"): 35 * MIB}
    totals = [{"gpu": 1, "space": "SPACE_TENSOR", "bytes": 50 * MIB, "peak_bytes": 50 * MIB}]
    totals += [{"gpu": 1, "bytes": 100 * MIB, "peak_bytes": 100 * MIB}]
    now[segment[0]] = 100 * MIB
    columns = {"site": [*now], "bytes": [*now.values()], "peak_bytes": [*now.values()]}
    columns |= {"count": [1] * 4, "peak_count": [1] * 4}
    columns |= {"reclaimed_bytes": [0] * 4, "reclaimed_count": [0] * 4}
    accounts = [{**account, "peak_ns": ns(1)} for account in totals]
    job.seconds = 1
    job.process.report(1, snapshot={"time_ns": ns(1), "accounts": accounts, **columns})
    job.free(kept)
    job.tensor("later", MIB, 10 * MIB)
    (device,) = export(bare_node, job.save(bare_node))
    held = sorted(named(device.tensors.values()))
    assert held == [("later", MIB), ("new", 35 * MIB), ("shrunk", 5 * MIB)]
    assert (device.peak, device.reserved) == (50 * MIB, 100 * MIB)


def test_a_long_trace_keeps_the_peak_and_the_end(bare_node):
    job, n = Job(), 1000
    job.segment(100 * MIB, 0)
    job.tensor("weights", 10 * MIB, 0)
    churn = {"delta_ns": [0] * n, "op": [0, 1] * (n // 2), "bytes": [MIB] * n}
    churn |= {"site": [job.tensor_site("step")] * n}
    churn |= {"address_delta": [BASE + 10 * MIB] + [0] * (n - 1)}
    for batch in range(130):
        job.process.report(job.tick(), memory={"base_ns": ns(job.seconds), **churn})
        if batch == 1:
            job.free(job.tensor("spike", 80 * MIB, 20 * MIB))
    job.tensor("last", 2 * MIB, 20 * MIB)
    words = ["export", job.save(bare_node), "--format", "torch-snapshot", "-o", "out"]
    assert "130004 records of tensors" in bare_node.ctl(*words).stderr
    (events,) = pickle.loads((bare_node.folder / "out").read_bytes())["device_traces"]
    names = [name for name, _ in named(e for e in events if e["action"] == "alloc")]
    assert (names[0], names[1001], names[-1]) == ("weights", "spike", "last")
    assert 38_000 < len(names) < 39_000


def test_the_daemons_thinned_timeline_has_the_peak_and_what_is_held(node):
    peer = Connection.to(node.socket).introduce()
    peer.report(torch={"state": "TORCH_STATE_ON", "time_ns": time.monotonic_ns(), "is_exact": 1})
    peer.report(definition={"id": 2, "site": {"gpu": 1, "kind": "KIND_TENSOR"}})
    churn = [MIB, 2 * MIB, -MIB, -2 * MIB] * 500
    for sizes in ([7 * MIB], churn, [90 * MIB, -90 * MIB], *[churn] * 17, [2 * MIB]):
        n = len(sizes)
        batch = {"op": [int(size < 0) for size in sizes], "bytes": [abs(size) for size in sizes]}
        batch |= {"site": [2] * n, "delta_ns": [1] * n, "address_delta": [0] * n}
        peer.report(memory={"base_ns": time.monotonic_ns(), **batch})
    peer.report(measure={"id": 1})
    peer.expect("ack")
    peer.close()
    words = ["export", "--format", "torch-snapshot", "-o", "out"]
    assert "thinned" in node.ctl(*words).stderr
    (device,) = read_snapshot(node.folder / "out")
    assert (device.peak, device.allocated) == (97 * MIB, 9 * MIB)


def test_a_failure_that_reached_the_job_is_in_the_trace(bare_node):
    job = Job()
    job.tensor("kept", MIB, 0)
    gpus = [{"uuid": UUIDS[0], "total_bytes": 100 * MIB, "free_bytes": 3 * MIB}]
    job.capture.event(0, job.tick(), reading={"finished_ns": ns(job.seconds), "gpus": gpus})
    job.process.oom(job.tick(), job.segment_site(), 20 * MIB)
    assert export(bare_node, job.save(bare_node))[0].of("oom") == []
    job.capture.frames.pop()  # The trailer.
    failure = {"held": {"gpu": 1}, "time_ns": ns(job.seconds), "requested_bytes": 20 * MIB}
    job.process.report(job.seconds, torch_oom=failure)
    (oom,) = export(bare_node, job.save(bare_node))[0].of("oom")
    assert (oom["size"], oom["device_free"]) == (20 * MIB, 3 * MIB)


def test_each_gpu_has_its_trace_and_each_process_its_file(bare_node):
    first = Job()
    for gpu in (1, 2):
        first.segment(20 * MIB, gpu << 30, gpu=gpu)
        first.tensor(HOSTILE, gpu * MIB, gpu << 30, gpu=gpu)
    second = Job(first.capture, 4212)
    second.tensor("other", 5 * MIB, 0)
    second.segment(20 * MIB, 0, gpu=2)
    path = first.save(bare_node)
    assert "2 processes match" in refusal(bare_node, path)
    assert [device.allocated for device in export(bare_node, path, 4211)] == [MIB, 2 * MIB]
    (device,) = export(bare_node, path, 4211, "--gpu", 1)
    assert device.allocated == 2 * MIB
    assert "\\n\\x1b" in device.of("alloc")[0]["frames"][0]["name"]
    assert "has had no tensors on that GPU" in refusal(bare_node, path, 4212, "--gpu", 1)


def test_a_process_with_no_tensors_is_refused(bare_node):
    said = refusal(bare_node, solver(bare_node.folder / "solver.gpumem"))
    assert "nothing is known of process 4211's tensors" in said
    assert "process 4211 has had no tensors" in refusal(bare_node, Job().save(bare_node))


def test_sampled_tensors_have_their_peak_and_no_roles(bare_node):
    (device,) = export(bare_node, SAMPLED)
    peak = bare_node.query("stacks", SAMPLED, "--space", "tensor", "--at", "peak")
    assert device.peak == peak["bytes"]
    assert not any("category" in event for event in device.events)
