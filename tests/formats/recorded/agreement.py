"""Hold an imported graph against the outputs that its own framework gave."""

from functools import cache

import numpy as np
import onnx

from nbmodel.checks import problems
from nbmodel.shapes import infer
from tests.samples import run

_record = cache(np.load)


def assert_as_recorded(graph, feed, record, key):
    assert [problem.message for problem in problems(graph) if problem.severity != "note"] == []
    proto = graph.to_proto(inline_up_to=np.inf)
    onnx.checker.check_model(proto, full_check=True)
    outputs = run(proto, {value.name: feed[value.name] for value in graph.inputs})
    for at, (name, output) in enumerate(outputs.items()):
        expected = _record(record)[f"{key}/{at}"]
        np.testing.assert_allclose(output, expected, rtol=1e-4, atol=1e-5, strict=True)
        inferred = infer(graph)[name].shape
        assert all(dim == size for dim, size in zip(inferred, expected.shape, strict=True) if isinstance(dim, int))
        assert all(isinstance(dim, int) for dim in inferred) or key.startswith(("NonMax", "Where"))
