"""Starts the programs of this folder, and reads what the daemon says of their regions."""

from contextlib import contextmanager

import pytest

from harness import eventually


def program(node, name):
    path = node.build.testbin / name
    if not path.exists():
        pytest.skip(f"{name} was not built: it needs NVTX's headers or Kokkos")
    return path


def start(node, init=True, env=None, **options):
    """Starts a regionjob, whose commands are in job.c."""
    tools = dict.fromkeys(("NVTX_INJECTION64_PATH", "KOKKOS_TOOLS_LIBS"), node.build.injector)
    job = node.spawn([program(node, "regionjob")], env=tools | (env or {}), **options)
    if init:
        job.call("init")
    return job


@contextmanager
def region(job, name):
    job.call("push", 0, name)
    yield
    job.call("pop")


def table(answer):
    """For each group: its bytes now, at the peak, and its own maximum."""
    fields = ("current_bytes", "peak_bytes", "max_bytes")
    return {group["name"]: tuple(group[field] for field in fields) for group in answer["groups"]}


def expect_table(node, pid, expected, *options, by="region"):
    def check():
        answer = node.query("stacks", pid, "--by", by, *options)
        assert table(answer) == expected
        return answer

    return eventually(check)


def expect_held(node, pid, expected, *options, by="region"):
    return expect_table(node, pid, {k: (v, v, v) for k, v in expected.items()}, *options, by=by)


def expect_launches(node, job, expected, by="region"):
    def check():
        answer = node.query("kernels", job.pid, "--by", by)
        assert {group["name"]: group["count"] for group in answer["groups"]} == expected
        return answer

    job.call("sync")
    return eventually(check)
