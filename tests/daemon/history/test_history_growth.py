"""A job that dies of a leak gets one verdict, in `run`, `ooms`, the report and the history."""

import json

import pytest
from history_node import HistoryNode

from harness import MIB

pytestmark = pytest.mark.sim_only


def test_a_job_that_leaks_into_its_limit(bare_node):
    history = HistoryNode(bare_node).start()
    node = history.node
    steps = ["use 0", *["leak 16M", "sleep 50"] * 60, "alloc 2G"]
    result = node.ctl("run", "--memory-limit", "2G", "--", node.build.gpujob, *steps, check=False)
    assert "device memory grew until the end" in result.stderr and "planted_leak" in result.stderr
    assert "Its memory had been growing by" in result.stderr

    (row,) = history.ask()["processes"]
    rate = row["growth"]["bytes_per_second"]
    assert 0 < rate < 2 * 16 * MIB * 20
    history.restart()
    leaks = node.query("leaks", row["pid"])
    assert (leaks["result"], leaks["bytes_per_second"]) == ("growing", rate)
    assert node.query("ooms", row["pid"])["ooms"][0]["growth"] == row["growth"]
    assert "GREW" in node.ctl("history").stdout
    node.ctl("report", row["pid"], "-o", "job.html")
    page = (node.folder / "job.html").read_text()
    assert "grew until the end" in page and "had been growing" in page


def test_what_was_merely_never_freed_stays_out_of_the_summary(node):
    result = node.ctl("--json", "run", "--", node.build.gpujob, "use 0", "leak 16M")
    (process,) = json.loads(result.stderr)["processes"]
    assert "leaks" not in process
