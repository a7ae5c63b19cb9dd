"""NVTX ranges, through NVTX's own headers, become the regions of allocations and kernels."""

import json

import pytest
from region_jobs import expect_held, expect_launches, expect_table, region, start, table

from harness import MIB, eventually

RUNTIME_DOMAIN, NVTX_DOMAIN = 2, 5  # Of CUPTI's callbacks.


def test_memory_belongs_to_the_region_that_allocated_it(node):
    job = start(node)
    job.call("alloc", MIB)
    with region(job, "load"):
        staging = job.call("alloc", 30 * MIB)
    with region(job, "train"):
        job.call("free", staging)
        job.call("alloc", 8 * MIB)
        with region(job, "forward"):
            job.call("free", job.call("alloc", 40 * MIB))
            job.call("alloc", 2 * MIB, "async")

    outside = {"(no region)": (MIB, MIB, MIB), "load": (0, 0, 30 * MIB)}
    inside = {"train": (8 * MIB,) * 3, "train/forward": (2 * MIB, 40 * MIB, 40 * MIB)}
    answer = expect_table(node, job.pid, outside | inside)
    assert answer["bytes"] == sum(group["bytes"] for group in answer["groups"]) == 11 * MIB
    assert all(group["max_exact"] for group in answer["groups"])
    assert answer["groups"][1]["region"] == ["train", "forward"]
    expect_table(node, job.pid, outside | {"train": (10 * MIB, 48 * MIB, 48 * MIB)}, "--depth", 1)

    rows = node.ctl("stacks", job.pid, "--by", "region").stdout.splitlines()
    assert "2.0 MiB 40.0 MiB 40.0 MiB train/forward" in [" ".join(row.split()) for row in rows]

    capture = node.folder / "late.gpumem"
    assert job.finish() == 0
    eventually(lambda: node.query("stacks", job.pid, "--at", "exit"))
    node.ctl("record", job.pid, "-o", capture)
    assert table(node.query("stacks", "--file", capture, "--by", "region")) == outside | inside


def test_every_form_of_a_name_and_the_depths_that_nvtx_promises(node):
    job = start(node)
    assert job.call("pop") < 0
    assert job.call("push", 1, "größe") == 0
    forms = ("narrow a", "wide 幅", "registered c", "registered-wide 𝛿", "none")
    assert [job.call("push-event", 0, form) for form in forms] == [1, 2, 3, 4, 5]
    job.call("alloc", MIB)
    assert [job.call("pop") for _ in range(6)] == [5, 4, 3, 2, 1, 0]
    assert job.call("pop") < 0
    with region(job, "x" * 900):
        job.call("alloc", 2 * MIB)
    expect_held(node, job.pid, {"größe/a/幅/c/𝛿/(unnamed)": MIB, "x" * 255: 2 * MIB})


def test_the_payload_extension_opens_and_closes_ranges(node):
    job = start(node)
    nccl = job.call("domain", 0, "NCCL")
    if not job.call("payload", nccl, 0):
        pytest.skip("these NVTX headers have no payload extension")

    job.call("push-event", nccl, "registered CommInit")
    job.call("alloc", MIB)
    assert job.call("payload", nccl, "pop") == 0
    job.call("payload", nccl, job.call("start-event", nccl, "narrow Proxy"))
    job.call("end", job.call("payload", nccl, "start"), nccl)
    job.call("alloc", 2 * MIB)
    assert job.call("payload", nccl, "push") == 0
    job.call("alloc", 4 * MIB)
    assert job.call("pop", nccl) == 0
    expected = {"NCCL:CommInit": MIB, "(no region)": 2 * MIB, "NCCL:": 4 * MIB}
    expect_held(node, job.pid, expected)


def test_xla_is_not_told_of_a_tool(node):
    assert start(node, init=False).call("domain", 0, "TSL") == 0


def test_each_domain_has_its_own_pushes_and_pops(node):
    job = start(node)
    nccl = job.call("domain", 0, "NCCL")
    assert job.call("domain", 1, "NCCL") == nccl
    assert job.call("push", 0, "step") == 0
    assert job.call("pop", nccl) < 0
    assert job.call("push-event", nccl, "registered AllReduce") == 0
    job.call("alloc", MIB)
    assert job.call("pop") == 0
    job.call("alloc", 2 * MIB)
    assert job.call("pop", nccl) == 0
    expect_held(node, job.pid, {"step/NCCL:AllReduce": MIB, "NCCL:AllReduce": 2 * MIB})


def test_a_started_range_covers_its_thread_until_any_thread_ends_it(node):
    job = start(node)
    io = job.call("domain", 0, "io")
    first = job.call("start", 0, "epoch")
    second = job.call("start-event", io, "narrow prefetch")
    assert len({0, first, second}) == 3
    job.call("alloc", MIB)
    job.call("thread", 0, "alloc", 2 * MIB)
    job.call("thread", 0, "end", first)
    job.call("alloc", 4 * MIB)
    job.call("end", second, io)
    job.call("end", second)
    job.call("alloc", 8 * MIB)
    held = {"epoch/io:prefetch": MIB, "io:prefetch": 4 * MIB, "(no region)": 10 * MIB}
    expect_held(node, job.pid, held)


def test_threads_at_once(node):
    job = start(node)
    job.call("threads")
    job.call("sync")

    def check():
        answer = node.query("stacks", job.pid, "--by", "region,label", "--depth", 1)
        held = {group["name"]: group["bytes"] for group in answer["groups"] if group["bytes"]}
        assert (held, answer["complete"]) == ({"threads:worker: tile": 800 * 4096}, True)

    eventually(check)
    answer = expect_launches(node, job, {"(no label)": 800}, by="label")
    groups = node.query("kernels", job.pid, "--by", "region")["groups"]
    assert answer["complete"]
    assert all(group["region"][:2] == ["threads:worker", "task"] for group in groups)


def test_regions_in_which_something_happened_are_exported_as_spans(node):
    job = start(node)
    with region(job, "outer"):
        with region(job, "idle"):
            pass
        started = job.call("start", 0, "inner")
        job.call("alloc", MIB)
        job.call("thread", 0, "end", started)

    def check():
        trace = json.loads(node.ctl("export", job.pid, "--format", "perfetto").stdout)
        spans = {event["name"]: event for event in trace["traceEvents"] if event["ph"] == "X"}
        assert sorted(spans) == ["inner", "outer"]
        return spans["outer"], spans["inner"]

    outer, inner = eventually(check)
    assert outer["ts"] < inner["ts"] < inner["ts"] + inner["dur"] < outer["ts"] + outer["dur"]


def test_ranges_that_never_close_stay_bounded(node):
    job = start(node)
    for _ in range(100):
        job.call("start", 1, "s")
    assert [job.call("push", 0, "p") for _ in range(100)] == list(range(100))
    job.call("alloc", MIB)
    assert [job.call("pop") for _ in range(100)] == list(range(99, -1, -1))
    job.call("alloc", 2 * MIB)
    expect_held(node, job.pid, {"/".join("s" * 8 + "p" * 24): MIB, "/".join("s" * 8): 2 * MIB})


def test_a_region_in_which_nothing_happens_sends_nothing(node):
    capture = node.folder / "job.gpumem"
    script = "init\npush 0 idle-region\npop\npush 0 busy-region\nalloc 4096\npop\n"
    command = f"printf '{script}' | {start(node, init=False).argv[0]}"
    node.ctl("run", "-o", capture, "--", "sh", "-c", command)
    assert b"busy-region" in capture.read_bytes()
    assert b"idle-region" not in capture.read_bytes()


@pytest.mark.sim_only
@pytest.mark.parametrize(
    ("naming", "shared"), [("numbers", "step #"), ("letters", "(not recorded)")]
)
def test_endless_names_leave_room_for_stacks_and_kernels(node, naming, shared):
    job = start(node)
    job.call("steps", 30000, naming)
    job.call("alloc", MIB, "async")
    job.call("launch", 1)

    def check():
        groups = node.query("kernels", job.pid, "--by", "region")["groups"]
        counts = {group["name"]: group["count"] for group in groups}
        assert sum(counts.values()) == 30001
        assert counts["(no region)"] == 1
        assert counts[shared] > 10000
        assert len(counts) <= (258 if naming == "numbers" else 16384)

    eventually(check)
    answer = node.query("stacks", job.pid)
    assert answer["complete"]
    assert [(group["bytes"], bool(group["frames"])) for group in answer["groups"]] == [(MIB, True)]


@pytest.mark.parametrize("mode", ["sampled", "on"])
def test_kernels_and_graphs_get_the_region_of_their_launch(node, mode):
    job = start(node, env={"GPUMEM_KERNELS": mode})
    job.call("launch", 1)
    with region(job, "build"):
        job.call("capture", 5)
        job.call("launch", 2)
    with region(job, "decode"):
        job.call("replay")
        job.call("thread", 0, "launch", 10)
        with region(job, "sample"):
            job.call("launch", 3)

    rows = {"tick": 21} if mode == "on" else {"tick": 16, "graph 1 (5 kernels)": 1}
    expected = {
        "(no region)": 11,
        "build": 2,
        "decode": 5 if mode == "on" else 1,
        "decode/sample": 3,
    }
    answer = expect_launches(node, job, expected)
    assert {kernel["name"]: kernel["count"] for kernel in answer["kernels"]} == rows
    assert all(group["kernels"][0]["count"] == group["count"] for group in answer["groups"])
    assert "groups" not in node.query("kernels", job.pid)
    assert "decode/sample" in node.ctl("kernels", job.pid, "--by", "region").stdout


def test_a_window_of_kernel_records_has_regions_too(node):
    job = start(node, env={"GPUMEM_KERNELS": "off"})
    job.call("push", 0, "serve")
    eventually(lambda: node.query("stacks", job.pid))
    for _ in range(2):
        argv = [node.build.gpumemctl, "--json", "kernels", str(job.pid), "--for", "1s"]
        asking = node.spawn([*argv, "--by", "region"], traced=False)
        while asking.status is None:
            job.call("launch", 1)
            job.call("sync")
        assert '"groups":[{"name":"serve"' in asking.read_line()


def test_a_range_may_open_before_cuda_and_before_a_fork(node):
    job = start(node, init=False)
    job.call("push", 0, "main")
    assert not job.call("is-loaded", 0, "libcupti.so.13")
    child = job.call("fork")
    job.call("init")
    job.call("alloc", MIB)
    expect_held(node, child, {"main": MIB})
    assert job.call("leave") == 0
    assert node.rows(job.pid) == []


@pytest.mark.sim_only
def test_the_child_of_a_traced_process_may_use_ranges(node):
    job = start(node)
    job.call("push", 0, "main")
    job.call("alloc", MIB)
    job.call("fork")
    assert job.call("push-event", 0, "registered loader") == 1
    assert [job.call("pop"), job.call("pop")] == [1, 0]
    assert job.call("leave") == 0
    job.call("alloc", MIB)
    expect_held(node, job.pid, {"main": 2 * MIB})


def test_a_maximum_is_marked_after_a_gap(node):
    job = start(node)
    with region(job, "warm-up"):
        job.call("free", job.call("alloc", 4 * MIB))
    expect_table(node, job.pid, {"warm-up": (0, 4 * MIB, 4 * MIB)})
    node.daemon.stop()
    with region(job, "train"):
        job.call("free", job.call("alloc", 9 * MIB))
    node.start_daemon()
    answer = expect_table(node, job.pid, {"train": (0, 9 * MIB, 9 * MIB)})
    assert not answer["groups"][0]["max_exact"]
    assert "~9.0 MiB" in node.ctl("stacks", job.pid, "--by", "region").stdout


def test_disabled_we_leave_nvtx_as_it_is_without_a_tool(bare_node):
    job = start(bare_node, init=False, env={"GPUMEM_DISABLE": "1"})
    assert job.call("push", 0, "a") < 0


def test_a_preloaded_tool_keeps_nvtx(bare_node):
    if bare_node.build.sanitizers:
        pytest.skip("a sanitizer must be the first library")
    env = {"LD_PRELOAD": bare_node.build.testbin / "libother_nvtx_tool.so"}
    assert start(bare_node, init=False, env=env).call("push", 0, "a") == 42


@pytest.mark.sim_only
@pytest.mark.parametrize(("domain", "is_ours"), [(RUNTIME_DOMAIN, True), (NVTX_DOMAIN, False)])
def test_a_profiler_that_listens_to_nvtx_through_cupti_gets_it(node, hooks, domain, is_ours):
    job = start(node)
    assert job.call("profile", domain, "libcupti.so.13") == 0
    # Under direct hooks nobody has seen what a CUPTI that was opened this late is asked for.
    assert (job.call("push", 0, "a") == 0) == (is_ours and hooks == "cupti")


def test_run_and_env_set_the_variables_unless_the_user_has(node):
    ours = str(node.build.injector)

    def tools(**env):
        variables = node.query("env", env=env)["environment"]
        return {k: v for k, v in variables.items() if k.startswith(("NVTX", "KOKKOS"))}

    nvtx, kokkos = {"NVTX_INJECTION64_PATH": ours}, {"KOKKOS_TOOLS_LIBS": ours}
    assert tools() == tools(**nvtx, **kokkos) == nvtx | kokkos
    assert tools(NVTX_INJECTION64_PATH="/opt/nsys/libTools.so") == kokkos
    assert tools(NVTX_INJECTION64_PATH="") == kokkos
    assert tools(KOKKOS_TOOLS_LIBS=f"/opt/filter.so;{ours}") == nvtx
    assert tools(KOKKOS_PROFILE_LIBRARY="/opt/timer.so") == nvtx
    both = kokkos | {"KOKKOS_PROFILE_LIBRARY": ours}
    assert tools(KOKKOS_PROFILE_LIBRARY="/old/libgpumem.so") == nvtx | both

    show = ["sh", "-c", 'echo "$NVTX_INJECTION64_PATH,$KOKKOS_TOOLS_LIBS,$KOKKOS_PROFILE_LIBRARY"']
    assert node.ctl("run", "--", *show).stdout == f"{ours},{ours},\n"
    assert node.ctl("run", "--", *show, "--kokkos-tools-libs=t.so").stdout == f"{ours},,\n"
