"""`leaks` with no PID, the time until memory runs out, and the check of a cache."""

import shutil
from pathlib import Path

import pytest

from harness import GIB, MIB, eventually

pytestmark = pytest.mark.sim_only

CAPTURES = Path(__file__).parents[1] / "captures"
NOBODY = 65534


def test_with_no_pid_the_first_to_run_out_comes_first(node):
    level, roomy = node.job(), node.job()
    limited = node.job(env={"GPUMEM_MEMORY_LIMIT": "4G"})
    level.call("alloc", GIB)

    @eventually
    def rows():
        roomy.call("leak", 2 * MIB)
        limited.call("leak", MIB // 4)
        rows = node.query("leaks")["processes"]
        assert [row["result"] for row in rows] == ["growing", "growing", "none"]
        return rows

    assert [row["pid"] for row in rows] == [limited.pid, roomy.pid, level.pid]
    first = rows[0]
    assert 3 * GIB < first["seconds_to_oom"] * first["bytes_per_second"] < 4 * GIB
    assert first["name"].startswith("planted_leak") and rows[2]["seconds_to_oom"] is None
    assert "FULL IN" in node.ctl("leaks").stdout


def test_with_no_pid_one_process_still_gets_its_whole_answer(node):
    node.ctl("run", "--", node.build.gpujob, "use 0", "leak 8M")
    answer = node.query("leaks")
    assert answer["groups"][0]["bytes"] == answer["processes"][0]["bytes"] == 8 * MIB
    assert "RESULT" not in node.ctl("leaks").stdout

    node.ctl("run", "--", node.build.gpujob, "use 0")
    assert [row["result"] for row in node.query("leaks")["processes"]] == ["unfreed", "none"]


def test_a_process_that_is_not_traced_is_unknown(node):
    traced, untraced = node.job(), node.job(traced=False)
    untraced.call("alloc", MIB)

    @eventually
    def _():
        results = {r["pid"]: (r["result"], r["bytes"]) for r in node.query("leaks")["processes"]}
        assert results == {traced.pid: ("none", 0), untraced.pid: ("unknown", None)}


@pytest.mark.needs_root
def test_other_users_processes_are_left_out(node):
    jobs = [node.job(), node.job()]
    eventually(lambda: node.query("show", jobs[1].pid))
    result = node.run([shutil.copy(node.build.gpumemctl, node.folder), "leaks"], user=NOBODY)
    assert (result.returncode, result.stdout) == (1, "")
    assert "another user's" in result.stderr


def test_a_cache_is_unknown_until_a_rule_of_the_users_names_it(bare_node):
    words = ["--file", CAPTURES / "jax-train.gpumem", "leaks"]
    assert "whether it leaks is unknown, as 770.0 MiB" in bare_node.ctl(*words).stdout
    (bare_node.folder / "known").write_text("library:XLA/JAX\n")
    answer = bare_node.query(*words, "--suppressions", "known")
    assert (answer["result"], answer["unseen_bytes"]) == ("none", 0)
