"""Reads PyTorch's caching allocator through its Python interface, inside the job.

libgpumem.so holds this text and runs it; see interpreter.c. It never imports PyTorch, calls CUDA
or raises into the job, and until PyTorch is there it imports only what is built into Python.
"""

from __future__ import annotations

import _thread
import atexit
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

OLDEST_VERSION, FIRST_UNKNOWN_VERSION = (2, 4), (3, 0)
MIB = 1 << 20
MAX_BLOCKS = 50_000  # A snapshot holds the GIL for a time that grows with these.
MAX_STACKS = 4096
MAX_FRAMES = 128
# Seconds.
WAITING_PAUSE, SHORTEST_PAUSE, LONGEST_PAUSE, LONGEST_SNAPSHOT_PAUSE = 0.25, 0.02, 0.1, 1.0
# Of the job's time: the share that each kind of reading may take, and the seconds that snapshots
# may take in advance when due, when a client asks, and when memory runs out or the job ends.
STATS_SHARE, SNAPSHOT_SHARE = 0.002, 0.004
DUE_ADVANCE, ASKED_ADVANCE, LAST_ADVANCE = 0.1, 0.25, 1.0
OWN_HISTORY = "it records its own memory history"
# What an interface that has changed raises. Anything else is a signal handler's, and the job's.
SURPRISES: tuple[type[Exception], ...] = (AttributeError, LookupError, TypeError, ValueError)
SURPRISES += ArithmeticError, AssertionError, ImportError, MemoryError, RuntimeError, Warning


def encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace").replace(b"\0", b"?")


def pack(code: str, values: list[int]) -> bytes:
    import struct

    return struct.pack(f"={len(values)}{code}", *values)


def page_bytes(segment: Any, settings: str) -> int:
    """The unit in which an expandable segment takes and gives back memory."""
    if segment["segment_type"] == "small":
        return 2 * MIB
    _, has_size, rest = settings.replace(" ", "").partition("large_segment_size_mb:")
    return (int(rest.partition(",")[0]) if has_size else 20) * MIB


class Gpu:
    def __init__(self) -> None:
        self.tensors = self.reserved = self.split = self.peak = 0
        self.counts: tuple[int, ...] = ()  # These change whenever a block does.
        self.n_blocks = 0
        self.forget_snapshot()

    def forget_snapshot(self) -> None:
        self.snapshot_counts = self.counts
        self.largest_free = self.private_free = -1
        self.stranded = 0  # Free, in pages of expandable segments that are partly in use.
        self.is_expandable = False

    def note_free_block(self, segment: Any, offset: int, size: int, settings: str) -> None:
        self.largest_free = max(self.largest_free, size)
        if any(segment["segment_pool_id"]):
            self.private_free += size
        if segment["is_expandable"]:
            page = page_bytes(segment, settings)
            self.stranded += size - page * max((offset + size) // page + -offset // page, 0)


class Watcher:
    def __init__(self, host: dict[str, Callable[..., Any]], wants_stacks: bool) -> None:
        self.host = host  # See bridge.c.
        self.wants_stacks = wants_stacks
        self.torch: Any = None
        self.lock = _thread.allocate_lock()
        self.is_attached = self.is_over = self.owns_history = self.job_records = False
        self.recording_thread = 0  # While it is in record().
        self.annotated_thread = 0  # It has the callback for record_function that our history adds.
        self.emptying_threads: set[int] = set()
        self.gpus: dict[int, Gpu] = {}
        self.stacks: dict[tuple[Any, ...], int] = {}
        self.lines_reason = ""
        self.has_lines = False  # The ledger's tensors are those of the last reading.
        self.stats_cost = 0.0
        self.changed_at = self.busy_since = self.snapshot_due_at = self.paid_until = 0.0

    def guarded(self, action: Callable[..., None], *arguments: Any) -> None:
        # A forked child must not touch the lock. The limit is for a finalizer that comes back here.
        if self.is_over or not self.host["is_traced"]() or not self.lock.acquire(timeout=2):
            return
        try:
            if not self.is_over:
                action(*arguments)
        except SURPRISES as error:
            self.leave(f"its PyTorch answers in a way that is not understood ({error!r})")
        finally:
            self.lock.release()

    def leave(self, reason: str) -> None:
        self.host["leave_alone"](encode(reason))
        self.let_go()

    def record(self, *arguments: Any, **options: Any) -> None:
        self.recording_thread = _thread.get_ident()
        try:
            self.cuda.memory._record_memory_history(*arguments, **options)
        finally:
            self.recording_thread = 0

    def let_go(self) -> None:
        self.is_over = True
        if not self.owns_history:
            return
        self.owns_history = False
        # Not switched off at once: that clears a pointer which another thread may be about to call.
        for options in {"clear_history": True}, {}:
            try:
                self.record("state", None, "python", 1, **options)
                break
            except SURPRISES:
                continue

    def find_torch(self) -> None:
        if self.torch is None:
            cuda: Any = sys.modules.get("torch.cuda")
            if not hasattr(cuda, "is_initialized") or not hasattr(cuda, "memory"):
                self.host["leave_alone"](b"it has not imported PyTorch")
                return
            self.torch = sys.modules["torch"]
            self.version = str(sys.modules["torch.version"].__version__)
            numbers = tuple(int(n) if n.isdigit() else 0 for n in self.version.split(".")[:2])
            if not OLDEST_VERSION <= numbers < FIRST_UNKNOWN_VERSION:
                self.leave(f"PyTorch {self.version} is not understood; 2.4 and later 2.x are")
                return
            # Run just before the first tensor. _lazy_call takes a lock that this thread may hold.
            self.cuda = cuda
            self.cuda._queued_calls.append((lambda: self.guarded(self.attach), []))
        if self.cuda.is_initialized():
            self.attach()
        elif not self.is_attached:
            self.host["leave_alone"](b"its PyTorch has not used the GPU")

    def call_first(self, owner: Any, name: str, action: Callable[..., None]) -> None:
        original = getattr(owner, name)

        def call(*arguments: Any, **options: Any) -> Any:
            action(*arguments, **options)
            return original(*arguments, **options)

        setattr(owner, name, call)

    def attach(self) -> None:
        native = self.torch._C
        if self.is_attached:
            return
        if not getattr(sys, "_is_gil_enabled", lambda: True)():
            return self.leave("its Python runs without the GIL")
        if (backend := native._cuda_getAllocatorBackend()) != "native":
            return self.leave(f"it uses PyTorch's {backend} backend, which has no cache to read")
        # First, or another thread could start its history between the question and ours.
        for name in "_cuda_record_memory_history", "_cuda_record_memory_history_legacy":
            self.call_first(native, name, self.on_history)
        if native._cuda_isHistoryEnabled():
            return self.leave(OWN_HISTORY)

        native._cuda_attach_out_of_memory_observer(lambda *a: self.guarded(self.on_oom, *a[:4]))
        if self.wants_stacks:
            self.start_history()
        for name in "_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats":
            if hasattr(native, name):
                self.call_first(native, name, lambda *_, **__: self.guarded(self.read_stats))
        if hasattr(self.cuda.memory, "MemPool"):
            self.call_first(self.cuda.memory.MemPool, "__init__", self.on_pool)
        for name in "_cuda_emptyCache", "_accelerator_emptyCache":
            if hasattr(native, name):
                setattr(native, name, self.without_looks(getattr(native, name)))
        self.is_attached = True
        return self.read(DUE_ADVANCE)

    def without_looks(self, empty_cache: Callable[[], Any]) -> Callable[[], Any]:
        """It waits for the GPU under the allocator's lock, which a look awaits with the GIL."""

        def call() -> Any:
            thread = _thread.get_ident()
            try:
                self.guarded(self.emptying_threads.add, thread)
                return empty_cache()
            finally:
                self.emptying_threads.discard(thread)

        return call

    def start_history(self) -> None:
        import os

        native = self.torch._C
        # "state" keeps a stack with each live block, and no list of events.
        self.record("state", "state", "python", 1)
        self.owns_history, self.annotated_thread = True, _thread.get_ident()
        os.register_at_fork(after_in_child=self.on_fork)
        # Code that records only if nobody else does must still do so.
        is_enabled = native._cuda_isHistoryEnabled
        native._cuda_isHistoryEnabled = lambda: self.job_records and is_enabled()

    def on_fork(self) -> None:
        """The callback calls CUDA, so here it would fail and print at every record_function."""
        if self.annotated_thread and hasattr(self.torch._C, "_autograd"):
            self.annotated_thread = 0
            self.torch._C._autograd._clear_callbacks()  # Ending the history would take its lock.

    def on_history(self, *_: Any, **__: Any) -> None:
        thread = _thread.get_ident()
        if thread == self.recording_thread:
            return
        self.guarded(self.leave, OWN_HISTORY)
        self.owns_history, self.job_records = False, True
        # PyTorch adds the job's callback only once ours is gone, which only its thread can see to.
        if thread == self.annotated_thread:
            self.annotated_thread = 0
            self.record(None)

    def on_pool(self, _: Any, allocator: Any = None, *__: Any, **___: Any) -> None:
        # Such an allocator may wait for the GIL under the lock that we would wait for with it.
        if allocator is not None:
            self.guarded(self.leave, "it has a memory pool with an allocator of its own")

    def read_stats(self) -> None:
        for ordinal in (number - 1 for number in self.host["ordinals"]()):
            gpu = self.gpus.setdefault(ordinal, Gpu())
            stats = self.torch._C._cuda_memoryStats(ordinal)
            allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
            made, active = stats["allocation"]["all"], stats["active"]["all"]["current"]
            gpu.peak = max(gpu.peak, allocated["peak"], allocated["current"])
            gpu.tensors, gpu.reserved = allocated["current"], reserved["current"]
            gpu.split = stats["inactive_split_bytes"]["all"]["current"]
            gpu.counts = (made["allocated"], made["freed"], active, gpu.tensors, gpu.reserved)
            gpu.n_blocks = active + stats["inactive_split"]["all"]["current"]

    def stack_of(self, frames: list[Any]) -> int:
        key = tuple((frame["name"], frame["filename"], frame["line"]) for frame in frames)
        key = key[: MAX_FRAMES + 1]
        if key and key not in self.stacks and len(self.stacks) < MAX_STACKS:
            define = self.host["define_text"]
            words: list[int] = []
            for name, file, line in key[:MAX_FRAMES]:
                words += define(encode(name)), define(encode(file)), line * (0 < line < 1 << 31)
            has_texts = all(words[0::3]) and all(words[1::3])
            is_cut = len(key) > MAX_FRAMES
            self.stacks[key] = has_texts and self.host["define_stack"](pack("I", words), is_cut)
        if key and not self.stacks.get(key):
            self.lines_reason = "its tensors have too many stacks, so some are counted with none"
        return self.stacks.get(key, 0)

    def take_snapshot(self) -> Any:
        """To name frames, PyTorch looks for its compiler, which would import it on this thread."""
        members, thread = vars(self.torch), _thread.get_ident()
        if "_inductor" in members:
            return self.cuda.memory._snapshot()
        load = members["__getattr__"]

        def load_for_others(name: str) -> Any:
            if name == "_inductor" and _thread.get_ident() == thread:
                raise AttributeError(name)
            return load(name)

        members["__getattr__"] = load_for_others
        try:
            return self.cuda.memory._snapshot()
        finally:
            members["__getattr__"] = load

    def read_snapshot(self) -> None:
        snapshot = self.take_snapshot()
        if any(len(trace) > 1 for trace in snapshot["device_traces"]):  # Started from C++.
            self.owns_history, self.job_records, self.annotated_thread = False, True, 0
            return self.leave(OWN_HISTORY)
        settings = snapshot["allocator_settings"]
        text = settings.get("PYTORCH_CUDA_ALLOC_CONF", "")
        self.lines_reason = "" if self.wants_stacks else "stacks are off"
        for gpu in self.gpus.values():
            gpu.forget_snapshot()
            gpu.largest_free = gpu.private_free = 0
            gpu.is_expandable = bool(settings["expandable_segments"])

        tensors: list[int] = []
        stacks: dict[tuple[int, ...], int] = {}  # Equal frames are one object within a snapshot.
        for segment in snapshot["segments"]:
            ordinal, offset = segment["device"], 0
            gpu = self.gpus.setdefault(ordinal, Gpu())
            for block in segment["blocks"]:
                size = block["size"]
                if block["state"] == "active_allocated":
                    key = tuple(map(id, block["frames"]))
                    if key not in stacks:
                        stacks[key] = self.stack_of(block["frames"])
                    tensors += ordinal, segment["address"] + offset, size, stacks[key]
                elif block["state"] == "inactive":
                    gpu.note_free_block(segment, offset, size, text)
                offset += size
        self.host["set_tensors"](pack("Q", tensors))
        return None

    def read(self, advance: float | None) -> None:
        """Reads the figures, and a snapshot if its cost can be paid that far in advance."""
        if self.job_records:  # It began while a long look held the lock.
            return self.leave(OWN_HISTORY)
        self.read_stats()
        gpus, now = self.gpus.values(), time.monotonic()
        self.has_lines = all(gpu.counts == gpu.snapshot_counts for gpu in gpus)
        if not self.has_lines:
            if now - self.changed_at > LONGEST_SNAPSHOT_PAUSE:
                self.busy_since = now
            self.changed_at = now
            if sum(gpu.n_blocks for gpu in gpus) > MAX_BLOCKS:
                self.lines_reason = f"it has over {MAX_BLOCKS:,} blocks, too many to list"
                for gpu in gpus:
                    gpu.largest_free = gpu.private_free = -1
            elif advance and (self.paid_until - now) * SNAPSHOT_SHARE <= advance:
                started = time.thread_time()
                self.read_snapshot()
                cost = time.thread_time() - started
                self.has_lines = True
                self.paid_until = max(self.paid_until, now) + cost / SNAPSHOT_SHARE
                pause = min((now - self.busy_since) / 16, LONGEST_SNAPSHOT_PAUSE)
                self.snapshot_due_at = now + max(pause, 20 * cost)
        return None if self.is_over else self.publish()

    def publish(self) -> None:
        for ordinal, gpu in self.gpus.items():
            unused = max(gpu.reserved - gpu.tensors, 0)
            fragments = min(gpu.split + gpu.stranded, unused)
            sizes = gpu.tensors, unused - fragments, fragments, gpu.peak, gpu.largest_free
            self.host["set_figures"](ordinal, *sizes, gpu.is_expandable)
        self.host["publish"](self.version, self.lines_reason, self.has_lines)

    def on_oom(self, ordinal: int, requested: int, allowed: int, free: int) -> None:
        self.read(LAST_ADVANCE)
        gpu = self.gpus.get(ordinal)
        if gpu is None or self.is_over:
            return
        if not self.has_lines:
            gpu.largest_free = gpu.private_free = -1
            self.publish()
        room = max(allowed - gpu.reserved, 0)
        by_fraction = room < requested <= free
        sizes = requested, allowed, min(room, free), gpu.private_free
        self.host["report_oom"](ordinal, *sizes, self.has_lines, by_fraction)

    def read_unless_emptying(self, advance: float | None) -> None:
        if not self.emptying_threads:
            self.read(advance)

    def look(self, is_asked: bool) -> float:
        """Returns the seconds until the next look, or a negative number if there is to be none."""
        if sys.getprofile() or sys.gettrace():  # A profiler has hooked every thread.
            sys.setprofile(None)
            sys.settrace(None)
        if not self.is_attached:
            self.guarded(self.find_torch)
            return -1 if self.is_over else SHORTEST_PAUSE if self.is_attached else WAITING_PAUSE
        now, started, paid_until = time.monotonic(), time.thread_time(), self.paid_until
        is_due = now >= self.snapshot_due_at
        advance = ASKED_ADVANCE if is_asked else DUE_ADVANCE if is_due else None
        self.guarded(self.read_unless_emptying, advance)
        if self.paid_until == paid_until:
            self.stats_cost = time.thread_time() - started
        # Often at first, so that a short burst of work still has a course.
        age = now - self.busy_since
        pause = max(LONGEST_PAUSE, self.stats_cost / STATS_SHARE)
        return -1 if self.is_over else min(max(age / 16, SHORTEST_PAUSE), pause)

    def finish(self) -> None:
        """No thread of ours may be in PyTorch, or wait for the GIL, once Python shuts down."""
        if self.host["is_traced"]():
            self.host["stop"]()
        if self.is_attached:
            self.guarded(self.read_unless_emptying, LAST_ADVANCE)
        self.guarded(self.let_go)


def start(host: dict[str, Callable[..., Any]], wants_stacks: bool) -> Callable[[bool], float]:
    watcher = Watcher(host, wants_stacks)
    atexit.register(watcher.finish)
    watcher.guarded(watcher.find_torch)
    return watcher.look
