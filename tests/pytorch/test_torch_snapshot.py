"""A job's export for memory_viz, against PyTorch's own figures and in PyTorch's own reader."""

import pytest
from gpu_jobs import SLOW, line_of

from cli.plots.snapshots import MADE_UP, pytorch_reader_argv, read_snapshot
from harness import wait_until

JOBS = "tensor_jobs.py"


def export(node, *source):
    path = node.folder / "snapshot.pickle"
    node.ctl("export", *source, "--format", "torch-snapshot", "-o", path)
    return path


@pytest.mark.parametrize("lines", [False, True], ids=["auto", "on"])
def test_it_has_pytorchs_figures_live_and_from_a_capture(node, tensor_job, allocator, lines):
    capture = node.folder / "job.gpumem"
    argv = [node.build.gpumemctl, "record", "--job", "run:viz", "-o", capture]
    recorder = node.spawn(argv, traced=False)
    wait_until(lambda: capture.exists() and capture.stat().st_size, "the recording")
    job = tensor_job("hold", env=allocator | {"GPUMEM_RUN": "viz"}, lines=lines)
    theirs = job.advance()
    (live,) = read_snapshot(export(node, job.pid))
    recorder.popen.terminate()
    assert recorder.wait() == 0
    (recorded,) = read_snapshot(export(node, capture))

    for device in (live, recorded):
        figures = {name: getattr(device, name) for name in ("allocated", "reserved", "peak")}
        assert figures == {name: theirs[name] for name in figures}
        weights = max(device.tensors.values(), key=lambda event: event["size"])
        ours = [frame for frame in weights["frames"] if frame["filename"].endswith(JOBS)]
        assert ours[0]["line"] == line_of(JOBS, "# weights")
    assert (weights["addr"] >= MADE_UP) == bool(allocator)


def test_pytorch_reads_it(real_torch, node, tensor_job, torch_env):
    job = tensor_job("hold")
    job.advance()
    path = export(node, job.pid)
    (device,) = read_snapshot(path)
    result = node.run(pytorch_reader_argv(path), env=torch_env, timeout=SLOW)
    assert result.returncode == 0, result.stderr
    assert f"segments: {len(device.segments)}\n" in result.stdout
    assert f"{JOBS}:{line_of(JOBS, '# weights')}:hold" in result.stdout
