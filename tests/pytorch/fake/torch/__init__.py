"""As much of PyTorch 2.11 as the tests need. See docs/contributor/testing.md."""

import ctypes
import sys
import threading
import types

from .allocator import Allocator, OutOfMemoryError

__all__ = ["OutOfMemoryError", "cuda", "empty", "uint8", "version"]

uint8 = "uint8"
_driver = ctypes.CDLL("libcuda.so.1")
_allocator = Allocator(_driver)
_thread = threading.local()
_initialization_lock = threading.Lock()


def _module(name, **members):
    module = sys.modules[f"torch.{name}"] = types.ModuleType(f"torch.{name}")
    vars(module).update(members)
    return module


def __getattr__(name):
    if name != "_inductor":
        raise AttributeError(name)
    return _module(name)


def _snapshot():
    if _allocator.keeps_frames and _allocator.allocated:
        hasattr(sys.modules["torch"], "_inductor")  # The real one asks it for generated lines.
    return _allocator.snapshot()


def _start_driver():
    assert _driver.cuInit(0) == 0
    return True


def _lazy_init():
    with _initialization_lock:
        if not cuda._initialized:
            _start_driver()
            for call, _ in cuda._queued_calls:
                call()
            cuda._initialized = True
    if not hasattr(_thread, "context"):
        _thread.context = ctypes.c_void_p()
        assert _driver.cuDevicePrimaryCtxRetain(ctypes.byref(_thread.context), 0) == 0
        assert _driver.cuCtxSetCurrent(_thread.context) == 0


def _record(enabled, context, stacks, max_entries, clear_history):
    _start_driver()
    _allocator.record(enabled, context, max_entries, clear_history)


def _record_memory_history(
    enabled="all", context="all", stacks="all", max_entries=sys.maxsize, clear_history=False
):
    _C._cuda_record_memory_history(enabled, context, stacks, max_entries, clear_history)


def _mem_get_info():
    _lazy_init()
    return _allocator.free_and_total()


def _set_fraction(fraction):
    _allocator.allowed = int(fraction * _mem_get_info()[1])


def _figure(name, which):
    return lambda: _allocator.stats(0)[name]["all"][which]


class _MemPool:
    def __init__(self, allocator=None):
        self.allocator = allocator


class Tensor:
    def __init__(self, block):
        self.release = lambda: _allocator.release(block)

    def __del__(self):
        self.release()


def empty(size, dtype, device):
    assert (dtype, device) == (uint8, "cuda")
    _lazy_init()
    return Tensor(_allocator.allocate(size, sys._getframe(1)))


version = _module("version", __version__="2.11.0+fake")
_C = _module(
    "_C",
    _cuda_getAllocatorBackend=lambda: "native",
    _cuda_isHistoryEnabled=lambda: _allocator.is_recording,
    _cuda_record_memory_history=_record,
    _cuda_record_memory_history_legacy=None,
    _cuda_attach_out_of_memory_observer=_allocator.observers.append,
    _cuda_emptyCache=_allocator.empty_cache,
    _cuda_memoryStats=_allocator.stats,
    _cuda_resetPeakMemoryStats=_allocator.reset_peak,
)
cuda = _module(
    "cuda",
    _initialized=False,
    _queued_calls=[],
    is_available=_start_driver,
    is_initialized=lambda: cuda._initialized,
    empty_cache=lambda: _C._cuda_emptyCache(),
    mem_get_info=_mem_get_info,
    set_per_process_memory_fraction=_set_fraction,
    memory_allocated=_figure("allocated_bytes", "current"),
    max_memory_allocated=_figure("allocated_bytes", "peak"),
    memory_reserved=_figure("reserved_bytes", "current"),
    reset_peak_memory_stats=lambda: _C._cuda_resetPeakMemoryStats(0),
    memory=_module(
        "cuda.memory",
        _record_memory_history=_record_memory_history,
        _snapshot=_snapshot,
        MemPool=_MemPool,
    ),
)
