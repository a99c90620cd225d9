import tracemalloc

import numpy as np
import onnx

import nbmodel
from nbmodel.graph.weights import Source
from tests.samples import parse

NET = """g (float[n,2,8,8] x) => (float[n,32,6,6] y) {
    [conv] c = Conv(x, w) [relu] r = Relu(c) [tanh] t = Tanh(c) [add] y = Add(r, t) }"""
W = np.random.default_rng(0).normal(size=(32, 2, 3, 3)).astype(np.float32)


def net(text=NET, w=W, **options):
    return nbmodel.load(parse(text, w=w, **options))


def texts(differences):
    return [str(difference) for difference in differences]


def test_a_model_does_not_differ_from_a_second_reading():
    found = net().diff(net())
    assert not found
    assert str(found) == "No differences."


def test_an_attribute_shows_with_the_shapes_that_it_moves():
    found = net().diff(net().set_attribute("conv", "strides", [2, 2]))
    assert texts(found.changed["conv"]) == [
        "attribute `strides`: none → [2, 2]",
        "shape of `c`: float32 n×32×6×6 → float32 n×32×3×3",
    ]
    assert found.reshaped == {"relu", "tanh", "add"}
    assert found.headline.startswith("1 node changed, 3 nodes with a new shape")
    assert texts(found.model) == ["output `y`: float32 n×32×6×6 → float32 n×32×3×3"]


def test_a_default_that_is_written_out_is_no_difference():
    assert not net().diff(net().set_attribute("conv", "group", 1))


def test_added_and_removed_nodes_show_with_the_inputs_that_they_change():
    found = net().diff(net().bypass("tanh").insert("relu", 0, "Cast", to="float32"))
    assert (found.added, found.removed) == (("relu_Cast",), ("tanh",))
    assert texts(found.changed["add"]) == ["input 1: `t` → `c`"]
    assert found.headline == "1 node added, 1 node removed and 2 nodes changed."


def test_other_names_are_matched_by_structure():
    other = "h (float[b,2,8,8] x) => (float[b,32,6,6] y) { p = Conv(x, w) s = Tanh(p) q = Relu(p) y = Add(q, s) }"
    found = net().diff(net(other))
    assert not found
    assert found.pairs["tanh"] == "Tanh@s"


def test_a_rename_shows():
    model = net()
    assert texts(model.diff(model.rename("conv", "stem")).changed["conv"]) == ["name: conv → stem"]


def test_one_changed_value_in_a_weight_is_found():
    other = W.copy()
    other[-1, -1, -1, -1] += 0.5
    assert texts(net().diff(net(w=other)).changed["conv"]) == ["input 1, `w`: 1 value changed, by up to 0.5"]


def test_a_constant_is_compared_by_its_values_wherever_it_is_stored():
    text = "g (float[2] x) => (float[2] y) {{ {} [add] y = Add(x, w) }}"
    stored = net(text.format(""), w=np.float32([1, 2]))
    same, other = (nbmodel.load(parse(text.format(f"w = Constant<value=float[2]{{1,{n}}}>()"))) for n in (2, 3))
    assert not stored.diff(same).changed
    assert texts(same.diff(other).changed["add"]) == ["input 1, `w`: [1.0, 2.0] → [1.0, 3.0]"]


def test_inputs_outputs_and_opsets_show():
    other = net(NET.replace(" x)", " image)").replace("(x,", "(image,"), opset=19).mark_output("c")
    found = net().diff(other)
    assert texts(found.model) == [
        "input `x`: renamed to `image`",
        "output `c`: added, float32 n×32×6×6",
        "opset: 18 → 19",
    ]
    assert not found.changed


def test_shared_weights_are_not_read(monkeypatch):
    model = net()
    other = model.bypass("tanh")
    monkeypatch.setattr(Source, "reader", None)
    assert "conv" not in model.diff(other).changed


def test_large_weights_are_streamed(tmp_path):
    text = "g (float[1,4096] x) => (float[1,8192] y) { [dense] y = MatMul(x, w) }"
    weight = np.zeros((4096, 8192), np.float32)
    for name in "ab":
        onnx.save(parse(text, w=weight), tmp_path / name)
        weight[-1, -1] = 2
    a, b = nbmodel.load(tmp_path / "a"), nbmodel.load(tmp_path / "b")
    tracemalloc.start()
    found = a.diff(b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "1 value changed, by up to 2" in str(found)
    assert peak < weight.nbytes / 2


def test_weights_that_cannot_be_read_are_never_called_the_same(tmp_path):
    onnx.save(parse(NET, w=W), tmp_path / "a.onnx", save_as_external_data=True, location="data")
    (tmp_path / "data").unlink()
    assert "not compared" in str(net().diff(tmp_path / "a.onnx"))
