import os

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization

from benchmarks.models import detector
from nbmodel import gallery
from nbmodel.formats import read
from nbmodel.graph import edited
from nbmodel.runtime import compare
from tests.samples import hub_model, parse, snapshot

NET = """g (float[1,3,16,16] x) => (float[1,5] y) {
    [conv1] c1 = Conv<pads=[1,1,1,1]>(x, w1)
    [norm] n1 = BatchNormalization<epsilon=1e-5>(c1, scale, bias, mean, variance)
    [relu1] r1 = Relu(n1)
    [pool] p = AveragePool<kernel_shape=[2,2], strides=[2,2]>(r1)
    [left] c2 = Conv<pads=[1,1,1,1]>(p, w2)
    [right] c3 = Conv<pads=[1,1,1,1]>(p, w3)
    [relu2] r2 = Relu(c2)
    [sum] s = Add(r2, c3)
    [up] u = Resize<mode="nearest">(s, , twice)
    [mean] m = GlobalMaxPool(u)
    [flat] f = Flatten(m)
    [dense] y = MatMul(f, w4)
}"""


def net(text=NET):
    shapes = {"w1": (8, 3, 3, 3), "w2": (8, 8, 3, 3), "w3": (8, 8, 3, 3), "w4": (8, 5), "scale": (8,), "bias": (8,)}
    return parse(text, **shapes, mean=(8,), variance=np.full(8, 0.5, np.float32), twice=np.float32([1, 1, 2, 2]))


def changed_weight(proto, name, change):
    tensor = next(tensor for tensor in proto.graph.initializer if tensor.name == name)
    tensor.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(tensor)).astype(np.float32), name))
    return proto


def renamed(proto):
    for at, node in enumerate(proto.graph.node):
        node.name = f"node{at}"
        node.input[:] = [name and f"_{name}" for name in node.input]
        node.output[:] = [f"_{name}" for name in node.output]
    for value in (*proto.graph.input, *proto.graph.output, *proto.graph.initializer):
        value.name = f"_{value.name}"
    return proto


CHANGES = {
    "n1": lambda: net(NET.replace("1e-5", "2e-5")),
    "c3": lambda: changed_weight(net(), "w3", lambda w: w * 1.00003),
    "c2": lambda: net(NET.replace("c2 = Conv<pads=[1,1,1,1]>", "c2 = Conv<pads=[2,2,0,0]>")),
    "u": lambda: net(NET.replace("nearest", "linear")),
    "r2": lambda: net(NET.replace("r2 = Relu", "r2 = LeakyRelu")),
}


@pytest.mark.parametrize("rename", [lambda proto: proto, renamed], ids=["by name", "by structure"])
@pytest.mark.parametrize("value", CHANGES)
def test_the_first_divergence_is_the_changed_node_and_no_other_diverges(value, rename):
    report = compare(read(net()), read(rename(CHANGES[value]())), layers=True)
    assert report.first_divergence == value
    assert [layer.name for layer in report.layers if layer.diverges] == [value]
    assert report.unpaired == ((), ())


def test_added_error_is_told_from_inherited_error():
    other = changed_weight(changed_weight(net(), "w1", lambda w: w * 1.5), "w4", lambda w: w * 1.01)
    layers = {layer.name: layer for layer in compare(read(net()), read(other), layers=True).layers}
    assert {name: layer.added for name, layer in layers.items() if layer.added} == pytest.approx(
        {"c1": 0.5, "y": 0.01}, 1e-3
    )
    assert layers["s"].differs
    assert layers["y"].relative > 0.1


@pytest.mark.parametrize("seed", range(12))
def test_sharing_the_unchanged_parts_changes_no_number(seed):
    """Under other names the two models share no part."""
    rng = np.random.default_rng(seed)
    makers = {"w1": "c1", "scale": "n1", "w2": "c2", "w3": "c3", "w4": "y"}
    other, changed = net(), rng.choice(list(makers), rng.integers(1, 3), replace=False)
    for name in changed:
        changed_weight(other, name, lambda w: np.append(w.flat[:-1], 7).reshape(w.shape))
    options = {"layers": True, "memory": int(rng.choice([1, 1 << 15, 1 << 17]))}
    shared = compare(read(net()), read(other), **options).layers
    apart = compare(read(net()), read(renamed(other)), **options).layers
    assert [(x.name, x.relative, x.added) for x in shared] == [(x.name, x.relative, x.added) for x in apart]
    assert {layer.name for layer in shared if layer.added} == {makers[name] for name in changed}


def test_the_memory_budget_changes_no_number():
    small, large = (compare(read(net()), read(CHANGES["c2"]()), layers=True, memory=size) for size in (1, 1 << 30))
    assert small.to_dict() == large.to_dict()


def test_rounding_is_no_divergence():
    nudged = changed_weight(net(), "w1", lambda w: np.nextafter(w, np.float32(9)))
    report = compare(read(net()), read(nudged), layers=True)
    assert (report.verdict, report.first_divergence) == ("close", None)


@pytest.mark.parametrize("rename", [lambda proto: proto, renamed], ids=["by name", "by structure"])
def test_a_folded_node_pairs_with_the_last_of_its_parts(rename):
    a = snapshot(
        "g (float[1,2,4,4] x) => (y) { [c] c = Conv(x, w) m = Mul(c, k) y = Relu(m) }", w=(2, 2, 1, 1), k=np.float32(3)
    )
    folded = parse("g (float[1,2,4,4] x) => (y) { [c] c = Conv(x, w) y = Relu(c) }", w=(2, 2, 1, 1))
    report = compare(a, read(rename(changed_weight(folded, "w", lambda w: w * 3))), layers=True)
    assert [(layer.name, layer.other.strip("_")) for layer in report.layers] == [("m", "c"), ("y", "y")]
    assert (report.first_divergence, report.unpaired) == (None, (("c",), ()))


@pytest.mark.parametrize(("op", "first"), [("Relu", None), ("Abs", "r")])
def test_tensors_pair_through_layout_transposes(op, first):
    last = snapshot(
        """g (float[1,8,8,3] x) => (y) {
            t = Transpose<perm=[0,3,1,2]>(x) c = Conv(t, w) back = Transpose<perm=[0,2,3,1]>(c)
            r = Relu(back) y = Tanh(r)
        }""",
        w=(8, 3, 1, 1),
    )
    plain = snapshot(f"g (float[1,3,8,8] x) => (y) {{ c = Conv(x, w) r = {op}(c) y = Tanh(r) }}", w=(8, 3, 1, 1))
    report = compare(last, plain, layers=True)
    assert (report.first_divergence, report.verdict == "different") == (first, bool(first))
    assert [layer.name for layer in report.layers if layer.diverges] == [first] * bool(first)


def test_a_resize_whose_sizes_are_computed_can_be_cut_anywhere():
    model = snapshot(
        """g (float[1,2,n,n] x) => (y) {
            s = Shape<start=2>(x) a = Abs(s) b = Abs(a) c = Abs(b)
            sizes = Concat<axis=0>(lead, c) y = Resize(w, , , sizes)
        }""",
        lead=[1, 2],
        w=(1, 2, 4, 4),
    )
    assert len(compare(model, model, layers=True, memory=1).layers) == 6


def test_half_precision_rounding_is_no_divergence():
    from onnxruntime.transformers.float16 import convert_float_to_float16

    report = compare(read(net()), read(convert_float_to_float16(net(), keep_io_types=True)), layers=True)
    assert (report.verdict, report.first_divergence) == ("close", None)
    assert "left" in [layer.node for layer in report.quantized]


def test_a_mask_that_half_precision_cannot_hold_is_no_divergence():
    text = "g (float[8] x) => (y) {{ h = Cast<to={}>(x) m = Add(h, mask) s = Softmax(m) y = Cast<to=1>(s) }}"
    a = snapshot(text.format(1), mask=np.float32([0, -3e38] * 4))
    report = compare(a, snapshot(text.format(10), mask=np.float16([0, -1e4] * 4)), layers=True)
    assert (report.verdict, report.first_divergence) == ("close", None)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def quantized_twice(path, **options):
    """The reports on a statically quantized model, and on one without the nodes that the first report names."""
    model = read(path)
    feeds = [example.feeds[0] for example in compare(model, model).examples]
    exclude = ()
    for _ in range(2):
        quantization.quantize_static(
            path, path.with_stem("int8"), Calibration(feeds), nodes_to_exclude=list(exclude), **options
        )
        report = compare(model, read(path.with_stem("int8")), feeds, layers=True)
        exclude = report.nodes_to_exclude
        yield report


@pytest.mark.parametrize("form", [quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator])
def test_the_node_that_quantization_hurts_most_is_named(tmp_path, form):
    def outlier(weights):
        """One huge weight, on a channel that is always zero, takes the resolution from all others."""
        weights = weights.copy()
        weights[0, 0, 0, 0] = 150
        return weights

    dead = np.float32([0, *[1] * 7])
    proto = changed_weight(changed_weight(net(), "scale", lambda s: s * dead), "bias", lambda b: b * dead)
    onnx.save(changed_weight(proto, "w3", outlier), tmp_path / "net.onnx")
    options = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QUInt8}
    before, after = quantized_twice(tmp_path / "net.onnx", quant_format=form, **options)
    assert before.quantized[0].node == before.nodes_to_exclude[0] == "right"
    assert after.outputs["y"].relative < before.outputs["y"].relative / 2


@pytest.mark.hub
def test_excluding_the_named_nodes_helps_resnet18(tmp_path):
    gallery.resnet18().save(tmp_path / "resnet.onnx")
    before, after = quantized_twice(tmp_path / "resnet.onnx")
    assert after.outputs["fc"].relative < 0.75 * before.outputs["fc"].relative


@pytest.mark.hub
def test_excluding_the_named_nodes_helps_minilm(tmp_path):
    model = read(hub_model("minilm"))
    before = compare(model, read(hub_model("minilm-int8")), layers=True)
    errors = []
    for exclude in ((), before.nodes_to_exclude):
        quantization.quantize_dynamic(
            onnx.load(hub_model("minilm")), tmp_path / "int8.onnx", nodes_to_exclude=list(exclude)
        )
        errors.append(compare(model, read(tmp_path / "int8.onnx")).outputs["last_hidden_state"].relative)
    assert before.unpaired[0] == ()
    assert errors[1] < errors[0] / 2


def small_changes(graph):
    """Each node that a small change can be planted in, with a function that plants it in a draft."""
    for node in graph.main.nodes:
        keys = graph.index.inputs[node.id]
        if node.op == "BatchNormalization":
            yield node, lambda draft, n=node: draft.set_attrs(n, epsilon=2 * n.attrs.get("epsilon", 1e-5))
        if node.op == "Resize":
            yield node, lambda draft, n=node: draft.set_attrs(n, mode="linear")
        if node.op == "Conv" and node.attrs.get("pads") == (1, 1, 1, 1):
            yield node, lambda draft, n=node: draft.set_attrs(n, pads=(2, 1, 0, 1))
        if node.op in ("Conv", "MatMul", "Gemm", "Add") and (tensor := graph.tensor(keys[1])) and tensor.data_type == 1:

            def plant(draft, node=node, key=keys[1]):
                weights = graph.constant(key, np.inf).copy()
                weights.flat[weights.size // 2] += 1e-3 if weights.size > 1 else 1e-6
                draft.set_operand(node, 1, weights)

            yield node, plant


MODELS = {
    "detector": lambda: read(detector()).with_sizes({"images": (1, 3, 64, 64)}),
    "resnet18": lambda: gallery.resnet18().snapshot,
    "minilm": lambda: read(hub_model("minilm")),
}


@pytest.mark.parametrize(
    "name", ["detector", *(pytest.param(n, marks=pytest.mark.hub) for n in ("resnet18", "minilm"))]
)
def test_a_small_planted_change_is_found_at_its_node(name):
    graph = MODELS[name]()
    feed = compare(graph, graph).examples[0].feeds[0]
    changes = list(small_changes(graph))
    found = 0
    for at in np.random.default_rng(0).permutation(len(changes))[: int(os.environ.get("PLANTED_CHANGES", 6))]:
        node, plant = changes[at]
        report = compare(graph, edited(graph, [plant]), feed, layers=True)
        has_effect = not all(layer.identical for layer in report.layers)
        assert report.first_divergence == (node.outputs[0] if has_effect else None)
        found += has_effect
    assert found


NESTED = """g (float[2,4] x) => (y) {
    start = Tanh(x)
    looped = Loop(trips, , start)<body = step (int64 i, bool going, float[2,4] state) => (bool on, float[2,4] next) {
        on = Identity(going)
        bent = Sin(state)
        late = Greater(i, first)
        picked = If(late)<
            then_branch = a () => (float[2,4] p) { grown = Exp(bent) scaled = Mul(grown, k) p = Cos(scaled) },
            else_branch = b () => (float[2,4] q) { q = Neg(bent) }>
        next = Add(picked, start)
    }>
    y = Relu(looped)
}"""


@pytest.mark.parametrize(
    ("text", "factor", "value"),
    [(NESTED, 1.001, "scaled"), (NESTED.replace("Sin", "Atan"), 1, "bent")],
    ids=["if", "loop"],
)
def test_a_change_in_a_body_is_named_by_its_own_value(text, factor, value):
    a, b = (
        snapshot(own, trips=np.int64(4), first=np.int64(1), k=np.float32(k)) for own, k in ((NESTED, 1), (text, factor))
    )
    report = compare(a, b, layers=True)
    assert report.first_divergence == value
    assert next(layer for layer in report.layers if layer.differs).name == value


OWNERS = {
    "scan": """g (float[4] start, float[5,4] x) => (float[4] last, float[5,4] y) {
        last, y = Scan<num_scan_inputs=1, body = b (float[4] s, float[4] row) => (float[4] leaky, float[4] out) {
            sum = Add(s, row) leaky = LeakyRelu<alpha=SLOPE>(sum) out = Tanh(leaky) }>(start, x) }""",
    "sequence": """g (float[3,4] x) => (float[3,4] y) {
        rows = SplitToSequence(x)
        mapped = SequenceMap<body = b (float[1,4] row) => (float[1,4] out) {
            flipped = Neg(row) leaky = LeakyRelu<alpha=SLOPE>(flipped) out = Tanh(leaky) }>(rows)
        y = ConcatFromSequence<axis=0>(mapped) }""",
    "function": """<ir_version: 10, opset_import: ["": 18, "f": 1]>
        g (float[3,4] x) => (float[3,4] y) { first = f.Outer<k=0.5>(x) y = f.Outer<k=SLOPE>(first) }
        <domain: "f", opset_import: ["": 18, "f": 1]> Outer <k> (v) => (w) { m = Neg(v) w = f.Inner<s: float=@k>(m) }
        <domain: "f", opset_import: ["": 18]> Inner <s> (p) => (out) {
            leaky = LeakyRelu<alpha: float=@s>(p) out = Tanh(leaky) }""",
}


@pytest.mark.parametrize("owner", OWNERS)
def test_a_change_is_followed_into_every_kind_of_scope(owner):
    a, b = (snapshot(OWNERS[owner].replace("SLOPE", slope)) for slope in ("0.1", "0.2"))
    assert compare(a, b, layers=True).first_divergence == "leaky"
