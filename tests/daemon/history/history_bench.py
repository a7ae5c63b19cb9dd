"""Measures queries on a history of a million rows, and what a flood of processes costs.

Each query is timed from the start of gpumemctl to its end, with the file in the page cache. Beside
that stands the CPU time of gpumemctl and the daemon together, which other load changes less.
"""

import argparse
import contextlib
import io
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))

from history_node import HistoryNode, run_programs

from harness import GIB, MIB, Build, Node, wait_until
from load.bench import cpu_seconds

TARGET_MS = 200
STEP_NS = 2 * 10**9
FLOODER = 1000
N_ROUNDS = 9


def fill(history, n_rows):
    """The oldest row is a real process. Half of the rest are one run's, in one job of one user."""
    job = history.start().node.job(env={"GPUMEM_RUN": "real"})
    job.call("leak", 100 * MIB)
    job.fails("leak", 900 * GIB)
    job.finish()
    history.ask()
    history.stop()
    history.multiply(
        n_rows,
        uid=lambda i: FLOODER if i % 2 else FLOODER + 1 + i // 8 % 200,
        job=lambda i: "flood" if i % 2 else str(i // 8),
        run=lambda i: "sweep" if i % 2 else f"run-{i // 8}",
        step_ns=STEP_NS,
    )
    history.sql("UPDATE ended SET end_ns = end_ns - ? WHERE job_name = 'real'", n_rows * STEP_NS)


def time_ms(node, question):
    argv = [node.build.gpumemctl, *question.split()]
    began = time.perf_counter()
    result = subprocess.run(argv, env=node.environment(), capture_output=True, text=True)
    elapsed = time.perf_counter() - began
    if result.returncode != 0 and "the history has none" not in result.stderr:
        sys.exit(f"{question}: {result.stderr}")
    return elapsed * 1000


def cpu_ms(node):
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (cpu_seconds(node) + children.ru_utime + children.ru_stime) * 1000


def time_queries(node):
    questions = [
        "history",
        "history --since 2h",
        "history --until 3d --top 1000",
        f"history --user {FLOODER}",
        f"history --user {FLOODER + 7} --since 20d",
        "history --user 5",
        "history --job slurm:1234",
        "history --job flood",
        "history --job flood --user 5",
        "history --job run-1234",
        "history --job sweep",
        "history --job sweep --user 5",
        f"history --job sweep --user {FLOODER}",
        "history 4211",
        "show --job real",
        "stacks --id 1 --at peak",
        "plot --job real",
        "ooms",
        f"ooms --user {FLOODER}",
        "ooms --job flood",
        "ooms --job sweep",
        "show --rank 8",
        "show --job flood --rank 2",
        "show --job sweep --rank 2",
    ]
    worst = 0
    print(f"{'milliseconds':<32}{'median':>8}{'most':>8}{'CPU':>8}")
    for question in questions:
        before = cpu_ms(node)
        times = [time_ms(node, question) for _ in range(N_ROUNDS)]
        cpu = (cpu_ms(node) - before) / N_ROUNDS
        worst = max(worst, *times)
        print(f"{question:<32}{statistics.median(times):8.1f}{max(times):8.1f}{cpu:8.1f}")
    print(f"target: under {TARGET_MS} ms;", "met" if worst < TARGET_MS else "MISSED")


def time_flood(history, count):
    began = time.perf_counter()
    run_programs(history.connect, [1], count + 1)
    wait_until(lambda: history.status()["n_written"] >= count)
    rate = count / (time.perf_counter() - began)
    lost = history.status()["n_dropped"]
    print(f"{count} short processes from one client: {rate:.0f} a second, {lost} lost")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", help="the build folder (default: build)")
    parser.add_argument("--rows", type=int, default=1_000_000, help="each takes 1.7 KiB of /tmp")
    arguments = parser.parse_args()
    if arguments.build:
        os.environ["GMD_BUILD_DIR"] = arguments.build

    node = Node(Build(), "sim")
    try:
        history = HistoryNode(node)
        fill(history, arguments.rows)
        history.start("keep_history = 1000d\nmax_history_bytes = 1T")
        ((n_rows,),) = history.sql("SELECT count(*) FROM ended")
        print(f"{n_rows} rows in {history.file.stat().st_size / MIB:.0f} MiB")
        time_queries(node)
        time_flood(history, 3000)
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            node.close()


if __name__ == "__main__":
    main()
