#!/usr/bin/env python3
"""Times `plot` and `export` on ten million events, and fails if a target is missed."""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(TESTS))

from plot_captures import MIB, Capture, ns  # noqa: E402

from daemon.wire import CAPTURE_MAGIC, MESSAGES, delimited, encode, frame, varint  # noqa: E402

TARGET_SECONDS, TARGET_MIB = 5, 300
N_STACKS, N_FRAMES, SNAPSHOT_SECONDS = 30_000, 36, 2
BATCH, N_SITES, N_PATTERNS = 2000, 400, 16
BATCH_SECONDS = BATCH * 10e-6
SPIKE = 64 * 1024 * MIB


def pattern(seed):
    """Pairs of a site and a signed size, in which all that is allocated is freed."""
    chance = random.Random(seed)
    blocks = [(chance.randrange(N_SITES), chance.randrange(1, 8 * MIB)) for _ in range(BATCH // 2)]
    frees = [(site, -size) for site, size in blocks]
    return [(*block, slot) for part in (blocks, frees) for slot, block in enumerate(part)]


def packed_columns(records, sites):
    slots = [0, *(slot + 1 for *_, slot in records)]
    steps = [(b - a) << 23 for a, b in itertools.pairwise(slots)]
    columns = {
        "delta_ns": [10_000] * BATCH,
        "op": [int(size < 0) for _, size, _ in records],
        "site": [sites[site] for site, *_ in records],
        "bytes": [abs(size) for _, size, _ in records],
        "address_delta": [step << 1 ^ step >> 63 for step in steps],
    }
    return b"".join(
        delimited(MESSAGES["MemoryBatch"][name][0], b"".join(map(varint, values)))
        for name, values in columns.items()
    )


def start_job(capture, kind):
    job = capture.process()
    if kind == "KIND_TENSOR":
        job.report(0, torch={"state": "TORCH_STATE_ON", "time_ns": ns(0), "is_exact": 1})
    return job


def write_wide_capture(path):
    """A tensor stays from each stack. No segment is known, which makes the largest export."""
    capture = Capture()
    job = start_job(capture, "KIND_TENSOR")
    chance = random.Random(0)
    for i in range(N_STACKS):
        stack = [f"f{chance.randrange(2000)}" for _ in range(N_FRAMES)]
        job.allocate(i / N_STACKS, job.site(stack=stack, kind="KIND_TENSOR"), MIB + 512 * i)
    job.exit(1)
    capture.save(path)


def write_capture(path, n_batches, kind="KIND_ALLOCATION"):
    capture = Capture()
    job = start_job(capture, kind)
    sites = [
        job.site(
            f"phase {i % 5}",
            f"part {i % 40}",
            label=f"view {i}",
            stack=[f"f{i}", "main"],
            kind=kind,
        )
        for i in range(N_SITES)
    ]
    bodies = [packed_columns(pattern(seed), sites) for seed in range(N_PATTERNS)]
    with path.open("wb") as file:
        file.write(CAPTURE_MAGIC)
        for i in range(n_batches):
            seconds = i * BATCH_SECONDS
            if i == n_batches // 5:
                job.free(seconds, job.allocate(seconds, job.site("spike", kind=kind), SPIKE))
            file.write(b"".join(capture.frames))
            body = encode("MemoryBatch", {"base_ns": ns(seconds)}) + bodies[i % N_PATTERNS]
            event = {"time_ns": ns(seconds), "process": job.key, "report": {"memory": body}}
            capture.frames = [frame(encode("Event", event))]
        job.exit(n_batches * BATCH_SECONDS)
        capture.event(0, trailer={})
        file.write(b"".join(capture.frames))


def keep_first_events(source, target, n_events):
    """In this format each push and pop of a region is an event too."""
    with source.open("rb") as whole, target.open("wb") as part:
        part.writelines(itertools.islice(whole, n_events + 2))
    source.unlink()


def measure(argv):
    """Returns its output, wall seconds, CPU seconds and peak resident MiB."""
    start = time.monotonic()
    process = subprocess.Popen(argv, stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{argv} failed")
    return output, time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=TESTS.parent / "build")
    parser.add_argument("--events", type=int, default=10_000_000)
    options = parser.parse_args()
    program = options.build.resolve() / "bin/gpumemctl"
    missed = False

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_capture(Path("run.gpumem"), options.events // BATCH)
        write_capture(Path("tensors.gpumem"), options.events // BATCH, "KIND_TENSOR")
        write_wide_capture(Path("wide.gpumem"))
        commands = [
            "plot -f run.gpumem",
            "plot -f run.gpumem -o plot.svg",
            "plot -f run.gpumem -o plot.png --by stack",
            "export -f run.gpumem --format mem-events -o run.mem_events",
            "plot -f cut.mem_events -o plot.svg",
            *(
                f"export -f run.gpumem --format {name} -o /dev/null"
                for name in ("timeline", "csv", "perfetto", "massif", "pprof", "folded")
            ),
            "export tensors.gpumem --format torch-snapshot -o /dev/null",
            "export wide.gpumem --format torch-snapshot -o /dev/null",
        ]
        print(
            f"{options.events:,} events at {N_SITES} sites; load average {os.getloadavg()[0]:.1f}"
        )
        print(f"{'wall s':>7} {'CPU s':>6} {'MiB':>4}  gpumemctl ...")
        for command in commands:
            if "cut.mem_events" in command:
                keep_first_events(Path("run.mem_events"), Path("cut.mem_events"), options.events)
            output, seconds, cpu_seconds, mib = measure([program, *command.split()])
            met = None
            if command.startswith("plot"):
                met = seconds < TARGET_SECONDS and mib < TARGET_MIB and "peak 64.0 GiB" in output
            elif "wide" in command:
                met = seconds < SNAPSHOT_SECONDS and mib < TARGET_MIB
            verdict = {None: "", True: "  (met)", False: "  (MISSED)"}[met]
            missed |= met is False
            print(f"{seconds:7.2f} {cpu_seconds:6.2f} {mib:4.0f}  {command}{verdict}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
