"""Faults in forms that the generated networks lack. Each model is broken, with a healthy twin to say what is right."""

import numpy as np
import onnx
import pytest

import nbmodel
from tests.injection.scoring import faults_of, restores
from tests.samples import parse, run

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
X = np.random.default_rng(1).normal(size=(2, 3, 4, 5)).astype(np.float32)
WEIGHTS = {"three": (3,), "filters": (4, 5, 1, 1)}
LOOP = """n = Constant<value = int64 {2}>() r = Relu(x)
    y = Loop<body = b (int64 i, bool c, float[2,3,4,5] s) => (bool d, float[2,3,4,5] r) {d = Identity(c)}>(n, , x)"""
BRANCH = """t = Constant<value = bool {1}>()
    y = If<then_branch = p () => (float[2,3,4,5] u) {u = Neg(a) a = Relu(x)},
           else_branch = q () => (float[2,3,4,5] v) {v = Neg(x)}>(t)"""

# The finding's code, the first culprit, the opset, the broken nodes, and the healthy ones in opset 13.
VARIANTS = {
    "a loop returns an outer value": (
        "returns-outer-value", "Loop@y", 13, LOOP, "y = Relu(x)"),
    "a body is out of order": (
        "unsorted-nodes", "Relu@a", 13,
        BRANCH, "a = Relu(x) y = Neg(a)"),
    "a node writes the name of the input": (
        "duplicate-value-name", "Relu@x", 13, "x = Relu(x) y = Neg(x)", "a = Relu(x) y = Neg(a)"),
    "the output is written twice": (
        "duplicate-value-name", "Neg@y", 13, "y = Relu(x) y = Neg(y)", "a = Relu(x) y = Neg(a)"),
    "a shape is cast to int32": (
        "type-mismatch", "Cast@t", 13, "s = Shape(x) t = Cast<to=6>(s) y = Reshape(x, t)", "y = Identity(x)"),
    "a fill is float64": (
        "type-mismatch", "ConstantOfShape@c", 13,
        "s = Shape(x) c = ConstantOfShape<value=double[1] {0}>(s) y = Add(x, c)",
        "y = Identity(x)"),
    "axes are an input too early": (
        "attribute-vs-input", "ReduceMean@y", 13, "a = Constant<value=int64[1] {1}>() y = ReduceMean(x, a)",
        "y = ReduceMean<axes=[1]>(x)"),
    "k is an attribute too late": (
        "attribute-vs-input", "TopK@y", 13,
        "y, i = TopK<k=2>(x)", "k = Constant<value=int64[1] {2}>() y, i = TopK(x, k)"),
    "an old Add broadcasts along an axis": (
        "opset-too-old", "Add@y", 6, "y = Add<broadcast=1, axis=1>(x, three)",
        "s = Constant<value=int64[3] {3,1,1}>() c = Reshape(three, s) y = Add(x, c)"),
    "an old Dropout is a test": (
        "opset-too-old", "Dropout@a", 6, "a = Dropout<is_test=1>(x) y = AveragePool<kernel_shape=[2,2]>(a)",
        "y = AveragePool<kernel_shape=[2,2]>(x)"),
    "opset 1": (
        "opset-too-old", "Relu@a", 1,
        "a = Relu<consumed_inputs=[0]>(x) b = Concat(a, x) y = Pad<paddings=[0,0,1,1,0,0,1,1]>(b)",
        "a = Relu(x) b = Concat<axis=1>(a, x) p = Constant<value=int64[8] {0,0,1,1,0,0,1,1}>() y = Pad(b, p)"),
    "an operator is newer than the stamp": (
        "unknown-operator", "HardSwish@y", 12, "a = Softmax<axis=1>(x) y = HardSwish(a)",
        "f = Flatten(x) m = Softmax(f) s = Shape(x) a = Reshape(m, s) "
        "h = HardSigmoid<alpha=0.1666667>(a) y = Mul(a, h)"),
    "an experimental operator": (
        "removed-operator", "Affine@y", 13, "y = Affine<alpha=2.0>(x)", "y = Add(x, x)"),
    "channels last behind a Relu": (
        "shape-mismatch", "x", 13, "a = Relu(x) y = Conv(a, filters)",
        "t = Transpose<perm=[0,3,1,2]>(x) a = Relu(t) y = Conv(a, filters)"),
    "a gain meets the last axis": (
        "shape-mismatch", "Mul@y", 13, "y = Mul(x, three)",
        "s = Constant<value=int64[3] {3,1,1}>() c = Reshape(three, s) y = Mul(x, c)"),
    "a pool has an auto_pad left over": (
        "auto-pad-conflict", "MaxPool@a", 13,
        'a = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1], auto_pad="VALID">(x) y = Add(a, x)',
        "a = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(x) y = Add(a, x)"),
}  # fmt: skip


def build(nodes, opset):
    return parse(f"g (float[2,3,4,5] x) => (float[?,?,?,?] y) {{ {nodes} }}", opset=opset, ir=7, **WEIGHTS)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_is_found_and_restored(variant):
    code, culprit, opset, broken, healthy = VARIANTS[variant]
    model = nbmodel.load(build(broken, opset))
    assert [(finding.code, finding.culprits[0]) for finding in faults_of(model.findings)] == [(code, culprit)]
    assert restores(model.repair(), run(build(healthy, 13), {"x": X}), {"x": X})


def test_a_lost_transpose_goes_behind_a_bias_that_was_meant_for_channels_last():
    text = "g (float[1,3,4,4] x) => (float[?,?,?,?] y) {{ a = Add(x, bias) {} }}"
    weights, feed = {"bias": (4,), "w": (2, 4, 1, 1)}, {"x": X[:1, ..., :4]}
    expected = run(parse(text.format("t = Transpose<perm=[0,3,1,2]>(a) y = Conv(t, w)"), **weights), feed)
    assert restores(nbmodel.load(parse(text.format("y = Conv(a, w)"), **weights)).repair(), expected, feed)


def test_a_model_without_any_import_gets_one_that_its_nodes_fit():
    proto = build("a = Unsqueeze<axes=[0]>(x) y = Squeeze<axes=[0]>(a)", 11)
    del proto.opset_import[:]
    model = nbmodel.load(proto)
    assert [finding.code for finding in model.findings] == ["missing-opset-import"]
    assert restores(model.repair(), {"y": X}, {"x": X})


def test_a_fault_that_another_hides_shows_at_once_and_its_repair_brings_the_other_along():
    proto = build("a = MaxPool<kernel_shape=[3,3], pads=[1,1]>(x) y = PRelu(a, three)", 13)
    model = nbmodel.load(proto)
    assert [finding.code for finding in model.findings] == ["pads-length", "shape-mismatch"]
    repaired = model.apply(model.findings[1].repairs[0])
    assert [step.name for step in repaired.steps] == ["pool-pads", "align-channels"]
    assert not repaired.findings


def test_a_pool_in_a_branch_is_blamed_where_only_the_other_branch_fits():
    text = """g (float[1,1,14] x, bool c, float[1,1,7] z) => (float[1,1,7] y) {
        a = If<then_branch = p () => (float[1,1,?] u) { [pool] u = MaxPool<kernel_shape=[3], strides=[2]>(x) },
               else_branch = q () => (float[1,1,?] v) { v = Neg(z) }>(c)
        y = Add(a, z) }"""
    model = nbmodel.load(parse(text))
    assert [finding.culprits for finding in model.findings] == [("pool",)]
    assert model.repair().shapes["u"].shape == (1, 1, 7)


@pytest.fixture
def external(tmp_path):
    """Saves a model whose weights are said to be at `location`, and are in `actual`."""

    def save(location, actual, cut=0):
        proto = parse("g (float[2,60] x) => (float[2,40] y) { y = MatMul(x, w) }", w=(60, 40))
        weights = proto.graph.initializer[0]
        (tmp_path / actual).write_bytes(weights.raw_data[: -cut or None])
        onnx.external_data_helper.set_external_data(weights, location, 0, len(weights.raw_data))
        weights.ClearField("raw_data")
        (tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
        return tmp_path / "model.onnx"

    return save


@pytest.mark.parametrize("location", ["old.onnx.data", "weights/all.bin", "C:\\exports\\w.data", "/exports/w.data"])
@pytest.mark.parametrize("actual", ["model.onnx_data", "weights.bin", "weights"])
def test_renamed_weights_are_found_by_their_size(external, location, actual):
    path = external(location, actual)
    (path.parent / "decoy.bin").write_bytes(bytes(9700))
    model = nbmodel.load(path)
    assert [finding.code for finding in model.findings] == ["external-data-missing"]
    assert model.repair().weight("w").tobytes() == (path.parent / actual).read_bytes()


def test_two_files_of_the_right_size_are_a_choice(external):
    path = external("old.data", "a.bin")
    (path.parent / "b.bin").write_bytes(bytes(9600))
    model = nbmodel.load(path)
    assert [(repair.effect, repair.recommended) for repair in model.findings[0].repairs] == [("changes", False)] * 2
    assert model.repair() is model


def test_a_weights_file_that_is_cut_short_is_told_from_a_missing_one(external):
    (finding,) = nbmodel.load(external("w.data", "w.data", cut=8)).findings
    assert (finding.code, finding.repairs) == ("external-data-short", ())


def test_a_fault_in_a_branch_is_not_mistaken_for_one_behind_the_if():
    text = """g (float[1,3,4,5] x, bool c, float[1,4,5,3] z) => (float[1,4,5,3] y) {
        a = If<then_branch = p () => (float[?,?,?,?] u) { [conv] u = Conv(z, filters) },
               else_branch = q () => (float[?,?,?,?] v) { v = Identity(x) }>(c)
        y = Transpose<perm=[0,2,3,1]>(a) b = Add(a, x) }"""
    assert "conv" in [finding.node for finding in nbmodel.load(parse(text, filters=(3, 3, 1, 1))).findings]
