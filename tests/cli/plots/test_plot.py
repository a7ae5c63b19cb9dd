"""`plot` and `timeline`: the figures, and the pictures that are drawn of them."""

import ctypes.util
import json
import os
import re
import signal
from pathlib import Path
from xml.etree import ElementTree

import plot_captures as captures
import plot_readers as readers
import pytest

from cli.cli_terminal import Terminal, uncoloured, width
from harness import MIB, eventually, wait_until

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def solver(tmp_path):
    return captures.solver(tmp_path / "solver.gpumem")


def maxima(answer):
    return [(group["name"], group["max_bytes"] // MIB) for group in answer["groups"]]


def draw_svg(node, capture, *arguments):
    path = node.folder / "plot.svg"
    node.ctl("plot", "--file", capture, "-o", path, *arguments)
    return ElementTree.parse(path).getroot()


def texts(svg):
    return [element.text for element in svg.iter(SVG + "text")]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], [("step/solve", 2048), ("setup", 512), ("step/assemble", 256)]),
        (["--depth", 1], [("step", 2304), ("setup", 512)]),
        (["--top", 1], [("step/solve", 2048), ("other", 768)]),
        (["--by", "label"], [("scratch", 2048), ("mesh", 512), ("matrix", 256)]),
        (["--by", "region,label", "--top", 1], [("step/solve: scratch", 2048), ("other", 768)]),
        (["--by", "stack", "--top", 1], [("solve (app.py:7)", 2048), ("other", 768)]),
        (["--by", "library"], [("app.py", 2816)]),
        (["--by", "kind"], [("allocations", 2816)]),
        (["--by", "gpu"], [("GPU 0", 2816)]),
        (["--by", "kind", "--space", "pinned"], [("pinned", 32)]),
        (["--from", "4s", "--to", "5s"], [("setup", 512), ("step/assemble", 256)]),
    ],
)
def test_each_group_has_its_own_maximum(bare_node, solver, arguments, expected):
    answer = bare_node.query("plot", "--file", solver, *arguments)
    assert maxima(answer) == expected
    assert all(group["exact"] for group in answer["groups"])
    assert all(total == sum(parts) for _, total, *parts in answer["points"])
    assert answer == bare_node.query("timeline", "--file", solver, *arguments)


def test_a_whole_gpu_is_stacked_by_process_and_an_ended_one_holds_nothing(bare_node, tmp_path):
    capture = captures.ranks(tmp_path / "ranks.gpumem")
    answer = bare_node.query("plot", "--file", capture, "--gpu", 0)
    assert [(g["pid"], g["max_bytes"] // MIB) for g in answer["groups"]] == [
        (101, 550),
        (100, 400),
        (102, 200),
    ]
    totals = [(seconds, total // MIB) for seconds, total, *_ in answer["points"]]
    assert totals == [(0, 0), (1, 400), (2, 700), (3, 900), (4, 500), (5, 750), (6, 750)]
    assert (answer["pid"], answer["exact_sum"], answer["peak"]["exact"]) == (None, True, True)

    drawn = texts(draw_svg(bare_node, capture, "--gpu", 0))
    assert {"the GPU has 1.0 GiB", "out of memory in PID 101 (asked for 250.0 MiB)"} <= {*drawn}
    job = bare_node.query("plot", "--file", capture, "--job", "run:r", "--by", "region")
    assert maxima(job) == [("model", 700), ("data", 210)]


def test_a_failure_that_is_retried_at_once_is_one_mark_with_its_size(bare_node):
    capture = Path(__file__).parents[2] / "captures/pytorch-oom.gpumem"
    marks = [text for text in texts(draw_svg(bare_node, capture)) if "out of memory" in text]
    assert marks == ["out of memory (asked for 16.0 GiB, try 2)"]


def test_svg_has_units_marks_and_a_legend_and_shows_a_microsecond_spike(bare_node, solver):
    svg = draw_svg(bare_node, solver)
    wanted = {"1.0 GiB", "10 s", "peak 2.8 GiB at 6.0 s", "out of memory (asked for 100.0 GiB)"}
    assert wanted | {"setup", "512.0 MiB"} <= {*texts(svg)}

    def height_of(label):
        return next(float(e.get("y")) for e in svg.iter(SVG + "text") if e.text == label) - 4

    band = next(p for p in svg.iter(SVG + "path") if p.findtext(SVG + "title") == "step/solve")
    numbers = [float(n) for n in re.findall(r"[\d.]+", band.get("d"))]
    top = min(numbers[1::2])
    gibs = (height_of("0") - top) / (height_of("0") - height_of("1.0 GiB"))
    assert gibs == pytest.approx(2.75, abs=0.03)
    left, right = (x for x, y in zip(numbers[::2], numbers[1::2], strict=True) if y == top)
    assert right - left == 2


def test_a_gap_is_shown_and_only_the_peak_stays_exact(bare_node, tmp_path):
    capture = captures.interrupted(tmp_path / "gap.gpumem")
    assert {"gap", "~800.0 MiB", "peak 900.0 MiB at 4.0 s"} <= {
        *texts(draw_svg(bare_node, capture))
    }
    shown = bare_node.ctl("plot", "--file", capture).stdout
    assert "gap from 2.0 s to 6.0 s" in shown
    assert "~ Not known to be exact: some memory records were lost." in shown


def test_png_is_a_picture_with_each_colour_of_the_svg(bare_node, solver, tmp_path):
    readers.require(ctypes.util.find_library("cairo"), "cairo")
    for capture in (captures.hostile(tmp_path / "hostile.gpumem"), solver):
        printed = bare_node.ctl("plot", "--file", capture, "-o", tmp_path / "plot.PNG").stdout
    assert re.search(r"512\.0 MiB +1\.0 s +setup", printed)

    program = (
        "import json, sys; from PIL import Image; image = Image.open(sys.argv[1], formats=['PNG']);"
        "print(json.dumps({'#%02x%02x%02x' % rgb: n for n, rgb in image.getcolors(1 << 24)}))"
    )
    areas = json.loads(
        readers.read(readers.python_with("PIL"), "-c", program, tmp_path / "plot.PNG")
    )
    paths = draw_svg(bare_node, solver).iter(SVG + "path")
    colours = {path.findtext(SVG + "title"): path.get("fill") for path in paths}
    # 512 MiB for 9 s against 256 MiB for 3 s.
    assert areas[colours["setup"]] / areas[colours["step/assemble"]] == pytest.approx(6, rel=0.1)


def test_png_without_cairo_says_what_to_do_and_keeps_the_old_file(bare_node, solver, tmp_path):
    (tmp_path / "libcairo.so.2").write_text("not a library")
    (tmp_path / "plot.png").write_text("old")
    arguments = ["plot", "--file", solver, "-o", tmp_path / "plot.png"]
    result = bare_node.ctl(*arguments, check=False, env={"LD_LIBRARY_PATH": tmp_path})
    assert result.returncode == 1
    assert "PNG needs cairo" in result.stderr
    assert (tmp_path / "plot.png").read_text() == "old"
    assert not list(tmp_path.glob(".gpumemctl*"))


def test_png_needs_no_installed_font(bare_node, solver, tmp_path):
    readers.require(ctypes.util.find_library("cairo"), "cairo")
    (tmp_path / "fonts.conf").write_text("<fontconfig/>")
    arguments = ["plot", "--file", solver, "-o", tmp_path / "plot.png"]
    env = {"FONTCONFIG_FILE": tmp_path / "fonts.conf"}
    bare_node.ctl(*arguments, env=env)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_names_stay_text(bare_node, tmp_path):
    capture = captures.hostile(tmp_path / "hostile.gpumem")
    svg = draw_svg(bare_node, capture)
    assert {e.tag.removeprefix(SVG) for e in svg.iter()} == {"svg", "title", "rect", "path", "text"}
    assert '=1+1,"<script>&\\; #\\n\\x1b[31m\\u202e\ufffd é 7' in texts(svg)
    for command in ("plot", "timeline"):
        shown = Terminal(bare_node, command, "--file", capture, env={"NO_COLOR": "1"}).finish()
        assert "<script>" in shown
        assert not re.search("[\x1b\u202e]", shown)


@pytest.mark.parametrize("columns", [20, 33, 80, 250])
def test_the_terminal_plot_fits(bare_node, solver, tmp_path, columns):
    for capture in (solver, captures.hostile(tmp_path / "a"), captures.interrupted(tmp_path / "b")):
        shown = Terminal(bare_node, "plot", "--file", capture, columns=columns).finish()
        # Older Pythons take an unassigned character to be wide.
        assert max(map(width, shown.replace("\uffff", "?").splitlines())) <= columns
        assert "\x1b[38;5;" in shown
        lines = uncoloured(shown).splitlines()
        at = next(i for i, line in enumerate(lines) if line.strip() == "▼")
        assert lines[at + 1][lines[at].index("▼")] in "▁▂▃▄▅▆▇█"


def test_without_colour_or_unicode_groups_differ_in_texture(bare_node, solver):
    env = {"NO_COLOR": "1", "LC_ALL": "C"}
    shown = Terminal(bare_node, "plot", "--file", solver, env=env).finish()
    assert shown.isascii()
    assert "\x1b" not in shown
    plot, legend = shown.split("MAXIMUM")
    fills = re.findall(r"^(\S) +[\d.]+ [MG]iB", legend, re.M)
    assert len({*fills}) == 3
    assert all(fill in plot for fill in fills)
    assert re.search(r"^ +0\+[-+]+X[-+]+$", plot, re.M)


def test_a_process_that_allocated_nothing_is_drawn_empty(bare_node, solver):
    assert "Nothing was allocated." in texts(draw_svg(bare_node, solver, "--space", "managed"))
    shown = bare_node.ctl("plot", "--file", solver, "--space", "managed").stdout
    assert "Nothing was allocated" in shown


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["plot", "-o", "a.pdf"], 2, "neither .svg nor .png"),
        (["plot", "--from", "peak"], 2, "--from needs a time"),
        (["plot", "--points", "3"], 2, "16 to 100000"),
        (["plot", "--from", "1h"], 1, "lasts 10.000 s"),
        (["plot", "-o", "missing/a.svg"], 1, "cannot write missing/a.svg: No such file"),
        (["plot", "--gpu", "1"], 1, "no traced process matches"),
        (["stacks", "--by", "process"], 1, "only plot and timeline"),
    ],
)
def test_mistakes_are_named(bare_node, solver, arguments, status, message):
    result = bare_node.ctl(*arguments, "--file", solver, check=False)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


def test_a_slow_read_shows_progress_on_a_terminal_and_wipes_it(bare_node, solver, tmp_path):
    os.mkfifo(tmp_path / "slow")
    terminal = Terminal(bare_node, "plot", "--file", tmp_path / "slow")
    data = solver.read_bytes()
    reading = captures.frame(captures.encode("Event", {"time_ns": 1}))
    first_end = 12 + int.from_bytes(data[8:12], "little")
    with open(tmp_path / "slow", "wb", buffering=0) as pipe:
        pipe.write(data[:first_end])
        wait_until(lambda: pipe.write(reading * 16) and terminal.has_shown("\rreading "), "the bar")
        pipe.write(data[first_end:])
    assert re.search(r"\r +\r\S*solver", terminal.finish())


def test_a_live_spike_survives_the_daemons_thinning(node):
    job = node.job()
    job.call("alloc", 100 * MIB)
    job.call("alloc_free", 12000, 4096)
    node.query("show", job.pid)
    job.call("spike", 1024 * MIB)
    job.call("alloc_free", 12000, 4096)

    answer = node.query("plot", job.pid, "--by", "kind", "--points", 16)
    assert answer["thinned"]
    assert len(answer["points"]) <= 16
    assert (answer["peak"]["bytes"], answer["peak"]["exact"]) == (1124 * MIB, True)
    assert max(point[1] for point in answer["points"]) == 1124 * MIB


def test_live_processes_on_one_gpu(node):
    jobs = [node.job(), node.job(), node.job(traced=False)]
    for job, size in zip(jobs, (300, 200, 100), strict=True):
        job.call("alloc", size * MIB)
    jobs[1].fails("alloc", 1 << 40)

    def check():
        answer = node.query("plot", "--gpu", jobs[0].uuid())
        assert [g["pid"] for g in answer["groups"]] == [jobs[0].pid, jobs[1].pid]
        assert answer["peak"]["bytes"] == 500 * MIB
        assert [oom["pid"] for oom in answer["ooms"]] == [jobs[1].pid]
        assert answer["n_untraced"] >= 1

    eventually(check)


def test_a_restarted_daemon_shows_a_gap(node):
    job = node.job()
    job.call("alloc", 100 * MIB)
    node.query("show", job.pid)
    node.daemon.signal(signal.SIGKILL)
    node.daemon.wait()
    job.call("spike", 1024 * MIB)
    node.start_daemon()

    def check():
        result = node.ctl("plot", job.pid)
        assert "gap from" in result.stdout
        assert "peak 1.1 GiB" in result.stdout

    eventually(check)
