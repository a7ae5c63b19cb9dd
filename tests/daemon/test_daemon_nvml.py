"""The driver's figures, Measure and Oom, and an NVML that is missing or hangs."""

import time

import pytest
from peers import PeerProcess, client
from wire import memory

from harness import GIB, MIB, eventually, wait_until

pytestmark = pytest.mark.sim_only


def holder(node, size):
    """Returns an untraced process on the GPU, and NVML's view of it."""
    peer = PeerProcess(node)
    peer.call("hold", size)
    return peer, wait_until(lambda: client(node).rows(peer.pid))[0]["gpus"][0]


def measure(injector, gpu=1, is_repeat=False):
    injector.report(measure={"id": 9, "gpu": gpu, "is_repeat": is_repeat})
    return injector.expect("ack").get("driver_bytes", 0)


def nvml_error(node):
    return client(node).query("devices")["nvml_error"]


def oom(number):
    time_ns = time.monotonic_ns()
    return {"id": number, "time_ns": time_ns, "site": 1, "requested_bytes": GIB, "n_failures": 1}


@pytest.fixture
def node(bare_node):
    """Only a reading on demand can see a change."""
    bare_node.start_daemon(config="nvml_interval = 1h")
    return bare_node


def test_an_untraced_holder_is_listed_becomes_traced_in_place_and_ends(node):
    peer, gpu = holder(node, 100 * MIB)
    (row,) = client(node).rows(peer.pid)
    assert (row["traced"], row["command"], gpu["allocated_bytes"]) == (False, "peer_process", None)
    assert gpu["driver_bytes"] > 100 * MIB

    injector = peer.connect().introduce(gpu["uuid"])
    assert [(r["key"], r["traced"]) for r in client(node).rows(peer.pid)] == [(row["key"], True)]
    injector.close()


def test_an_untraced_holders_end_is_seen(node):
    peer, _ = holder(node, MIB)
    peer.end()
    assert [row["state"] for row in client(node).rows(peer.pid)] == ["exited"]


def test_measure_gives_a_figure_read_after_the_request(node):
    peer, gpu = holder(node, 100 * MIB)
    injector = peer.connect().introduce(gpu["uuid"])
    peer.call("hold", 64 * MIB)
    # On a loaded machine the reading may be late, which gives -1 and never an old figure.
    figure = wait_until(lambda: measure(injector) + 1) - 1
    assert figure == gpu["driver_bytes"] + 64 * MIB
    assert measure(injector, gpu=77) == -1

    idle = PeerProcess(node)
    unlisted = idle.connect().introduce(gpu["uuid"])
    wait_until(lambda: measure(unlisted) == 0)


def test_not_available_is_unknown(node):
    node.fault("nvml-no-process-memory")
    peer, gpu = holder(node, MIB)
    assert gpu["driver_bytes"] is None
    assert measure(peer.connect().introduce(gpu["uuid"])) == -1


def test_an_oom_names_a_neighbour_that_has_just_come_also_in_a_capture(node):
    @eventually
    def failure():
        """On a loaded machine the reading may be late. Then two new processes try."""
        victim, gpu = holder(node, MIB)
        injector = victim.connect().introduce(gpu["uuid"])
        neighbour = PeerProcess(node)
        neighbour.call("name", "hog\x1b")
        neighbour.call("hold", 2 * GIB)
        injector.report(oom=oom(5))
        injector.report(memory=memory(GIB))
        was_read = injector.expect("ack")["driver_bytes"] != -1
        victim.end()
        if not was_read:
            neighbour.end()
        assert was_read
        return victim, neighbour

    victim, neighbour = failure
    asker = client(node)
    asker.send(record={"selector": {"pid": victim.pid}})
    path = node.folder / "victim.gpumem"
    path.write_bytes(asker.chunks())
    for answer in (asker.query("ooms", {"pid": victim.pid}), node.query("--file", path, "ooms")):
        (report,) = answer["ooms"]
        assert report["outcome"] == "recovered"
        holders = [(h["pid"], h["command"], h["traced"]) for h in report["holders"]]
        assert holders == [(neighbour.pid, "hog\x1b", False), (victim.pid, "peer_process", True)]
    assert len(node.query("--file", path, "ps", "--all")["processes"]) == 1

    (line,) = [line for line in node.daemon.log.splitlines() if f"pid {victim.pid} (" in line]
    assert "out of memory" in line and f"pid {victim.pid} (peer_process)" in line
    assert f"pid {neighbour.pid} (hog\\x1b)" in line


def test_a_burst_of_ooms_is_all_counted_and_little_logged(node):
    peer = PeerProcess(node)
    injector = peer.connect().introduce()
    for _ in range(200):
        injector.report(oom=oom(0))
    peer.end()
    assert sum(report["count"] for report in client(node).query("ooms")["ooms"]) == 200
    assert node.daemon.log.count("out of memory") < 50


def test_a_hung_call_blocks_nothing_and_makes_figures_unknown(bare_node):
    node = bare_node
    node.start_daemon(config="nvml_interval = 20ms\nnvml_timeout = 500ms")
    peer, gpu = holder(node, MIB)
    injector = peer.connect().introduce(gpu["uuid"])

    node.fault("nvml-hang")
    assert measure(injector) == -1
    injector.report(oom=oom(1))
    assert injector.expect("ack") == {"id": 1, "driver_bytes": -1}
    assert "does not answer" in wait_until(lambda: nvml_error(node))
    assert client(node).rows(peer.pid)[0]["gpus"][0]["driver_bytes"] is None

    node.fault("nvml-hang", on=False)
    wait_until(lambda: measure(injector) == gpu["driver_bytes"])
    node.fault("nvml-hang")
    wait_until(lambda: nvml_error(node))
    assert node.daemon.stop() == 0


def test_a_repeated_measure_takes_the_reading_that_was_late(bare_node):
    node = bare_node
    node.start_daemon(config="nvml_interval = 20ms\nnvml_timeout = 10m")
    peer, gpu = holder(node, MIB)
    injector = peer.connect().introduce(gpu["uuid"])
    late = {"id": 1, "driver_bytes": -1, "is_late": True}

    def ask(is_repeat):
        injector.report(measure={"id": 1, "gpu": 1, "is_repeat": is_repeat})
        return injector.expect("ack")

    node.fault("nvml-hang")
    assert [ask(True), ask(False), ask(True)] == [late] * 3
    node.fault("nvml-hang", on=False)
    in_time = wait_until(lambda: (ack := ask(True)) != late and ack)
    assert in_time == {"id": 1, "driver_bytes": gpu["driver_bytes"]}
    node.fault("nvml-hang")
    assert [ask(True), ask(False), ask(True)] == [in_time, late, late]


def test_a_driver_that_comes_late_is_found(bare_node):
    bare_node.fault("nvml-unavailable")
    bare_node.start_daemon(config="nvml_interval = 20ms")
    assert "Driver Not Loaded" in wait_until(lambda: nvml_error(bare_node))
    bare_node.fault("nvml-unavailable", on=False)
    wait_until(lambda: client(bare_node).query("devices")["devices"])
    assert bare_node.daemon.log.count("Driver Not Loaded") == 1


def test_a_changed_figure_brings_a_sync(bare_node):
    bare_node.start_daemon(config="nvml_interval = 20ms")
    peer, gpu = holder(bare_node, MIB)
    injector = peer.connect().introduce(gpu["uuid"])
    peer.call("hold", 64 * MIB)
    assert injector.expect("sync")["id"] > 0


def test_show_tries_again_for_a_reading_that_matches(node):
    peer, gpu = holder(node, MIB)
    injector, asker = peer.connect().introduce(gpu["uuid"]), client(node)
    sampled = [{"gpu": 1, "context_bytes": gpu["driver_bytes"]}]

    def answer(steady_since_ns):
        sync = injector.expect("sync")["id"]
        sample = {"time_ns": time.monotonic_ns(), "sync": sync, "gpus": sampled}
        injector.report(sample={**sample, "steady_since_ns": steady_since_ns})

    asker.ask("show")
    answer(0)
    answer(0)
    answer(1)
    asker.answer()
    parts = asker.query("show")["gpus"][0]["breakdown_bytes"]
    assert parts["unexplained"] == 0


def test_a_measure_of_no_gpu_does_not_wait_for_nvml(node):
    peer, gpu = holder(node, MIB)
    injector = peer.connect().introduce(gpu["uuid"])

    @eventually
    def it_causes_no_reading():
        before = measure(injector)
        peer.call("hold", 64 * MIB)
        assert measure(injector, gpu=0) == -1
        assert measure(injector, is_repeat=True) == before > 0

    node.fault("nvml-hang")
    assert measure(injector, gpu=0) == -1
