"""Answers about a process with more stacks than are shown, which travel packed."""

import re
import subprocess

import pytest

from daemon.wire import Connection, Refused, capture_events
from harness import wait_until

pytestmark = pytest.mark.sim_only

N_STACKS = 4200
SIZES = sorted((512 * (1 + i % 97) for i in range(1, N_STACKS + 1)), reverse=True)


def spawn(node, n_stacks):
    argv = [node.build.testbin / "bench-commands-job", "stacks", str(n_stacks)]
    return node.spawn(argv, env={"GPUMEM_RUN": "wide"})


def start(node, n_stacks):
    return int(spawn(node, n_stacks).read_line())


@pytest.mark.parametrize("by", ["stack", "library", "region"])
def test_json_has_the_groups_that_the_daemon_gives_unpacked(node, by):
    pid = start(node, 60)
    printed = node.query("stacks", pid, "--at", "peak", "--by", by, "--all-frames")
    plain = Connection.to(node.socket).query(
        "stacks", {"pid": pid}, at="MOMENT_PEAK", by=f"GROUPING_{by.upper()}", all_frames=1
    )
    assert len(plain["groups"]) == (60 if by == "stack" else 1)
    assert printed == plain


def test_leaks_counts_the_groups_that_it_does_not_show(node):
    job = spawn(node, 300)
    pid = int(job.read_line())
    assert job.finish() == 0
    rules = node.folder / "rules"
    rules.write_text("function:branch_1\n")
    wait_until(lambda: node.rows(pid)[0]["state"] == "exited", "its end")

    groups = node.query("leaks", pid)["groups"]
    assert len(groups) == 300
    text = node.ctl("leaks", pid).stdout
    assert "from 300 stacks" in text
    assert f"{sum(group['bytes'] for group in groups[10:]) / 2**20:.1f} MiB in 290 more" in text

    matching = [g for g in groups if any(f["function"] == "branch_1" for f in g["frames"])]
    answer = node.query("leaks", pid, "--suppressions", rules, "--top", "1")
    assert answer["suppressed"] == [{**group, "rule": "function:branch_1"} for group in matching]
    text = node.ctl("leaks", pid, "--suppressions", rules).stdout
    assert re.search(rf"Suppressed: .* from {len(matching)} stacks", text)


def test_what_is_left_out_is_summed_and_exports_keep_every_byte(node):
    pid = start(node, N_STACKS)
    answer = node.query("stacks", pid, "--top", "3")
    assert [group["bytes"] for group in answer["groups"]] == SIZES[:3]
    assert (answer["bytes"], answer["n_omitted"]) == (sum(SIZES), N_STACKS - 3)

    rest = f"{sum(SIZES[10:]) / 2**20:.1f} MiB in {N_STACKS - 10} more"
    assert rest in node.ctl("stacks", pid).stdout
    assert rest in node.ctl("diff", pid, "--from", "0s").stdout

    packed = Connection.to(node.socket).query("stacks", {"pid": pid}, packed_groups=1)
    assert len(packed["packed_groups"]["frames"]) < 20

    folded = node.ctl("export", pid, "--format", "folded").stdout.splitlines()
    assert [int(line.rsplit(" ", 1)[1]) for line in folded] == SIZES
    assert len({line.rsplit(" ", 1)[0] for line in folded}) == N_STACKS

    peak = node.ctl("export", pid, "--format", "massif").stdout.split("heap_tree=peak")[1]
    leaves = re.findall(r"^ *n0: (\d+) (.*)", peak.split("#")[0], re.M)
    assert sum(int(size) for size, _ in leaves) == sum(SIZES)
    assert any("below massif's threshold" in text for _, text in leaves)


def test_a_job_at_its_quota_keeps_its_totals_and_says_what_it_lost(bare_node):
    node = bare_node
    daemon = node.start_daemon(config="max_user_model_bytes = 1400KiB")
    program = node.build.testbin / "bench-commands-job"
    argv = [program, "stacks", N_STACKS]
    result = node.ctl("run", "--", *argv, stdin=subprocess.DEVNULL)
    assert "exit 0" in result.stderr
    assert "dropped stacks" in result.stderr
    assert "memory quota is reached" in daemon.log

    pid = int(result.stdout)
    shown = node.query("show", pid)
    assert (shown["complete"], shown["exit_status"]) == (True, 0)
    assert shown["gpus"][0]["peak_allocated_bytes"] == sum(SIZES)
    stacks = node.query("stacks", pid, "--at", "peak")
    assert (stacks["bytes"], stacks["groups"][0]["name"]) == (sum(SIZES), "(stacks not kept)")
    assert "quota" in node.query("leaks", pid)["unknown_reason"]


def test_a_jobs_sums_say_what_a_quota_cost_any_of_its_processes(bare_node):
    node = bare_node
    node.start_daemon(config="max_user_model_bytes = 1600KiB")
    jobs = [spawn(node, 1), spawn(node, N_STACKS)]
    small, large = (node.query("show", job.read_line()) for job in jobs)
    assert (small["lost_detail"], "dropped stacks" in large["lost_detail"]) == (None, True)

    for command in ("stacks", "timeline"):
        answer = node.query(command, "--job", large["job"])
        assert (answer["pid"], answer["lost_detail"]) == (None, large["lost_detail"])
    exported = node.ctl("export", "--job", large["job"], "--format", "folded")
    assert "dropped stacks" in exported.stderr


def test_a_job_larger_than_the_backlog_is_recorded_whole_for_a_slow_reader(bare_node):
    bare_node.start_daemon(config="max_backlog_bytes = 512KiB")
    jobs = [spawn(bare_node, 600) for _ in range(8)]
    for job in jobs:
        bare_node.ctl("show", job.read_line())

    reader = Connection.to(bare_node.socket)
    reader.send(record={"selector": {"run": "wide"}, "state_only": 1})
    head = reader.expect("chunk")["data"]
    bare_node.ctl("ps")  # By now the daemon has written all that it will without a reader.
    events = capture_events(head + reader.chunks())
    assert sum("stack" in event.get("report", {}).get("definition", {}) for event in events) >= 4800


def test_a_recording_says_when_a_process_was_forgotten_before_its_turn(bare_node):
    bare_node.start_daemon(config="max_backlog_bytes = 512KiB\nmax_ended = 1")
    jobs = []
    for _ in range(8):
        jobs.append(spawn(bare_node, 600))
        pid = int(jobs[-1].read_line())
        bare_node.ctl("show", pid)

    reader = Connection.to(bare_node.socket)
    reader.send(record={"selector": {"run": "wide"}, "state_only": 1})
    reader.expect("chunk")
    assert jobs.pop().finish() == 0
    wait_until(lambda: bare_node.rows(pid)[0]["state"] == "exited", "its end")
    assert jobs[0].finish() == 0
    wait_until(lambda: not bare_node.rows(pid), "its removal")
    with pytest.raises(Refused, match="left gpumemd's memory"):
        reader.chunks()
