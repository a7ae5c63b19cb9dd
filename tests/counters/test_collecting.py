"""Counters in a traced job: which launches are measured, and that nothing else is disturbed.

The tests that also run on a GPU count warps, which are the same there as on the simulator.
"""

import time

import pytest
from counted_jobs import (
    BIG_GLOBAL,
    COLLECTIVE,
    SCALE,
    TICK,
    WARPS,
    ask,
    counted,
    hang_in_a_replay,
    settings,
    warps,
)

from harness import MIB, eventually, expect, wait_until

pytestmark = [pytest.mark.exclusive, pytest.mark.usefixtures("readable_counters")]
sim_only = pytest.mark.sim_only

PROFILER_BYTES = 64 * MIB  # What the simulated profiler keeps.


def test_nothing_is_measured_unless_asked_for(node):
    job = node.job(env={"GPUMEM_METRICS": "", "GPUMEM_METRICS_KERNEL": "(", "GPUMEM_KERNELS": "on"})
    job.call("launch", 3)
    job.call("sync")
    counters, kernels, _ = ask(node, job)
    assert counters is None
    assert (kernels["tick"]["count"], kernels["tick"]["n_bad_times"]) == (3, 0)
    assert job.log == ""


@pytest.mark.parametrize("records", ["on", "off"])
def test_each_launch_has_its_own_values_and_no_time(node, records):
    job = node.job(env=settings() | {"GPUMEM_KERNELS": records})
    job.call("launch", 2, TICK, 3, 64)
    job.call("launch", 1, SCALE, 1, 33)
    job.call("launch", 1, TICK, 1, 32)
    assert job.finish() == 0

    counters, kernels, launches = ask(node, job)
    assert counters["complete"]
    assert counters["passes"] > 1
    assert warps(launches) == [6, 6, 2, 1]
    assert [launch["launch"] for launch in launches] == [0, 1, 2, 3]
    assert kernels["tick"]["metrics"][WARPS] == 13
    assert all(0 <= launch["metrics"]["l2_hit_rate"] <= 100 for launch in launches)
    assert [kernels["tick"][key] for key in ("count", "n_measured", "n_bad_times")] == [3, 3, 3]
    assert [kernels["tick"][key] for key in ("total_ns", "min_ns", "max_ns")] == [0, None, None]
    assert job.log == ""


def test_every_way_to_launch_is_measured(node):
    job = counted(node)
    job.call("stream")
    for how in range(3):
        job.call("burn", 1, 10, how)
    assert warps(ask(node, job)[2]) == [528 * 256 / 32] * 3


@sim_only
def test_kernel_records_add_nothing_to_the_counts(node):
    job = counted(node, metrics="inst_executed")
    job.call("launch", 1)
    assert ask(node, job)[1]["tick"]["metrics"] == {"inst_executed": 8}


def test_skip_and_count_go_by_the_launches_that_match(node):
    job = counted(node, kernel="scale<float>", launch_skip=2, launch_count=3)
    for n_blocks in range(1, 8):
        job.call("launch", 2, TICK)
        job.call("launch", 1, SCALE, n_blocks)
    job.call("sync")

    counters, kernels, launches = ask(node, job)
    assert counters["complete"]
    assert [launch["launch"] for launch in launches] == [2, 3, 4]
    assert warps(launches) == [3, 4, 5]
    assert (kernels["tick"]["count"], kernels["tick"]["n_measured"]) == (14, 0)
    assert kernels["_Z5scaleIfEvi"]["count"] == 7


def test_after_the_last_launch_times_resume_and_the_counters_are_free(node):
    job = counted(node, launch_count=2)
    n_launches = job.call("launch", 20000)
    ask(node, job)
    n_launches += job.call("launch", 5, SCALE) - 5
    job.call("sync")
    _, kernels, _ = ask(node, job)
    assert kernels["tick"]["count"] == n_launches
    assert (kernels["_Z5scaleIfEvi"]["count"], kernels["_Z5scaleIfEvi"]["n_bad_times"]) == (5, 0)

    other = counted(node)
    other.call("launch", 1)
    assert warps(ask(node, other)[2]) == [1]


def test_collectives_are_skipped_and_take_no_place(node):
    job = counted(node, launch_count=2)
    job.call("launch", 3, COLLECTIVE)
    job.call("launch", 1, TICK)
    job.call("launch", 1, COLLECTIVE)
    job.call("launch", 1, TICK)
    counters, _, launches = ask(node, job)
    assert counters["n_skipped_collectives"] == 4
    assert [launch["name"] for launch in launches] == ["tick", "tick"]


@sim_only
def test_the_driver_is_asked_for_a_name_that_the_callback_lacks(node):
    job = counted(node)
    node.fault("launch-unnamed")
    for kernel in (TICK, COLLECTIVE, BIG_GLOBAL):  # The last is a library's.
        job.call("launch", 1, kernel)
    counters, _, launches = ask(node, job)
    assert (counters["n_skipped_collectives"], counters["n_failed"]) == (1, 0)
    assert [launch["name"] for launch in launches] == ["tick", "big_global"]


@sim_only
def test_a_kernel_with_no_name_is_not_replayed(node):
    job = counted(node)
    node.fault("launch-unnamed")
    node.fault("function-unnamed")
    job.call("launch", 1, COLLECTIVE)
    counters, _, _ = ask(node, job)
    assert (counters["n_measured"], counters["n_failed"]) == (0, 1)
    assert "no name" in counters["incomplete_reason"]


def test_a_capture_succeeds_and_its_graph_is_skipped(node):
    job = counted(node)
    job.call("launch", 1)
    job.call("capture")
    job.call("launch", 4, TICK, 9)
    job.call("replay", job.call("end_capture"), 3)
    job.call("launch", 1, TICK, 2)
    counters, _, launches = ask(node, job)
    assert (counters["n_skipped_graphs"], counters["n_failed"]) == (3, 0)
    assert warps(launches) == [1, 2]


def test_a_launch_beside_a_capture_is_left_alone_with_one_note(node):
    job = node.job(None, env=settings())
    job.call("on", 1, "ctx_set", job.call("use", 0))
    job.call("on", 1, "stream")
    job.call("launch", 1)
    job.call("capture")
    job.call("on", 1, "launch", 3)
    job.call("end_capture")
    job.call("on", 1, "launch", 1, TICK, 2)
    counters, kernels, launches = ask(node, job)
    assert (counters["n_failed"], kernels["tick"]["count"]) == (3, 5)
    assert "being captured" in counters["incomplete_reason"]
    assert job.log.count("\n") == job.log.count("being captured") == 1
    assert warps(launches) == [1, 2]


@sim_only
def test_measuring_goes_on_after_a_capture_that_failed(node):
    job = counted(node)
    job.call("capture")
    job.fails("sync")
    job.fails("end_capture")
    job.call("launch", 1)
    assert warps(ask(node, job)[2]) == [1]


def test_threads_never_get_each_others_values(node):
    job = counted(node, kernel="tick")
    for n_blocks in (1, 2, 3):
        job.call("background", "launch", 15, TICK, n_blocks)
    job.call("background", "launch", 300, SCALE, 100)
    job.call("join")
    counters, kernels, launches = ask(node, job)
    assert (counters["n_measured"], counters["n_failed"]) == (45, 0)
    assert warps(launches) == [launch["grid"][0] for launch in launches]
    assert kernels["_Z5scaleIfEvi"]["count"] == 300


@sim_only
def test_a_copy_waits_for_the_replay_that_would_undo_it(node):
    job = counted(node)
    address = job.call("alloc", MIB)
    hang_in_a_replay(node, job)
    job.call("background", "copy_in", address, MIB)
    job.call("background", "memset", address, MIB)
    time.sleep(0.1)  # The simulator aborts if either gets through.
    node.fault("replay-hang", on=False)
    job.call("join")
    assert warps(ask(node, job)[2]) == [1]


@sim_only
@pytest.mark.hooks("direct", "cupti")
def test_memory_is_neither_taken_nor_freed_during_a_replay(node, hooks):
    job = counted(node)
    address = job.call("alloc", MIB)
    hang_in_a_replay(node, job)
    job.call("background", "free", address)
    job.call("background", "alloc", 4 * MIB)
    time.sleep(0.1)
    # A free is counted at its entry, which a direct hook sees before the call is held up.
    (gpu,) = node.query("show", job.pid)["gpus"]
    assert gpu["allocated_bytes"] == (MIB if hooks == "cupti" else 0)
    node.fault("replay-hang", on=False)
    job.call("join")
    expect(node, job, allocated=4 * MIB)


@sim_only
def test_a_replay_on_one_gpu_holds_nothing_up_on_another(node):
    job = counted(node, kernel="tick")
    hang_in_a_replay(node, job)
    job.call("use", 1)
    job.call("launch", 2, COLLECTIVE)
    node.fault("replay-hang", on=False)
    job.call("launch", 1, TICK, 5)
    job.call("join")
    by_gpu = {launch["gpu"]: launch["metrics"][WARPS] for launch in ask(node, job)[2]}
    assert by_gpu == {job.uuid(0): 1, job.uuid(1): 5}


def test_the_profiler_follows_the_job_from_context_to_context(node):
    job = node.job(None, env=settings())
    primary = job.call("use", 0)
    job.call("launch", 1, TICK, 1)
    second = job.call("ctx_create", 0)
    job.call("launch", 1, TICK, 2)
    job.call("ctx_destroy", second)
    job.call("ctx_set", primary)
    job.call("launch", 1, TICK, 3)
    job.call("reset", 0)
    job.call("use", 0)
    job.call("launch", 1, TICK, 4)
    assert job.finish() == 0
    assert warps(ask(node, job)[2]) == [1, 2, 3, 4]


def test_the_profilers_memory_stays_out_of_the_ledger(node):
    job = counted(node, launch_count=2)
    job.call("alloc", 10 * MIB)
    job.call("launch", 1, BIG_GLOBAL)
    seen = expect(node, job, allocated=10 * MIB, peak_allocated=10 * MIB, breakdown_age_seconds=0)
    # Its code is loaded inside the measured launch, and cannot be told from the profiler's memory.
    assert (seen["modules"] or 0) < 32 * MIB
    assert not node.simulated or seen["unexplained"] == PROFILER_BYTES + 32 * MIB
    job.call("launch", 1)
    if node.simulated:
        expect(node, job, allocated=10 * MIB, peak_allocated=10 * MIB, unexplained=32 * MIB)


@sim_only
def test_a_replay_is_neither_refused_by_a_memory_limit_nor_charged_to_it(node):
    job = node.job(env=settings() | {"GPUMEM_MEMORY_LIMIT": "800M"})
    hang_in_a_replay(node, job)
    job.call("background", "alloc", 100 * MIB)
    time.sleep(0.3)  # The injector reviews its limit meanwhile.
    node.fault("replay-hang", on=False)
    job.call("join")
    job.call("alloc", 100 * MIB)
    assert warps(ask(node, job)[2]) == [1]
    assert node.query("ooms")["ooms"] == []
    assert job.log == ""


@sim_only
def test_a_job_can_exit_in_the_middle_of_a_replay(node):
    job = counted(node)
    hang_in_a_replay(node, job)
    job.send("exit", 7)
    assert job.wait() == 7


@sim_only
def test_values_wait_for_a_daemon_and_a_new_one_is_told_of_those_it_missed(bare_node):
    job = counted(bare_node)
    job.call("launch", 2)
    bare_node.start_daemon()
    wait_until(lambda: any(row["traced"] for row in bare_node.rows(job.pid)))
    assert warps(ask(bare_node, job)[2]) == [1, 1]

    bare_node.daemon.stop()
    bare_node.start_daemon()
    wait_until(lambda: any(row["traced"] for row in bare_node.rows(job.pid)))
    job.call("launch", 1, TICK, 7)
    counters, _, launches = ask(bare_node, job)
    assert warps(launches) == [7]
    assert not counters["complete"]


def assert_only_counters_are_lost(node, job, *words):
    job.call("launch", 3)
    job.call("alloc", 4 * MIB)
    expect(node, job, allocated=4 * MIB)
    ask(node, job)
    job.call("launch", 2, SCALE)
    job.call("sync")
    counters, kernels, _ = ask(node, job)
    assert kernels["tick"]["count"] == 3
    assert (kernels["_Z5scaleIfEvi"]["count"], kernels["_Z5scaleIfEvi"]["n_bad_times"]) == (2, 0)
    assert (counters["complete"], counters["n_measured"], counters["n_failed"]) == (False, 0, 0)
    assert job.finish() == 0
    (line,) = job.log.splitlines()
    assert line.endswith(counters["incomplete_reason"])
    assert all(word in line for word in words), line


@sim_only
@pytest.mark.parametrize(
    ("fault", "cause", "cure"),
    [
        ("counters-denied", "no permission", "NVreg_RestrictProfilingToAdminUsers=0"),
        ("counters-busy", "held by DCGM", "dcgmi profile --pause"),
        ("counters-withheld", "may lack some of its chip's counters", "leave out any that fail"),
        ("mps", "under MPS", "nvidia-cuda-mps-control"),
        ("counters-decode-fails", "could not read the counters", "ncu"),
    ],
)
def test_a_fault_gives_one_message_with_its_cure(node, fault, cause, cure):
    node.fault(fault)
    assert_only_counters_are_lost(node, counted(node), cause, cure)


@sim_only
def test_no_replay_is_begun_whose_copy_the_host_cannot_hold(bare_node):
    node = bare_node
    node.env["GMD_SIM_GPU_MIB"] = str(64 << 20)
    node.start_daemon()
    job = counted(node)
    job.call("launch", 1)
    for _ in range(120):
        job.call("alloc", 512 << 30)
    job.call("launch", 2)
    counters, kernels, _ = ask(node, job)
    assert (counters["complete"], counters["n_measured"], kernels["tick"]["count"]) == (False, 1, 3)
    assert "a replay would copy up to 56.0 TiB" in counters["incomplete_reason"]

    neighbour = counted(node)
    neighbour.call("launch", 1)
    assert ask(node, neighbour)[0]["n_measured"] == 1
    neighbour.finish()
    job.finish()

    cached = counted(node)
    cached.call("pool_keep", cached.call("pool_default", 0), 64 << 40)
    for address in [cached.call("alloc_async", 512 << 30) for _ in range(120)]:
        cached.call("free_async", address)
    cached.call("launch", 1)
    assert "a replay would copy" in ask(node, cached)[0]["incomplete_reason"]
    cached.finish()

    one_pass = node.job(env=settings(WARPS))
    for _ in range(120):
        one_pass.call("alloc", 512 << 30)
    one_pass.call("launch", 1)
    assert ask(node, one_pass)[0]["n_measured"] == 1


@sim_only
def test_an_old_cupti_still_traces(node, build):
    job = node.job(env=settings() | {"GPUMEM_CUPTI": build.sim / "libcupti-old.so.12"})
    assert_only_counters_are_lost(node, job, "too old", "12.6.2")


def test_the_second_process_on_a_gpu_is_told_who_may_have_the_counters(node):
    first = counted(node)
    first.call("launch", 1)
    assert_only_counters_are_lost(node, counted(node), "other profiler")
    first.call("launch", 1)
    assert warps(ask(node, first)[2]) == [1, 1]


@sim_only
@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"metrics": "flop_count_ps"}, ["flop_count_ps", "flop_count_sp"]),
        ({"metrics": "dram__bytes_raed.sum"}, ["dram__bytes_read"]),
        ({"metrics": ","}, ["no metric"]),
        ({"kernel": "a("}, ["'a('", "regular expression"]),
        ({"launch_skip": "-1"}, ["GPUMEM_METRICS_LAUNCH_SKIP=-1"]),
        ({"launch_skip": "9" * 20}, ["GPUMEM_METRICS_LAUNCH_SKIP"]),
        ({"launch_count": "0"}, ["GPUMEM_METRICS_LAUNCH_COUNT=0"]),
        ({"launch_count": "2x"}, ["GPUMEM_METRICS_LAUNCH_COUNT=2x"]),
    ],
)
def test_a_bad_setting_is_named(node, choices, words):
    assert_only_counters_are_lost(node, counted(node, **choices), *words)


@sim_only
def test_a_compute_limit_comes_first(node):
    job = node.job(env=settings() | {"GPUMEM_SM_LIMIT": 50})
    assert_only_counters_are_lost(node, job, "compute limit")


@sim_only
def test_a_job_that_cannot_be_traced_says_why_it_has_no_counters(node):
    node.fault("cupti-taken")
    job = counted(node)
    job.call("launch", 1)
    (line,) = job.log.splitlines()
    assert "no counters" in line
    assert "another tool" in line


@sim_only
def test_values_that_come_late_are_neither_zero_nor_the_next_launchs(node):
    job = counted(node)
    node.fault("counters-late")
    job.call("launch", 2, SCALE)
    node.fault("counters-late", on=False)
    job.call("launch", 1)
    counters, kernels, launches = ask(node, job)
    assert (counters["complete"], counters["n_failed"]) == (False, 2)
    assert kernels["_Z5scaleIfEvi"]["metrics"] == {}
    assert warps(launches) == [1]


def test_a_profiler_that_records_kernels_gets_them_unreplayed(node, build):
    job = node.spawn([build.testbin / "guest_profiler"], env=settings())
    for command in ("init", "launch", "buffers", "start", "launch", "stop"):
        assert job.call(command) == 0, command
    assert job.call("kernels") == 10
    job.call("launch")

    def check():
        counters, _, _ = ask(node, job)
        assert (counters["n_measured"], counters["n_failed"]) == (20, 10)
        assert "another profiler" in counters["incomplete_reason"]

    eventually(check)
