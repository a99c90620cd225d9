"""Start JupyterLab on a notebook that shows the workbench."""

from __future__ import annotations

import itertools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import nbformat

from nbmodel.formats.files import write_text
from nbmodel.graph import NbmodelError
from nbmodel.graph.sizes import Sizes
from nbmodel.model import load

FIRST_TUTORIAL = "01_repair_a_model.ipynb"
_PACKAGE = Path(__file__).parents[1]


def launch(model: str | None, sizes: Sizes, options: Sequence[str]) -> None:
    from jupyterlab.labapp import LabApp

    notebook = workbench_notebook(model, sizes) if model else first_tutorial()
    # Root is the usual user in a container, and Jupyter's token still guards the server.
    as_root = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    LabApp.launch_instance([str(notebook), *as_root, *options])


def first_tutorial() -> Path:
    """The tutorial in a clone; elsewhere a copy in the working folder, where earlier edits are kept."""
    if not (_PACKAGE / "notebooks").is_dir():
        return _PACKAGE.parent / "notebooks" / FIRST_TUTORIAL
    folder = Path("nbmodel-tutorials").absolute()
    try:
        folder.mkdir(exist_ok=True)
        for file in (_PACKAGE / "notebooks").glob("*.ipynb"):
            if not (folder / file.name).exists():
                shutil.copyfile(file, folder / file.name)
    except OSError as error:
        raise NbmodelError(
            f"The tutorials cannot be copied to {folder}: {error.strerror}. Start in another folder."
        ) from None
    return folder / FIRST_TUTORIAL


def workbench_notebook(model: str, sizes: Sizes) -> Path:
    """A new notebook in the working folder, whose one cell opens `model`."""
    path = Path(model).expanduser().absolute()
    load(path, sizes)
    arguments = repr(str(path)) + (f", shapes={dict(sizes)!r}" if sizes else "")
    source = f"import nbmodel\n\nworkbench = nbmodel.Workbench({arguments})\nworkbench"
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)], metadata={"kernelspec": kernel})
    names = (Path(f"{path.stem}-workbench{number or ''}.ipynb").absolute() for number in itertools.count())
    target = next(name for name in names if not name.exists())
    write_text(target, nbformat.writes(notebook))
    return target
