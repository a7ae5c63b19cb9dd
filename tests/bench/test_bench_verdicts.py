"""The benchmarks judge their figures rightly."""

import random

import pytest
from accuracy import Run, by_name, report
from plan import TARGETS
from results import Results, estimate
from session import check_state
from workers import BenchError, Variant


def printed(capsys):
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_targets_are_judged_on_pairs_so_that_drift_cancels(capsys):
    results = Results(TARGETS)
    for i, drift in enumerate((1.0, 2.0, 3.0)):
        results.add("decode", "us", "none", i, [drift, 2 * drift])
        results.add("decode", "us", "gpumem", i, [1.005 * drift, 2.01 * drift])
        results.add("async", "us", "none", i, [drift])
        results.add("async", "us", "gpumem", i, [drift + 0.5])
    results.add("decode", "us", "gpumem", 3, [50.0, 50.0])  # Its partner failed.
    results.print_targets()
    assert printed(capsys)[1:3] == [
        "decode: gpumem / none 1.0050 x 0.0000 1.01 x met",
        "async: gpumem - none 0.5000 us 0.0000 0.45 us MISSED",
    ]


def test_two_tools_are_compared_by_what_they_add(capsys):
    results = Results(TARGETS)
    for i in range(3):
        for variant, us in ("none", 2.0), ("torch", 2.5), ("torch-history", 4.0):
            results.add("torch-tensor", "us", variant, i, [us])
    results.print_targets()
    assert printed(capsys)[1].endswith("torch-history, less none 0.2500 x 0.0000 0.5 x met")


@pytest.mark.parametrize("ratios", [(0.97, 1.0, 1.03), (1.0, 1.03, 1.06), (1.0,)])
def test_many_bursts_do_not_make_up_for_few_processes(capsys, ratios):
    results = Results(TARGETS)
    for i, ratio in enumerate(ratios):
        results.add("generate", "us", "none", i, [1.0] * 100)
        results.add("generate", "us", "gpumem", i, [ratio] * 100)
    results.print_targets()
    assert printed(capsys)[1].endswith("1.02 x error too wide to tell")


@pytest.mark.parametrize("n_rounds", [3, 6, 18])
def test_the_interval_holds_the_true_value_19_times_in_20(n_rounds):
    noise = random.Random(1)
    runs = (estimate([noise.gauss(0, 1) for _ in range(n_rounds)]) for _ in range(2000))
    assert 0.93 < sum(abs(value) <= error for value, error in runs) / 2000 < 0.97


@pytest.mark.parametrize("wrong", [{"kernel_state": "on"}, {"hooks": "cupti"}, {"traced": False}])
def test_a_process_in_another_mode_does_not_pass_for_the_variable_alone(wrong):
    process = {"traced": True, "kernel_state": "sampled", "hooks": "direct"}
    process |= {"untraced_reason": None, "torch": None}
    check_state(Variant("gpumem"), process)
    with pytest.raises(BenchError):
        check_state(Variant("gpumem"), process | wrong)


def kernels(**rows):
    """From (count, total in microseconds, n_timed)."""
    return by_name(
        {"name": name, "count": count, "total_ns": us and us * 1000, "n_timed": n_timed}
        for name, (count, us, n_timed) in rows.items()
    )


def test_accuracy_names_each_long_kernel_that_is_off_and_each_wrong_count(capsys):
    sampled = kernels(good=(200, 20400, 9), off=(100, 5500, 4), untimed=(100, None, 0))
    sampled |= kernels(short=(99, 900, 5))
    recorded = kernels(good=(20, 2000, 20), off=(10, 500, 10), untimed=(10, 300, 10))
    recorded |= kernels(short=(10, 20, 10), unseen=(10, 20, 10))
    assert report("a", Run({}, sampled, 100), Run({}, recorded, 10)) == [
        "a: 1 of 3 kernels of 20 us or more are within 5% of CUPTI's mean: MISSED",
        "a: 3 of 5 kernels have CUPTI's count for each step: MISSED",
    ]
    assert printed(capsys)[1:] == [
        "good 200 9 102.0 100.0 1.020",
        "off 100 4 55.0 50.0 1.100 MISSED",
        "untimed 100 0 - 30.0 - MISSED",
        "",
        "0.99 a step, and by CUPTI 1: short",
        "0 a step, and by CUPTI 1: unseen",
    ]


def test_accuracy_gives_the_set_up_the_same_weight_in_both_processes():
    set_up = kernels(fill=(10, 5000, 10))
    sampled = Run(set_up, kernels(fill=(110, 5000 + 100 * 30, 50)), 100)
    recorded = Run(set_up, kernels(fill=(20, 5000 + 10 * 30, 20)), 10)
    assert [line.split()[-1] for line in report("a", sampled, recorded)] == ["met", "met"]
