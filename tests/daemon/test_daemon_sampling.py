"""Counted launches, starting CUPTI late and suspension, with a peer for the injector."""

import json
import re
import sys
import threading
import time
from pathlib import Path

import pytest
from peers import PeerProcess, client
from wire import Refused, launch_totals, launches, memory

from daemon.exporter.scraping import Exporter
from harness import MIB, wait_until

pytestmark = pytest.mark.sim_only

NOTICE = "this starts CUPTI"


class Injector:
    """Has counted three kernels, and answers the daemon from a thread as the real one would."""

    def __init__(self, node, peer=None, problem="", **hello):
        self.peer = peer or PeerProcess(node)
        self.pid = self.peer.pid
        self.problem = problem
        self.windows = []
        self.status = {"hooks": "HOOKS_DIRECT", "counts_launches": True}
        self.lock = threading.Lock()
        uuid = wait_until(lambda: client(node).query("devices")["devices"])[0]["uuid"]
        self.connection = self.peer.connect().introduce(uuid, **hello)
        works = [
            ("_Z4stepv", {}),
            ("graph 3", {"is_graph": True, "graph_kernels": 412}),
            ("rare", {}),
        ]
        for n, (name, work) in enumerate(works, 1):
            self.report(definition={"id": n, "text": name})
            self.report(definition={"id": n, "work": {"gpu": 1, "name": n, **work}})
        for row in [(1, 1000, 10, 3_000_000), (2, 5, 2, 1_000_000), (3, 7)]:
            self.report(launches=launch_totals(*row))
        self.report(memory=memory(4 * MIB))
        self.say()
        wait_until(lambda: [row for row in node.rows(self.pid) if row["hooks"]])
        threading.Thread(target=self.serve, daemon=True).start()

    def report(self, **body):
        with self.lock:
            self.connection.report(**body)

    def say(self, **changes):
        self.status |= changes
        self.report(status=self.status)

    def open_window(self):
        if self.problem:
            self.say(cupti_problem=self.problem)
            self.report(launches=launch_totals(1, 1000 + 100 * len(self.windows), 10, 3_600_000))
            return
        if not self.status.get("has_cupti"):
            time.sleep(0.3)
            self.say(has_cupti=True, kernel_state="KERNEL_STATE_ON")
        self.report(activity=launches(3))

    def serve(self):
        try:
            while True:
                reply = self.connection.reply()
                if "kernel_window" in reply:
                    self.windows.append(reply["kernel_window"]["duration_ns"])
                    self.open_window()
                elif "sync" in reply and not self.status.get("is_suspended"):
                    self.report(
                        sample={"time_ns": time.monotonic_ns(), "sync": reply["sync"]["id"]}
                    )
        except (EOFError, OSError):
            pass


def rows(text):
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]


def counts(answer):
    return {kernel["name"]: kernel["count"] for kernel in answer["kernels"]}


COUNTS = {"step()": 1000, "graph 3 (412 kernels)": 5, "rare": 7}


def test_the_table_marks_estimates_and_says_what_it_lacks(node):
    injector = Injector(node)
    text = node.ctl("kernels").stdout
    table = {row[-1]: row[:4] for row in rows(text)}
    assert "1,012 launches of 3 kernels and graphs" in text
    assert table["step()"] == ["~3.0 ms", "~75.0%", "1,000", "~3.0 us"]
    assert table["graph 3 (412 kernels)"] == ["~1.0 ms", "~25.0%", "5", "~200.0 us"]
    assert table["rare"] == ["-", "-", "7[1]", "-"]
    assert "estimates from 12 timed launches" in text and "leave out 7 launches" in text
    assert f"Copies and memsets are not seen. 'gpumemctl kernels {injector.pid} --for" in text
    assert ["~4.0 ms", "~100.0%", "1,012"] in [
        row[:3] for row in rows(node.ctl("kernels", "--by", "region").stdout)
    ]
    assert "direct hooks, without CUPTI; kernels sampled" in node.ctl("show").stdout


def test_the_summary_of_a_run_marks_estimates_and_tells_why_cupti_is_missing(node):
    here = Path(__file__).parent
    twice = ["--", "sh", "-c", '"$0" "$1" && "$0" "$1"', sys.executable, here / "sampled_job.py"]
    env = {"PYTHONPATH": here.parent}
    text = node.ctl("run", *twice, env=env).stderr
    table = {row[-1]: row[:3] for row in rows(text)}
    assert table["rare"][:2] == ["-", "-"]
    assert ["~4.0 ms", "~100.0%", "200"] in table.values()
    assert "~2.0 ms[2]" in text and "leave out kernels that were never timed" in text
    assert text.count("kernels are only sampled: none was found") == 1

    summary = json.loads(node.ctl("run", "--json", *twice, env=env).stderr)
    figures = [(k["count"], k["total_ns"], k["estimated"]) for k in summary["kernels"]]
    assert figures == [(200, 4_000_000, True), (14, None, True)]


def test_counts_pass_through_a_capture_a_restart_and_the_history(bare_node):
    node, state = bare_node, ("--state-dir", bare_node.folder / "kept")
    node.start_daemon(*state)
    injector = Injector(node)
    node.ctl("record", injector.pid, "--for", "10ms", "-o", "job.gpumem")
    assert counts(node.query("--file", "job.gpumem", "kernels")) == COUNTS
    assert "--for" in node.ctl("kernels").stdout
    assert "--for" not in node.ctl("--file", "job.gpumem", "kernels").stdout
    export = node.ctl("--file", "job.gpumem", "export", "--format", "csv")
    assert "sampled kernels are left out" in export.stderr

    node.daemon.stop()
    node.start_daemon(*state)
    injector = Injector(node, injector.peer, resumed=True)
    answer = node.query("kernels")
    assert (counts(answer), answer["complete"]) == (COUNTS, True)

    injector.report(goodbye={"time_ns": time.monotonic_ns()})
    injector.peer.end()
    wait_until(lambda: node.rows(injector.pid)[0]["state"] == "exited")
    node.daemon.stop()
    node.start_daemon(*state)
    answer = node.query("kernels", injector.pid)
    assert (counts(answer), answer["complete"], answer["estimated"]) == (COUNTS, True, True)


def test_a_window_begins_once_cupti_has_started_and_says_so_once(node):
    injector = Injector(node)
    first = node.ctl("kernels", "--for", "20ms")
    assert first.stderr.count(NOTICE) == 1 and NOTICE not in first.stdout
    assert "3 launches of 1 kernel" in first.stdout and "incomplete" not in first.stdout
    assert "~" not in first.stdout
    assert injector.windows.count(520_000_000) == 1

    assert node.ctl("kernels", "--for", "30ms").stderr == ""
    assert injector.windows.count(530_000_000) == 1
    assert counts(node.query("kernels")) == COUNTS


def test_without_cupti_a_window_has_the_counts_or_the_cause(node):
    injector = Injector(node, problem="none was found")
    text = node.ctl("kernels", "--for", "20ms").stdout
    assert "100 launches of 1 kernel" in text and "~300.0 us" in text
    assert "CUPTI could not start, so kernels are only sampled: none was found" in text

    injector.say(counts_launches=False)
    with pytest.raises(Refused, match="none was found"):
        client(node).query("kernels", window_ns=3600 * 10**9)


def test_a_compute_limit_says_that_it_starts_cupti(node):
    injector = Injector(node)
    assert node.ctl("limit", injector.pid, "--memory-limit", "1G").stderr == ""
    assert node.ctl("limit", injector.pid, "--sm-limit", "50").stderr.count(NOTICE) == 1
    injector.say(has_cupti=True, kernel_state="KERNEL_STATE_ON")
    assert "kernels sampled, with records on" in node.ctl("show").stdout
    assert node.ctl("limit", injector.pid, "--sm-limit", "40").stderr == ""


def test_a_suspended_process_is_shown_as_holding_nothing(bare_node):
    node, exporter = bare_node, Exporter(bare_node)
    injector = Injector(node)

    def exported(held):
        def check():
            page = exporter.scrape()
            names = [f"gpumem_{owner}_allocated_bytes" for owner in ("process", "job", "gpu")]
            return [page.total(name) for name in names] == [held] * 3 and page

        return wait_until(check)

    injector.say(is_suspended=True)
    page = exported(0)
    assert page.value("gpumem_process_driver_bytes") == 0
    assert page.value("gpumem_process_peak_allocated_bytes") == 4 * MIB
    assert page.total("gpumem_process_breakdown_bytes") == 0
    node.ctl("limit", injector.pid, "--memory-limit", "1G")
    assert "--for" not in node.ctl("kernels").stdout
    for command in (["ps"], ["show"], ["jobs"], ["limit"], ["top", "--once", "--interval", "50ms"]):
        assert "suspended" in node.ctl(*command).stdout
    assert node.query("kernels")["complete"]
    assert "it is suspended" in node.ctl("kernels", "--for", "1s", check=False).stderr

    injector.say(is_suspended=False)
    exported(4 * MIB)
    assert "suspended" not in node.ctl("ps").stdout
