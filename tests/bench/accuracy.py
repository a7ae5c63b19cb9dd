"""Holds the counts and estimated times of sampled kernels against CUPTI's records of them."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from plan import ACCURACY
from results import MET, MISSED, print_table
from session import in_parallel
from workers import BenchError

SECONDS = 30
N_TURNS = 10  # The two processes take turns, so that both meet the same clocks and heat.
RECORDED_SHARE = 0.1  # Of the sampled process's steps. CUPTI times every launch, so few will do.
LONG_NS = 20_000
TOLERANCE = 0.05
NAME_COLUMNS = 100


@dataclass
class Run:
    """A process's kernels by name, once it was set up and after n_steps more."""

    before: dict
    after: dict
    n_steps: int

    def in_steps(self, name, field):
        return self.after.get(name, Counter())[field] - self.before.get(name, Counter())[field]


@dataclass
class Row:
    name: str
    count: int
    n_timed: int
    estimated_ns: float | None  # Means.
    recorded_ns: float

    @property
    def ratio(self):
        return None if self.estimated_ns is None else self.estimated_ns / self.recorded_ns

    @property
    def is_close(self):
        return self.ratio is not None and abs(self.ratio - 1) <= TOLERANCE


def by_name(kernels):
    totals = defaultdict(Counter)
    for kernel in kernels:
        fields = ("count", "total_ns", "n_timed", "n_bad_times")
        totals[kernel["name"]].update({field: kernel.get(field) or 0 for field in fields})
    return dict(totals)


def miscounted(sampled, recorded):
    """The names whose counts for each step differ."""
    return sorted(
        name
        for name in sampled.after.keys() | recorded.after.keys()
        if sampled.in_steps(name, "count") * recorded.n_steps
        != recorded.in_steps(name, "count") * sampled.n_steps
    )


def long_kernels(sampled, recorded):
    """Longest in total first. An estimate covers the whole process, so CUPTI's mean does too:
    its set-up once, and its steps weighted as if there had been as many as were sampled."""
    weight = sampled.n_steps / recorded.n_steps
    rows = []
    for name in recorded.after:
        if not recorded.in_steps(name, "count"):
            continue
        total_ns, count, n_bad = (
            recorded.before.get(name, Counter())[field] + weight * recorded.in_steps(name, field)
            for field in ("total_ns", "count", "n_bad_times")
        )
        if count > n_bad and (mean_ns := total_ns / (count - n_bad)) >= LONG_NS:
            ours = sampled.after.get(name, Counter())
            n_estimated = ours["count"] - ours["n_bad_times"]
            estimate = ours["total_ns"] / n_estimated if ours["n_timed"] else None
            rows.append(Row(name, ours["count"], ours["n_timed"], estimate, mean_ns))
    return sorted(rows, key=lambda row: -row.count * row.recorded_ns)


def report(title, sampled, recorded):
    """Prints each long kernel, and returns the lines that sum them up."""
    rows, wrong = long_kernels(sampled, recorded), miscounted(sampled, recorded)
    table = [[title, "count", "timed", "estimate, us", "CUPTI, us", "ratio", ""]]
    for row in rows:
        estimate, ratio = "-", "-"
        if row.ratio is not None:
            estimate, ratio = f"{row.estimated_ns / 1e3:.1f}", f"{row.ratio:.3f}"
        figures = [str(row.count), str(row.n_timed), estimate, f"{row.recorded_ns / 1e3:.1f}"]
        table.append([row.name[:NAME_COLUMNS], *figures, ratio, "" if row.is_close else MISSED])
    print_table(table)
    for name in wrong:
        ours, theirs = (run.in_steps(name, "count") / run.n_steps for run in (sampled, recorded))
        print(f"{ours:g} a step, and by CUPTI {theirs:g}: {name[: 2 * NAME_COLUMNS]}")

    n_close, n_names = sum(row.is_close for row in rows), len(sampled.after | recorded.after)
    times = "nothing to judge" if not rows else MET if n_close == len(rows) else MISSED
    return [
        f"{title}: {n_close} of {len(rows)} kernels of {LONG_NS // 1000} us or more "
        f"are within {TOLERANCE:.0%} of CUPTI's mean: {times}",
        f"{title}: {n_names - len(wrong)} of {n_names} kernels have CUPTI's count for each step: "
        f"{MISSED if wrong else MET}",
    ]


def read_kernels(session, worker):
    """Of a worker that is idle, once its last records and times have arrived."""
    previous = None
    for _ in range(20):
        kernels = session.daemon.ask("kernels", worker.pid, "--top", "all")["kernels"]
        if kernels and kernels == previous:
            is_sampled = "GPUMEM_KERNELS" not in worker.variant.env
            if any(kernel["estimated"] != is_sampled for kernel in kernels):
                raise BenchError(f"`estimated` is wrong under {worker.variant.name}")
            return by_name(kernels)
        previous = kernels
        time.sleep(0.3)
    raise BenchError(f"the kernels under {worker.variant.name} are missing, or keep changing")


def accuracy(session, title):
    program, step = ACCURACY[title]
    variant = session.built_in["gpumem"]

    def set_up(worker):
        worker.wait_ready()
        worker.ask(step, 1)
        session.check_traced(title, worker)

    with (
        session.attempt(title, variant),
        session.running(program, variant) as sampled,
        session.running(program, session.built_in["kernels-on"]) as recorded,
    ):
        workers = [sampled, recorded]
        in_parallel(set_up, workers)
        before = in_parallel(lambda worker: read_kernels(session, worker), workers)
        n_steps, left_us, count = [0, 0], SECONDS * session.options.scale * 1e6, 1
        turn_us = left_us / N_TURNS
        while left_us > 0:
            counts = [count, max(1, round(count * RECORDED_SHARE))]
            step_us, _ = (w.ask(step, n)["us"] for w, n in zip(workers, counts, strict=True))
            n_steps = [done + n for done, n in zip(n_steps, counts, strict=True)]
            left_us -= step_us * count
            count = int(min(turn_us, left_us) / step_us) + 1
        after = in_parallel(lambda worker: read_kernels(session, worker), workers)
        for worker in workers:
            session.check_traced(title, worker)
        for line in report(title, *map(Run, before, after, n_steps)):
            session.note(line)
