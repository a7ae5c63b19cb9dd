"""Several processes on one budget, with the daemon there, stopped, gone or never reached."""

import signal
import time

import pytest
from limited import BLOCK, RUN, budget, budgets, driver_bytes, fill, free, limited, refused, used

from harness import GIB, MIB, eventually, wait_until

CACHE = {"CUDA_DEVICE_MEMORY_LIMIT": "3g", "CUDA_DEVICE_MEMORY_SHARED_CACHE": "/tmp/one.cache"}
IN_RUN = {"GPUMEM_MEMORY_LIMIT": "3G", **RUN}


@pytest.mark.parametrize("env", [IN_RUN, CACHE], ids=["run", "cache"])
def test_what_one_frees_or_dies_with_is_the_others_at_once(node, env):
    first, second = node.job(env=env), node.job(env=env)
    for _ in range(3):
        address = first.call("alloc", 1500 * MIB)
        assert refused(second, "alloc", 1500 * MIB)
        first.call("free", address)
        first, second = second, first
    fill(first)
    assert 3 * GIB - 32 * MIB <= driver_bytes(node, first, second) <= 3 * GIB
    assert sorted(budget(node)["pids"]) == sorted([first.pid, second.pid])
    wait_until(lambda: free(second) == 0, "the other's use to show")
    first.kill()
    second.call("alloc", 2 * GIB)


@pytest.mark.sim_only
def test_other_runs_caches_and_lone_processes_have_budgets_of_their_own(node):
    envs = [IN_RUN, IN_RUN | {"GPUMEM_RUN": "team/guess"}, CACHE]
    envs += [CACHE | {"CUDA_DEVICE_MEMORY_SHARED_CACHE": "/tmp/two.cache"}]
    envs += [{"GPUMEM_MEMORY_LIMIT": "3G"}] * 2
    for env in envs:
        node.job(env=env).call("alloc", 2 * GIB)
    assert len(node.query("limit")["limits"]) == len(envs)


@pytest.mark.sim_only
def test_a_member_that_drops_the_variable_or_reorders_gpus_is_held_all_the_same(node):
    first = node.job(env=IN_RUN)
    first.call("alloc", GIB)
    second = node.job(1, env={**RUN, "CUDA_VISIBLE_DEVICES": "1,0"})
    assert refused(second, "alloc", GIB)
    second.call("use", 0)
    second.call("alloc", 2 * GIB)


@pytest.mark.sim_only
def test_the_children_of_a_run_share_its_limit(node):
    job = f"'{node.build.gpujob}' 'use 0' 'alloc 1G'"
    script = f"mkfifo done; {job} linger < done | (read a; read b; {job}) 3> done"
    node.ctl("run", "--memory-limit", "2.5G", "--", "sh", "-c", script, check=False)
    assert [oom["cause"] for oom in node.query("ooms")["ooms"]] == ["limit"]


def left_after_filling(node, jobs, limit):
    fill(jobs[0], steps=(256 * MIB, 16 * MIB))
    left = limit - driver_bytes(node, *jobs)
    assert left >= 0, "over the limit"
    return left


def test_many_race_and_one_is_killed_in_mid_request(node):
    n_jobs = 16 if node.simulated else 5  # A real context takes seconds among so many.
    limit = n_jobs * 640 * MIB + 2 * GIB
    jobs = [limited(node, limit, None, RUN) for _ in range(n_jobs)]
    for job in jobs:
        job.send("use", 0)
    for job in jobs:
        assert job.read_line().startswith("ok")
    victim = jobs.pop()
    victim.call("alloc", GIB)
    for job in [victim, *jobs]:
        job.send("alloc_many", 1000, 16 * MIB)
    victim.kill()
    for job in jobs:
        assert job.read_line().split()[1] == "2"
    assert driver_bytes(node, *jobs) <= limit
    # A context that could not be measured in time is charged a little too much for 2 s.
    wait_until(lambda: left_after_filling(node, jobs, limit) < 32 * MIB, "all to be usable")


@pytest.mark.sim_only
def test_a_stopped_member_keeps_its_grant_and_holds_nobody_up(node):
    first, second = node.job(env=IN_RUN), node.job(env=IN_RUN)
    first.call("alloc", GIB)
    used(node)
    first.signal(signal.SIGSTOP)
    assert fill(second) > 800 * MIB
    first.signal(signal.SIGCONT)
    assert driver_bytes(node, first, second) <= 3 * GIB


@pytest.mark.sim_only
def test_a_member_that_execs_gives_its_share_back(node):
    first, second = node.job(env=IN_RUN), node.job(env=IN_RUN)
    first.call("alloc", 1500 * MIB)
    wait_until(lambda: free(second) < GIB, "the other's use to show")
    first.call("exec")
    wait_until(lambda: free(second) > 2 * GIB, "the share to come back")
    second.call("alloc", 2 * GIB)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_with_the_daemon_gone_each_has_its_grant_and_half_of_the_rest(node, ending):
    env = IN_RUN | {"GPUMEM_MEMORY_LIMIT": "4G"}
    first, second = node.job(env=env), node.job(env=env)
    first.call("alloc", GIB)
    wait_until(lambda: abs(4 * GIB - used(node) - free(second)) <= BLOCK, "the news to spread")
    time.sleep(0.3)  # Until the spare part of the grants has settled too.
    node.daemon.signal(ending)
    got = [fill(first), fill(second)]
    assert abs(got[0] - got[1]) <= 128 * MIB
    node.daemon.kill()
    node.start_daemon()
    wait_until(lambda: sum(len(found["pids"]) for found in budgets(node)) == 2, "both to connect")
    assert 4 * GIB - 64 * MIB <= driver_bytes(node, first, second) <= 4 * GIB


@pytest.mark.sim_only
def test_a_slow_daemon_is_waited_for_rather_than_fail_a_request(node):
    first, _ = node.job(env=IN_RUN), node.job(env=IN_RUN)
    used(node)
    node.daemon.signal(signal.SIGSTOP)
    first.send("alloc", 1800 * MIB)
    time.sleep(0.3)
    node.daemon.signal(signal.SIGCONT)
    assert first.read_line().startswith("ok")


@pytest.mark.sim_only
def test_a_restarted_daemon_learns_the_budget_and_its_changed_limit(node):
    first, second = node.job(env=IN_RUN), node.job(env=IN_RUN)
    first.call("alloc", 512 * MIB)
    node.ctl("limit", first.pid, "--memory-limit", "2G")
    before = used(node)
    node.daemon.kill()
    node.start_daemon()

    def check():
        assert [len(found["pids"]) for found in node.query("limit")["limits"]] == [2]
        assert (budget(node)["memory_limit_bytes"], used(node)) == (2 * GIB, before)

    eventually(check)

    def fills_up():
        fill(second)
        assert 2 * GIB - 32 * MIB <= driver_bytes(node, first, second) <= 2 * GIB

    eventually(fills_up)


def test_with_no_daemon_a_process_keeps_to_the_limit_alone_and_says_so(bare_node):
    job = limited(bare_node, "2G")
    assert fill(job) > GIB
    assert job.log.count("keeps to the limit alone") == 1
    bare_node.start_daemon()
    wait_until(lambda: bare_node.query("limit")["limits"], "the job to connect")
    assert 2 * GIB - 64 * MIB <= driver_bytes(bare_node, job) <= 2 * GIB


@pytest.mark.sim_only
def test_without_nvml_the_context_is_estimated(bare_node):
    bare_node.start_daemon(env={"GMD_SIM_FAULTS": "nvml-unavailable"})
    context = 530 * MIB
    assert 2 * GIB - 32 * MIB <= context + fill(limited(bare_node, "2G")) <= 2 * GIB


@pytest.mark.sim_only
def test_inside_its_grant_a_process_asks_nobody(node):
    job = limited(node, "2G", env={"GPUMEM_LOG": "on"})
    used(node)
    job.call("pool_keep", job.call("pool_default", 0), 2**64 - 1)
    job.call("alloc_free", 1, 256 * MIB)
    job.call("free", job.call("alloc", 4 * MIB))
    n_asked = job.log.count("asking for a grant")
    job.call("alloc_free", 100, 256 * MIB)
    job.call("free", job.call("alloc", 4 * MIB))
    assert job.log.count("asking for a grant") == n_asked > 0
