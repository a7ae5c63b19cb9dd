"""`doctor` passes a healthy node, and names each fault with its cure."""

import shutil
import signal
from pathlib import Path

import pytest

from harness import MIB, wait_until

CHECKS = {"environment", "socket", "driver", "hooks", "cupti", "trace", "nvml"}
CHECKS |= {"history", "settings", "counters"}
BY_CUPTI = {"GPUMEM_HOOKS": "cupti"}


def doctor(node, *arguments, traced=True, **options):
    """Returns the findings, having checked what holds for every answer."""
    answer = node.query("doctor", *arguments, traced=traced, check=False, **options)
    print(*answer["checks"], sep="\n")
    results = [finding["result"] for finding in answer["checks"]]
    assert answer["healthy"] == ("failed" not in results)
    assert node.processes[-1].status == (0 if answer["healthy"] else 1)
    assert {finding["name"] for finding in answer["checks"]} >= CHECKS
    for finding in answer["checks"]:
        assert bool(finding["cure"]) == (finding["result"] in ("failed", "warning"))
    return answer["checks"]


def having(result, findings):
    return {f["name"]: f"{f['message']} | {f['cure']}" for f in findings if f["result"] == result}


def the_failure(name, findings):
    failures = having("failed", findings)
    assert list(failures) == [name]
    return failures[name]


def test_a_healthy_node_passes_with_a_real_traced_allocation(node):
    findings = doctor(node)
    assert set(having("ok", findings)) >= CHECKS - {"history", "counters"}
    assert not having("failed", findings)
    if Path("/proc/driver/nvidia/params").exists():
        assert "counters" not in having("skipped", findings)

    (process,) = [row for row in node.query("ps", "--all")["processes"] if row["traced"]]
    assert process["gpus"][0]["peak_allocated_bytes"] == 8 * MIB
    wait_until(lambda: node.rows(process["pid"])[0]["state"] == "exited")


def test_before_anything_is_set_up_it_warns_and_leaves_no_daemon_behind(bare_node):
    findings = doctor(bare_node, traced=False, env={"TMPDIR": bare_node.folder})
    assert not having("failed", findings)
    assert "gpumemctl env" in having("warning", findings)["environment"]
    assert "systemctl enable" in having("warning", findings)["socket"]
    assert "trace" in having("ok", findings)

    def is_ours(cmdline):
        try:
            return f"{bare_node.folder}/gpumemd-doctor-".encode() in cmdline.read_bytes()
        except OSError:
            return False

    wait_until(lambda: not any(map(is_ours, Path("/proc").glob("[0-9]*/cmdline"))))
    assert not list(bare_node.folder.glob("gpumemd-doctor-*"))
    assert not (bare_node.folder / "state").exists()


def test_with_no_visible_gpu_the_driver_is_blamed(node):
    findings = doctor(node, env={"CUDA_VISIBLE_DEVICES": ""})
    assert "CUDA_VISIBLE_DEVICES" in the_failure("driver", findings)
    assert {"cupti", "trace"} <= set(having("skipped", findings))


@pytest.mark.sim_only
class TestFaults:
    def test_attached_jobs_with_no_daemon(self, bare_node):
        findings = doctor(bare_node)
        assert "report to nobody" in the_failure("socket", findings)
        for name in ("trace", "nvml"):
            assert "a temporary daemon" in having("ok", findings)[name]

    def test_a_daemon_that_does_not_answer(self, node):
        node.daemon.signal(signal.SIGSTOP)
        failures = having("failed", doctor(node, "--timeout", "2s"))
        assert "systemctl restart" in failures["socket"]

    def test_a_socket_that_anybody_could_replace(self, node):
        node.folder.chmod(0o777)
        assert "chmod o-w" in the_failure("socket", doctor(node))

    @pytest.mark.parametrize(
        ("name", "value", "words"),
        [
            ("CUDA_INJECTION64_PATH", "/nowhere/libgpumem.so", "mount the library"),
            ("CUDA_INJECTION64_PATH", "lib/libgpumem.so", "whole path"),
            ("GPUMEM_DISABLE", "1", "unset GPUMEM_DISABLE"),
            ("GPUMEM_SM_LIMIT", "half", "GPUMEM_SM_LIMIT"),
        ],
    )
    def test_a_bad_variable(self, node, name, value, words):
        assert words in having("failed", doctor(node, env={name: value}))["environment"]

    @pytest.mark.parametrize(
        "name", ["GPUMEM_KERNELS", "GPUMEM_HOOKS", "GPUMEM_STACKS", "GPUMEM_METRICS"]
    )
    def test_a_variable_that_jobs_would_ignore(self, node, name):
        findings = doctor(node, env={name: "of"})
        assert name in having("warning", findings)["environment"]
        assert "trace" in having("ok", findings)

    def test_every_mode_of_kernels_is_known(self, node):
        assert "environment" not in having(
            "warning", doctor(node, env={"GPUMEM_KERNELS": "sampled"})
        )

    def test_a_named_cupti_that_the_injector_passes_over(self, node):
        assert "cupti" not in having("warning", doctor(node))
        assert "cupti" not in having("warning", doctor(node, env={"GPUMEM_CUPTI": node.build.sim}))
        broken = node.folder / "libcupti.so.13"
        broken.write_text("not a library")
        assert str(broken) in having("warning", doctor(node, env={"GPUMEM_CUPTI": broken}))["cupti"]

    def test_another_tool_in_the_variable(self, node):
        findings = doctor(node, env={"CUDA_INJECTION64_PATH": "/opt/\x1b[2Jother.so"})
        assert "another tool" in having("warning", findings)["environment"]
        assert "trace" in having("ok", findings)
        text = node.ctl("doctor", env={"CUDA_INJECTION64_PATH": "/opt/\x1b[2Jother.so"}).stdout
        assert "\x1b" not in text and "Cure: " in text and "0 failures" in text

    def test_the_off_switch(self, node):
        Path(f"{node.socket}.off").touch()
        findings = doctor(node)
        assert f"{node.socket}.off" in the_failure("environment", findings)
        assert "driver" in having("ok", findings)

    def test_an_injector_that_does_not_load(self, node):
        broken = node.folder / "libgpumem.so"
        broken.write_text("not a library")
        findings = doctor(node, env={"CUDA_INJECTION64_PATH": broken})
        assert str(broken) in the_failure("injector", findings)

    def test_a_driver_that_does_not_load(self, node):
        (node.folder / "libcuda.so.1").write_text("not a library")
        findings = doctor(node, env={"LD_LIBRARY_PATH": node.folder})
        assert "install NVIDIA's driver" in the_failure("driver", findings)

    def test_a_driver_that_hangs(self, node):
        node.fault("context-hang")
        failures = having("failed", doctor(node, "--timeout", "2s"))
        assert "hung for 2 s" in failures.get("trace", failures.get("driver"))

    def test_a_cupti_newer_than_the_driver(self, node):
        node.fault("cupti-too-new")
        assert "GPUMEM_CUPTI" in the_failure("cupti", doctor(node, env=BY_CUPTI))

    def test_cupti_taken_by_another_tool(self, node):
        node.fault("cupti-taken")
        assert "other profilers" in the_failure("trace", doctor(node, env=BY_CUPTI))

    def test_a_full_gpu(self, node):
        assert "GPU is full" in the_failure("trace", doctor(node, env={"GMD_SIM_GPU_MIB": 100}))

    def test_a_daemon_that_cannot_start_nvml(self, bare_node):
        bare_node.fault("nvml-unavailable")
        bare_node.start_daemon()
        assert "Driver Not Loaded" in the_failure("nvml", doctor(bare_node))

    def test_nvml_left_released(self, node):
        node.ctl("nvml", "release")
        assert "nvml resume" in having("warning", doctor(node))["nvml"]

    def test_a_history_that_cannot_be_written(self, bare_node):
        state = bare_node.folder / "kept"
        bare_node.start_daemon("--state-dir", state)
        assert str(state) in having("ok", doctor(bare_node))["history"]

        bare_node.daemon.stop()
        for path in state.iterdir():
            path.unlink()
            path.mkdir()
        bare_node.start_daemon("--state-dir", state)
        wait_until(lambda: bare_node.query("history", "--status")["status"]["failing"])
        assert str(state) in having("warning", doctor(bare_node))["history"]

    def test_a_damaged_history_that_was_set_aside(self, bare_node):
        state = bare_node.folder / "kept"
        state.mkdir()
        (state / "history.sqlite").write_bytes(b"no database" * 100)
        bare_node.start_daemon("--state-dir", state)
        wait_until(lambda: bare_node.query("history", "--status")["status"]["n_set_aside"])
        assert "history.sqlite.damaged-" in having("warning", doctor(bare_node))["history"]

    def test_a_client_without_its_injector(self, node):
        (node.folder / "bin").mkdir()
        lone = shutil.copy(node.build.gpumemctl, node.folder / "bin")
        result = node.run([lone, "doctor"])
        assert result.returncode == 1
        assert "injector: failed" in result.stdout and "driver: ok" in result.stdout


@pytest.mark.sim_only
def test_leftover_modes_are_named(node):
    env = {"GMD_SIM_FAULTS": "slot-bypassed", "GPUMEM_HOOKS": "direct"}
    assert the_failure("trace", doctor(node, env=env)).endswith("unset GPUMEM_HOOKS")
    findings = doctor(node, env={"GPUMEM_KERNELS": "on", "GPUMEM_HOOKS": "auto"})
    assert "start CUPTI" in having("ok", findings)["hooks"]
    findings = doctor(node, env={"GPUMEM_KERNELS": "off"})
    assert "GPUMEM_KERNELS=off" in having("warning", findings)["environment"]
