"""Tables name a Python process after what it runs, to those who may see its arguments."""

import json
import time

import pytest
from history_node import ALICE, BOB, HistoryNode
from peers import PeerProcess
from wire import memory

from harness import MIB, wait_until

pytestmark = pytest.mark.sim_only

TITLES = {
    "python train.py --token SECRET": "python train.py",
    "/opt/env/bin/python3.12 -u /src/x.py SECRET": "python3.12 x.py",
    "python3.13t -X SECRET -WSECRET -uW SECRET x.py": "python3.13t x.py",
    "python --check-hash-based-pycs never -- -x.py": "python -x.py",
    "python -m pkg.main SECRET": "python -m pkg.main",
    "pypy3 -umpkg SECRET": "pypy3 -m pkg",
    "python -c SECRET": "python -c",
    "python -IcSECRET SECRET": "python -c",
    "python /usr/bin/peer_process SECRET": "peer_process",
    "python - SECRET": None,
    "python --unknown SECRET": None,
    "python -Z SECRET": None,
    "python -m": None,
    "python -X": None,
    "python": None,
    "python-tool SECRET": None,
    "solver SECRET": None,
}
TRAIN = ["python", "train.py", "--token", "SECRET"]


def start(node, arguments, uid=None, sizes=(MIB,)):
    peer = PeerProcess(node, uid)
    peer.injector = peer.connect().introduce(arguments=arguments, run="r")
    if sizes:
        peer.injector.report(memory=memory(*sizes))
        failure = {"time_ns": time.monotonic_ns(), "site": 1, "requested_bytes": MIB}
        peer.injector.report(oom=failure)
    peer.injector.report(measure={"id": 1})
    peer.injector.expect("ack")
    return peer


def end(history, peer):
    peer.injector.close()
    peer.end()
    wait_until(lambda: history.ask()["jobs"], "the job's end")


def test_a_title_has_the_script_or_module_and_no_other_argument(bare_node):
    history = HistoryNode(bare_node).start()
    pids = [history.live(1, arguments=line.split()) for line in TITLES]
    rows = {row["pid"]: row for row in bare_node.query("ps", "--all")["processes"]}
    assert {line: rows[pid]["title"] for line, pid in zip(TITLES, pids, strict=True)} == TITLES
    assert {row["command"] for row in rows.values()} == {"peer_process"}


def test_every_table_has_it(bare_node):
    history = HistoryNode(bare_node).start()
    launcher = start(bare_node, ["python", "/bin/torchrun"], sizes=())
    workers = [start(bare_node, TRAIN) for _ in range(2)]
    for peer in (*workers, launcher):
        peer.injector.close()
        peer.end()
    wait_until(lambda: history.ask()["jobs"], "the job's end")
    for words in ("ps --all", "jobs --all", "ooms", "leaks", "history", "show"):
        result = bare_node.ctl(*words.split(), check=words != "show")
        assert "python train.py" in result.stdout + result.stderr, words
        assert "SECRET" not in result.stdout + result.stderr, words
    assert history.restart().ask()["jobs"][0]["title"] == "python train.py"


def test_run_names_its_program(node):
    program = node.folder / "python3"
    program.symlink_to("/bin/true")
    said = node.ctl("run", "--", program, "-u", "dir/train.py", "SECRET").stderr
    assert "gpumemctl: python3 train.py exited" in said


@pytest.mark.needs_root
def test_other_users_get_nothing_of_it(bare_node):
    history = HistoryNode(bare_node).start()
    end(history, start(bare_node, TRAIN, ALICE))
    owner, other = PeerProcess(bare_node, ALICE), PeerProcess(bare_node, BOB)

    def check(*topics):
        for topic in topics:
            own, others = (
                json.dumps(peer.connect().query(topic, {"job": "run:r"}, all=True))
                for peer in (owner, other)
            )
            assert '"title": "python train.py"' in own and '"title": null' not in own, topic
            assert "train.py" not in others and '"title": null' in others, topic

    check("ps", "jobs", "show", "ooms", "history")
    history.restart()
    check("ps", "jobs", "show", "ooms", "history")
