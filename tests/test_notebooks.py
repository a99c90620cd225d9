"""Each tutorial runs from top to bottom, and its exercise tells the blank answer from the printed solution."""

import ast
from copy import deepcopy
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

TUTORIALS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
PUBLIC = ("nbmodel.figures", "nbmodel.gallery", "nbmodel.widgets")


def tutorials(mark_downloads=False):
    return [
        pytest.param(
            path, id=path.stem, marks=[pytest.mark.hub] * (mark_downloads and b"resnet18" in path.read_bytes())
        )
        for path in TUTORIALS
    ]


def tagged(notebook, tag):
    (cell,) = (cell for cell in notebook.cells if tag in cell.metadata.get("tags", ()))
    return cell


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


@pytest.mark.parametrize("path", tutorials(mark_downloads=True))
def test_it_runs_and_its_exercise_checks_itself(path, tmp_path):
    notebook = nbformat.read(path, 4)
    check = tagged(notebook, "check")
    solution = tagged(notebook, "solution").source.split("```python")[1].split("```")[0]
    notebook.cells += [nbformat.v4.new_code_cell(solution), deepcopy(check)]
    NotebookClient(
        notebook, timeout=300, store_widget_state=False, resources={"metadata": {"path": tmp_path}}
    ).execute()
    assert printed(check).startswith("Not yet:")
    assert printed(notebook.cells[-1]).startswith("Right:")


@pytest.mark.parametrize("path", tutorials())
def test_it_is_small_and_keeps_a_picture_without_a_kernel(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    saved = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in data or "<img" in data.get("text/html", "") for data in saved)
    assert not any("application/vnd.jupyter.widget-view+json" in data for data in saved)
    assert path.stat().st_size < 400_000


@pytest.mark.parametrize("path", tutorials())
def test_it_uses_only_the_public_surface(path):
    code = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code")
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
        if isinstance(node, ast.ImportFrom) and node.module.startswith("nbmodel."):
            assert node.module.startswith(PUBLIC)
