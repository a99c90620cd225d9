import contextlib

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbmodel
from nbmodel.graph import NbmodelError
from tests.samples import parse, run

NET = """g (float[n,2,8,8] x) => (float[n,3,6,6] y) <float[n,3,6,6] c, float[n,3,6,6] r> {
    [conv] c = Conv(x, w) [relu] r = Relu(c) [tanh] t = Tanh(c) [add] y = Add(r, t) }"""
BRANCHES = """g (float[4,4] x, bool c) => (float[4,4] y) {
    [flip] f = Transpose<perm=[1,0]>(x)
    [choice] y = If(c) <then_branch = t () => (float[4,4] u) { [inner] u = Relu(f) },
                        else_branch = e () => (float[4,4] v) { [other] v = Neg(f) }> }"""
X = np.random.default_rng(0).normal(size=(2, 2, 8, 8)).astype(np.float32)


def net(**options):
    return nbmodel.load(parse(NET, w=(3, 2, 3, 3), **options))


def outputs(model, **feed):
    proto = model.to_proto()
    onnx.checker.check_model(proto, full_check=True)
    return run(proto, feed or {"x": X})


def dims(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


CONV = outputs(net().mark_output("c"))["c"]


def test_a_new_stride_replaces_the_stored_shapes_and_keeps_the_batch_free():
    model = net().with_shapes({"x": (1, 2, 8, 8)}).set_attribute("conv", "strides", [2, 2])
    assert dims(model.to_proto().graph.output[0]) == ["n", 3, 3, 3]
    np.testing.assert_allclose(outputs(model)["y"], outputs(net())["y"][..., ::2, ::2], atol=1e-5)
    assert outputs(model.set_attribute("conv", "strides", None))["y"].shape == (2, 3, 6, 6)


def test_an_edit_that_moves_no_shape_keeps_them():
    model = net().set_attribute("conv", "group", 1)
    assert [value.name for value in model.to_proto().graph.value_info] == ["c", "r"]


def test_an_edit_that_breaks_the_model_can_be_set_right_by_another():
    broken = net().insert("add", 0, "Pad", pads=[0, 0, 1, 1] * 2)
    assert broken.findings
    assert outputs(broken.insert("add", 1, "Pad", pads=[0, 0, 1, 1] * 2))["y"].shape == (2, 3, 8, 8)


def test_attributes_take_the_type_of_the_schema():
    text = "g (float[2] x) => (float[2] y) { [a] p = LeakyRelu(x) [b] y = Cast<to=1>(p) }"
    model = nbmodel.load(parse(text)).set_attribute("a", "alpha", 2).set_attribute("b", "to", "int32")
    result = outputs(model, x=np.float32([-3, 4]))["y"]
    assert (result.dtype, result.tolist()) == (np.int32, [-6, 4])


def test_the_value_of_a_constant_keeps_its_type():
    text = "g (float[6] x) => (float[2,3] y) { [s] s = Constant<value=int64[2]{2,3}>() y = Reshape(x, s) }"
    model = nbmodel.load(parse(text)).set_attribute("s", "value", [3, 2])
    assert outputs(model, x=np.zeros(6, np.float32))["y"].shape == (3, 2)


def test_shapes_in_bodies_follow_an_edit_outside():
    model = nbmodel.load(parse(BRANCHES)).insert("flip", 0, "Pad", pads=[0, 0, 1, 0])
    assert outputs(model, x=np.ones((4, 4), np.float32), c=np.array(True))["y"].shape == (4, 5)


def test_a_renamed_node_answers_to_its_new_name():
    assert net().rename("conv", "stem").snapshot.node("stem").id == "conv"


def test_bypass_joins_the_input_to_the_readers():
    np.testing.assert_allclose(outputs(net().bypass("relu"))["y"], CONV + np.tanh(CONV), atol=1e-5)


def test_bypassing_the_last_node_keeps_the_name_of_the_output():
    model = net().bypass("add")
    assert [node.op for node in model.snapshot.main.nodes] == ["Conv", "Relu"]
    np.testing.assert_allclose(outputs(model)["y"], np.maximum(CONV, 0), atol=1e-5)


def test_bypass_drops_the_weights_and_declares_the_new_shape():
    model = net().bypass("conv")
    assert not model.to_proto().graph.initializer
    assert outputs(model)["y"].shape == X.shape


def test_a_body_never_returns_an_outer_value_directly():
    x = -np.eye(4, k=1, dtype=np.float32)
    assert (outputs(nbmodel.load(parse(BRANCHES)).bypass("inner"), x=x, c=np.array(True))["y"] == x.T).all()


def test_deleting_the_last_node_ends_the_model_before_it():
    assert list(outputs(net().delete("add"))) == ["r", "t"]


def test_the_readers_of_a_deleted_node_can_be_reconnected():
    model = net().delete("relu")
    assert model.snapshot.index.values["r"].kind == "missing"
    np.testing.assert_allclose(outputs(model.reconnect("add", 0, "t"))["y"], 2 * np.tanh(CONV), atol=1e-5)


def test_reconnecting_to_a_later_value_moves_its_maker_up():
    expected = np.maximum(np.tanh(CONV), 0) + np.tanh(CONV)
    np.testing.assert_allclose(outputs(net().reconnect("relu", 0, "t"))["y"], expected, atol=1e-5)


@pytest.mark.parametrize("opset", [7, 10, 11, 18])
def test_an_inserted_pad_fits_the_opset(opset):
    model = nbmodel.load(parse("g (float[2] x) => (float[2] y) { [a] y = Neg(x) }", opset=opset))
    assert outputs(model.insert("a", 0, "Pad", pads=[1, 0], value=5), x=np.float32([1, 2]))["y"].tolist() == [
        -5,
        -1,
        -2,
    ]


def test_an_inserted_cast_and_transpose_show_in_the_output():
    model = nbmodel.load(parse("g (float[a,3] x) => (float[a,3] y) { [a] y = Neg(x) }"))
    model = model.insert("a", 0, "Cast", to="float64").insert("a", 0, "Transpose", perm=[1, 0])
    assert dims(model.to_proto().graph.output[0]) == [3, "a"]
    assert outputs(model, x=np.ones((2, 3), np.float32))["y"].dtype == np.float64


def test_an_extracted_part_computes_what_it_did_in_the_model():
    part = net().with_shapes({"x": (1, 2, 8, 8)}).extract(["c"], ["t"])
    assert [node.id for node in part.snapshot.main.nodes] == ["tanh"]
    assert dims(part.to_proto().graph.input[0]) == ["n", 3, 6, 6]
    assert part.shapes["t"].shape == (1, 3, 6, 6)
    np.testing.assert_allclose(outputs(part, c=CONV)["t"], np.tanh(CONV), atol=1e-6)


def test_extract_leaves_a_fault_behind_and_keeps_only_the_functions_in_use():
    text = """<ir_version: 10, opset_import: ["": 18, "f": 1]>
    g (float[2] x) => (float[2] y) { a = f.Twice(x) b = f.Other(a) y = Add(b, nowhere) }
    <domain: "f", opset_import: ["": 18]> Twice (p) => (q) { q = Add(p, p) }
    <domain: "f", opset_import: ["": 18]> Other (p) => (q) { q = Neg(p) }"""
    part = nbmodel.load(parse(text)).extract([], ["a"])
    assert [function.name for function in part.to_proto().functions] == ["Twice"]
    assert outputs(part, x=np.float32([1, 2]))["a"].tolist() == [2, 4]


def test_extract_can_cut_one_output_of_a_node_that_stays():
    text = "g (float[4] x) => (float[2] y) { a, b = Split<num_outputs=2>(x) y = Sub(a, b) }"
    part = nbmodel.load(parse(text)).extract(["a"], ["y"])
    assert outputs(part, a=np.float32([10, 20]), x=np.float32([0, 0, 1, 2]))["y"].tolist() == [9, 18]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.set_attribute("conv", "stride", [2, 2]), "`strides`"),
        (lambda m: m.set_attribute("conv", "strides", 2), "takes a list"),
        (lambda m: m.set_attribute("conv", "group", 1.5), "whole number"),
        (lambda m: m.rename("conv", "relu"), "is taken"),
        (lambda m: m.bypass("cnov"), "Did you mean"),
        (lambda m: m.reconnect("relu", 0, "y"), "cycle"),
        (lambda m: m.reconnect("relu", 1, "x"), "no input 1"),
        (lambda m: m.insert("relu", 0, "Conv"), "Cast, Transpose and Pad"),
        (lambda m: m.insert("relu", 0, "Cast"), "takes `to`"),
        (lambda m: m.insert("relu", 0, "Transpose", perm=[1, 0]), "each of the 4 axes"),
        (lambda m: m.insert("relu", 0, "Pad", pads=[1, 1]), "needs 8 numbers"),
        (lambda m: m.mark_output("y"), "already"),
        (lambda m: m.extract(["r"], ["t"]), "does not read `r`"),
    ],
)
def test_a_bad_option_is_refused_with_its_reason(edit, message):
    with pytest.raises(NbmodelError, match=message):
        edit(net())


@pytest.mark.parametrize("edit", [lambda m: m.mark_output("u"), lambda m: m.reconnect("other", 0, "u")])
def test_a_value_of_a_body_is_out_of_reach(edit):
    with pytest.raises(NbmodelError, match=r"choice\.then_branch"):
        edit(nbmodel.load(parse(BRANCHES)))


NODES = st.sampled_from(["conv", "relu", "tanh", "add", "nothing", 3, None])
VALUES = st.sampled_from(
    ["x", "w", "c", "r", "t", "y", "", None, [], 0, -1, 2, 2**70, 0.5, "float16", [1, 1], [[1]], {}]
)
EDITS = st.one_of(
    st.tuples(st.just("set_attribute"), NODES, st.sampled_from(["strides", "group", "auto_pad"]) | VALUES, VALUES),
    st.tuples(st.sampled_from(["bypass", "delete"]), NODES),
    st.tuples(st.just("rename"), NODES, VALUES),
    st.tuples(st.just("reconnect"), NODES, st.integers(0, 2) | VALUES, VALUES),
    st.tuples(st.just("insert"), NODES, st.integers(0, 1), st.just("Transpose") | VALUES),
    st.tuples(st.just("mark_output"), VALUES),
    st.tuples(st.just("extract"), VALUES, VALUES),
)


@given(st.lists(EDITS, min_size=8, max_size=12))
def test_any_series_of_edits_is_applied_or_refused_and_leaves_the_order_sound(edits):
    model = net()
    for method, *options in edits:
        with contextlib.suppress(NbmodelError):
            model = getattr(model, method)(*options)
    index = model.snapshot.index
    assert not index.early_reads
    assert not index.redefined
