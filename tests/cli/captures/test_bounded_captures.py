"""A capture stays under --max-size, with exact peaks and totals, whatever the disk does."""

import csv
import io
import json
import signal

import pytest
from long_captures import BATCH, serving, two_ranks

from harness import MIB

pytestmark = pytest.mark.sim_only

SECONDS = 160
TOTALS = [
    ("ps",),
    ("jobs",),
    ("devices",),
    ("show", 100),
    ("kernels", 101),
    ("stacks", 100, "--at", "peak"),
    ("stacks", 101, "--by", "region"),
]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = two_ranks(SECONDS).save(tmp_path_factory.mktemp("long") / "whole.gpumem")
    assert path.stat().st_size > 4 * MIB
    return path


@pytest.fixture
def out(bare_node):
    (bare_node.folder / "out").mkdir()
    return bare_node.folder / "out" / "run.gpumem"


def record(node, source, out, *options, fault="", on_chunk=lambda: None):
    env = {"LD_PRELOAD": node.build.testbin / "libcapture_disk.so", "GMD_DISK_FAULT": fault}
    env["ASAN_OPTIONS"] = "verify_asan_link_order=0:" + node.env["ASAN_OPTIONS"]
    with serving(node.folder / "fake.sock", source, on_chunk) as socket:
        arguments = ["record", "--socket", socket, "--job", "r", "-o", out, *options]
        return node.ctl(*arguments, check=False, env=env if fault else None)


def assert_same_totals(node, whole, out):
    for command in TOTALS:
        thinned = node.query(*command, "--file", out)
        assert thinned.pop("thinned_captures")[0]["max_bytes"] == MIB
        assert thinned == node.query(*command, "--file", whole), command


@pytest.mark.parametrize("fault", ["", "no-tmpfile", "full=9", "old-full"])
def test_it_stays_under_its_size_and_keeps_peaks_and_totals(bare_node, whole, out, fault):
    sizes = []
    out.touch()
    out.chmod(0o640)
    result = record(
        bare_node,
        whole,
        out,
        "--max-size=1M",
        fault=fault,
        on_chunk=lambda: sizes.append(out.stat().st_size),
    )
    assert (result.returncode, "thinned" in result.stderr) == (0, True), result.stderr
    assert max(*sizes, out.stat().st_size) <= MIB
    assert (list(out.parent.iterdir()), out.stat().st_mode & 0o777) == ([out], 0o640)
    assert_same_totals(bare_node, whole, out)
    (job,) = bare_node.query("jobs", "--file", out)["jobs"]
    assert (job["peak_allocated_bytes"], job["peak_exact"]) == (8001 * MIB, True)


def test_the_newest_events_are_whole_and_every_output_says_what_is_not(bare_node, whole, out):
    record(bare_node, whole, out, "--max-size=1M")

    def rows(path):
        text = bare_node.ctl("export", "--format", "csv", "--rank", 0, "--file", path).stdout
        return list(csv.DictReader(io.StringIO(text)))

    thinned = rows(out)
    (mark,) = [row for row in thinned if row["event"] == "thinned"]
    since = int(mark["duration_ns"]) / 1e9
    before, after = ([r for r in t if float(r["seconds"]) > since] for t in (rows(whole), thinned))
    assert len(after) > 2 * BATCH
    assert after == before

    for name in ("timeline", "mem-events", "perfetto", "massif", "folded"):
        result = bare_node.ctl("export", 100, "--format", name, "--file", out)
        assert "thinned to stay under 1.0 MiB" in result.stderr
        assert "thinned" in result.stdout or name in ("massif", "folded")
    for command in ("plot", "leaks", "kernels", "stacks"):
        assert "thinned to stay under" in bare_node.ctl(command, 100, "--file", out).stderr
    assert bare_node.query("timeline", 100, "--file", out)["thinned"]

    said = bare_node.query("ps", "--file", out)["thinned_captures"]
    assert bare_node.query("leaks", "--file", out)["thinned_captures"] == said
    change = bare_node.query("diff", 100, "--from", "1s", "--file", out)
    assert change["before"]["thinned_captures"] == change["after"]["thinned_captures"] == said


@pytest.mark.parametrize("fault", ["write", "fsync", "rename", "write no-tmpfile"])
def test_a_crash_while_thinning_leaves_all_that_was_written(bare_node, whole, out, fault):
    result = record(bare_node, whole, out, "--max-size=1M", fault=f"kill-at={fault}")
    assert result.returncode == -signal.SIGKILL
    assert out.stat().st_size > MIB * 0.7
    assert whole.read_bytes().startswith(out.read_bytes())

    assert record(bare_node, whole, out, "--max-size=1M").returncode == 0
    assert list(out.parent.iterdir()) == [out]


def test_a_disk_that_stays_full_is_named_and_the_file_is_kept(bare_node, whole, out):
    result = record(bare_node, whole, out, "--max-size=1M", fault="full=100000")
    assert (result.returncode, "cannot be thinned: No space left" in result.stderr) == (1, True)
    assert MIB * 0.9 < out.stat().st_size <= MIB
    assert whole.read_bytes().startswith(out.read_bytes())


def test_ended_processes_give_way_last_and_the_job_keeps_its_figures(bare_node, out, tmp_path):
    whole = two_ranks(30, n_short_processes=20).save(tmp_path / "many.gpumem")
    assert record(bare_node, whole, out, "--max-size=1M").returncode == 0
    assert out.stat().st_size <= MIB
    listing = bare_node.query("ps", "--file", out)
    n_left_out = listing["thinned_captures"][0]["n_processes_left_out"]
    assert (n_left_out > 0, len(listing["processes"]) + n_left_out) == (True, 3 + 28 * 20)
    before, after = (bare_node.query("jobs", "--file", path)["jobs"][0] for path in (whole, out))
    for field in ("peak_allocated_bytes", "n_processes", "peak_exact"):
        assert after[field] == before[field]


def test_a_large_capture_gets_a_summary_that_answers_the_same(bare_node, whole, out):
    assert record(bare_node, whole, out).returncode == 0
    data = out.read_bytes()
    for command in TOTALS:
        assert bare_node.query(*command, "-f", out) == bare_node.query(*command, "-f", whole)

    out.write_bytes(data[:MIB] + bytes(MIB) + data[2 * MIB :])
    assert bare_node.query("show", 100, "-f", out) == bare_node.query("show", 100, "-f", whole)
    assert "damaged" in bare_node.ctl("kernels", 100, "-f", out).stderr

    out.write_bytes(data[:-8] + (1000).to_bytes(8, "little"))
    assert bare_node.query("show", 100, "-f", out) == bare_node.query("show", 100, "-f", whole)


def test_a_real_job_is_thinned(node, out):
    steps = ["use 0", "spike 3G", *["alloc_free 5000 4096", "launch 5000", "sync", "sleep 20"] * 12]
    result = node.ctl("run", "--json", "--max-size=1M", "-o", out, "--", node.build.gpujob, *steps)
    summary = json.loads(result.stderr)
    assert (summary["capture_thinned"], out.stat().st_size <= MIB) == (True, True)
    (process,) = node.query("ps", "--file", out)["processes"]
    last_reading = {"driver_bytes": None}  # One may come between the capture's end and the summary.
    assert process["gpus"][0] | last_reading == summary["processes"][0]["gpus"][0] | last_reading
    assert process["gpus"][0]["peak_allocated_bytes"] == 3072 * MIB
    assert node.query("kernels", "--file", out)["kernels"][0]["count"] == 60000


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_run_gives_the_capture_to_stdout_and_the_jobs_output_to_stderr(node, out, name):
    job = ["sh", "-c", 'echo hello; "$0" "use 0" "alloc 5M"', node.build.gpujob]
    result = node.ctl("run", "-o", name, "--", *job, cwd=out.parent)
    assert ("hello" in result.stderr, list(out.parent.iterdir())) == (True, [])
    out.write_bytes(result.stdout.encode(errors="surrogateescape"))
    (process,) = node.query("ps", "--file", out)["processes"]
    assert (process["complete"], process["gpus"][0]["peak_allocated_bytes"]) == (True, 5 * MIB)

    refused = node.ctl("run", "-o", "-", "--max-size=1G", "--", *job, check=False)
    assert (refused.returncode, "--max-size needs -o FILE" in refused.stderr) == (1, True)
    assert "hello" not in refused.stderr


def test_the_daemon_tells_a_reclaim_from_a_free(node):
    job = node.job()
    job.call("spike", MIB)
    job.call("alloc", 100 * MIB)
    job.call("reset", 0)
    node.query("show", job.pid)
    rows = csv.DictReader(io.StringIO(node.ctl("export", job.pid, "--format", "csv").stdout))
    assert [row["event"] for row in rows] == ["allocate", "free", "allocate", "reclaim"]
