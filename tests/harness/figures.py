"""Comparing a job's figures with what they should be. Everything compared is also printed."""

from .polling import TIMEOUT, eventually

UNEXPLAINED_MAX = 16 * 1024 * 1024
LEDGER_PARTS = ("allocations", "arrays", "vmm", "pool_used", "graph")
# A query asks the job for news first, so a right answer seldom needs a second try. On a GPU, where
# minutes are dear, a wrong one is not waited on for long, and the test goes on to its other
# figures before it fails.
GPU_PATIENCE = 2
# A job waits this long for NVML's reading of a new context or new code, and then goes on without.
READING_WAIT_SECONDS = 0.08
LATE_READING = "The host was too busy to measure the job's context or code in time"


def figures(process, uuid=None):
    """One GPU of a PROCESS as a flat dict, without the `_bytes` endings."""
    gpus = [gpu for gpu in process["gpus"] if uuid in (None, gpu["uuid"])]
    assert len(gpus) == 1, f"not one GPU in {process}"
    merged = {**process, **gpus[0], **(gpus[0].get("breakdown_bytes") or {})}
    left_out = ("gpus", "breakdown_bytes", "contexts", "arguments")
    return {k.removesuffix("_bytes"): v for k, v in merged.items() if k not in left_out}


def _missed_a_reading(job, seen):
    is_unknown = None in (seen.get("context", 0), seen.get("modules", 0))
    is_missing = is_unknown or (seen.get("unexplained") or 0) > 0
    return is_missing and getattr(job, "longest_call_seconds", 0) >= READING_WAIT_SECONDS


def _poll(node, job, uuid, check):
    __tracebackhide__ = True
    seen = {}

    def attempt():
        seen.update(figures(node.query("show", job.pid), uuid))
        check(seen)

    try:
        eventually(attempt, TIMEOUT if node.simulated else GPU_PATIENCE)
    except AssertionError as error:
        if node.simulated and _missed_a_reading(job, seen):
            raise AssertionError(LATE_READING) from error
        if node.simulated or not seen:
            raise
        print("MISMATCH:", error)
        node.mismatches.append(str(error))
    finally:
        print("  seen:", {k: v for k, v in seen.items() if v and not k.endswith("time")})
    return seen


def expect(node, job, uuid=None, **expected):
    """Waits until `show` has these figures, and calls them complete unless told otherwise."""
    __tracebackhide__ = True
    expected = {"complete": True, **expected}
    print("expect:", expected)

    def check(seen):
        assert {name: seen[name] for name in expected} == expected

    return _poll(node, job, uuid, check)


def explained(node, job, uuid=None, slack=0, **expected):
    """As expect, and the breakdown is current, sums to NVML's figure and leaves little over.

    That is at most 16 MiB on a GPU, and at most slack on the simulator.
    """
    __tracebackhide__ = True
    expected = {"complete": True, "breakdown_age_seconds": 0, **expected}
    print("expect, explained:", expected)
    rest = ("pool_cached", "rounding", "local_memory", "modules", "context", "unexplained")

    def check(seen):
        assert {name: seen[name] for name in expected} == expected
        assert None not in [seen[name] for name in (*LEDGER_PARTS, *rest)]
        assert sum(seen[name] for name in LEDGER_PARTS) == seen["allocated"]
        assert seen["allocated"] + sum(seen[name] for name in rest) == seen["driver"]
        assert abs(seen["unexplained"]) <= (slack if node.simulated else UNEXPLAINED_MAX)

    return _poll(node, job, uuid, check)


def kernel_counts(node, job):
    """The `kernels` answer, and its counts by mangled name."""
    answer = node.query("kernels", job.pid)
    print("kernels:", answer)
    return answer, {kernel["mangled_name"]: kernel["count"] for kernel in answer["kernels"]}


def functions(frames):
    return [frame["function"] for frame in frames]
