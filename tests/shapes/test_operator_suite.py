"""ONNX's own operator tests, with the shapes of their outputs removed."""

import warnings

import numpy as np
import onnx
import pytest

from nbmodel.formats import read
from nbmodel.shapes import infer
from tests.shapes.oracle import wrong


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def prepared(case, mode):
    """The model and its arrays. Inputs are as declared, all "stored", or "free" except for short lists."""
    proto = onnx.ModelProto.FromString(case.model.SerializeToString())
    graph, (inputs, outputs) = proto.graph, case.data_sets[0]
    arrays = {
        value.name: onnx.numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data
        for value, data in zip([*graph.input, *graph.output], [*inputs, *outputs], strict=False)
    }
    for value in graph.output:
        value.ClearField("type")
    for position, value in enumerate(graph.input):
        if mode == "declared" or not value.type.HasField("tensor_type"):
            continue
        array = np.asarray(arrays[value.name])
        if mode == "stored" or (position and array.ndim < 2 and array.size <= 8):
            graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
        else:
            for axis, dim in enumerate(value.type.tensor_type.shape.dim):
                if dim.dim_value:
                    dim.dim_param = f"size_{position}_{axis}"
    return proto, arrays


@pytest.mark.parametrize(("mode", "share"), [("declared", 0.8), ("stored", 0.95), ("free", 0.85)])
def test_no_shape_is_wrong_and_most_are_known(cases, mode, share):
    mistakes, complete = {}, 0
    for case in cases:
        proto, arrays = prepared(case, mode)
        shapes = infer(read(proto))
        if found := wrong(shapes, arrays) or [problem.message for problem in shapes.problems]:
            mistakes[case.name] = found
        complete += shapes.coverage == 1
    assert mistakes == {}
    assert complete / len(cases) > share
