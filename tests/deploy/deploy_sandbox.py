"""A host of the test's own, for recipes that use fixed paths, ports and services.

It has its own /run, /tmp, network and PIDs, so no default socket or port leads to the real host's
services, no signal reaches the real host's processes, and all that runs in it ends with it. Of the
cgroups it has at most one, which the test has made, so nothing else can be moved or frozen.
"""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness import wait_until

NOBODY = 65534
PREFIX = "/run/prefix"
DEPLOY = f"{PREFIX}/share/gpumemd/deploy"
GPUJOB = "/run/build/testbin/gpujob"
FREEZER = "/run/cgroup/freezer"
HOST = "node1"
FETCHED_LIBRARIES = Path(__file__).resolve().parents[2] / ".deps/tools"
NAMESPACES = ["--mount", "--net", "--uts", "--ipc"]
SET_UP = f"""
    set -e
    mount -t tmpfs -o mode=755 tmpfs /run
    mkdir /run/build {PREFIX} /run/gpumemd /run/outer-tmp
    mount --bind "$0" /run/build
    mount --bind "$1" {PREFIX}
    mount --bind /tmp /run/outer-tmp
    mount -t tmpfs tmpfs /tmp
    mount -t tmpfs tmpfs /dev/shm
    if [ -n "$2" ]; then mkdir -p {FREEZER}; mount --bind "$2" {FREEZER}; fi
    mount -t tmpfs -o ro tmpfs /sys/fs/cgroup
    hostname {HOST}
    ip link set lo up
    ip address add 127.0.0.2/8 dev lo  # Or else getaddrinfo takes IPv4 for missing.
    echo ready
    cat  # Until the test's end of the pipe closes. Meanwhile this shell reaps orphans.
    exit
"""


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")


class Sandbox:
    def __init__(self, node, installed, cgroup):
        require("unshare", "nsenter", "setpriv", "ip")
        unshare = ["unshare", *NAMESPACES, "--pid", "--fork", "--kill-child", "--mount-proc"]
        argv = [*unshare, "--propagation=private", "sh", "-c", SET_UP]
        argv += [node.build.root, installed, cgroup or ""]
        trial = node.run(argv)
        if trial.returncode != 0:
            pytest.skip(f"needs namespaces and mounts of its own: {trial.stderr}")

        self.node = node
        for name in ("GPUMEM_SOCKET", "XDG_RUNTIME_DIR", "TMPDIR"):
            node.env.pop(name, None)
        node.env["LD_LIBRARY_PATH"] = "/run/build/sim"
        node.env["GPUMEM_CUPTI"] = "/run/build/sim/libcupti.so.13"
        self.holder = node.spawn(argv, traced=False)
        assert self.holder.read_line() == "ready"
        self.root = Path(f"/proc/{self.holder.pid}/root")
        self.expose(node.folder)
        if FETCHED_LIBRARIES.exists():
            self.expose(FETCHED_LIBRARIES)

    def expose(self, folder):
        """Makes a folder visible at its own path, even if that is under /tmp."""
        if folder.is_relative_to("/tmp"):
            self.run(["mkdir", "-p", folder])
            self.run(["mount", "--bind", "/run/outer-tmp" / folder.relative_to("/tmp"), folder])

    def _enter(self, argv, uid):
        pids = f"--pid=/proc/{self.holder.pid}/ns/pid_for_children"
        enter = ["nsenter", f"--target={self.holder.pid}", *NAMESPACES, pids, "--"]
        become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"] if uid else []
        return [*enter, *become, *map(str, argv)]

    def spawn(self, argv, uid=0, **options):
        return self.node.spawn(self._enter(argv, uid), traced=False, **options)

    def run(self, argv, uid=0, check=True, **options):
        result = self.node.run(self._enter(argv, uid), **options)
        assert not check or result.returncode == 0, f"{argv}: {result.stdout}{result.stderr}"
        return result

    def start_daemon(self, *arguments):
        """At the system's socket."""
        daemon = self.spawn([f"{PREFIX}/bin/gpumemd", *arguments])
        ps = [f"{PREFIX}/bin/gpumemctl", "ps"]
        wait_until(lambda: self.run(ps, check=False).returncode == 0, "the daemon")
        return daemon

    def query(self, *arguments):
        return json.loads(self.run([f"{PREFIX}/bin/gpumemctl", "--json", *arguments]).stdout)

    def peaks(self):
        """Of the traced processes, running or ended."""
        rows = self.query("ps", "--all")["processes"]
        return sorted(row["gpus"][0]["peak_allocated_bytes"] for row in rows if row["traced"])

    def users_folder(self, name):
        folder = self.node.folder / name
        folder.mkdir()
        os.chown(folder, NOBODY, NOBODY)
        return folder

    def switch_off(self):
        (self.root / "run/gpumemd/gpumemd.sock.off").touch()

    def close(self):
        self.holder.close()
