"""`kernels --for` records a job that has a profiler of its own, and takes nothing from it."""

import json

import pytest
from guests import start_guest, succeed

from harness import wait_until

SESSION = ("own-clock", "buffers", "start", "alloc", "launch")


def look(node, job):
    """Launches throughout a window. Returns its answer, and how many kernels were launched."""
    argv = [node.build.gpumemctl, "--json", "kernels", str(job.pid), "--for", "1500ms"]
    with (node.folder / "window.json").open("w+") as output:
        client = node.spawn(argv, traced=False, stdout=output)
        n_launched = 0

        def has_ended():
            nonlocal n_launched
            succeed(job, "launch")
            n_launched += 10
            return client.status is not None

        wait_until(has_ended, "the window's end")
        output.seek(0)
        return json.load(output), n_launched


def check_window(node, job):
    answer, n_launched = look(node, job)
    (kernel,) = answer["kernels"]
    assert 0 < kernel["count"] <= n_launched
    assert kernel["n_bad_times"] == 0 and not kernel["estimated"]


def check_session(job):
    succeed(job, *SESSION, "stop")
    assert (job.call("callbacks"), job.call("kernels")) == (2, 10)


@pytest.fixture(params=[None, "off"], ids=["default", "off"])
def job(request, node):
    job = start_guest(node, "--dlsym", env={"GPUMEM_KERNELS": request.param})
    succeed(job, "init", "launch")
    wait_until(lambda: node.rows(job.pid), "the job")
    return job


def test_a_window_before_a_session(node, job):
    check_window(node, job)
    succeed(job, "subscribe", "listen")
    check_session(job)


def test_a_window_between_sessions(node, job):
    succeed(job, "subscribe", "listen")
    check_session(job)
    check_window(node, job)
    check_session(job)


def test_a_window_during_a_session(node, job):
    succeed(job, "subscribe", "listen", *SESSION)
    answer, n_launched = look(node, job)
    assert not answer["complete"] or all(kernel["estimated"] for kernel in answer["kernels"])
    succeed(job, "stop")
    assert (job.call("callbacks"), job.call("kernels")) == (2, 10 + n_launched)
    check_window(node, job)
