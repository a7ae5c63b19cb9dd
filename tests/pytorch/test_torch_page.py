"""The HTML report of a PyTorch job, in a browser."""

import pytest

from cli.report.report_page import Page, start_browser
from harness import wait_until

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


def test_switched_off_it_suggests_it(tensor_job, page):
    job = tensor_job("hold", env={"GPUMEM_TORCH": "off"})
    job.advance()
    wait_until(lambda: job.query("show")["torch"], "PyTorch to be recognized")
    page.open(job.pid)
    assert "run --torch" in page.text("#summary") and not page.all("#torch")
