"""A job with Python frames: `report_job.py N_SITES [NAME]`. NAME names a function and its file."""

import ctypes
import sys
import types

MIB = 1 << 20
cuda = ctypes.CDLL("libcuda.so.1")


def allocate(size):
    pointer = ctypes.c_uint64()
    cuda.cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(size))
    return pointer


def call_as(name, size):
    code = allocate.__code__.replace(co_name=name, co_filename=name)
    if sys.version_info >= (3, 11):
        code = code.replace(co_qualname=name)
    return types.FunctionType(code, globals())(size)


def load_weights():
    return allocate(3072 * MIB)


def forward():
    return allocate(1024 * MIB)


def train():
    for _ in range(3):
        cuda.cuMemFree_v2(forward())


def main():
    context = ctypes.c_void_p()
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxSetCurrent(context)
    weights = load_weights()
    train()
    cuda.cuMemFree_v2(weights)
    for i in range(int(sys.argv[1])):
        call_as(f"site_{i}", MIB)
    for name in sys.argv[2:]:
        call_as(name, 512 * MIB)
        call_as(name, 1024 * 1024 * MIB)


main()
