"""`run`'s checks do not pass while a process of the job may have used a GPU unseen."""

import json
import signal
import sys
from pathlib import Path

import pytest

from harness import GIB, MIB, wait_until

pytestmark = pytest.mark.sim_only

CHECKS = ("--fail-above", "1G", "--error-exitcode", "9")
TRACED = '$JOB "use 0" >/dev/null'
DROPPED = "env -u CUDA_INJECTION64_PATH"
# A child that holds 9 GiB, prints its PID, and ends when its input does.
HOLDER = """sh -c 'echo $$; exec $JOB'"""
# It starts with the variable, and removes it before CUDA starts.
DROPS_IT_ITSELF = """
import ctypes, os, sys, threading
del os.environ["CUDA_INJECTION64_PATH"]
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0) == 0
def wait():
    ctypes.CDLL(None).prctl(15, sys.argv[1].encode())
    print(os.getpid(), flush=True)
    sys.stdin.read()
threading.Thread(target=wait).start()
"""


@pytest.fixture(autouse=True)
def programs(bare_node):
    bare_node.env["JOB"] = str(bare_node.build.gpujob)
    bare_node.env["PYTHON"] = sys.executable


def start(node, script, options=CHECKS):
    argv = [node.build.gpumemctl, "--json", "run", *options, "sh", "-c", script]
    return node.spawn(argv, traced=False)


def finish(run):
    """The exit status and the summary."""
    return run.finish(), json.loads(run.log.splitlines()[-1])


def hold(run):
    pid = int(run.read_line())
    run.call("use", 0)
    run.call("alloc", 9 * GIB)
    return pid


def await_looks(run):
    """Returns once `run` has looked at the job's processes several more times."""

    def rests():
        tasks = Path(f"/proc/{run.pid}/task").iterdir()
        (task,) = [task for task in tasks if (task / "comm").read_text() == "gpumem-watch\n"]
        return int((task / "status").read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0])

    before = rests()
    wait_until(lambda: rests() >= before + 5)


def the_unseen(run, pid=None):
    status, summary = finish(run)
    assert status == 9, summary
    found = [one for one in summary["unseen"] if pid in (None, one["pid"])]
    assert len(found) == 1, json.dumps(summary)
    unseen = found[0]
    assert not summary["complete"] and summary["job"] is None
    for check in summary["checks"]:
        assert check["result"] == "unknown"
        assert f"PID {unseen['pid']} ({unseen['command']})" in check["reason"]
    return unseen


@pytest.mark.parametrize("how", [DROPPED, "env -u GPUMEM_RUN"])
def test_a_child_that_drops_a_variable_is_named(node, how):
    run = start(node, f"{TRACED}; {how} {HOLDER}")
    pid = hold(run)
    wait_until(lambda: any(gpu["driver_bytes"] for row in node.rows(pid) for gpu in row["gpus"]))
    await_looks(run)
    unseen = the_unseen(run, pid)
    assert unseen["command"] == "gpujob"
    if how == DROPPED:
        assert unseen["peak_driver_bytes"] == 9 * GIB + 518 * MIB


def test_one_that_detaches_is_found_with_no_nvml(bare_node):
    bare_node.fault("nvml-unavailable")
    bare_node.start_daemon()
    # The pipe ends with the detached child, so the job outlasts it.
    run = start(bare_node, f"{TRACED}; {DROPPED} setsid -f {HOLDER} | cat")
    pid = hold(run)
    await_looks(run)
    assert "CUDA_INJECTION64_PATH" in the_unseen(run, pid)["reason"]


@pytest.mark.parametrize("name", ["other", "cuda-EvtHandlr", "cuda0000140000b"])
def test_one_that_removes_the_variable_itself_is_found(bare_node, name):
    node = bare_node
    if name != "other":
        node.fault("nvml-unavailable")
    node.start_daemon()
    (node.folder / "child.py").write_text(DROPS_IT_ITSELF)
    if node.build.sanitizers:
        pytest.skip("a Python built without sanitizers cannot load the simulated driver")
    run = start(node, f"{TRACED}; $PYTHON child.py {name}")
    pid = int(run.read_line())
    wait_until(lambda: name != "other" or node.rows(pid))
    await_looks(run)
    assert "no injector of this run" in the_unseen(run, pid)["reason"]


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("GPUMEM_DISABLE=1", "GPUMEM_DISABLE"),
        ("touch $GPUMEM_SOCKET.off;", "off switch"),
        ("GPUMEM_SOCKET=$PWD/other", "never heard"),
    ],
)
def test_a_short_child_that_does_not_report_is_named(node, how, words):
    run = start(node, f'{TRACED}; {how} $JOB "use 0" "alloc 9G" >/dev/null')
    assert words in the_unseen(run)["reason"]


def test_a_child_that_the_daemon_refuses_is_named(bare_node):
    node = bare_node
    node.start_daemon(config="nvml_interval = 20ms\nmax_user_connections = 4\n")
    run = start(node, f"{TRACED}; echo; read -r line; {HOLDER}; echo; read -r line || true")
    run.read_line()
    others = [node.job() for _ in range(4)]
    wait_until(lambda: "refused a connection" in node.daemon.log)
    run.send()
    pid = hold(run)
    await_looks(run)
    run.send("exit 0")
    run.read_line()
    for other in others:
        other.finish()
    # If NVML listed it meanwhile, the daemon knows the cause.
    words = "max_user_connections" if node.rows(pid) else "refused"
    assert words in the_unseen(run, pid)["reason"]


def test_a_child_that_the_daemon_forgot_between_two_queries_is_named(bare_node):
    bare_node.start_daemon(config="max_ended = 1\n")
    script = f'$JOB "use 0" "spike 9G" >/dev/null; {TRACED}; {TRACED}; {TRACED}'
    status, summary = finish(start(bare_node, script))
    assert status == 9
    assert len(summary["processes"]) + len(summary["unseen"]) == 4


@pytest.mark.parametrize("child", ["sh -c 'echo $$; read -r line'", f"setsid {HOLDER}"])
def test_a_child_that_outlives_the_job_is_named(node, child):
    run = start(node, f"{TRACED}; exec 3<&0; {child} <&3 &")
    pid = int(run.read_line())
    run.wait()
    assert "still running" in the_unseen(run, pid)["reason"]


def test_a_daemon_that_never_loaded_the_driver_is_named_and_is_no_doubt(node):
    run = start(node, f"{TRACED}; exec 3<&0; setsid -f sh -c 'echo $$; read -r line' <&3")
    pid = int(run.read_line())
    run.wait()
    status, summary = finish(run)
    assert (status, summary["unseen"]) == (0, []), summary
    assert summary["left_running"] == [{"pid": pid, "command": "sh"}]


def test_a_child_whose_last_records_are_lost_is_named(node):
    run = start(node, f"{HOLDER}; true")
    pid = hold(run)
    run.send("_exit 0")
    status, summary = finish(run)
    assert status == 9
    assert {check["result"] for check in summary["checks"]} <= {"failed", "unknown"}
    assert all(f"PID {pid}" in check["reason"] for check in summary["checks"])


@pytest.mark.parametrize("last", ["pid", "use 0", "vmm_create 2M"])
def test_a_killed_worker_is_no_doubt_if_it_never_used_a_gpu(node, last):
    run = start(node, f"{TRACED}; {HOLDER}; true")
    pid = int(run.read_line())
    run.call("init")
    wait_until(lambda: any(row["kernel_state"] for row in node.rows(pid)))
    run.send(f"{last}\n_exit 0")
    status, summary = finish(run)
    results = {check["result"] for check in summary["checks"]}
    assert (status, results) == ((0, {"passed"}) if last == "pid" else (9, {"unknown"})), summary


def test_nothing_passes_across_a_restart_of_the_daemon(node):
    run = start(node, f'$JOB "use 0" "alloc 9G" >/dev/null; echo; read -r line; {TRACED}')
    run.read_line()
    node.daemon.stop()
    node.start_daemon()
    run.send()
    status, summary = finish(run)
    assert status == 9 and not summary["complete"]
    assert "passed" not in {check["result"] for check in summary["checks"]}


def test_nothing_passes_if_run_was_stopped_while_the_job_went_on(node):
    run = start(node, f"{TRACED}; echo; read -r line; sleep 2.1; echo")
    run.read_line()
    await_looks(run)
    run.signal(signal.SIGSTOP)
    run.send()
    run.read_line()
    run.signal(signal.SIGCONT)
    status, summary = finish(run)
    assert status == 9 and "held up" in summary["checks"][0]["reason"]


def test_helpers_neighbours_and_a_missing_nvml_are_no_doubt(node):
    neighbour = node.job(traced=False)
    neighbour.call("alloc", 9 * GIB)
    wait_until(lambda: node.rows(neighbour.pid))
    script = f"""{TRACED}; env -i sleep 0.1; setsid -f true; setsid -f $JOB "use 0" | cat >/dev/null
        echo; cat"""
    for has_nvml in True, False:
        if not has_nvml:
            node.fault("nvml-unavailable")
        run = start(node, script)
        run.read_line()
        await_looks(run)
        status, summary = finish(run)
        assert (status, summary["unseen"], len(summary["processes"])) == (0, [], 2), summary


def test_with_no_check_the_summary_warns_and_the_status_is_the_jobs(node):
    result = node.ctl("run", "env", "GPUMEM_DISABLE=1", node.build.gpujob, "use 0")
    said = " ".join(result.stderr.split())
    assert "(gpujob) " in said and "was not traced: GPUMEM_DISABLE" in said
    assert "no process" not in said


def test_the_drivers_first_thread_alone_is_no_doubt(node):
    """nvidia-smi has it."""
    script = (
        "import ctypes, threading, time\n"
        "def wait(): ctypes.CDLL(None).prctl(15, b'cuda0000140000b'); time.sleep(0.3)\n"
        "threading.Thread(target=wait).start()"
    )
    argv = ["--json", "run", "--fail-above", "1G", "--", sys.executable, "-c", script]
    assert json.loads(node.ctl(*argv, check=False).stderr.splitlines()[-1])["unseen"] == []
