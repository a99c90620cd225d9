import json

import numpy as np
import onnx
import pytest

from nbmodel.formats import read
from nbmodel.graph import edited
from nbmodel.shapes import answers, infer
from nbmodel.shapes.stepwise import Stepper
from tests.samples import hub_model, parse, snapshot
from tests.shapes.oracle import checked, dims, zeros


def test_names_become_identifiers_and_unnamed_sizes_differ():
    proto = parse("g (float[a,b,c,d,e,f,-1] x) => (y) { y = Relu(x) }")
    for dim, name in zip(
        proto.graph.input[0].type.tensor_type.shape.dim, ["?", "?", "batch.0", "batch_0", "lambda", "2d"], strict=False
    ):
        dim.dim_param = name
    described = json.loads(json.dumps(infer(read(proto)).to_dict()))
    shape = described["values"]["y"]["shape"]
    assert shape == ["x_0", "x_1", "batch_0", "batch_0_2", "lambda_2", "dim_2d", "x_6"]
    assert [described["symbols"][name] for name in shape] == [["x", axis] for axis in range(7)]


def test_two_free_sizes_broadcast_to_neither():
    proto = parse("g (float[a] x, float[b] z) => (y) { y = Add(x, z) }")
    assert dims(checked(proto, zeros(x=1, z=4), zeros(x=4, z=1))["y"]) == ["max(a, b)"]


def test_given_sizes_override_fixed_ones_and_bind_names():
    shapes = infer(snapshot("g (float[n,3] x, float[n,m] z) => (y) { y = Relu(x) }", {"x": (5, 7)}))
    assert (dims(shapes["y"]), dims(shapes["z"])) == ([5, 7], [5, "m"])


def test_a_size_that_the_data_decides_gets_one_symbol():
    text = "g (float[n] x) => (y) { a = NonZero(x) b = NonZero(x) r = Relu(x) c = NonZero(r) y = Concat<axis=1>(a, b) }"
    shapes = checked(parse(text), {"x": np.float32([0, 1, -1])})
    assert (dims(shapes["y"]), dims(shapes["c"])) == ([1, "2*nonzero_size"], [1, "nonzero_size_2"])
    assert list(shapes.symbols) == ["n"]


def test_after_an_edit_only_what_changed_is_asked_again(monkeypatch):
    graph = snapshot("g (float[2,3] x) => (y) { a = Relu(x) b = Softmax<axis=0>(a) y = Transpose(b) }")
    infer(graph)
    asked, answer = [], answers.answer
    monkeypatch.setattr(answers, "answer", lambda call: asked.append(call.op) or answer(call))
    changed = edited(graph, [lambda draft: draft.set_attrs(graph.main.nodes[1], axis=1)])
    assert (infer(changed)["y"].shape, asked) == ((3, 2), ["Softmax"])


def test_a_graph_can_be_walked_while_it_is_built():
    stepper = Stepper({"": 18})
    stepper.declare(onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 3]))
    stepper.store(onnx.numpy_helper.from_array(np.array([-1]), "flat"))
    stepper.step(onnx.helper.make_node("Reshape", ["x", "flat"], ["y"]))
    assert (str(stepper["y"]), stepper.failed) == ("float32 3*n", False)
    stepper.step(onnx.helper.make_node("Gemm", ["y", "x"], ["z"]))
    assert stepper.failed


def test_only_an_operator_with_no_onnx_counterpart_is_taken_at_its_word():
    text = "g (float[n,3] x) => (y) <float[n,other,5] a> { a = %s.Foreign(x) y = Relu(a) }"
    assert dims(infer(snapshot(text % "nbmodel.opaque"))["y"]) == ["n", None, 5]
    assert infer(snapshot(text % "custom"))["y"].shape is None


def speech(length):
    return {
        "input": np.ones((1, length), np.int64),
        "input_lengths": np.array([length]),
        "scales": np.ones(3, np.float32),
    }


def tokens(length):
    return dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], np.ones((length // 3, length), np.int64))


def voice(length):
    return {"input_ids": np.ones((1, length), np.int64), "speed": np.float32([4])} | zeros(style=(1, 256))


@pytest.mark.hub
@pytest.mark.parametrize(
    ("name", "feed", "coverage"), [("minilm-int8", tokens, 1), ("piper", speech, 0.85), ("kokoro", voice, 0.65)]
)
def test_real_models_with_every_tensor_tapped(name, feed, coverage):
    shapes = checked(onnx.load(hub_model(name)), feed(5), feed(8))
    assert shapes.coverage >= coverage
    assert all(tensor.dtype and None not in tensor.shape for tensor in shapes.values())
