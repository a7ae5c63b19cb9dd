"""Setting a limit: flags, variables, the daemon's defaults, and `gpumemctl limit`."""

import os
import shutil

import pytest
from limited import RUN, budget, budgets, limited, refused, says, total

from harness import GIB, MIB

pytestmark = pytest.mark.sim_only

CARD = 81559 * MIB
ALICE = {"user": 60001, "group": 60001, "extra_groups": []}
BOB = {"user": 60002, "group": 60002, "extra_groups": []}
ADMIN = {"user": 60003, "group": 60003, "extra_groups": [60100]}
SIZES = {"4Gi": 4096, "4GB": 4096, "4g ": 4096, "0.5G": 512, "1.5G": 1536, "08G": 8192}


@pytest.mark.parametrize(("text", "mib"), SIZES.items())
def test_every_spelling_is_exact_in_flag_and_variables(node, text, mib):
    exported = node.query("env", "--memory-limit", text)["environment"]
    assert exported["GPUMEM_MEMORY_LIMIT"] == str(mib * MIB)
    for name in ("GPUMEM_MEMORY_LIMIT", "CUDA_DEVICE_MEMORY_LIMIT_0"):
        assert total(node.job(env={name: text})) == mib * MIB


@pytest.mark.parametrize("text", ["-1", "4x", "1e99g"])
def test_a_bad_flag_is_wrong_usage(node, text):
    for command in (["run", "true"], ["env"], ["limit"]):
        for flag in ("--memory-limit", "--sm-limit"):
            result = node.ctl(flag, text, *command, check=False)
            assert result.returncode == 2
            assert flag in result.stderr
            assert f"'{text}'" in result.stderr


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("GPUMEM_MEMORY_LIMIT", "-1"),
        ("CUDA_DEVICE_MEMORY_LIMIT", "4x"),
        ("CUDA_DEVICE_MEMORY_LIMIT_1", "1e99g"),
        ("GPUMEM_SM_LIMIT", "101"),
    ],
)
def test_a_bad_variable_is_refused_by_name_and_never_means_no_limit(node, name, text):
    for command in (["run", "true"], ["env"]):
        result = node.ctl(*command, env={name: text}, check=False)
        assert (result.returncode, result.stdout) == (2, "")
        assert f"{name} needs" in result.stderr
    job = node.job(env={name: text})
    for command in ("alloc", "alloc_async", "alloc_managed", "vmm_create"):
        assert refused(job, command, 2 * MIB)
    assert f"{name} needs" in job.log
    assert f"'{text}'" in job.log
    assert {oom["cause"] for oom in node.query("ooms")["ooms"]} == {"limit"}


def test_hamis_numbers_are_the_containers_and_the_lowest_limit_wins(node):
    env = {
        "CUDA_VISIBLE_DEVICES": "2,0,1",
        "GPUMEM_MEMORY_LIMIT": "3G",
        "CUDA_DEVICE_MEMORY_LIMIT": "0",
        "CUDA_DEVICE_MEMORY_LIMIT_0": "8192m",
        "CUDA_DEVICE_MEMORY_LIMIT_1": "2048m",
        "CUDA_DEVICE_SM_LIMIT_1": "30",
    }
    job = node.job(2, env=env)
    assert [job.call("total_memory", n) for n in range(3)] == [3 * GIB, 3 * GIB, 2 * GIB]
    (gpu,) = budgets(node)[1]["gpus"]
    assert gpu["uuid"] == job.uuid(2)
    assert (gpu["memory_limit_bytes"], gpu["sm_limit_percent"]) == (2 * GIB, 30)


def test_hamis_variables_are_left_to_its_library(node):
    stand_in = node.folder / "libvgpu.so"
    shutil.copy(node.build.sim / "libnvidia-ml.so.1", stand_in)
    env = {"CUDA_DEVICE_MEMORY_LIMIT": "1G", "GPUMEM_MEMORY_LIMIT": "2G", "LD_PRELOAD": stand_in}
    env["ASAN_OPTIONS"] = node.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0"
    assert total(node.job(env=env)) == 2 * GIB


def test_run_cannot_shed_the_limit_that_it_was_started_under(node):
    argv = ["--sm-limit", "50%", "--", "printenv", "GPUMEM_MEMORY_LIMIT", "GPUMEM_SM_LIMIT"]
    for flag, expected in (("8G", 2 * GIB), ("none", 2 * GIB), ("1G", GIB)):
        result = node.ctl("run", "--memory-limit", flag, *argv, env={"GPUMEM_MEMORY_LIMIT": "2G"})
        assert result.stdout.split() == [str(expected), "50"]


def test_with_no_limit_nothing_shows(node):
    job = node.job(env={"CUDA_DEVICE_MEMORY_LIMIT": "0", "GPU_CORE_UTILIZATION_POLICY": "odd"})
    job.call("alloc", 70 * GIB)
    assert (total(job), job.log) == (CARD, "")
    assert node.query("limit")["limits"] == []
    assert node.ctl("limit").stdout == "No running job has a limit.\n"
    assert not any("LIMIT" in name for name in node.query("env")["environment"])


def test_a_running_job_gets_a_limit_and_loses_it_again(node):
    job, other = node.job(env=RUN), node.job(env=RUN)
    first, second = job.call("alloc", 2 * GIB), job.call("alloc", GIB)
    changed = budget(node, "--job", "run:team", "--memory-limit", "3G", "--sm-limit", "40")
    assert (changed["job"], changed["set_by"]) == ("run:team", "command")
    assert (changed["sm_limit_percent"], changed["gpus"][0]["over"]) == (40, True)
    assert refused(other, "alloc", MIB)
    job.call("free", second)
    assert refused(job, "alloc", GIB)
    job.call("free", first)
    other.call("alloc", GIB)
    assert budget(node, job.pid, "--memory-limit", "none")["sm_limit_percent"] == 40
    job.call("alloc", 10 * GIB)
    assert total(other) == CARD
    says(node.daemon, "changed the limits of run:team")


def test_a_change_outlasts_the_process_that_was_running(node):
    job = limited(node, "4G", env=RUN)
    node.ctl("limit", "--memory-limit", "2G")
    assert job.finish() == 0
    assert node.query("limit")["limits"] == []
    assert total(limited(node, "4G", env=RUN)) == 2 * GIB


def test_a_change_says_what_it_could_not_find(node):
    jobs = [node.job(), node.job()]
    for words, cause in (([], str(jobs[0].pid)), ([1], "PID 1"), (["--job", "x"], "named x")):
        result = node.ctl("limit", *words, "--memory-limit", "1G", check=False)
        assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
    assert node.query("limit")["limits"] == []


def test_a_default_can_be_lowered_but_not_raised(bare_node):
    rules = f"user_limit = {os.getuid()} memory=2G sm=50\nuser_limit = * memory=1G\n"
    bare_node.start_daemon(config=rules)
    plain = bare_node.job()
    assert refused(plain, "alloc", 2 * GIB)
    assert budget(bare_node)["set_by"] == "config"
    assert budget(bare_node)["sm_limit_percent"] == 50
    assert [total(limited(bare_node, text)) for text in ("8G", "0", "1G")] == [2 * GIB] * 2 + [GIB]


def test_a_default_shows_in_the_very_first_query(bare_node):
    bare_node.start_daemon(config="user_limit = * memory=2G\n")
    result = bare_node.run([bare_node.build.gpujob, "init", "total_memory 0"], traced=True)
    assert result.stdout.split()[-1] == str(2 * GIB)


def test_the_processes_of_a_cgroup_share_its_default(bare_node):
    bare_node.start_daemon(config="cgroup_limit = /no/such memory=1G\ncgroup_limit = / memory=3G\n")
    first, second = bare_node.job(), limited(bare_node, "8G")
    first.call("alloc", 1500 * MIB)
    assert refused(second, "alloc", GIB)
    found = budgets(bare_node, "--job", "cgroup:/", "--memory-limit", "4G")
    members = {one["job"]: len(one["pids"]) for one in found}
    assert members == {"cgroup:/": 2, f"process:{second.pid}": 1}
    second.call("alloc", GIB)


@pytest.mark.needs_root
def test_the_owner_may_lower_and_only_admins_may_raise(bare_node):
    node = bare_node
    if node.run(["test", "-x", node.build.gpumemctl], **ALICE).returncode != 0:
        pytest.skip("other users cannot read the build tree")
    node.start_daemon(config="admin_group = 60100\ncgroup_limit = / memory=40G\n")
    job = limited(node, "4G", env={"GPUMEM_SM_LIMIT": "50"}, **ALICE)

    def change(who, *words):
        result = node.ctl("limit", *words, check=False, **who)
        assert result.returncode == 0 or "root and the admin group" in result.stderr
        return result.returncode

    assert change(ALICE, job.pid, "--memory-limit", "2G") == 0
    for words in (["--memory-limit", "3G"], ["--memory-limit", "0"], ["--sm-limit", "100"]):
        assert change(ALICE, job.pid, *words) == 1
    assert change(ALICE, "--job", "cgroup:/", "--memory-limit", "1G") == 1
    assert change(BOB, job.pid, "--memory-limit", "1G") == 1
    assert total(job) == 2 * GIB
    assert change(ADMIN, job.pid, "--memory-limit", "8G") == 0
    job.call("alloc", 6 * GIB)
