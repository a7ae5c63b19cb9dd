"""CUPTI's releases describe metrics in different ways, which must not show."""

import json

import pytest

pytestmark = pytest.mark.sim_only

UNITS = {
    "dram__bytes": "bytes",
    "dram__bytes_read.sum.per_second": "bytes/s",
    "lts__t_sector_hit_rate.pct": "%",
}


@pytest.mark.parametrize("fault", ["metrics-need-suffix", "metrics-plain-units"])
def test_names_units_and_values_are_the_same(node, fault):
    def look():
        job = [node.build.gpujob, "use 0", "launch 1"]
        run = node.ctl("run", "--json", "--metrics", ",".join(UNITS), *job)
        return node.query("metrics", "--chip", "GH100"), json.loads(run.stderr)["counters"]

    usual = look()
    node.fault(fault)
    assert look() == usual
    assert {metric["name"]: metric["unit"] for metric in usual[1]["metrics"]} == UNITS


def test_a_cupti_that_dies_with_no_driver_is_named_as_the_cause(bare_node):
    bare_node.fault("cupti-needs-driver")
    result = bare_node.ctl("metrics", "--chip", "GH100", check=False)
    assert result.returncode == 1
    assert "this CUPTI needs NVIDIA's driver" in result.stderr
