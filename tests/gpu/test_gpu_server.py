"""A PyTorch server that replays graphs, traced with CUDA_INJECTION64_PATH alone."""

import pytest
from gpu_jobs import line_of, needs

from harness import MIB, eventually

pytestmark = [pytest.mark.gpu_only, needs("torch")]


def check_figures(job, reserved_bytes, n_replays):
    process = job.query("show")
    assert (process["hooks"], process["kernel_state"]) == ("direct", "sampled")
    assert not process["has_cupti"] and not process["suspended"]
    assert abs(job.gpu()["breakdown_bytes"]["unexplained"]) <= 32 * MIB
    assert job.by_library()["PyTorch allocator"] == reserved_bytes
    largest = job.query("stacks")["groups"][0]
    assert largest["bytes"] == 300 * MIB
    assert line_of("pytorch_jobs.py", "server's cache") in [
        frame["line"] for frame in largest["frames"]
    ]
    job.print_report("kernels")
    assert job.launches("graph 1") == n_replays


def test_it_shows_its_figures_survives_a_checkpoint_and_gives_records_on_demand(node, start):
    job = start("pytorch_jobs.py", "serve")
    first = job.advance()
    check_figures(job, first["reserved"], 100)

    def suspended():
        assert job.query("show")["suspended"]

    tool = node.job(device=None, traced=False)
    for step in (0, 1):
        tool.call("checkpoint", job.pid, step)
    eventually(suspended)
    print(node.ctl("ps").stdout)
    for step in (2, 3):
        tool.call("checkpoint", job.pid, step)
    assert job.advance() == first
    check_figures(job, first["reserved"], 200)

    window = node.spawn([node.build.gpumemctl, "kernels", str(job.pid), "--for", "5s"], False)

    def recording():
        process = job.query("show")
        assert process["has_cupti"] and process["kernel_state"] == "on"

    eventually(recording)
    assert job.advance() == first
    print(window.popen.stdout.read().decode())
    assert window.wait() == 0
    assert job.launches("graph 1") == 300
    job.finish()
