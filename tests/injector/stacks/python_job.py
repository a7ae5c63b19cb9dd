"""Allocates 2 MiB through the driver, prints its own frames, and waits for its input to end."""

import ctypes
import json
import sys
import traceback

cuda = ctypes.CDLL("libcuda.so.1")


def größe():
    arguments = ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(2 << 20)
    status, frames = cuda.cuMemAlloc_v2(*arguments), traceback.extract_stack()
    assert status == 0
    yield [(frame.name, frame.filename, frame.lineno) for frame in reversed(frames)]


def train():
    context = ctypes.c_void_p()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0
    print(json.dumps(next(größe())), flush=True)
    sys.stdin.read()


train()
