"""torch_worker.py [--forks [MODULE...]] SOCKET: does for torch_steps.py what bench-driver does.

With --forks it imports the modules, never starts CUDA, and forks workers on request: see forks.py.
"""

import contextlib
import gc
import importlib
import json
import os
import random
import sys
import time
import traceback
from pathlib import Path

import torch
import torch_steps
from worker_socket import answer, connect, requests


def stepping_threads():
    """This one and autograd's. They never run at once, and lose less by sharing one CPU."""
    threads = [0]
    for path in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):
            if path.read_text().startswith("pt_autograd"):
                threads.append(int(path.parent.name))
    return threads


class Workload:
    def __init__(self, name):
        self.name = name
        # Before any pinning, which the threads that PyTorch starts here would inherit.
        self.run = torch_steps.WORKLOADS[name]()
        self.run(2)
        torch.cuda.synchronize()
        self.threads = stepping_threads()

    def pin(self, cpus):
        for thread in self.threads:
            os.sched_setaffinity(thread, cpus)

    def microseconds_each(self, n, pinned):
        allowed = os.sched_getaffinity(0)
        self.pin({max(allowed)} if pinned else allowed)
        start = time.perf_counter()
        self.run(n)
        torch.cuda.synchronize()
        elapsed = time.perf_counter() - start
        self.pin(allowed)
        return elapsed * 1e6 / n


def serve_steps(path):
    torch.manual_seed(0)
    torch.backends.cuda.enable_cudnn_sdp(False)  # It would compile a kernel for each new length.
    torch.zeros(1, device=torch_steps.DEVICE)
    if "BENCH_TORCH_HISTORY" in os.environ:
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)
    workload = None
    with connect(path) as connection:
        for name, count in requests(connection):
            if name == "release":
                workload = None
                gc.collect()
                torch.cuda.empty_cache()
                answer(connection)
                continue
            # The first request is a warm-up, which all the workers get at the same time.
            is_warm = workload is not None and workload.name == name
            workload = workload if is_warm else Workload(name)
            answer(connection, us=workload.microseconds_each(int(count), pinned=is_warm))


def become_worker(folder, env):
    try:
        os.setsid()
        os.chdir(folder)
        log = os.open("output", os.O_WRONLY | os.O_CREAT, 0o600)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.environ.update(env)
        # Else all would share one heap layout, whose luck would pass for a tool's cost.
        _padding = [bytes(random.randrange(4096)) for _ in range(random.randrange(1000))]
        serve_steps("requests")
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def serve_forks(modules, path):
    for module in modules:
        with contextlib.suppress(Exception):  # Only the workloads that need it should fail.
            importlib.import_module(module)
    gc.freeze()
    with connect(path) as connection:
        for name, argument in requests(connection):
            if name == "poll":
                pid, status = os.waitpid(int(argument), os.WNOHANG)
                answer(connection, status=os.waitstatus_to_exitcode(status) if pid else None)
            elif child := os.fork():
                answer(connection, child=child)
            else:
                os.close(connection.detach())
                become_worker(**json.loads(argument))


if __name__ == "__main__":
    if sys.argv[1] == "--forks":
        serve_forks(sys.argv[2:-1], sys.argv[-1])
    else:
        serve_steps(sys.argv[1])
