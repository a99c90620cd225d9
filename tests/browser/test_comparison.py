import json
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import nbmodel
from tests.samples import parse

pytestmark = pytest.mark.browser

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


def test_an_uploaded_folder_of_classes_gives_the_accuracy(lab, tmp_path):
    colours = ["red", "green", "blue"]
    for name, op in (("right", "Identity"), ("wrong", "Neg")):
        lines = f"m = GlobalAveragePool(x) f = Flatten(m) s = {op}(f) y = Softmax(s)"
        proto = parse(f"g (float[1, 3, 32, 32] x) => (float[1, 3] y) {{ {lines} }}")
        proto.metadata_props.add(key="labels", value=json.dumps(colours))
        nbmodel.load(proto).save(lab.folder / f"{name}.onnx")
    for colour in colours:
        (tmp_path / colour).mkdir()
        Image.new("RGB", (40, 40), colour).save(tmp_path / colour / "photo.png")
    notebook = lab.open("import nbmodel\nnbmodel.widgets.ComparisonPanel('right.onnx', 'wrong.onnx')")
    panel = notebook.page.locator(".nbm-comparison")
    panel.get_by_role("tab", name="Inputs").click()
    with notebook.page.expect_file_chooser() as chooser:
        panel.get_by_role("button", name="Upload a folder").click()
    chooser.value.set_files(tmp_path)
    panel.get_by_role("tab", name="Outputs").click()
    expect(panel.locator(".nbm-facts")).to_contain_text(re.compile(r"100%accuracy before0%accuracy after", re.I))
    expect(panel.locator(".nbm-samples")).to_contain_text("is green")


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
