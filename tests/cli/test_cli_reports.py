"""The commands that answer questions, live and from captures."""

import re
import shutil
import signal

import pytest
from cli_terminal import Terminal, uncoloured, width

from harness import MIB, eventually, wait_until

pytestmark = pytest.mark.sim_only


def shows(node, pattern, *arguments):
    def check():
        text = node.ctl(*arguments).stdout
        assert re.search(pattern, text, re.MULTILINE), text
        return text

    return eventually(check)


def capture(node, name, *commands, **options):
    node.ctl("run", "-o", name, node.build.gpujob, "use 0", *commands, **options)
    return node.folder / name


def test_ps_shows_figures_and_unknowns(node):
    traced, untraced = node.job(), node.job(traced=False)
    traced.call("free", traced.call("alloc", 300 * MIB))
    traced.call("alloc", 100 * MIB)
    shows(node, rf"^ *{traced.pid} .* 100\.0 MiB +300\.0 MiB .* gpujob", "ps")
    text = shows(
        node, rf"^ *{untraced.pid} .* - +- +[\d.]+ MiB +~[\d.]+ MiB +gpujob +untraced\[1\]", "ps"
    )
    assert "\n[1] untraced: " in text
    shows(node, r"^ *all .* 100\.0 MiB", "devices")


def test_options_go_before_or_after_the_command_and_select(node):
    jobs = [node.job(device, env={"RANK": device}) for device in (0, 1)]
    for options in (["--rank", "1"], ["--gpu", jobs[1].uuid(1)[:12]], ["--job", jobs[1].pid]):
        assert node.query(*options, "show")["pid"] == jobs[1].pid
        assert node.query("show", *options)["pid"] == jobs[1].pid
    result = node.ctl("show", check=False)
    assert result.returncode == 1
    assert all(str(job.pid) in result.stderr for job in jobs)


def test_show_names_the_kernel_that_grew_local_memory(node):
    job = node.job()
    job.call("launch", 1, 2)
    job.call("sync")
    shows(node, r"local_memory\[1\] +[\d.]+ GiB[\s\S]*\[1\] The kernel big_stack", "show")


def test_waste_is_flagged_with_its_reason(bare_node):
    bare_node.start_daemon(config="unused_after = 100ms\n")
    bare_node.job()
    shows(bare_node, r"unused context\[1\][\s\S]*\[1\] unused context: a context", "ps")
    shows(bare_node, r"^Waste: unused context, [\d.]+ MiB on GPU \d", "show")


def test_kernels_are_demangled(node):
    path = capture(node, "k.gpumem", "launch 1200 1", "launch 3", "sync")
    kernels = node.query("kernels", "--file", path)["kernels"]
    assert {k["name"]: k["count"] for k in kernels} == {"void scale<float>(int)": 1200, "tick": 3}
    assert kernels[0]["mangled_name"] == "_Z5scaleIfEvi"
    shows(node, r" 1,200 .* void scale<float>\(int\)\n.* 3 +\.\.\. 1 more", "kernels", "--top=1")
    assert node.query("kernels", "--top=1")["n_omitted"] == 1


def test_kernels_for_opens_a_window(node):
    job = node.job(env={"GPUMEM_KERNELS": "off"})
    shows(node, "--for 5s", "kernels")

    def check():
        asking = node.spawn([node.build.gpumemctl, "kernels", "--for", "300ms"], traced=False)
        while asking.status is None:
            job.call("launch", 1)
            job.call("sleep", 5)
        assert re.search(r"[1-9][\d,]* launch(es)? of 1 kernel in 300", asking.read_line())

    eventually(check)


@pytest.mark.parametrize("columns", [48, 80, 132])
def test_output_fits_the_terminal_and_is_not_driven_by_the_job(node, columns):
    program = node.folder / "\x1b[2J訓練\n\udcff"
    shutil.copy(node.build.gpujob, program)
    job = node.spawn([program], env={"RANK": 12})
    for command in ("use 0", "leak 1G", "alloc_host 1M", "launch 5 1", "sync"):
        job.call(command)
    job.fails("alloc 900G")

    for command in ("ps", "devices", "show", "stacks", "kernels", "ooms", "leaks"):
        text = Terminal(node, command, columns=columns).finish()
        assert "\x1b[" in text
        assert "\x1b" not in uncoloured(text)
        assert max(map(width, text.splitlines())) <= columns, text
    assert "\\x1b[2J訓練\\n" in node.ctl("ps").stdout


def test_colour_is_for_terminals_that_want_it(node):
    node.job()
    assert "\x1b" not in node.ctl("ps").stdout
    for env in ({"NO_COLOR": "1"}, {"TERM": "dumb"}):
        text = Terminal(node, "ps", env=env).finish()
        assert "gpujob" in text
        assert "\x1b" not in text


def test_stacks_at_each_moment(node):
    path = capture(node, "s.gpumem", "leak 4M", "alloc 100M", "free $3", "alloc_managed 2M")
    for options, size in (("--at peak", 104), ("--at exit", 4), ("--space managed", 2)):
        assert node.query("--file", path, "stacks", *options.split())["bytes"] == size * MIB
    text = node.ctl("--file", path, "stacks", "--at=peak", "--top=1").stdout
    assert "100.0 MiB in 1 allocation (96.2%)" in text
    assert "... and 4.0 MiB in 1 more" in text
    shows(node, r"planted_leak +\S*memory\.c:\d+", "--file", path, "stacks")
    shows(node, r"^4\.0 MiB .*, by gpujob$", "--file", path, "stacks", "--by=library")
    assert "libc.so" not in text
    shows(node, "libc.so|libc_start", "--file", path, "stacks", "--all-frames")


def test_diff_between_moments_and_captures(node):
    old = capture(node, "old.gpumem", "leak 4M", "alloc 10M", "free $3")
    new = capture(node, "new.gpumem", "leak 6M", "alloc 10M", "free $3")

    answer = node.query("diff", old, new)
    assert [(g["bytes"], g["before_bytes"]) for g in answer["groups"]] == [(2 * MIB, 4 * MIB)]
    assert answer == node.query("stacks", "diff", "--file", old, "--file", new)
    shows(node, r"^Change  -10\.0 MiB", "diff", "--file", old, "--from=peak", "--to=exit")
    assert node.query("diff", "--file", old, "--from", "start")["bytes"] == 4 * MIB


def test_leaks_and_suppressions(node):
    path = capture(node, "l.gpumem", "leak 4M", "alloc 1M")
    shows(node, r"never freed 5\.0 MiB[\s\S]*planted_leak", "leaks", "--file", path)

    (node.folder / "known").write_text("function:planted_*\n")
    answer = node.query("leaks", "--file", path, "--suppressions", "known")
    assert (answer["bytes"], answer["suppressed_bytes"]) == (MIB, 4 * MIB)
    assert answer["suppressed"][0]["rule"] == "function:planted_*"


def test_a_killed_job_has_not_leaked(node):
    job = node.job()
    job.call("leak", MIB)
    job.kill()
    shows(node, "no chance to free", "leaks")
    shows(node, r"~[\d.]+ .*killed.*incomplete\[1\]", "ps", "--all")


def test_ooms_names_the_neighbour(node):
    neighbour, job = node.job(traced=False), node.job()
    neighbour.call("alloc 70G")
    shows(node, "untraced", "ps")
    job.fails("alloc 20G")
    shows(node, rf"could not get 20\.0 GiB[\s\S]*{neighbour.pid} .* 70\.\d GiB .*untraced", "ooms")


def test_ooms_says_when_the_holders_are_from_another_moment(node):
    job = node.job()
    node.daemon.signal(signal.SIGSTOP)
    job.fails("alloc 200G")
    job.call("sleep 200")
    node.daemon.signal(signal.SIGCONT)
    shows(node, r"holders were read \S+ m?s (after|before) the failure", "ooms")


def test_a_folder_of_captures_and_one_named_twice(node):
    (node.folder / "all").mkdir()
    paths = [capture(node, f"all/{rank}.gpumem", env={"RANK": rank}) for rank in (0, 1)]
    rows = node.query("ps", "--file", "all", "--file", paths[0])["processes"]
    assert [row["rank"] for row in rows] == [0, 1]


def test_a_cut_capture_is_read_with_a_warning(node):
    path = capture(node, "c.gpumem", "alloc 3M")
    path.write_bytes(path.read_bytes()[:-3])
    result = node.ctl("ps", "--file", path)
    assert "warning" in result.stderr
    assert "3.0 MiB" in result.stdout


@pytest.mark.parametrize("ending", ["exit", "interrupt", "for"])
def test_record_takes_what_came_before_and_ends_whole(node, ending):
    job = node.job()
    job.call("alloc", 5 * MIB)
    shows(node, "5.0 MiB", "ps")
    limit = ["--for", "100ms"] if ending == "for" else []
    recorder = node.spawn([node.build.gpumemctl, "record", "-o", "%p", *limit], traced=False)
    path = node.folder / str(job.pid)
    wait_until(lambda: path.exists() and path.stat().st_size)
    if ending == "exit":
        job.finish()
    elif ending == "interrupt":
        recorder.signal(signal.SIGINT)

    assert recorder.wait() == 0
    assert node.ctl("show", "--file", path).stderr == ""
    assert node.query("show", "--file", path)["gpus"][0]["peak_allocated_bytes"] == 5 * MIB


def test_a_refused_recording_leaves_the_old_file(node):
    (node.folder / "old").write_text("precious")
    assert node.ctl("record", 1, "-o", "old", check=False).returncode == 1
    assert (node.folder / "old").read_text() == "precious"
