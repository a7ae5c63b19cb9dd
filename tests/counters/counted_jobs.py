"""What the tests of counters in a traced job share."""

from harness import MIB, wait_until

WARPS = "warps_launched"
SEVERAL_PASSES = f"{WARPS},flop_count_sp,l2_hit_rate"
TICK, SCALE, BIG_GLOBAL, COLLECTIVE = 0, 1, 3, 5
LONG_ROUNDS = 10**9  # For `receive`: about four seconds.


def settings(metrics=SEVERAL_PASSES, **choices):
    chosen = {f"GPUMEM_METRICS_{name.upper()}": value for name, value in choices.items()}
    return {"GPUMEM_METRICS": metrics, "GPUMEM_LOG": None, **chosen}


def counted(node, **choices):
    return node.job(env=settings(**choices))


def ask(node, job):
    """Returns the overview, the kernels by mangled name, and the measured launches."""
    answer = node.query("kernels", job.pid, "--per-launch")
    print("counters:", answer["counters"], "\nkernels:", answer["kernels"])
    return answer["counters"], {k["mangled_name"]: k for k in answer["kernels"]}, answer["launches"]


def warps(launches):
    return [launch["metrics"][WARPS] for launch in launches]


def hang_in_a_replay(node, job):
    def driver_bytes():
        return node.query("show", job.pid)["gpus"][0]["latest_driver_bytes"]

    node.fault("replay-hang")
    before = wait_until(driver_bytes)
    job.call("background", "launch", 1)
    wait_until(lambda: driver_bytes() > before + 500 * MIB)
