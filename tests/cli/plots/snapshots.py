"""Reads an export for PyTorch's memory_viz, and checks what its readers take for granted."""

import pickle
import pickletools
import sys
from dataclasses import dataclass, field

MADE_UP = 1 << 48
# memory_viz unpickles in JavaScript, where these are known and many others are not.
OPCODES = {"PROTO", "STOP", "MARK", "DICT", "EMPTY_LIST", "APPEND", "BINUNICODE"}
OPCODES |= {"BININT1", "BININT", "LONG1", "MEMOIZE", "BINGET", "LONG_BINGET"}
PYTORCH_READER = """
import pickle, sys
from torch.cuda import _memory_viz as viz
data = pickle.load(open(sys.argv[1], "rb"))
assert viz.segment_plot(data) and viz.trace_plot(data)
print(viz.segsum(data), viz.trace(data), viz.memory(data, str), viz.segments(data, str))
"""


@dataclass
class Device:
    events: list
    tensors: dict = field(default_factory=dict)  # Their events by address, as are the segments.
    segments: dict = field(default_factory=dict)
    totals: list = field(default_factory=list)  # Allocated and reserved, after each tensor's event.

    @property
    def allocated(self):
        return sum(event["size"] for event in self.tensors.values())

    @property
    def reserved(self):
        return sum(event["size"] for event in self.segments.values())

    @property
    def peak(self):
        return max(allocated for allocated, _ in self.totals)

    def of(self, action):
        return [event for event in self.events if event["action"] == action]

    def replay(self):
        for event in self.events:
            action, address = event["action"], event["addr"]
            live = self.segments if action.startswith("segment") else self.tensors
            assert address + event["size"] < 1 << 53
            if action in ("alloc", "segment_alloc"):
                assert not overlapping(live, event)
                live[address] = event
            if action == "alloc":
                (segment,) = overlapping(self.segments, event)
                assert segment["addr"] <= address and end_of(event) <= end_of(segment)
            if action == "segment_free":
                assert not overlapping(self.tensors, event)
            if action in ("free_completed", "segment_free"):
                assert live.pop(address)["size"] == event["size"]
            if action in ("alloc", "free_completed"):
                self.totals.append((self.allocated, self.reserved))

    def check_end(self, segments):
        blocks = {}
        for segment in segments:
            address = segment["address"]
            for block in segment["blocks"]:
                assert block["address"] == address
                address += block["size"]
                if block["state"] == "active_allocated":
                    blocks[block["address"]] = block["size"]
            assert address == segment["address"] + segment["total_size"]
        assert blocks == sizes(self.tensors)
        assert sum(segment["allocated_size"] for segment in segments) == self.allocated
        assert {each["address"]: each["total_size"] for each in segments} == sizes(self.segments)


def end_of(event):
    return event["addr"] + event["size"]


def overlapping(live, event):
    return [e for e in live.values() if e["addr"] < end_of(event) and event["addr"] < end_of(e)]


def sizes(live):
    return {address: event["size"] for address, event in live.items()}


def read_snapshot(path):
    """Returns a replayed Device for each CUDA ordinal."""
    assert {opcode.name for opcode, *_ in pickletools.genops(path.read_bytes())} <= OPCODES
    data = pickle.loads(path.read_bytes())
    devices = [Device(events) for events in data["device_traces"]]
    for ordinal, device in enumerate(devices):
        device.replay()
        device.check_end([each for each in data["segments"] if each["device"] == ordinal])
        times = [event["time_us"] for event in device.events]
        assert times == sorted(times)
        categories = {event["category"] for event in device.events if "category" in event}
        assert not categories or "unknown" in categories
    return devices


def pytorch_reader_argv(path):
    return [sys.executable, "-c", PYTORCH_READER, path]
