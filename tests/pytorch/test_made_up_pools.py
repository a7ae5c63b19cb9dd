"""What the model makes of JAX's and CuPy's reports, from captures that are made up here."""

import pytest
from made_up import SECOND, MadeUpJob

from cli.report.report_page import Page, start_browser
from harness import GIB, MIB

pytestmark = pytest.mark.sim_only


class MadeUpJax(MadeUpJob):
    def publish(self, **held):
        sizes = {"used_bytes": self.tensor_bytes, "peak_used_bytes": self.peak_bytes}
        held = {"gpu": 1, "reserved_bytes": GIB, "limit_bytes": GIB, **sizes, **held}
        pool = {"framework": "FRAMEWORK_JAX", "time_ns": self.now, "has_lines": True}
        self.report(array_pool=pool | {"gpus": [held]})
        return held


def test_growth_is_judged_up_to_when_xla_began_to_wait_for_memory(bare_node):
    job = MadeUpJax(bare_node)
    for _ in range(64):
        job.now += SECOND // 10
        job.tensor("other", 16 * MIB, "remember")
    job.now += 10 * SECOND
    held = job.publish()
    job.refuse(GIB, by_limit=True, limit_bytes=GIB, requested_bytes=16 * MIB)
    account = {"framework": "FRAMEWORK_JAX", "held": held, "time_ns": job.now, "has_lines": True}
    job.report(array_pool_oom=account | {"requested_bytes": 16 * MIB, "by_cap": True})

    (oom,) = bare_node.query("ooms", job.save())["ooms"]
    assert (oom["jax"]["verdict"], oom["jax"]["by_growth"], oom["roles"]) == ("tensors", True, None)
    text = bare_node.ctl("ooms", job.path).stdout
    assert "Stop the growth at remember" in text
    assert "outside JAX" not in text and "neighbours" not in text


@pytest.mark.parametrize("held", [{"gpu": 2}, {"used_bytes": 1}, {"reserved_bytes": 1 << 63}])
def test_figures_that_cannot_be_are_refused(bare_node, held):
    job = MadeUpJax(bare_node)
    job.publish(**held)
    assert "a pool" in bare_node.query("show", job.save())["incomplete_reason"]


def test_the_page_has_the_pool_and_its_lines_and_no_roles(node):
    job = MadeUpJax(node)
    job.tensor("other", 256 * MIB, "remember")
    job.publish()
    with start_browser() as browser:
        page = Page(browser, node)
        page.open(job.save())
        assert [row[1] for row in page.rows("#jax")[:2]] == ["256.0 MiB", "768.0 MiB"]
        assert "remember" in page.text("#jax")
        assert not page.all("#roles")
