"""Packs what tests/gpu/record_growth.py recorded into series.json.gz. Times become microseconds."""

import argparse
import csv
import gzip
import json
import subprocess
from pathlib import Path

from daemon.wire import ENUMS, capture_events, read_varint
from harness import Build

PACKED = Path(__file__).with_name("series.json.gz")
KINDS = {number: name for name, number in ENUMS.items() if name.startswith("KIND_")}


def ask(capture, *words):
    argv = [Build().gpumemctl, "--file", capture, *words]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def column(batch, name):
    data, at, values = b"".join(batch[name]), 0, []
    while at < len(data):
        value, at = read_varint(data, at)
        values.append(value)
    return values


def memory_records(reports):
    for batch in (report["memory"] for report in reports if "memory" in report):
        time_ns = batch["base_ns"]
        columns = (column(batch, name) for name in ("delta_ns", "site", "op", "bytes"))
        for delta_ns, *record in zip(*columns, strict=True):
            time_ns += delta_ns
            yield time_ns, *record


def caching_libraries(capture):
    words = ["--json", "stacks", "--at", "peak", "--by", "library", "--space"]
    answers = (json.loads(ask(capture, *words, space)) for space in ("device", "pinned"))
    return {g["name"] for answer in answers for g in answer["groups"] if g["caching_allocator"]}


def pack(capture):
    events = capture_events(capture.read_bytes())
    reports = [event["report"] for event in events if "report" in event]
    start_ns = next(report["hello"]["started_ns"] for report in reports if "hello" in report)

    def since_start(time_ns):
        return int(time_ns - start_ns) // 1000

    definitions = (report.get("definition", {}) for report in reports)
    kinds = {d["id"]: KINDS[d["site"]["kind"]] for d in definitions if "site" in d}
    records = [record for record in memory_records(reports) if kinds[record[1]] != "KIND_FOOTPRINT"]
    rows = csv.DictReader(ask(capture, "export", "--format", "csv", "-o", "-").splitlines())
    rows = [row for row in rows if row["event"] in ("allocate", "free", "reclaim")]
    caches = caching_libraries(capture)
    sites = {}
    for (_, site, _, _), row in zip(records, rows, strict=True):
        sites[site] = [kinds[site], row["library"] if row["library"] in caches else None]
    numbers = {site: number for number, site in enumerate(sites, 1)}

    lines = [line.split() for line in capture.with_suffix(".log").read_text().splitlines()]
    in_use = [line[1:] for line in lines if line[:1] == ["in_use"]]
    goodbye = next((report["goodbye"] for report in reports if "goodbye" in report), None)
    ooms = [report["oom"] for report in reports if "oom" in report]
    return {
        "sites": list(sites.values()),
        "records": [[since_start(t), numbers[site], op, size] for t, site, op, size in records],
        "in_use": [[since_start(float(t) * 1e9), int(size)] for t, size in in_use if size != "0"],
        "ooms": [[since_start(oom["time_ns"]), oom["requested_bytes"]] for oom in ooms],
        "exit": goodbye and [since_start(goodbye["time_ns"]), goodbye.get("exit_status", 0)],
        "end": since_start(next(event["time_ns"] for event in events if "end" in event)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    captures = sorted(parser.parse_args().folder.glob("*.gpumem"))
    text = json.dumps({capture.stem: pack(capture) for capture in captures}, separators=(",", ":"))
    PACKED.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
