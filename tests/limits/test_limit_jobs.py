"""Budgets of Slurm jobs, pods and containers, and what HAMi's variables mean in them."""

import os

import pytest
from limited import RUN, budget, budgets, refused, total

from harness import GIB, MIB, wait_until
from harness.cgroups import Cgroups, pod, slurm

pytestmark = pytest.mark.sim_only

CARD = 81559 * MIB
POD = "0b5c1f6e-1111-2222-3333-444455556666"
HAMI = {"CUDA_DEVICE_MEMORY_LIMIT": "4g"}
SLURM_JOBS = [
    slurm(7),
    "/system.slice/node1_slurmstepd.scope/job_8/step_0/user/task_0",
    "/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0",
    "4:freezer:/slurm_node1/uid_0/job_9/step_0\n0::/system.slice/slurmd.service\n",
]


def docker(digit):
    return f"/system.slice/docker-{digit * 64}.scope"


def start(node, config=""):
    cgroups = Cgroups(node)
    node.start_daemon(config=config + "\nnvml_interval = 50ms\n", env=cgroups.env)
    return cgroups


@pytest.mark.parametrize(
    "places",
    [(slurm(7), slurm(7, 1)), (pod(POD, "a" * 64), pod(POD, "b" * 64)), (docker("c"),) * 2],
    ids=["slurm", "pod", "container"],
)
def test_a_users_default_is_one_budget_for_the_job_that_jobs_names(bare_node, places):
    cgroups = start(bare_node, f"user_limit = {os.getuid()} memory=30G")
    first, second = cgroups.job(places[0]), cgroups.job(places[1], env=RUN)
    first.call("alloc", 25 * GIB)
    assert refused(second, "alloc", 25 * GIB)
    (job,) = bare_node.query("jobs")["jobs"]
    assert (budget(bare_node)["job"], budget(bare_node)["set_by"]) == (job["job"], "config")
    cgroups.job(slurm(8)).call("alloc", 25 * GIB)


def test_a_default_for_slurm_needs_no_pattern(bare_node):
    cgroups = start(bare_node, "job_limit = slurm memory=4G\nuser_limit = * memory=9G")
    assert [total(cgroups.job(place)) for place in SLURM_JOBS] == [4 * GIB] * len(SLURM_JOBS)
    assert len(budgets(bare_node)) == len(SLURM_JOBS)
    assert total(cgroups.job(docker("a"))) == 9 * GIB


def test_a_change_to_a_job_holds_for_its_steps_together(bare_node):
    cgroups = start(bare_node)
    first, _ = cgroups.job(slurm(7)), cgroups.job(slurm(7))
    assert len(budget(bare_node, "--job", "7", "--memory-limit", "8G")["pids"]) == 2
    assert budget(bare_node, first.pid, "--memory-limit", "6G")["job"] == "slurm:7"
    first.call("alloc", 3 * GIB)
    assert refused(cgroups.job(slurm(7, 1)), "alloc", 3 * GIB)
    assert total(cgroups.job(slurm(8))) == CARD


def test_a_container_inside_a_pod_does_not_stand_for_the_pod(bare_node):
    cgroups = start(bare_node)
    jobs = [cgroups.job(pod(POD, digit * 64)) for digit in "abb"]
    assert budget(bare_node, "--job", "a" * 12, "--memory-limit", "2G")["pids"] == [jobs[0].pid]
    refusal = bare_node.ctl("limit", "--job", "b" * 12, "--memory-limit", "2G", check=False)
    assert (refusal.returncode, "separate budgets" in refusal.stderr) == (1, True)


def test_a_change_goes_to_the_budget_that_the_limit_comes_from(bare_node):
    cgroups = start(bare_node, "user_limit = * memory=30G")
    job = cgroups.job(slurm(7), env=HAMI)
    for selector, gib in (([job.pid], 3), (["--job", "slurm:7"], 2)):
        found = budgets(bare_node, *selector, "--memory-limit", f"{gib}G")
        limits = {one["job"].split(":")[0]: one["memory_limit_bytes"] for one in found}
        assert limits == {"slurm": 30 * GIB, "shared": gib * GIB}


def test_a_name_that_two_jobs_have_changes_neither(bare_node):
    cgroups = start(bare_node)
    jobs = [cgroups.job(place + docker("a")) for place in ("/user.slice/user@5.service", "")]
    refusal = bare_node.ctl("limit", "--job", "a" * 12, "--memory-limit", "2G", check=False)
    assert (refusal.returncode, "several jobs are named" in refusal.stderr) == (1, True)
    assert budgets(bare_node, "--job", "a" * 12) == []
    assert budget(bare_node, jobs[1].pid, "--memory-limit", "2G")["pids"] == [jobs[1].pid]


def test_a_change_by_name_shows_the_lower_limit_that_still_holds(bare_node):
    cgroups = start(bare_node, "job_limit = slurm memory=4G")
    job, _ = cgroups.job(slurm(7), env=RUN), cgroups.job(slurm(8))
    found = budgets(bare_node, "--job", "run:team", "--memory-limit", "9G")
    limits = {one["job"]: one["memory_limit_bytes"] for one in found}
    assert limits == {"run:team": 9 * GIB, "slurm:7": total(job)}


def test_a_change_with_a_forgotten_unit_does_not_starve_the_job(node):
    job = node.job()
    refusal = node.ctl("limit", job.pid, "--memory-limit", "20", check=False)
    assert (refusal.returncode != 0, "no unit is bytes" in refusal.stderr) == (True, True)
    assert total(job) == CARD


def test_a_job_with_an_untraced_process_is_not_said_to_be_held(bare_node):
    cgroups = start(bare_node, "job_limit = slurm memory=4G")
    cgroups.job(slurm(7))
    cgroups.job(slurm(8), traced=False)
    wait_until(lambda: len(bare_node.query("ps")["processes"]) == 2, "NVML to list it")
    assert budget(bare_node)["enforced"]
    cgroups.job(slurm(7), traced=False)
    wait_until(lambda: not budget(bare_node)["enforced"], "NVML to list it")
    assert budget(bare_node)["memory_unenforced_reason"] == "a process is not traced"


def test_doctor_names_a_rule_that_matches_nothing(bare_node):
    rules = "cgroup_limit = /no/slurmstepd.scope/job_* memory=9G\ncgroup_limit = /lab/* memory=9G"
    start(bare_node, rules + "\njob_limit = pod sm=5").job("/lab/a")
    found = [c for c in bare_node.query("doctor")["checks"] if c["name"] == "settings"]
    assert [check["result"] for check in found] == ["warning", "ok", "skipped"]
    assert "/no/slurmstepd.scope/job_*' on line 1 matches nothing" in found[0]["message"]


def test_hamis_limit_is_shared_with_no_cache_named(node):
    first, second = node.job(env=HAMI), node.job(env=HAMI | RUN)
    first.call("alloc", 2 * GIB)
    assert refused(second, "alloc", 2 * GIB)
    assert total(node.job()) == CARD


def test_hamis_default_cache_joins_no_two_containers_or_slurm_jobs(bare_node):
    cgroups = start(bare_node)
    for place in (slurm(7), slurm(8), pod(POD, "a" * 64), pod(POD, "b" * 64)):
        cgroups.job(place, env=HAMI).call("alloc", 2 * GIB)
        assert refused(cgroups.job(place, env=HAMI), "alloc", 2 * GIB)


@pytest.mark.needs_root
def test_the_users_of_a_container_share_hamis_limit_but_those_of_a_host_do_not(bare_node):
    alice = {"user": 60001, "group": 60001, "extra_groups": []}
    if bare_node.run(["test", "-x", bare_node.build.gpumemctl], **alice).returncode != 0:
        pytest.skip("other users cannot read the build tree")
    cgroups = start(bare_node)
    for place in (docker("a"), "/user.slice"):
        cgroups.job(place, env=HAMI).call("alloc", 2 * GIB)
    assert refused(cgroups.job(docker("a"), env=HAMI, **alice), "alloc", 2 * GIB)
    cgroups.job("/user.slice", env=HAMI, **alice).call("alloc", 2 * GIB)
    change = ["limit", "--job", "a" * 12, "--memory-limit", "1G"]
    assert "root and the admin group" in bare_node.ctl(*change, check=False, **alice).stderr


def test_hamis_limit_for_one_gpu_replaces_the_general_one_and_stays_with_that_gpu(node):
    env = {"CUDA_DEVICE_MEMORY_LIMIT": "2g", "CUDA_DEVICE_MEMORY_LIMIT_1": "8g"}
    ranks = [node.job(env=env | {"CUDA_VISIBLE_DEVICES": str(n)}) for n in range(2)]
    whole = node.job(1, env=env)
    assert [total(job) for job in (*ranks, whole)] == [2 * GIB, 8 * GIB, 8 * GIB]
    ranks[1].call("alloc", 6 * GIB)
    assert refused(ranks[0], "alloc", 2 * GIB)
    assert refused(whole, "alloc", 2 * GIB)
