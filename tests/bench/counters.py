"""Measures the wall time of whole jobs under `gpumemctl run --metrics` and under Nsight Compute."""

import csv
import importlib.util
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import new_parser
from session import clean_environment

STEPS = Path(__file__).resolve().parents[1] / "gpu/workloads/counter_steps.py"
OPERATIONS = ("fadd", "fmul", "ffma")
METRICS = {
    "one-pass": ["dram__bytes_read.sum", "dram__bytes_write.sum"],
    "replayed": [
        *(f"smsp__sass_thread_inst_executed_op_{op}_pred_on.sum" for op in OPERATIONS),
        "smsp__inst_executed.sum",
        "lts__t_sector_hit_rate.pct",
    ],
}
WORKLOADS = ["kernels", "torch"]
TARGET = 0.5
TIMEOUT_SECONDS = 120

EPILOG = """\
workloads (both by default):
  kernels      launches of one 20 us kernel, through the driver API
  torch        the first launches of a small PyTorch model in training

ncu leaves the clocks and the caches alone, as gpumem does. The status is 1 if a run fails, or if
gpumem takes more than half of ncu's time.
"""


class RunError(Exception):
    pass


def parse_options():
    parser = new_parser("scripts/bench counters", __doc__, EPILOG, "WORKLOAD")
    add = parser.add_argument
    add("--launches", type=int, default=100, help="how many to measure in each job")
    add("--rounds", type=int, default=3, help="the median of this many is shown")
    add("--simulate", action="store_true", help="use the simulated driver, to test the benchmark")
    options = parser.parse_args()
    if unknown := set(options.names) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if min(options.launches, options.rounds) < 1:
        parser.error("--launches and --rounds must be at least 1")

    options.build = options.build.resolve()
    has_torch = importlib.util.find_spec("torch") and not options.simulate
    options.names = options.names or (WORKLOADS if has_torch else ["kernels"])
    return options


class Runner:
    def __init__(self, options, folder):
        self.options = options
        self.folder = folder
        self.env = clean_environment(options, folder)
        self.env |= {"GPUMEM_SOCKET": str(folder / "socket"), "XDG_STATE_HOME": str(folder)}
        self.client = options.build / "bin/gpumemctl"
        self.passes = None

    def job(self, name):
        if name == "torch":
            return [sys.executable, STEPS, self.options.launches // 10 + 1]
        gpujob = self.options.build / "testbin/gpujob"
        return [gpujob, "use 0", f"burn {self.options.launches} 5000", "sync"]

    def run(self, *argv):
        """Returns the seconds that it took, and its output."""
        argv = list(map(str, argv))
        start = time.monotonic()
        try:
            result = subprocess.run(
                argv, env=self.env, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired as error:
            raise RunError(error) from error
        if result.returncode != 0:
            raise RunError(f"{argv[0]}: {(result.stdout + result.stderr)[-1000:]}")
        return time.monotonic() - start, result.stdout

    def choice(self, metrics):
        return ["--metrics", ",".join(metrics), "--launch-count", self.options.launches]

    def none(self, job, _):
        return self.run(*job)[0]

    def gpumem(self, job, metrics):
        capture = self.folder / "job.gpumem"
        capture.unlink(missing_ok=True)
        seconds, _ = self.run(self.client, "run", "-o", capture, *self.choice(metrics), "--", *job)
        answer = json.loads(self.run(self.client, "--json", "--file", capture, "kernels")[1])
        if answer["counters"]["n_measured"] != self.options.launches:
            raise RunError(f"gpumem did not measure every launch: {answer['counters']}")
        self.passes = answer["counters"]["passes"]
        return seconds

    def ncu(self, job, metrics):
        alike = ["--clock-control", "none", "--cache-control", "none"]
        seconds, text = self.run("ncu", "--csv", *alike, *self.choice(metrics), *job)
        rows = csv.DictReader(line for line in text.splitlines() if line.startswith('"'))
        if len({row["ID"] for row in rows}) != self.options.launches:
            raise RunError(f"ncu did not measure every launch: {text[-1000:]}")
        return seconds


def compare(runner, name, set_name, tools):
    """Prints one row. Returns False if it misses the target."""
    samples = {tool: [] for tool in tools}
    for _ in range(runner.options.rounds):
        for tool in tools:
            samples[tool].append(getattr(runner, tool)(runner.job(name), METRICS[set_name]))
    seconds = {tool: statistics.median(values) for tool, values in samples.items()}

    row = f"{name:9}{set_name:10}{runner.passes:6}{seconds['none']:9.2f}{seconds['gpumem']:9.2f}"
    if "ncu" not in seconds:
        print(f"{row}{'-':>9}{'-':>7}")
        return True
    ratio = seconds["gpumem"] / seconds["ncu"]
    print(f"{row}{seconds['ncu']:9.2f}{ratio:7.2f}{'  MISSED' if ratio > TARGET else ''}")
    return ratio <= TARGET


def main():
    options = parse_options()
    has_ncu = shutil.which("ncu") and not options.simulate
    tools = ["none", "gpumem", "ncu"] if has_ncu else ["none", "gpumem"]
    ok = True

    print(f"Seconds for a whole job, with {options.launches} launches measured:")
    print(f"{'JOB':9}{'METRICS':10}PASSES{'NO TOOL':>9}{'GPUMEM':>9}{'NCU':>9}{'RATIO':>7}")
    with tempfile.TemporaryDirectory(prefix="gmd-", dir="/tmp") as folder:
        runner = Runner(options, Path(folder))
        for name in options.names:
            for set_name in METRICS:
                try:
                    ok = compare(runner, name, set_name, tools) and ok
                except RunError as error:
                    print(f"FAILED: {name}, {set_name}: {error}")
                    ok = False
    return 0 if ok else 1


if __name__ == "__main__":
    sys.exit(main())
