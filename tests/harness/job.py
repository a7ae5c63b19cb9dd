"""A job that a test steps through its standard input. `gpujob --help` lists gpujob's commands."""

import os
import select
import subprocess
import time
import uuid

from .polling import TIMEOUT
from .process import Process


class CudaError(Exception):
    def __init__(self, command, code, name):
        super().__init__(f"{command}: {name} ({code})")
        self.code = code


class Job(Process):
    def __init__(self, argv, env, log_path, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        super().__init__(argv, env, log_path, **{**pipes, **options})
        self._unread = b""
        self.longest_call_seconds = 0

    def send(self, *words):
        """Writes one line, and waits for nothing."""
        self.popen.stdin.write((" ".join(map(str, words)) + "\n").encode())

    def read_line(self, timeout=TIMEOUT):
        deadline = time.monotonic() + timeout
        while b"\n" not in self._unread:
            left = max(0, deadline - time.monotonic())
            if not select.select([self.popen.stdout], [], [], left)[0]:
                raise TimeoutError(f"{self.argv} wrote no line in {timeout} s\n{self.log}")
            data = os.read(self.popen.stdout.fileno(), 65536)
            if not data:
                raise EOFError(f"{self.argv} ended with status {self.wait()}\n{self.log}")
            self._unread += data
        line, self._unread = self._unread.split(b"\n", 1)
        return line.decode(errors="replace")

    def call(self, *words, timeout=TIMEOUT):
        """Runs a gpujob command. Returns None, its value or its values; raises CudaError."""
        start = time.monotonic()
        self.send(*words)
        verdict, *values = self.read_line(timeout).split()
        self.longest_call_seconds = max(self.longest_call_seconds, time.monotonic() - start)
        if verdict != "ok":
            raise CudaError(" ".join(map(str, words)), int(values[0]), values[1])
        numbers = tuple(map(int, values))
        return numbers if len(numbers) > 1 else next(iter(numbers), None)

    def fails(self, *words):
        """Runs a gpujob command that must fail, and returns the CUresult."""
        try:
            self.call(*words)
        except CudaError as error:
            return error.code
        raise AssertionError(f"{words} succeeded")

    def uuid(self, device=0):
        high, low = self.call("uuid", device)
        return f"GPU-{uuid.UUID(int=high << 64 | low)}"

    def finish(self, timeout=TIMEOUT):
        """Closes standard input, which makes gpujob return from main. Returns the exit status."""
        self.popen.stdin.close()
        return self.wait(timeout)
