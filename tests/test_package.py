"""The package as it is imported and installed."""

import subprocess
import sys
import zipfile
from pathlib import Path

import onnx
from hatchling.builders.wheel import WheelBuilder

import nbmodel
from tests.samples import parse
from tests.test_model import BROKEN

ROOT = Path(__file__).parents[1]


def python(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, check=True).stdout


def test_every_public_name_exists_and_is_in_the_api_page():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    members = [name for name in vars(nbmodel.Model) if not name.startswith("_")]
    assert all(getattr(nbmodel, name) for name in nbmodel.__all__)
    assert [name for name in (*nbmodel.__all__, *members) if name not in page] == []


def test_diagnosing_and_repairing_loads_nothing_heavy(tmp_path):
    onnx.save(parse(BROKEN), tmp_path / "m.onnx")
    code = "import nbmodel, sys; nbmodel.load('m.onnx').repair().findings; print(*sys.modules)"
    heavy = {"plotly", "ipywidgets", "onnxruntime", "sympy", "onnx_ir", "networkx"}
    assert heavy & set(python(code, tmp_path).split()) == set()


def test_the_wheel_is_whole_and_repairs_and_compares_away_from_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    sources = [path for path in (ROOT / "nbmodel").rglob("*.*") if "__pycache__" not in path.parts]
    assert [path for path in sources if not (tmp_path / path.relative_to(ROOT)).exists()] == []
    code = """import nbmodel, nbmodel.widgets.launch as launch
model = nbmodel.gallery.edge_detector()
print(nbmodel.__file__, nbmodel.compare(model, model.repair()).verdict, launch.first_tutorial().exists(), sep="\\n")"""
    assert python(code, tmp_path).splitlines() == [str(tmp_path / "nbmodel" / "__init__.py"), "restored", "True"]
