"""An empty answer means "none" only if everything was seen, and bad input gets its cause."""

from pathlib import Path

import pytest

from harness import wait_until

pytestmark = pytest.mark.sim_only


def said(node, *arguments):
    return " ".join(node.ctl(*arguments).stdout.split())


@pytest.mark.parametrize("fault", ["nvml-unavailable", "nvml-gpu-lost"])
def test_without_nvml_no_list_claims_that_the_gpus_are_unused(bare_node, fault):
    node = bare_node
    node.fault(fault)
    node.start_daemon()
    node.job(traced=False)
    error = wait_until(lambda: node.query("devices")["nvml_error"])
    for command in "ps", "jobs":
        assert node.query(command)["nvml_error"] == error
        assert "No traced " in said(node, command) and error in said(node, command)
    assert "No traced process" in said(node, "top", "--once", "--interval", "100ms")
    assert "is unknown" in said(node, "ooms") and error in said(node, "ooms")


def test_no_failure_is_claimed_only_of_a_process_that_would_have_reported_one(node):
    traced, untraced = node.job(), node.job(traced=False)
    untraced.fails("alloc 900G")
    wait_until(lambda: node.rows(traced.pid) and node.rows(untraced.pid))
    assert said(node, "ooms", traced.pid) == "No failed allocation is on record."
    for arguments in [untraced.pid], []:
        answer = node.query("ooms", *arguments)
        assert not answer["complete"] and f"PID {untraced.pid}" in answer["incomplete_reason"]
        assert "is unknown" in said(node, "ooms", *arguments)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["4194305"], "no process with PID 4194305"), (["--job", "slurm:7"], "no process matches")],
)
def test_ooms_of_an_unknown_process_is_an_error(node, arguments, words):
    result = node.ctl("ooms", *arguments, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr


@pytest.mark.parametrize("n_bytes", [0, 4, 12])
@pytest.mark.parametrize("command", ["ps", "jobs", "devices", "ooms"])
def test_a_capture_with_nothing_in_it_is_an_error(bare_node, command, n_bytes):
    whole = (Path(__file__).parents[1] / "captures/cuda-leak.gpumem").read_bytes()
    (bare_node.folder / "x.gpumem").write_bytes(whole[:n_bytes])
    result = bare_node.ctl("--file", "x.gpumem", command, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "x.gpumem" in result.stderr and "is empty" in result.stderr


def test_endless_suppressions_stop_the_run_before_the_job(node):
    options = ["--error-exitcode", "9", "--suppressions", "/dev/zero"]
    result = node.ctl("run", *options, "touch", "ran", check=False)
    assert result.returncode == 1 and "/dev/zero:1" in result.stderr
    assert not (node.folder / "ran").exists()


def test_a_job_under_the_off_switch_is_listed_with_that_reason(node):
    switch = Path(f"{node.socket}.off")
    switch.touch()
    job = node.job()
    (row,) = wait_until(lambda: node.rows(job.pid))
    assert row["untraced_reason"] == f"the off switch {switch} is set"


def test_doctor_does_not_pass_over_a_driver_with_no_figures_for_processes(node):
    node.fault("nvml-no-process-memory")
    text = " ".join(node.ctl("doctor", traced=True).stdout.split())
    assert "NVML gave no figure for the test job" in text
    assert "1 warning" in text and "not checked" in text


def test_the_report_claims_no_absence_of_failures_for_an_untraced_process(node):
    job = node.job(traced=False)
    wait_until(lambda: node.rows(job.pid))
    node.ctl("report", job.pid, "-o", "page.html")
    assert f"unseen in PID {job.pid}" in (node.folder / "page.html").read_text()
