"""Writes the fuzzers' first inputs into a folder for each under FOLDER."""

import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(TESTS), str(TESTS / "daemon")]

from wire import CAPTURE_MAGIC, encode, frame, memory, request  # noqa: E402

STACK = {"module": [1, 0], "address": [64, 0], "function": [0, 1], "file": [0, 1], "line": [0, 3]}
SAMPLE = {"gpu": 1, "allocations_bytes": 9, "contexts": [{"created_ns": 1, "stack": 1}]}
ACTIVITY = ["start_delta_ns", "duration_ns", "work", "stream", "bytes"]
ACTIVITY += [f"{shape}_{axis}" for shape in ("grid", "block") for axis in "xyz"]
TOTALS = ["site", "bytes", "count", "peak_bytes", "peak_count", "reclaimed_bytes"]
SNAPSHOT = {
    "time_ns": 9,
    "accounts": [{"gpu": 1, "bytes": 1, "peak_bytes": 1}],
    **{column: [1] for column in [*TOTALS, "reclaimed_count"]},
}
COUNTERS = {column: [1, 1] for column in ["work", "launch", "time_ns", *ACTIVITY[5:]]}
COUNTERS |= {"amount": [3, 0.5, float("nan"), 0], "weight": [1, 2, 1, 0]}
COUNTER_TOTALS = {"work": 1, "n_measured": 5, "amount": [9, 1], "weight": [5, 4]}
LAUNCHES = {column: [1, 2] for column in ["work", "count", "estimated_ns", "min_ns", "max_ns"]}
LAUNCHES |= {"n_timed": [1, 0], **{column: [1, 0] for column in ACTIVITY[5:]}}
SAMPLING = {"hooks": "HOOKS_DIRECT", "counts_launches": True, "cupti_problem": "none found"}
TORCH_GPU = {"gpu": 1, "tensor_bytes": 4, "fragment_bytes": 3, "peak_tensor_bytes": 5}
REPORTS = [
    {"hello": {"instance": 1, "started_ns": 1, "run": "r", "arguments": ["train", "-v"]}},
    {"definition": {"id": 1, "text": "_Z4stepv"}},
    {"definition": {"id": 1, "gpu": {"uuid": "GPU-1", "name": "G"}}},
    {"definition": {"id": 1, "module": {"path": "/libnccl.so", "build_id": b"id"}}},
    {"definition": {"id": 1, "stack": STACK}},
    {"definition": {"id": 1, "site": {"gpu": 1, "kind": "KIND_ALLOCATION", "stack": 1}}},
    {"definition": {"id": 1, "region": {"name": "solve"}}},
    {"definition": {"id": 1, "label": "mesh"}},
    {
        "definition": {
            "id": 2,
            "site": {"gpu": 1, "kind": "KIND_ALLOCATION", "region": 1, "label": 1},
        }
    },
    {"definition": {"id": 1, "work": {"gpu": 1, "name": 1, "region": 1, "label": 1}}},
    {"memory": {**memory(9, *[4, -4] * 9), "base_ns": 2}},
    {"memory": {**memory(9), "op": [4], "site": [2], "from_site": [1]}},
    {"spans": {column: [1] for column in ("region", "thread", "start_ns", "duration_ns")}},
    {"activity": {column: [1, 1] for column in ACTIVITY}},
    {"definition": {"id": 1, "metric": {"name": "flops", "rollup": "ROLLUP_MAX"}}},
    {"definition": {"id": 2, "metric": {"name": "hits", "unit": "%", "rollup": "ROLLUP_RATIO"}}},
    {"counters": COUNTERS},
    {"counter_status": {"n_passes": 2, "n_measured": 3, "n_failed": 1, "problem": "busy"}},
    {"status": {"memory_records_made": 20, "kernel_state": "KERNEL_STATE_ON"}},
    {"definition": {"id": 2, "work": {"gpu": 1, "name": 1, "is_graph": True, "graph_kernels": 3}}},
    {"launches": LAUNCHES},
    {"status": {"memory_records_made": 20, "is_suspended": True, **SAMPLING}},
    {"status": {"memory_records_made": 20, **SAMPLING}},
    {"sample": {"time_ns": 8, "steady_since_ns": 3, "gpus": [SAMPLE]}},
    {"oom": {"time_ns": 8, "site": 1, "requested_bytes": 7, "n_failures": 1, "sample": SAMPLE}},
    {"definition": {"id": 3, "site": {"gpu": 1, "kind": "KIND_TENSOR", "stack": 1}}},
    {"memory": {**memory(9, *[1] * 12), "site": [3] * 13}},
    {"torch": {"state": "TORCH_STATE_ON", "time_ns": 8, "lines_ns": 8, "gpus": [TORCH_GPU]}},
    {"torch_oom": {"held": TORCH_GPU, "time_ns": 8, "total_bytes": 99, "has_lines": True}},
    {"snapshot": SNAPSHOT},
    {"goodbye": {"time_ns": 10, "exit_status": 1}},
]


def sites(*kinds_and_roles):
    return [
        {"definition": {"id": n + 1, "site": {"gpu": 1, "kind": kind, "stack": 1, "role": role}}}
        for n, (kind, role) in enumerate(kinds_and_roles)
    ]


# A process whose tensors are exact, change their roles, and fill the GPU; and one for each pool.
START = [
    {"hello": {"instance": 1, "started_ns": 1, "arguments": ["python", "-um", "train"]}},
    {"definition": {"id": 1, "text": "/p/torch/optim/adam.py"}},
    REPORTS[2],
    {"definition": {"id": 1, "module": {"path": "/p/torch/lib/libc10_cuda.so"}}},
    REPORTS[4],
]
OOM = {"oom": {"time_ns": 8, "site": 1, "requested_bytes": 7, "n_failures": 1, "sample": SAMPLE}}
HELD = {"gpu": 1, "tensor_bytes": 20, "peak_tensor_bytes": 22, "graph_pool_bytes": 4}
POOL = {"gpu": 1, "used_bytes": 4, "reserved_bytes": 9, "peak_used_bytes": 5, "limit_bytes": 9}
TENSORS = [
    *START,
    *sites(
        ("KIND_ALLOCATION", 0),
        *(("KIND_TENSOR", role) for role in range(3)),
        *((f"KIND_{kind}", 0) for kind in ("SMALL_TENSORS", "TENSOR_ROUNDING")),
        ("KIND_TORCH_GRAPH_POOLS", 0),
    ),
    {"torch": {"state": "TORCH_STATE_ON", "time_ns": 8, "is_exact": True, "gpus": [HELD]}},
    {
        "memory": {
            **memory(30, 8, 8, 5, 1, 4, -5, 3),
            "site": [1, 2, 2, 5, 6, 7, 5, 5],
            "base_ns": 2,
        }
    },
    {"memory": {**memory(8, 8), "op": [4, 3], "site": [3, 4], "from_site": [2, 2], "base_ns": 3}},
    OOM,
    {"torch_oom": {"held": HELD, "time_ns": 8, "total_bytes": 31, "has_lines": True}},
]


def pool_reports(name):
    pool = {"framework": f"FRAMEWORK_{name}", "time_ns": 8, "has_lines": True}
    kinds = ["ALLOCATION", "TENSOR", f"{name}_USED", f"{name}_FREE"]
    return [
        *START,
        *sites(*((f"KIND_{kind}", 0) for kind in kinds)),
        {"array_pool": {**pool, "gpus": [POOL]}},
        {"memory": {**memory(9, 4, 4, 5), "site": [1, 2, 3, 4], "base_ns": 2}},
        OOM,
        {"array_pool_oom": {**pool, "held": POOL, "requested_bytes": 7, "by_cap": True}},
    ]


FRAMEWORKS = {"torch": TENSORS, "jax": pool_reports("JAX"), "cupy": pool_reports("CUPY")}
QUERY = {"topic": "TOPIC_STACKS", "selector": {"gpu": "G"}, "at": "MOMENT_TIME", "at_elapsed_ns": 4}
GPU = {"uuid": "GPU-1", "holders_known": True, "holders": [{"process": 1, "pid": 5, "bytes": 99}]}
SYMBOL = {"address": 64, "frames": [{"function": "f", "file": "f.c", "line": 2}]}
EVENTS = [
    {"node": {"format_version": 1, "host": "h", "unix_ns": 1}},
    {"process": 1, "identity": {"pid": 5, "has_uid": True, "command": "train"}},
    {"reading": {"started_ns": 4, "finished_ns": 5, "gpus": [GPU]}},
    *({"process": 1, "report": report} for report in REPORTS),
    {"process": 1, "symbols": {"module": 1, "symbols": [SYMBOL]}},
    {"process": 1, "checkpoint": {"counters": COUNTER_TOTALS}},
    {"process": 1, "orphaned": {}},
    {"process": 1, "disconnect": {}},
    {"process": 1, "end": {}},
    {"trailer": {}},
]


def capture(events):
    frames = (frame(encode("Event", {"time_ns": n + 1, **e})) for n, e in enumerate(events))
    return CAPTURE_MAGIC + b"".join(frames)


def stream(reports):
    return b"".join(request(report=report) for report in reports) + request(query=QUERY)


def main(folder):
    template = (TESTS.parent / "systemd/gpumemd.conf").read_text().splitlines()
    seeds = {
        "frame": stream(REPORTS),
        "capture": capture(EVENTS),
        "mem_events": (TESTS / "injector/regions/solver.mem_events").read_bytes(),
        "config": "\r\n".join(line[1:] for line in template if " =" in line).encode(),
    }
    for reader, data in seeds.items():
        (folder / reader).mkdir(parents=True, exist_ok=True)
        (folder / reader / "seed").write_bytes(data)
    for name, reports in FRAMEWORKS.items():
        events = [*EVENTS[:3], *({"process": 1, "report": r} for r in reports), *EVENTS[-2:]]
        (folder / "frame" / name).write_bytes(stream(reports))
        (folder / "capture" / name).write_bytes(capture(events))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
