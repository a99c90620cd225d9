"""From running a cell to a drawn graph, beside Netron; and clicks and gestures at 50,000 nodes beside 500.

Everything runs in a real JupyterLab in Chromium, and is timed by the wall clock.
"""

from __future__ import annotations

import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import onnx
from playwright.sync_api import Locator

from benchmarks import models
from benchmarks.measure import Row
from tests.browser.graph import Graph
from tests.browser.lab import Lab, Notebook, chromium, jupyterlab

GOALS = {"minilm": (None, 3), "kokoro": (2, 5), "piper": (2, 5)}
"""For the first cell of a fresh kernel, and for a later one."""
SMALL, MIDDLE, LARGE = 500, 5_000, 50_000
REPEATS = 5
NETRON_PATIENCE = 45


def run() -> Iterator[Row]:
    with chromium() as browser, tempfile.TemporaryDirectory() as home, jupyterlab(browser, Path(home)) as lab:
        answer_netron_notice(lab)
        yield from _beside_netron(lab)
        yield from _at_scale(lab)


def answer_netron_notice(lab: Lab) -> None:
    """So that its cookie notice is not timed."""
    lab.context.add_cookies([{"name": "consent", "value": "1", "url": "http://127.0.0.1"}])


def netron_nodes(notebook: Notebook, cell: int) -> Locator:
    return notebook.output(cell).frame_locator("iframe").locator("body.default .node")


def workbench_cell(path: Path) -> str:
    return f"import nbmodel\nbench = nbmodel.Workbench({str(path)!r})\nbench"


def netron_cell(path: Path) -> str:
    return f"import netron\nnetron.widget(netron.start({str(path)!r}, address=('127.0.0.1', 0), browse=False), 560)"


def _beside_netron(lab: Lab) -> Iterator[Row]:
    for name, goals in GOALS.items():
        # Netron refuses the links that Hugging Face's cache is made of.
        path = shutil.copyfile(models.path(name), lab.folder / f"{name}.onnx")
        times = []
        for cell, draw in ((workbench_cell, draw_workbench), (netron_cell, draw_netron)):
            notebook = lab.open(cell(path), cell(path), run=False)
            times.append([draw(notebook, 0), draw(notebook, 1)])
            lab.close_notebooks()
        jobs = ("draw, first cell of a fresh kernel", "draw, on a page that has drawn before")
        for job, ours, theirs, goal in zip(jobs, *times, goals, strict=True):
            yield Row(job, name, ours, "Netron", theirs, goal)


def _start(notebook: Notebook, cell: int) -> float:
    return notebook.page.evaluate(
        """(cell) => {
          jupyterapp.shell.currentWidget.content.activeCellIndex = cell;
          jupyterapp.commands.execute("notebook:run-cell");
          return Date.now();
        }""",
        cell,
    )


def _when(page, condition: str, argument=None) -> float:
    """The time of the first frame in which `condition`, JavaScript of `it`, holds."""
    return page.wait_for_function(f"(it) => ({condition}) && Date.now()", arg=argument).json_value()


def draw_workbench(notebook: Notebook, cell: int) -> float:
    start = _start(notebook, cell)
    drawn = "document.querySelectorAll('.jp-Cell')[it].querySelector('.nbmodel-graph svg text')"
    seconds = (_when(notebook.page, drawn, cell) - start) / 1000
    notebook.wait_until("bench.wait(0)")
    return seconds


def draw_netron(notebook: Notebook, cell: int) -> float | None:
    start = _start(notebook, cell)
    # Netron's page allows no script from outside, so it is polled from here.
    nodes = netron_nodes(notebook, cell)
    while time.time() < start / 1000 + NETRON_PATIENCE:
        if nodes.count():
            return time.time() - start / 1000
        time.sleep(0.02)
    return None


def _at_scale(lab: Lab) -> Iterator[Row]:
    sizes = (SMALL, SMALL, MIDDLE, LARGE)
    for nodes in set(sizes):
        onnx.save(models.huge(nodes), lab.folder / f"{nodes}.onnx")
    notebook = lab.open(*(workbench_cell(lab.folder / f"{nodes}.onnx") for nodes in sizes), run=False)
    opening, gestures = {}, {}
    for cell, nodes in enumerate(sizes):
        opening[nodes] = draw_workbench(notebook, cell)
        if cell and nodes != MIDDLE:
            gestures[nodes] = dict(_gestures(notebook, Graph(notebook.output(cell))))
    large = f"{LARGE:,} nodes"
    yield Row(
        "draw", large, opening[LARGE], f"{LARGE // MIDDLE} × {MIDDLE:,} nodes", opening[MIDDLE] * LARGE / MIDDLE, 1
    )
    for job, seconds in gestures[LARGE].items():
        yield Row(job, large, seconds, f"{SMALL} nodes", gestures[SMALL][job], 0.5)


def _gestures(notebook: Notebook, graph: Graph) -> Iterator[tuple[str, float]]:
    notebook.execute(
        "nodes = bench.model.snapshot.main.nodes; pair = [node.id for node in nodes[len(nodes) // 2 :][:2]]"
    )
    pair = notebook.value("pair")
    notebook.execute("bench.selected = pair[1]")
    for state in ("folded", "unfolded"):
        if state == "unfolded":
            notebook.execute("bench.graph.unfold()")
            graph.wait_for(f"scene.ids.length > {notebook.value('len(nodes)')}")
        times = {
            "click to details": [_click(graph, pair[turn % 2]) for turn in range(REPEATS + 1)],
            "zoom to settled": [_wheel(graph, 0, 100 * (-1) ** turn) for turn in range(REPEATS + 1)],
            "pan to settled": [_wheel(graph, 100 * (-1) ** turn, 0) for turn in range(REPEATS + 1)],
        }
        for job, seconds in times.items():
            yield f"{job}, {state}", statistics.median(seconds[1:])


def _timed(graph: Graph, event: str) -> None:
    graph.root.evaluate(
        "(root, name) => root.addEventListener(name, () => (root.at = Date.now()), { once: true })", event
    )


def _click(graph: Graph, node: str) -> float:
    _timed(graph, "pointerup")
    graph.click(node)
    names = "[...it[0].closest('.nbmodel-workbench').querySelectorAll('.nbm-side h3 + .nbm-hint')]"
    shown = f"{names}.some((name) => name.textContent === it[1])"
    return (_when(graph.page, shown, [graph.root.element_handle(), node]) - graph.ask("viewer.root.at")) / 1000


def _wheel(graph: Graph, dx: int, dy: int) -> float:
    root = graph.root.element_handle()
    graph.ask("viewer.root.at = 0")
    _timed(graph, "wheel")
    graph.page.mouse.wheel(dx, dy)
    return (_when(graph.page, "it.at && 'settled' in it.dataset", root) - graph.ask("viewer.root.at")) / 1000
