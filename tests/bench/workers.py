"""Starts benchmark programs under each variant, and talks to them."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
from dataclasses import dataclass, field

TIMEOUT_SECONDS = 90


class BenchError(Exception):
    pass


@dataclass(frozen=True)
class Variant:
    name: str
    env: dict = field(default_factory=dict)
    prefix: tuple = ()
    traced: bool = False  # The daemon must have seen it, or the figure is worthless.


def end(process, patience_seconds):
    """Waits for a process that leads its own group, and then kills the group."""
    try:
        process.wait(patience_seconds)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Daemon:
    def __init__(self, build, folder, env, cpus):
        self.socket = str(folder / "gpumemd.sock")
        self.client = [str(build / "bin/gpumemctl"), "--socket", self.socket, "--json"]
        log_path = folder / "gpumemd.log"
        with log_path.open("w") as log:
            self.process = subprocess.Popen(
                [build / "bin/gpumemd", "--socket", self.socket],
                env=env,
                stderr=log,
                start_new_session=True,
                preexec_fn=lambda: os.sched_setaffinity(0, cpus),
            )
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while subprocess.run([*self.client, "ps"], capture_output=True).returncode != 0:
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.close()
                raise BenchError(f"gpumemd did not start: {log_path.read_text()}")
            time.sleep(0.02)

    def ask(self, *words):
        result = subprocess.run(
            [*self.client, *map(str, words)],
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        if result.returncode != 0:
            raise BenchError(result.stderr.strip())
        return json.loads(result.stdout)

    def close(self):
        self.process.terminate()
        end(self.process, 10)


class Worker:
    """A socket carries the requests, because some tools take over their program's stdio."""

    def __init__(self, variant, command, folder, env, cpus, fork_server=None):
        self.variant = variant
        self.timeout_seconds = TIMEOUT_SECONDS
        self.pid = None
        self.connection = None
        self.answers = None
        self.log_path = folder / "output"
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(folder / "requests"))
        self.listener.listen()
        self.listener.settimeout(0.1)
        with self.log_path.open("w") as log:
            if fork_server:
                self.process = fork_server.fork(folder, variant.env)
                return
            self.process = subprocess.Popen(
                ["env", *variant.prefix, *command, folder / "requests"],
                env=env | variant.env,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=lambda: os.sched_setaffinity(0, cpus),
            )

    def wait_ready(self):
        """Returns the figures of its start-up."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not self.connection:
            try:
                self.connection, _ = self.listener.accept()
            except TimeoutError:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise self._failure("did not start") from None
        self.connection.settimeout(self.timeout_seconds)
        self.answers = self.connection.makefile()
        figures = self._exchange("")
        self.pid = figures["pid"]
        return figures

    def ask(self, name, count):
        return self._exchange(f"{name} {count}\n")

    def hang_up(self):
        """Tells it to exit."""
        for channel in (self.answers, self.connection, self.listener):
            if channel:
                channel.close()

    def seconds_to_exit(self):
        start = time.monotonic()
        self.hang_up()
        while self.process.poll() is None and time.monotonic() - start < TIMEOUT_SECONDS:
            time.sleep(0.002)
        if self.process.returncode != 0:
            raise self._failure("did not exit cleanly")
        return time.monotonic() - start

    def close(self):
        self.hang_up()
        end(self.process, 10)

    def _exchange(self, request):
        with contextlib.suppress(OSError, ValueError):
            if request:
                self.connection.sendall(request.encode())
            if line := self.answers.readline():
                return json.loads(line)
        raise self._failure("did not answer")

    def _failure(self, what):
        self.close()
        output = self.log_path.read_text(errors="replace")[-1500:]
        return BenchError(f"{what} (status {self.process.returncode})\n{output}".strip())
