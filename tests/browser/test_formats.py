"""A model of each foreign format opens in the workbench."""

import pytest
from playwright.sync_api import expect

from tests.browser.graph import Graph
from tests.browser.lab import PATIENCE
from tests.samples import SHARED

pytestmark = [pytest.mark.browser, pytest.mark.skipif(not SHARED.is_dir(), reason="the outside corpus is absent")]


@pytest.mark.parametrize(
    ("case", "shapes", "words"),
    [
        ("mxnet/inception_bn_original", {"data": (1, 3, 224, 224)}, "max_pool_1"),
        ("tfjs/deeplabcut_resnet101", {"fifo_queue_Dequeue": (1, 72, 104, 3)}, "All 41 weight shards are missing"),
        ("nnvm/resnet50_tf", {"input_tensor": (1, 224, 224, 3)}, "stand-ins"),
        ("mlir/rvm_segmentation", None, "stand-ins"),
    ],
)
def test_it_is_drawn_with_its_findings(lab, case, shapes, words):
    notebook = lab.open(
        f"import nbmodel\nnbmodel.Workbench(nbmodel.load({str(SHARED / 'formats' / case)!r}, {shapes}))"
    )
    bench = notebook.page.locator(".nbmodel-workbench")
    expect(bench.locator(".nbm-side")).to_contain_text(words)
    graph = Graph(bench)
    expect(graph.labels.filter(has_text="×").first).to_be_attached(timeout=PATIENCE * 1000)
    graph.settle()
    notebook.screenshot(f"format-{case.split('/')[0]}")
