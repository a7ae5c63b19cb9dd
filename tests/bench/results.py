"""Holds the samples, and prints them with the targets."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass

# Student's t for a 95% interval, by degrees of freedom. One that is not listed takes the one below.
T_95 = {1: 12.71, 2: 4.31, 3: 3.19, 4: 2.78, 5: 2.58, 6: 2.45, 7: 2.37, 9: 2.27, 11: 2.21, 15: 2.14}
T_95 |= {20: 2.09, 30: 2.05}
MET, MISSED, UNDECIDED = "met", "MISSED", "error too wide to tell"


@dataclass(frozen=True)
class Target:
    figure: str
    variant: str
    baseline: str | None  # None: the limit is on the figure itself, which is taken once.
    limit: float | None  # None: reported only.
    is_ratio: bool = False
    over: str | None = None  # What each adds to this variant is compared.


def estimate(values):
    """The mean without the highest and lowest fifths, and half of its 95% interval or None.

    The interval is Tukey and McLaughlin's: it counts the values left out as the nearest one kept.
    """
    n_cut = len(values) // 5
    kept = sorted(values)[n_cut : len(values) - n_cut]
    if len(kept) < 2:
        return kept[0], None
    spread = statistics.stdev(kept[:1] * n_cut + kept + kept[-1:] * n_cut)
    t = T_95[max(degrees for degrees in T_95 if degrees < len(kept))]
    return statistics.fmean(kept), t * spread * math.sqrt(len(values)) / len(kept)


def verdict(value, error, limit):
    if error is None:
        return UNDECIDED
    if value + error <= limit:
        return MET
    return MISSED if value - error > limit else UNDECIDED


def print_table(rows):
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        cells = [cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True)]
        print("  ".join([first.ljust(widths[0]), *cells]).rstrip())
    print(flush=True)


class Results:
    """A round is one process of each variant. Errors come from how much the rounds disagree."""

    def __init__(self, targets):
        self.targets = targets
        self.samples = defaultdict(lambda: defaultdict(dict))  # By figure, variant and round.
        self.units = {}

    def add(self, figure, unit, variant, round_index, values):
        self.units[figure] = unit
        self.samples[figure][variant][round_index] = values

    def by_round(self, target):
        """Each round's median over pairs of bursts taken side by side, which cancels slow drift."""
        by_variant = self.samples.get(target.figure, {})
        rounds = by_variant.get(target.variant, {})
        if not target.baseline:
            return [statistics.median(values) for values in rounds.values()]
        baseline = by_variant.get(target.baseline, {})
        if target.over:
            floor = by_variant.get(target.over, {})
            return [
                statistics.median(
                    (a - c) / (b - c)
                    for a, b, c in zip(rounds[i], baseline[i], floor[i], strict=True)
                )
                for i in rounds.keys() & baseline.keys() & floor.keys()
            ]
        return [
            statistics.median(
                a / b if target.is_ratio else a - b
                for a, b in zip(rounds[i], baseline[i], strict=True)
            )
            for i in rounds.keys() & baseline.keys()
        ]

    def print_figure(self, figure):
        if figure not in self.samples:
            return
        unit = self.units[figure]
        rows = [[figure, "processes", unit, "minus none", "times none"]]
        for variant, rounds in self.samples[figure].items():
            value, _ = estimate(self.by_round(Target(figure, variant, None, None)))
            against = [self._against_none(figure, variant, is_ratio) for is_ratio in (False, True)]
            rows.append([f"  {variant}", str(len(rounds)), f"{value:.3f}", *against])
        print_table(rows)
        self.print_targets(figure)

    def print_targets(self, figure=None):
        rows = [["comparison", "measured", "+/-", "at most", "verdict"]]
        for target in self.targets:
            if figure in (None, target.figure) and (values := self.by_round(target)):
                rows.append(self._target_row(target, *estimate(values)))
        if len(rows) > 1:
            print_table(rows)

    def _against_none(self, figure, variant, is_ratio):
        baseline = self.samples[figure].get("none", {})
        if variant == "none" or (is_ratio and any(0 in values for values in baseline.values())):
            return "-"
        if not (values := self.by_round(Target(figure, variant, "none", None, is_ratio))):
            return "-"
        value, error = estimate(values)
        digits = 4 if is_ratio else 3
        return f"{value:.{digits}f} +/- {'?' if error is None else f'{error:.{digits}f}'}"

    def _target_row(self, target, value, error):
        unit = "x" if target.is_ratio else self.units[target.figure]
        title = f"{target.figure}: {target.variant}"
        if target.baseline:
            title += f" {'/' if target.is_ratio else '-'} {target.baseline}"
        if target.over:
            title += f", less {target.over}"
        row = [title, f"{value:.4f} {unit}", "-" if error is None else f"{error:.4f}"]
        if target.limit is None:
            return [*row, "-", ""]
        judged = verdict(value, error if target.baseline else 0, target.limit)
        return [*row, f"{target.limit:g} {unit}", judged]
