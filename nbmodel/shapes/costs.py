"""What each node costs: parameters, multiply-adds and activation memory."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from typing import Any

from onnx import GraphProto, TensorProto

from nbmodel.graph import Graph, Node, per_graph
from nbmodel.graph.prose import count
from nbmodel.graph.weights import byte_size
from nbmodel.shapes import Shapes, infer

_NOT_PARAMETERS = (TensorProto.INT64, TensorProto.BOOL, TensorProto.STRING)
_ONLY_SETTINGS_AFTER_THE_FIRST = ("Resize", "Upsample", "Slice", "Pad", "Clip", "Gather")
# The operators of onnxruntime that multiply matrices all say so in their names.
_PRODUCT_WORDS = ("Conv", "MatMul", "Gemm", "Attention", "Attn", "LSTM", "GRU", "MoE")


@dataclass(frozen=True)
class Cost:
    """Each figure is `None` where it is not known."""

    parameters: int | None
    """Elements of the stored tensors read, other than scalars, shapes, indices and masks."""
    multiply_adds: int | None
    """Of convolutions and matrix products, without biases; for a node in a body, each time the body runs."""
    activation_bytes: int | None
    """The size of the outputs."""


@dataclass(frozen=True, repr=False)
class Costs(Mapping[str, Cost]):
    """The cost of each node, by id. It prints as a table of operators."""

    nodes: Mapping[str, Cost]
    operators: Mapping[str, tuple[int, Cost]]
    """For each operator, costliest first: how many nodes there are, and their sum."""
    total: Cost
    """For one run. A weight that several nodes read counts once."""
    at_least: Cost
    """The same over the nodes whose cost is known."""
    weight_bytes: int

    def __getitem__(self, id: str) -> Cost:
        return self.nodes[id]

    def __iter__(self) -> Iterator[str]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        rows = [["operator", "nodes", "parameters", "multiply-adds", "activation bytes"]]
        for op, (number, cost) in self.operators.items():
            rows.append([op, f"{number:,}", *("?" if part is None else f"{part:,}" for part in astuple(cost))])
        totals = zip(astuple(self.total), astuple(self.at_least), strict=True)
        cells = [f"{least:,}" if whole is not None else f"≥ {least:,}" if least else "?" for whole, least in totals]
        rows.append(["total", f"{len(self):,}", *cells])
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
        rule = "─" * len(lines[0])
        lines = [lines[0], rule, *lines[1:-1], rule, lines[-1], f"The weights take {count(self.weight_bytes, 'byte')}."]
        if None in astuple(self.total):
            lines.append("A ? depends on the input sizes, on the data, or on an unknown operator.")
        return "\n".join(lines)


@per_graph
def costs(graph: Graph) -> Costs:
    index, shapes = graph.index, infer(graph)
    weights = _weights(graph)
    parameters = {id: _parameters(graph, node, weights) for id, node in index.nodes.items()}
    products = _MultiplyAdds(graph, shapes)
    nodes = {
        id: Cost(sum(parameters[id].values()), products.of(node), _activation_bytes(graph, shapes, node))
        for id, node in index.nodes.items()
    }

    def together(ids: Sequence[str], add: Callable[[Iterable[int | None]], int | None] = _sum) -> Cost:
        shared = {key: size for id in ids for key, size in parameters[id].items()}
        return Cost(
            sum(shared.values()),
            add(nodes[id].multiply_adds for id in ids),
            add(nodes[id].activation_bytes for id in ids),
        )

    def whole(add: Callable[[Iterable[int | None]], int | None]) -> Cost:
        # The work of a body is counted at the node that runs it.
        main = together([node.id for node in graph.main.nodes], add)
        return Cost(together(list(nodes)).parameters, main.multiply_adds, main.activation_bytes)

    by_op: dict[str, list[str]] = {}
    for id, node in index.nodes.items():
        by_op.setdefault(node.op, []).append(id)
    operators = sorted(((op, (len(ids), together(ids))) for op, ids in by_op.items()), key=_costliest_first)
    at_least = whole(lambda parts: sum(filter(None, parts)))
    return Costs(nodes, dict(operators), whole(_sum), at_least, sum(map(byte_size, weights.values())))


def _costliest_first(row: tuple[str, tuple[int, Cost]]) -> tuple[int, ...]:
    number, cost = row[1]
    return -(cost.multiply_adds or 0), -(cost.parameters or 0), -number


def _sum(parts: Iterable[int | None]) -> int | None:
    found = list(parts)
    return None if None in found else sum(filter(None, found))


def _weights(graph: Graph) -> dict[str, TensorProto]:
    weights = {key: tensor for key in graph.index.values if (tensor := graph.tensor(key)) is not None}
    if isinstance(graph.main.rest, GraphProto):
        weights |= {sparse.values.name: sparse.values for sparse in graph.main.rest.sparse_initializer}
    return weights


def _parameters(graph: Graph, node: Node, weights: Mapping[str, TensorProto]) -> dict[str, int]:
    keys = graph.index.inputs[node.id]
    return {
        key: math.prod(weights[key].dims)
        for key in (keys[:1] if node.is_a(*_ONLY_SETTINGS_AFTER_THE_FIRST) else keys)
        if key in weights and weights[key].dims and weights[key].data_type not in _NOT_PARAMETERS
    }


def _activation_bytes(graph: Graph, shapes: Shapes, node: Node) -> int | None:
    if node.is_a("Constant"):
        return 0
    total = 0
    for key in filter(None, graph.index.outputs[node.id]):
        tensor = shapes[key]
        elements = _product(tensor.shape)
        if elements is None or tensor.kind != "tensor" or tensor.elem_type in (0, TensorProto.STRING):
            return None
        total += byte_size(TensorProto(data_type=tensor.elem_type, dims=[8])) * elements // 8
    return total


def _product(dims: Iterable[Any] | None) -> int | None:
    if dims is None:
        return None
    sizes = list(dims)
    return math.prod(sizes) if all(isinstance(size, int) and size >= 0 for size in sizes) else None


class _MultiplyAdds:
    def __init__(self, graph: Graph, shapes: Shapes) -> None:
        self._graph, self._shapes = graph, shapes
        self._functions: dict[str, int | None] = {}

    def of(self, node: Node) -> int | None:
        graph = self._graph
        if function := graph.function_of(node):
            if function.id not in self._functions:
                self._functions[function.id] = None  # A function that calls itself has no count.
                self._functions[function.id] = _sum(map(self.of, function.nodes))
            return self._functions[function.id]
        if node.bodies:
            # Which branch runs, or how often a loop does, is known only at run time.
            counts = {_sum(map(self.of, body.nodes)) for body in node.bodies}
            return counts.pop() if len(counts) == 1 and (node.is_a("If") or counts == {0}) else None
        if node.op in _FACTORS and node.domain in ("", "com.microsoft"):
            inputs, outputs = (
                [self._shapes[key].shape if key else None for key in keys[node.id]]
                for keys in (graph.index.inputs, graph.index.outputs)
            )
            try:
                return _product(_FACTORS[node.op](node, inputs, outputs))
            except (TypeError, LookupError, ValueError):  # A rank is unknown, or the node is broken.
                return None
        is_known = node.domain == "com.microsoft" or graph.schema(node) is not None
        return 0 if is_known and not any(word in node.op for word in _PRODUCT_WORDS) else None


def _conv(node: Node, inputs: list[Any], outputs: list[Any], weight: int = 1) -> list[Any]:
    return [*outputs[0], *inputs[weight][1:]]


def _conv_transpose(node: Node, inputs: list[Any], outputs: list[Any]) -> list[Any]:
    return [*inputs[0], *inputs[1][1:]]


def _matmul(node: Node, inputs: list[Any], outputs: list[Any]) -> list[Any]:
    return [*outputs[0], inputs[0][-2 if node.attrs.get("transA") else -1]]


def _recurrent(node: Node, inputs: list[Any], outputs: list[Any]) -> list[Any]:
    directions, gates, features = inputs[1]
    return [*inputs[0][:2], directions, gates, features + inputs[2][2]]


def _attention(node: Node, inputs: list[Any], outputs: list[Any]) -> list[Any] | None:
    if node.domain:
        return None
    queries, keys = inputs[0], inputs[1][-2]
    if node.input(4):
        keys += inputs[4][-2]
    return [*queries[:-1], keys, queries[-1] + outputs[0][-1]]


def _einsum(node: Node, inputs: list[Any], outputs: list[Any]) -> list[Any] | None:
    if len(inputs) != 2:
        return [0] if len(inputs) == 1 else None
    terms, arrow, result = node.attrs["equation"].replace(" ", "").partition("->")
    sizes: dict[str, Any] = {}
    for term, shape in zip(terms.split(","), inputs, strict=True):
        head, _, tail = term.partition("...")
        for letter, size in (*zip(head, shape, strict=False), *zip(tail[::-1], shape[::-1], strict=False)):
            sizes[letter] = size if sizes.get(letter, 1) == 1 else sizes[letter]
    uses = Counter(terms)
    summed = [size for letter, size in sizes.items() if (letter not in result if arrow else uses[letter] > 1)]
    return [*outputs[0], *summed]


_FACTORS: dict[str, Callable[[Node, list[Any], list[Any]], list[Any] | None]] = {
    **dict.fromkeys(("Conv", "ConvInteger", "DeformConv", "FusedConv"), _conv),
    **dict.fromkeys(("Gemm", "FusedGemm", "QGemm", "MatMul", "MatMulInteger", "QLinearMatMul"), _matmul),
    **dict.fromkeys(("FusedMatMul", "MatMulNBits", "DynamicQuantizeMatMul", "MatMulIntegerToFloat"), _matmul),
    **dict.fromkeys(("RNN", "GRU", "LSTM"), _recurrent),
    "QLinearConv": partial(_conv, weight=3),
    "ConvTranspose": _conv_transpose,
    "Attention": _attention,
    "Einsum": _einsum,
}
