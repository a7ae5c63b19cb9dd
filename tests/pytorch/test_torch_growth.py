"""What `leaks` says once the snapshots have stopped, from captures that are made up here."""

import pytest

from daemon.wire import CAPTURE_MAGIC, encode, frame, memory
from harness import MIB

pytestmark = pytest.mark.sim_only

SECOND = 10**9
WEIGHTS, LEAK = 2, 3


def capture(node, sites, segments_grow):
    """Ten looks a second, at each of which one site has grown. The job goes on for a minute."""
    stack = {"module": [1], "address": [1], "function": [0], "file": [0], "line": [0]}
    reports = [
        {"hello": {"instance": 1, "started_ns": 1}},
        {"definition": {"id": 1, "gpu": {"uuid": "GPU-1", "name": "G"}}},
        {"definition": {"id": 1, "module": {"path": "/libc10_cuda.so"}}},
        {"definition": {"id": 1, "stack": stack}},
        {"definition": {"id": 1, "site": {"gpu": 1, "kind": "KIND_ALLOCATION", "stack": 1}}},
    ]
    for site in WEIGHTS, LEAK:
        reports += [{"definition": {"id": site, "site": {"gpu": 1, "kind": "KIND_TENSOR"}}}]
    for n in range(1, len(sites) + 600):
        batch = memory(MIB) | {"base_ns": n * SECOND // 10}
        if n <= len(sites) or segments_grow:
            reports += [{"memory": batch}]
        if n <= len(sites):
            reports += [{"memory": batch | {"site": [sites[n - 1]]}}]
    lines_ns = len(sites) * SECOND // 10
    now_ns = lines_ns + 60 * SECOND
    reports += [{"torch": {"state": "TORCH_STATE_ON", "time_ns": now_ns, "lines_ns": lines_ns}}]
    events = [
        {"time_ns": 1, "node": {"format_version": 1, "host": "h", "unix_ns": 1}},
        {"time_ns": 1, "process": 1, "identity": {"pid": 5, "has_uid": True, "command": "serve"}},
        *({"time_ns": now_ns, "process": 1, "report": report} for report in reports),
        {"time_ns": now_ns, "trailer": {}},
    ]
    path = node.folder / "made-up.gpumem"
    path.write_bytes(CAPTURE_MAGIC + b"".join(frame(encode("Event", e)) for e in events))
    return path


def test_a_load_that_was_last_seen_growing_is_no_leak_and_is_not_cleared(bare_node):
    answer = bare_node.query("--file", capture(bare_node, [WEIGHTS] * 30, False), "leaks")
    assert (answer["result"], answer["groups"], answer["unseen_bytes"]) == ("unknown", [], 30 * MIB)


def test_the_last_look_names_the_line_while_the_segments_grow_on(bare_node):
    path = capture(bare_node, [WEIGHTS] * 10 + [LEAK] * 50, True)
    (group,) = bare_node.query("--file", path, "leaks")["groups"]
    assert (group["tensors"], group["bytes"]) == (True, 50 * MIB)
    assert "last listed 1m" in bare_node.ctl("--file", path, "leaks").stdout
