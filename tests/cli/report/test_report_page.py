"""The report, as a user meets it in a browser."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from report_page import Page, start_browser

from cli.plots.counted_captures import counted_capture
from cli.plots.plot_captures import Capture
from daemon.wire import launch_totals
from harness import MIB, eventually

pytestmark = pytest.mark.sim_only

GIB = 1024 * MIB
JOB = Path(__file__).with_name("report_job.py")
CAPTURES = sorted(Path(__file__).parents[2].glob("captures/*.gpumem"))
SOLVER = Path(__file__).parents[2] / "injector/regions/solver.mem_events"
HOSTILE = (
    "</script><script>document.title='broken'</script><img src=x onerror=alert(1)><!--"
    "&amp;\"'${1}\u202e\x1b[31m名"
)


@pytest.fixture(scope="module")
def browser():
    browser = start_browser()
    yield browser
    browser.quit()


@pytest.fixture
def page(browser, node):
    page = Page(browser, node)
    yield page
    page.expect_no_errors()


def record(node, *argv, name="job.gpumem", env=None):
    path = node.folder / name
    node.ctl("run", "-o", path, "--", *argv, check=False, env=env)
    return path


def gpujob(node, *commands, **options):
    return record(node, node.build.gpujob, "use 0", *commands, **options)


def python_job(node, *arguments):
    if "asan" in node.run(["ldd", node.build.injector]).stdout:
        pytest.skip("Python cannot load an injector that was built with a sanitizer")
    return record(node, sys.executable, JOB, *arguments)


def test_a_capture_gives_every_section(page, node):
    commands = ["alloc 2G", "spike 5G", "leak 512M", "launch 30 1", "launch 4", "sync", "free $2"]
    assert page.open("--file", gpujob(node, *commands)).endswith(": 1 process.\n")

    assert re.search(r"Peak allocated\s+7.0 GiB", page.text("#summary"))
    assert "never freed 512.0 MiB" in page.text("#summary")
    assert page.texts("#timeline .peak") == ["peak 7.0 GiB"]
    assert page.rows("#timeline")[-1] == ["total", "7.0 GiB", "7.0 GiB"]
    assert page.texts("#peak .flame button")[0] == "all: 7.0 GiB"
    assert page.texts("#last .flame button")[0] == "all: 512.0 MiB"
    assert page.rows("#breakdown")[0][:2] == ["allocations", "512.0 MiB"]
    assert "planted_leak" in page.text("#leaks")
    assert "34 launches of 2 kernels" in page.text("#kernels")
    assert "No failed allocation" in page.text("#ooms")
    assert "~" not in page.text("#summary") + page.text("#timeline")

    page.click("nav a", "Kernels")
    assert page.browser.execute_script("return scrollY") > 0


def test_kernels_sort_and_filter(page, node):
    page.open("--file", gpujob(node, "launch 30 1", "launch 4", "launch 100 2", "sync"))

    def counts():
        return [row[2] for row in page.rows("#kernels")]

    assert counts() == ["100", "30", "4"]
    page.click("#kernels th button", "Count")
    page.press("ENTER")
    assert counts() == ["4", "30", "100"]
    page.click("#kernels th button", "Kernel")
    assert counts() == ["100", "4", "30"]
    page.one("#kernels input").send_keys("SCALE<")
    assert [row[-1] for row in page.rows("#kernels")] == ["void scale<float>(int)"]


def test_sampled_times_are_marked_as_estimates(page, node):
    capture = Capture()
    process = capture.process()
    graph = {"is_graph": True, "graph_kernels": 412}
    for name, extra, totals in [("graph 3", graph, (5, 2, 10**6)), ("rare", {}, (7,))]:
        work = process.define("work", {"gpu": 1, "name": process.define("text", name), **extra})
        process.report(1, launches=launch_totals(work, *totals))
    process.report(1, status={"hooks": "HOOKS_DIRECT", "counts_launches": True})
    page.open("--file", capture.save(node.folder / "sampled.gpumem"))

    rows = {row[-1]: row[:3] for row in page.rows("#kernels")}
    assert rows == {"graph 3 (412 kernels)": ["~1.0 ms", "~100.0%", "5"], "rare": ["-", "-", "7"]}
    assert "12 launches of 2 kernels and graphs" in page.text("#kernels")
    assert "leave out 7 launches" in page.text("#kernels")
    assert "Copies and memsets are not seen" in page.text("#kernels")
    assert "~1.0 ms" in page.text(".tiles") and "7 with no estimate" in page.text(".tiles")


def test_the_timeline_zooms_by_mouse_and_keyboard(page, node):
    page.open("--file", gpujob(node, "alloc 1G", "spike 5G", "sleep 500", "try alloc 200G"))
    assert re.search(r"Peak footprint\s+6\.5 GiB", page.text(".tiles"))
    whole = page.text("#timeline .range")
    chart = page.centre(page.one("#timeline .chart"))
    assert "out of memory: 200.0 GiB" in page.texts("#timeline .oom text")

    # From the middle of the quiet time after the spike, which a loaded machine may move.
    peak_x = float(page.one("#timeline .peak circle").get_attribute("cx"))
    oom_x = float(page.one("#timeline .oom line").get_attribute("x1"))
    start = round((peak_x + oom_x - chart.size["width"]) / 2)
    drag = page.actions().move_to_element_with_offset(chart, start, 0).click_and_hold()
    drag.move_by_offset(10, 0).release().perform()
    assert page.text("#timeline .range") != whole
    assert page.all("#timeline :is(.peak, .oom)") == []
    page.actions().move_by_offset(5, 0).perform()
    assert page.rows("#timeline")[-1] == ["total", "1.0 GiB", "6.0 GiB"]

    page.click("#timeline button", "Reset")
    assert page.text("#timeline .range") == whole
    page.press("TAB", *"+" * 40)
    assert page.texts("#timeline .peak") == ["peak 6.0 GiB"]
    page.press(".")
    assert page.rows("#timeline")[-1][1] == "1.0 GiB"
    page.press("0", "+", "+", "ARROW_RIGHT")
    assert page.text("#timeline .range") != whole
    page.press(*"-" * 4)
    assert page.text("#timeline .range") == whole


def test_flame_graphs_zoom_by_mouse_and_keyboard(page, node):
    page.open("--file", python_job(node, "0"))

    def share(start):
        boxes = [box for box in page.all("#peak .flame button") if box.text.startswith(start)]
        return boxes and round(boxes[0].size["width"] / page.one("#peak .flame").size["width"], 2)

    assert (share("load_weights"), share("forward")) == (0.75, 0.25)
    page.click("#peak .flame button", "train")
    assert (share("load_weights"), share("forward")) == ([], 1)
    assert "1.0 GiB (25.0%)" in page.text("#peak .readout")
    page.click("#peak .flame button", "all")
    page.press("ARROW_DOWN", "ARROW_DOWN", "ARROW_DOWN", "ENTER")
    assert (share("load_weights"), share("forward")) == (1, [])
    page.press("ESCAPE")
    assert share("forward") == 0.25

    page.one("#peak input").send_keys("forw")
    n_boxes = len(page.all("#peak .flame button"))
    page.click("#peak .choices button", "all frames")
    assert len(page.all("#peak .flame button")) > n_boxes
    assert [text[:7] for text in page.texts("#peak .found")] == ["forward"]
    assert "No device memory is held" in page.text("#last")


def test_the_steadiest_group_lies_lowest(page):
    page.open("--file", Path(__file__).parents[2] / "captures/pytorch-regions.gpumem")
    names = [row[0] for row in page.rows("#timeline")]
    lowest = page.all("#timeline .layer")[-1].get_attribute("style")
    assert names[0] == "forward" and f"--series-{names.index('model')}" in lowest


def test_ranks_share_one_report(page, node):
    gpujob(node, "alloc 9G", "free $2", name="0.gpumem", env={"RANK": 0})
    gpujob(node, "alloc 1G", "alloc 200G", name="1.gpumem", env={"RANK": 1})
    gpujob(node, "alloc 2G", "free $2", name="2.gpumem", env={"RANK": 2})
    page.open("--file", node.folder)

    assert [row[1] for row in page.rows("#processes")] == ["0", "2", "1"]
    assert "died of out-of-memory" in page.rows("#processes")[2][-1]
    assert len(page.all("#together .layer")) == 3
    assert "rank 1" in page.text("#summary h2")
    assert "could not get 200.0 GiB on GPU 1. It did not recover." in page.text("#ooms")
    assert "gpujob (failed)" in page.text("#ooms")

    page.centre(page.all("#processes button.link")[0]).click()
    assert page.texts("#peak .flame button")[0] == "all: 9.0 GiB"
    page.click("nav option", page.texts("nav option")[2])
    assert page.texts("#timeline .peak") == ["peak 2.0 GiB"]

    page.open("--file", node.folder, "--rank", 2)
    assert "rank 2" in page.text("h1") and page.all("#processes") == []
    assert page.open("--file", node.folder, "--top", 1).endswith("3 processes, 1 in detail.\n")
    assert page.texts("#timeline .peak") == ["peak 1.0 GiB"]
    page.centre(page.all("#processes button.link")[0]).click()
    assert "has no details of this process" in page.text("#summary")


def test_a_live_node_shows_its_gaps_and_what_is_unknown(page, node):
    job, untraced = node.job(), node.job(traced=False)
    job.call("alloc", GIB)
    untraced.call("alloc", 4 * GIB)
    node.query("show", job.pid)  # The daemon then has that record, and takes it with it.
    node.daemon.kill()
    job.call("alloc", GIB)
    node.start_daemon()

    def has_caught_up():
        assert [row["complete"] for row in node.rows(job.pid)] == [True] and node.rows(untraced.pid)

    eventually(has_caught_up)
    page.open()
    assert page.all("#timeline .gap") and "incomplete" in page.text("#timeline")
    assert "last moment known" in page.text("#last h2")
    assert page.rows("#processes")[1][2:7] == ["-", "", "~4.5 GiB", "-", "4.5 GiB"]
    page.click("#processes button", str(untraced.pid))
    assert re.search(r"Peak allocated\s+-.*Untraced: no injector", page.text("#summary"), re.S)

    job.kill()
    eventually(lambda: node.query("stacks", job.pid, "--at", "exit"))
    page.open(job.pid)
    assert "~2.0 GiB" in page.text("#summary") and "no chance to free" in page.text("#leaks")


def test_names_from_the_job_stay_text(page, node):
    program = node.folder / "<img src=x>"
    shutil.copy(node.build.gpujob, program)
    record(node, program, "use 0", "alloc 1G", "alloc 200G", name="named.gpumem")
    python_job(node, "0", HOSTILE)
    page.open("--file", node.folder)

    shown = HOSTILE.replace("\u202e", "\\u202e").replace("\x1b", "\\x1b")
    page.click("nav option", next(text for text in page.texts("nav option") if "python" in text))
    page.click("#timeline .choices button", "stack")
    page.click("#last .flame button", "</script>")
    for section in ("#last", "#leaks", "#ooms", "#timeline"):
        assert shown in page.texts(section)[0], section
    assert "<img src=x>" in page.text("#processes") and "<img src=x>" in page.text("#together")
    assert page.browser.title == "GPU memory of 2 processes"
    assert len(page.all("script")) == 2 and page.all("img") == []


def test_the_policy_lets_nothing_else_run_or_load(page, node):
    page.open("--file", gpujob(node, "alloc 1G"))
    assert page.browser.execute_script("return performance.getEntriesByType('resource')") == []

    (node.folder / "extra.js").write_text("document.title = 'ran'")
    additions = "<script>document.title = 'ran'</script><script src=extra.js></script></body>"
    page.path.write_text(page.path.read_text().replace("</body>", additions))
    page.browser.refresh()
    complaints = page.browser.get_log("browser")
    assert sum("Content Security Policy" in entry["message"] for entry in complaints) == 2
    assert page.browser.title.startswith("GPU memory")


def test_a_big_job_is_cut_down_and_still_adds_up(page, node):
    page.open("--file", python_job(node, "3000"))
    boxes = page.texts("#last .flame button")
    assert boxes[0] == "all: 2.9 GiB" and "(2,000 smaller ones): 2.0 GiB" in boxes
    assert "from 3,000 stacks" in page.text("#leaks") and "in 2,900 more" in page.text("#leaks")
    assert page.path.stat().st_size < 2 * MIB


def test_light_dark_and_narrow(page, node):
    page.open("--file", gpujob(node, "alloc 1G", "launch 1", "alloc 200G"))

    def background():
        return page.one("body").value_of_css_property("background-color")

    light = background()
    page.click("nav button", "Theme")
    dark = background()
    preference = {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", preference)
    page.browser.set_window_size(500, 800)
    try:
        page.browser.refresh()
        assert light != dark == background()
        overflow = "return document.documentElement.scrollWidth - innerWidth"
        assert page.browser.execute_script(overflow) <= 0
    finally:
        page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})
        page.browser.set_window_size(1280, 1000)


def test_a_job_that_allocated_nothing(page, node):
    page.open("--file", gpujob(node, env={"GPUMEM_KERNELS": "off"}))
    assert "No device memory was allocated" in page.text("#timeline")
    assert "Kernel records were off" in page.text("#kernels")


def test_regions_and_labels_of_a_kokkos_file(page):
    page.open("--file", SOLVER)
    regions = page.node.query("stacks", "--file", SOLVER, "--by", "region", "--at", "peak")
    names = [row[-1] for row in page.rows("#regions")]
    assert len(regions["groups"]) > 1
    assert names[: len(regions["groups"])] == [group["name"] for group in regions["groups"]]
    assert page.texts("#timeline [aria-pressed=true]") == ["region"] and page.all(".peak")
    assert page.text("h1") == "GPU memory of solver.mem_events"
    assert any(text.startswith(names[0].split("/")[-1]) for text in page.texts("#peak .native"))
    assert not re.search("1970|null|undefined|NaN", page.text("main"))


@pytest.mark.needs_root
def test_another_user_gets_no_stacks(page, node):
    job = node.job()
    job.call("leak", GIB)
    client = shutil.copy(node.build.gpumemctl, node.folder)  # The build tree may be private.
    result = node.run([client, "report", "-o", "-"], user=65534, group=65534, extra_groups=[])
    assert result.returncode == 0 and "planted_leak" not in result.stdout
    page.path.write_text(result.stdout)
    page.browser.get(page.path.as_uri())
    assert "1.0 GiB" in page.text("#summary")
    assert all("Not available" in page.text(part) for part in ("#timeline", "#peak", "#kernels"))


def test_a_caching_allocator_is_explained(page, node):
    program = shutil.copy(node.build.gpujob, node.folder / "libc10_cuda.so")
    page.open("--file", record(node, program, "use 0", "alloc 1G"))
    assert all("grew the cache" in page.text(part) for part in ("#timeline", "#peak", "#last"))
    assert "it leaks is unknown" in page.text("#leaks") and "Suppressed" in page.text("#leaks")
    page.open("--file", node.folder, "--no-default-suppressions")
    assert "1.0 GiB in 1 segment" in page.text("#leaks")


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.stem)
def test_a_real_capture_agrees_with_the_terminal(page, node, capture):
    page.open("--file", capture)
    pid = re.search(r"PID (\d+)", page.text("h1") + page.text("#summary h2"))[1]
    title = node.ctl("stacks", pid, "--at", "peak", "--file", capture).stdout
    peak = re.search(r": (\S+ \w+) of device memory", title)[1]
    assert page.texts("#peak .flame button")[:1] == ([] if peak == "0 B" else [f"all: {peak}"])
    for choice in page.all(".choices [aria-pressed=false]"):
        page.centre(choice).click()
    assert not re.search(r"\b(undefined|NaN)\b", page.text("main"))


def test_counters_show_for_each_kernel_and_launch(page, node):
    capture = counted_capture(node.folder / "c.gpumem", n_skipped_collectives=4)
    page.open("--file", capture, "--per-launch")
    rows = page.rows("#kernels")
    assert ["2", "150", "25.0%", "3.0 KiB", "add(float*)"] in rows
    assert ["1", "1", "50", "50", "0.0%", "2.0 KiB", "add(float*)"] in rows
    assert ["1", "7", "-", "-"] in [row[:4] for row in rows]
    assert "in 3 passes each" in page.text("#kernels")
    assert "4 launches of collective kernels" in page.text("#kernels")
