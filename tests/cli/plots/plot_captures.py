"""Writes captures event by event, with times that a test chooses."""

import itertools

from daemon.wire import CAPTURE_MAGIC, encode, frame
from harness import MIB

START_NS = 5_000_000_000
UUIDS = [f"GPU-{n:08x}-0000-0000-0000-000000000000" for n in (0xA, 0xB)]
# Markup, a formula, the separators of each format, terminal controls, and what XML forbids.
HOSTILE = '=1+1,"<script>&\\; #\n\x1b[31m\u202e\uffff é 7'


def ns(seconds):
    return START_NS + round(seconds * 1e9)


class Capture:
    def __init__(self, host="node1", total_bytes=80 * 1024 * MIB):
        self.frames = []
        self.seconds = 0
        self.keys = itertools.count(1)
        self.event(0, node={"format_version": 1, "host": host, "unix_ns": 1_800_000_000 * 10**9})
        gpus = [{"uuid": u, "index": i, "total_bytes": total_bytes} for i, u in enumerate(UUIDS)]
        self.event(0, reading={"started_ns": ns(0), "finished_ns": ns(0), "gpus": gpus})

    def event(self, key, seconds=0, **body):
        self.seconds = max(self.seconds, seconds)
        self.frames.append(
            frame(encode("Event", {"time_ns": ns(self.seconds), "process": key, **body}))
        )

    def process(self, command="app", pid=4211, seconds=0, rank=None):
        return Process(self, next(self.keys), command, pid, seconds, rank)

    def save(self, path):
        self.event(0, trailer={})
        path.write_bytes(CAPTURE_MAGIC + b"".join(self.frames))
        return path


class Process:
    def __init__(self, capture, key, command, pid, seconds, rank):
        self.capture, self.key = capture, key
        self.ids = {}
        self.addresses = itertools.count(0x7F0000000000, 1 << 32)
        capture.event(key, seconds, identity={"pid": pid, "command": command})
        ranked = {} if rank is None else {"has_rank": 1, "rank": rank}
        self.report(
            seconds, hello={"instance": key, "started_ns": ns(seconds), "run": "r", **ranked}
        )
        for uuid in UUIDS:
            self.define("gpu", {"uuid": uuid})
        self.report(seconds, status={"kernel_state": "KERNEL_STATE_ON"})

    def report(self, seconds, **body):
        self.capture.event(self.key, seconds, report=body)

    def define(self, kind, body):
        series = self.ids.setdefault(kind, {})
        if repr(body) not in series:
            series[repr(body)] = len(series) + 1
            self.report(0, definition={"id": len(series), kind: body})
        return series[repr(body)]

    def region(self, path):
        parent = 0
        for name in path:
            parent = self.define("region", {"parent": parent, "name": name})
        return parent

    def site(self, *region, label=None, stack=(), gpu=0, kind="KIND_ALLOCATION"):
        """The stack is the names of Python functions, innermost first, all at line 7 of app.py."""
        n = len(stack)
        frames = {
            "module": [0] * n,
            "address": [0] * n,
            "function": [self.define("text", name) for name in stack],
            "file": [self.define("text", "/src/app.py")] * n,
            "line": [7] * n,
        }
        site = {
            "gpu": 0 if kind == "KIND_PINNED" else gpu + 1,
            "kind": kind,
            "stack": self.define("stack", frames) if stack else 0,
            "region": self.region(region),
            "label": self.define("label", label) if label else 0,
        }
        return self.define("site", site)

    def record(self, seconds, op, site, size, address, **more):
        columns = {"op": [op], "site": [site], "bytes": [size], "address_delta": [address]}
        self.report(seconds, memory={"base_ns": ns(seconds), "delta_ns": [0], **columns, **more})
        return site, size, address

    def allocate(self, seconds, site, size):
        return self.record(seconds, 0, site, size, next(self.addresses))

    def free(self, seconds, block):
        self.record(seconds, 1, *block)

    def relabel(self, seconds, block, site):
        return self.record(seconds, 4, site, *block[1:], from_site=[block[0]])

    def span(self, start, end, *region, thread=77):
        times = {"start_ns": [ns(start)], "duration_ns": [ns(end) - ns(start)]}
        self.report(end, spans={"region": [self.region(region)], "thread": [thread], **times})

    def kernel(self, start, end, name, *region):
        work = {"gpu": 1, "name": self.define("text", name), "region": self.region(region)}
        batch = {f"{part}_{axis}": [2] for part in ("grid", "block") for axis in "xyz"}
        batch |= {"work": [self.define("work", work)], "stream": [7], "bytes": [0]}
        batch |= {"start_delta_ns": [0], "duration_ns": [ns(end) - ns(start)]}
        self.report(end, activity={"base_ns": ns(start), **batch})

    def oom(self, seconds, site, size):
        failure = {"time_ns": ns(seconds), "site": site, "requested_bytes": size, "n_failures": 1}
        self.report(seconds, oom=failure)

    def snapshot(self, seconds, now, peak, peak_seconds):
        """Ends a gap on GPU 0. now and peak map sites to the size of their one block."""
        sites = sorted({*now, *peak})
        account = {"gpu": 1, "bytes": sum(now.values()), "peak_bytes": sum(peak.values())}
        columns = {
            "site": sites,
            "bytes": [now.get(site, 0) for site in sites],
            "count": [int(site in now) for site in sites],
            "peak_bytes": [peak.get(site, 0) for site in sites],
            "peak_count": [int(site in peak) for site in sites],
            "reclaimed_bytes": [0] * len(sites),
            "reclaimed_count": [0] * len(sites),
        }
        accounts = [{**account, "peak_ns": ns(peak_seconds)}]
        self.report(seconds, snapshot={"time_ns": ns(seconds), "accounts": accounts, **columns})

    def exit(self, seconds):
        self.report(seconds, goodbye={"time_ns": ns(seconds)})
        self.capture.event(self.key, seconds, end={})


def solver(path):
    """Ten seconds. The peak is a 2 GiB spike of a microsecond at 6 s, on top of 768 MiB."""
    capture = Capture()
    job = capture.process("solver")
    job.allocate(1, job.site("setup", label="mesh", stack=["load", "main"]), 512 * MIB)
    job.span(0.5, 1.5, "setup")
    staging = job.allocate(2, job.site(kind="KIND_PINNED"), 32 * MIB)
    work = job.site("step", "assemble", label="matrix", stack=["assemble", "step", "main"])
    scratch = job.site("step", "solve", label="scratch", stack=["solve", "step", "main"])
    for start in (3, 5.5):
        block = job.allocate(start, work, 256 * MIB)
        job.kernel(start + 0.1, start + 0.3, "_Z4axpyIfEvPT_", "step", "assemble")
        job.span(start, start + 0.4, "step", "assemble")
        if start == 5.5:
            job.free(6.000001, job.allocate(6, scratch, 2048 * MIB))
        job.free(start + 1.5, block)
        job.span(start, start + 1.5, "step")
    job.oom(8, scratch, 100 * 1024 * MIB)
    job.free(9, staging)
    job.exit(10)
    return capture.save(path)


def interrupted(path):
    """Records are lost from 2 s to 6 s, and with them a peak of 900 MiB at 4 s."""
    capture = Capture()
    job = capture.process()
    a, b = job.site("a"), job.site("b")
    kept = job.allocate(1, a, 100 * MIB)
    job.allocate(2, b, 50 * MIB)
    job.snapshot(6, {a: 100 * MIB, b: 200 * MIB}, {a: 100 * MIB, b: 800 * MIB}, 4)
    job.free(7, kept)
    job.exit(8)
    return capture.save(path)


def ranks(path):
    """Three processes on GPU 0. The first ends at 4 s without freeing; the peak is at 3 s."""
    capture = Capture(total_bytes=1024 * MIB)
    jobs = [capture.process("train", 100 + rank, 0, rank) for rank in range(3)]
    jobs[0].allocate(1, jobs[0].site("model"), 400 * MIB)
    jobs[1].allocate(2, jobs[1].site("model"), 300 * MIB)
    jobs[2].allocate(3, jobs[2].site("data"), 200 * MIB)
    jobs[1].oom(3.5, jobs[1].site("model"), 250 * MIB)
    jobs[0].exit(4)
    jobs[1].allocate(5, jobs[1].site("model"), 250 * MIB)
    jobs[2].allocate(5, jobs[2].site("data", gpu=1), 10 * MIB)
    for job in jobs[1:]:
        job.exit(6)
    return capture.save(path)


def hostile(path):
    capture = Capture(host=HOSTILE)
    job = capture.process(HOSTILE)
    job.allocate(1, job.site(HOSTILE, label=HOSTILE, stack=[HOSTILE, "main"]), 3 * MIB)
    job.allocate(2, job.site("長い名前" * 20, stack=["main"]), MIB)
    job.kernel(2, 3, HOSTILE, HOSTILE)
    job.span(1, 3, HOSTILE)
    job.exit(4)
    return capture.save(path)
