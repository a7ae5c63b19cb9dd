"""What the history keeps, and who may ask for it."""

import errno
import itertools
import time

import pytest
from history_node import ALICE, BOB, HistoryNode, steady
from peers import PeerProcess, client
from wire import Refused, memory

from harness import GIB, MIB, functions, wait_until

pytestmark = pytest.mark.sim_only

QUESTIONS = [
    ["show"],
    ["stacks", "--at", "peak"],
    ["stacks", "--at", "exit", "--all-frames"],
    ["leaks"],
    ["kernels"],
    ["plot"],
    ["plot", "--by", "gpu"],
    ["ooms"],
]


@pytest.fixture
def history(bare_node):
    return HistoryNode(bare_node).start()


def fail_once(node, **options):
    job = node.job(**options)
    job.call("leak", 100 * MIB)
    job.call("spike", 300 * MIB)
    job.call("launch", 3)
    job.fails("leak", 900 * GIB)
    assert job.finish() == 0
    return job.pid


def test_every_answer_about_an_ended_process_is_the_same_after_a_restart(history):
    node = history.node
    pid = fail_once(node)
    before = [steady(node.query(*question, pid)) for question in QUESTIONS]
    (listed,) = node.rows(pid)
    assert before[0]["gpus"][0]["peak_allocated_bytes"] == 400 * MIB
    assert "planted_leak" in functions(before[-1]["ooms"][0]["frames"])

    history.restart()
    assert node.query("ps", "--all")["processes"] == []
    for question, expected in zip(QUESTIONS, before, strict=True):
        assert steady(node.query(*question, pid)) == expected, question
    assert steady(node.query("ooms")) == before[-1]
    assert steady(node.query("show")) == before[0]

    (row,) = node.query("history")["processes"]
    assert steady(row) == steady(listed) | {"id": 1, "n_ooms": 1, "arguments": None, "growth": None}
    node.ctl("plot", pid, "-o", "past.svg")
    node.ctl("report", "--id", 1, "-o", "past.html")
    assert "planted_leak" in node.ctl("export", "--id", 1, "--format", "folded").stdout
    assert node.query("diff", "--id", 1, "--from", "peak")["bytes"] == -300 * MIB
    assert "planted_leak" in node.ctl("export", pid, "--format", "csv").stdout
    assert "planted_leak" in (node.folder / "past.svg").read_text() + node.ctl("leaks", pid).stdout
    assert "planted_leak" in (node.folder / "past.html").read_text()
    table = node.ctl("history").stdout.splitlines()
    assert table[1].split()[:2] == ["1", str(pid)]
    assert "400.0 MiB" in table[1]


def test_a_process_that_the_model_forgets_at_once_is_kept(bare_node):
    history = HistoryNode(bare_node).start("max_ended = 0\nkeep_ended = 0")
    pid = history.live(5, count=20)
    assert history.peaks() == [5] * 20
    wait_until(lambda: not bare_node.query("ps", "--all")["processes"])
    assert bare_node.query("stacks", pid, "--at", "peak")["bytes"] == 5


def test_a_failure_is_reported_once_wherever_it_is_known(bare_node):
    history = HistoryNode(bare_node).start()
    first = fail_once(bare_node)
    history.ask()
    history.restart("max_ended = 1")
    pids = [first, fail_once(bare_node), fail_once(bare_node)]
    assert len(history.ask()["processes"]) == 3
    assert [oom["pid"] for oom in bare_node.query("ooms")["ooms"]] == pids


def test_a_job_keeps_its_simultaneous_peak_and_its_plot(history):
    node = history.node
    peers = [PeerProcess(node) for _ in range(2)]
    injectors = [
        peer.connect().introduce(run="pair", has_rank=True, rank=rank)
        for rank, peer in enumerate(peers)
    ]
    for rank, sizes in ((0, [10, 100, -100]), (1, [20, 200, -200])):
        injectors[rank].report(memory=memory(*sizes))
    for peer, injector in zip(peers, injectors, strict=True):
        injector.report(goodbye={"time_ns": time.monotonic_ns()})
        peer.end()
    (live,) = node.query("jobs", "--all")["jobs"]
    plot = steady(node.query("plot", "--job", "pair"))
    history.ask()
    assert steady(node.query("plot", "--job", "pair")) == plot

    history.restart()
    answer = node.query("history", "--job", "run:pair")
    assert answer["jobs"] == [steady(live)]
    assert (live["peak_allocated_bytes"], live["peak_exact"]) == (230, True)
    assert len(answer["processes"]) == 2
    assert steady(node.query("plot", "--job", "pair")) == plot
    assert node.query("show", "--job", "pair", "--rank", 1)["pid"] == peers[1].pid
    assert node.query("show", "--rank", 0)["pid"] == peers[0].pid
    assert "2 processes match" in node.ctl("show", "--job", "pair", check=False).stderr
    assert "230 B" in node.ctl("history").stdout.splitlines()[1]


def test_a_job_that_goes_on_after_a_pause_has_one_row(history):
    history.live(5, run="steps")
    assert [job["peak_allocated_bytes"] for job in history.ask()["jobs"]] == [5]
    history.live(9, run="steps")
    assert [job["peak_allocated_bytes"] for job in history.ask()["jobs"]] == [9]


def test_a_pid_means_its_latest_holder_and_an_id_any(history):
    node = history.node
    peer = PeerProcess(node)
    for instance in (1, 2):
        peer.connect().introduce(instance=instance).report(memory=memory(instance * 100))
    peer.end()
    newer, older = history.ask()["processes"]
    for _ in ("while the model has them too", "after a restart"):
        assert node.query("stacks", peer.pid)["bytes"] == 200
        assert node.query("stacks", "--id", older["id"])["bytes"] == 100
        assert node.query("show", "--id", newer["id"])["key"] == newer["key"]
        history.restart()
    assert "several ended ones" in node.ctl("show", check=False).stderr
    for missing in (["--id", 99], [1]):
        assert "history has none" in node.ctl("show", *missing, check=False).stderr


def test_an_untraced_process_keeps_the_drivers_peak(history):
    node = history.node
    job = node.job(traced=False)
    job.call("alloc", 100 * MIB)
    wait_until(lambda: any(r["gpus"][0]["driver_bytes"] == 618 * MIB for r in node.rows(job.pid)))
    job.finish()
    history.ask()
    history.restart()
    for row in (node.query("show", job.pid), *history.ask()["processes"]):
        (gpu,) = row["gpus"]
        assert (gpu["peak_driver_bytes"], gpu["peak_allocated_bytes"]) == (618 * MIB, None)
    assert history.sql("SELECT peak_allocated_bytes, exact FROM ended") == [(None, 0)]
    assert "not traced" in node.ctl("stacks", job.pid, check=False).stderr


@pytest.mark.needs_root
def test_others_see_of_an_ended_process_what_they_saw_of_a_live_one(history):
    node = history.node
    alice = PeerProcess(node, ALICE)
    injector = alice.connect().introduce(arguments=["train", "--secret"], run="hers/secret")
    injector.report(definition={"id": 1, "text": "secret_function"})
    stack = {"address": [0], "module": [0], "function": [1], "file": [1], "line": [7]}
    injector.report(definition={"id": 1, "stack": stack})
    injector.report(definition={"id": 2, "site": {"gpu": 1, "kind": "KIND_ALLOCATION", "stack": 1}})
    injector.report(memory=memory(64) | {"site": [2]})
    injector.report(oom={"id": 1, "site": 2, "time_ns": time.monotonic_ns(), "requested_bytes": 9})
    injector.expect("ack")
    alice.end()
    (row,) = history.ask()["processes"]
    history.restart("admin_group = 61009")

    bob = PeerProcess(node, BOB, BOB).connect()
    for selector in ({"pid": alice.pid}, {"key": row["key"]}, {"job": "hers"}):
        for topic in ("show", "ooms", "history"):
            text = str(bob.query(topic, selector))
            assert str(alice.pid) in text
            assert "secret" not in text
        for topic in ("stacks", "leaks", "kernels", "timeline"):
            with pytest.raises(Refused) as refused:
                bob.query(topic, selector, together=True)
            assert refused.value.code == errno.EACCES
        for allowed in (
            PeerProcess(node, ALICE, ALICE),
            PeerProcess(node, BOB, 61009),
            PeerProcess(node),
        ):
            for topic in ("show", "ooms", "stacks", "timeline"):
                assert "secret" in str(allowed.connect().query(topic, selector))
    assert history.file.stat().st_mode & 0o077 == 0


@pytest.mark.needs_root
def test_filters(history):
    node = history.node
    history.live(1, uid=ALICE, run="a")
    pid = history.live(2, uid=BOB, run="x' OR '1'='1")
    history.live(3, uid=ALICE, run="c")
    newest, middle, _ = history.ask()["processes"]
    between = f"@{(middle['end_time'] + newest['end_time']) / 2:.6f}"

    def peaks(*arguments):
        rows = node.query("history", *arguments)["processes"]
        return [row["gpus"][0]["peak_allocated_bytes"] for row in rows]

    assert peaks("--user", ALICE) == [3, 1]
    assert peaks("--user", ALICE, "--job", "run:a") == [1]
    assert peaks("--job", "x' OR '1'='1") == peaks(pid) == [2]
    assert peaks("--job", "slurm:a") == peaks("--job", "%") == peaks("--user", "root") == []
    assert peaks("--since", between) == [3]
    assert peaks("--until", between) == [2, 1]
    assert peaks("--since", "2h") == peaks("--since", "2020-02-29") == [3, 2, 1]
    assert peaks("--until", "2h") == peaks("--since", "2200-01-01 10:00") == []
    assert peaks("--since", "yesterday") == [3, 2, 1]
    assert peaks("--until", "yesterday") == []
    assert peaks("--top", 2) == [3, 2]
    assert node.query("history", "--top", 2)["more_processes"]
    assert not node.query("history", "--top", 3)["more_processes"]
    assert [job["job"] for job in node.query("history", "--user", ALICE)["jobs"]] == [
        "run:c",
        "run:a",
    ]


def test_every_mix_of_filters_has_an_index_that_can_answer_it(history):
    names = ["", "a", "run:a", "pod:a", "c" * 64, "container:" + "c" * 64, "process:7", "process:"]
    filters = [{"pid": 7}, {"key": 2**31 + 1}, {"has_uid": True}, {"has_rank": True}]
    asker = history.connect()
    for name, chosen in itertools.product(names, itertools.product((0, 1), repeat=len(filters))):
        selector = {"job": name}
        for part in itertools.compress(filters, chosen):
            selector |= part
        assert asker.query("history", selector)["processes"] == []
        assert "history_warning" not in asker.query("ooms", selector, with_history=True)
    assert history.status()["n_errors"] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["history", "--since", "2026-02-30"], "--since needs"),
        (["history", "--since", "20260131"], "--since needs"),
        (["history", "--since", "01/02/2026"], "--since needs"),
        (["history", "--since", "peak"], "--since needs"),
        (["history", "--since", "1h", "--until", "2h"], "--until is before --since"),
        (["history", "--status", "--job", "1"], "takes no filter"),
        (["show", "--id", "0"], "--id needs"),
        (["leaks", "--since", "2026-01-31"], "needs a duration"),
    ],
)
def test_wrong_usage(bare_node, arguments, cause):
    result = bare_node.ctl(*arguments, check=False)
    assert result.returncode == 2
    assert cause in result.stderr


def test_a_daemon_with_no_history_says_how_to_get_one(node):
    result = node.ctl("history", check=False)
    assert result.returncode == 1
    assert "--state-dir" in result.stderr
    assert not node.query("history", "--status")["status"]["enabled"]

    node.daemon.stop()
    history = HistoryNode(node).start("keep_history = 0")
    assert "keep_history" in node.ctl("history", "--status").stdout
    assert not history.file.exists()


def test_a_long_run_is_thinned_and_keeps_its_peak_and_largest_stacks(history):
    node = history.node
    peer = PeerProcess(node)
    injector = peer.connect().introduce()
    n_stacks = 1100
    for i in range(1, n_stacks + 1):
        stack = {"address": [0], "module": [0], "function": [i], "file": [0], "line": [0]}
        site = {"gpu": 1, "kind": "KIND_ALLOCATION", "stack": i}
        injector.report(definition={"id": i, "text": f"function_{i}"})
        injector.report(definition={"id": i, "stack": stack})
        injector.report(definition={"id": i + 1, "site": site})
    injector.report(memory=memory(*range(1, n_stacks + 1)) | {"site": range(2, n_stacks + 2)})
    for i in range(15):
        sizes = [GIB, -GIB] if i == 7 else [7, -7] * 1000
        injector.report(memory=memory(*sizes) | {"delta_ns": [1] * len(sizes)})
    injector.report(goodbye={"time_ns": time.monotonic_ns()})
    peer.end()
    total = n_stacks * (n_stacks + 1) // 2
    history.ask()
    assert not client(node).query("timeline", max_points=100000)["thinned"]

    history.restart()
    timeline = client(node).query("timeline", max_points=100000)
    assert timeline["thinned"]
    assert len(timeline["points"]) < 5000
    assert max(point[1] for point in timeline["points"]) == GIB + total
    groups = {group["name"]: group["bytes"] for group in client(node).query("stacks")["groups"]}
    assert sum(groups.values()) == total
    assert groups["(stacks not kept)"] == sum(range(1, n_stacks - 1024 + 1))
    assert groups[f"function_{n_stacks} (?)"] == n_stacks
