"""The Python interpreters to test: GMD_TEST_PYTHONS, else those in .deps, and the running one."""

import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
DEPS = HERE.parents[2] / ".deps"


def _find():
    listed = os.environ.get("GMD_TEST_PYTHONS")
    paths = listed.split(":") if listed else sorted(DEPS.glob("python-3.1*/bin/python3"))
    found = [pytest.param(str(path), id=Path(path).parents[1].name) for path in paths]
    if sys.version_info < (3, 16):
        found.append(pytest.param(sys.executable, id="running"))
    return found


every_python = pytest.mark.parametrize("python", _find())


def skip_if_sanitized(build):
    if build.sanitizers:
        pytest.skip("a program built without sanitizers cannot load these libraries")
