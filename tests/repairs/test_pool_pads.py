"""`pool-pads`, held against onnxruntime."""

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper

import nbmodel
from nbmodel import gallery
from tests.injection.scoring import faults_of
from tests.injection.subject import set_attrs
from tests.samples import parse, run

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@st.composite
def pools(draw):
    """A pool that rounds up, as a model of opset 22, with sizes for its input."""
    rank, op = draw(st.integers(1, 3)), draw(st.sampled_from(["MaxPool", "AveragePool", "LpPool"]))

    def per_axis(low, high):
        return draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))

    kernel, dilations = per_axis(1, 4), per_axis(1, draw(st.integers(1, 2)))
    attrs = {"kernel_shape": kernel, "strides": per_axis(1, 3), "ceil_mode": 1}
    attrs["pads"] = [draw(st.integers(0, size - 1)) for size in kernel * 2] if draw(st.booleans()) else None
    attrs["dilations"] = dilations if max(dilations) > 1 else None
    attrs["count_include_pad"] = draw(st.sampled_from([None, 1])) if op == "AveragePool" else None
    outputs = ["y", "indices"] if op == "MaxPool" and draw(st.booleans()) else ["y"]
    sizes = [(size - 1) * step + 1 + more for size, step, more in zip(kernel, dilations, per_axis(0, 6), strict=True)]
    return helper.make_node(op, ["x"], outputs, "pool", **attrs), (1, 2, *sizes)


def model_of(pool, dims, opset, like=None):
    """With `like`, the result is joined to an input of that shape."""
    inputs, nodes = [helper.make_tensor_value_info("x", TensorProto.FLOAT, dims)], [pool]
    types = zip(pool.output, (TensorProto.FLOAT, TensorProto.INT64), strict=False)
    outputs = [helper.make_tensor_value_info(name, elem_type, [None] * len(dims)) for name, elem_type in types]
    if like:
        inputs.append(helper.make_tensor_value_info("z", TensorProto.FLOAT, like))
        nodes.append(helper.make_node("Concat", ["y", "z"], ["joined"], axis=1))
        outputs.append(helper.make_tensor_value_info("joined", TensorProto.FLOAT, [None] * len(dims)))
    graph = helper.make_graph(nodes, "pool", inputs, outputs)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def noise(shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def fits(pool, opset):
    schema = onnx.defs.get_schema(pool.op_type, opset)
    return all(a.name in schema.attributes for a in pool.attribute) and len(pool.output) <= schema.max_output


def assert_computes(model, feed, expected):
    onnx.checker.check_model(proto := model.to_proto(), full_check=True)
    outputs = run(proto, feed)
    for name, array in expected.items():
        np.testing.assert_allclose(outputs[name], array, 1e-5, 1e-6, strict=True)


def needs_a_pad_node(pool):
    """A dilated window can overhang by more than pads may, and a Pad would shift indices or count in an average."""
    is_dilated = any(attribute.name == "dilations" for attribute in pool.attribute)
    return is_dilated and (pool.op_type == "AveragePool" or len(pool.output) > 1)


@settings(max_examples=300)
@given(pools(), st.sampled_from([7, 9, 10, 12, 19, 22]), st.booleans())
def test_rounding_up_and_padding_the_end_both_give_what_the_pool_once_gave(case, opset, is_free):
    pool, shape = case
    expected = run(model_of(pool, shape, 22), {"x": noise(shape)})
    set_attrs(pool, ceil_mode=None)
    assume(fits(pool, opset) and run(model_of(pool, shape, 22), {"x": noise(shape)})["y"].shape != expected["y"].shape)
    dims = [1, 2, *"abc"[: len(shape) - 2]] if is_free else shape
    model = nbmodel.load(model_of(pool, dims, opset, like=expected["y"].shape), shapes={"x": shape})
    (finding,) = faults_of(model.findings)
    repairs = {repair.variant: repair for repair in finding.repairs if repair.effect == "restores"}
    assert "pad-end" in repairs or needs_a_pad_node(pool)
    assert finding.culprits[0] == "pool" or not repairs
    for repair in repairs.values():
        assert_computes(model.apply(repair), {"x": noise(shape), "z": expected["y"]}, expected)


@settings(max_examples=300)
@given(pools(), st.sampled_from([10, 12, 19, 22]), st.booleans())
def test_the_rewrite_of_ceil_mode_as_pads_is_exact(case, opset, is_free):
    pool, shape = case
    assume(fits(pool, opset))
    proto = model_of(pool, [1, 2, *"abc"[: len(shape) - 2]] if is_free else shape, opset)
    model = nbmodel.load(proto)
    (note,) = model.findings
    assert model.repair() is model
    assert note.repairs or needs_a_pad_node(pool)
    for repair in note.repairs:
        rewritten = model.apply(repair)
        assert (repair.effect, rewritten.findings) == ("exact", ())
        for more in range(3 if is_free else 1):
            feed = {"x": noise((1, 2, *(size + more for size in shape[2:])))}
            assert_computes(rewritten, feed, run(proto, feed))


def test_one_convention_for_all_pools_outranks_a_smaller_patch():
    (finding,) = faults_of(gallery.inception_bn().findings)
    assert finding.culprits == ("pool_1", "pool_2", "pool_3c", "pool_4e")
    assert "rounds 112 down to 55: floor((112 - 3) / 2) + 1" in finding.message
    offered = [(repair.variant, repair.effect) for repair in finding.repairs]
    assert offered == [("round-up", "restores"), ("pad-end", "restores"), ("pad-both", "changes")]


def test_without_sizes_the_pools_are_rounded_up_and_not_padded():
    text = """g (float[1,2,h,w] x) => (float[1,4,?,?] y) {
        a = MaxPool<kernel_shape=[3,3], strides=[2,2]>(x)
        b = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w)
        y = Concat<axis=1>(a, b) }"""
    repaired = nbmodel.load(parse(text, w=(2, 2, 3, 3))).repair()
    assert [step.options["variant"] for step in repaired.steps] == ["round-up"]
    assert run(repaired.to_proto(), {"x": noise((1, 2, 8, 12))})["y"].shape == (1, 4, 4, 6)


def test_a_window_that_overhangs_by_less_than_a_stride_is_a_warning_with_the_same_cause():
    text = """g (float[1,1,14] x) => (float[1,1,?] y) {
        [stem] a = MaxPool<kernel_shape=[3], strides=[2]>(x)
        y = AveragePool<kernel_shape=[7], strides=[7]>(a) }"""
    model = nbmodel.load(parse(text))
    (finding,) = model.findings
    assert (finding.severity, finding.culprits) == ("warning", ("stem",))
    assert model.repair().shapes["a"].shape == (1, 1, 7)


def test_shapes_stored_before_a_pool_lost_its_rounding_speak_against_the_pool():
    text = """g (float[1,1,14] x) => (float[1,1,1] y) <float[1,1,7] a, float[1,1,7] b> {
        [stem] a = MaxPool<kernel_shape=[3], strides=[2]>(x)
        b = Relu(a)
        y = GlobalAveragePool(b) }"""
    model = nbmodel.load(parse(text))
    assert model.findings[0].culprits == ("stem",)
    assert model.repair().shapes["b"].shape == (1, 1, 7)


def test_where_either_of_two_pools_would_do_the_finding_says_so_and_offers_both():
    text = """g (float[1,1,55] x, float[1,1,7] z) => (float[1,2,7] y) {
        [first] a = MaxPool<kernel_shape=[2], strides=[2]>(x)
        [second] b = MaxPool<kernel_shape=[2], strides=[2]>(a)
        c = MaxPool<kernel_shape=[2], strides=[2]>(b)
        d = MaxPool<kernel_shape=[1], strides=[2], ceil_mode=1>(x)
        y = Concat<axis=1>(c, z) }"""
    (finding,) = faults_of(nbmodel.load(parse(text)).findings)
    assert "So they do with `second` alone" in finding.message
    assert [repair.recommended for repair in finding.repairs if repair.variant == "other-pools"] == [False]


def test_a_loop_body_whose_declared_result_was_rounded_up_gets_its_pool_back():
    text = """g (float[1,1,14] x, float[1,1,7] z, int64 n) => (float[1,1,?] y) {
        y = Loop<body = b (int64 i, bool c, float[1,1,?] s) => (bool d, float[1,1,7] t) {
            d = Identity(c)
            [pool] a = MaxPool<kernel_shape=[3], strides=[2]>(x)
            t = Relu(a) }>(n, , z) }"""
    model = nbmodel.load(parse(text))
    assert [finding.culprits for finding in model.findings] == [("pool",)]
    assert model.repair().shapes["t"].shape == (1, 1, 7)


def test_a_kernel_that_no_rounding_makes_fit_is_shrunk_and_said_to_change_the_numbers():
    text = """g (float[1,1,11] x) => (float[1,1,1] y) {
        a = MaxPool<kernel_shape=[3], strides=[2]>(x)
        [last] y = AveragePool<kernel_shape=[7]>(a) }"""
    model = nbmodel.load(parse(text))
    assert model.findings[0].culprits[0] == "last"
    assert [(step.options["variant"], step.effect) for step in model.repair().steps] == [("fit-kernel", "changes")]
