"""Compute now what does not depend on the inputs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper

from nbmodel.graph import MAIN, Draft, Graph, Node, per_graph
from nbmodel.graph.prose import count
from nbmodel.graph.weights import byte_size
from nbmodel.repairs.cleanups.operands import fixed, is_plain, traced
from nbmodel.repairs.cleanups.rounds import cleanup
from nbmodel.repairs.registry import Edit
from nbmodel.repairs.rewiring import is_overridable

MAX_FOLDED_BYTES = 512 << 20
"""The largest tensor that is computed."""
MAX_GROWTH_BYTES = 64 << 10
"""How much larger a result may be than the constants that it makes unnecessary."""

# Operators that are quick in onnx.reference and mean the same there as in a runtime. Quantization stays as it is.
_FOLDED = frozenset(
    """Abs Add And Cast CastLike Ceil Clip Concat ConstantOfShape Cos Div Equal Exp Expand Flatten Floor Gather Gemm
    Greater GreaterOrEqual Identity Less LessOrEqual Log MatMul Max Min Mod Mul Neg Not Or Pow Range Reciprocal ReduceL2
    ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape Shape Sigmoid Sin Size Slice Split Sqrt Squeeze Sub
    Sum Tanh Tile Transpose Trilu Unsqueeze Where Xor""".split()  # noqa: SIM905
)
_NUMPY_BROADCASTING_OPSET = 7


@cleanup("fold-constants")
def fold_constants(graph: Graph) -> Edit | None:
    """Replace computations on constants, such as transposes of weights, by their results."""
    nodes = list(_foldable(graph)) if graph.opset >= _NUMPY_BROADCASTING_OPSET else []
    return Edit(f"Fold {count(len(nodes), 'constant node')}", [partial(_fold, nodes=nodes)]) if nodes else None


def computed(graph: Graph, key: str, max_bytes: int) -> np.ndarray | None:
    """The values behind a key, if they are stored or follow from stored ones by steps of at most `max_bytes`."""
    arrays: dict[str, np.ndarray] = {}
    for node in graph.index.upstream([key]):
        made = graph.index.outputs[node.id]
        if not node.is_a("Constant"):
            is_small = node.is_a(*_FOLDED) and sum(_bytes(graph, key) for key in made) <= max_bytes
            if not is_small or (results := _results(graph, node, arrays)) is None:
                return None
            arrays.update(zip(made, results, strict=True))
    return arrays[key] if key in arrays else graph.constant(key, max_bytes)


def _foldable(graph: Graph) -> Iterator[Node]:
    index = graph.index
    sizes = {key: byte_size(tensor) for key in index.values if (tensor := fixed(graph, key)) is not None}
    for id, node in index.nodes.items():
        if node.domain or node.op not in _FOLDED or not is_plain(node):
            continue
        inputs = set(filter(None, index.inputs[id]))
        if not (inputs <= sizes.keys() or _traced_integers(graph, node) is not None):
            continue
        made = {key: _bytes(graph, key) for key in index.outputs[id]}
        freed = sum(sizes.get(key, 0) for key in inputs if len(index.readers(key)) == 1 and key not in index.returned)
        if sum(made.values()) <= min(freed + MAX_GROWTH_BYTES, MAX_FOLDED_BYTES):
            sizes.update({key: int(size) for key, size in made.items()})
            yield node


def _bytes(graph: Graph, key: str) -> float:
    tensor = traced(graph, key) if key else None
    if tensor is None or tensor.shape is None or tensor.elem_type in (0, TensorProto.STRING):
        return math.inf
    dims = [dim for dim in tensor.shape if isinstance(dim, int)]
    return byte_size(TensorProto(data_type=tensor.elem_type, dims=dims)) if len(dims) == len(tensor.shape) else math.inf


def _traced_integers(graph: Graph, node: Node) -> np.ndarray | None:
    """The result of a node that reads sizes which are the same for all inputs."""
    if (
        not node.is_a("Shape", "Size", "Gather", "Slice")
        or graph.index.scope_of[node.id] != MAIN
        or _has_defaults(graph)
    ):
        return None
    tensor = traced(graph, graph.index.outputs[node.id][0])
    if tensor is None or tensor.dtype != "int64" or tensor.value is None:
        return None
    is_fixed = all(isinstance(item, int) for item in tensor.value)
    return np.array(tensor.value, np.int64).reshape(tensor.shape) if is_fixed else None  # type: ignore[arg-type]


@per_graph
def _has_defaults(graph: Graph) -> bool:
    """Whether sizes may follow from an initializer that a caller can replace."""
    return any(graph.tensor(key) is not None and is_overridable(graph, key) for key in graph.index.arguments[MAIN])


def _fold(draft: Draft, nodes: list[Node]) -> None:
    graph = draft.graph
    index = graph.index
    pending = set(nodes)
    arrays: dict[str, np.ndarray] = {}
    for node in nodes:
        results = _results(graph, node, arrays)
        if results is None:
            continue
        stored = []
        for key, name, array in zip(index.outputs[node.id], node.outputs, results, strict=True):
            if not pending.isdisjoint(index.readers(key)):
                arrays[key] = array
            if key in index.returned or graph.header.ir_version < 4:
                stored.append(draft.new_node("Constant", [], [name], near=name, value=draft.tensor(array, "")))
            else:
                draft.scope(index.scope_of[node.id]).initializers.append(draft.tensor(array, name))
        draft.replace(node, *stored)


def _results(graph: Graph, node: Node, arrays: dict[str, np.ndarray]) -> list[np.ndarray] | None:
    """What `node` computes; `None` if the evaluator fails, or disagrees with the walk."""
    from onnx.reference import ReferenceEvaluator

    if (known := _traced_integers(graph, node)) is not None:
        return [known]
    feed = {}
    for name, key in zip(node.inputs, graph.index.inputs[node.id], strict=True):
        if (tensor := fixed(graph, key)) is not None:
            feed[name] = graph.weights.array(tensor)
        elif key in arrays:
            feed[name] = arrays[key]
        elif key:
            return None
    try:
        with np.errstate(all="ignore"):
            results = [
                np.asarray(result)
                for result in ReferenceEvaluator(_alone(node.proto), {"": graph.opset}).run(None, feed)
            ]
    except Exception:  # The evaluator raises whatever numpy does; the node then stays, for the runtime to judge.
        return None
    expected = [traced(graph, key) for key in graph.index.outputs[node.id]]
    found = [(array.dtype.name, array.shape) for array in results]
    return results if found == [tensor and (tensor.dtype, tensor.shape) for tensor in expected] else None


def _alone(node: NodeProto) -> GraphProto:
    """Given a bare node, the evaluator would take the newest opset."""
    inputs, outputs = ([*map(helper.make_empty_tensor_value_info, filter(None, n))] for n in (node.input, node.output))
    return helper.make_graph([node], "fold", inputs, outputs)
