"""Captures of a PyTorch job that are made up here, to put its figures where a test wants them."""

from daemon.wire import CAPTURE_MAGIC, encode, frame
from harness import GIB, MIB

SECOND = 10**9
TOTAL = 100 * GIB
PID = 5


class MadeUpJob:
    """One process on one GPU. With exact=False its tensors are samples, and have no roles."""

    def __init__(self, node, exact=True, command="train"):
        self.path = node.folder / "made-up.gpumem"
        self.exact = exact
        self.now = SECOND
        self.events = []
        self.ids = {}
        self.frames = None  # Of each new site, as (function, file); by default one, in a.py.
        self.tensor_bytes = self.peak_bytes = 0
        self.event(node={"format_version": 1, "host": "h", "unix_ns": 1})
        self.event(process=1, identity={"pid": PID, "has_uid": True, "command": command})
        self.report(hello={"instance": 1, "started_ns": self.now})
        self.define("gpu", uuid="GPU-1", name="G")
        self.segments = self.define("site", gpu=1, kind="KIND_ALLOCATION")
        self.publish()

    def event(self, **fields):
        self.now += 1
        self.events.append({"time_ns": self.now, **fields})

    def report(self, **body):
        self.event(process=1, report=body)

    def define(self, table, text=None, /, **fields):
        known = self.ids.setdefault(table, [])
        body = text or fields
        if body not in known:
            known.append(body)
            self.report(definition={"id": len(known), table: body})
        return known.index(body) + 1

    def site(self, function, kind="KIND_TENSOR", role="other"):
        functions, files = zip(*(self.frames or [(function, "a.py")]), strict=True)
        zeros = [0] * len(files)
        stack = self.define(
            "stack",
            function=[self.define("text", name) for name in functions],
            file=[self.define("text", name) for name in files],
            line=[7] * len(files),
            module=zeros,
            address=zeros,
        )
        return self.define("site", gpu=1, kind=kind, stack=stack, role=f"ROLE_{role.upper()}")

    def change(self, site, size):
        columns = {"op": [int(size < 0)], "site": [site], "bytes": [abs(size)]}
        self.report(memory={"base_ns": self.now, "delta_ns": [0], "address_delta": [0], **columns})

    def tensor(self, role, size, function=None):
        """A negative size frees one."""
        self.change(self.site(function or f"make_{role}", role=role), size)
        self.tensor_bytes += size
        self.peak_bytes = max(self.peak_bytes, self.tensor_bytes)

    def tensors(self, **gib_by_role):
        for role, gib in gib_by_role.items():
            self.tensor(role, int(gib * GIB))

    def repeat(self, step, times=100):
        """Calls step once a second."""
        for _ in range(times):
            self.now += SECOND
            step()

    def publish(self, **held):
        """Sends the allocator's figures, and returns them."""
        held = {"gpu": 1, "tensor_bytes": self.tensor_bytes, **held}
        held.setdefault("peak_tensor_bytes", max(self.peak_bytes, held["tensor_bytes"]))
        times = {"time_ns": self.now, "lines_ns": self.now}
        self.report(
            torch={"state": "TORCH_STATE_ON", "is_exact": self.exact, "gpus": [held], **times}
        )
        return held

    def refuse(self, own=None, neighbour=0, free=0, parts=None, **oom):
        """The driver refuses a request. With no own bytes, NVML names no holders."""
        holders = [{"process": 1, "pid": PID, "bytes": own}] if own else []
        if neighbour:
            holders.append({"pid": 6, "bytes": neighbour, "command": "other"})
        gpu = {"uuid": "GPU-1", "total_bytes": TOTAL, "free_bytes": free, "holders": holders}
        failed_ns = self.now
        times = {"started_ns": self.now + 1, "finished_ns": self.now + 1}
        self.event(reading={"gpus": [gpu | {"holders_known": bool(own)}], **times})
        if parts:
            oom["sample"] = {"gpu": 1, **parts}
        self.report(oom={"time_ns": failed_ns, "site": self.segments, "n_failures": 1, **oom})

    def give_up(self, held, **account):
        """PyTorch's account of the last refusal."""
        account = {"total_bytes": TOTAL, "requested_bytes": 20 * MIB, "has_lines": True} | account
        self.report(torch_oom={"held": held, "time_ns": self.now, **account})

    def fill_up(self, request=20 * MIB, outside=0, neighbour=0, parts=None, **unused):
        """Fails on a GPU where what is not named here, and is no tensor, is free."""
        held = self.publish(**unused)
        own = self.tensor_bytes + sum(unused.values()) + outside
        free = TOTAL - own - neighbour
        self.refuse(own, neighbour, free, parts, requested_bytes=request)
        self.give_up(held, requested_bytes=request, free_bytes=free)

    def save(self):
        events = [*self.events, {"time_ns": self.now + 1, "trailer": {}}]
        self.path.write_bytes(CAPTURE_MAGIC + b"".join(frame(encode("Event", e)) for e in events))
        return self.path
