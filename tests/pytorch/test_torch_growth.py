"""What `leaks` says once the snapshots have stopped, from captures that are made up here."""

import pytest

from daemon.wire import CAPTURE_MAGIC, encode, frame, memory
from harness import MIB

pytestmark = pytest.mark.sim_only

SECOND = 10**9
WEIGHTS, LEAK = 1, 2


def capture(node, sites, tensors_per_look=1, lines_reason="", last_delay_ns=0):
    """Ten looks a second, at each of which one site has grown. The figures go on for a minute."""
    reports = [
        {"hello": {"instance": 1, "started_ns": 1}},
        {"definition": {"id": 1, "gpu": {"uuid": "GPU-1", "name": "G"}}},
    ]
    for site in WEIGHTS, LEAK:
        reports += [{"definition": {"id": site, "site": {"gpu": 1, "kind": "KIND_TENSOR"}}}]
    for n, site in enumerate(sites, 1):
        lines_ns = n * SECOND // 10 + (last_delay_ns if n == len(sites) else 0)
        look = {"base_ns": lines_ns, "site": [site] * tensors_per_look}
        reports += [{"memory": memory(*[MIB] * tensors_per_look) | look}]
    now_ns = lines_ns + 60 * SECOND
    torch = {"state": "TORCH_STATE_ON", "time_ns": now_ns, "lines_ns": lines_ns}
    reports += [{"torch": torch | {"lines_reason": lines_reason}}]
    events = [
        {"time_ns": 1, "node": {"format_version": 1, "host": "h", "unix_ns": 1}},
        {"time_ns": 1, "process": 1, "identity": {"pid": 5, "has_uid": True, "command": "serve"}},
        *({"time_ns": now_ns, "process": 1, "report": report} for report in reports),
        {"time_ns": now_ns, "trailer": {}},
    ]
    path = node.folder / "made-up.gpumem"
    path.write_bytes(CAPTURE_MAGIC + b"".join(frame(encode("Event", e)) for e in events))
    return path


def test_weights_that_were_seen_to_stop_growing_are_no_leak(bare_node):
    path = capture(bare_node, [WEIGHTS] * 30 + [LEAK] * 3)
    assert bare_node.query("--file", path, "leaks")["groups"] == []


def test_what_grew_at_the_last_look_is_a_leak_whose_age_is_told(bare_node):
    path = capture(bare_node, [WEIGHTS] * 10 + [LEAK] * 30)
    assert bare_node.query("--file", path, "leaks")["bytes"] == 30 * MIB
    assert "last listed 1m" in bare_node.ctl("--file", path, "leaks").stdout


@pytest.mark.parametrize(
    ("n_looks", "tensors_per_look", "is_leak"),
    [(5, 1000, True), (4, 2000, False), (7, 500, False), (8, 1, True)],
)
def test_thousands_of_tensors_need_fewer_looks(bare_node, n_looks, tensors_per_look, is_leak):
    path = capture(bare_node, [LEAK] * n_looks, tensors_per_look)
    counts = [group["count"] for group in bare_node.query("--file", path, "leaks")["groups"]]
    assert counts == ([n_looks * tensors_per_look] if is_leak else [])


@pytest.mark.parametrize(("delay_seconds", "n_groups"), [(5, 1), (40, 0)])
def test_a_load_whose_end_is_seen_late_did_not_grow_until_then(bare_node, delay_seconds, n_groups):
    path = capture(bare_node, [WEIGHTS] * 8, 1000, last_delay_ns=delay_seconds * SECOND)
    assert len(bare_node.query("--file", path, "leaks")["groups"]) == n_groups


def test_a_job_whose_lines_are_missing_is_not_cleared(bare_node):
    path = capture(bare_node, [LEAK] * 3, lines_reason="it has too many blocks")
    text = bare_node.ctl("--file", path, "leaks").stdout
    assert "no leak was found, but" in text and "too many blocks" in text
