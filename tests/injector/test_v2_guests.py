"""A profiler that uses CUPTI's V2 calls gets what it gets with no tool.

On a GPU, GMD_TEST_CUPTI_V2 must name a libcupti.so.13 of version 13.3 or later. With -s, every
call's result is printed beside the one with no tool.
"""

import os
from pathlib import Path

import pytest
from guests import NOT_COMPATIBLE, TAKEN, LateJob, start_guest, succeed, wait_for_state

from harness import MIB, wait_until

# Each step is a command, and after = what CUPTI 13.3 answers with no tool if that is not 0.
WORK = "alloc launch"
V2_SESSION = f"listen v2-buffers v2-start {WORK} v2-stop v2-time callbacks=2 kernels=10"
V1_SESSION = f"listen buffers start {WORK} stop time callbacks=2 kernels=10"
XLA = f"v2-subscribe v2-time v2-thread-ids v2-per-thread {V2_SESSION} v2-dropped unsubscribe"
SCRIPTS = {
    "as XLA, twice": f"{XLA} {XLA}",
    "the other calls": (
        "v2-subscribe v2-others=101 v2-buffers v2-start-for-nobody v2-skip-driver-call "
        f"v2-skip-runtime-call v2-start-and-dump v2-push {WORK} v2-pop v2-pop=18 v2-stop "
        f"kernels=10 time={NOT_COMPATIBLE} start={NOT_COMPATIBLE} unsubscribe"
    ),
    "chosen fields": f"v2-subscribe v2-fields {V2_SESSION} v2-fields unsubscribe",
    "its own clock": (
        f"v2-subscribe-alone v2-own-clock v2-buffers v2-start {WORK} v2-stop v2-time kernels "
        "mistimed=10 unsubscribe"
    ),
    "no parameters": f"v2-subscribe-plainly {V2_SESSION} unsubscribe",
    "no subscriber at first": f"v2-subscribe unsubscribe v2-per-thread {XLA}",
    "no subscriber at last": f"v2-subscribe unsubscribe {WORK} v2-per-thread",
    "on another thread": f"new-thread {XLA} new-thread {XLA}",
    "in a callback": (
        f"v2-subscribe listen v2-buffers v2-start-in-callback {WORK} v2-started v2-stop "
        "kernels=10 unsubscribe"
    ),
    "a V1 subscription": f"subscribe {V2_SESSION} unsubscribe",
    "V1 calls": f"v2-subscribe-alone {V1_SESSION} v2-time={NOT_COMPATIBLE} unsubscribe",
    "V1 and V2 in turn": (
        f"subscribe {V1_SESSION} unsubscribe v2-subscribe v2-buffers v2-start={NOT_COMPATIBLE} "
        f"unsubscribe new-thread {XLA} subscribe {V1_SESSION}"
    ),
    "a V1 profiler is there": f"subscribe {V1_SESSION} swap v2-subscribe={TAKEN} swap unsubscribe",
    "it allows no others": (
        f"v2-subscribe-alone swap v2-subscribe-alone={TAKEN} v2-holder=1 v2-subscribe={TAKEN} "
        f"v2-holder subscribe={TAKEN} swap {V2_SESSION} unsubscribe"
    ),
    "two at once": (
        f"v2-subscribe v2-buffers v2-start swap v2-subscribe listen v2-buffers v2-start {WORK} "
        f"swap v2-stop kernels=20 unsubscribe swap {WORK} v2-stop kernels=10 callbacks=4 "
        "unsubscribe"
    ),
    "it finalizes": f"v2-subscribe {V2_SESSION} finalize {XLA}",
}
MODES = {
    "sampled": {"GPUMEM_KERNELS": "sampled"},
    "on": {"GPUMEM_KERNELS": "on"},
    "cupti hooks": {"GPUMEM_HOOKS": "cupti", "GPUMEM_KERNELS": "sampled"},
    "cupti hooks, on": {"GPUMEM_HOOKS": "cupti", "GPUMEM_KERNELS": "on"},
}
LOG = {"GPUMEM_LOG": "1"}
MOMENTS = ["before", "during", "after"]
# Every script runs on a GPU in the mode "on". These run there in other ways as well.
ALSO_ON_GPU = {
    "as XLA, twice": [*MODES, *MOMENTS],
    "the other calls": ["before"],
    "no subscriber at first": ["sampled"],
    "in a callback": ["cupti hooks, on"],
    "V1 and V2 in turn": ["sampled"],
    "it allows no others": ["cupti hooks"],
    "two at once": ["before"],
    "it finalizes": ["cupti hooks, on"],
}


def cases(ways):
    for name in SCRIPTS:
        for way in ways:
            is_on_gpu = way == "on" or way in ALSO_ON_GPU.get(name, [])
            yield pytest.param(name, way, marks=[] if is_on_gpu else pytest.mark.sim_only)


@pytest.fixture(autouse=True)
def cupti_with_v2(bare_node):
    if bare_node.simulated:
        return
    library = os.environ.get("GMD_TEST_CUPTI_V2")
    if not library:
        pytest.skip("GMD_TEST_CUPTI_V2 does not name a CUPTI of version 13.3 or later")
    library = Path(library).absolute()
    folders = [str(library.parent), bare_node.env.get("LD_LIBRARY_PATH")]
    bare_node.env["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    bare_node.env["GPUMEM_CUPTI"] = str(library)


def play(job, steps, before_step=lambda index: None):
    """Returns every step's answer, also if the job dies on the way."""
    answers = []
    try:
        for index, step in enumerate(steps):
            before_step(index)
            answers.append(job.call(step.partition("=")[0]))
    except (EOFError, TimeoutError) as error:
        answers += [type(error).__name__] * (len(steps) - len(answers))
    return answers


def compare(node, name, mode, job, before_step=lambda index: None):
    steps = ["init", "launch", *SCRIPTS[name].split()]
    alone = start_guest(node, traced=False)
    expected = play(alone, steps)
    alone.close()
    answers = play(job, steps, before_step)

    cells = (
        f"{step.partition('=')[0]} {ours}" + ("" if ours == theirs else f" (NO TOOL: {theirs})")
        for step, ours, theirs in zip(steps, answers, expected, strict=True)
    )
    print(f"\n{name} / {mode}: {', '.join(cells)}")
    assert answers == expected, "the guest sees a difference"
    scripted = [int(step.partition("=")[2] or 0) for step in steps]
    assert expected == scripted, "with no tool, CUPTI does not do what the script says"


def count_kernels(node, job):
    kernels = node.query("kernels", job.pid)["kernels"]
    assert not any(kernel["n_bad_times"] for kernel in kernels)
    return sum(kernel["count"] for kernel in kernels)


@pytest.mark.parametrize(("name", "mode"), list(cases(MODES)))
def test_a_guest_gets_what_it_gets_with_no_tool(node, name, mode):
    job = start_guest(node, env=MODES[mode] | LOG)
    compare(node, name, mode, job)

    if MODES[mode]["GPUMEM_KERNELS"] == "on":
        wait_for_state(node, job, "on")
        before = count_kernels(node, job)
        succeed(job, "launch")
        assert count_kernels(node, job) == before + 10
    succeed(job, "alloc")
    n_allocations = SCRIPTS[name].split().count("alloc") + 1
    assert node.query("show", job.pid)["gpus"][0]["allocated_bytes"] == n_allocations * 2 * MIB
    assert job.finish() == 0


@pytest.mark.parametrize(("name", "moment"), list(cases(MOMENTS)))
def test_a_late_start_changes_nothing_for_it(bare_node, name, moment):
    steps = SCRIPTS[name].split()
    start_at = {"before": 1, "during": 2 + steps.index("launch"), "after": None}[moment]

    with LateJob(bare_node, env=LOG) as late:

        def take_turn(index):
            if index == start_at:
                assert late.start() == "started"
            if index > 0:
                late.turn()

        compare(bare_node, name, f"a start {moment}", late.job, take_turn)
        assert late.start() == "started"
        late.check_recording()
        assert late.job.finish() == 0


@pytest.mark.sim_only
def test_a_ledger_that_relies_on_callbacks_is_marked_after_the_handover(node):
    job = start_guest(node, env=MODES["cupti hooks, on"])
    succeed(job, "init", "alloc")
    assert node.query("show", job.pid)["complete"]
    succeed(job, "v2-subscribe")
    wait_for_state(node, job, "paused")
    assert "handed to another profiler" in node.query("show", job.pid)["incomplete_reason"]


@pytest.mark.sim_only
def test_no_call_of_another_thread_is_heard_in_half(bare_node):
    with LateJob(bare_node, env={"GMD_SIM_FAULTS": "yield,cupti-slow-subscribe"}) as late:
        succeed(late.job, "init", "toggle_allocating")
        assert late.start() == "started"
        for command in ("v2-subscribe", "unsubscribe") * 100:
            succeed(late.job, command)
            late.frees()
            wait_until(lambda: late.frees()[0], "the next free")
        succeed(late.job, "toggle_allocating")
        assert late.frees()[1] == 0
