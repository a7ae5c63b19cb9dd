"""The Slurm hooks under a real one-node Slurm, with a job's owner who is not root."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest
from deploy_sandbox import DEPLOY, FREEZER, GPUJOB, HOST, NOBODY, PREFIX, require

from harness import wait_until
from harness.polling import TIMEOUT

pytestmark = [pytest.mark.sim_only, pytest.mark.needs_root]

HOSTS_FREEZER = Path("/sys/fs/cgroup/freezer")
CONFIGURATION = f"""
ClusterName=test
SlurmctldHost={HOST}(127.0.0.1)
SlurmUser=root
AuthInfo=socket=/run/munge/socket
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
SlurmctldPidFile=/run/slurm/slurmctld.pid
SlurmdPidFile=/run/slurm/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/cgroup
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
TaskProlog={DEPLOY}/slurm/task-prolog
Epilog={DEPLOY}/slurm/epilog
NodeName={HOST} NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes={HOST} Default=YES
"""


@pytest.fixture
def cgroup():
    """An empty cgroup below our own, which Slurm takes for the root."""
    require("slurmctld", "slurmd", "srun", "munged", "mungekey")
    if not os.access(HOSTS_FREEZER / "tasks", os.W_OK):
        pytest.skip("needs a writable cgroup v1 freezer; with v2 alone Slurm needs systemd")
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    (own,) = (line.split(":/", 1)[1] for line in lines if ":freezer:" in line)
    try:
        top = Path(tempfile.mkdtemp(prefix="gmd-", dir=HOSTS_FREEZER / own))
    except OSError as error:
        pytest.skip(f"needs a cgroup of its own: {error}")
    top.chmod(0o755)
    yield top

    def remove():
        for folder, _, _ in os.walk(top, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        return not top.exists()

    wait_until(remove, "the removal of the test's cgroups")


class Cluster:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.work = sandbox.users_folder("work")
        for folder in ("slurm/state", "slurm/spool", "munge"):
            (sandbox.root / "run" / folder).mkdir(parents=True)
        (sandbox.root / "run/slurm/slurm.conf").write_text(CONFIGURATION)
        (sandbox.root / "run/slurm/cgroup.conf").write_text(
            f"CgroupPlugin=cgroup/v1\nCgroupMountpoint={Path(FREEZER).parent}\n"
        )
        sandbox.node.env["SLURM_CONF"] = "/run/slurm/slurm.conf"

        sandbox.run(["mungekey", "--create", "--keyfile", "/run/munge/key"])
        files = [f"--{name}-file=/run/munge/{name}" for name in ("key", "pid", "seed")]
        sandbox.spawn(["munged", "--foreground", "--socket=/run/munge/socket", *files])
        wait_until((sandbox.root / "run/munge/socket").exists, "munged")
        sandbox.spawn(["slurmctld", "-D"])
        sandbox.spawn(["slurmd", "-D"])
        self.wait_until_idle()

    def wait_until_idle(self):
        """It is not idle during an epilog, nor after one has failed."""
        state = ["sinfo", "--noheader", "--format=%T"]
        wait_until(lambda: self.sandbox.run(state, check=False).stdout == "idle\n", "an idle node")

    def srun(self, *argv, **options):
        """Returns the output, and the summaries that the job left."""
        before = set(self.work.iterdir())
        argv = ["env", "-C", self.work, "srun", *argv]
        output = self.sandbox.run(argv, NOBODY, timeout=2 * TIMEOUT, **options).stdout
        self.wait_until_idle()
        return output, sorted(set(self.work.iterdir()) - before)


@pytest.fixture
def cluster(sandbox):
    return Cluster(sandbox)


def test_the_sandbox_shows_slurm_no_process_or_cgroup_of_the_host(sandbox, cgroup):
    for kind in ("pid", "mnt", "net", "ipc", "uts"):
        link = f"/proc/self/ns/{kind}"
        assert sandbox.run(["readlink", link]).stdout.strip() != os.readlink(link)
    assert list((sandbox.root / "sys/fs/cgroup").iterdir()) == []
    assert (sandbox.root / FREEZER.lstrip("/")).samefile(cgroup)
    assert (cgroup / "tasks").read_text() == ""


def test_a_batch_job_is_attached_and_its_owner_gets_the_true_peak(cluster, sandbox):
    sandbox.start_daemon("--state-dir", "/run/state")
    script = cluster.work / "job.sh"
    # Two steps in turn: the job's peak is the larger one's, and not their sum.
    script.write_text(
        f"#!/bin/sh\nsrun {GPUJOB} 'use 0' 'alloc 300M'\n{GPUJOB} 'use 0' 'alloc 100M'\n"
    )
    submit = ["sbatch", "--parsable", f"--chdir={cluster.work}", script]
    job = sandbox.run(submit, NOBODY).stdout.strip()

    summary = cluster.work / f"gpumem-{job}-{HOST}.txt"
    wait_until(summary.exists, "the summary", 2 * TIMEOUT)
    print(summary.read_text())
    assert summary.stat().st_uid == NOBODY
    assert " 300.0 MiB" in summary.read_text()
    assert "400.0" not in summary.read_text() and "~" not in summary.read_text()
    assert sandbox.peaks() == [100 << 20, 300 << 20]
    cluster.wait_until_idle()


def test_the_summary_reaches_back_past_a_restart_of_the_daemon(cluster, sandbox):
    daemon = sandbox.start_daemon("--state-dir", "/run/state")
    script = f"{GPUJOB} 'use 0' 'alloc 300M' >/dev/null; read -r _; {GPUJOB} 'use 0' 'alloc 100M'"
    job = sandbox.spawn(["env", "-C", cluster.work, "srun", "sh", "-c", script], NOBODY)
    wait_until(lambda: sandbox.query("history")["jobs"], "the first step's row", 2 * TIMEOUT)
    daemon.close()
    sandbox.start_daemon("--state-dir", "/run/state")
    job.send()
    assert job.finish() == 0

    cluster.wait_until_idle()
    (summary,) = cluster.work.iterdir()
    print(summary.read_text())
    job_rows = [line for line in summary.read_text().splitlines() if line.startswith("slurm:")]
    assert any(" 300.0 MiB" in line for line in job_rows)


def test_users_keep_their_own_tool_and_may_opt_out(cluster, sandbox):
    sandbox.start_daemon()
    report = 'echo "${CUDA_INJECTION64_PATH-unset} ${GPUMEM_KERNELS-unset}"'
    job = ["sh", "-c", f"{GPUJOB} 'use 0' 'alloc 2M' >/dev/null; {report}"]

    assert cluster.srun(*job, env={"CUDA_INJECTION64_PATH": "/x.so"}) == ("/x.so unset\n", [])
    assert cluster.srun(*job, env={"GPUMEM_DISABLE": "1"}) == ("unset unset\n", [])
    assert cluster.srun("sh", "-c", report) == (f"{PREFIX}/lib/libgpumem.so unset\n", [])
    sandbox.switch_off()
    assert cluster.srun(*job) == ("unset unset\n", [])
    assert sandbox.peaks() == []


def test_with_no_daemon_jobs_run_and_the_node_stays_up(cluster):
    output, summaries = cluster.srun(GPUJOB, "use 0", "alloc 2M")
    assert (output.count("ok"), summaries) == (2, [])
