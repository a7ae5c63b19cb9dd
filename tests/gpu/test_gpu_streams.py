"""Timing a launch never holds up a kernel that another one waits for."""

import pytest
from gpu_jobs import WORKLOADS, compile_cuda

pytestmark = [pytest.mark.gpu_only, pytest.mark.exclusive]


@pytest.mark.parametrize("n_queues", [1, None])
def test_kernels_that_wait_for_each_other_in_a_shared_queue_still_meet(node, n_queues):
    program = compile_cuda(node, WORKLOADS / "waiting_pair.cu")
    env = {"CUDA_DEVICE_MAX_CONNECTIONS": n_queues}
    print("given up, with an event and no tool:", node.run([program, "event"], env=env).stdout)
    assert [node.run([program], traced, env).stdout for traced in (False, True)] == ["0\n", "0\n"]
