#!/usr/bin/env python3
"""Times every command and export, live and from a capture, and fails if a target is missed.

The jobs run on the simulated driver. CPU time is the client's and the daemon's together, and MiB is
the client's peak resident memory.
"""

import argparse
import contextlib
import ctypes
import fcntl
import io
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))

from cli.captures.long_captures import serving, write_large  # noqa: E402
from harness import Build, Node  # noqa: E402

INPUTS = {"small": ("stacks", 20), "wide": ("stacks", 30_000), "long": ("churn", 2_000_000)}
NEIGHBOUR_RATE = 300_000
N_RANKS = 20
# Seconds and MiB, on the wide input.
QUICK, EXPORT = (0.3, 100), (2, 300)
LARGE_BYTES, LARGE = 1 << 30, (1, 100)
FORMATS = ("timeline", "csv", "mem-events", "perfetto", "massif", "pprof", "folded")

# WHO is the PID or the capture, and ALL is nothing or the capture.
ANYWHERE = {
    "ps ALL": None,
    "jobs ALL": None,
    "devices ALL": None,
    "show WHO": None,
    "kernels WHO": None,
    "ooms WHO": None,
    "timeline WHO": None,
    "plot WHO": None,
    "plot WHO --by stack -o out.svg": None,
    "stacks WHO": QUICK,
    "stacks WHO --at peak --top 1 --json": QUICK,
    "stacks WHO --at peak --by library": QUICK,
    "stacks WHO --at peak --json": QUICK,
    "leaks WHO": QUICK,
    "leaks WHO --suppressions rules.supp": QUICK,
    "diff WHO --from 1s --to peak": QUICK,
    "report WHO -o out.html": EXPORT,
    **{f"export WHO --format {name} -o /dev/null": EXPORT for name in FORMATS},
}
LIVE = {**ANYWHERE, "history": None, "limit": None, "doctor": None, "env": None, "top": QUICK}
OFFLINE = {**ANYWHERE, "diff job.gpumem job.gpumem": QUICK}
OF_A_JOB = dict.fromkeys(
    f"{command} --job run:ranks"
    for command in (
        "ps",
        "plot",
        "plot --by stack",
        "report -o out.html",
        "export --format perfetto -o /dev/null",
    )
)


@contextlib.contextmanager
def fresh_node(config=""):
    node = Node(Build(), "sim")
    try:
        node.start_daemon("--state-dir", node.folder / "history", config=config)
        (node.folder / "rules.supp").write_text("function:other*\nfile:lib/*.c\nleak:third\n")
        yield node
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            node.close()


def daemon_seconds(node):
    """Of all its threads, also those that have ended."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(node.daemon.pid, ctypes.byref(clock)):
        raise OSError(error, "cannot read the daemon's CPU time")
    return time.clock_gettime(clock.value)


def daemon_mib(node):
    status = Path(f"/proc/{node.daemon.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def open_details(terminal):
    """Has `top` show the first process's overview, then its stacks, and quit."""
    for awaited, keys in ((b"bench-com", b"\r"), (b"branch_", b"2"), (b"branch_", b"q")):
        seen = b""
        deadline = time.monotonic() + 60
        while awaited not in seen and time.monotonic() < deadline:
            if select.select([terminal], [], [], 1)[0]:
                seen += os.read(terminal, 65536)
        os.write(terminal, keys)
        if awaited not in seen:
            os.write(terminal, b"qq")
            return False
    return True


def measure(node, words):
    """Returns wall seconds, CPU seconds, peak MiB, and why it failed or else None."""
    terminal, stream = pty.openpty() if words == ["top"] else (None, subprocess.DEVNULL)
    if terminal:
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 100, 160, 0, 0))
    errors = node.folder / "errors"
    start, daemon_start = time.monotonic(), daemon_seconds(node)
    with errors.open("w") as stderr:
        process = subprocess.Popen(
            [node.build.gpumemctl, *words],
            stdin=stream,
            stdout=stream,
            stderr=stderr,
            cwd=node.folder,
            env=node.environment({"TERM": "xterm"}),
        )
    problem = "no stacks were shown" if terminal and not open_details(terminal) else None
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.monotonic() - start
    if terminal:
        os.close(terminal)
        os.close(stream)
    # What the doctor finds depends on the machine.
    if process.returncode and words != ["doctor"]:
        problem = errors.read_text().strip()[:100] or f"status {process.returncode}"
    cpu_seconds = usage.ru_utime + usage.ru_stime + daemon_seconds(node) - daemon_start
    return seconds, cpu_seconds, usage.ru_maxrss / 1024, problem


def expand(command, pid):
    who, everyone = (str(pid), "") if pid else ("-f job.gpumem", "-f job.gpumem")
    return command.replace("WHO", who).replace("ALL", everyone).split()


def row(node, options, words, target):
    """Prints the command's figures, and returns false if it failed or missed its target."""
    if not re.search(options.only, " ".join(words)):
        return True
    seconds, cpu_seconds, mib, problem = measure(node, words)
    met = not target or ((cpu_seconds if options.cpu else seconds) < target[0] and mib < target[1])
    verdict = f"  ({'met' if met else 'MISSED'}: {target[0]} s, {target[1]} MiB)" if target else ""
    if problem:
        verdict = f"  (FAILED: {problem})"
    print(f"{seconds:7.2f} {cpu_seconds:6.2f} {mib:5.0f}  {' '.join(words)}{verdict}", flush=True)
    return met and not problem


def table(node, options, title, commands, pid, has_targets):
    print(f"\n{title}\n{'wall s':>7} {'CPU s':>6} {'MiB':>5}  gpumemctl ...")
    rows = [(expand(text, pid), has_targets and target) for text, target in commands.items()]
    return [row(node, options, words, target) for words, target in rows]


@contextlib.contextmanager
def neighbour(node, options, results):
    """Has another job make records meanwhile, and adds to results whether it lost none."""
    job = node.spawn([options.job, "rate", str(NEIGHBOUR_RATE)])
    other = int(job.read_line())
    start = time.monotonic()
    yield
    time.sleep(1)  # So that its rate shows, however few the commands were.
    seconds = time.monotonic() - start
    job.finish()
    records = node.query("show", other)["records"]["memory"]
    made, dropped = records["made"], records["dropped"]
    kept_pace = made / seconds > 0.9 * NEIGHBOUR_RATE
    met = kept_pace and dropped == 0 and records["received"] == made
    print(
        f"another job meanwhile: {made / seconds:,.0f} records a second, {dropped:,} lost"
        f"  ({'met' if met else 'MISSED'}: none at {NEIGHBOUR_RATE:,})"
    )
    results.append(met)


def bench_input(options, name):
    kind, n = INPUTS[name]
    is_wide = name == "wide"
    with fresh_node() as node:
        argv = [node.build.gpumemctl, "run", "-o", "job.gpumem", "--", options.job, kind, str(n)]
        run = node.spawn(argv, traced=False)
        pid = int(run.read_line(timeout=600))
        node.ctl("show", pid)  # Waits for its records and symbols.
        title = f"{name} ({kind} {n:,})"
        results = table(node, options, f"{title}, live", LIVE, pid, is_wide)
        if is_wide:
            with neighbour(node, options, results):
                for command, target in ANYWHERE.items():
                    if target and re.search(options.only, command):
                        measure(node, expand(command, pid))
        print(f"the daemon's peak: {daemon_mib(node):.0f} MiB")
        results.append(run.finish(timeout=600) == 0)
        mib = (node.folder / "job.gpumem").stat().st_size / 2**20
        title = f"{title}, from a capture of {mib:.1f} MiB"
        return all(results + table(node, options, title, OFFLINE, None, is_wide))


def bench_ranks(options, name):
    """One job of many wide processes. As "quota", the daemon has too little room for its stacks."""
    config = "max_user_model_bytes = 128MiB" if name == "quota" else ""
    with fresh_node(config) as node:
        argv = [options.job, *map(str, INPUTS["wide"])]
        ranks = []
        for _ in range(N_RANKS):
            ranks.append(node.spawn(argv, env={"GPUMEM_RUN": "ranks"}))
            node.ctl("show", ranks[-1].read_line(timeout=600))
        results = []
        with neighbour(node, options, results):
            title = f"{name} ({N_RANKS} wide processes), live"
            results += table(node, options, title, OF_A_JOB, None, False)
        for rank in ranks:
            rank.finish()

        rows = node.query("ps", "--all", "--job", "run:ranks")["processes"]
        peak_bytes = sum(512 * (1 + i % 97) for i in range(1, INPUTS["wide"][1] + 1))
        n_exact = sum(
            row["complete"]
            and row["exit_status"] == 0
            and row["gpus"][0]["peak_allocated_bytes"] == peak_bytes
            for row in rows
        )
        n_reduced = sum(bool(row.get("lost_detail")) for row in rows)
        print(
            f"{n_exact} have their exact peak and exit status, and {n_reduced} lost detail"
            f"  ({'met' if n_exact == N_RANKS else 'MISSED'}: all {N_RANKS} exact)"
        )
        print(f"the daemon's peak: {daemon_mib(node):.0f} MiB")
        return all(results) and n_exact == N_RANKS


def bench_large(options, _):
    """Captures of 1 GiB with no summary, as after a crash, and then as `record` leaves them."""
    commands = {"ps ALL": LARGE, "show WHO": LARGE}
    results = []
    for records in ("kernel", "memory"):
        with fresh_node() as node:
            path = node.folder / "job.gpumem"
            n = write_large(path, LARGE_BYTES, records)
            title = f"large ({n:,} {records} records)"
            results += table(node, options, f"{title}, no summary", commands, None, True)

            source = path.rename(node.folder / "source.gpumem")
            with serving(node.folder / "large.sock", source) as socket:
                words = f"record --socket {socket} --job r -o job.gpumem --max-size 2G".split()
                seconds, cpu_seconds, mib, problem = measure(node, words)
            print(f"recorded in {seconds:.1f} s, {cpu_seconds:.1f} CPU s, {mib:.0f} MiB")
            results.append(not problem)
            results += table(node, options, f"{title}, recorded", commands, None, True)
    return all(results)


BENCHMARKS = {
    **dict.fromkeys(INPUTS, bench_input),
    "ranks": bench_ranks,
    "quota": bench_ranks,
    "large": bench_large,
}


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench commands", description=__doc__)
    parser.add_argument("inputs", nargs="*", help=f"of {', '.join(BENCHMARKS)}; default: all")
    parser.add_argument("--build", type=Path, default=TESTS.parent / "build")
    parser.add_argument("--only", default="", metavar="REGEX", help="the commands that match")
    parser.add_argument("--cpu", action="store_true", help="judge CPU time, for a busy machine")
    options = parser.parse_args()
    if unknown := set(options.inputs) - set(BENCHMARKS):
        parser.error(f"there is no input named {', '.join(sorted(unknown))}")
    os.environ.setdefault("GMD_BUILD_DIR", str(options.build))
    options.job = options.build.resolve() / "testbin/bench-commands-job"

    print(f"load average {os.getloadavg()[0]:.1f}")
    results = [BENCHMARKS[name](options, name) for name in options.inputs or BENCHMARKS]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
