#!/usr/bin/env python3
"""Measures gpumemd under the load generator, with the simulated NVML, and prints a table.

Throughput is records for each second of the daemon's own CPU time, all threads counted.
"""

import argparse
import contextlib
import io
import os
import re
import statistics
import sys
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(TESTS), str(TESTS / "daemon")]

from wire import Connection  # noqa: E402

from harness import Build, Node  # noqa: E402


@contextlib.contextmanager
def fresh_node():
    node = Node(Build(), "sim")
    try:
        # The default, which the harness would shorten.
        node.start_daemon(config="nvml_interval = 1s")
        Connection.to(node.socket).query("devices")
        yield node
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            node.close()


def cpu_seconds(node):
    tasks = Path(f"/proc/{node.daemon.pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def peak_mib(node):
    status = Path(f"/proc/{node.daemon.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def apply_load(node, kind, processes, live, records, rate=0, job_size=0):
    """Returns the daemon's CPU seconds, once it has applied everything."""
    before = cpu_seconds(node)
    numbers = (processes, live, records, rate, job_size)
    argv = [node.build.testbin / "gpumemd-load", kind, *map(str, numbers)]
    generator = node.spawn(argv, traced=False)
    assert generator.read_line(timeout=600) == "applied", generator.log
    return cpu_seconds(node) - before


def row(what, figure, target="", met=None):
    verdict = {None: "", True: "met", False: "MISSED"}[met]
    print(f"{what:<58} {figure:<30} {target:<12} {verdict}".rstrip(), flush=True)


def percentiles_ms(action, n):
    times = []
    for _ in range(n):
        start = time.perf_counter()
        action()
        times.append((time.perf_counter() - start) * 1000)
        time.sleep(0.005)
    return statistics.median(times), statistics.quantiles(times, n=100, method="inclusive")[98]


def ingest(scale):
    n = int(20e6 * scale)
    for kind in ("memory", "activity"):
        with fresh_node() as node:
            rate = n / apply_load(node, kind, 4, 1000, n // 4) / 1e6
            rows = Connection.to(node.socket).query("ps")["processes"]
            assert [process["complete"] for process in rows] == [True] * 4
        row(f"ingest on one core, {kind} records", f"{rate:.1f} M/s", ">= 3 M/s", rate >= 3)


def many_processes(scale, job_size=0):
    with fresh_node() as node:
        apply_load(node, "footprint", 1000, 1000, int(20000 * scale), 1000, job_size)
        asker = Connection.to(node.socket)
        assert len(asker.query("ps")["processes"]) == 1000

        def ps():
            asker.ask("ps")
            asker.chunks()

        median, p99 = percentiles_ms(ps, int(500 * scale))
        size = peak_mib(node)
    what = f"in jobs of {job_size:,}" if job_size else "1 M live allocations"
    row(f"1,000 processes, {what}: memory", f"{size:.0f} MiB", "< 200 MiB", size < 200)
    figure = f"p99 {p99:.1f} ms, median {median:.1f} ms"
    row("  ps while ingesting 1 M records/s", figure, "< 20 ms", p99 < 20)


def jobs(scale):
    n = int(20e6 * scale)
    with fresh_node() as node:
        rate = n / apply_load(node, "memory", 4, 1000, n // 4, job_size=4) / 1e6
        assert [job["n_processes"] for job in node.query("jobs")["jobs"]] == [4]
    row("ingest on one core, memory records of one job", f"{rate:.1f} M/s", ">= 3 M/s", rate >= 3)
    for job_size in (8, 1000):
        many_processes(scale, job_size)


def growth(scale):
    n = int(2e6 * scale)
    for what, live, records in (("live allocations", n, 0), ("run time", 0, n)):
        results = []
        for factor in (1, 10):
            with fresh_node() as node:
                seconds = apply_load(node, "memory", 1, live * factor, records * factor)
                results.append((seconds, peak_mib(node)))
        (short, small), (long, large) = results
        ratio = long / short
        row(f"ten times the {what}: CPU", f"{ratio:.1f} x", "about 10 x", ratio < 12)
        row("  memory", f"{small:.1f} -> {large:.1f} MiB", "flat", large < small + 1)


def measure(scale):
    with fresh_node() as node:
        injector = Connection.to(node.socket).introduce()

        def round_trip():
            injector.report(measure={"id": 1, "gpu": 1})
            injector.expect("ack")

        median, p99 = percentiles_ms(round_trip, int(500 * scale))
    row("Measure to Ack, through a fresh NVML pass", f"p99 {p99:.2f} ms, median {median:.2f} ms")


def idle(scale):
    for what, processes in (("no client", 0), ("8 quiet processes", 8)):
        with fresh_node() as node:
            apply_load(node, "memory", processes, 10, 0)
            before = cpu_seconds(node)
            time.sleep(20 * scale)
            percent = (cpu_seconds(node) - before) / (20 * scale) * 100
        row(f"idle, {what}", f"{percent:.3f}% of a core", "< 0.1%", percent < 0.1)


def main():
    benchmarks = {
        bench.__name__: bench for bench in (ingest, many_processes, jobs, growth, measure, idle)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", help="the build folder (default: build)")
    parser.add_argument("--quick", action="store_true", help="a quarter of the work, more noise")
    parser.add_argument("--only", action="append", choices=benchmarks)
    arguments = parser.parse_args()
    if arguments.build:
        os.environ["GMD_BUILD_DIR"] = arguments.build
    for name in arguments.only or benchmarks:
        benchmarks[name](0.25 if arguments.quick else 1)


if __name__ == "__main__":
    main()
