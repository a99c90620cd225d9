import numpy as np
import pytest

import nbmodel
from nbmodel.widgets.details import DetailsPanel
from tests.samples import parse
from tests.widgets.broken import pooled
from tests.widgets.driver import buttons, click, enter, page, send, text


def details(node, model=None):
    panel = DetailsPanel(model or pooled(ceil=1))
    panel.state.select(node)
    return panel


def attributes(panel, node):
    return panel.state.model.snapshot.node(node).attrs


def test_without_a_selection_it_shows_the_inputs_and_a_hint():
    shown = text(DetailsPanel(pooled()))
    assert "Click a node" in shown
    assert "xfloat321388" in shown


@pytest.mark.parametrize("typed", ["1, 1", "[1, 1]", " (1,1) ", "1 1"])
def test_an_edited_stride_changes_the_shape(typed):
    panel = details("pool")
    enter(panel, "strides", typed)
    assert panel.state.shapes["p"].shape == (1, 3, 6, 6)
    assert [step.name for step in panel.state.model.steps] == ["set-attribute"]


def test_an_emptied_field_removes_the_attribute_and_an_unset_one_can_be_set():
    panel = details("pool")
    enter(panel, "ceil_mode", "")
    enter(panel, "auto_pad", "SAME_UPPER")
    assert attributes(panel, "pool") == {"kernel_shape": (3, 3), "strides": (2, 2), "auto_pad": "SAME_UPPER"}


def test_a_bad_value_is_an_error_in_the_panel_and_no_step():
    panel = details("pool")
    enter(panel, "strides", "two")
    assert "whole number" in page(panel).find(role="alert").get_text()
    assert not panel.state.model.steps


@pytest.mark.parametrize(
    ("button", "typed", "ops"),
    [
        ("Bypass", {}, ["MaxPool", "Conv", "Concat"]),
        ("Delete", {}, ["MaxPool", "Conv", "Concat"]),
        ("Insert", {"op": "Cast", "setting": "float16"}, ["MaxPool", "Cast", "Relu", "Conv", "Concat"]),
        ("Insert", {"op": "Transpose", "setting": "0,1,3,2"}, ["MaxPool", "Transpose", "Relu", "Conv", "Concat"]),
        ("Insert", {"op": "Pad", "setting": "0,0,1,1,0,0,1,1"}, ["MaxPool", "Pad", "Relu", "Conv", "Concat"]),
        ("Cut out", {}, ["MaxPool", "Relu"]),
        ("Cut out", {"inputs": "p"}, ["Relu"]),
    ],
)
def test_each_edit_is_one_step(button, typed, ops):
    panel = details("act")
    click(panel, button, **typed)
    assert [node.op for node in panel.state.model.snapshot.main.nodes] == ops
    assert len(panel.state.model.steps) == 1


def test_rename_reconnect_and_mark_output():
    panel = details("act")
    click(panel, "Rename", name="relu")
    click(panel, "Reconnect", value="c")
    panel.state.select("pool", "p")
    click(panel, "Mark as an output")
    graph = panel.state.model.snapshot
    assert graph.node("relu").inputs == ("c",)
    assert [value.name for value in graph.main.outputs] == ["y", "p"]


def test_a_second_click_on_a_button_of_the_previous_model_does_nothing():
    panel = details("act")
    token = buttons(panel, "Bypass")[0]["data-click"]
    send(panel, token)
    send(panel, token)
    assert (len(panel.state.model.steps), panel.state.error) == (1, "")


def test_a_node_shows_its_own_arithmetic():
    assert "Makes axis 2: ceil((8 - 3) / 2) + 1 = 4." in text(details("pool"))


def test_a_dimension_is_explained_and_its_chain_is_lit():
    panel = details("act")
    click(panel, "4", nth=-1)
    assert "ceil((8 - 3) / 2) + 1" in text(panel)
    assert "pool" in panel.state.highlight
    assert "conv" not in panel.state.highlight
    click(panel, "4", nth=-1)
    assert panel.state.highlight == ()


def test_a_weight_is_read_only_when_asked(monkeypatch):
    model, reads = pooled(), []
    weight = model.weight("w")
    monkeypatch.setattr(nbmodel.Model, "weight", lambda _, key: reads.append(key) or weight)
    panel = details("conv", model)
    assert "Range" not in text(panel)
    assert not reads
    click(panel, "Show values")
    assert f"{weight.min():.4g} to {weight.max():.4g}" in text(panel)
    assert reads == ["w"]
    assert [figure.data[0].type for figure in panel.figures] == ["bar", "image"]
    panel.state.select("act")
    assert panel.figures == ()


def test_a_small_constant_is_spelled_out():
    proto = parse("g (float[2, 3] x) => (float[?] y) { [flat] y = Reshape (x, to) }", to=np.array([-1]))
    assert "[-1]" in text(details("flat", nbmodel.load(proto)))


def test_an_imported_node_shows_its_original_operator():
    proto = parse("g (float[2] x) => (float[2] y) { [act] y = Relu (x) }")
    proto.graph.node[0].metadata_props.add(key="nbmodel.origin.op", value="Activation")
    proto.graph.node[0].metadata_props.add(key="nbmodel.origin.attributes", value='{"act_type": "relu"}')
    assert "OperatorActivationact_typerelu" in text(details("act", nbmodel.load(proto)))
