"""The man pages and the completions have every command and option that the programs' help has."""

import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import wait_until

pytestmark = pytest.mark.sim_only

SOURCE = Path(__file__).resolve().parents[2]
SCRIPTS = SOURCE / "packaging/completions"
BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")

# Ctrl-T reports the line as completed so far.
SHELLS = {
    "bash": (
        ["bash", "--norc", "--noprofile", "-i"],
        f"""source {BASH_COMPLETION}; for f in {SCRIPTS}/*.bash; do source $f; done
        bind -x '"\\C-t": printf "<<%s>>\\n" "$READLINE_LINE"'""",
    ),
    "zsh": (
        ["zsh", "-f", "-i"],
        f"""fpath=({SCRIPTS} $fpath); autoload -U compinit; compinit -u -D; bindkey -e
        report() {{ printf '<<%s>>\\n' "$BUFFER" }}; zle -N report; bindkey '^T' report""",
    ),
}

COMPLETED = {
    "gpumemctl devi": "gpumemctl devices",
    "gpumemctl --socket ps devi": "gpumemctl --socket ps devices",
    "gpumemctl run --fail-a": "gpumemctl run --fail-above",
    "gpumemctl ps --fail-a": "gpumemctl ps --fail-a",
    "gpumemctl stacks diff --fro": "gpumemctl stacks diff --from",
    "gpumemctl stacks --at pe": "gpumemctl stacks --at peak",
    "gpumemctl stacks --by=lib": "gpumemctl stacks --by=library",
    "gpumemctl env --kernels of": "gpumemctl env --kernels off",
    "gpumemctl run --kernels sa": "gpumemctl run --kernels sampled",
    "gpumemctl export --format perf": "gpumemctl export --format perfetto",
    "gpumemctl show -f my": "gpumemctl show -f my\\ job.gpumem",
    "gpumemctl stacks --at peak my": "gpumemctl stacks --at peak my\\ job.gpumem",
    "gpumemctl history my": "gpumemctl history my",
    "gpumemctl diff my": "gpumemctl diff my\\ job.gpumem",
    "gpumemctl run -- gpumemct": "gpumemctl run -- gpumemctl",
    "gpumemctl run --stacks=off gpumemd --che": "gpumemctl run --stacks=off gpumemd --check-config",
    "gpumemd --exit": "gpumemd --exit-when-idle",
    "gpumemd --config my": "gpumemd --config my\\ job.gpumem",
}


def output_of(*argv):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout


def options_in_help(*argv):
    options = set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", output_of(*argv, "--help"), re.MULTILINE))
    assert "--help" in options
    return options


def offered(build, *words):
    lines = output_of(build.gpumemctl, "__complete", *words).splitlines()
    return {line.split("\t")[0] for line in lines}


@pytest.fixture(scope="module")
def commands(build):
    listing = output_of(build.gpumemctl, "--help").split("Commands:\n")[1].split("\n\n")[0]
    names = set(re.findall(r"^  (\w+)", listing, re.MULTILINE))
    assert {"run", "ps"} <= names
    return names


def test_every_command_and_option_is_offered(build, commands):
    assert offered(build, "") == commands
    assert offered(build, "-") == options_in_help(build.gpumemctl)
    for command in commands:
        assert offered(build, command, "-") == options_in_help(build.gpumemctl, command)


def test_only_values_that_an_option_takes_are_offered(build):
    assert offered(build, "stacks", "--at", "") == {"now", "peak", "exit"}
    assert offered(build, "stacks", "--top", "") == {"all"}
    assert offered(build, "run", "--memory-limit", "") == {"none"}
    assert offered(build, "ps", "--job", "") == set()
    assert {"region", "region,label"} <= offered(build, "stacks", "--by", "")


@pytest.mark.parametrize("words", [[], ["-", "--", ""], ["nonsense", "--format", ""], ["", ""]])
def test_odd_words_are_no_error(build, words):
    result = subprocess.run([build.gpumemctl, "__complete", *words], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_real_shell(bare_node, build, shell):
    if not shutil.which(shell) or (shell == "bash" and not BASH_COMPLETION.exists()):
        pytest.skip("needs zsh and bash-completion")
    argv, setup = SHELLS[shell]
    (bare_node.folder / "my job.gpumem").touch()
    (bare_node.folder / "setup").write_text(setup + "\nPS1='<<ready>>'\n")
    keyboard, terminal = pty.openpty()
    path = f"{build.gpumemctl.parent}:{os.environ['PATH']}"
    env = bare_node.environment({"PATH": path, "TERM": "xterm", "HOME": bare_node.folder})
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    process = subprocess.Popen(
        ["setsid", "--ctty", *argv], cwd=bare_node.folder, env=env, **streams
    )

    def answer_to(keys, pattern):
        screen = bytearray()

        def read():
            while select.select([keyboard], [], [], 0)[0]:
                screen.extend(os.read(keyboard, 65536))
            return re.search(pattern, screen.decode(errors="replace"))

        os.write(keyboard, keys.encode())
        wait_until(read, f"the answer to {keys!r}")
        return read()

    try:
        answer_to("source ./setup\n", "<<ready>>")
        lines = {
            typed: answer_to(f"\x15{typed}\t\x14", "<<(gpumem.*?) ?>>")[1] for typed in COMPLETED
        }
        assert lines == COMPLETED
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(terminal)


@pytest.fixture(scope="module")
def page(build):
    folder = build.root / "share/man"
    if not folder.exists() or not shutil.which("groff"):
        pytest.skip("needs groff, and a build with scdoc")

    def render(name):
        argv = ["groff", "-k", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=2000n"]
        path = folder / f"man{name[-1]}" / name
        result = subprocess.run([*argv, path], capture_output=True, text=True, check=True)
        assert result.stderr == ""
        return result.stdout

    return render


def test_the_pages_have_every_word_of_the_help(build, commands, page):
    programs = {"gpumemctl.1": [build.gpumemctl], "gpumemd.8": [build.gpumemd]}
    programs |= {f"gpumemctl-{name}.1": [build.gpumemctl, name] for name in commands}
    headings = {"Usage:", "or:", "Commands:", "Options:", "Examples:"}
    for name, argv in programs.items():
        shown = set(re.sub(r"gpumemctl-(\w+)\(1\)", r"\1", page(name)).split())
        assert set(output_of(*argv, "--help").split()) - headings - shown == set(), name


def test_the_page_of_settings_has_every_setting(build, page):
    settings = output_of(build.gpumemd, "--check-config", "--config", "/dev/null")
    keys = set(re.findall(r"^#?(\w+) =", settings, re.MULTILINE))
    assert "nvml_interval" in keys
    assert keys - set(re.findall(r"^ +(\w+) =", page("gpumemd.conf.5"), re.MULTILINE)) == set()


def test_each_setting_stands_above_its_own_meaning(page):
    assert re.search(r"metrics_window = \w+\n +How far back", page("gpumemd.conf.5"))
