"""The benchmark of compute limits runs on the simulator, and judges its figures rightly."""

import json
import sys
from pathlib import Path

import pytest
from shares import misses

pytestmark = pytest.mark.sim_only


def test_a_miss_is_more_than_three_points_either_way():
    assert misses({25: 27.9, 50: 46.9, 75: 78.1, 30: 30.0, 60: 57.1}) == [50, 75]


def test_each_tool_gets_its_limits_and_a_broken_one_costs_no_other_figure(bare_node):
    if bare_node.build.sanitizers:
        pytest.skip("Python cannot load a library that was built with a sanitizer")
    seen = bare_node.folder / "seen"
    other = f"""other=sh -c 'echo {{percent}} >> {seen}; exec "$@"' sh"""
    argv = [sys.executable, Path(__file__).with_name("compare.py"), "--build", bare_node.build.root]
    argv += ["shares", "long", "--simulate", "--seconds", "0.2", "--keep", bare_node.folder]
    result = bare_node.run([*argv, "--tool", "broken=false", "--tool", other], timeout=120)

    assert result.returncode == 1
    assert "FAILED: broken: did not start" in result.stdout
    assert sorted(seen.read_text().split()) == ["25", "30", "50", "60", "75"]
    assert any(row.startswith("other") and "MISSED" in row for row in result.stdout.splitlines())

    def kept(file_name, field):
        lines = (bare_node.folder / file_name).read_text().splitlines()
        return {line["job"]: line[field] for line in map(json.loads, lines)}

    rates = kept("samples.jsonl", "per_second")
    kernel = kept("kernels.jsonl", "kernels")["gpumem-25"][0]
    assert rates["none-100"] > 0
    # The part of each second in which the GPU worked for it.
    assert 0 < rates["gpumem-25"] * kernel["total_ns"] / kernel["count"] / 1e9 < 0.6
