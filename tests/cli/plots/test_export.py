"""`export`: each format is read back by the program that it is meant for."""

import csv
import gzip
import io
import json
import os
import re
import resource
import signal
from xml.etree import ElementTree

import plot_captures as captures
import plot_readers as readers
import pytest

from cli.cli_terminal import Terminal
from harness import MIB, wait_until

FORMATS = ["timeline", "csv", "mem-events", "perfetto", "massif", "pprof", "folded"]
PEAK = 2816 * MIB
SPELLED = '=1+1,"<script>&\\; #\\n\\x1b[31m\\u202e\uffff é 7'


@pytest.fixture
def solver(tmp_path):
    return captures.solver(tmp_path / "solver.gpumem")


@pytest.fixture
def hostile(tmp_path):
    return captures.hostile(tmp_path / "hostile.gpumem")


@pytest.fixture
def export(bare_node):
    def write(name, capture, *arguments, warning=""):
        path = bare_node.folder / f"exported.{name.replace('-', '_')}"
        source = ["--file", capture] if capture else []
        result = bare_node.ctl("export", "--format", name, *source, "-o", path, *arguments)
        assert warning in result.stderr if warning else not result.stderr
        return path

    return write


def rows_of(path):
    rows = list(csv.DictReader(io.StringIO(path.read_text(), newline=""), strict=True))
    assert all(None not in row and None not in row.values() for row in rows)
    return rows


def load_columns(path):
    program = "import json, numpy, sys; print(json.dumps(numpy.loadtxt(sys.argv[1]).tolist()))"
    return json.loads(readers.read(readers.python_with("numpy"), "-c", program, path))


def test_timeline_is_two_columns_for_numpy(export, solver):
    columns = [(seconds, size / MIB) for seconds, size in load_columns(export("timeline", solver))]
    assert columns == [
        *[(0, 0), (1, 512), (3, 768), (4.5, 512), (5.5, 768)],
        *[(6, 2816), (6.000001, 768), (7, 512), (10, 512)],
    ]


def test_timeline_keeps_a_peak_that_fell_in_a_gap(export, tmp_path):
    path = export("timeline", captures.interrupted(tmp_path / "a"), warning="records were lost")
    assert "# gap from 2.000000000 to 6.000000000\n" in path.read_text()
    assert [size / MIB for _, size in load_columns(path)] == [0, 100, 150, 900, 300, 200, 200]


def test_csv_has_every_event(export, solver):
    rows = rows_of(export("csv", solver))
    events = [row["event"] for row in rows]
    counts = {event: events.count(event) for event in events}
    assert counts == {"allocate": 5, "free": 4, "kernel": 2, "region": 5, "oom": 1}
    assert {
        "seconds": "6.000000000",
        "host": "node1",
        "pid": "4211",
        "rank": "",
        "event": "allocate",
        "bytes": str(2048 * MIB),
        "total_bytes": str(PEAK),
        "address": "0x7f0400000000",
        "duration_ns": "",
        "stream": "",
        "thread": "",
        "gpu": "0",
        "space": "device",
        "kind": "allocations",
        "region": "step/solve",
        "label": "scratch",
        "name": "solve (app.py:7)",
        "library": "app.py",
    } in rows
    kernel = rows[events.index("kernel")]
    assert (kernel["name"], kernel["duration_ns"]) == ("void axpy<float>(float*)", "200000000")


def test_csv_takes_every_process_that_matches(export, tmp_path):
    capture = captures.ranks(tmp_path / "ranks.gpumem")
    assert {row["rank"] for row in rows_of(export("csv", capture))} == {"0", "1", "2"}
    chosen = rows_of(export("csv", capture, "--gpu", 1))
    assert [(row["pid"], row["bytes"]) for row in chosen] == [("102", str(10 * MIB))]


def test_csv_cells_are_never_formulas(export, hostile):
    rows = rows_of(export("csv", hostile))
    assert (rows[0]["host"], rows[0]["region"], rows[0]["label"]) == ("'" + SPELLED,) * 3
    assert not any(cell.startswith(("=", "+", "@")) for row in rows for cell in row.values())


def test_a_label_that_comes_late_moves_its_allocation(bare_node, export, tmp_path):
    capture = captures.Capture()
    job = capture.process()
    bare, first, second = job.site(), job.site(label="first"), job.site(label="second")
    job.relabel(1, job.allocate(1, bare, MIB), first)
    late = job.allocate(2, bare, 2 * MIB)
    job.allocate(3, first, 4 * MIB)
    job.relabel(4, late, second)
    job.free(5, job.allocate(5, first, MIB))
    job.exit(6)
    path = capture.save(tmp_path / "labels.gpumem")

    assert [
        (r["event"], int(r["bytes"]) // MIB, r["label"]) for r in rows_of(export("csv", path))
    ] == [
        *[("allocate", 1, "first"), ("allocate", 2, ""), ("allocate", 4, "first")],
        *[("relabel", -2, ""), ("relabel", 2, "second"), ("allocate", 1, "first")],
        ("free", -1, "first"),
    ]
    assert_same_groups(bare_node, path, export("mem-events", path))


def assert_same_groups(node, original, exported, *arguments):
    """Both hold the same in each region and label, at the peak and at the end."""
    for moment in ("peak", "now"):
        query = ["stacks", "--by", "region,label", "--at", moment, *arguments]
        before, after = (node.query(*query, "--file", path) for path in (original, exported))
        assert after["complete"]
        held = [{g["name"]: g["bytes"] for g in a["groups"] if g["bytes"]} for a in (before, after)]
        assert held[0] == held[1]


def test_mem_events_reads_back_the_same(bare_node, export, solver, tmp_path):
    for space in ("device", "pinned"):
        assert_same_groups(bare_node, solver, export("mem-events", solver), "--space", space)
    gap = captures.interrupted(tmp_path / "gap.gpumem")
    assert_same_groups(bare_node, gap, export("mem-events", gap, warning="records were lost"))


def test_mem_events_keeps_a_leak_that_the_teardown_took_back(bare_node, export, tmp_path):
    capture = captures.Capture()
    job = capture.process()
    block = job.allocate(1, job.site(label="lost"), MIB)
    job.report(2, goodbye={"time_ns": captures.ns(2)})
    job.record(3, 2, *block)
    exported = export("mem-events", capture.save(tmp_path / "leak.gpumem"))
    assert bare_node.query("leaks", "--file", exported)["bytes"] == MIB


def test_mem_events_names_stay_on_their_line(bare_node, export, hostile):
    answer = bare_node.query("stacks", "--by", "region,label", "-f", export("mem-events", hostile))
    assert (answer["groups"][0]["region"], answer["groups"][0]["label"]) == ([SPELLED], SPELLED)


def test_ms_print_finds_the_peak_and_its_tree(export, solver, hostile):
    printed = readers.ms_print(export("massif", solver))
    assert "5 (peak)" in printed
    assert re.search(rf"^ +5 +6,000 +{PEAK:,} +{PEAK:,} ", printed, re.M)
    assert "->72.73% (2,147,483,648B) 0x0: solve (app.py:7)" in printed
    assert "(536,870,912B) 0x0: main (app.py:7)" in printed
    assert "(2,415,919,104B) 0x0: step" not in printed
    assert "(2,147,483,648B) 0x0: scratch" in readers.ms_print(
        export("massif", solver, "--by", "region,label")
    )
    assert SPELLED.replace("#", "_") in readers.ms_print(export("massif", hostile))


def test_pprof_gives_bytes_and_lines(export, solver, hostile):
    path = export("pprof", solver)
    assert gzip.decompress(path.read_bytes())
    table = readers.pprof("-top", "-lines", "-unit=B", path)
    assert f"of {PEAK}B total" in table
    assert re.search(rf"^{2048 * MIB}B .* solve /src/app\.py:7$", table, re.M)
    assert re.search(rf"^ +0 .* {2304 * MIB}B .* step /src/app\.py:7$", table, re.M)
    assert "of 3 total" in readers.pprof("-top", "-sample_index=inuse_objects", path)
    at_exit = export("pprof", solver, "--at", "exit")
    assert f"of {512 * MIB}B total" in readers.pprof("-top", "-unit=B", at_exit)
    assert SPELLED in readers.pprof("-raw", export("pprof", hostile))


def flame_titles(path):
    svg = ElementTree.fromstring(readers.flamegraph(path).replace("\uffff", ""))
    return [title.text for title in svg.iter("{http://www.w3.org/2000/svg}title")]


def test_folded_stacks_make_a_flame_graph(export, solver, hostile):
    titles = flame_titles(export("folded", solver))
    assert f"all ({PEAK:,} bytes, 100%)" in titles
    assert f"step (app.py:7) ({2304 * MIB:,} bytes, 81.82%)" in titles
    by_region = export("folded", solver, "--by", "region,label").read_text()
    assert by_region.splitlines()[0] == f"step;solve;scratch {2048 * MIB}"
    for grouping, n_frames in (("stack", 2), ("region", 2)):
        titles = flame_titles(export("folded", hostile, "--by", grouping))
        assert len(titles) == 1 + n_frames
        assert f"all ({4 * MIB:,} bytes, 100%)" in titles


def trace_events(path):
    """Also checks what Perfetto demands: the slices of one row nest or keep apart."""
    events = json.loads(path.read_bytes())["traceEvents"]
    slices = [e for e in events if e["ph"] == "X"]
    for a in slices:
        for b in slices:
            if (a["pid"], a["tid"]) == (b["pid"], b["tid"]):
                assert not a["ts"] < b["ts"] < a["ts"] + a["dur"] < b["ts"] + b["dur"]
    assert all(e["ph"] == "M" or e["ts"] >= 0 for e in events)
    return events


def test_perfetto_has_counters_regions_and_kernels_on_one_clock(export, solver, hostile):
    events = trace_events(export("perfetto", solver))
    counted = [(e["ts"], e["args"]["bytes"]) for e in events if e["name"] == "GPU 0 device memory"]
    assert (6e6, PEAK) in counted
    assert counted[-1] == (10e6, 0)
    slices = [(e["name"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"]
    assert ("assemble", 3e6, 0.4e6) in slices
    assert ("void axpy<float>(float*)", 3.1e6, 0.2e6) in slices
    assert [e["ts"] for e in events if e["name"] == "out of memory"] == [8e6]
    names = [e["name"] for e in trace_events(export("perfetto", hostile)) if e["ph"] == "X"]
    assert names == [SPELLED, SPELLED]


def test_perfetto_keeps_what_overlaps_and_hosts_apart(export, tmp_path):
    for host in ("a", "b"):
        capture = captures.Capture(host)
        job = capture.process()
        for start, end in ((1, 3), (2, 4), (4, 5)):
            job.kernel(start, end, "k")
            job.span(start, end, "range")
        job.exit(6)
        capture.save(tmp_path / f"{host}.gpumem")
    events = trace_events(export("perfetto", tmp_path))
    assert len({e["pid"] for e in events}) == 2
    assert sum(e["name"] == "k" for e in events) == 6
    assert [e["ph"] for e in events if e["name"] == "range"] == [*"XbeX"] * 2


def test_perfetto_itself_reads_every_slice_and_the_peak(export, solver, hostile, tmp_path):
    capture = captures.Capture("other")
    job = capture.process()
    for start, end in ((1, 3), (2, 4), (4, 5)):
        job.kernel(start, end, "k")
        job.span(start, end, "range")
    job.exit(6)
    capture.save(tmp_path / "overlapping.gpumem")

    path = export("perfetto", tmp_path)
    names = [e["name"] for e in trace_events(path) if e["ph"] in "Xbi"]
    sql = """select name from slice where dur >= 0
        union all select 'peak ' || cast(max(value) as int) from counter
        union all select 'problem: ' || name from stats where value > 0 and severity != 'info'"""
    assert sorted(readers.perfetto(path, sql)) == sorted([*names, f"peak {PEAK}"])


def test_every_format_works_live(node, export):
    job = node.job()
    job.call("alloc", 100 * MIB)
    job.call("spike", 1024 * MIB)
    job.call("launch", 3)
    job.call("sync")
    advice = "kernels are left out"

    rows = rows_of(export("csv", None, warning=advice))
    assert [int(row["total_bytes"]) // MIB for row in rows] == [100, 1124, 100]
    assert trace_events(export("perfetto", None, job.pid, warning=advice))
    assert f" {1124 * MIB}\n" in export("timeline", None).read_text()
    assert f"mem_heap_B={1124 * MIB}\n" in export("massif", None).read_text()
    assert f" {1024 * MIB}\n" in export("folded", None).read_text()
    assert b"inuse_space" in gzip.decompress(export("pprof", None).read_bytes())
    leaks = node.query("leaks", "--file", export("mem-events", None))
    assert (leaks["complete"], leaks["bytes"]) == (True, 100 * MIB)


@pytest.mark.sim_only
def test_a_thinned_history_says_so_and_a_recording_has_it_all(node, export):
    job = node.job()
    job.call("alloc", 100 * MIB)
    for _ in range(4):
        job.call("alloc_free", 5000, 4096)
        node.query("show", job.pid)
    job.call("spike", 1024 * MIB)
    exported = export("mem-events", None, warning="the history is thinned")
    process = node.query("ps", "--file", exported)["processes"][0]
    gpu = process["gpus"][0]
    assert process["complete"]
    assert (gpu["allocated_bytes"], gpu["peak_allocated_bytes"]) == (100 * MIB, 1124 * MIB)

    capture = node.folder / "run.gpumem"
    steps = ["use 0", *["alloc_free 5000 4096", "sleep 30"] * 4, "launch 7", "sync"]
    node.ctl("run", "-o", capture, "--", node.build.gpujob, *steps)
    events = [row["event"] for row in rows_of(export("csv", capture))]
    assert [events.count(e) for e in ("allocate", "free", "kernel")] == [20000, 20000, 7]


def test_stdin_and_stdout_work(bare_node, export, solver):
    with solver.open("rb") as capture:
        piped = bare_node.ctl("export", "--format", "csv", "--file", "-", stdin=capture).stdout
    assert piped == export("csv", solver).read_text()
    shown = Terminal(bare_node, "export", "--format", "pprof", "--file", solver).finish()
    assert "pprof is binary" in shown


@pytest.mark.parametrize("name", FORMATS)
def test_a_failed_write_leaves_the_old_file(bare_node, solver, tmp_path, name):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    output = tmp_path / "out"
    output.write_text("old")
    arguments = ["export", "--format", name, "--file", solver, "-o"]
    result = bare_node.ctl(*arguments, output, check=False, preexec_fn=limit_files)
    assert result.returncode == 1
    assert "cannot write" in result.stderr
    assert output.read_text() == "old"
    assert {*tmp_path.iterdir()} == {solver, output}
    assert "No space left" in bare_node.ctl(*arguments, "/dev/full", check=False).stderr


def test_a_signal_leaves_no_half_file(bare_node, tmp_path):
    os.mkfifo(tmp_path / "input")
    arguments = ["export", "--format", "csv", "--file", tmp_path / "input", "-o", tmp_path / "out"]
    process = bare_node.spawn([bare_node.build.gpumemctl, *arguments], traced=False)
    with open(tmp_path / "input", "wb"):
        wait_until(lambda: list(tmp_path.glob(".gpumemctl*")), "the draft")
        process.signal(signal.SIGTERM)
        assert process.wait() == -signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["input"]


def test_output_follows_links_keeps_modes_and_spares_captures(bare_node, solver, hostile, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    arguments = ["export", "--format", "folded", "--file", solver, "-o"]
    assert bare_node.query(*arguments, tmp_path / "link")["output"] == str(tmp_path / "link")
    assert "solve" in (tmp_path / "real").read_text()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600

    for capture in (solver, hostile):
        before = capture.read_bytes()
        assert "is a capture" in bare_node.ctl(*arguments, capture, check=False).stderr
        assert capture.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "export needs --format timeline, csv"),
        (["--format", "xml"], 2, "not 'xml'"),
        (["--format", "csv", "--at", "peak"], 2, "--format csv has no option --at"),
        (["--format", "csv", "--json"], 2, "needs -o"),
        (["--format", "timeline"], 1, "3 processes match"),
        (["--format", "csv", "99"], 1, "no process with PID 99"),
    ],
)
def test_mistakes_are_named(bare_node, tmp_path, arguments, status, message):
    capture = captures.ranks(tmp_path / "ranks.gpumem")
    result = bare_node.ctl("export", "--file", capture, *arguments, check=False)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr
