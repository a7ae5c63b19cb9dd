"""The C API, alone, in a traced job, and from an installed tree."""

import errno
import json
import os
import re
import shlex
import subprocess

import pytest
from counted_jobs import LONG_ROUNDS, SEVERAL_PASSES

from harness import wait_until

pytestmark = [pytest.mark.exclusive, pytest.mark.usefixtures("readable_counters")]
sim_only = pytest.mark.sim_only

EXAMPLE_LINES = [
    "add_constant, 100 threads: flop_count_sp=100 flop_count_dp=0",
    "add_constant, 50 threads: flop_count_sp=50 flop_count_dp=0",
]
PROJECT = """\
cmake_minimum_required(VERSION 3.18)
project(user C)
find_package(gpumem-counters 0.1 REQUIRED)
add_executable(example ${SOURCE})
target_link_libraries(example PRIVATE gpumem::counters ${DRIVER})
"""


class Program:
    def __init__(self, node, traced=False, env=None):
        self.job = node.spawn([node.build.testbin / "counters_api_job"], traced, env)

    def call(self, *words):
        self.job.send(*words)
        text, _, error = self.job.read_line().partition("\t")
        answer = json.loads(text) | {"error": error}
        print(words, answer)
        return answer

    def do(self, *commands):
        for command in commands:
            answer = self.call(command)
            assert answer["result"] == 0, answer
        return answer

    def fails(self, command, code):
        answer = self.call(command)
        assert answer["result"] == -code
        return answer["error"]


def test_the_example_counts_one_operation_for_each_thread(bare_node, build):
    result = bare_node.run([build.testbin / "example-counters"])
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines()[:2] == EXAMPLE_LINES


def test_values_add_up_between_starts_and_stops(bare_node):
    program = Program(bare_node)
    program.do("new warps_launched", "start", "launch tick 64", "launch _Z5scaleIfEvi 32")
    assert program.do("launch ncclDevKernel_Broadcast 32")["kernels"] == {}
    answer = program.do("stop", "launch tick 1024", "start", "launch tick 96", "stop")
    assert (answer["passes"], answer["skipped"]) == (1, 1)
    assert answer["kernels"] == {
        "tick": {"launches": 2, "warps_launched": 5},
        "void scale<float>(int)": {"launches": 1, "warps_launched": 1},
    }
    assert program.do("reset")["kernels"] == {}

    answer = program.do("start", "free", "new warps_launched scale", "start", "launch tick 1")
    assert list(program.do("launch _Z5scaleIfEvi 1", "stop")["kernels"]) == [
        "void scale<float>(int)"
    ]
    program.do("free")
    assert program.job.finish() == 0


@pytest.mark.parametrize("when", ["before the start", "after it"])
def test_nothing_is_replayed_once_memory_is_shared(bare_node, when):
    program = Program(bare_node)
    program.do(f"new {SEVERAL_PASSES}", "start", "launch tick 32")
    program.do(*(["export"] if when == "after it" else ["stop", "export", "start"]))
    program.do("launch tick 32")
    assert "(cuIpcGetMemHandle)" in program.fails("stop", errno.ENODATA)
    assert program.do("launch tick 32")["kernels"]["tick"]["launches"] == 1

    program.do("free", f"new {SEVERAL_PASSES}", "start", "launch tick 32")
    assert "(cuIpcGetMemHandle)" in program.fails("stop", errno.ENODATA)
    answer = program.do("free", "new warps_launched", "start", "launch tick 32", "stop")
    assert answer["kernels"]["tick"]["launches"] == 1


def test_a_collective_shows_sharing_that_began_before_the_counters_were_made(bare_node):
    program = Program(bare_node)
    program.do("launch tick 32", f"new {SEVERAL_PASSES}", "start", "launch tick 32")
    program.do("launch ncclDevKernel_Broadcast 32", "launch tick 32")
    assert "(a collective kernel)" in program.fails("stop", errno.ENODATA)
    assert program.do("launch tick 32")["kernels"]["tick"]["launches"] == 1


@sim_only
def test_several_gpus_count_as_shared_only_if_their_start_was_not_seen(bare_node):
    early = Program(bare_node)
    early.do(f"new {SEVERAL_PASSES}", "launch tick 32", "second-gpu", "start", "launch tick 32")
    assert early.do("stop")["kernels"]["tick"]["launches"] == 1

    late = Program(bare_node)
    late.do("launch tick 32", "second-gpu", f"new {SEVERAL_PASSES}", "start", "launch tick 32")
    assert "several GPUs" in late.fails("stop", errno.ENODATA)


def test_nothing_is_measured_behind_a_running_collective(bare_node):
    program = Program(bare_node)
    program.do("new warps_launched", "start", "launch tick 32", f"receive {LONG_ROUNDS}")
    program.do("launch tick 32")
    assert "a collective was still running" in program.fails("stop", errno.ENODATA)
    assert program.do("start", "launch tick 32", "stop")["kernels"]["tick"]["launches"] == 2


@sim_only
def test_ratios_are_weighted_and_presets_spelt_out(bare_node):
    program = Program(bare_node)
    program.do("new warp_execution_efficiency,memory", "start", "launch tick 8", "launch tick 96")
    tick = program.do("stop")["kernels"]["tick"]
    assert tick["warp_execution_efficiency"] == 100 * (8 + 96) / (4 * 32)
    assert tick["dram_read_bytes"] == 4 * (8 + 96)


def test_it_can_stop_while_threads_launch(bare_node):
    program = Program(bare_node)
    program.do("new warps_launched", "launch tick 32", "start", "launch tick 32", "race")
    tick = program.do("stop")["kernels"]["tick"]
    assert tick["warps_launched"] == tick["launches"] > 10


@sim_only
def test_wrong_use_is_refused_and_loses_nothing(bare_node):
    program = Program(bare_node)
    assert "flop_count_sp" in program.fails("new flop_count_ps", errno.EINVAL)
    assert "no metric" in program.fails("new", errno.EINVAL)
    assert "regular expression" in program.fails("new ipc a(", errno.EINVAL)
    program.do("new flop_count_sp")
    program.fails("stop", errno.EALREADY)
    program.do("start", "launch tick 5")
    program.fails("start", errno.EALREADY)
    program.fails("reset", errno.EBUSY)
    assert program.do("stop")["kernels"]["tick"]["flop_count_sp"] == 5
    program.do("free", "new dram__bytes_raed.sum")
    assert "dram__bytes_read" in program.fails("start", errno.EINVAL)


@sim_only
@pytest.mark.parametrize(
    ("fault", "code", "cause"),
    [
        ("counters-denied", errno.EACCES, "no permission"),
        ("counters-busy", errno.EBUSY, "DCGM"),
        ("mps", errno.ENOTSUP, "MPS"),
    ],
)
def test_a_fault_comes_at_the_start_or_else_the_stop_and_can_pass(bare_node, fault, code, cause):
    bare_node.fault(fault)
    program = Program(bare_node)
    program.do("new flop_count_sp", "start", "launch tick 1")  # It had no context yet.
    assert cause in program.fails("stop", code)
    assert cause in program.fails("start", code)
    bare_node.fault(fault, on=False)
    assert program.do("start", "launch tick 3", "stop")["kernels"]["tick"]["flop_count_sp"] == 3
    assert program.job.log == ""


@sim_only
def test_an_old_or_taken_cupti_is_explained(bare_node, build):
    old = Program(bare_node, env={"GPUMEM_CUPTI": build.sim / "libcupti-old.so.12"})
    assert "12.6.2" in old.fails("new ipc", errno.ENOSYS)
    bare_node.fault("cupti-taken")
    program = Program(bare_node)
    program.do("new ipc")
    assert "another profiler" in program.fails("start", errno.EBUSY)


def instructions(program):
    program.do("new inst_executed", "launch tick 32", "start", "launch tick 32")
    return program.do("stop")["kernels"]["tick"]["inst_executed"]


@pytest.mark.parametrize("metrics", [None, "warps_launched"])
def test_a_traced_program_gets_the_same_values(node, metrics):
    alone = Program(node)
    expected = instructions(alone)
    assert alone.job.finish() == 0

    program = Program(node, traced=True, env={"GPUMEM_METRICS": metrics})
    assert instructions(program) == expected
    state = "on" if metrics else "sampled"
    wait_until(lambda: node.query("show", program.job.pid)["kernel_state"] == state)
    counters = node.query("kernels", program.job.pid)["counters"]
    if metrics:
        assert counters["n_measured"] == 1
        assert "another profiler" in counters["incomplete_reason"]
    assert program.job.finish() == 0


@sim_only
def test_the_injector_gives_way_even_inside_a_launch(node):
    program = Program(node, traced=True, env={"GPUMEM_METRICS": "ipc"})
    program.do("new flop_count_sp", "start", "launch tick 9")
    assert program.do("stop")["kernels"]["tick"]["flop_count_sp"] == 9
    assert program.job.log.count("\n") == 1


def output_of(*argv, **env):
    argv = list(map(str, argv))
    env = os.environ | {name: str(value) for name, value in env.items()}
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, env=env).stdout


@sim_only
@pytest.mark.parametrize("tool", ["pkg-config", "cmake"])
def test_the_example_builds_against_a_moved_installation(bare_node, build, tmp_path, tool):
    if not (build.root / "CMakeCache.txt").exists() or build.sanitizers:
        pytest.skip("needs a build tree without sanitizers")
    text = (build.root / "CMakeCache.txt").read_text()
    cache = dict(re.findall(r"^(\w+):\w+=(.*)$", text, re.MULTILINE))
    cmake, compiler = cache["CMAKE_COMMAND"], cache["CMAKE_C_COMPILER"]
    output_of(cmake, "--install", build.root / "counters/api", "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    source = prefix / "share/doc/gpumemd/examples/counters.c"
    driver, headers = build.sim / "libcuda.so.1", f"-isystem{cache['CUDA_INCLUDE_DIR']}"

    if tool == "cmake":
        (tmp_path / "CMakeLists.txt").write_text(PROJECT)
        values = {"SOURCE": source, "DRIVER": driver, "CMAKE_PREFIX_PATH": prefix}
        values |= {"CMAKE_C_FLAGS": shlex.quote(headers), "CMAKE_C_COMPILER": compiler}
        values |= {"CMAKE_MAKE_PROGRAM": cache["CMAKE_MAKE_PROGRAM"]}
        options = [f"-D{name}={value}" for name, value in values.items()]
        output_of(cmake, "-S", tmp_path, "-B", tmp_path, "-G", cache["CMAKE_GENERATOR"], *options)
        output_of(cmake, "--build", tmp_path)
    else:
        asked = [cache["PKG_CONFIG_EXECUTABLE"], "--cflags", "--libs", "gpumem-counters"]
        flags = shlex.split(output_of(*asked, PKG_CONFIG_PATH=prefix / "lib/pkgconfig"))
        flags += ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-Wl,-rpath,{prefix}/lib"]
        output_of(compiler, headers, source, driver, *flags, "-o", tmp_path / "example")

    assert bare_node.run([tmp_path / "example"]).stdout.splitlines()[:2] == EXAMPLE_LINES
    exported = output_of("nm", "-D", "--defined-only", prefix / "lib/libgpumem-counters.so")
    assert all(" gpumem_counters_" in line for line in exported.splitlines())
