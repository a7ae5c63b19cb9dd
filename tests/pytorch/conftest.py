"""Starts tensor_jobs.py: on a GPU with PyTorch, and on the simulator with a real or a fake one."""

import importlib.util
import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "gpu"))
pytest.register_assert_rewrite("gpu_jobs")

from gpu_jobs import Workload  # noqa: E402

REAL_TORCH = os.environ.get("GMD_TEST_TORCH")


@pytest.fixture
def torch_env(build, driver):
    if build.sanitizers:
        pytest.skip("a Python built without sanitizers cannot load these libraries")
    if driver == "gpu" and not importlib.util.find_spec("torch"):
        pytest.skip("needs the Python package torch")
    if driver == "gpu":
        return {}
    if REAL_TORCH:
        # PyTorch would load its own CUPTI, which cannot work with the simulated driver.
        preload = f"{build.testbin}/libtorch_runtime.so:{build.sim}/libcupti.so.13"
        return {"PYTHONPATH": REAL_TORCH, "LD_PRELOAD": preload}
    binding = build.testbin / "fake-torch/libtorch_python.so"
    return {"PYTHONPATH": HERE / "fake", "FAKE_TORCH_BINDING": binding}


@pytest.fixture
def real_torch(driver):
    if driver == "sim" and not REAL_TORCH:
        pytest.skip("needs a real PyTorch: see GMD_TEST_TORCH in docs/contributor/testing.md")


@pytest.fixture(params=["default", "expandable"])
def allocator(request):
    """The variables that choose each of the two allocators."""
    if request.param == "default":
        return {}
    request.getfixturevalue("real_torch")
    return {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}


@pytest.fixture
def tensor_job(node, torch_env):
    """tensor_job(SCENARIO, ...) gives a Workload. lines=True is `--torch`."""
    started = []

    def start(*words, env=None, script="tensor_jobs.py", lines=False):
        env = torch_env | {"GPUMEM_TORCH": "on" if lines else None, "GPUMEM_LOG": "1"} | (env or {})
        started.append(Workload(node, script, *words, env=env))
        return started[-1]

    yield start
    for workload in started:
        workload.print_report("show")
        workload.print_report("stacks", "--space", "tensor")
