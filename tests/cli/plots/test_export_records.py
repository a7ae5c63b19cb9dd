"""`export` gives the records as the model applied them, so it agrees with every other command."""

import csv
import io

import plot_captures as captures
import pytest

from harness import MIB

RECLAIM = 2


@pytest.fixture
def capture():
    return captures.Capture()


@pytest.fixture
def export(bare_node, capture, tmp_path):
    def run(name, *arguments):
        path = tmp_path / "job.gpumem"
        if not path.exists():
            capture.save(path)
        return bare_node.ctl("export", "--format", name, "--file", path, *arguments).stdout

    return run


def cells(text, *columns):
    return [tuple(row[name] for name in columns) for row in csv.DictReader(io.StringIO(text))]


def totals_mib(timeline):
    return [int(line.split()[1]) // MIB for line in timeline.splitlines() if line[0] != "#"]


def test_a_sample_of_tensors_has_totals_only_at_its_end(capture, export):
    job = capture.process()
    sites = [job.site(kind="KIND_TENSOR", gpu=gpu) for gpu in (0, 1)]
    for block in [job.allocate(1, site, 4 * MIB) for site in sites]:
        job.free(2, block)
    for site in sites:
        job.allocate(2, site, 5 * MIB)
    job.report(
        2, torch={"state": "TORCH_STATE_ON", "time_ns": captures.ns(2), "lines_ns": captures.ns(2)}
    )
    job.exit(3)

    assert set(totals_mib(export("timeline", "--space", "tensor"))) == {0, 8, 10}
    assert totals_mib(export("timeline", "--space", "tensor", "--gpu", "0")) == [0, 4, 5, 5]
    assert cells(export("csv"), "event", "total_bytes")[2:] == [
        *[("free", "")] * 2,
        *[("allocate", str(5 * MIB))] * 2,
    ]


def test_a_region_starts_no_earlier_than_tracing(capture, export):
    job = capture.process(seconds=1)
    job.span(0.5, 3, "setup")
    job.exit(4)

    assert cells(export("csv"), "seconds", "duration_ns") == [("0.000000000", "2000000000")]


def test_the_records_before_a_refused_one_count(capture, export):
    job = capture.process()
    columns = {"op": [0, 1], "site": [job.site()] * 2, "bytes": [MIB, 2 * MIB]}
    times = {"base_ns": captures.ns(1), "delta_ns": [0, 1]}
    job.report(1, memory={**times, **columns, "address_delta": [4096, 0]})
    job.exit(2)

    assert totals_mib(export("timeline")) == [0, 1, 1]


def test_only_what_is_reclaimed_after_the_goodbye_reads_as_a_leak(capture, export):
    job = capture.process()
    reset, leaked = (job.allocate(1, job.site(label=name), MIB) for name in ("reset", "leaked"))
    job.record(3, RECLAIM, *reset)
    job.report(3, goodbye={"time_ns": captures.ns(2)})
    job.record(3, RECLAIM, *leaked)

    lines = export("mem-events").splitlines()
    assert [line.split()[-1] for line in lines if "DeAllocate" in line] == ["reset"]


def test_a_metric_with_a_negative_weight_is_unknown(capture, export):
    job = capture.process()
    job.define("metric", {"name": "m", "unit": "cycle"})
    work = job.define("work", {"gpu": 1, "name": job.define("text", "k")})
    batch = {f"{part}_{axis}": [1, 1] for part in ("grid", "block") for axis in "xyz"}
    batch |= {"work": [work] * 2, "launch": [1, 2], "time_ns": [captures.ns(1)] * 2}
    job.report(1, counters={**batch, "amount": [7.0, 7.0], "weight": [1.0, -1.0]})
    job.exit(2)

    rows = cells(export("csv", "--per-launch"), "event", "value")
    assert rows[:2] == [("launch_metric", "7"), ("launch_metric", "")]
