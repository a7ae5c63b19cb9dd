"""SIGHUP makes the daemon read its settings again."""

import os
import signal
import socket

import pytest

from harness import GIB, wait_until

pytestmark = pytest.mark.sim_only

RULE = "user_limit = * memory=2G\n"


def defaults(node):
    return [rule["memory_limit_bytes"] for rule in node.query("limit")["defaults"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("user_limit = * memory=1G\nidle_after = soon\n", 'gpumemd.conf:2: idle_after: "soon"'),
        ("user_limit = no.such.user sm=5\n", 'there is no user "no.such.user"'),
        ("missing", "No such file"),
        ("pipe", "is not a regular file"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause_and_changes_nothing(bare_node, text, cause):
    daemon = bare_node.start_daemon(config=RULE)
    path = bare_node.folder / "gpumemd.conf"
    path.unlink()
    if text == "pipe":
        os.mkfifo(path)
    elif text != "missing":
        path.write_text(text)
    daemon.signal(signal.SIGHUP)
    wait_until(lambda: cause in daemon.log, "the refusal")
    assert defaults(bare_node) == [2 * GIB]
    assert cause in bare_node.query("limit")["settings_problem"]

    path.unlink(missing_ok=True)
    bare_node.reload("user_limit = * memory=3G\n")
    assert defaults(bare_node) == [3 * GIB]
    assert bare_node.query("limit")["settings_problem"] is None


def test_a_setting_that_needs_a_restart_is_named_and_the_rest_apply(node):
    for _ in range(2):
        node.reload(RULE + "keep_history = 1d\nmetrics_listen = 127.0.0.1:0\n")
    named = "only a restart can change keep_history, metrics_listen"
    assert node.daemon.log.count(named + "\n") == 2
    assert defaults(node) == [2 * GIB]
    checks = node.query("doctor")["checks"]
    assert ("warning", named) in [(check["result"], check["message"]) for check in checks]


def test_an_option_still_goes_before_the_file(bare_node):
    bare_node.start_daemon("--metrics-listen", "127.0.0.1:0")
    bare_node.reload(RULE)
    assert bare_node.query("limit")["settings_problem"] is None


def test_the_model_and_the_nvml_timer_take_their_new_settings(bare_node):
    node = bare_node
    node.start_daemon(config="nvml_interval = 1h\n")
    ended = node.job()
    ended.finish()
    assert node.rows(ended.pid)
    node.reload("keep_ended = 0\nnvml_interval = 10ms\nnvml_timeout = 100ms\n")
    wait_until(lambda: not node.rows(ended.pid), "the process to be forgotten")

    node.reload("nvml_interval = 1h\n")
    node.job()
    node.ctl("limit")
    node.fault("nvml-hang")
    before = node.daemon.log.count("NVML")
    node.reload("nvml_interval = 10ms\nnvml_timeout = 100ms\n")
    wait_until(lambda: node.daemon.log.count("NVML") > before, "a reading that nobody asked for")


@pytest.mark.parametrize("n_open", [1, 3])
def test_a_quota_that_is_lowered_to_or_below_its_use_refuses_more(node, n_open):
    sockets = [socket.socket(socket.AF_UNIX) for _ in range(n_open)]
    for one in sockets:
        one.connect(str(node.socket))
    node.reload("max_user_connections = 1\n")
    assert "max_user_connections" in node.ctl("ps", check=False).stderr
    node.reload("")
    node.ctl("ps")
    for one in sockets:
        one.close()
