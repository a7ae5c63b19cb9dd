"""Options, the socket and its lock, shutdown, and systemd."""

import errno
import os
import re
import shutil
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from peers import PeerProcess, client
from wire import Connection, Refused, capture_events

from harness import wait_until
from harness.polling import TIMEOUT

pytestmark = pytest.mark.sim_only
SYSTEMD = Path(__file__).parents[2] / "systemd"


def gpumemd(node, *arguments):
    return node.run([node.build.gpumemd, *arguments])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--colour"], "unknown option --colour"),
        (["--socket"], "--socket needs a value"),
        (["--socket", ""], "--socket needs a value"),
        (["--ready-fd", "99"], "not an open descriptor"),
        (["--exit-when-idle", "soon"], "not a duration"),
        (["start"], 'unexpected argument "start"'),
    ],
)
def test_wrong_usage_names_the_cause(bare_node, arguments, cause):
    result = gpumemd(bare_node, *arguments)
    assert result.returncode == 2
    assert cause in result.stderr


def test_help_and_version(bare_node):
    assert "Examples:" in gpumemd(bare_node, "--help").stdout
    assert re.fullmatch(r"gpumemd \d+\.\d+\.\d+\n", gpumemd(bare_node, "--version").stdout)


def test_a_bad_config_stops_the_start(bare_node):
    path = bare_node.folder / "bad.conf"
    assert "No such file" in gpumemd(bare_node, "--config", path).stderr
    path.write_text("\nadmin_group = no-such-group\n")
    result = gpumemd(bare_node, "--config", path)
    assert result.returncode == 1
    assert f'{path}:2: admin_group: there is no group "no-such-group"' in result.stderr
    assert not bare_node.socket.exists()


def test_the_template_has_every_key_with_its_default(bare_node):
    text = re.sub(r"(?m)^#(\w)", r"\1", (SYSTEMD / "gpumemd.conf").read_text())
    path = bare_node.folder / "all.conf"
    path.write_text(text)
    defaults = gpumemd(bare_node, "--check-config", "--config", os.devnull).stdout
    assert gpumemd(bare_node, "--check-config", "--config", path).stdout == defaults
    assert set(re.findall(r"(?m)^\w+", text)) == set(re.findall(r"(?m)^\w+", defaults))


def test_a_second_instance_is_refused_and_harms_nothing(node):
    result = gpumemd(node)
    assert result.returncode == 1
    assert "already running" in result.stderr
    assert client(node).query("ps")["processes"] == []


def test_a_stale_socket_is_replaced_and_a_clean_stop_leaves_none(node):
    node.daemon.kill()
    assert node.socket.exists()
    node.start_daemon("--state-dir", node.folder / "state", umask=0o077)
    assert stat.S_IMODE(node.socket.stat().st_mode) == 0o666
    assert (node.folder / "state").is_dir()
    assert node.daemon.stop() == 0
    assert list(node.folder.glob("socket*")) == []


def test_a_file_in_the_sockets_place_is_kept(bare_node):
    bare_node.socket.write_text("thesis")
    result = gpumemd(bare_node)
    assert (result.returncode, bare_node.socket.read_text()) == (1, "thesis")
    assert "not a socket" in result.stderr


def test_a_socket_that_something_else_listens_on_is_kept(bare_node):
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(bare_node.socket))
        other.listen()
        assert gpumemd(bare_node).returncode == 1
        assert bare_node.socket.exists()


@pytest.mark.needs_root
@pytest.mark.skipif(not shutil.which("unshare"), reason="needs unshare")
@pytest.mark.parametrize("access", ["rw", "ro"])
def test_the_default_socket_is_the_systems_if_its_folder_is_writable(bare_node, access):
    private = ["unshare", "--mount", "--propagation", "private", "sh", "-c"]
    mount = f"mount -t tmpfs -o {access} none /run"
    if bare_node.run([*private, mount]).returncode != 0:
        pytest.skip("cannot make a mount namespace here")

    argv = [*private, mount + ' && exec "$0" --exit-when-idle 10ms', bare_node.build.gpumemd]
    result = bare_node.run(argv, env={"GPUMEM_SOCKET": None, "XDG_RUNTIME_DIR": bare_node.folder})
    folder = "/run" if access == "rw" else bare_node.folder
    assert f"listening on {folder}/gpumemd/gpumemd.sock" in result.stderr


def test_ready_fd_gets_one_byte_and_is_closed(bare_node):
    ours, theirs = os.pipe()
    bare_node.start_daemon("--ready-fd", str(theirs), pass_fds=[theirs])
    os.close(theirs)
    with open(ours, "rb") as pipe:
        assert len(pipe.read()) == 1


def test_exit_when_idle_waits_for_connections_and_traced_processes(bare_node):
    peer = PeerProcess(bare_node)
    daemon = bare_node.start_daemon("--exit-when-idle", "1s")
    peer.connect().introduce().expect("welcome")
    with pytest.raises(AssertionError):
        daemon.wait(timeout=1.5)
    silent = client(bare_node)
    peer.end()
    with pytest.raises(AssertionError):
        daemon.wait(timeout=1.5)
    silent.close()
    assert daemon.wait() == 0


def test_stopping_ends_a_recording_with_the_reason(node):
    recorder = client(node)
    recorder.send(record={"selector": {"run": "r"}})
    head = recorder.expect("chunk")["data"]
    assert node.daemon.stop() == 0
    with pytest.raises(Refused) as refused:
        recorder.chunks()
    assert refused.value.code == errno.ESHUTDOWN
    assert "stopping" in capture_events(head + refused.value.data)[-1]["trailer"]["error"]


def test_socket_activation_readiness_and_watchdog(bare_node):
    activate = (
        "import os, sys; os.dup2(0, 3); os.environ['LISTEN_PID'] = str(os.getpid());"
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    with manager, socket.socket(socket.AF_UNIX) as listener:
        manager.bind(str(bare_node.folder / "notify"))
        manager.settimeout(TIMEOUT)
        listener.bind(str(bare_node.socket))
        listener.listen()
        early = Connection.to(bare_node.socket)
        early.ask("ps")

        env = {"LISTEN_FDS": 1, "NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": 300000}
        argv = [sys.executable, "-c", activate, bare_node.build.gpumemd, "--exit-when-idle", "10ms"]
        daemon = bare_node.spawn(argv, traced=False, env=env, stdin=listener)
        assert [manager.recv(64) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        assert early.answer()["processes"] == []
        early.close()
        wait_until(lambda: manager.recv(64) == b"STOPPING=1")
        assert daemon.wait() == 0
        assert bare_node.socket.exists()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_the_installed_units_verify(build, tmp_path):
    install = ["cmake", "--install", build.root, "--prefix", tmp_path, "--component", "systemd"]
    subprocess.run(install, check=True, capture_output=True)
    (tmp_path / "bin").symlink_to(build.root / "bin")
    units = sorted((tmp_path / "lib/systemd/system").iterdir())
    assert [unit.name for unit in units] == ["gpumemd.service", "gpumemd.socket"]
    result = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "gpumemd" not in result.stderr
