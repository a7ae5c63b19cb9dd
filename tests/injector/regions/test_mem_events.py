"""`--file` reads the files of kokkos-tools' MemoryEvents. solver.mem_events is a made-up one."""

import re
from pathlib import Path

import pytest
from region_jobs import table

from harness import KIB, MIB

pytestmark = pytest.mark.sim_only

SAMPLE = Path(__file__).with_name("solver.mem_events")
TEXT = SAMPLE.read_text(encoding="utf-8")
BY_BOTH = {
    "(no region): reduction scratch": (512 * KIB,) * 3,
    "read input: cells": (0, 48 * MIB, 48 * MIB),
    "read input: (no label)": (0, 0, 20 * MIB),
    "solve/V-cycle {coarse}: résidu": (0, 40 * MIB, 40 * MIB),
}


def save(node, text, name="run.mem_events"):
    (node.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return node.folder / name


def by_both(node, path, **options):
    return node.query("stacks", "--file", path, "--by", "region,label", **options)


def test_ps_gives_each_space_its_peak_and_invents_nothing(bare_node):
    (process,) = bare_node.query("ps", "--file", SAMPLE)["processes"]
    (gpu,) = process["gpus"]
    assert (gpu["allocated_bytes"], gpu["peak_allocated_bytes"]) == (
        512 * KIB,
        88 * MIB + 512 * KIB,
    )
    peaks = (gpu["peak_managed_bytes"], process["peak_pinned_bytes"], process["peak_host_bytes"])
    assert peaks == (6 * MIB, 4 * MIB, 48 * MIB)
    assert (process["complete"], process["clock"], gpu["peak_time"]) == (True, "elapsed", 0.25)
    for field in ("pid", "uid", "host", "command", "arguments", "ending", "exit_status"):
        assert process[field] is None, field
    for field in ("uuid", "index", "driver_bytes", "peak_driver_bytes", "imported_bytes"):
        assert gpu[field] is None, field
    assert bare_node.query("devices", "--file", SAMPLE)["devices"] == []
    assert "1970" not in bare_node.ctl("show", "--file", SAMPLE).stdout


def test_stacks_leaks_and_timeline(bare_node):
    assert table(by_both(bare_node, SAMPLE)) == BY_BOTH
    then = bare_node.query("stacks", "--file", SAMPLE, "--by", "label", "--at", "0.07s")
    assert then["bytes"] == 68 * MIB + 512 * KIB
    leaks = bare_node.query("leaks", "--file", SAMPLE)["groups"]
    assert [(group["name"], group["bytes"]) for group in leaks] == [
        ("reduction scratch", 512 * KIB)
    ]
    timeline = bare_node.query("timeline", "--file", SAMPLE, "--by", "region", "--depth", 1)
    maxima = {group["name"]: group["max_bytes"] for group in timeline["groups"]}
    assert maxima == {"read input": 68 * MIB, "solve": 40 * MIB, "(no region)": 512 * KIB}


SAME = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + TEXT,
    "blank lines": "\n" + TEXT.replace("\n", "\n \t\n\n"),
    "tabs": re.sub(r"(?<=\d) +| {2,}", "\t", TEXT),
    "no trailing blanks": re.sub(r" +\n", "\n", TEXT),
    "no header": TEXT.split("\n", 2)[2],
    "no final newline": TEXT.rstrip("\n"),
    "decimal commas": TEXT.replace("0.", "0,"),
    "exponents": re.sub(r"(?m)^\d+\.\d+", lambda time: f"{float(time[0]):e}", TEXT),
    "frees as unsigned numbers": re.sub(r" -(\d+) ", lambda n: f" {-int(n[1]) % 2**64} ", TEXT),
    "null as 0": TEXT + "9 0 0 Cuda Allocate empty\n9 0 0 Cuda DeAllocate empty\n",
    "extra pops": TEXT.replace("Name\n", "Name\n0.0 } PopRegion\n") + "9 } PopRegion\n",
    "regions left open": TEXT + "9 PushRegion a {\n9 PushRegion {\n",
    "sizes with the header": TEXT.replace("-50331648", "-50331776"),
}


@pytest.mark.parametrize("form", SAME)
def test_other_forms_read_the_same(bare_node, form):
    answer = by_both(bare_node, save(bare_node, SAME[form]))
    assert (table(answer), answer["complete"]) == (BY_BOTH, True)


@pytest.mark.parametrize(
    ("time", "seconds"), [("5.2e-06", 5.2e-6), ("1.23457e+06", 1234570), ("2", 2), ("2,5E1", 25)]
)
def test_times_in_any_notation(bare_node, time, seconds):
    path = save(bare_node, f"{time} 0x10 8 Cuda Allocate a\n")
    (process,) = bare_node.query("ps", "--file", path)["processes"]
    assert process["gpus"][0]["peak_time"] == pytest.approx(seconds, abs=1e-6)


def test_it_is_known_by_its_contents_too(bare_node):
    with SAMPLE.open("rb") as sample:
        assert table(by_both(bare_node, "-", stdin=sample)) == BY_BOTH


def test_a_line_cut_anywhere_is_marked_and_leaks_nothing(bare_node):
    line = "1.0 0xabc0 4096 Cuda Allocate naïve".encode()
    for length in range(1, len(line) + 1):
        path = save(bare_node, TEXT.encode() + line[:length])
        answer = by_both(bare_node, path)
        assert f"cut short in line {TEXT.count(chr(10)) + 1}" in answer["incomplete_reason"]
        assert answer["bytes"] == 512 * KIB + (4096 if b"Allocate" in line[:length] else 0)
    assert bare_node.query("leaks", "--file", path)["groups"] == []


def test_memory_with_no_address_is_paired_by_size_and_label(bare_node):
    lines = [
        "1 (nil) 100 Cuda Allocate a",
        "2 (nil) 100 Cuda Allocate b",
        "3 (nil) 0 Cuda DeAllocate",
    ]
    answer = by_both(
        bare_node, save(bare_node, "\n".join([*lines, "4 (nil) -100 Cuda DeAllocate a\n"]))
    )
    assert table(answer) == {"(no region): a": (0, 100, 100), "(no region): b": (100, 100, 100)}
    assert answer["complete"]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("2 0x20 -8 Cuda DeAllocate b", "line 2 frees"),
        ("2 0x10 8 Cuda Allocate b", "line 2 allocates"),
    ],
)
def test_events_that_do_not_pair_up_are_marked(bare_node, line, reason):
    answer = by_both(bare_node, save(bare_node, f"1 0x10 8 Cuda Allocate a\n{line}\n"))
    assert (answer["bytes"], answer["complete"]) == (8, False)
    assert reason in answer["incomplete_reason"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("soon 0x10 8 Cuda Allocate a", "a time in seconds, not 'soon'"),
        ("1 0xg0 8 Cuda Allocate a", "an address"),
        ("1 0x10 8k Cuda Allocate a", "a size in whole bytes"),
        ("1 0x10 99999999999999999999 Cuda Allocate a", "up to 1 PiB"),
        ("1 0x10 -8 Cuda Allocate a", "negative size"),
        ("1 0x10 18446744073709551608 Cuda Allocate a", "negative size"),
        ("1 0x10 9223372036854775808 Cuda DeAllocate a", "up to 1 PiB"),
        ("1e 0x10 8 Cuda Allocate a", "a time in seconds"),
        ("1e+30 0x10 8 Cuda Allocate a", "a time in seconds"),
        ("1 0x10 8 Tape Allocate a", "memory space"),
        ("1 0x10 8 Cuda Borrow a", "Allocate or DeAllocate"),
        ("1 0x10 8 Cuda", "the line ends"),
        ("1 PushRegion a", "must end with '{'"),
        ("1 } \x1b[2J", r"not '\x1b[2J'"),
        ("1 \0", "NUL"),
        pytest.param("1 PushRegion " + "a" * 70000 + " {", "bytes long", id="long"),
    ],
)
def test_anything_else_is_an_error_with_its_line_and_cause(bare_node, line, cause):
    path = save(bare_node, f"# Memory Events\r\n\r\n{line}\n9 }} PopRegion\n")
    result = bare_node.ctl("ps", "--file", path, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "run.mem_events: line 3: " in result.stderr
    assert cause in result.stderr


def test_utf16_is_named(bare_node):
    path = save(bare_node, TEXT.encode("utf-16"))
    assert "save it as UTF-8" in bare_node.ctl("ps", "--file", path, check=False).stderr


def test_an_empty_file_is_no_run_without_memory(bare_node):
    result = bare_node.ctl("ps", "--file", save(bare_node, ""), check=False)
    assert (result.returncode, "is empty" in result.stderr) == (1, True)


def test_a_folder_of_ranks_is_chosen_from_by_name(bare_node):
    save(bare_node, TEXT, "node-1.mem_events")
    save(bare_node, "1 0x10 8 HIP Allocate a\n", "node-2.mem_events")
    folder = ("--file", bare_node.folder)
    assert "--job node-2.mem_events" in bare_node.ctl("stacks", *folder, check=False).stderr
    assert bare_node.query("stacks", *folder, "--job", "node-2.mem_events")["bytes"] == 8
