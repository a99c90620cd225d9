"""`python -m benchmarks.side_by_side` writes screenshots/beside-netron-*.png: each model as both viewers open it."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

import nbmodel
from benchmarks import models
from benchmarks.drawing import answer_netron_notice, netron_nodes
from tests.browser.graph import Graph
from tests.browser.lab import chromium, jupyterlab

CELL = """
import ipywidgets, netron
from nbmodel.widgets.graph import GraphView

ours = GraphView("{name}.onnx")
ours.layout = dict(width="50%", height="640px")
frame = netron.widget(netron.start("{name}.onnx", address=("127.0.0.1", 0), browse=False), 640)
ipywidgets.HBox([ours, ipywidgets.HTML(frame._repr_html_(), layout=dict(width="50%", margin="0 0 0 8px"))])
"""


def main() -> None:
    with chromium() as browser, tempfile.TemporaryDirectory() as home, jupyterlab(browser, Path(home)) as lab:
        answer_netron_notice(lab)
        nbmodel.gallery.control_flow().save(lab.folder / "control-flow.onnx")
        for name in ("resnet18", "minilm", "piper"):
            shutil.copyfile(models.path(name), lab.folder / f"{name}.onnx")
        names = sorted(path.stem for path in lab.folder.glob("*.onnx"))
        notebook = lab.open(*(CELL.format(name=name) for name in names), run=False)
        for cell in range(len(names)):
            notebook.run(cell)
            Graph(notebook.output(cell))
            netron_nodes(notebook, cell).first.wait_for(state="attached")
            notebook.wait_until("ours.state.findings is not None")
        for theme in ("light", "dark"):
            notebook.set_theme(theme)
            notebook.page.emulate_media(color_scheme=theme)
            for cell, name in enumerate(names):
                notebook.screenshot(f"beside-netron-{name}-{theme}", notebook.output(cell).locator(".widget-hbox"))


if __name__ == "__main__":
    main()
