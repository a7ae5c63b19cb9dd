"""Jobs with a profiler in them, and the late injector, which starts CUPTI when it is told to."""

import socket

from harness import wait_until
from harness.polling import TIMEOUT

NOT_COMPATIBLE = 14
TAKEN = 39
RECORDING = {"GPUMEM_KERNELS": "on"}


def start_guest(node, *arguments, env=None, program="guest_profiler", **options):
    argv = [node.build.testbin / program, *arguments]
    return node.spawn(argv, env=RECORDING | (env or {}), **options)


def succeed(job, *commands):
    for command in commands:
        assert job.call(command) == 0, command


def wait_for_state(node, job, state):
    wait_until(lambda: node.query("show", job.pid)["kernel_state"] == state, f"kernels {state}")


class LateJob:
    def __init__(self, node, program="guest_profiler", arguments=(), env=None):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            injector = {
                "CUDA_INJECTION64_PATH": node.build.testbin / "liblate_injector.so",
                "GMD_TEST_CONTROL": theirs.fileno(),
            }
            env = injector | (env or {})
            options = {"program": program, "env": env, "pass_fds": [theirs.fileno()]}
            self.job = start_guest(node, *arguments, **options)
            ours.settimeout(TIMEOUT)
            self._control = ours.makefile("rw")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._control.close()

    def _ask(self, letter):
        self._control.write(letter)
        self._control.flush()
        return self._control.readline().strip()

    def start(self):
        """Returns "started", or why not."""
        return self._ask("s")

    def open_library(self):
        """Makes the job load what GMD_TEST_OPEN names."""
        assert self._ask("o") == "opened"

    def turn(self):
        """Whether it records, and the launches and kernel records since the last turn."""
        return tuple(map(int, self._ask("t").split()))

    def frees(self):
        """The frees heard since the last call, and how many were ever heard only in half."""
        return tuple(map(int, self._ask("f").split()))

    def check_recording(self):
        """Waits until the injector records, and checks that it then hears of ten launches."""
        wait_until(lambda: self.turn()[0], "our kernel records")
        succeed(self.job, "launch")
        assert self.turn() == (1, 10, 10)
