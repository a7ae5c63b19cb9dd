"""Times the capture of stacks that were seen before: PYTHON bench.py [BUILD_DIR]."""

import ctypes
import statistics
import sys
import threading
from pathlib import Path

testbin = Path(sys.argv[1] if len(sys.argv) > 1 else "build").resolve() / "testbin"
probe = ctypes.CDLL(str(testbin / "libstacks_probe.so"))
probe.probe_describe.restype = ctypes.c_char_p
sample = ctypes.CDLL(str(testbin / "libstacks_sample.so"))
libc = ctypes.CDLL(None)


def report(name: str, stack: int, time_ns: float) -> None:
    kinds = [line.split(b"\t")[0] for line in probe.probe_describe(stack).splitlines()]
    frames = f"{kinds.count(b'native')} native + {kinds.count(b'python')} Python frames"
    print(f"{name:28} {frames:32} {time_ns / 1000:6.2f} us")


def native(name: str, entry: object) -> None:
    """In a thread of its own, whose stack has nothing of Python's."""
    thread, stack = ctypes.c_void_p(), ctypes.c_void_p()
    times = []
    for _ in range(7):
        libc.pthread_create(ctypes.byref(thread), None, entry, probe.probe_time_capture)
        libc.pthread_join(thread, ctypes.byref(stack))
        times.append(ctypes.c_double.in_dll(probe, "probe_time_taken_ns").value)
    report(name, (stack.value or 0) & 0xFFFFFFFF, statistics.median(times))


class Module:
    """Calls its child as PyTorch's modules do: through C, and then two Python frames."""

    def __init__(self, depth: int) -> None:
        self.child = Module(depth - 1) if depth else None

    def __call__(self, name: str) -> None:
        self.forward(name)

    def forward(self, name: str) -> None:
        if self.child:
            self.child(name)
            return
        times = []
        for _ in range(7):
            stack = sample.sample_recurse(probe.probe_time_capture, 4)
            times.append(ctypes.c_double.in_dll(probe, "probe_time_taken_ns").value)
        report(name, stack, statistics.median(times))


probe.probe_init()
native("C", sample.sample_run)
native("C with a realigned frame", sample.sample_run_aligned)
native("C with an unusual frame", sample.sample_run_oddly)
Module(7)("Python, main thread")
worker = threading.Thread(target=Module(7), args=["Python, another thread"])
worker.start()
worker.join()
