"""Unusual jobs and drivers, as the history gives them back after a restart."""

import os
import shutil
import signal

import pytest
from history_node import HistoryNode, steady

from harness import GIB, MIB, wait_until
from harness.cgroups import Cgroups, pod, slurm

pytestmark = pytest.mark.sim_only


@pytest.fixture
def history(bare_node):
    return HistoryNode(bare_node).start()


@pytest.fixture
def cgroups(bare_node):
    return Cgroups(bare_node)


@pytest.fixture
def cluster(bare_node, cgroups):
    return HistoryNode(bare_node, cgroups.env).start()


def ask_across_restart(history, *question):
    """Returns the answer, which a restart does not change."""
    history.ask()
    before = steady(history.node.query(*question))
    history.restart()
    assert steady(history.node.query(*question)) == before
    return before


def test_a_hostile_program_name_stays_text(history):
    node = history.node
    program = node.folder / '"key":1,\\\n\x1b[J\udcff'
    shutil.copy(node.build.gpujob, program)
    job = node.spawn([program], env={"GPUMEM_RUN": "\x1b[2J'\";--"})
    job.call("use", 0)
    job.finish()

    shown = ask_across_restart(history, "show", job.pid)
    answer = node.query("history")
    for row in (*answer["processes"], *answer["jobs"]):
        assert (row["command"], row["job"]) == (shown["command"], shown["job"])
    assert shown["command"].startswith('"key":1,\\') and len(answer["jobs"]) == 1
    assert not set(node.ctl("history").stdout) & {"\x1b", "\udcff"}


def test_a_figure_that_nvml_never_had_stays_unknown(history):
    node = history.node
    node.fault("nvml-no-process-memory")
    job = node.job(env={"GPUMEM_RUN": "blind"})
    job.call("alloc", 10 * MIB)
    job.finish()

    (gpu,) = ask_across_restart(history, "show", job.pid)["gpus"]
    assert (gpu["peak_driver_bytes"], gpu["breakdown_bytes"]["unexplained"]) == (None, None)
    (row,) = node.query("history")["jobs"]
    assert (row["peak_allocated_bytes"], row["peak_driver_bytes"]) == (10 * MIB, None)


def test_a_killed_process_stays_marked(history):
    node = history.node
    job = node.job(env={"GPUMEM_RUN": "victim"})
    job.call("alloc", 10 * MIB)
    node.query("show", job.pid)
    job.signal(signal.SIGKILL)
    job.wait()

    assert ask_across_restart(history, "leaks", job.pid)["verdict"] == "killed"
    assert node.ctl("history").stdout.count("~10.0 MiB") == 2
    assert history.sql("SELECT exact FROM ended") == [(0,), (0,)]


def test_a_process_that_outlives_a_daemon_has_one_row_with_its_peak_from_before(history):
    node = history.node
    job = node.job()
    job.call("spike", 300 * MIB)
    wait_until(lambda: "300.0 MiB" in node.ctl("ps").stdout)
    node.daemon.kill()
    history.start()
    wait_until(lambda: any(row["complete"] for row in node.rows(job.pid)))
    job.finish()

    assert not ask_across_restart(history, "show", job.pid)["timeline_complete"]
    assert history.peaks() == [300 * MIB]


def test_a_slurm_job_keeps_each_gpus_figures(cluster, cgroups):
    node = cluster.node
    ranks = [cgroups.job(slurm(77), device) for device in (0, 1)]
    for rank, size in zip(ranks, (100 * MIB, 30 * MIB), strict=True):
        rank.call("alloc", size)
    for rank in ranks:
        rank.finish()

    ask_across_restart(cluster, "show", ranks[0].pid)
    (job,) = node.query("history", "--job", 77, "--since", "2h")["jobs"]
    assert (job["job"], job["peak_allocated_bytes"]) == ("slurm:77", 130 * MIB)
    assert sorted(gpu["peak_allocated_bytes"] for gpu in job["gpus"]) == [30 * MIB, 100 * MIB]
    assert node.query("plot", "--job", "slurm:77")["peak"]["bytes"] == 130 * MIB


def test_pods_and_containers_on_one_gpu_count_each_byte_once(cluster, cgroups):
    node = cluster.node
    pods = [f"{digit * 8}-0000-0000-0000-000000000000" for digit in "12"]
    container = "c0ffee" * 10 + "beef"
    paths = [f"/kubepods/pod{uid}/{uid[0] * 64}" for uid in pods] + [f"/docker/{container}"]
    jobs = [cgroups.job(path) for path in paths]
    for i, job in enumerate(jobs, 1):
        job.call("alloc", i * 10 * MIB)
    for job in jobs:
        job.finish()

    ask_across_restart(cluster, "show", jobs[0].pid)
    assert node.query("jobs", "--all")["jobs"] == []
    for i, name in enumerate([*pods, container], 1):
        (job,) = node.query("history", "--job", name)["jobs"]
        (whole,) = node.query("jobs", "--all", "--job", name)["jobs"]
        assert job["peak_allocated_bytes"] == whole["peak_allocated_bytes"] == i * 10 * MIB
        assert node.query("stacks", "--job", name, "--at", "peak")["bytes"] == i * 10 * MIB


def test_a_name_selects_in_the_history_what_it_selected_live(cluster, cgroups):
    node = cluster.node
    uid, inner, outer, digest = "1" * 8 + "-0000" * 3 + "-" + "0" * 12, "a" * 64, "b" * 64, "c" * 64
    places = [
        (slurm(77), "train/secret"),
        (slurm(77, 1), "77"),
        (slurm(78) + f"/docker-{inner}.scope", "a:b"),
        (pod(uid, inner), "train"),
        (pod(uid, digest), ""),
        (f"/docker/{outer}", "train"),
        ("/", "train"),
        ("/", digest),
        ("/", "slurm:77"),
    ]
    jobs = [
        cgroups.job(path, env={"GPUMEM_RUN": run, "RANK": rank})
        for rank, (path, run) in enumerate(places)
    ]
    for i, job in enumerate(jobs, 1):
        job.call("alloc", i * 10 * MIB)
    jobs[0].fails("alloc", 900 * GIB)
    for job in jobs:
        job.finish()
        cluster.ask()
    members = {
        "slurm:77": [0, 1],
        "77": [0, 1],
        "run:77": [1],
        "run:slurm:77": [8],
        "train": [0, 3, 5, 6],
        "run:train": [0, 3, 5, 6],
        "a:b": [2],
        uid: [3, 4],
        inner: [2, 3],
        f"container:{inner[:12]}": [2, 3],
        f"container:{outer}": [5],
        digest: [4, 7],
        f"run:{digest}": [7],
        f"process:{jobs[1].pid}": [1],
        "pod:train": [],
        "train/secret": [],
    }
    live = {}
    for name, expected in members.items():
        rows = node.query("ps", "--all", "--job", name)["processes"]
        assert [row["pid"] for row in rows] == [jobs[i].pid for i in expected], name
        live[name] = [job["job"] for job in node.query("jobs", "--all", "--job", name)["jobs"]]

    cluster.restart()
    for name, expected in members.items():
        past = node.query("history", "--job", name)
        assert [row["pid"] for row in past["processes"]] == [jobs[i].pid for i in expected[::-1]]
        assert [job["job"] for job in past["jobs"]] == live[name][::-1], name
        for user, count in ((os.geteuid(), len(expected)), (60001, 0)):
            own = node.query("history", "--job", name, "--user", user)
            assert (len(own["processes"]), own["jobs"]) == (count, past["jobs"] if count else [])
    assert node.query("stacks", "--job", "run:77", "--at", "peak")["bytes"] == 20 * MIB
    assert node.query("show", jobs[3].pid, "--job", "train")["job"] == f"pod:{uid}"
    for name in ("train", inner, f"pod:{uid}", f"process:{jobs[3].pid}"):
        assert node.query("show", "--job", name, "--rank", 3)["pid"] == jobs[3].pid
    assert node.query("plot", "--job", inner)["peak"]["bytes"] == 70 * MIB
    assert [oom["pid"] for oom in node.query("ooms", "--job", "train")["ooms"]] == [jobs[0].pid]
    newest = node.query("history", "--job", "train", "--top", 2)
    assert [row["pid"] for row in newest["processes"]] == [jobs[6].pid, jobs[5].pid]
    assert newest["more_processes"] and newest["more_jobs"]


def test_a_process_stays_on_its_mig_device(bare_node):
    bare_node.env |= {"GMD_SIM_GPUS": "4", "GMD_SIM_MIG": "122"}
    history = HistoryNode(bare_node).start()
    job = bare_node.job(2)
    job.call("alloc", 10 * MIB)
    bare_node.query("show", job.pid)
    job.finish()

    assert ask_across_restart(history, "show", job.pid)["gpus"][0]["mig"]["index"] == 1
    assert bare_node.query("stacks", "--gpu", "0:1", "--at", "peak")["bytes"] == 10 * MIB


def test_counters_keep_their_totals_and_newest_launches(history):
    node = history.node
    job = node.job(env={"GPUMEM_METRICS": "warps_launched,l2_hit_rate"})
    job.call("launch", 1100, 0, 1, 64)
    job.finish()

    (kernel,) = ask_across_restart(history, "kernels", job.pid)["kernels"]
    assert (kernel["n_measured"], kernel["metrics"]["warps_launched"]) == (1100, 2200)
    answer = node.query("kernels", job.pid, "--per-launch")
    assert [launch["launch"] for launch in answer["launches"]] == list(range(76, 1100))
    assert (answer["n_launches_omitted"], answer["counters"]["complete"]) == (76, True)
