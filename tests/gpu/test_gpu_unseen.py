"""What `run` takes as signs of CUDA, against the real driver."""

import json
import sys

import pytest

pytestmark = pytest.mark.gpu_only

# It starts with the variable, and removes it before CUDA starts.
HIDDEN = """
import ctypes, os
del os.environ["CUDA_INJECTION64_PATH"]
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0) == 0
"""
# These load the driver, start it, or inherit it, and none has a context of its own.
HELPERS = """
import ctypes, os, subprocess, sys, time
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0) == 0
if os.fork() == 0:
    time.sleep(0.2)
    os._exit(0)
os.wait()
subprocess.run([sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1')"], check=True)
subprocess.run("nvidia-smi || true", shell=True)
"""


def unseen(node, *argv):
    result = node.ctl("--json", "run", "--fail-above", "1G", "--", *argv, check=False)
    return json.loads(result.stderr.splitlines()[-1])["unseen"]


def test_short_children_without_the_variable_are_found_with_no_nvml(node):
    node.ctl("nvml", "release")
    (dropped,) = unseen(node, "env", "-u", "CUDA_INJECTION64_PATH", node.build.gpujob, "use 0")
    assert dropped["command"] == "gpujob"
    (hidden,) = unseen(node, sys.executable, "-c", HIDDEN)
    assert "no injector of this run" in hidden["reason"]


def test_helpers_are_no_doubt(node):
    assert unseen(node, sys.executable, "-c", HELPERS) == []
