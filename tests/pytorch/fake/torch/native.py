"""The libraries of ../native.h, and the driver."""

import ctypes
import os
from ctypes import c_int, c_int64, c_uint64, c_void_p

driver = ctypes.CDLL("libcuda.so.1")
library = ctypes.CDLL(os.environ["FAKE_TORCH_BINDING"])
library.binding_take_segment.argtypes = c_uint64, c_void_p
library.binding_take_segment.restype = c_uint64
library.allocator_report.argtypes = c_uint64, c_int64, c_uint64, c_uint64, c_int
Action = ctypes.CFUNCTYPE(None)
Object = c_uint64 * 3
