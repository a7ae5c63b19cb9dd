"""Measures the throughput of jobs under compute limits, as a share of a run with no tool."""

import importlib.util
import json
import os
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from compare import new_parser, tool
from session import clean_environment
from workers import TIMEOUT_SECONDS, BenchError, Daemon, Variant, Worker

WORKER = Path(__file__).resolve().with_name("share_worker.py")
KERNELS = ["short", "long", "graph"]
TRAINING = ["train", "train-launch-bound"]
ALONE = (25, 50, 75)
PAIR = (30, 60)
UNLIMITED = 100
TOLERANCE_POINTS = 3
START_SECONDS = 20
SAVED_SECONDS = 0.07
MEETING_SECONDS = 0.8  # Two jobs pay for each other's time slices until a burst has begun late.

EPILOG = """\
workloads (all but the last by default):
  short, long            kernels of 20 us and of 2 ms, which do a fixed amount of arithmetic
  graph                  replays of a graph of 200 short kernels
  train                  a GPU-bound PyTorch transformer
  train-launch-bound     one so small that the GPU mostly waits for Python

In another tool's prefix, {percent} stands for the limit and {folder} for the job's own folder:
  scripts/bench shares --tool 'other=LD_PRELOAD=/opt/libother.so OTHER_LIMIT={percent}'
"""


def parse_options():
    parser = new_parser("scripts/bench shares", __doc__, EPILOG, "WORKLOAD")
    add = parser.add_argument
    add("--seconds", type=float, default=4.0, help="for a figure at a limit of 50")
    add("--tool", type=tool, action="append", default=[], metavar="NAME=PREFIX",
        help="one more tool: VARIABLE=VALUE words, a command prefix, or both")  # fmt: skip
    add("--keep", type=Path, metavar="FOLDER",
        help="put the samples, the jobs' output and their kernel times there")  # fmt: skip
    add("--simulate", action="store_true", help="use the simulated driver, to test the benchmark")
    options = parser.parse_args()

    options.build = options.build.resolve()
    has_torch = importlib.util.find_spec("torch") and not options.simulate
    if not options.names and not has_torch:
        print("train is left out, as it needs PyTorch and a GPU", file=sys.stderr)
    options.names = options.names or KERNELS + (TRAINING[:1] if has_torch else [])
    if unknown := set(options.names) - {*KERNELS, *TRAINING}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if not has_torch and set(options.names) & set(TRAINING):
        parser.error("training needs PyTorch and a GPU")
    if not 0.001 <= options.seconds <= 30:
        parser.error("--seconds must be from 0.001 to 30")
    names = ["none", "gpumem", *(variant.name for variant in options.tool)]
    if len(set(names)) < len(names):
        parser.error("two tools have the same name")
    return options


def together(workers, name, number, patience_seconds):
    for worker in workers:
        worker.connection.settimeout(patience_seconds)
    pool = ThreadPoolExecutor(len(workers))
    try:
        return list(pool.map(lambda worker: worker.ask(name, number), workers))
    finally:
        pool.shutdown(wait=False)


def prepare(names, workers):
    for name in names:
        together(workers.values(), name, 0, TIMEOUT_SECONDS)


def misses(shares):
    return [
        percent for percent in ALONE + PAIR if abs(shares[percent] - percent) > TOLERANCE_POINTS
    ]


def span_factor(percent):
    """A span that cuts a pause in two is off by up to 40 ms of the share, so by more at 75."""
    return max(percent / 50, 0.6) if percent < UNLIMITED else 0.6


class Session:
    def __init__(self, options, folder, stack):
        self.options = options
        self.folder = folder
        self.stack = stack
        self.cpus = os.sched_getaffinity(0)
        self.env = clean_environment(options, folder)
        self.daemon = stack.enter_context(
            closing(Daemon(options.build, folder, self.env, self.cpus))
        )
        self.env["GPUMEM_SOCKET"] = self.daemon.socket
        self.rounds = 0
        self.unthrottled = {}
        self.failed = set()

    def spawn(self, variant, kind, percents):
        """One process for each limit, as not every tool can change it later."""
        command = [sys.executable, WORKER, self.options.build / "testbin/libbench-shares.so", kind]
        workers = {}
        for percent in percents:
            folder = Path(tempfile.mkdtemp(dir=self.folder))
            prefix = tuple(
                word.replace("{percent}", str(percent)).replace("{folder}", str(folder))
                for word in variant.prefix
            )
            own = Variant(f"{variant.name}-{percent}", prefix=prefix)
            workers[percent] = Worker(own, command, folder, self.env, self.cpus)
            self.stack.callback(workers[percent].close)
        return workers

    def start(self, tool_name, workers):
        for worker in workers:
            worker.wait_ready()
        # In turn, as another tool may find its own PID by watching NVML's list of processes.
        for turn in [workers] if tool_name == "gpumem" else [[worker] for worker in workers]:
            self.rounds = together(turn, "start", self.rounds, START_SECONDS)[0]["rounds"]

    def keep(self, file_name, text, mode="a"):
        if self.options.keep:
            self.options.keep.mkdir(parents=True, exist_ok=True)
            with (self.options.keep / file_name).open(mode) as file:
                file.write(text)

    def rates(self, name, workers, percent):
        seconds = self.options.seconds * span_factor(percent)
        # A share that was saved while idle lasts the longer, the higher the limit is.
        saved_seconds = SAVED_SECONDS / (1 - percent / 100) if percent < UNLIMITED else 0
        settling_seconds = MEETING_SECONDS if len(workers) > 1 else saved_seconds
        warm_up_seconds = max(self.options.seconds / 4, settling_seconds)
        together(workers, "warm-up", round(1000 * warm_up_seconds), START_SECONDS)
        answers = together(workers, name, round(seconds * 1000), 3 * seconds + 5)
        for worker, answer in zip(workers, answers, strict=True):
            sample = {"job": worker.variant.name, "workload": name, **answer}
            self.keep("samples.jsonl", json.dumps(sample) + "\n")
            log = worker.log_path.read_text(errors="replace")
            self.keep(f"{worker.variant.name}-{worker.pid}.log", log, "w")
        return [answer["per_second"] for answer in answers]

    def shares(self, name, workers, reference):
        """Returns the throughput at each limit, in percent of the reference's."""
        if name not in self.unthrottled:
            [self.unthrottled[name]] = self.rates(name, [reference], UNLIMITED)
        rates = {}
        for percents in [*((p,) for p in workers if p not in PAIR), PAIR]:
            measured = self.rates(name, [workers[percent] for percent in percents], max(percents))
            rates.update(zip(percents, measured, strict=True))
        return {percent: 100 * rate / self.unthrottled[name] for percent, rate in rates.items()}

    def measure(self, tool_name, names, workers, reference):
        """Prints each row when it has it, since a tool may stall in the next."""
        for name in names:
            shares = self.shares(name, workers, reference)
            cells = (f"{shares[p]:.1f}" if p in shares else "-" for p in (UNLIMITED, *ALONE, *PAIR))
            missed = ", ".join(map(str, misses(shares)))
            print_row(tool_name, name, f"{self.unthrottled[name]:.1f}", *cells,
                      verdict=f"MISSED at {missed}" if missed else "met")  # fmt: skip
        if tool_name == "gpumem" and self.options.keep:
            for worker in workers.values():
                kernels = self.daemon.ask("kernels", worker.pid)["kernels"][:8]
                line = {"job": worker.variant.name, "kernels": kernels}
                self.keep("kernels.jsonl", json.dumps(line) + "\n")

    def attempt(self, tool_name, action, *arguments):
        """One tool's failure should not cost the figures of the others."""
        try:
            if tool_name not in self.failed:
                action(*arguments)
        except BenchError as error:
            print(f"FAILED: {tool_name}: {error}", flush=True)
            self.failed.add(tool_name)

    def run_tool(self, tool_name, names, tools):
        """The reference starts with the first tool, and stays for the others."""
        workers, reference = tools[tool_name], tools["none"][UNLIMITED]
        starting = [tool_name] if reference.pid else ["none", tool_name]
        for key in starting:
            self.attempt(key, self.start, key, list(tools[key].values()))
        with ThreadPoolExecutor(len(starting)) as pool:
            list(pool.map(lambda key: self.attempt(key, prepare, names, tools[key]), starting))

        if "none" not in self.failed:
            self.attempt(tool_name, self.measure, tool_name, names, workers, reference)
        with ThreadPoolExecutor(len(workers)) as pool:
            list(pool.map(Worker.close, workers.values()))

    def run(self):
        injector = f"CUDA_INJECTION64_PATH={self.options.build}/lib/libgpumem.so"
        ours = Variant("gpumem", prefix=(injector, "GPUMEM_SM_LIMIT={percent}"))
        plan = [(Variant("none"), [UNLIMITED]), (ours, (UNLIMITED, *ALONE, *PAIR))]
        plan += [(other, ALONE + PAIR) for other in self.options.tool]

        # All at once, so that PyTorch loads while the kernels are measured.
        groups = []
        for kind, known in (("plain", KERNELS), ("torch", TRAINING)):
            if names := [name for name in known if name in self.options.names]:
                groups.append((names, {v.name: self.spawn(v, kind, limits) for v, limits in plan}))

        print_row("tool", "workload", "no tool/s", "no limit", *ALONE, "30 of 2", "60 of 2",
                  verdict=f"within {TOLERANCE_POINTS} points")  # fmt: skip
        # Tool by tool, so that one that stalls takes no time from those before it.
        for variant, _ in plan[1:]:
            for names, tools in groups:
                self.run_tool(variant.name, names, tools)
        return not self.failed


def print_row(tool_name, workload, *cells, verdict):
    figures = "".join(f"{cell:>10}" for cell in cells)
    print(f"{tool_name:<10} {workload:<18}{figures}  {verdict}", flush=True)


def main():
    options = parse_options()
    # The jobs have sessions of their own, so a `timeout` would leave them on the GPU.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gmd-bench-")))
        try:
            return 0 if Session(options, folder, stack).run() else 1
        except BenchError as error:
            print(f"scripts/bench shares: {error}", file=sys.stderr)
            return 1


if __name__ == "__main__":
    sys.exit(main())
