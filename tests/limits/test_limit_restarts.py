"""Changed limits across restarts of the daemon, and defaults that a reload changes."""

import pytest
from limited import RUN, budget, budgets, limited, refused, says, total

from harness import GIB, MIB, wait_until
from harness.cgroups import Cgroups, slurm

pytestmark = pytest.mark.sim_only

CARD = 81559 * MIB


@pytest.mark.parametrize("ending", ["stop", "kill"])
@pytest.mark.parametrize("has_state", [True, False], ids=["state-dir", "socket"])
def test_a_change_holds_for_processes_that_start_after_a_restart(bare_node, ending, has_state):
    node, cgroups = bare_node, Cgroups(bare_node)
    arguments = ["--state-dir", node.folder / "kept"] if has_state else []
    file = node.folder / ("kept/limits" if has_state else "socket.limits")
    options = {"config": "cgroup_limit = /lab/* memory=9G\n", "env": cgroups.env}
    kinds = {
        "run": ("/a", RUN | {"GPUMEM_MEMORY_LIMIT": "9G"}),
        "shared": ("/a", {"CUDA_DEVICE_MEMORY_LIMIT": "9g"}),
        "slurm": (slurm(7), {}),
        "cgroup": ("/lab/x", {}),
    }

    node.start_daemon(*arguments, **options)
    for gib, (kind, (place, env)) in enumerate(kinds.items(), 2):
        job = cgroups.job(place, env=env)
        selector = ["--job", "cgroup:/lab/x"] if kind == "cgroup" else [job.pid]
        node.ctl("limit", *selector, "--memory-limit", f"{gib}G")
        job.finish()
    if ending == "kill":
        wait_until(lambda: b"cgroup:/lab/x" in file.read_bytes(), "the write")
    getattr(node.daemon, ending)()

    node.start_daemon(*arguments, **options)
    assert [total(cgroups.job(p, env=env)) // GIB for p, env in kinds.values()] == [2, 3, 4, 5]
    assert {found["set_by"] for found in budgets(node)} == {"command"}
    assert total(cgroups.job(slurm(8))) == CARD


def test_a_limit_that_was_raised_above_the_default_stays_until_its_process_ends(bare_node):
    node, file = bare_node, bare_node.folder / "socket.limits"
    config = f"user_limit = * memory=2G\nadmin_group = {node.folder.stat().st_gid}\n"
    node.start_daemon(config=config)
    job = node.job()
    node.ctl("limit", job.pid, "--memory-limit", "8G")
    node.daemon.stop()
    node.start_daemon(config=config)
    wait_until(lambda: budgets(node), "the job to connect")
    assert budget(node)["memory_limit_bytes"] == 8 * GIB
    job.call("alloc", 6 * GIB)
    job.finish()
    wait_until(lambda: not file.exists(), "the file to go")


@pytest.mark.parametrize("fault", ["damaged", "only this user", "another boot"])
def test_a_file_that_cannot_be_trusted_is_not_used(node, fault):
    file = node.folder / "socket.limits"
    job = limited(node, "4G", env=RUN)
    node.ctl("limit", job.pid, "--memory-limit", "2G")
    job.finish()
    node.daemon.stop()
    content = file.read_bytes()
    if fault == "only this user":
        file.chmod(0o666)
    else:
        file.write_bytes(content[:-3] if fault == "damaged" else content[:2] + b"z" + content[3:])
    node.start_daemon()
    assert total(limited(node, "4G", env=RUN)) == 4 * GIB
    assert fault == "another boot" or fault in node.daemon.log


@pytest.mark.needs_root
@pytest.mark.hooks("direct")
@pytest.mark.parametrize("case", ["between steps", "restart", "owners", "two owners"])
def test_many_ended_jobs_do_not_push_out_the_change_of_a_long_one(bare_node, case):
    node, cgroups = bare_node, Cgroups(bare_node)
    file = node.folder / "socket.limits"
    who = {"user": 60001, "group": 60001, "extra_groups": []} if "owners" in case else {}
    first = {**who, "user": 60002} if case == "two owners" else {}
    if node.run(["test", "-x", node.build.gpumemctl], **who).returncode != 0:
        pytest.skip("other users cannot read the build tree")

    def change(job, **user):
        node.ctl("limit", job.pid, "--memory-limit", "2G", **user)
        job.finish()

    def take_saved(job, **user):
        change(job, **user)
        node.daemon.stop()
        content = file.read_bytes()
        file.unlink()
        return content

    node.start_daemon(env=cgroups.env)
    long = take_saved(cgroups.job(slurm(7), **first), **first)
    node.start_daemon(env=cgroups.env)
    short = take_saved(node.job(env={"GPUMEM_RUN": "short-0000"}, **who), **who)
    n_short = 1024 if who else 1023
    file.write_bytes(long + b"".join(short.replace(b"-0000", b"-%04d" % n) for n in range(n_short)))
    file.chmod(0o600)

    node.start_daemon(env=cgroups.env)
    step = cgroups.job(slurm(8 if who else 7))
    change(node.job(env=RUN, **who), **who)
    if case == "restart":
        node.daemon.stop()
    step.finish()
    if case == "restart":
        node.start_daemon(env=cgroups.env)
    wait_until(lambda: b"short-0000" not in file.read_bytes(), "the oldest to go")
    assert total(cgroups.job(slurm(7), **first)) == 2 * GIB


def test_a_write_that_fails_is_logged_and_tried_again(node):
    file = node.folder / "socket.limits"
    file.mkdir()
    node.ctl("limit", node.job().pid, "--memory-limit", "2G")
    says(node.daemon, "cannot save the changed limits")
    file.rmdir()
    wait_until(file.is_file, "the second write")


def test_new_defaults_reach_running_jobs(bare_node):
    node, cgroups = bare_node, Cgroups(bare_node)
    node.start_daemon(env=cgroups.env)
    first, second, other = cgroups.job(slurm(7)), cgroups.job(slurm(7)), cgroups.job("/lab/x")
    first.call("alloc", 2 * GIB)

    node.reload("job_limit = slurm memory=4G\ncgroup_limit = /lab/* memory=3G\n")
    assert {found["job"] for found in budgets(node)} == {"slurm:7", "cgroup:/lab/x"}
    assert refused(second, "alloc", 2 * GIB)
    assert total(other) == 3 * GIB

    node.reload("user_limit = * memory=9G\n")
    assert {found["job"] for found in budgets(node)} == {"slurm:7", f"process:{other.pid}"}
    second.call("alloc", 2 * GIB)
    assert total(other) == 9 * GIB

    node.reload("")
    assert budgets(node) == []
    wait_until(lambda: total(first) == CARD, "the limit to go")
    first.call("alloc", 20 * GIB)
