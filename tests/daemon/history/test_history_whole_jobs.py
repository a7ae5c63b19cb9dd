"""Every command gives the same answer for a job in memory, in the history, in both, or captured."""

import gzip
import json
import random
import re
import shutil

import pytest
from add_version import FOR_EVER, VERSIONS
from history_node import ALICE, BOB, HistoryNode, run_programs
from peers import PeerProcess
from wire import Refused, capture_events, read_varint

from harness import GIB, MIB, eventually, wait_until
from harness.cgroups import Cgroups, slurm

pytestmark = pytest.mark.sim_only

JOB = "--job", "slurm:7"
MAX_ENDED = 6
PATIENT = "nvml_timeout = 1m"
QUESTIONS = [
    "ps --all",
    "jobs --all",
    "ooms",
    "stacks",
    "stacks --at peak",
    "stacks --at exit --by library",
    "stacks --at peak --by region",
    "plot",
    "timeline --by gpu",
    "show --rank 0",
    "leaks --rank 0",
    "kernels --rank 1",
    "diff --rank 1 --from 0s --to peak",
]
EXPORTS = ["timeline", "csv", "perfetto", "massif", "pprof", "folded", "mem-events --rank 0"]
AMBIGUOUS = ["show", "leaks", "kernels", "export --format mem-events"]


@pytest.fixture
def cgroups(bare_node):
    return Cgroups(bare_node)


@pytest.fixture
def history(bare_node, cgroups):
    return HistoryNode(bare_node, cgroups.env)


def run_random_job(cgroups, seed):
    """Its steps overlap at random. Returns their number, and the most that they held together."""
    rng = random.Random(seed)
    waiting = list(range(rng.randint(3, MAX_ENDED - 1)))
    n_steps, peak, running = len(waiting), 0, {}

    while waiting or running:
        if waiting and (not running or rng.random() < 0.3):
            rank = waiting.pop(0)
            running[cgroups.job(slurm(7, rank), rng.randrange(2), env={"RANK": rank})] = {}
        step = rng.choice(list(running))
        held, size = running[step], rng.randint(1, 2000) * MIB
        action = rng.choice(["alloc", "alloc", "leak", "spike", "free", "launch", "fail", "end"])
        if action in ("alloc", "leak"):
            address = step.call(action, size)
            held[address if action == "alloc" else address[0]] = size
        elif action == "spike":
            step.call(action, size)
        elif action == "free" and held:
            step.call(action, held.popitem()[0])
        elif action == "launch":
            step.call(action, rng.randint(1, 5))
        elif action == "fail":
            step.fails("alloc", 900 * GIB)
        elif action == "end":
            step.finish()
            del running[step]
            cgroups.node.query("ps")  # The daemon has seen the end before the next allocation.
        together = sum(sum(sizes.values()) for sizes in running.values())
        peak = max(peak, together + size * (action == "spike"))
    return n_steps, peak


def report_data(node, *source):
    node.ctl("report", *JOB, *source, "-o", node.folder / "report.html")
    page = (node.folder / "report.html").read_text()
    data = json.loads(re.search(r'>\s*(\{"schema".*?)\s*</script>', page, re.S)[1])
    processes = data["listing"]["processes"]
    details = [data["details"][str(process["key"])] for process in processes]
    return {"processes": processes, "details": details, "sum": data["sum"], "ooms": data["ooms"]}


def pprof_fields(data):
    """The profile's fields, with its time_nanos in seconds."""
    fields, at = [], 0
    while at < len(data):
        tag, at = read_varint(data, at)
        value, at = read_varint(data, at)
        if tag & 7 == 2:
            value, at = data[at : at + value], at + value
        fields.append([tag, value / 1e9 if tag >> 3 == 9 else value])
    return fields


def export(node, words, *source):
    path = node.folder / "exported"
    node.ctl("export", "--format", *words.split(), *JOB, *source, "-o", path)
    return (
        pprof_fields(gzip.decompress(path.read_bytes())) if words == "pprof" else path.read_text()
    )


def ask_all(node, *source):
    answers = {words: node.query(*words.split(), *JOB, *source) for words in QUESTIONS}
    answers |= {words: export(node, words, *source) for words in EXPORTS}
    for words in AMBIGUOUS:
        answers[words] = node.ctl(*words.split(), *JOB, *source, check=False).stderr
    return answers | {"report": report_data(node, *source)}


def assert_same(actual, expected, where):
    """Keys depend on the place, and each daemon reads the wall clock anew."""
    __tracebackhide__ = True
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), where
        for name in expected.keys() - {"key"}:
            assert_same(actual[name], expected[name], f"{where}.{name}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), where
        for i, (item, value) in enumerate(zip(actual, expected, strict=True)):
            assert_same(item, value, f"{where}[{i}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=0.05 if expected > 1e9 else 1e-6), where
    else:
        assert actual == expected, where


def n_in_memory(node):
    return sum(row["job"] == "slurm:7" for row in node.query("ps", "--all")["processes"])


@pytest.mark.parametrize("seed", range(3))
def test_every_command_gives_the_same_answer_wherever_the_job_is(history, cgroups, seed):
    node = history.start(f"max_ended = {MAX_ENDED}").node
    n_steps, peak = run_random_job(cgroups, seed)
    history.ask()
    assert n_in_memory(node) == n_steps

    expected = ask_all(node)
    (job,) = expected["jobs --all"]["jobs"]
    assert (job["peak_allocated_bytes"], job["peak_exact"]) == (peak, True)
    assert job["n_processes"] == len(job["pids"]) == len(expected["report"]["details"]) == n_steps
    assert expected["stacks --at peak"]["bytes"] == expected["plot"]["peak"]["bytes"] == peak
    assert sum(int(line.split()[-1]) for line in expected["folded"].splitlines()) == peak
    assert max(int(line.split()[1]) for line in expected["timeline"].splitlines()[1:]) == peak
    assert f"mem_heap_B={peak}\n" in expected["massif"]
    assert f"{n_steps} processes match" in expected["show"]

    def check(place):
        capture = node.folder / "job.gpumem"
        node.ctl("record", *JOB, "--for", "1ms", "-o", capture)
        assert_same(ask_all(node, "--file", capture), expected, f"a capture of {place}")
        assert_same(ask_all(node), expected, place)

    check("memory")
    history.live(1, count=MAX_ENDED - n_steps + 1 + seed % (n_steps - 1))
    assert 0 < n_in_memory(node) < n_steps
    check("both places")
    history.restart()
    check("the history")


def test_a_step_that_is_only_in_the_history_counts_beside_a_running_one(history, cgroups):
    node = history.start().node
    first = cgroups.job(slurm(7))
    first.call("spike", 9 * GIB)
    first.finish()
    history.ask()
    history.restart()
    cgroups.job(slurm(7, 1)).call("alloc", 10 * MIB)

    assert node.query("stacks", *JOB)["bytes"] == 10 * MIB
    assert node.query("stacks", *JOB, "--at", "peak")["bytes"] == 9 * GIB
    assert report_data(node)["sum"]["peak"]["bytes"] == 9 * GIB
    for name in ("csv", "timeline", "folded", "massif"):
        assert re.search(rf"\b{9 * GIB}\b", export(node, name)), name
    said = node.ctl("export", "--format", "mem-events", *JOB, check=False).stderr
    assert "2 processes match" in said


def test_a_job_of_more_processes_than_memory_keeps(history):
    node = history.start().node
    run_programs(history.connect, [MIB], 1102, run="many")  # The last one still runs.
    wait_until(lambda: len(history.ask()["processes"]) == 1101, "their rows")
    many = "--job", "run:many"

    for _ in range(2):
        assert len(node.query("ps", "--all", *many)["processes"]) >= 1101
        assert len(node.query("plot", *many)["processes"]) >= 1101
        assert node.ctl("export", "--format", "csv", *many).stdout.count(",allocate,") >= 1101
        assert node.query("jobs", "--all", *many)["jobs"][0]["n_processes"] == 1102
        history.restart()


def test_a_thinned_job_keeps_its_exact_peak_in_a_capture(history, cgroups):
    node = history.start("history_points = 256").node
    steps = [cgroups.job(slurm(7, i)) for i in range(2)]
    steps[0].call("spike", 5 * GIB)
    address = steps[0].call("alloc", 3 * GIB)
    steps[1].call("spike", 4 * GIB)
    steps[0].call("free", address)
    for step in steps:
        for _ in range(200):
            step.call("spike", MIB)
        step.finish()
    history.ask()

    for _ in range(2):
        node.ctl("record", *JOB, "--for", "1ms", "-o", node.folder / "job.gpumem")
        assert node.query("plot", "--file", node.folder / "job.gpumem")["thinned"]
        (job,) = node.query("jobs", "--file", node.folder / "job.gpumem")["jobs"]
        assert (job["peak_allocated_bytes"], job["peak_exact"]) == (7 * GIB, True)
        history.restart()


@pytest.mark.needs_root
def test_only_its_owner_records_a_process_from_the_history(history):
    pid = history.start().live(MIB, uid=ALICE, run="private")
    history.ask()
    node = history.restart().node

    def recorded(uid, selector):
        connection = PeerProcess(node, uid).connect()
        connection.send(record={"selector": selector, "state_only": True})
        events = capture_events(connection.chunks())
        return [event["identity"]["pid"] for event in events if "identity" in event]

    assert recorded(ALICE, {"pid": pid}) == recorded(ALICE, {"job": "private"}) == [pid]
    assert recorded(BOB, {"job": "private"}) == []
    with pytest.raises(Refused, match="only its owner"):
        recorded(BOB, {"pid": pid})


@pytest.mark.needs_root
def test_a_job_in_a_released_file_is_exported_with_its_own_times(history):
    history.start().stop()
    shutil.copyfile(VERSIONS / "1.sqlite", history.file)
    node = history.start(FOR_EVER).node
    processes = node.query("ps", "--all", "--job", 77)["processes"]
    assert len(processes) == 2

    connection = history.connect()
    connection.send(record={"selector": {"job": "77"}, "state_only": True})
    (node.folder / "old.gpumem").write_bytes(connection.chunks())
    captured = node.query("ps", "--job", 77, "--file", node.folder / "old.gpumem")["processes"]
    assert_same(captured, processes, "a capture")
    (row,) = node.query("history", "--job", 77)["jobs"]
    (job,) = node.query("jobs", "--all", "--job", 77)["jobs"]
    assert job["n_processes"] == row["n_processes"]
    assert job["peak_allocated_bytes"] == row["peak_allocated_bytes"]


def test_a_job_of_the_same_name_from_an_earlier_boot_is_left_out(history):
    history.start(FOR_EVER).live(5 * GIB, run="nightly")
    history.ask()
    history.stop()
    history.sql("UPDATE ended SET end_ns = 1")
    history.sql("DELETE FROM job_states")
    history.start(FOR_EVER).live(GIB, run="nightly")
    answer = history.node.query("stacks", "--job", "nightly", "--at", "peak")
    assert answer["bytes"] == GIB and "earlier boot" in answer["history_warning"]


@pytest.mark.parametrize("together", [False, True], ids=["apart", "together"])
def test_stacks_at_the_peak_join_no_peaks_that_never_met(history, cgroups, together):
    node = history.start().node
    first, second = (cgroups.job(slurm(7, i)) for i in range(2))
    address = first.call("alloc", 30 * GIB)
    if together:
        second.call("spike", 20 * GIB)
    first.call("free", address)
    if not together:
        second.call("spike", 20 * GIB)
    peak = (50 if together else 30) * GIB
    history.restart()

    def check():
        assert node.query("plot", *JOB)["peak"]["bytes"] >= peak
        assert [row["traced"] for row in node.query("ps")["processes"]] == [True, True]
        assert node.query("jobs", *JOB)["jobs"][0]["peak_allocated_bytes"] == peak
        assert node.query("stacks", *JOB, "--at", "peak")["bytes"] == peak

    eventually(check)
    first.finish()
    second.finish()
    history.ask()
    history.restart()
    assert node.query("stacks", *JOB, "--at", "peak")["bytes"] == peak


def test_a_sum_says_that_it_lacks_a_process_that_ended_with_no_daemon(history, cgroups):
    node = history.start().node
    kept, lost = (cgroups.job(slurm(7, i), env={"RANK": i}) for i in range(2))
    kept.call("spike", GIB)
    kept.finish()
    lost.call("spike", 30 * GIB)
    history.ask()
    history.stop()
    lost.finish()
    history.start()

    plot = node.query("plot", *JOB)
    for answer in (plot, node.query("stacks", *JOB, "--at", "peak")):
        assert answer["incomplete_reason"] == "some of the job's processes are not kept"
    assert (plot["peak"]["bytes"], plot["peak"]["exact"]) == (GIB, False)
    assert "are not kept" in node.ctl("export", "--format", "folded", *JOB).stderr
    assert node.query("plot", *JOB, "--rank", 0)["complete"]


@pytest.mark.parametrize("state_only", [False, True])
def test_a_capture_just_after_a_start_waits_for_nvml(history, state_only):
    history.start().live(GIB, run="early")
    history.stop()
    history.node.fault("nvml-hang")
    node = history.start(PATIENT).node
    connection = history.connect()
    connection.send(record={"selector": {"job": "early"}, "state_only": state_only})
    if not state_only:
        connection.send(stop_record={})
    history.ask()
    node.fault("nvml-hang", on=False)

    (node.folder / "early.gpumem").write_bytes(connection.chunks())
    answer = node.query("ps", "--file", node.folder / "early.gpumem")
    assert (len(answer["processes"]), answer["nvml_error"]) == (1, None)


def test_a_process_that_ends_before_nvml_first_answers_is_saved_with_its_gpu(history):
    history.node.fault("nvml-hang")
    node = history.start(PATIENT).node
    node.job().finish()
    history.connect().query("ooms")
    node.fault("nvml-hang", on=False)
    (row,) = wait_until(lambda: history.ask()["processes"], "its row")
    assert row["gpus"][0]["index"] == 1
