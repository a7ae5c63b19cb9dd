"""With libgpumem-nvml.so preloaded, NVML shows the job's limit and use."""

import signal
import sys

import pytest

from harness import MIB, wait_until
from harness.cgroups import Cgroups, slurm

LIMIT = 2048 * MIB
SHARED = {"CUDA_DEVICE_MEMORY_LIMIT": "2g", "CUDA_DEVICE_MEMORY_SHARED_CACHE": "/job"}


@pytest.fixture
def preload(build):
    if build.sanitizers:
        pytest.skip("a sanitizer's runtime has to be the first library")
    return {"LD_PRELOAD": build.root / "lib/libgpumem-nvml.so"}


def read_all(node, uuid, env):
    result = node.run([node.build.testbin / "nvml_reader", uuid], env=env)
    assert result.returncode == 0, result.stderr
    return [tuple(map(int, line.split())) for line in result.stdout.splitlines()]


def shows(node, uuid, env, total, least_used, most_used):
    return all(
        seen_total == total and least_used <= used <= most_used and free == total - used
        for seen_total, used, free in read_all(node, uuid, env)
    )


def totals(node, uuid, env):
    return {total for total, _, _ in read_all(node, uuid, env)}


def test_it_shows_the_limit_and_the_use_of_the_job_alone(node, preload):
    job, other = node.job(env=SHARED), node.job()
    other.call("alloc", 1024 * MIB)
    job.call("alloc", 512 * MIB)
    env = preload | SHARED
    wait_until(lambda: shows(node, job.uuid(), env, LIMIT, 900 * MIB, 1200 * MIB), "the use")


def test_it_follows_a_change_of_the_limit(node, preload):
    job = node.job(env=SHARED)
    wait_until(lambda: node.rows(job.pid), "the job")
    node.ctl("limit", job.pid, "--memory-limit", "1536M")
    assert totals(node, job.uuid(), preload | SHARED) == {1536 * MIB}


@pytest.mark.parametrize(
    "env",
    [{}, {"GPUMEM_MEMORY_LIMIT": "9999G"}, {"GPUMEM_MEMORY_LIMIT": "1G", "GPUMEM_DISABLE": "1"}],
    ids=["no-limit", "above-the-card", "disabled"],
)
def test_it_shows_the_whole_card_otherwise(node, preload, env):
    uuid = node.job(traced=False).uuid()
    assert totals(node, uuid, preload | env) == totals(node, uuid, {})


@pytest.mark.sim_only
def test_a_limit_for_one_ordinal_follows_the_visible_devices(bare_node, preload):
    job = bare_node.job(traced=False)
    first, second = job.uuid(0), job.uuid(1)
    env = preload | {"GPUMEM_MEMORY_LIMIT_1": "2g"}
    for visible in (f"{second},{first[:12]}", "0,1"):  # The simulator's NVML lists it second.
        env["CUDA_VISIBLE_DEVICES"] = visible
        assert totals(bare_node, first, env) == {LIMIT}
        assert min(totals(bare_node, second, env)) > LIMIT


@pytest.mark.sim_only
def test_each_gpu_shows_hamis_limit_as_the_injector_has_it(bare_node, preload):
    node = bare_node
    uuids = [node.job(traced=False).uuid(n) for n in range(2)]
    env = {"CUDA_DEVICE_MEMORY_LIMIT": "2g", "CUDA_DEVICE_MEMORY_LIMIT_1": "8g"}
    env |= {"NVIDIA_VISIBLE_DEVICES": ",".join(uuids[::-1]), "CUDA_VISIBLE_DEVICES": uuids[0]}

    def seen():
        return [totals(node, uuid, preload | env) for uuid in uuids]

    assert seen() == [{4 * LIMIT}, {LIMIT}]
    node.start_daemon()
    assert seen() == [{4 * LIMIT}, {LIMIT}]
    assert node.job(env=env).call("mem_info")[1] == 4 * LIMIT
    assert seen() == [{4 * LIMIT}, {LIMIT}]


@pytest.mark.sim_only
def test_it_shows_the_budget_of_its_slurm_job_and_a_lower_limit_of_its_own(bare_node, preload):
    node, cgroups = bare_node, Cgroups(bare_node)
    node.start_daemon(config="user_limit = * memory=2G\n", env=cgroups.env)
    job = cgroups.job(slurm(7))
    job.call("alloc", 512 * MIB)
    node.ctl("limit")

    def read(**env):
        reader = node.build.testbin / "nvml_reader"
        argv = ["sh", "-c", 'read go; exec "$0" "$1"', reader, job.uuid()]
        task = node.spawn(argv, traced=False, env=preload | env)
        cgroups.put(task.pid, slurm(7))
        task.send("go")
        return [int(word) // MIB for word in task.read_line().split()[:2]]

    total, used = read()
    assert (total, 1024 < used < 1100) == (2048, True)
    assert read(CUDA_DEVICE_MEMORY_LIMIT_1="512m") == [512, 0]


@pytest.mark.sim_only
def test_with_no_daemon_it_shows_the_use_of_the_process_that_asks(bare_node, preload):
    other = bare_node.job(traced=False)
    script = """if True:
        import ctypes, subprocess, sys
        cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        subprocess.run(sys.argv[1:], check=True)"""
    argv = [sys.executable, "-c", script, bare_node.build.testbin / "nvml_reader", other.uuid()]
    result = bare_node.run(argv, env=preload | {"GPUMEM_MEMORY_LIMIT": "2G"})
    assert result.stdout.splitlines() == 3 * [f"{LIMIT} {518 * MIB} {LIMIT - 518 * MIB}"]


def test_a_stopped_daemon_does_not_hang_it(node, preload):
    uuid = node.job(traced=False).uuid()
    node.daemon.signal(signal.SIGSTOP)
    assert totals(node, uuid, preload | SHARED) == {LIMIT}


def test_a_program_without_nvml_does_not_find_its_functions(bare_node, preload):
    script = "import ctypes; print(hasattr(ctypes.CDLL(None), 'nvmlDeviceGetMemoryInfo_v2'))"
    assert bare_node.run([sys.executable, "-c", script], env=preload).stdout == "False\n"


def test_a_bad_value_is_named(node, preload):
    argv = [node.build.testbin / "nvml_reader", node.job(traced=False).uuid()]
    result = node.run(argv, env=preload | {"GPUMEM_MEMORY_LIMIT": "4x"})
    assert result.returncode == 0
    assert "GPUMEM_MEMORY_LIMIT" in result.stderr


def test_run_preloads_it_when_asked(node, preload):
    reader = [node.build.testbin / "nvml_reader", node.job(traced=False).uuid()]
    result = node.ctl("run", "--memory-limit", "2G", "--limit-nvml", "--", *reader)
    assert [line.split()[:2] for line in result.stdout.splitlines()] == 3 * [[str(LIMIT), "0"]]


@pytest.mark.gpu_only
def test_nvidia_smi_shows_it_under_run(node, preload):
    query = ["nvidia-smi", "--query-gpu=memory.total,memory.used", "--format=csv,noheader,nounits"]
    result = node.ctl("run", "--memory-limit", "2G", "--limit-nvml", "--", *query)
    assert set(result.stdout.splitlines()) == {"2048, 0"}
