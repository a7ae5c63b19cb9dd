"""As much of PyTorch 2.11 as the tests need. See docs/contributor/testing.md."""

import ctypes

from . import cuda
from .allocator import OutOfMemoryError, allocator
from .native import Object

__all__ = ["OutOfMemoryError", "cuda", "empty", "uint8"]

uint8 = "uint8"


class Tensor:
    def __init__(self, block):
        self.release = lambda: allocator.release(block)
        self.storage = Object(0, 0, block.address)
        self.impl = Object(0, 0, ctypes.addressof(self.storage))

    def __del__(self):
        self.release()


def empty(size, dtype=uint8, device="cuda"):
    assert (dtype, device) == (uint8, "cuda")
    cuda.init()
    return Tensor(allocator.allocate(size))
