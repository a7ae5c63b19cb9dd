"""Starts pool_jobs.py: on a GPU with JAX and CuPy, and on the simulator with fake ones."""

import importlib.util
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "gpu"))
pytest.register_assert_rewrite("gpu_jobs")

from gpu_jobs import Workload  # noqa: E402

SMALL_POOL = {"XLA_PYTHON_CLIENT_PREALLOCATE": "true", "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.03"}


@pytest.fixture
def pool_env(build, driver):
    if build.sanitizers:
        pytest.skip("a Python built without sanitizers cannot load these libraries")
    fakes = {"PYTHONPATH": HERE / "site-packages", "FAKE_LIBRARIES": build.testbin}
    fakes["FAKE_TORCH_BINDING"] = build.testbin / "fake-torch/libtorch_python.so"
    return SMALL_POOL | (fakes if driver == "sim" else {})


@pytest.fixture
def pool_job(node, pool_env, driver):
    """pool_job(FRAMEWORK, SCENARIO, ...) gives a Workload, with its variable set to mode."""
    started = []

    def start(framework, scenario, *words, mode=None, env=None):
        if driver == "gpu" and not importlib.util.find_spec(framework):
            pytest.skip(f"needs the Python package {framework}")
        env = pool_env | {f"GPUMEM_{framework.upper()}": mode} | (env or {})
        started.append(Workload(node, "pool_jobs.py", scenario, framework, *words, env=env))
        return started[-1]

    yield start
    for workload in started:
        workload.print_report("show")
        workload.print_report("ooms")


@pytest.fixture(params=["jax", "cupy"])
def framework(request):
    return request.param
