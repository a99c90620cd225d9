"""The workbench in a real browser, with real clicks."""

import re

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from tests.browser.graph import Graph
from tests.browser.lab import ROOT
from tests.samples import run

pytestmark = pytest.mark.browser

EDGES = "import nbmodel\nworkbench = nbmodel.Workbench(nbmodel.gallery.edge_detector())\nworkbench"


class Bench:
    """One workbench on a page."""

    def __init__(self, notebook, nth=0):
        self.root = notebook.page.locator(".nbmodel-workbench").nth(nth)
        self.graph = Graph(self.root)
        self.side, self.lower = self.root.locator(".nbm-side"), self.root.locator(".nbm-lower")

    def click(self, name):
        self.root.get_by_role("button", name=name, exact=True).first.click()

    def tab(self, name):
        self.root.get_by_role("tab", name=name).click()

    def shows(self, text):
        expect(self.root.get_by_text(text).locator("visible=true").first).to_be_visible()

    def verdict_is(self, verdict):
        expect(self.root.locator(".nbm-status .nbm-tag")).to_have_text(verdict)


def test_the_story_from_a_broken_model_to_a_saved_one(lab):
    notebook = lab.open(ROOT / "notebooks" / "01_repair_a_model.ipynb", run=False)
    notebook.run(0)
    bench = Bench(notebook)

    bench.graph.wait_for_mark("mixed_3c", "error")
    assert bench.graph.mark("pool_1") == "cause"
    expect(bench.graph.labels.filter(has_text="13×13").first).to_be_attached()

    bench.shows("floor((112 - 3) / 2) + 1")
    repairs = bench.side.locator(".nbm-choice")
    expect(repairs.first).to_contain_text("restores")
    notebook.screenshot("story-1-finding")

    bench.graph.settle()
    zoom, place = bench.graph.camera()[2], bench.graph.position("mixed_3c")
    bench.click("Apply")
    bench.shows("No problems found")
    expect(bench.graph.labels.filter(has_text="13×13")).to_have_count(0)
    assert bench.graph.mark("mixed_3c") != "error"
    assert (bench.graph.camera()[2], *bench.graph.position("mixed_3c")) == pytest.approx((zoom, *place), abs=20)
    bench.click("Undo")
    bench.graph.wait_for_mark("mixed_3c", "error")
    bench.click("Redo")

    bench.verdict_is("restored")
    bench.shows("No problems found")
    notebook.screenshot("story-2-repaired")
    bench.click("See the comparison")
    expect(bench.lower.locator(".nbm-verdict")).to_be_in_viewport()
    expect(bench.lower.locator(".nbm-verdict")).to_contain_text("mixed_3c")
    expect(bench.lower.locator("img").first).to_be_visible()
    notebook.screenshot("story-3-comparison")

    bench.click("Undo")
    repairs.filter(has_text="changes the numbers").first.get_by_role("button", name="Apply").click()
    bench.click("Compare the two repairs")
    bench.verdict_is("different")
    assert notebook.value("bench.model.shapes['mixed_3c'].shape[2:]") == (14, 14)
    assert notebook.value("bench.state.undone[0].shapes['mixed_3c'].shape[2:]") == (14, 14)
    expect(bench.lower).to_contain_text("shapes agree")
    notebook.screenshot("story-4-two-repairs")

    bench.click("Undo")
    bench.shows("floor((112 - 3) / 2) + 1")
    bench.click("Apply")
    bench.shows("No problems found")
    bench.root.get_by_text("Save…").click()
    bench.root.get_by_label("Save model: file name").fill("story.onnx")
    notebook.page.keyboard.press("Enter")
    bench.shows(re.compile("Saved .*story.onnx"))
    onnx.checker.check_model(lab.folder / "story.onnx", full_check=True)
    (classes,) = run(lab.folder / "story.onnx", {"data": np.ones((1, 3, 224, 224), np.float32)}).values()
    assert classes.sum() == pytest.approx(1, abs=1e-4)
    assert not notebook.errors


def test_an_edit_its_diff_and_its_undo_touch_one_of_two_workbenches(lab):
    notebook = lab.open(EDGES, EDGES.replace("workbench", "other"))
    bench, other = Bench(notebook), Bench(notebook, 1)
    strides = "{}.model.snapshot.node('pool_medium').attrs['strides']"
    before = notebook.value(strides.format("workbench"))

    bench.graph.click("pool_medium")
    field = bench.side.get_by_label("strides")
    field.fill("5, 5")
    field.press("Enter")
    bench.shows("Step 1")
    expect(field).to_have_value("5, 5")
    assert notebook.value("(workbench.selected, other.selected)") == ("pool_medium", None)
    assert notebook.value(strides.format("workbench")) == (5, 5)
    assert notebook.value(strides.format("other")) == before
    expect(other.root.get_by_role("button", name="Undo")).to_be_disabled()

    field.fill("five")
    field.press("Enter")
    expect(bench.root.get_by_role("alert").first).to_contain_text("whole number")
    expect(field).to_have_value("5, 5")

    bench.tab("History")
    bench.click("Show changes")
    expect(bench.side.locator(".nbm-diff")).to_contain_text("[5, 5]")
    bench.graph.wait_for_mark("pool_medium", "changed")
    notebook.screenshot("workbench-diff", bench.root)

    bench.click("Undo")
    bench.tab("Details")
    expect(field).to_have_value(", ".join(map(str, before)))
    assert not notebook.errors


def test_fast_clicks_end_on_the_current_model_and_a_cell_can_add_a_check(lab):
    check = "@nbmodel.check\ndef mine(graph):\n    yield nbmodel.Problem('mine', 'My own finding.', severity='warning')"
    notebook = lab.open(EDGES, check, run=False)
    notebook.run(0)
    bench = Bench(notebook)
    bench.click("Apply")
    for name in ["Undo", "Redo"] * 5 + ["Undo"]:
        bench.click(name)
    notebook.wait_until("workbench.wait(0) and not workbench.model.steps")
    bench.graph.wait_for_mark("scales", "error")
    expect(bench.side).to_contain_text("shape-mismatch")
    expect(bench.root).not_to_contain_text("restored")

    notebook.run(1)
    bench.shows("My own finding.")


def test_a_saved_notebook_keeps_a_small_picture(lab):
    notebook = lab.open(EDGES)
    Bench(notebook).shows("shape-mismatch")
    notebook.command("docmanager:save")
    saved = notebook.path.read_text()
    assert '"image/png": "iVBOR' in saved
    assert len(saved) < 200_000


def test_notebook_7_opens_repairs_and_compares_from_the_gallery(lab):
    notebook = lab.open("import nbmodel\nnbmodel.Workbench()", app="notebook")
    assert "/user/me/notebooks/" in notebook.page.url
    notebook.page.get_by_role("button", name="Edge detector").click()
    bench = Bench(notebook)
    bench.click("Apply")
    bench.verdict_is("restored")
    notebook.screenshot("workbench-notebook-7")
