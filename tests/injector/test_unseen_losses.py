"""What the injector cannot record is marked, and never left looking complete."""

import pytest
from guests import start_guest

from harness import GIB, wait_until

pytestmark = pytest.mark.sim_only


def test_callbacks_that_another_tool_switched_off_are_missed(node):
    job = start_guest(node, env={"GPUMEM_HOOKS": "cupti"})
    assert job.call("init") == 0
    assert node.query("show", job.pid)["complete"]
    assert job.call("finalize-directly") == 0
    reason = wait_until(lambda: node.query("show", job.pid)["incomplete_reason"], "the reason")
    assert "switched CUPTI's callbacks off" in reason


def test_kernels_launched_after_the_last_flush_are_missed(node):
    job = start_guest(node)
    for command in ("launch-at-exit", "init", "launch"):
        assert job.call(command) == 0
    job.finish()
    answer = node.query("kernels", job.pid)
    assert answer["kernels"][0]["count"] == 10
    assert "exiting" in answer["incomplete_reason"]


def test_a_failure_with_no_daemon_is_counted(bare_node):
    job = bare_node.job()
    job.fails("alloc", 1000 * GIB)
    bare_node.start_daemon()
    wait_until(lambda: bare_node.query("ooms")["n_dropped"] == 1, "the count")
    assert "Not on record: 1" in bare_node.ctl("ooms").stdout
