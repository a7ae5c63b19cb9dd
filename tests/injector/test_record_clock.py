"""Kernel records are on the capture's clock, whichever clock CUPTI uses."""

import json
import time

import pytest
from guests import start_guest, succeed

from harness import wait_until

pytestmark = pytest.mark.sim_only

GUESTS = {
    "none": "",
    "V1": "own-clock buffers start launch stop",
    "V2": "v2-subscribe-alone v2-own-clock v2-buffers v2-start launch v2-stop unsubscribe",
}


@pytest.mark.parametrize("guest", GUESTS)
@pytest.mark.parametrize("is_raw", [False, True], ids=["wall clock", "WSL2"])
def test_kernels_lie_between_the_allocations_around_them(node, is_raw, guest):
    capture = node.folder / "job.gpumem"
    run = [node.build.gpumemctl, "run", "-o", capture, "--", node.build.testbin / "guest_profiler"]
    job = node.spawn(run, traced=False, env={"GMD_SIM_FAULTS": "cupti-raw-clock" * is_raw})
    succeed(job, *["raw-clock"] * is_raw, "init", *GUESTS[guest].split())
    assert job.call("mistimed" if guest == "V2" else "kernels") == (10 if GUESTS[guest] else 0)
    pid = job.call("pid")
    wait_until(lambda: node.query("show", pid)["kernel_state"] == "on", "kernel records")
    succeed(job, "alloc")
    for command in ("launch", "alloc"):
        time.sleep(0.05)
        succeed(job, command)
    assert job.finish() == 0

    events = json.loads(node.ctl("export", "--file", capture, "--format", "perfetto").stdout)
    events = events["traceEvents"]
    memory = [e for e in events if e["name"].endswith("device memory") and e["args"]["bytes"]]
    kernels = [event["ts"] for event in events if event["name"] == "tick"]
    assert len(kernels) == 10
    assert all(memory[0]["ts"] < ts < memory[1]["ts"] for ts in kernels)


def test_the_next_profiler_gets_the_clock_that_cupti_had_on_wsl2(node):
    node.fault("cupti-raw-clock")
    job = start_guest(node)
    succeed(job, "raw-clock", "init", *GUESTS["V1"].split(), "finalize", "default-clock", "time")
    succeed(job, "buffers", "start", "launch", "stop")
    assert job.call("kernels") == 20
