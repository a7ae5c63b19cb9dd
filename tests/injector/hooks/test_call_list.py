"""Holds injector/calls/list.h to the newest CUDA headers, which `scripts/deps ci` fetches."""

import os
import re
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.sim_only

ROOT = Path(__file__).resolve().parents[3]
SIZES = {"PTR": 8, "U64": 8, "I32": 4, "IPC": 64}

# A call with one of these words may change what we count, so it is traced or else listed below.
SUSPECT = re.compile(
    "Alloc(?!at)|Free|Create|Destroy|Launch|(Begin|End).*[cC]apture|Instantiate|[lL]oad|Import"
    "|[rR]egister|Map|Unmap|Mipmap|Release|Retain|Reset|Trim|Open|Close"
)
HARMLESS = re.compile(
    r"""cu64.* | cu(MemAlloc|MemAllocPitch|MemAllocHost|MemFree|Array(3D)?Create|CtxCreate) # 32-bit
    | cu(GL|EGL|VDPAU|D3D|WGL|Graphics).*    # Graphics memory is not the driver's to count.
    | cuGraph(Create|Destroy|DestroyNode|ConditionalHandleCreate|(Retain|Release)UserObject)
    | cuGraph(Add)?Mem(Alloc|Free)Node.*     # The graphs' memory is queried.
    | cu(Event|TexRef|SurfRef|TexObject|SurfObject|UserObject|Link|TensorMap|Logs|Coredump).*
    | cu(Multicast|LogicalEndpoint).*        # They bind memory that is counted already.
    | cu(Import|Destroy)ExternalSemaphore | cuExternalMemoryGetMapped.* | cuIpcOpenEventHandle
    | cuMipmappedArrayGet.* | cuMemAddressFree | cuMemPoolImportFromShareableHandle
    | cuLaunchHostFunc.* | cuDevice(Un)?[rR]egisterAsyncNotification | cuCtxResetPersistingL2Cache
    | cuFuncIsLoaded | cuModuleGetLoadingMode
    """,
    re.VERBOSE,
)


@pytest.fixture(scope="module")
def headers():
    found = next(ROOT.glob(".deps/newest-cuda/**/cupti_driver_cbid.h"), None)
    if not found and not os.environ.get("GMD_REQUIRE_READERS"):
        pytest.skip("run scripts/deps ci")
    return found.parent


@pytest.fixture(scope="module")
def ids(headers):
    text = (headers / "cupti_driver_cbid.h").read_text()
    return {name: int(n) for name, n in re.findall(r"CBID_(cu\w+) *= *(\d+)", text)}


@pytest.fixture(scope="module")
def rows():
    text = (ROOT / "injector/calls/list.h").read_text()
    words = [re.split(r",\s*", row) for row in re.findall(r"^CALL\(([^)]*)\)", text, re.MULTILINE)]
    return {name: (int(cupti_id), kinds) for name, cupti_id, _, *kinds in words}


def test_each_row_has_its_calls_id(rows, ids):
    assert len(rows) > 100
    assert {name: row[0] for name, row in rows.items()} == {name: ids[name] for name in rows}


def test_each_row_has_its_calls_arguments(rows, headers):
    structs = (headers / "generated_cuda_meta.h").read_text()
    checks = ["#include <cupti.h>"]
    for name, (_, kinds) in rows.items():
        if kinds == ["NONE"]:
            assert f"{name}_params_st" not in structs
            continue
        fields = re.findall(r"(\w+);", re.search(rf"{name}_params_st {{(.*?)}}", structs, re.S)[1])
        for field, kind in zip(fields, kinds, strict=True):
            size = f"sizeof((({name}_params *)0)->{field})"
            checks.append(f'_Static_assert({size} == {SIZES[kind]}, "{name}: {field}");')
    command = ["cc", "-fsyntax-only", "-I", headers, "-x", "c", "-"]
    result = subprocess.run(command, input="\n".join(checks), text=True, capture_output=True)
    assert result.returncode == 0, result.stderr


def test_no_call_that_may_matter_is_left_out(rows, ids):
    traced = {name.split("_")[0] for name in rows}
    suspects = {name for name in ids if SUSPECT.search(name) or name.split("_")[0] in traced}
    too_old = {"cuMemGetInfo", "cuDeviceTotalMem"}
    assert {
        name for name in suspects - set(rows) - too_old if not HARMLESS.fullmatch(name)
    } == set()


def test_no_kind_of_location_is_newer_than_those_that_calls_c_knows(headers):
    numbers = re.findall(r"CU_MEM_LOCATION_TYPE_\w+ *= *(\w+)", (headers / "cuda.h").read_text())
    assert {int(number, 0) for number in numbers} == {*range(7), 0x7FFFFFFF}
