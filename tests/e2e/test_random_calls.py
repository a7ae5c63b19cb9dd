"""Seeded random calls, checked against a model that keeps a plain list of what is live."""

import random
from collections import Counter
from dataclasses import dataclass

import pytest

from harness import MIB, expect, explained

DEVICE_PARTS = ("allocations", "arrays", "vmm", "pool_used")
OUTLIVE_A_RESET = ("vmm", "pool_used")


@dataclass(eq=False)
class Live:
    device: int
    part: str
    size: int
    steps_to_free: list  # The memory goes with the last of them.


class Model:
    def __init__(self, job, seed, n_devices):
        self.job = job
        self.random = random.Random(seed)
        self.n_devices = n_devices
        self.live = []
        self.peaks = Counter()
        self.contexts = [job.call("use", device) for device in range(n_devices)]
        self.thread = 0

    def call(self, *words):
        return self.job.call("on", self.thread, *words)

    def total(self, parts, device=None):
        return sum(m.size for m in self.live if m.part in parts and device in (None, m.device))

    def allocate(self, device):
        size = self.random.choice([self.random.randint(1, 70000), self.random.randint(1, 9 * MIB)])
        simple = [
            ("allocations", "alloc", "free"),
            ("pool_used", "alloc_async", "free_async"),
            ("pool_used", "alloc_ptsz", "free"),
            ("managed", "alloc_managed", "free"),
            ("pinned", "host_alloc", "free_host"),
        ]
        choice = self.random.randrange(len(simple) + 2)
        if choice < len(simple):
            part, alloc, free = simple[choice]
            return Live(device, part, size, [(free, self.call(alloc, size))])
        if choice == len(simple):
            width = 256 * self.random.randint(1, 4)
            array = self.call("array", width, 256)
            return Live(device, "arrays", width * 256 * 4, [("free_array", array)])
        return self.allocate_virtual(device)

    def allocate_virtual(self, device):
        size = 2 * MIB * self.random.randint(1, 4)
        handle = self.call("vmm_create", size, device)
        steps = [("vmm_release", handle)]
        for _ in range(self.random.randrange(3)):
            address = self.call("vmm_reserve", size)
            self.call("vmm_map", address, size, handle)
            steps.append(("vmm_unmap", address, size))
        self.random.shuffle(steps)
        return Live(device, "vmm", size, steps)

    def step(self, may_reset):
        self.thread = self.random.randrange(4)
        device = self.random.randrange(self.n_devices)
        self.call("ctx_set", self.contexts[device])
        roll = self.random.random()
        if roll < 0.01 and may_reset:
            self.call("reset", device)
            self.call("use", device)
            self.live = [m for m in self.live if m.device != device or m.part in OUTLIVE_A_RESET]
        elif roll < 0.05:
            self.call("sync")
        elif roll < 0.08:
            self.job.fails("on", self.thread, "free", 12345)
        elif roll < 0.53 and self.live:
            memory = self.random.choice(self.live)
            self.call(*memory.steps_to_free.pop())
            if not memory.steps_to_free:
                self.live.remove(memory)
        else:
            self.live.append(self.allocate(device))
            self.peaks[device] = max(self.peaks[device], self.total(DEVICE_PARTS, device))

    def check(self, node):
        for device in range(self.n_devices):
            parts = {part: self.total([part], device) for part in (*DEVICE_PARTS, "managed")}
            explained(
                node,
                self.job,
                self.job.uuid(device),
                # An array has no address, so which block a small one shares cannot be known.
                slack=16 * MIB if parts["arrays"] else 0,
                pinned=self.total(["pinned"]),
                peak_allocated=self.peaks[device],
                **parts,
            )
        groups = node.query("stacks", self.job.pid)["groups"]
        assert sum(group["bytes"] for group in groups) == self.total(DEVICE_PARTS)


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(n, marks=pytest.mark.sim_only) for n in (2, 3, 4))]
)
def test_the_ledger_agrees_with_a_naive_model(node, seed):
    model = Model(node.job(device=None), seed, n_devices=3 if node.simulated else 1)
    for _ in range(4):
        for _ in range(250 if node.simulated else 75):
            model.step(may_reset=node.simulated)
        model.check(node)


def test_threads_that_get_each_others_addresses_lose_nothing(node):
    job = node.job(env={"GMD_SIM_FAULTS": "yield"})
    left, least, greatest, n_calls = job.call("random_calls", 8, 2000 if node.simulated else 200, 1)
    job.call("sync")
    seen = explained(node, job, allocated=left)
    assert least <= seen["peak_allocated"] <= greatest
    assert seen["records"]["memory"] == {"made": n_calls, "received": n_calls, "dropped": 0}
    assert job.finish() == 0
    expect(node, job, state="exited", allocated=left, timeline_complete=True)


@pytest.mark.sim_only
def test_a_pool_free_that_fails_or_comes_from_another_thread_is_counted_once(node):
    job = node.job()
    job.call("on", 1, "use", 0)
    theirs = job.call("on", 1, "alloc_async", MIB)
    first, second = (job.call("alloc_async", n * MIB) for n in (2, 4))
    job.call("stream_set", 12345)
    assert job.fails("free_async", first)
    job.call("stream_set", 0)
    assert job.fails("free_async", 4096)
    job.call("on", 1, "free_async", second)
    job.call("free_async", theirs)
    expect(node, job, allocated=2 * MIB, peak_allocated=7 * MIB)
    job.call("free_async", first)
    expect(node, job, allocated=0)
