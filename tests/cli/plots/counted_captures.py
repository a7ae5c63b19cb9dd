"""A capture with hardware counters of known values."""

from cli.plots.plot_captures import HOSTILE, Capture, ns

METRICS = [
    {"name": "flop_count_sp"},
    {"name": "l2_hit_rate", "unit": "%", "rollup": "ROLLUP_RATIO"},
    {"name": "dram_read_bytes", "unit": "bytes"},
]
# The kernel, its threads, hits, requests and bytes read.
LAUNCHES = [
    ("_Z3addPf", 100, 10, 10, 1024),
    ("_Z3addPf", 50, 0, 30, 2048),
    (HOSTILE, 7, 0, 0, float("nan")),
]


def counted_capture(path, **status):
    capture = Capture()
    process = capture.process()
    process.kernel(0.5, 0.6, "unmeasured")
    for metric in METRICS:
        process.define("metric", metric)
    for place, (name, threads, hits, requests, size) in enumerate(LAUNCHES):
        batch = {f"{part}_{axis}": [1] for part in ("grid", "block") for axis in "xyz"}
        batch["work"] = [process.define("work", {"gpu": 1, "name": process.define("text", name)})]
        batch |= {"launch": [place], "time_ns": [ns(1 + place)], "block_x": [threads]}
        batch |= {"amount": [threads, 100 * hits, size], "weight": [1, requests, 1]}
        process.report(1 + place, counters=batch)
    process.report(4, counter_status={"n_passes": 3, "n_measured": len(LAUNCHES), **status})
    process.exit(5)
    return capture.save(path)
