"""Apply a clean-up, and hold the result against onnxruntime."""

import numpy as np
import onnx
import onnxruntime

import nbmodel


def unoptimized(proto, feed):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feed)


def applied(proto, transform, /, free=3, **options):
    """The model after `transform`, which is checked to be valid, to compute the same and to have nothing left to do."""
    before = nbmodel.load(proto)
    model = before.apply(transform, **options)
    result = model.to_proto()
    onnx.checker.check_model(result, full_check=True)
    assert model.snapshot.inputs == before.snapshot.inputs
    assert result.graph.output == proto.graph.output
    assert model.apply(transform, **options) is model
    rng = np.random.default_rng(0)
    feed = {}
    for value in before.snapshot.inputs:
        tensor = value.type.tensor_type
        array = 3 * rng.normal(size=[dim.dim_value or free for dim in tensor.shape.dim])
        feed[value.name] = np.asarray(array, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    for ours, theirs in zip(unoptimized(result, feed), unoptimized(proto, feed), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * max(1, np.abs(theirs).max(initial=0)), strict=True)
    return model


def ops(model):
    return [node.op for node in model.snapshot.index.nodes.values()]
