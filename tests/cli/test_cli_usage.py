"""The command line, and what gpumemctl says when it cannot answer."""

import re
import socket

import pytest

pytestmark = pytest.mark.sim_only


def test_every_command_has_help_with_examples(bare_node):
    overview = bare_node.ctl("--help").stdout
    commands = re.findall(r"^  (\w+)  ", overview.split("Options:")[0], re.MULTILINE)
    assert {"run", "ps", "leaks"} <= set(commands)
    for command in commands:
        text = bare_node.ctl(command, "--help").stdout
        assert f"gpumemctl {command}" in text.split("Examples:")[1]
        assert max(map(len, text.splitlines())) <= 80
        assert text == bare_node.ctl("help", command).stdout


def test_version(bare_node):
    assert re.fullmatch(r"gpumemctl \d+\.\d+\.\d+\n", bare_node.ctl("--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "Usage:"),
        ("frobnicate", "unknown command 'frobnicate'"),
        ("ps --frob", "unknown option '--frob'"),
        ("ps --at peak", "ps has no option --at"),
        ("show 12x", "'12x' is not a PID"),
        ("show 0", "'0' is not a PID"),
        ("show slurm:4211", "no file has that name; a job needs --job"),
        ("history x.gpumem", "'x.gpumem' is not a PID"),
        ("devices 1", "'1' is one argument too many"),
        ("kernels x.gpumem --for 1s", "not a capture"),
        ("ps x.gpumem --socket y", "not both"),
        ("diff x.gpumem", "needs --from"),
        ("show 1 2", "'2' is one argument too many"),
        ("stacks --at soon", "not 'soon'"),
        ("stacks --by colour", "stack, library"),
        ("stacks --top", "--top needs"),
        ("kernels --for 1s --file x", "not a capture"),
        ("ps --file x --socket y", "not both"),
        ("diff", "needs --from"),
        ("record 1", "needs -o"),
        ("run", "needs a program"),
        ("run --fail-above 4x true", "not '4x'"),
        ("run --error-exitcode 256 true", "1 to 255"),
        ("run -o %x true", "% must be followed"),
    ],
)
def test_wrong_usage_exits_2_and_names_the_cause(bare_node, arguments, cause):
    result = bare_node.ctl(*arguments.split(), check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_with_no_daemon_the_error_says_how_to_start_one(bare_node):
    result = bare_node.ctl("ps", check=False)
    assert result.returncode == 1
    assert str(bare_node.socket) in result.stderr
    assert "systemctl start gpumemd" in result.stderr


def test_a_silent_daemon_times_out(bare_node):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(bare_node.socket))
        listener.listen()
        result = bare_node.ctl("ps", "--timeout", "100ms", check=False)
    assert result.returncode == 1
    assert "did not answer in 0.1 s" in result.stderr


def test_an_answer_that_cannot_be_written_is_a_failure(bare_node):
    result = bare_node.run(["sh", "-c", '"$0" --help >/dev/full', bare_node.build.gpumemctl])
    assert result.returncode == 1
    assert "No space left" in result.stderr


def test_env_survives_the_shell(bare_node):
    name = "it's $(odd) `x`"
    script = """eval "$("$0" env --socket "$1" --kernels off)" &&
        printf '%s\\n' "$CUDA_INJECTION64_PATH" "$GPUMEM_SOCKET" "$GPUMEM_KERNELS" "$GPUMEM_RUN" """
    result = bare_node.run(["sh", "-c", script, bare_node.build.gpumemctl, name])
    expected = [str(bare_node.build.injector), str(bare_node.folder / name), "off", ""]
    assert result.stdout.splitlines() == expected


@pytest.mark.parametrize(
    ("arguments", "env", "mode", "starts_cupti"),
    [
        ("run", {}, "on", True),
        ("run --kernels sampled", {}, "sampled", False),
        ("run --kernels off --sm-limit 50", {}, "off", True),
        ("run --json", {}, "on", False),
        ("run", {"GPUMEM_KERNELS": "off"}, "off", False),
        ("run", {"GPUMEM_KERNELS": "of"}, "on", True),
        ("env", {}, None, False),
        ("env --kernels sampled --memory-limit 1G", {}, "sampled", False),
        ("env --kernels on", {}, "on", True),
        ("env --metrics flop_count_sp", {}, None, True),
        ("env", {"GPUMEM_SM_LIMIT": "50"}, None, True),
    ],
)
def test_what_starts_cupti_says_so_once(node, arguments, env, mode, starts_cupti):
    words = arguments.split()
    program = ["--", "sh", "-c", "echo GPUMEM_KERNELS=$GPUMEM_KERNELS"] if "run" in words else []
    result = node.ctl(*words, *program, env={"GPUMEM_KERNELS": "", "GPUMEM_HOOKS": "", **env})
    modes = [line.split("=")[1] for line in result.stdout.splitlines() if "GPUMEM_KERNELS" in line]
    assert modes == ([mode] if mode else [])
    assert result.stderr.count("this starts CUPTI") == starts_cupti
    assert "CUPTI" not in result.stdout


@pytest.mark.parametrize("content", [b"", b"just some text, and long enough"])
def test_a_file_that_is_no_capture_is_refused(bare_node, content):
    (bare_node.folder / "x.gpumem").write_bytes(content)
    result = bare_node.ctl("--file", "x.gpumem", "show", check=False)
    assert result.returncode == 1
    assert "x.gpumem" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "env", "ending"),
    [
        ("run -- true", {}, "to avoid that, use --kernels sampled"),
        ("run --sm-limit 50 -- true", {}, "cuda-checkpoint fails"),
        ("run --kernels sampled -- true", {"GPUMEM_HOOKS": "cupti"}, "unset GPUMEM_HOOKS"),
        ("env", {"GPUMEM_HOOKS": "cupti"}, "unset GPUMEM_HOOKS"),
        ("run -- true", {"GPUMEM_KERNELS": "of"}, "=of is not sampled, on or off; taking it as on"),
        ("env", {"GPUMEM_HOOKS": "dir"}, "=dir is not auto, direct or cupti; taking it as auto"),
    ],
)
def test_notes_name_the_cure_or_the_bad_value(node, arguments, env, ending):
    result = node.ctl(*arguments.split(), env={"GPUMEM_KERNELS": "", "GPUMEM_HOOKS": "", **env})
    assert any(line.endswith(ending) for line in result.stderr.splitlines())
