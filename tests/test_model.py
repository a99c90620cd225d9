"""The facade: input sizes, history, and steps written out and taken again."""

import json
import runpy
from pathlib import Path

import jsonschema
import numpy as np
import onnx
import pytest

import nbmodel
from nbmodel import NbmodelError
from nbmodel.graph.sizes import parse_shapes
from nbmodel.model import History
from tests.samples import parse

BROKEN = """g (float[N,1,8,8] x) => (float[N,1,4,4] y) {
    [pool] a = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (x)
    [half] b = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
    [sum] y = Add(a, b)
}"""


def test_given_sizes_are_looked_at_and_never_written():
    fixed = nbmodel.load(parse(BROKEN), shapes={"x": np.array([3, 1, 8, 8])}).repair()
    assert fixed.shapes["y"].shape == (3, 1, 4, 4)
    assert fixed.to_proto().graph.input == parse(BROKEN).graph.input


@pytest.mark.parametrize(
    ("shapes", "words"),
    [({"y": (1,)}, "no input `y`.*`x`"), ({"x": (1, 1)}, "4 dimensions"), ({"x": (1.5, 1, 8, 8)}, "whole numbers")],
)
def test_unusable_sizes_are_refused(shapes, words):
    with pytest.raises(NbmodelError, match=words):
        nbmodel.load(parse(BROKEN), shapes)


@pytest.mark.parametrize("text", ["in:0=1,3", " in:0 = 1x3", "in:0=[1, 3]", "in:0=(1,3,)", "in:0=1×3", "in:0=1 3"])
def test_sizes_read_the_same_however_they_are_typed(text):
    assert parse_shapes([text]) == {"in:0": (1, 3)}


def test_a_repair_leaves_the_model_it_started_from_alone():
    model = nbmodel.load(parse(BROKEN))
    fixed = model.apply("pool-pads")
    assert (fixed.previous, fixed.original, [step.name for step in fixed.steps]) == (model, model, ["pool-pads"])
    assert model.to_proto() == parse(BROKEN)


def test_an_unknown_repair_gets_a_suggestion():
    with pytest.raises(NbmodelError, match="`pool-pads`"):
        nbmodel.load(parse(BROKEN)).apply("pool-pad")


def test_a_new_step_drops_what_was_undone():
    model = nbmodel.load(parse(BROKEN))
    first, second = model.repair(), model.apply("pool-pads", variant="pad-both")
    history = History.of(first).undo()
    assert (history.current, history.redo().current, history.can_undo) == (model, first, False)
    assert history.push(second).models == (model, second)


def test_the_script_makes_the_same_model_whatever_the_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(BROKEN), "it's.onnx")
    model = nbmodel.load("it's.onnx").rename("half", "'\"); raise SystemExit #").apply("pool-pads", variant="pad-end")
    Path("steps.py").write_text(model.script(), encoding="utf-8")
    runpy.run_path("steps.py")
    assert onnx.load("it's.repaired.onnx") == model.to_proto()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_replays_on_the_next_export_and_names_the_steps_that_no_longer_apply(tmp_path, encoding):
    text = nbmodel.load(parse(BROKEN)).repair().rename("half", "halve").recipe().to_json()
    jsonschema.validate(
        json.loads(text), json.loads((Path(__file__).parents[1] / "docs/recipe.schema.json").read_text())
    )
    (tmp_path / "recipe.json").write_text(text, encoding=encoding, newline="\r\n")
    replay = nbmodel.load(parse(BROKEN.replace("[half]", "[h]").replace("[sum]", "[s]"))).replay(
        tmp_path / "recipe.json"
    )
    assert replay.model.shapes["y"].shape[2:] == (4, 4)
    assert [(step.name, "no node `half`" in why) for step, why in replay.skipped] == [("rename", True)]


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"version": 1, "steps": [{"nom": 1}]}', '{"version": 9}'])
def test_a_file_that_is_no_recipe_is_refused(tmp_path, text):
    (tmp_path / "recipe.json").write_text(text)
    with pytest.raises(NbmodelError, match=r"recipe\.json"):
        nbmodel.load(parse(BROKEN)).replay(tmp_path / "recipe.json")


def test_a_recipe_of_version_1_still_replays(tmp_path):
    (tmp_path / "recipe.json").write_text(
        """{"version": 1, "shapes": {"x": [2, 1, 8, 8]}, "target": null, "steps": [
        {"name": "pool-pads", "title": "Pad the end of `pool`", "effect": "restores",
         "options": {"code": "shape-mismatch", "at": "sum", "variant": "pad-end"}}]}"""
    )
    replay = nbmodel.load(parse(BROKEN)).replay(tmp_path / "recipe.json")
    assert (replay.skipped, replay.model.snapshot.node("pool").attrs["pads"]) == ((), (0, 0, 1, 1))


def test_each_side_of_a_comparison_takes_the_sizes_of_its_own_inputs():
    a, b = (parse(f"g (float[N] {name}) => (float[N] y) {{ y = Neg({name}) }}") for name in "pq")
    report = nbmodel.compare(a, b, shapes={"p": (5,), "q": (5,)})
    assert (report.verdict, report.outputs["y"].shapes) == ("identical", ((5,), (5,)))
    with pytest.raises(NbmodelError, match="no input `r`"):
        nbmodel.compare(a, b, shapes={"r": (5,)})


def test_a_variable_that_is_given_a_size_is_an_input_on_both_sides():
    text = b"Graph(%x, %scale) {\n  %2 = broadcast_mul(%x, %scale)\n  ret %2\n}\n"
    shapes = {"x": (2, 4), "scale": (4,)}
    assert nbmodel.compare(text, nbmodel.load(text, shapes).to_proto(), shapes=shapes).verdict == "identical"
