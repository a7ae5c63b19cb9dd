"""A caching allocator that rounds, splits and reports as PyTorch's default one does, on one GPU."""

import ctypes
import threading

from .native import driver, library

MIB = 1 << 20


class OutOfMemoryError(RuntimeError):
    pass


def round_up(size, unit):
    return -(-size // unit) * unit


def segment_bytes(size):
    return 2 * MIB if size <= MIB else 20 * MIB if size < 10 * MIB else round_up(size, 2 * MIB)


class Block:
    def __init__(self, address, size, pool, before=None, after=None):
        self.address, self.size, self.pool = address, size, pool
        self.before, self.after = before, after


class Allocator:
    def __init__(self):
        self.lock = threading.RLock()
        self.free_blocks = set()
        self.allocated = self.peak = self.reserved = 0
        self.allowed = None
        self.private = None  # The graph or MemPool that new tensors belong to.

    def _report(self, address, change):
        library.allocator_report(address, change, self.allocated, self.reserved, 0)

    def _grow(self, size, pool):
        wanted = segment_bytes(size)
        if self.allowed is not None and self.reserved + wanted > self.allowed:
            return None
        address = library.binding_take_segment(wanted, getattr(self.private, "allocate", None))
        if not address:
            return None
        self.reserved += wanted
        return Block(address, wanted, pool)

    def _find(self, size):
        pool = size <= MIB, self.private
        fits = (b for b in self.free_blocks if b.size >= size and b.pool == pool)
        block = min(fits, key=lambda b: (b.size, b.address), default=None)
        return block or self._grow(size, pool) or self.empty_cache() or self._grow(size, pool)

    def allocate(self, requested):
        library.allocator_ask(ctypes.c_size_t(requested))
        size = round_up(requested, 512)
        with self.lock:
            if block := self._find(size):
                self._hand_out(block, size)
                return block
            self._report(0, size)
        raise OutOfMemoryError("CUDA out of memory.")

    def _hand_out(self, block, size):
        self.free_blocks.discard(block)
        if block.size - size > (0 if size <= MIB else MIB):
            rest = Block(block.address + size, block.size - size, block.pool, block, block.after)
            if block.after:
                block.after.before = rest
            block.size, block.after = size, rest
            self.free_blocks.add(rest)
        self.allocated += block.size
        self.peak = max(self.peak, self.allocated)
        self._report(block.address, block.size)

    def release(self, block):
        with self.lock:
            self.allocated -= block.size
            self._report(block.address, -block.size)
            self.free_blocks.add(block)
            for first in block, block.before:
                if first in self.free_blocks and (second := first.after) in self.free_blocks:
                    self.free_blocks.remove(second)
                    first.size, first.after = first.size + second.size, second.after
                    if second.after:
                        second.after.before = first

    def empty_cache(self):
        with self.lock:
            for block in [b for b in self.free_blocks if not (b.before or b.after or b.pool[1])]:
                assert driver.cuMemFree_v2(ctypes.c_uint64(block.address)) == 0
                self.free_blocks.remove(block)
                self.reserved -= block.size


allocator = Allocator()
