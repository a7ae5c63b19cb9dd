"""A node whose daemon keeps a history, and quick ways to fill it."""

import contextlib
import sqlite3
import sys
import time
import zlib
from pathlib import Path

from harness.node import FAST_NVML

sys.path.append(str(Path(__file__).parents[1]))

from wire import Connection, memory

ALICE, BOB = 61001, 61002
SECOND = 10**9


def run_programs(connect, sizes, count, **hello):
    """One process execs them in turn, which ends all but the last."""
    for instance in range(1, count + 1):
        injector = connect().introduce(instance=instance, **hello)
        injector.report(memory=memory(*sizes))
        injector.report(goodbye={"time_ns": time.monotonic_ns()})
        injector.report(measure={"id": 1})
        injector.expect("ack")
        injector.close()


class HistoryNode:
    def __init__(self, node, env=None):
        self.node = node
        self.env = env
        self.folder = node.folder / "history"
        self.file = self.folder / "history.sqlite"
        self.faults = node.folder / "faults"
        self.faults.mkdir()

    def start(self, config="", faulty=False):
        """With faulty, the disk obeys fault()."""
        env = self.env
        if faulty:
            env = {
                "LD_PRELOAD": self.node.build.testbin / "libfaulty_disk.so",
                "GMD_DISK_FAULTS": self.faults,
                "ASAN_OPTIONS": "verify_asan_link_order=0:" + self.node.env["ASAN_OPTIONS"],
            }
        self.node.start_daemon("--state-dir", self.folder, config=FAST_NVML + config, env=env)
        return self

    def stop(self):
        assert self.node.daemon.stop() == 0

    def restart(self, config="", faulty=False):
        self.stop()
        return self.start(config, faulty)

    def fault(self, name, value=0):
        """Switches a fault of faulty_disk.c on, or with None off."""
        if value is None:
            (self.faults / name).unlink()
        else:
            (self.faults / "new").write_text(str(value))
            (self.faults / "new").rename(self.faults / name)

    def live(self, *sizes, uid=None, count=1, **hello):
        """Runs a process to its end, through `count` programs. Returns its PID."""
        from peers import PeerProcess  # It needs pytest, which the benchmark does without.

        peer = PeerProcess(self.node, uid)
        run_programs(peer.connect, sizes, count, **hello)
        peer.end()
        return peer.pid

    def connect(self):
        return Connection.to(self.node.socket)

    def ask(self, selector=None, **fields):
        return self.connect().query("history", selector, **{"max_rows": 10000, **fields})

    def status(self):
        return self.ask(status_only=True)["status"]

    def peaks(self, **selector):
        """Of every process, oldest first."""
        rows = self.ask(selector)["processes"]
        return [row["gpus"][0]["peak_allocated_bytes"] for row in reversed(rows)]

    @contextlib.contextmanager
    def connection(self):
        with contextlib.closing(sqlite3.connect(self.file, timeout=30)) as sql, sql:
            yield sql

    def sql(self, text, *values):
        with self.connection() as sql:
            return sql.execute(text, values).fetchall()

    def multiply(self, count, uid=lambda i: 0, job=lambda i: "1", run=None, step_ns=SECOND):
        """Adds copies of the first process's summary, each older than the last. Stop first."""
        with self.connection() as sql:
            end_ns, pid, summary = sql.execute(
                "SELECT end_ns, pid, summary FROM ended WHERE kind = 'process' ORDER BY id"
            ).fetchone()

            def row(i):
                text = summary.replace(f'"pid":{pid},', f'"pid":{i % 32768 + 1},')
                checksum = zlib.crc32(text.encode())
                when = end_ns - (count - i) * step_ns
                names = job(i), run and run(i)
                return i + 1, i % 32768 + 1, uid(i), *names, when, len(text) + 256, checksum, text

            sql.executemany(
                "INSERT INTO ended (kind, daemon_ns, live_key, pid, uid, job_kind, job_name,"
                " inner_run, rank, end_ns, exact, n_ooms, size_bytes, checksum, summary)"
                " VALUES ('process', 1, ?, ?, ?, 'slurm', ?, ?, (?1 - 1) % 8, ?, 1, 0, ?, ?, ?)",
                map(row, range(count)),
            )


def steady(answer):
    """An answer without the keys, which are the only thing that a restart may change."""
    if isinstance(answer, dict):
        return {name: steady(value) for name, value in answer.items() if name != "key"}
    return [steady(item) for item in answer] if isinstance(answer, list) else answer
