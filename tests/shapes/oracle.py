"""Hold inferred shapes against the arrays that really come out."""

import numpy as np
import onnx

from nbmodel.formats import read
from nbmodel.shapes import Formula, infer
from tests.samples import run


def tapped(proto, feed):
    """Every value of the top scope, from onnxruntime."""
    copy = onnx.ModelProto.FromString(proto.SerializeToString())
    del copy.graph.output[:], copy.graph.value_info[:]
    copy.graph.output.extend(onnx.ValueInfoProto(name=name) for node in copy.graph.node for name in node.output if name)
    return run(copy, feed)


def wrong(shapes, arrays):
    """The values whose inferred type, shape or contents differ from `arrays`. Formulas are read from their text."""
    sizes = {name: np.shape(arrays[key])[axis] for name, (key, axis) in shapes.symbols.items() if key in arrays}
    for name, (key, axis) in shapes.data_symbols.items():
        if key in arrays and axis < np.ndim(arrays[key]):
            sizes[name] = np.shape(arrays[key])[axis]

    def agree(inferred, actual):
        known = [
            eval(str(x), {}, sizes) if isinstance(x, Formula) and x.symbols <= sizes.keys() else x for x in inferred
        ]
        pairs = zip(known, actual, strict=False)
        return len(known) == len(actual) and all(a == b or a != a for a, b in pairs if isinstance(a, int | float))

    found = {}
    for key, array in arrays.items():
        tensor = shapes[key]
        if isinstance(array, list):
            fine = tensor.items is None or tensor.kind == "optional" or len(tensor.items) == len(array)
            fine = fine and all(tensor.shape is None or agree(tensor.shape, np.shape(item)) for item in array)
        elif isinstance(array, np.ndarray | np.generic):
            fine = tensor.dtype in (None, "string" if array.dtype.kind in "OU" else array.dtype.name)
            fine = fine and (tensor.shape is None or agree(tensor.shape, array.shape))
            fine = fine and (tensor.value is None or agree(tensor.value, array.ravel().tolist()))
        else:
            continue
        if not fine:
            found[key] = f"{tensor} {tensor.value} against {getattr(array, 'dtype', '')} {np.shape(array)}"
    return found


def checked(proto, *feeds):
    """The symbolic shapes of a model that runs, once they and those at each feed's sizes have proved right."""
    graph = read(proto)
    for feed in feeds:
        arrays = tapped(proto, feed) | feed
        for shapes in (infer(graph), infer(graph.with_sizes({name: array.shape for name, array in feed.items()}))):
            assert wrong(shapes, arrays) == {}
            assert [problem.message for problem in shapes.problems if problem.severity == "error"] == []
    return infer(graph)


def zeros(**shapes):
    return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}


def dims(tensor):
    return [dim if isinstance(dim, int | None) else str(dim) for dim in tensor.shape]
