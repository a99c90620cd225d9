"""The command line: its JSON, its exit status, and what it writes."""

import json
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from jupyterlab.labapp import LabApp

from nbmodel.cli import main
from tests.samples import parse, run
from tests.test_model import BROKEN


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(BROKEN), "broken.onnx")
    np.savez("inputs.npz", x=np.random.default_rng(0).normal(size=(2, 1, 8, 8)).astype(np.float32))


def call(line):
    return CliRunner().invoke(main, line.split())


def call_json(line):
    result = call(f"{line} --json")
    return result.exit_code, json.loads(result.stdout)


def test_check_names_the_symptom_the_cause_and_the_repairs():
    status, result = call_json("check broken.onnx")
    (finding,) = result["findings"]
    assert (status, finding["severity"], finding["node"], finding["culprits"]) == (1, "error", "sum", ["pool"])
    assert [(repair["name"], repair["effect"]) for repair in finding["repairs"]][::2] == [
        ("pool-pads", "restores"),
        ("pool-pads", "changes"),
    ]


def test_shapes_are_formulas_until_sizes_are_given():
    free, given = call_json("shapes broken.onnx")[1], call_json("shapes broken.onnx --shape x=5,1,8,8")[1]
    assert free["symbols"] == {"N": ["x", 0]}
    assert free["values"]["a"] == {"dtype": "float32", "shape": ["N", 1, 3, 3], "scope": "main"}
    assert given["values"]["a"]["shape"] == [5, 1, 3, 3]


def test_repair_writes_a_model_that_runs_and_a_recipe_that_does_the_same():
    status, result = call_json("repair broken.onnx -o fixed.onnx --save-recipe recipe.json")
    assert (status, [step["name"] for step in result["applied"]]) == (0, ["pool-pads"])
    onnx.checker.check_model("fixed.onnx", full_check=True)
    assert run("fixed.onnx", dict(np.load("inputs.npz")))["y"].shape == (2, 1, 4, 4)
    assert call("repair broken.onnx -o again.onnx --recipe recipe.json").exit_code == 0
    assert Path("again.onnx").read_bytes() == Path("fixed.onnx").read_bytes()


def test_a_pass_with_nothing_to_do_is_reported_and_the_error_remains():
    status, result = call_json("repair broken.onnx -o out.onnx --pass sort-nodes")
    assert (status, result["applied"], result["skipped"][0]["name"]) == (1, [], "sort-nodes")


def test_compare_is_a_gate():
    call("repair broken.onnx -o fixed.onnx")
    assert "changed the numbers" in call("repair broken.onnx -o padded.onnx --pass pool-pads:variant=pad-both").stdout
    cases = {"fixed.onnx fixed.onnx": (0, "identical"), "broken.onnx fixed.onnx": (0, "restored")}
    for pair, expected in cases.items():
        status, result = call_json(f"compare {pair} --inputs inputs.npz")
        assert (status, result["verdict"]) == expected
    status, result = call_json("compare fixed.onnx padded.onnx --inputs inputs.npz --layers -o report.html")
    assert (status, result["verdict"], result["first_divergence"]) == (1, "different", "a")
    assert "different" in Path("report.html").read_text(encoding="utf-8").lower()
    assert call("compare fixed.onnx padded.onnx --inputs inputs.npz --atol 100").exit_code == 0


def test_scopes_go_to_a_file_and_into_the_model():
    status, result = call_json("scopes broken.onnx -o scopes.json --annotate annotated.onnx")
    assert (status, result) == (0, json.loads(Path("scopes.json").read_text()))
    assert json.loads(onnx.load("annotated.onnx").metadata_props[0].value) == result


def test_convert_repairs_nothing_and_export_needs_no_kernel():
    assert call("convert broken.onnx -o same.onnx").exit_code == call("export broken.onnx -o g.svg").exit_code == 0
    assert onnx.load("same.onnx") == parse(BROKEN)
    assert "MaxPool" in Path("g.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("check absent.onnx", "absent.onnx"),
        ("check inputs.npz", "zip archive"),
        ("check broken.onnx --shape x=1,three", "NAME=1,3,224,224"),
        ("check broken.onnx --target tomorrow", "not a known target"),
        ("shapes broken.onnx --shape q=1", "no input `q`"),
        ("repair broken.onnx -o no/such/folder.onnx", "does not exist"),
        ("repair broken.onnx -o out.onnx --pass polish", "no repair `polish`"),
        ("compare broken.onnx broken.onnx --inputs absent", "absent"),
        ("export broken.onnx -o graph.gif", ".svg"),
        ("lab absent.onnx", "absent.onnx"),
    ],
)
def test_an_unusable_call_gives_one_message_and_status_2(line, words):
    result = call(line)
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert words in result.stderr


def test_a_name_cannot_steer_the_terminal():
    proto = parse(BROKEN)
    proto.graph.node[0].name = "\x1b]0;title\x07"
    onnx.save(proto, "odd.onnx")
    assert "`?]0;title?`" in CliRunner().invoke(main, ["check", "odd.onnx"], color=True).stdout


def test_lab_opens_the_tutorial_or_a_new_notebook_for_the_model(monkeypatch):
    calls = []
    monkeypatch.setattr(LabApp, "launch_instance", calls.append)
    for line in ("lab --no-browser", "lab broken.onnx --shape x=1,1,8,8", "lab broken.onnx"):
        assert call(line).exit_code == 0
    tutorial, first, second = (Path(arguments[0]) for arguments in calls)
    assert (tutorial.name, tutorial.exists(), calls[0][-1]) == ("01_repair_a_model.ipynb", True, "--no-browser")
    assert first != second
    assert "shapes={'x': (1, 1, 8, 8)}" in nbformat.read(first, 4).cells[0].source


def test_the_module_runs_as_a_program_and_prints_nothing_but_json():
    done = subprocess.run([sys.executable, "-m", "nbmodel", "check", "broken.onnx", "--json"], capture_output=True)
    assert (done.returncode, done.stderr, len(json.loads(done.stdout)["findings"])) == (1, b"", 1)
