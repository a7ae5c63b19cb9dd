"""Which line leaked, who caused the out-of-memory, and what is wasted."""

import json
import signal

import pytest

from harness import GIB, MIB, eventually, figures, functions, wait_until

OUT_OF_MEMORY = 2


def test_a_planted_leak_is_traced_to_its_line(node):
    job = node.job()
    job.call("free", job.call("alloc", 500 * MIB))
    for _ in range(3):
        _, line = job.call("leak", 10 * MIB)
    job.call("reset", 0)
    assert job.finish() == 0

    def check():
        leaks = node.query("leaks", job.pid)
        assert leaks["verdict"] == "exited" and len(leaks["groups"]) == 1
        frame = leaks["groups"][0]["frames"][0]
        assert (frame["function"], frame["line"]) == ("planted_leak", line), leaks
        assert frame["file"].endswith("memory.c")
        return leaks["groups"][0]

    group = eventually(check, 30 if node.simulated else 5)
    assert (group["bytes"], group["count"], group["reclaimed_bytes"]) == (30 * MIB, 3, 30 * MIB)


@pytest.mark.sim_only
def test_a_running_job_shows_the_stack_that_keeps_growing(node):
    job = node.job()
    job.call("alloc", GIB)

    def grow_and_check():
        job.call("leak", MIB)
        job.call("spike", 100 * MIB)
        leaks = node.query("leaks", job.pid)
        assert leaks["verdict"] == "running"
        assert [group["frames"][0]["function"] for group in leaks["groups"]] == ["planted_leak"]
        assert leaks["groups"][0]["bytes_per_second"] > 0

    eventually(grow_and_check)


@pytest.mark.sim_only
def test_run_fails_a_job_that_leaks_or_takes_too_much(node):
    def status(options, *steps):
        argv = ["run", *options, "--", node.build.gpujob, "use 0", *steps]
        return node.ctl(*argv, check=False).returncode

    assert status(["--error-exitcode", 9], "alloc 1M", "free $2") == 0
    assert status(["--error-exitcode", 9], "leak 1M") == 9
    assert status(["--fail-above", "2G"], "spike 1G") == 0
    assert status(["--fail-above", "2G"], "spike 3G") != 0


@pytest.mark.exclusive
def test_an_out_of_memory_names_the_neighbour(node):
    job = node.job()
    job.call("alloc", 100 * MIB)
    neighbour = node.job(traced=False)
    taken = neighbour.call("mem_info")[0] - GIB
    neighbour.call("alloc", taken)

    # A busy machine can miss the 80 ms for a fresh reading, which tests/daemon covers.
    def is_seen():
        return any((figures(row)["driver"] or 0) > taken for row in node.rows(neighbour.pid))

    wait_until(is_seen, "NVML's figure for the neighbour")
    assert job.fails("leak", 2 * GIB) == OUT_OF_MEMORY
    job.kill()

    def check():
        ooms = node.query("ooms")["ooms"]
        assert [oom["outcome"] for oom in ooms] == ["fatal"]
        assert "planted_leak" in functions(ooms[0]["frames"])
        return ooms[0]

    oom = eventually(check, 30 if node.simulated else 5)
    print(oom)
    assert (oom["pid"], oom["requested_bytes"], oom["cause"]) == (job.pid, 2 * GIB, "device")
    assert oom["gpu"] == neighbour.uuid()
    first, second = oom["holders"][:2]
    assert (first["pid"], first["traced"], second["pid"]) == (neighbour.pid, False, job.pid)
    assert first["bytes"] > taken
    assert oom["breakdown_bytes"]["allocations"] == oom["largest"][0]["bytes"] == 100 * MIB
    assert len([line for line in node.daemon.log.splitlines() if str(job.pid) in line]) == 1


@pytest.mark.exclusive
def test_a_context_that_does_not_fit_has_no_size(node):
    neighbour = node.job()
    neighbour.call("alloc", neighbour.call("mem_info")[0] - 64 * MIB)
    job = node.job(None)
    assert job.fails("use", 0) == OUT_OF_MEMORY

    wait_until(lambda: node.query("ooms")["ooms"], "the report")
    assert [oom["requested_bytes"] for oom in node.query("ooms")["ooms"]] == [None]
    assert "could not get memory for a CUDA context" in node.ctl("ooms").stdout
    wait_until(lambda: "asked for a CUDA context" in node.daemon.log, "the log's line")


@pytest.mark.sim_only
@pytest.mark.parametrize("alloc", ["alloc", "alloc_async", "vmm_create"])
def test_repeats_are_folded_and_a_retry_that_works_is_a_recovery(node, alloc):
    job = node.job()
    cache = job.call("alloc", 70 * GIB)
    for _ in range(5):
        assert job.fails(alloc, 20 * GIB) == OUT_OF_MEMORY
    job.call("free", cache)
    job.call(alloc, 20 * GIB)
    assert job.finish() == 0

    def check():
        ooms = node.query("ooms")["ooms"]
        assert [(oom["count"], oom["outcome"]) for oom in ooms] == [(5, "recovered")]

    eventually(check)


@pytest.mark.sim_only
def test_run_reports_the_out_of_memory_that_killed_the_job(node):
    neighbour = node.job(traced=False)
    neighbour.call("alloc", 70 * GIB)
    command = ["--", node.build.gpujob, "use 0", "leak 20G"]
    result = node.ctl("run", *command, check=False)
    assert result.returncode == 1
    assert str(neighbour.pid) in result.stderr and "20.0 GiB" in result.stderr
    summary = json.loads(node.ctl("run", "--json", *command, check=False).stderr.splitlines()[-1])
    kept = node.query("--file", summary["capture"], "ooms")["ooms"]
    assert [oom["holders"][0]["pid"] for oom in kept] == [neighbour.pid]


def waste_of(node, pid, kind):
    return [item for row in node.rows(pid) for item in row["waste"] if item["kind"] == kind]


@pytest.mark.sim_only
def test_an_accidental_context_on_gpu_0_is_flagged_with_its_stack(bare_node):
    bare_node.start_daemon(config="unused_after = 100ms\n")
    job = bare_node.job(device=1)
    job.call("alloc", MIB)
    job.call("use", 0)

    def check():
        items = bare_node.query("show", job.pid)["waste"]
        assert [(item["kind"], item["gpu"]) for item in items] == [("unused_context", job.uuid(0))]
        assert "job_use_device" in functions(items[0]["frames"])
        assert items[0]["bytes"] >= 500 * MIB

    eventually(check)
    job.call("alloc", MIB)
    wait_until(lambda: not waste_of(bare_node, job.pid, "unused_context"))


@pytest.mark.sim_only
def test_memory_held_with_no_work_is_flagged_until_work_resumes(bare_node):
    bare_node.start_daemon(config="idle_after = 1s\n")
    job = bare_node.job()
    job.call("alloc", 10 * GIB)
    job.call("launch", 1)
    (item,) = wait_until(lambda: waste_of(bare_node, job.pid, "idle"))
    assert item["bytes"] >= 10 * GIB and item["reason"]
    wait_until(lambda: job.call("launch", 1) and not waste_of(bare_node, job.pid, "idle"))


@pytest.mark.sim_only
def test_a_worker_whose_launcher_died_is_flagged(node):
    launcher = node.job(device=None)
    worker = launcher.call("fork", 3, 60 * GIB)

    def check():
        assert [figures(row)["allocated"] for row in node.rows(worker)] == [60 * GIB]

    eventually(check)
    assert not waste_of(node, worker, "orphaned")
    launcher.kill()
    (item,) = wait_until(lambda: waste_of(node, worker, "orphaned"))
    assert (item["parent_pid"], item["parent_command"]) == (launcher.pid, "gpujob")
    assert "orphan" in node.ctl("ps").stdout


@pytest.mark.sim_only
def test_a_nohup_job_is_no_orphan_when_its_shell_ends(node):
    # A background job's input is /dev/null unless it is redirected.
    script = 'exec 3<&0; for how in nohup env; do $how "$0" "use 0" linger <&3 & done; wait'
    shell = node.spawn(
        ["sh", "-c", script, node.build.gpujob],
        # The suite itself may run under nohup.
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )

    def pids():
        rows = [row for row in node.query("ps")["processes"] if row["gpus"]]
        return len(rows) == 2 and sorted(row["pid"] for row in rows)

    kept, plain = wait_until(pids)
    shell.kill()
    wait_until(lambda: waste_of(node, plain, "orphaned"))
    assert not waste_of(node, kept, "orphaned")
