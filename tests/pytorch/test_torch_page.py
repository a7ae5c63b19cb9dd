"""The HTML report of a PyTorch job, in a browser."""

import pytest
from made_up import MadeUpJob

from cli.report.report_page import Page, start_browser
from harness import GIB, wait_until

pytestmark = pytest.mark.sim_only


@pytest.fixture
def page(node):
    browser = start_browser()
    yield Page(browser, node)
    browser.quit()


def test_it_has_the_parts_the_lines_and_the_verdict(node, tensor_job, page):
    job = tensor_job("pin_segments")
    job.advance()
    wait_until(lambda: any(oom["torch"] for oom in job.query("ooms")["ooms"]), "the verdict")
    page.open(job.pid)
    assert [row[:2] for row in page.rows("#torch")[:3]] == [
        ["live tensors", "1.9 GiB"],
        ["reusable cache", "0 B"],
        ["fragments", "1.6 GiB"],
    ]
    assert "1.9 GiB in 9 tensors" in page.text("#torch")
    assert "Peak of live tensors" in page.text("#summary")
    assert "Cause: fragmentation" in page.text("#ooms")
    assert not page.all("#roles")


def test_it_opens_on_the_roles_at_the_peak(node, page):
    job = MadeUpJob(node)
    job.change(job.segments, 100 * GIB)
    job.tensors(weights=25, activations=75)
    job.fill_up()
    job.tensors(activations=-75, gradients=25)
    job.publish()
    page.open(job.save())
    assert page.one("section").get_attribute("id") == "roles"
    assert [row[:4] for row in page.rows("#roles")] == [
        ["weights", "25.0 GiB", "25.0%", "25.0 GiB"],
        ["gradients", "0 B", "0.0%", "25.0 GiB"],
        ["activations", "75.0 GiB", "75.0%", "0 B"],
        ["total", "100.0 GiB", "100.0%", "50.0 GiB"],
    ]
    assert page.texts("#roles summary")[0] == "75.0 GiB in 1 tensor make_activations (a.py:7)"
    assert page.texts("#torch .choices button")[0] == "role"
    assert page.texts("#ooms ol.findings li")[0].endswith("That frees up to 75.0 GiB.")


def test_switched_off_it_suggests_it(tensor_job, page):
    job = tensor_job("hold", env={"GPUMEM_TORCH": "off"})
    job.advance()
    wait_until(lambda: job.query("show")["torch"], "PyTorch to be recognized")
    page.open(job.pid)
    assert "run --torch" in page.text("#summary") and not page.all("#torch")
