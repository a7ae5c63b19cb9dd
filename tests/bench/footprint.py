"""What a process costs in start-up time and memory, and whether that grows."""

from plan import DRIVER, FOOTPRINT_ROUNDS, LAUNCHING, is_judged

MIB = 1 << 20
SOAK_KERNELS = 30_000_000


def footprint(session):
    """One process at a time, as the GPU's memory is read for the whole card."""
    variants = session.variants(LAUNCHING)
    n_rounds = session.options.rounds or FOOTPRINT_ROUNDS
    # The last round is the only one for other tools, unless more were asked for.
    for turn in reversed(range(n_rounds)):
        for variant in sorted(variants[:: -1 if turn % 2 else 1], key=lambda v: bool(v.prefix)):
            n_side_rounds = 1 if variant.prefix else DRIVER.n_side_rounds
            if session.options.rounds or is_judged("start-up", variant) or turn < n_side_rounds:
                with session.attempt("footprint", variant):
                    measure_footprint(session, variant, turn, is_last=turn == 0)
    for figure in ("start-up", "host-memory", "gpu-memory"):
        session.results.print_figure(figure)


def measure_footprint(session, variant, turn, is_last):
    with session.running(DRIVER, variant) as worker:
        start = worker.wait_ready()
        worker.ask("async", session.scaled(10_000))
        busy = worker.ask("launch", session.scaled(10_000))
        session.check_traced("footprint", worker)
        if not is_last or variant is not session.options.variants[-1]:
            worker.close()  # Its memory must be gone before the next one's is read.
    add = session.results.add
    add("start-up", "ms", variant.name, turn, [start["us"] / 1e3])
    add("host-memory", "MiB", variant.name, turn, [busy["host_bytes"] / MIB])
    add("gpu-memory", "MiB", variant.name, turn, [busy["gpu_bytes"] / MIB])


def soak(session):
    tenth = session.scaled(SOAK_KERNELS // 10)
    for variant in session.variants(("gpumem", "kernels-on")):
        with session.attempt("soak", variant), session.running(DRIVER, variant) as worker:
            worker.wait_ready()
            first, *_, last = (worker.ask("graph", tenth) for _ in range(10))
            exit_seconds = worker.seconds_to_exit()
            session.check_traced("soak", worker)
            for side in ("host", "gpu"):
                growth = (last[f"{side}_bytes"] - first[f"{side}_bytes"]) / MIB
                session.results.add(f"soak-{side}-growth", "MiB", variant.name, 0, [growth])
            session.results.add("soak-exit", "s", variant.name, 0, [exit_seconds])
            if variant.traced:
                rows = session.daemon.ask("kernels", worker.pid)["kernels"]
                counted = sum(row["count"] * (row.get("graph_kernels") or 1) for row in rows)
                session.note(f"soak: {variant.name}: the daemon counted {counted:,} kernels")
    for figure in ("soak-host-growth", "soak-gpu-growth", "soak-exit"):
        session.results.print_figure(figure)
