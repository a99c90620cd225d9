import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import nbmodel

pytestmark = pytest.mark.browser
expect.set_options(timeout=60_000)

PANEL = """
import nbmodel
from nbmodel.widgets.comparison import ComparisonPanel

edges = nbmodel.gallery.edge_detector()
panel = ComparisonPanel(*(edges.apply("pool-pads", variant=variant) for variant in ("round-up", "pad-both")))
panel
"""


def test_from_the_verdict_to_a_layer_to_its_maps_and_on_to_an_upload(lab, tmp_path):
    notebook = lab.open(PANEL)
    panel = notebook.page.locator(".nbm-comparison")
    expect(panel.locator(".nbm-verdict b")).to_have_text("Different")
    expect(panel.locator(".nbm-samples tbody img")).to_have_count(16)

    panel.get_by_role("tab", name="Where it differs").click()
    notebook.wait_until("panel.report and panel.report.complete and panel.report.layers")
    point = panel.locator(".scatterlayer .trace").nth(1).locator(".point").first
    point.scroll_into_view_if_needed()
    point.click(force=True, delay=100)
    expect(panel.locator("h3")).to_have_text("AveragePool pool_medium")
    expect(panel.locator(".heatmaplayer image")).to_have_count(3)

    # More than the 10 MB that one message to a kernel may hold.
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (2000, 2000, 3), np.uint8)).save(tmp_path / "noise.bmp")
    panel.get_by_role("tab", name="Inputs").click()
    with notebook.page.expect_file_chooser() as chooser:
        panel.get_by_role("button", name="Upload photos").click()
    chooser.value.set_files(tmp_path / "noise.bmp")
    notebook.wait_until("panel.report and [score.name for score in panel.report.scores] == ['noise.bmp']")
    assert not notebook.errors


def test_a_saved_report_draws_itself_without_any_request(browser, tmp_path):
    edges = nbmodel.gallery.edge_detector()
    path = tmp_path / "report.html"
    nbmodel.compare(edges.repair(), edges.apply("pool-pads", variant="pad-both"), layers=True).save(path)
    with browser.new_context(offline=True) as context:
        page, requests = context.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        expect(page.locator(".legendtext").first).to_have_text("error so far")
        assert page.locator("img").first.evaluate("image => image.naturalWidth") > 0
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [path.as_uri()]
