"""The ledger agrees with each framework's own figures, and names what is not the framework's."""

import pytest
from gpu_jobs import needs

from harness import GIB, MIB, eventually

pytestmark = pytest.mark.gpu_only

PYTORCH = "PyTorch allocator"
LIBRARIES = {PYTORCH, "PyTorch", "CuPy", "XLA/JAX", "cuBLAS", "cuDNN", "cuRAND", "NCCL"}
UNEXPLAINED_MAX = 32 * MIB


def check_explained(job):
    """A miss fails the test only at its end, so that its other figures are still seen."""
    gpu = job.gpu()
    unexplained = gpu["breakdown_bytes"]["unexplained"]
    print(f"NVML: {gpu['driver_bytes']} = {gpu['breakdown_bytes']}")
    if unexplained is None or abs(unexplained) > UNEXPLAINED_MAX:
        job.node.mismatches.append(f"too much is unexplained: {gpu['breakdown_bytes']}")


def pool_bytes(job, library):
    """Returns what a library holds now and held at the peak. All else must have a known owner."""
    gpu = job.gpu()
    now, peak = job.by_library(), job.by_library("peak")
    print(f"ledger: {gpu['allocated_bytes']} now, {gpu['peak_allocated_bytes']} at the peak")
    assert sum(now.values()) == gpu["allocated_bytes"]
    assert sum(peak.values()) == gpu["peak_allocated_bytes"]
    assert set(now) | set(peak) <= LIBRARIES
    check_explained(job)
    return now.get(library), peak.get(library)


@needs("torch")
@pytest.mark.parametrize(
    ("setting", "part"), [(None, "allocations"), ("expandable_segments:True", "vmm")]
)
def test_pytorch_reserved_bytes_are_ours_to_the_byte(start, setting, part):
    job = start("pytorch_jobs.py", "train", env={"PYTORCH_CUDA_ALLOC_CONF": setting})
    for _ in range(2):
        theirs = job.advance()
        print("PyTorch:", theirs)
        assert pool_bytes(job, PYTORCH) == (theirs["reserved"], theirs["peak_reserved"])
        assert job.gpu()["breakdown_bytes"][part] >= theirs["reserved"]
    assert theirs["reserved"] < GIB < theirs["peak_reserved"]
    job.finish()


@needs("torch")
def test_pytorch_on_cuda_malloc_async_reserves_what_the_pool_holds(start):
    env = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
    job = start("pytorch_jobs.py", "train", env=env)
    for _ in range(2):
        theirs = job.advance()
        print("PyTorch:", theirs)
        now, peak = pool_bytes(job, PYTORCH)
        parts = job.gpu()["breakdown_bytes"]
        assert parts["pool_used"] + parts["pool_cached"] == theirs["reserved"]
        # PyTorch quotes the pool, which may pad each of a few hundred requests.
        assert now == pytest.approx(theirs["allocated"], abs=MIB // 4)
        assert peak == pytest.approx(theirs["peak_allocated"], abs=MIB // 4)
    job.finish()


@needs("cupy")
def test_cupy_pool_bytes_are_ours_to_the_byte(start):
    job = start("array_jobs.py", "cupy_fit")
    for _ in range(2):
        theirs = job.advance()
        print("CuPy:", theirs)
        assert pool_bytes(job, "CuPy") == (theirs["reserved"], theirs["peak_reserved"])
    job.finish()


@needs("jax")
@pytest.mark.parametrize("preallocate", ["true", "false"])
def test_jax_pool_bytes_are_ours(start, preallocate):
    job = start("array_jobs.py", "jax_fit", env={"XLA_PYTHON_CLIENT_PREALLOCATE": preallocate})
    for _ in range(2):
        theirs = job.advance()
        print("JAX:", theirs)
        now, peak = pool_bytes(job, "XLA/JAX")
        # XLA rounds its regions up to the driver's blocks without counting that itself.
        assert 0 <= now - theirs["reserved"] <= 8 * MIB
        assert 0 <= peak - theirs["peak_reserved"] <= 8 * MIB
    job.finish()


@needs("torch")
def test_large_training_leaves_little_unexplained(node, start):
    if node.query("devices")["devices"][0]["total_bytes"] < 60 * GIB:
        pytest.skip("needs a GPU of 60 GiB")
    job = start("pytorch_jobs.py", "train_large")
    print("PyTorch:", job.advance())
    assert job.gpu()["allocated_bytes"] >= 20 * GIB
    check_explained(job)
    job.finish()


@needs("torch")
def test_nccl_and_cublas_memory_is_named(start):
    job = start("pytorch_jobs.py", "train_distributed")
    theirs = job.advance()
    print("PyTorch:", theirs)
    assert pool_bytes(job, PYTORCH)[0] == theirs["reserved"]
    sizes = job.by_library()
    assert sizes["NCCL"] > 0
    assert sizes["cuBLAS"] > 0
    job.finish()


@needs("torch")
def test_dataloader_workers_leave_their_parents_figures_alone(node, start):
    job = start("pytorch_jobs.py", "load_data")
    theirs = job.advance()
    print("PyTorch:", theirs)
    assert pool_bytes(job, PYTORCH) == (theirs["reserved"], theirs["peak_reserved"])
    (row,) = (row for row in node.query("ps", "--all")["processes"] if row["traced"])
    assert (row["pid"], row["state"]) == (job.pid, "running")
    assert row["pinned_bytes"] > 0
    job.finish()

    def ended_normally():
        assert job.query("show")["ending"] == "exit"

    eventually(ended_normally)


@needs("torch")
@pytest.mark.parametrize(
    ("setting", "mode"), [(None, "sampled"), ("backend:cudaMallocAsync", "sampled"), (None, "on")]
)
def test_graph_capture_survives_our_queries_and_its_replays_are_counted(start, setting, mode):
    env = {"PYTORCH_CUDA_ALLOC_CONF": setting, "GPUMEM_KERNELS": mode}
    job = start("pytorch_jobs.py", "capture_graph", 50, env=env)
    job.advance()
    for _ in range(10):
        job.gpu()
    theirs = job.advance()
    print("PyTorch:", theirs)
    now = pool_bytes(job, PYTORCH)[0] if mode == "sampled" else job.by_library()[PYTORCH]
    if setting:
        assert job.gpu()["breakdown_bytes"]["graph"] >= 64 * MIB
    else:
        assert now == theirs["reserved"]

    def counted():
        assert job.launches("spin_kernel" if mode == "on" else "graph 1 (3 kernels)") == 50

    eventually(counted, timeout=5)
    job.finish()
