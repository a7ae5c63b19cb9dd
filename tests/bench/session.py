"""The daemon and the workers of one run of scripts/bench, and what went wrong in it."""

import glob
import os
import sysconfig
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from forks import ForkServer
from plan import TARGETS, built_in_variants
from results import Results
from workers import BenchError, Daemon, Variant, Worker

ANSWER_SECONDS = 45
IMPORTS = (
    "torch._dynamo",  # Else the first optimizer does.
    "transformers.models.llama.modeling_llama",
    "transformers.models.auto.modeling_auto",
    "torchvision",
)
TORCH_ENV = {
    "OMP_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "HF_HUB_OFFLINE": "1",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # So that no import starts CUDA by asking for a GPU.
}


def find_cupti():
    """Chosen here, so that the floor and the injector are sure to use the same one."""
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    packages = sysconfig.get_path("purelib")
    folders = [f"{toolkit}/extras/CUPTI/lib64", f"{toolkit}/lib*", f"{packages}/nvidia/*/lib"]
    paths = (path for folder in folders for path in glob.glob(f"{folder}/libcupti.so.??"))
    return next(paths, None)


def clean_environment(options, folder):
    def is_ours(name):
        return name.startswith(("GPUMEM_", "CUDA_INJECTION64_PATH")) and name != "GPUMEM_CUPTI"

    env = {name: value for name, value in os.environ.items() if not is_ours(name)}
    if options.simulate:
        (folder / "sim").mkdir()
        env["GMD_SIM_DIR"] = str(folder / "sim")
        env["LD_LIBRARY_PATH"] = str(options.build / "sim")
        env["GPUMEM_CUPTI"] = str(options.build / "sim/libcupti.so.13")
    elif cupti := find_cupti():
        env.setdefault("GPUMEM_CUPTI", cupti)
    return env


def check_state(variant, process):
    """A tracer that is off, or is in another mode, would be given a cost that is not its own."""
    if not process["traced"]:
        raise BenchError(f"not traced: {process['untraced_reason']}")
    expected = {
        "kernel_state": variant.env.get("GPUMEM_KERNELS", "sampled"),
        "hooks": variant.env.get("GPUMEM_HOOKS", "direct"),
    }
    for key, value in expected.items():
        if process.get(key) != value:
            raise BenchError(f"its {key} was {process.get(key)}, not {value}")
    torch = process["torch"] or {}
    if (variant.env.get("GPUMEM_TORCH") == "on" and not torch.get("all_lines")) or torch.get(
        "reason"
    ):
        raise BenchError(f"its tensors were not read: {torch}")
    jax = process.get("jax")
    if jax and (jax["state"], jax["exact"]) != ("on", "GPUMEM_JAX" in variant.env):
        raise BenchError(f"its pool was not read as asked: {jax}")


def in_parallel(action, items):
    pool = ThreadPoolExecutor(len(items) or 1)
    try:
        return list(pool.map(action, items))
    finally:
        pool.shutdown(wait=False)  # A signal must not wait for a worker that hangs.


class Session:
    def __init__(self, options, folder):
        self.options = options
        self.folder = folder
        self.results = Results(TARGETS)
        self.notes = {}  # An ordered set.
        self.failures = set()
        self.built_in = built_in_variants(options.build)
        self.workers = []
        self.closers = []
        self.fork_servers = {}
        self.checked_servers = set()
        cpus = sorted(os.sched_getaffinity(0))
        self.job_cpus = cpus[2:] or cpus
        self.env = clean_environment(options, folder)
        self.daemon = Daemon(options.build, folder, self.env, cpus[:2])
        self.env["GPUMEM_SOCKET"] = self.daemon.socket

    def variants(self, names):
        """Those of the named ones that were asked for, and each --tool."""
        return [v for v in self.options.variants if v.name in names or v in self.options.tool]

    def scaled(self, count):
        return max(1, int(count * self.options.scale))

    def note(self, text):
        if text not in self.notes:
            self.notes[text] = None
            print(text, flush=True)

    @contextmanager
    def attempt(self, what, variant):
        """One process's failure should not cost the figures of the others."""
        try:
            yield
        except BenchError as error:
            if (what, variant.name) not in self.failures:
                self.failures.add((what, variant.name))
                self.note(f"FAILED: {what}: {variant.name}: {error}")

    def start(self, program, variant, *arguments):
        """Returns at once. A tool with a prefix has to start the program itself."""
        env = self.env | program.env
        if program.is_torch:
            env |= TORCH_ENV | self._simulated_torch()
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        command = [*program.command(self.options.build), *arguments]
        server = None if variant.prefix or arguments else self._working_fork_server(program)
        worker = Worker(variant, command, folder, env, self.job_cpus, server)
        worker.timeout_seconds = ANSWER_SECONDS
        if not arguments:
            self.workers.append(worker)
        return worker

    def stop(self, workers):
        """Another tool may go on to write a report, which nothing needs to wait for."""
        for worker in workers:
            worker.hang_up()
            self.workers.remove(worker)
        for worker in workers:
            if worker.variant.prefix:
                self.closers.append(threading.Thread(target=worker.close))
                self.closers[-1].start()
            else:
                worker.close()

    @contextmanager
    def running(self, program, variant):
        worker = self.start(program, variant)
        try:
            yield worker
        finally:
            self.stop([worker])

    def check_traced(self, what, worker):
        if not worker.variant.traced:
            return
        process = self.daemon.ask("show", worker.pid)
        check_state(worker.variant, process)
        for kind, counts in process["records"].items():
            if counts["dropped"]:
                self.note(f"{what}: {worker.variant.name} dropped {kind} records, which saves time")

    def start_fork_server(self, program, imports=IMPORTS):
        worker = self.start(program, Variant("fork server"), "--forks", *imports)
        self.fork_servers[program] = ForkServer(worker)

    def _working_fork_server(self, program):
        """A process that has started CUDA cannot fork a worker, and an import may start it."""
        if program in self.fork_servers and program not in self.checked_servers:
            self.checked_servers.add(program)
            if not self._can_fork(program):
                self.start_fork_server(program, imports=())
                self._can_fork(program)
        return self.fork_servers.get(program)

    def _can_fork(self, program):
        try:
            with self.running(program, self.built_in["gpumem"]) as worker:
                worker.wait_ready()
                if self.daemon.ask("show", worker.pid)["traced"]:
                    return True
                problem = "it was not traced"
        except BenchError as error:
            problem = error
        self.note(f"Workers will be slower to start, as a forked one failed: {problem}")
        self.fork_servers.pop(program).close()
        return False

    def _simulated_torch(self):
        if not self.options.simulate:
            return {}
        preload = ("testbin/libtorch_runtime.so", "sim/libcupti.so.13")
        return {
            "LD_PRELOAD": ":".join(str(self.options.build / path) for path in preload),
            "PYTHONPATH": os.environ["GMD_TEST_TORCH"],
        }

    def close(self):
        with closing(self.daemon):
            self.stop(list(self.workers))
            for server in self.fork_servers.values():
                server.close()
            for closer in self.closers:
                closer.join()
