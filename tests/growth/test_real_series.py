"""False alarms and misses on real jobs: those of tests/gpu/workloads/growth_jobs.py, on an H100.

Each is judged twice. "driver" is what the driver saw with default settings. "in_use" is what the
framework's allocator held after each step, played as tensors. The labels are model-labelled.
`pytest -s` prints the counts, and pack_series.py makes the file.
"""

import collections
import gzip
import json
from pathlib import Path

import pytest

from daemon.wire import CAPTURE_MAGIC, encode, frame

pytestmark = pytest.mark.sim_only

SERIES = json.loads(gzip.decompress(Path(__file__).with_name("series.json.gz").read_bytes()))
LEAKING = {name for name in SERIES if "leak" in name or name.startswith("kept_")}
# Nobody looked at these until the rule was fixed.
HELD_OUT = {
    *("bounded_cache", "many_generations", "emptied_cache", "varying_shapes", "cupy_pool"),
    *("slow_leak", "kept_checkpoints", "late_leak", "jax_leak", "driver_leak_under_sawtooth"),
}
# The leaks that cannot be told from outside their cache. They must be unknown, and never clean.
HIDDEN = {
    "kept_outputs",  # It exits normally, so it may have freed them.
    "leak_after_warm_up",  # The warm-up left the cache room for most of it.
    "jax_leak",  # The pool doubles, so it grows only a few times.
}
START_NS = 10**9
FREE = 1


def at(microseconds):
    return START_NS + 1000 * microseconds


def record(time, site, op, size):
    columns = {"delta_ns": [0], "op": [op], "site": [site], "bytes": [size], "address_delta": [0]}
    return at(time), {"memory": {"base_ns": at(time), **columns}}


def define_site(number, kind, cache):
    module = {None: "app", "PyTorch allocator": "libc10_cuda.so"}.get(cache, "xla_plugin.so")
    stack = {"module": [number], "address": [1], "function": [0], "file": [0], "line": [0]}
    site = {"gpu": int(kind != "KIND_PINNED"), "kind": kind, "stack": number}
    for body in {"module": {"path": f"/{module}"}}, {"stack": stack}, {"site": site}:
        yield START_NS, {"definition": {"id": number, **body}}


def as_the_driver_saw_it(series):
    for number, site in enumerate(series["sites"], 1):
        yield from define_site(number, *site)
    yield from (record(*row) for row in series["records"])
    for time, size in series["ooms"]:
        yield at(time), {"oom": {"time_ns": at(time), "site": 1, "requested_bytes": size}}


def as_tensors(series):
    yield from define_site(1, "KIND_TENSOR", None)
    held = 0
    for time, size in series["in_use"]:
        if held:
            yield record(time, 1, FREE, held)
        yield record(time, 1, 0, held := size)
    last_ns = at(series["in_use"][-1][0])
    yield last_ns, {"torch": {"state": "TORCH_STATE_ON", "time_ns": last_ns, "lines_ns": last_ns}}


def write_capture(path, series, view):
    reports = [
        (START_NS, {"hello": {"instance": 1, "started_ns": START_NS}}),
        (START_NS, {"definition": {"id": 1, "gpu": {"uuid": "GPU-1", "name": "G"}}}),
        *view(series),
    ]
    if series["exit"]:
        time, status = series["exit"]
        reports += [(at(time), {"goodbye": {"time_ns": at(time), "exit_status": status}})]
    reports.sort(key=lambda report: report[0])
    events = [
        {"time_ns": 1, "node": {"format_version": 1, "host": "h", "unix_ns": 1}},
        {"time_ns": 1, "process": 1, "identity": {"pid": 5, "has_uid": True, "command": "job"}},
        *({"time_ns": time_ns, "process": 1, "report": report} for time_ns, report in reports),
        {"time_ns": at(series["end"]), "process": 1, "end": {}},
        {"time_ns": at(series["end"]), "trailer": {}},
    ]
    path.write_bytes(CAPTURE_MAGIC + b"".join(frame(encode("Event", event)) for event in events))


def outcome(name, answer):
    if answer["result"] == "growing":
        return "found" if name in LEAKING else "false alarm"
    if name not in LEAKING:
        return "no alarm"
    return "unknown" if answer["unseen_bytes"] else "miss"


def judge(node, names, view, space_of):
    outcomes = {}
    for name in names:
        path = node.folder / "series.gpumem"
        write_capture(path, SERIES[name], view)
        answer = node.query("--file", path, "leaks", 5, "--space", space_of(name))
        outcomes[name] = outcome(name, answer)
    for part, members in ("seen", set(names) - HELD_OUT), ("held out", set(names) & HELD_OUT):
        print(view.__name__, part, dict(collections.Counter(outcomes[name] for name in members)))
    return outcomes


def right_outcomes(names):
    return {name: "found" if name in LEAKING else "no alarm" for name in names}


def test_half_of_the_jobs_leak():
    assert len(SERIES) == 2 * len(LEAKING) == 28


def test_what_the_driver_saw(bare_node):
    def space_of(name):
        return "pinned" if name == "pinned_leak" else "device"

    outcomes = judge(bare_node, SERIES, as_the_driver_saw_it, space_of)
    assert outcomes == right_outcomes(SERIES) | dict.fromkeys(HIDDEN, "unknown")


def test_what_the_allocators_held(bare_node):
    names = [name for name in SERIES if SERIES[name]["in_use"] and name != "pinned_leak"]
    assert set(names) >= HIDDEN
    assert judge(bare_node, names, as_tensors, lambda _: "tensor") == right_outcomes(names)
