import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from nbmodel.formats import read
from nbmodel.shapes import infer
from nbmodel.shapes.windows import window
from tests.samples import parse, snapshot
from tests.shapes.oracle import checked, zeros


@st.composite
def windows(draw):
    kernel, stride, dilation = draw(st.integers(1, 4)), draw(st.integers(1, 4)), draw(st.integers(1, 2))
    pads = [draw(st.integers(0, kernel - 1)) for _ in range(2)]
    # onnxruntime refuses the negative pads that SAME calls for where the stride passes the kernel.
    mode = draw(st.sampled_from([None, None, "VALID", *["SAME_UPPER", "SAME_LOWER"] * (stride <= kernel)]))
    padding = f'auto_pad="{mode}"' if mode else f"pads={pads}"
    size = (kernel - 1) * dilation + 1 + draw(st.integers(0, 9))
    return f"kernel_shape=[{kernel}], strides=[{stride}], dilations=[{dilation}], {padding}", kernel, size


@settings(max_examples=300)
@given(windows(), st.sampled_from(["MaxPool", "AveragePool", "LpPool"]), st.integers(0, 1))
def test_pools_give_what_onnxruntime_gives(drawn, op, ceil):
    attrs, _, size = drawn
    proto = parse(f"g (float[1,1,n] x) => (y) {{ y = {op}<{attrs}, ceil_mode={ceil}>(x) }}", opset=19)
    assert checked(proto, zeros(x=(1, 1, size))).coverage == ("SAME" not in attrs or "dilations=[1]" in attrs)


@settings(max_examples=200)
@given(windows(), st.sampled_from(["Conv", "ConvTranspose"]), st.integers(0, 1))
def test_convolutions_give_what_onnxruntime_gives(drawn, op, extra):
    attrs, kernel, size = drawn
    assume(op == "ConvTranspose" or "SAME" not in attrs or "dilations=[1]" in attrs)
    if op == "ConvTranspose" and "strides=[1]" not in attrs:
        attrs += f", output_padding=[{extra}]"
    proto = parse(f"g (float[1,1,n] x) => (y) {{ y = {op}<{attrs}>(x, w) }}", w=(1, 1, kernel))
    assert checked(proto, zeros(x=(1, 1, size))).coverage == 1


def test_a_pool_may_overhang_by_less_than_its_stride():
    proto = parse("g (float[1,1,2] x) => (y) { y = MaxPool<kernel_shape=[3], strides=[2]>(x) }")
    assert checked(proto, zeros(x=(1, 1, 2)))["y"].shape == (1, 1, 1)


@given(windows(), st.integers(0, 1))
def test_the_arithmetic_adds_up_to_the_size(drawn, ceil):
    attrs, _, size = drawn
    assume("SAME" not in attrs or "dilations=[1]" in attrs)
    graph = snapshot(f"g (float[1,1,{size}] x) => (y) {{ y = MaxPool<{attrs}, ceil_mode={ceil}>(x) }}")
    text = window(graph.main.nodes[0]).arithmetic(0, size)
    assert eval(text, {"floor": np.floor, "ceil": np.ceil}) == infer(graph)["y"].shape[2]


def test_pads_that_cannot_be_read_leave_the_size_unknown_and_unreported():
    for attrs in ("pads=[1,1]", 'pads=[0,0,1,1], auto_pad="VALID"'):
        shapes = infer(read(parse(f"g (float[1,3,8,8] x) => (y) {{ y = MaxPool<kernel_shape=[3,3], {attrs}>(x) }}")))
        assert (shapes["y"].shape, shapes.problems) == ((1, 3, None, None), ())
