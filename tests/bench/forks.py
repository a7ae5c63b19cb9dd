"""Forks PyTorch workers from one process, as importing takes far longer than starting CUDA."""

import json
import subprocess
import threading
import time

from workers import BenchError


class ForkServer:
    """Talks to a `torch_worker.py --forks`. Any thread."""

    def __init__(self, worker):
        self.worker = worker
        self.lock = threading.Lock()

    def ask(self, name, argument):
        with self.lock:
            if not self.worker.pid:
                self.worker.wait_ready()
            return self.worker.ask(name, argument)

    def fork(self, folder, env):
        request = json.dumps({"folder": str(folder), "env": env})
        return ForkedProcess(self, self.ask("fork", request)["child"])

    def close(self):
        self.worker.close()


class ForkedProcess:
    """As much of Popen as a Worker uses."""

    def __init__(self, server, pid):
        self.server = server
        self.pid = pid
        self.returncode = None

    def poll(self):
        if self.returncode is None:
            try:
                self.returncode = self.server.ask("poll", self.pid)["status"]
            except BenchError:
                self.returncode = "unknown"  # The worker exits once it is hung up on.
        return self.returncode

    def wait(self, timeout=None):
        start = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - start > timeout:
                raise subprocess.TimeoutExpired("worker", timeout)
            time.sleep(0.02)
        return self.returncode
