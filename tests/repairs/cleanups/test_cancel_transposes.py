import numpy as np
import onnx
from hypothesis import given, settings
from hypothesis import strategies as st

import nbmodel
from tests.repairs.cleanups.checking import applied, ops
from tests.samples import parse

IN, OUT = "Transpose<perm=[0,3,1,2]>", "Transpose<perm=[0,2,3,1]>"
CONSTANTS = {
    "w": (4, 4, 1, 1),
    "bias": (4,),
    "plane": (4, 4, 1),
    "low": np.float32(0),
    "scales": np.float32([0.1, 0.2, 0.3, 0.4]),
    "pads": [0, 1, 0, 0, 0, 0, 2, 0],
    "starts": np.int32([0, 0, 1]),
    "ends": np.int32([9, 4, 5]),
    "spatial": [1, 2],
    "channels": [-1],
    "two": [2],
}
# Each keeps the shape n×4×4×4, so that a wrong axis shows in the numbers alone.
STEPS = [
    "{o}a = IN({a}) {o}b = Conv({o}a, w) {o} = OUT({o}b)",
    "{o} = Add({a}, {b})",
    "{o} = Add({a}, bias)",
    "{o} = Mul(plane, {a})",
    "{o} = Clip({a}, low)",
    "{o} = Softmax({a})",
    "{o}a = Pad({a}, pads) {o} = Slice({o}a, starts, ends)",
    "{o}a = Concat<axis=3>({a}, {b}) {o}b, {o}c = Split<axis=-1, num_outputs=2>({o}a) {o} = Sub({o}b, {o}c)",
    "{o}a = ReduceMean({a}, spatial) {o} = Mul({o}a, {b})",
    "{o}a = ReduceMax<keepdims=0>({a}, channels) {o}b = Unsqueeze({o}a, channels) {o} = Add({o}b, {b})",
    "{o}a = QuantizeLinear<axis=3>({a}, scales) {o} = DequantizeLinear<axis=3>({o}a, scales)",
    "{o} = Transpose<perm=[0,2,1,3]>({a})",
    "{o} = IN({a})",
    "{o} = OUT({a})",
    "{o} = MatMul({a}, {b})",
    "{o}a = Shape({a}) {o} = Reshape({b}, {o}a)",
    "{o}a = IN({a}) {o}b = Unsqueeze({o}a, channels) {o}c = Transpose<perm=[0,2,4,1,3]>({o}b) {o} = Squeeze({o}c, two)",
]


def model_of(body, outputs="float[n,4,4,4] y"):
    text = f"g (float[n,4,4,4] x) => ({outputs}) {{ {body} }}"
    return parse(text.replace("IN(", f"{IN}(").replace("OUT(", f"{OUT}("), **CONSTANTS)


def test_an_nhwc_network_reads_like_a_native_one():
    steps = [STEPS[n] for n in (0, 2, 4, 0, 1, 6, 0, 7, 8, 0)]
    body = " ".join(step.format(o=f"v{n + 1}", a=f"v{n}", b=f"v{max(n - 1, 1)}") for n, step in enumerate(steps))
    model = applied(
        model_of(f"v0 = Relu(x) {body} y = ReduceMean<keepdims=0>(v10, spatial)", "float[n,4] y"), "cancel-transposes"
    )
    assert ops(model).count("Transpose") == 1


def test_the_layout_of_inputs_and_outputs_stays():
    model = nbmodel.load(model_of(STEPS[0].format(o="y", a="x")))
    assert model.apply("cancel-transposes") is model


def test_a_transpose_of_axes_of_size_one_before_a_flatten_goes():
    proto = model_of("a = GlobalAveragePool(x) b = OUT(a) y = Flatten(b)", "float[n,4] y")
    assert ops(applied(proto, "cancel-transposes")) == ["GlobalAveragePool", "Flatten"]


def test_a_transpose_that_is_only_measured_goes():
    text = f"g (float[n,2,3,4] x) => (int64[2] y) {{ t = {OUT}(x) y = Shape<start=-2>(t) }}"
    assert ops(applied(parse(text), "cancel-transposes")) == ["Shape", "Gather"]


def test_transposes_cancel_through_an_unsqueeze():
    text = f"""g (float[n,2,5] x) => (float[n,2,1,5] y) {{
        t = Transpose<perm=[0,2,1]>(x) u = Unsqueeze(t, one) y = {IN}(u) }}"""
    assert ops(applied(parse(text, one=[1]), "cancel-transposes")).count("Transpose") <= 1


def test_a_value_that_a_body_reads_keeps_its_layout():
    choice = """y = If(yes) <then_branch = t () => (float[n,4,4,4] u) { u = Neg(r) },
                              else_branch = e () => (float[n,4,4,4] v) { v = Abs(r) }>"""
    proto = model_of(
        f"yes = Constant<value=bool{{1}}>() a = OUT(x) r = Relu(a) z = IN(r) {choice}",
        "float[n,4,4,4] y, float[n,4,4,4] z",
    )
    assert ops(applied(proto, "cancel-transposes")).count("Transpose") == 1


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.sampled_from(STEPS + STEPS[:1] * 5), st.integers(0, 2), st.integers(0, 4)), min_size=3, max_size=10
    ),
    st.sampled_from(["cancel-transposes", "clean-up"]),
    st.booleans(),
)
def test_any_network_computes_the_same_with_no_more_transposes(steps, transform, annotated):
    values, body = ["x"], []
    for step, a, b in steps:
        body.append(step.format(o=f"v{len(values)}", a=values[-1 - a % len(values)], b=values[-1 - b % len(values)]))
        values.append(f"v{len(values)}")
    proto = model_of(" ".join(body), ", ".join(f"float[n,4,4,4] {name}" for name in values[:0:-4]))
    if annotated:
        proto = onnx.shape_inference.infer_shapes(proto)
    assert ops(applied(proto, transform, free=2)).count("Transpose") <= ops(nbmodel.load(proto)).count("Transpose")
