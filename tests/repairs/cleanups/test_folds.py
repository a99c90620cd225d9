import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbmodel
from nbmodel.graph import NbmodelError
from tests.repairs.cleanups.checking import applied, ops
from tests.samples import SHARED, hub_model, parse

IMAGE = "g (float[n,4,6,6] x) => (float[?,?,?,?] y)"
NORM = {"g": (4,), "b": (4,), "m": (4,), "v": np.float32([0.5, 1, 2, 3])}
NUMBERS = {name: np.float32(n) for name, n in {"zero": 0, "three": 3, "six": 6, "sixth": 1 / 6, "five": 5}.items()}


@given(
    st.lists(st.integers(-1, 2), min_size=4, max_size=4),
    st.sampled_from(["", 'auto_pad="VALID"', "pads=[1,0,0,1]", "strides=[2,1]", 'auto_pad="SAME_UPPER"']),
    st.sampled_from(["attribute", "input", "axes", "ones", "reflect"]),
)
def test_only_pads_of_zeros_fold_into_a_convolution(amounts, attribute, form):
    full = [0, 0, *amounts[:2], 0, 0, *amounts[2:]]
    pad = {
        "attribute": f"Pad<pads={full}>(x)",
        "input": "Pad(x, full)",
        "axes": 'Pad(x, short, "", axes)',
        "ones": "Pad(x, full, one)",
        "reflect": 'Pad<mode="reflect">(x, full)',
    }[form]
    text = f"{IMAGE} {{ p = {pad} [conv] y = Conv<{attribute or 'group=1'}>(p, w) }}"
    constants = {"w": (2, 4, 3, 3), "full": full, "short": amounts, "axes": [-2, 3], "one": np.float32(1)}
    model = applied(parse(text, opset=10 if form == "attribute" else 18, **constants), "fold-pads")
    folds = min(amounts) >= 0 and "SAME" not in attribute and form not in ("ones", "reflect")
    assert ops(model) == (["Conv"] if folds else ["Pad", "Conv"])
    assert model.snapshot.node("conv").id == "conv"


def test_a_pad_stays_for_its_other_readers():
    text = f"{IMAGE} {{ p = Pad(x, pads) c = Conv(p, w) y = Add(c, p) }}"
    model = applied(parse(text, w=(4, 4, 1, 1), pads=[0, 0, 1, 1] * 2), "fold-pads")
    assert ops(model) == ["Pad", "Conv", "Add"]


def test_empty_pads_go_even_in_a_row_and_at_the_output():
    text = f"{IMAGE} {{ a = Pad(x, none) b = Pad(a, none) c = Pad(b, some) d = Pad(c, none) y = Pad(d, none) }}"
    model = applied(parse(text, none=[0] * 8, some=[0, 0, 0, 1] * 2), "remove-empty-pads")
    assert ops(model) == ["Pad"]
    assert [tensor.name for tensor in model.snapshot.main.initializers] == ["some"]


@pytest.mark.parametrize(
    ("x", "layer", "w"),
    [
        ("n,4,6,6", "Conv(x, w)", (4, 4, 3, 3)),
        ("n,4,6", "Conv<group=4>(x, w, b)", (4, 1, 3)),
        ("n,4,6,6", "ConvTranspose<group=2>(x, w, bias)", (4, 2, 3, 3)),
        ("n,5", "Gemm<transB=1, alpha=2.0, beta=3.0>(x, w, bias)", (4, 5)),
        ("n,4", 'Gemm(x, w, "")', (4, 4)),
    ],
)
def test_a_batch_norm_folds_into_the_layer(x, layer, w):
    free = ",".join("?" for _ in x.split(","))
    text = f"g (float[{x}] x) => (float[{free}] y) {{ c = {layer} y = BatchNormalization<epsilon=0.1>(c, g, b, m, v) }}"
    assert len(ops(applied(parse(text, w=w, bias=(4,), **NORM), "fold-batch-norms"))) == 1


def test_a_shared_weight_is_folded_for_each_reader_apart():
    text = f"{IMAGE} {{ c = Conv(x, w) d = BatchNormalization(c, g, b, m, v) y = Conv(d, w) }}"
    assert ops(applied(parse(text, w=(4, 4, 1, 1), **NORM), "fold-batch-norms")) == ["Conv", "Conv"]


@pytest.mark.parametrize(
    "rest",
    [
        "d = BatchNormalization(c, g, b, m, v) y = Add(c, d)",
        "y, p, q = BatchNormalization<training_mode=1>(c, g, b, m, v)",
    ],
)
def test_a_batch_norm_stays_where_folding_would_change_the_numbers(rest):
    model = nbmodel.load(parse(f"{IMAGE} {{ c = Conv(x, w) {rest} }}", w=(4, 4, 1, 1), **NORM))
    assert model.apply("fold-batch-norms") is model


@pytest.mark.parametrize(
    ("rest", "opset", "expected"),
    [
        ("d = Div(c, six) y = Mul(x, d)", 14, ["HardSwish"]),
        ("d = Mul(c, x) y = Div(d, six)", 14, ["HardSwish"]),
        ("d = Mul(x, c) y = Mul(sixth, d)", 14, ["HardSwish"]),
        ("y = Mul(c, sixth)", 14, ["HardSigmoid"]),
        ("d = Div(c, six) y = Mul(x, d)", 13, ["HardSigmoid", "Mul"]),
        ("d = Div(c, six) e = Mul(x, d) y = Add(e, d)", 14, ["HardSigmoid", "Mul", "Add"]),
        ("d = Div(c, five) y = Mul(x, d)", 14, ["Add", "Clip", "Div", "Mul"]),
        ("y = Div(five, c)", 14, ["Add", "Clip", "Div"]),
    ],
)
def test_hard_swish_fuses_in_each_spelling(rest, opset, expected):
    text = f"{IMAGE} {{ a = Add(three, x) c = Clip(a, zero, six) {rest} }}"
    model = nbmodel.load(parse(text, opset=opset, **NUMBERS))
    if len(expected) < len(ops(model)):
        model = applied(model.to_proto(), "fuse-hard-swish")
    assert ops(model.apply("fuse-hard-swish")) == expected


def test_hard_sigmoid_times_its_input_fuses():
    text = f"{IMAGE} {{ s = HardSigmoid<alpha=0.16666667>(x) y = Mul(x, s) }}"
    assert ops(applied(parse(text), "fuse-hard-swish")) == ["HardSwish"]


def test_weight_transposes_and_shape_arithmetic_fold():
    text = """g (float[n,40] x) => (float[?,?,?] y) {
        t = Transpose(w) p = MatMul(x, t) s = Shape(p) k = Gather(s, one) q = Div(k, minus) h = Neg(q)
        target = Concat<axis=0>(any, h, one) y = Reshape(p, target) }"""
    model = applied(parse(text, w=(30, 40), one=[1], minus=[-4], any=[-1]), "fold-constants", free=7)
    assert ops(model) == ["MatMul", "Reshape"]
    assert model.weight("target").tolist() == [-1, 7, 1]


def test_the_sizes_to_look_at_are_not_folded_in():
    text = "g (float[n,4] x) => (int64[2] y) { y = Shape(x) }"
    model = nbmodel.load(parse(text), shapes={"x": (2, 4)})
    assert model.apply("clean-up") is model


@pytest.mark.parametrize("node", ["ConstantOfShape(big)", "RandomNormalLike(w)", "DequantizeLinear(q, scale)"])
def test_what_is_large_random_or_quantized_is_not_folded(node):
    text = f"g (float x) => (float[?,?] y) {{ c = {node} y = Add(x, c) }}"
    model = nbmodel.load(parse(text, big=[1000, 1000], w=(2, 2), q=np.int8([[1]]), scale=np.float32(2)))
    assert model.apply("fold-constants") is model


def test_an_initializer_that_callers_may_replace_is_no_constant():
    model = nbmodel.load(parse("g (float[2] x, float[2] w) => (float[2] y) { c = Neg(w) y = Add(x, c) }", w=(2,)))
    assert model.apply("clean-up") is model


def test_a_model_of_ir_3_stays_valid():
    weights = "float[4,4,1,1] w, float[4] g, float[4] b, float[4] m, float[4] v"
    text = f"""g (float[n,4,6,6] x, {weights}) => (float[n,4,6,6] y) {{
        t = Transpose<perm=[1,0,2,3]>(w) c = Conv(x, t) y = BatchNormalization(c, g, b, m, v) }}"""
    assert ops(applied(parse(text, opset=8, ir=3, w=(4, 4, 1, 1), **NORM), "clean-up")) == ["Conv"]


def test_duplicates_and_idle_nodes_go_but_random_draws_stay_apart():
    text = f"""{IMAGE} {{ a = Relu(x) i = Identity(x) d = Dropout(i) f = Cast<to=1>(d) b = Relu(f) y = Sub(a, b)
        dead = Neg(a) }}"""
    assert ops(applied(parse(text, unused=(3,)), "clean-up")) == ["Relu", "Sub"]
    model = nbmodel.load(parse(f"{IMAGE} {{ a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b) }}"))
    assert model.apply("clean-up") is model


def test_bodies_and_functions_are_cleaned_and_everything_else_is_kept():
    text = """<ir_version: 10, opset_import: ["": 18, "f": 1], doc_string: "model", metadata_props: ["k": "v"]>
    g (float[1,4,6,6] x, bool c) => (float[1,4,6,6] y) {
        [call] s = f.Swish<slope=0.5>(x)
        y = If(c) <then_branch = t () => (float[1,4,6,6] u) { p = Conv(s, w) u = BatchNormalization(p, g, b, m, v) },
                   else_branch = e () => (float[1,4,6,6] z) { q = Neg(s) z = Identity(s) }> }
    <domain: "f", opset_import: ["": 18]> Swish <slope> (p) => (r) {
        h = HardSigmoid<alpha=0.16666667>(p) q = Mul(p, h) r = LeakyRelu<alpha: float = @slope>(q) }
    <domain: "f", opset_import: ["": 18]> Unused (p) => (q) { q = Neg(p) }"""
    proto = parse(text, w=(4, 4, 1, 1), **NORM)
    values, indices = (
        onnx.numpy_helper.from_array(np.float32([1]), "sparse"),
        onnx.numpy_helper.from_array(np.array([0])),
    )
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [3]))
    proto.graph.node[0].doc_string = "node"
    model = applied(proto, "clean-up")
    assert ops(model) == ["Swish", "If", "Conv", "Identity", "HardSwish", "LeakyRelu"]
    result = model.to_proto()
    assert (result.doc_string, result.metadata_props) == ("model", proto.metadata_props)
    assert (result.graph.node[0], result.graph.sparse_initializer) == (
        proto.graph.node[0],
        proto.graph.sparse_initializer,
    )


def test_a_model_over_2_gb_is_cleaned_without_reading_what_stays(tmp_path):
    text = "g (int64[n] x) => (float[n,4] y) { e = Gather(table, x) t = Transpose(w) y = MatMul(e, t) }"
    proto = parse(text, w=(4, 1024))
    table = proto.graph.initializer.add(name="table", data_type=1, dims=[2**19 + 8, 1024], data_location=1)
    table.external_data.add(key="location", value="data")
    (tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    with (tmp_path / "data").open("wb") as file:
        file.truncate(4 * 1024 * (2**19 + 8))
    model = nbmodel.load(tmp_path / "model.onnx").apply("clean-up")
    assert ops(model) == ["Gather", "MatMul"]
    assert model.snapshot.tensor("table") == table


@pytest.mark.parametrize("body", ["a = Identity(nowhere) y = Neg(a)", "a = Identity(x) y = Add(a, w)"])
def test_a_broken_model_is_refused(body):
    with pytest.raises(NbmodelError, match="repair it first"):
        nbmodel.load(parse(f"{IMAGE} {{ {body} }}", w=(5,))).apply("clean-up")


def test_offering_imports_no_rewriter(tmp_path):
    text = f"{IMAGE} {{ t = Transpose<perm=[1,0,2,3]>(w) c = Conv(x, w) y = BatchNormalization(c, g, b, m, v) }}"
    onnx.save(parse(text, w=(4, 4, 1, 1), **NORM), tmp_path / "m.onnx")
    script = """import sys, nbmodel
print(*(offer.name for offer in nbmodel.load(sys.argv[1]).offers), *sys.modules)"""
    words = subprocess.check_output([sys.executable, "-c", script, tmp_path / "m.onnx"], text=True).split()
    assert {"clean-up", "fold-batch-norms", "fold-constants", "remove-dead-nodes"} <= set(words)
    assert not {"fold-pads", "onnxscript", "onnx_ir", "onnx.reference"} & set(words)


@pytest.mark.skipif(not SHARED.exists(), reason="the outside corpus is absent")
def test_resnet50_from_nnvm_loses_its_pads_transposes_and_batch_norms():
    model = first = nbmodel.load(SHARED / "formats/nnvm/resnet50_tf", shapes={"input_tensor": (1, 224, 224, 3)})
    for transform, op, gone in [
        ("remove-empty-pads", "Pad", 36),
        ("fold-pads", "Pad", 17),
        ("fold-constants", "Transpose", 54),
        ("fold-batch-norms", "BatchNormalization", 53),
    ]:
        model = model.apply(transform)
        assert ops(model.previous).count(op) - ops(model).count(op) == gone
    assert nbmodel.compare(first, model).verdict in ("identical", "close")


@pytest.mark.hub
@pytest.mark.parametrize("name", ["minilm", "minilm-int8"])
def test_a_real_model_gets_smaller_and_computes_the_same(name):
    model = nbmodel.load(hub_model(name))
    cleaned = model.apply("clean-up")
    assert len(ops(cleaned)) < len(ops(model))
    assert nbmodel.compare(model, cleaned).verdict in ("identical", "close")
