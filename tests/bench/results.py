"""Holds the samples, and prints them with the targets."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    figure: str
    variant: str
    baseline: str | None  # None: the limit is on the figure itself.
    limit: float | None  # None: reported only.
    is_ratio: bool = False


TARGETS = [
    Target("launch", "gpumem-stacks", "floor", 1.02, is_ratio=True),
    Target("launch", "gpumem", "floor-kernels", 1.03, is_ratio=True),
    Target("launch", "gpumem", "nsys", None, is_ratio=True),
    Target("graph", "gpumem", "floor-kernels", None, is_ratio=True),
    Target("async", "gpumem-bare", "floor", 0.3),
    Target("async", "gpumem-stacks", "floor", 0.8),
    Target("async", "gpumem-stacks", "nsys", 1.0, is_ratio=True),
    Target("async-threads", "gpumem-bare", "floor", None),
    Target("async-threads", "gpumem-stacks", "floor", None),
    Target("malloc-large", "gpumem-limit", "none", 1.10, is_ratio=True),
    Target("train-gpu-bound", "gpumem-stacks", "none", 1.005, is_ratio=True),
    Target("train-gpu-bound", "gpumem", "none", 1.005, is_ratio=True),
    Target("train-gpu-bound", "gpumem", "floor-kernels", None, is_ratio=True),
    Target("train-gpu-bound", "torch", "none", 1.01, is_ratio=True),
    Target("train-gpu-bound", "torch-kernels", "gpumem", 1.01, is_ratio=True),
    Target("train-gpu-bound", "torch-kernels", "none", 1.01, is_ratio=True),
    Target("train-launch-bound", "torch", "gpumem-stacks", None, is_ratio=True),
    Target("torch-tensor", "torch", "gpumem-stacks", None),
    Target("torch-stack", "gpumem-stacks", "gpumem-bare", 5),
    Target("start-up", "gpumem", "none", 25),
    Target("start-up", "gpumem", "floor-kernels", None),
    Target("host-memory", "gpumem", "none", 32),
    Target("gpu-memory", "gpumem-stacks", "floor", 0),
    Target("gpu-memory", "gpumem", "floor-kernels", 0),
    # CUPTI holds one activity buffer more or fewer at any moment; that is not growth.
    Target("soak-host-growth", "gpumem", None, 4),
    Target("soak-gpu-growth", "gpumem", None, 0),
    Target("soak-exit", "gpumem", None, 1),
]


def print_table(rows):
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        cells = [cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True)]
        print("  ".join([first.ljust(widths[0]), *cells]).rstrip())
    print(flush=True)


class Results:
    def __init__(self):
        self.samples = defaultdict(lambda: defaultdict(list))  # By figure, then by variant.
        self.units = {}
        self.samples_per_round = defaultdict(lambda: 1)

    def add(self, figure, unit, variant, value):
        self.units[figure] = unit
        self.samples[figure][variant].append(value)

    def compare(self, target):
        """The median over pairs of samples taken side by side, which cancels slow drift."""
        values = self._pairs(target)
        return statistics.median(values) if values else None

    def error(self, target):
        """Two standard errors of that median, from how much the rounds disagree; or None."""
        values, size = self._pairs(target), self.samples_per_round[target.figure]
        rounds = [statistics.median(values[i : i + size]) for i in range(0, len(values), size)]
        if len(rounds) < 3:
            return None
        return 2 * math.sqrt(math.pi / 2) * statistics.stdev(rounds) / math.sqrt(len(rounds))

    def _pairs(self, target):
        by_variant = self.samples.get(target.figure, {})
        values = by_variant.get(target.variant, [])
        if not target.baseline:
            return values
        pairs = zip(values, by_variant.get(target.baseline, []), strict=False)
        return [a / b if target.is_ratio else a - b for a, b in pairs]

    def print_medians(self, variant_names):
        names = [n for n in variant_names if any(n in row for row in self.samples.values())]
        rows = [["median (ratio to none)", *names]]
        for figure in self.samples:
            rows.append(
                [f"{figure}, {self.units[figure]}", *(self._cell(figure, n) for n in names)]
            )
        print_table(rows)

    def print_targets(self):
        rows = [["comparison", "measured", "+/-", "at most", ""]]
        for target in TARGETS:
            if (value := self.compare(target)) is not None:
                rows.append(self._target_row(target, value))
        if len(rows) > 1:
            print_table(rows)

    def _cell(self, figure, variant):
        values = self.samples[figure].get(variant)
        if not values:
            return "-"
        text = f"{statistics.median(values):.2f}"
        baseline = self.samples[figure].get("none")
        if variant != "none" and baseline and min(baseline) > 0:
            text += f" ({self.compare(Target(figure, variant, 'none', None, is_ratio=True)):.3f})"
        return text

    def _target_row(self, target, value):
        unit = "x" if target.is_ratio else self.units[target.figure]
        title = f"{target.figure}: {target.variant}"
        if target.baseline:
            title += f" {'/' if target.is_ratio else '-'} {target.baseline}"
        error = self.error(target)
        row = [title, f"{value:.3f} {unit}", "-" if error is None else f"{error:.3f}"]
        if target.limit is None:
            return [*row, "-", ""]
        verdict = "met" if value <= target.limit else "MISSED"
        return [*row, f"{target.limit:g} {unit}", verdict]
