"""What the commands say of exact tensors, from captures that are made up."""

import csv
import io
import json
import pickle

import pytest

from harness import GIB, MIB
from pytorch.made_up import SECOND, MadeUpJob

pytestmark = pytest.mark.sim_only


def resize_small(job, before, after):
    site = job.define("site", gpu=1, kind="KIND_SMALL_TENSORS")
    records = [(op, size) for op, size in ((1, before), (0, after)) if size]
    zeros = [0] * len(records)
    columns = {"op": [op for op, _ in records], "bytes": [size for _, size in records]}
    columns |= {"site": [site] * len(records), "delta_ns": zeros, "address_delta": zeros}
    job.report(memory={"base_ns": job.now, **columns})


def training(node, name, extra=0, exact=True):
    job = MadeUpJob(node, exact=exact)
    job.tensors(weights=1, optimizer=2)
    resize_small(job, 0, 3 * MIB)
    if extra:
        job.tensor("other", extra, "copy_weights")
    job.now += SECOND
    job.tensors(activations=4)
    job.now += SECOND
    job.tensors(activations=-4)
    resize_small(job, 3 * MIB, 5 * MIB)
    job.publish()
    return job.save().rename(node.folder / f"{name}.gpumem")


def test_by_role_needs_no_space_and_tells_of_the_small_tensors(bare_node):
    capture = training(bare_node, "a")
    text = " ".join(bare_node.ctl("stacks", capture, "--by", "role", "--at", "peak").stdout.split())
    assert "activations 4.0 GiB" in text and "intervals" not in text
    assert "3.0 MiB of tensors under 1 MiB" in text and "--torch" in text

    groups = bare_node.query("timeline", capture, "--by", "role")["groups"]
    assert {group["name"]: group["max_bytes"] for group in groups if group["exact"]} == {
        "activations": 4 * GIB,
        "optimizer": 2 * GIB,
        "weights": GIB,
        "other": 5 * MIB,
    }


def test_diff_names_the_new_line_and_checks_the_growth(bare_node):
    before, after = training(bare_node, "a"), training(bare_node, "b", extra=81 * MIB)
    answer = bare_node.query("diff", before, after, "--space", "tensor")
    assert [(g["name"], g["bytes"]) for g in answer["groups"]] == [
        ("copy_weights (a.py:7)", 81 * MIB)
    ]
    text = " ".join(bare_node.ctl("diff", before, after, "--by", "role").stdout.split())
    assert "other 3.0 MiB 84.0 MiB +81.0 MiB" in text

    def check(*words):
        result = bare_node.ctl("--json", "diff", "--space", "tensor", *words, check=False)
        return result.returncode, json.loads(result.stdout)["checks"][0]["result"]

    assert check(before, after, "--fail-above", "81M") == (0, "passed")
    assert check(before, after, "--fail-above", "80M") == (1, "failed")
    assert check(after, before, "--fail-above", "0") == (0, "passed")
    sampled = training(bare_node, "sampled", exact=False)
    assert check(before, sampled, "--fail-above", "1G") == (1, "unknown")
    after.write_bytes(after.read_bytes()[:-3])
    assert check(before, after, "--fail-above", "1G") == (1, "unknown")


def test_a_change_of_the_small_tensors_is_one_row_of_an_export(bare_node):
    text = bare_node.ctl("export", training(bare_node, "a"), "--format", "csv").stdout
    rows = [row for row in csv.DictReader(io.StringIO(text)) if row["kind"] == "small tensors"]
    assert [(row["event"], int(row["bytes"]), int(row["total_bytes"])) for row in rows] == [
        ("change", 3 * MIB, 3 * GIB + 3 * MIB),
        ("change", 2 * MIB, 3 * GIB + 5 * MIB),
    ]


def test_exports_name_the_models_line_under_a_trainer_as_stacks_does(bare_node):
    job = MadeUpJob(bare_node)
    job.frames = [("forward", "/site-packages/transformers/llama.py"), ("<module>", "a.py")]
    job.tensors(activations=1)
    job.publish()
    capture = job.save()
    (group,) = bare_node.query("stacks", capture, "--space", "tensor")["groups"]
    assert group["name"] == "forward (llama.py:7)"

    text = bare_node.ctl("export", capture, "--format", "csv", "--space", "tensor").stdout
    (row,) = (row for row in csv.DictReader(io.StringIO(text)) if row["event"] == "allocate")
    assert (row["name"], row["library"]) == (group["name"], group["library"])

    path = bare_node.folder / "snapshot.pickle"
    bare_node.ctl("export", capture, "--format", "torch-snapshot", "-o", path)
    (trace,) = pickle.loads(path.read_bytes())["device_traces"]
    (event,) = (event for event in trace if event["action"] == "alloc")
    assert [frame["name"] for frame in event["frames"]] == ["forward", "<module>"]
