"""Measures what a scrape costs the daemon, on four kinds of node and the simulated driver."""

import argparse
import contextlib
import io
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import SkipTest

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from real_prometheus import Prometheus
from scraping import Exporter, job_in, slurm_cgroup, staged_cgroups

from harness import MIB, Build, Node, wait_until

N_GPUS = 8
N_SCRAPES = 15
FLOOD_SECONDS = 5
N_FLOODERS = 4
INTERVAL_SECONDS = 30
PROMETHEUS_SECONDS = 120
GZIP = {"Accept-Encoding": "gzip"}


@contextlib.contextmanager
def fresh_exporter():
    node = Node(Build(), "sim")
    try:
        node.env["GMD_SIM_GPUS"] = str(N_GPUS)
        config = "nvml_interval = 1s\n"
        yield Exporter(node, config, "--state-dir", "state", env=staged_cgroups(node))
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            node.close()


def start_jobs(exporter, n_jobs, n_ranks):
    for i in range(n_jobs * n_ranks):
        cgroup = slurm_cgroup(1234567 + i // n_ranks)
        job = job_in(exporter.node, cgroup, i % N_GPUS, env={"RANK": i % n_ranks})
        job.call("alloc", (500 + i) * MIB + i)

    def has_settled():
        page = exporter.scrape()
        n_matched = len(page.select("gpumem_process_breakdown_bytes", kind="unexplained"))
        return page.value("gpumemd_nvml_up") and n_matched == n_jobs * n_ranks

    wait_until(has_settled, "every breakdown")


def start_many_processes(exporter):
    argv = [exporter.node.build.testbin / "gpumemd-load", "memory", "1000", "10", "0", "0"]
    generator = exporter.node.spawn(argv, traced=False)
    assert generator.read_line(timeout=600) == "applied", generator.log


def cpu_seconds(exporter):
    """Of the loop, and of all threads."""
    tasks = Path(f"/proc/{exporter.daemon.pid}/task").iterdir()
    spent = {task.name: int((task / "schedstat").read_text().split()[0]) / 1e9 for task in tasks}
    return spent[str(exporter.daemon.pid)], sum(spent.values())


def cost_of(exporter, action):
    before = cpu_seconds(exporter)
    result = action()
    return result, *(b - a for a, b in zip(before, cpu_seconds(exporter), strict=True))


def measure_page(name, exporter):
    costs = []
    for _ in range(N_SCRAPES):
        time.sleep(1.01)  # Or the last page might be used again.
        costs.append(cost_of(exporter, lambda: len(exporter.request(headers=GZIP)[1])))
    packed_bytes, loop, whole = map(statistics.median, zip(*costs, strict=True))
    page = exporter.scrape()
    print(
        f"{name}: {len(page.samples)} series, {len(page.text) / 1024:.0f} KiB, "
        f"{packed_bytes / 1024:.1f} KiB with gzip; {whole * 1e3:.2f} ms of CPU, "
        f"{loop * 1e3:.2f} ms of it in the loop",
        flush=True,
    )


def measure_flood(exporter):
    deadline = time.monotonic() + FLOOD_SECONDS

    def scrape_until_deadline(_):
        n_scrapes = 0
        while time.monotonic() < deadline:
            n_scrapes += exporter.request(headers=GZIP)[0].status == 200
        return n_scrapes

    with ThreadPoolExecutor(N_FLOODERS) as pool:
        n_scrapes, loop, whole = cost_of(
            exporter, lambda: sum(pool.map(scrape_until_deadline, range(N_FLOODERS)))
        )
    print(
        f"  scraped {n_scrapes / FLOOD_SECONDS:.0f} times a second: "
        f"{whole / FLOOD_SECONDS:.1%} of a core, {loop / FLOOD_SECONDS:.1%} in the loop",
        flush=True,
    )


def measure_prometheus(exporter, n_nodes):
    target = "{}:{}".format(*exporter.address)
    targets = {f"node{i:04}": target for i in range(n_nodes)}
    prometheus = Prometheus(exporter.node, targets, f"{INTERVAL_SECONDS}s")
    time.sleep(2 * INTERVAL_SECONDS)  # The first round also makes the series.
    before = prometheus.own_metrics()
    time.sleep(PROMETHEUS_SECONDS)
    after = prometheus.own_metrics()
    prometheus.gives("sum(up)", None, {None: n_nodes})

    def rate(name):
        return (after[name] - before[name]) / PROMETHEUS_SECONDS

    samples = rate('prometheus_tsdb_head_samples_appended_total{type="float"}')
    print(
        f"  Prometheus on {n_nodes} such nodes: {after['prometheus_tsdb_head_series']:.0f} series, "
        f"{samples:.0f} samples a second, {rate('process_cpu_seconds_total'):.1%} of a core, "
        f"{after['process_resident_memory_bytes'] / MIB:.0f} MiB resident",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser("scripts/bench scrape", description=__doc__)
    add = parser.add_argument
    add("--build", required=True, help=argparse.SUPPRESS)
    add("--nodes", type=int, default=0, metavar="N",
        help="also have Prometheus, with the shipped rules, scrape the node of one job "
        "under N names, for three minutes")  # fmt: skip
    options = parser.parse_args()
    if options.nodes < 0:
        parser.error("--nodes must not be negative")
    os.environ["GMD_BUILD_DIR"] = options.build

    print(f"{N_GPUS} simulated GPUs; load average {os.getloadavg()[0]:.1f}, {os.cpu_count()} CPUs")
    with fresh_exporter() as exporter:
        start_jobs(exporter, 0, 0)
        measure_page("no job", exporter)
        start_jobs(exporter, 1, 8)
        measure_page("one job of 8 ranks", exporter)
        if options.nodes:
            measure_prometheus(exporter, options.nodes)
    with fresh_exporter() as exporter:
        start_jobs(exporter, 64, 1)
        measure_page("64 jobs of one process", exporter)
    with fresh_exporter() as exporter:
        start_many_processes(exporter)
        measure_page("1,000 processes, cut to the bounds", exporter)
        measure_flood(exporter)


if __name__ == "__main__":
    try:
        main()
    except SkipTest as missing:
        sys.exit(f"scripts/bench: --nodes {missing}")
