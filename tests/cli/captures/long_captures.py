"""Long made-up captures, and a stand-in for the daemon that gives one to `record`."""

import contextlib
import random
import socket
import threading

from cli.plots.plot_captures import Capture, ns
from daemon.wire import CAPTURE_MAGIC, MESSAGES, delimited, encode, frame, varint
from harness import MIB

BATCH = 500


def packed(message, **columns):
    return b"".join(
        delimited(MESSAGES[message][name][0], b"".join(map(varint, values)))
        for name, values in columns.items()
    )


def memory_columns(chance, sites):
    """A second in which blocks come and go, a millisecond apart, and none stays."""
    blocks = [(chance.choice(sites), chance.randrange(1, 8 * MIB)) for _ in range(BATCH // 2)]
    return packed(
        "MemoryBatch",
        delta_ns=[chance.randrange(1, 2_000_000) for _ in range(BATCH)],
        op=[0] * len(blocks) + [1] * len(blocks),
        site=[site for site, _ in blocks] * 2,
        bytes=[size for _, size in blocks] * 2,
        address_delta=[chance.randrange(1 << 30) for _ in range(BATCH)],
    )


def kernel_columns(chance, works):
    return packed(
        "ActivityBatch",
        start_delta_ns=[2 * chance.randrange(5000, 50_000) for _ in range(BATCH)],
        duration_ns=[chance.randrange(1000, 50_000) for _ in range(BATCH)],
        work=[chance.choice(works) for _ in range(BATCH)],
        stream=[7] * BATCH,
        bytes=[0] * BATCH,
        grid_x=[chance.randrange(1, 4096) for _ in range(BATCH)],
        block_x=[256] * BATCH,
        **{f"{part}_{axis}": [1] * BATCH for part in ("grid", "block") for axis in "yz"},
    )


def two_ranks(seconds, n_short_processes=0):
    """The job's peak is early, and at the peak of neither rank. A third holds memory and idles."""
    chance = random.Random(1)
    capture = Capture()
    idle = capture.process(pid=99, rank=2)
    idle.allocate(0.5, idle.site(label="idle"), MIB)
    ranks = []
    for rank in range(2):
        job = capture.process(pid=100 + rank, rank=rank)
        sites = [job.site(f"phase {i % 3}", stack=[f"f{i}", "main"]) for i in range(6)]
        works = [job.define("work", {"gpu": 1, "name": job.define("text", k)}) for k in "abc"]
        batches = [(memory_columns(chance, sites), kernel_columns(chance, works)) for _ in range(3)]
        ranks.append((job, sites, batches))

    for i, (job, sites, _) in enumerate(ranks):
        job.free(1.2 + i / 5, job.allocate(1.1 + i / 5, sites[0], 5000 * MIB))
        job.free(1.7, job.allocate(1.6, sites[1], 4000 * MIB))
        job.allocate(1.8, sites[2], 10 * MIB)
    for second in range(2, seconds):
        for job, _, batches in ranks:
            memory, kernels = batches[second % 3]
            base = encode("MemoryBatch", {"base_ns": ns(second)})
            job.report(second + 1, memory=base + memory)
            job.report(second + 1, activity=base + kernels)
        for i in range(n_short_processes):
            start = second + 1 + i / 100
            short = capture.process("x" * 200, pid=1000 + second * 100 + i, seconds=start)
            short.allocate(start, short.site(stack=["y" * 2000]), 1)
            short.exit(start + 0.005)
    for job in (idle, *(job for job, *_ in ranks)):
        job.exit(seconds + 1)
    return capture


def write_large(path, size_bytes, records):
    """One process with 100 sites or kernels. Returns the number of records."""
    chance = random.Random(1)
    capture = Capture()
    job = capture.process()
    if records == "memory":
        sites = [job.site(f"phase {i % 5}", stack=[f"f{i}", "main"]) for i in range(100)]
        field, bodies = "memory", [memory_columns(chance, sites) for _ in range(256)]
    else:
        names = [job.define("text", f"k{i}") for i in range(100)]
        works = [job.define("work", {"gpu": 1, "name": name}) for name in names]
        field, bodies = "activity", [kernel_columns(chance, works) for _ in range(256)]

    with path.open("wb") as file:
        file.write(CAPTURE_MAGIC)
        second = 0
        while file.tell() < size_bytes:
            base = encode("MemoryBatch", {"base_ns": ns(second)})
            job.report(second + 1, **{field: base + bodies[second % len(bodies)]})
            file.writelines(capture.frames)
            capture.frames.clear()
            second += 1
        job.exit(second + 1)
        capture.event(0, trailer={})
        file.writelines(capture.frames)
    return second * BATCH


@contextlib.contextmanager
def serving(path, capture, on_chunk=lambda: None):
    """Answers one connection with that capture, in chunks that split events."""

    def serve():
        connection, _ = server.accept()
        with connection, capture.open("rb") as file, contextlib.suppress(ConnectionError):
            connection.recv(4096)
            connection.sendall(frame(delimited(1, b"\x08\x01")))
            while chunk := file.read(50_000):
                connection.sendall(frame(delimited(3, delimited(1, chunk))))
                on_chunk()
            connection.sendall(frame(delimited(3, b"\x10\x01")))

    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield path
        thread.join()
    path.unlink()
