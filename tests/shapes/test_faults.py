"""What the walk reports, and what it still knows behind a fault."""

import json

import numpy as np
import pytest

from nbmodel.formats import read
from nbmodel.shapes import infer
from tests.samples import parse, shared_cases, snapshot
from tests.shapes.oracle import dims, tapped, zeros

MISMATCHES = {
    "concat": ("y = Concat<axis=1>(x, a)", {"a": (1, 2, 5, 5)}, "1×4×**6×6** and 1×2×**5×5**", [1, 6, None, None]),
    "broadcast": ("y = Add(x, a)", {"a": (5, 6)}, "1×4×**6**×6 and **5**×6", [1, 4, None, 6]),
    "matmul": ("y = MatMul(x, a)", {"a": (5, 2)}, "1×4×6×**6** by **5**×2", [1, 4, 6, 2]),
    "channels": ("y = Conv<group=2>(x, a)", {"a": (8, 3, 1, 1)}, "2 groups of 3 = 6", [1, 8, 6, 6]),
    "channels, bias": ("y = Conv(x, a, b)", {"a": (8, 4, 1, 1), "b": (7,)}, "bias has **7**", [1, 8, 6, 6]),
    "channels, transposed": ("y = ConvTranspose(x, a)", {"a": (3, 2, 1, 1)}, "**3**×2×1×1", [1, 2, 6, 6]),
    "channels, norm": ("y = BatchNormalization(x, a, a, a, a)", {"a": (3,)}, "scale has **3**", [1, None, 6, 6]),
    "group": ("y = Conv<group=2>(x, a)", {"a": (5, 2, 1, 1)}, "among 2 groups", [1, 5, 6, 6]),
    "reshape": ("y = Reshape(x, a)", {"a": [1, 100]}, "144 elements", [1, None]),
    "reshape, open": ("y = Reshape(x, a)", {"a": [-1, 7]}, "multiple of 7", [None, None]),
    "rank": ("y = Gemm(x, a)", {"a": (144, 3)}, "rank 2", [None, 3]),
    "window": ("y = Conv(x, a)", {"a": (2, 4, 7, 3)}, "7×3", [1, 2, None, 4]),
    "broadcast, slope": ("y = PRelu(x, a)", {"a": (4,)}, "**6** and **4**", [1, 4, 6, 6]),
    "broadcast, scale": ("y = LayerNormalization(x, a)", {"a": (4,)}, "scale, **4**", [1, 4, 6, 6]),
    "broadcast, expand": ("y = Expand(x, a)", {"a": [5, 6]}, "to 5×6", [1, 4, None, 6]),
    "other, split": ("y, z = Split<axis=1>(x, a)", {"a": [2, 3]}, "2 + 3 = 5", [1, None, 6, 6]),
    "other, index": ("y = Gather<axis=1>(x, a)", {"a": [0, 4]}, "index 4", [1, 2, 6, 6]),
    "other, squeeze": ("y = Squeeze(x, a)", {"a": [1]}, "1×**4**×6×6", [1, 6, 6]),
}


@pytest.mark.parametrize("case", MISMATCHES)
def test_a_certain_failure_is_reported_once_and_the_other_dimensions_survive(case):
    body, weights, words, kept = MISMATCHES[case]
    proto = parse(f"g (float[1,4,6,6] x) => (out) {{ {body} out = Add(y, y) }}", **weights)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        tapped(proto, zeros(x=(1, 4, 6, 6)))
    shapes = infer(read(proto))
    (problem,) = shapes.problems
    assert (problem.code, problem.details["kind"], problem.node.outputs[0]) == (
        "shape-mismatch",
        case.split(",")[0],
        "y",
    )
    assert words in problem.message
    assert problem.dims
    assert (shapes["out"].dtype, dims(shapes["out"])) == ("float32", kept)


@pytest.mark.parametrize(
    ("node", "attribute"),
    [
        ("Softmax<axis=4>(x)", "axis"),
        ("Concat<axis=-5>(x, x)", "axis"),
        ("Transpose<perm=[0,1,1,2]>(x)", "perm"),
        ("MaxPool<kernel_shape=[2,2], strides=[0,1]>(x)", "strides"),
    ],
)
def test_a_bad_attribute_is_named(node, attribute):
    (problem,) = infer(snapshot(f"g (float[1,4,6,6] x) => (y) {{ y = {node} }}")).problems
    assert (problem.code, problem.details) == ("bad-attribute", {"attribute": attribute})


def test_a_fault_behind_another_shows_too():
    text = "g (float[1,4,6,6] x) => (y) { j = Concat<axis=1>(x, a) y = Conv(j, w) }"
    problems = infer(snapshot(text, a=(1, 2, 5, 5), w=(2, 5, 1, 1))).problems
    assert [problem.details["kind"] for problem in problems] == ["concat", "channels"]
    assert problems[0].dims == (("x", 2), ("a", 2), ("x", 3), ("a", 3))


@pytest.mark.parametrize(
    "body",
    [
        "a = Relu(nowhere) b = Add(a, x)",
        "a = Add(b, x) b = Relu(a)",
        "a = custom.Plugin(x) b = Add(a, x)",
        'a = Transpose<perm="no">(x) b = Add(a, x)',
        "a = Reshape(x) b = Add(a, x)",
    ],
)
def test_other_faults_are_passed_in_silence_and_get_no_symbols(body):
    shapes = infer(snapshot(f"g (float[1,4,6,6] x) => (y) {{ {body} y = Conv(b, w) }}", w=(2, 4, 1, 1)))
    assert (shapes.problems, str(shapes["y"]), shapes.data_symbols) == ((), "float32 ?×2×?×?", {})


def test_a_type_conflict_loses_the_type_for_one_node_only():
    shapes = infer(snapshot("g (float[2] x) => (y) { a = Add(x, half) y = Mul(a, x) }", half=np.float16(1)))
    assert (shapes["a"].dtype, shapes["y"].dtype, shapes.problems) == (None, "float32", ())


def test_stored_shapes_are_not_believed():
    shapes = infer(snapshot("g (float[2,3] x) => (int64[9] y) <float[7,7] a> { a = Relu(x) y = Relu(a) }"))
    assert str(shapes["a"]) == str(shapes["y"]) == "float32 2×3"


def test_operands_are_read_wherever_they_stand():
    text = "g (float[2,3] x) => (y) { a = Unsqueeze<axes=[0]>(x) y = Reshape(a, narrow) }"
    assert infer(snapshot(text, narrow=np.int32([3, -1])))["y"].shape == (3, 2)


def test_a_frozen_batch_is_a_constraint_until_a_size_breaks_it():
    graph = snapshot("g (float[n,6] x) => (y) { y = Reshape(x, a) }", a=[1, 6])
    (constraint,) = infer(graph).constraints
    assert (constraint.kind, str(constraint.left), constraint.right, infer(graph).problems) == ("reshape", "n", 1, ())
    assert len(infer(graph.with_sizes({"x": (3, 6)})).problems) == 1


def test_a_flat_signal_is_a_warning_and_shapes_go_on():
    shapes = infer(snapshot("g (float[1,100] x) => (y) { y = STFT(x, step, taper) }", step=5, taper=(20,)))
    assert [(problem.code, problem.severity) for problem in shapes.problems] == [("signal-rank", "warning")]
    assert shapes["y"].shape == (1, 17, 11, 2)


@pytest.mark.parametrize("folder", shared_cases("faults/healthy-*"))
def test_healthy_samples_raise_no_alarm(folder):
    sizes = json.loads((folder / "case.json").read_text())["shapes"] or {}
    graph = read(folder / "model.onnx")
    assert infer(graph).problems == infer(graph.with_sizes(sizes)).problems == ()
