import contextlib
import ctypes
import threading
import types

from .allocator import allocator
from .native import driver

_thread = threading.local()
empty_cache = allocator.empty_cache


def is_available():
    return driver.cuInit(0) == 0


def init():
    if not hasattr(_thread, "context"):
        assert is_available()
        _thread.context = ctypes.c_void_p()
        assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(_thread.context), 0) == 0
        assert driver.cuCtxSetCurrent(_thread.context) == 0


def mem_get_info():
    init()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    assert driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
    return free.value, total.value


def set_per_process_memory_fraction(fraction):
    allocator.allowed = int(fraction * mem_get_info()[1])


def memory_allocated():
    return allocator.allocated


def max_memory_allocated():
    return allocator.peak


def memory_reserved():
    return allocator.reserved


def reset_peak_memory_stats():
    allocator.peak = allocator.allocated


class MemPool:
    def __init__(self, allocate):
        self.allocate = allocate


def _pluggable(path, allocate, _free):
    return types.SimpleNamespace(allocator=lambda: getattr(ctypes.CDLL(path), allocate))


memory = types.SimpleNamespace(CUDAPluggableAllocator=_pluggable)


@contextlib.contextmanager
def use_mem_pool(pool):
    allocator.private = pool
    yield
    allocator.private = None


class CUDAGraph(ctypes.c_void_p):
    __hash__ = object.__hash__

    def __bool__(self):
        return self.value is not None

    def reset(self):
        assert driver.cuGraphExecDestroy(self) == 0
        self.value = None


@contextlib.contextmanager
def graph(instance):
    stream, captured, relaxed = ctypes.c_void_p(), ctypes.c_void_p(), 2
    assert driver.cuStreamCreate(ctypes.byref(stream), 1) == 0
    assert driver.cuStreamBeginCapture_v2(stream, relaxed) == 0
    with use_mem_pool(instance):
        yield
    assert driver.cuStreamEndCapture(stream, ctypes.byref(captured)) == 0
    flags = ctypes.c_uint64(0)
    assert driver.cuGraphInstantiateWithFlags(ctypes.byref(instance), captured, flags) == 0
