"""Which node of one model is which node of another: by name, and then by what it is wired to."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping
from difflib import SequenceMatcher

from onnx import TensorProto

from nbmodel.graph.errors import WeightsError
from nbmodel.graph.flow import CARRIERS, carried_from, varying
from nbmodel.graph.node import MAIN, Node
from nbmodel.graph.snapshot import Graph
from nbmodel.graph.weights import is_external

_SAME_OPS = {"Upsample": "Resize", "FusedConv": "Conv", "FusedGemm": "Gemm", "QGemm": "Gemm"}
_TRUSTED = 0.8
"""Names are doubted when fewer of the pairs that they give are wired alike, as when two exports count differently."""
_RIVALS = 16
"""How many readers of one value are weighed against each other."""


def match_nodes(a: Graph, b: Graph) -> dict[str, str]:
    """The id in `b` for each id in `a` that has a partner."""
    by_name = _Matching(a, b, _same_names(a, b))
    agreeing = by_name.agreeing()
    if agreeing >= _TRUSTED * len(by_name.pairs):
        return by_name.pairs
    by_structure = _Matching(a, b, ())
    return by_structure.pairs if by_structure.agreeing() > agreeing else by_name.pairs


def pair_names(a: Iterable[str], b: Iterable[str]) -> dict[str, str]:
    """Pair inputs or outputs: equal names, and then the others in order if they are equally many."""
    return pair_alike(dict.fromkeys(a), dict.fromkeys(b))


def pair_alike(a: Mapping[str, Hashable], b: Mapping[str, Hashable]) -> dict[str, str]:
    """`pair_names` for names with a kind each, such as a shape. Where the kinds tally, only like pairs with like."""
    left, right = [name for name in a if name not in b], [name for name in b if name not in a]
    if Counter(map(a.get, left)) == Counter(map(b.get, right)):
        left, right = sorted(left, key=lambda name: repr(a[name])), sorted(right, key=lambda name: repr(b[name]))
    renamed = dict(zip(left, right, strict=True)) if len(left) == len(right) else {}
    return {name: renamed.get(name, name) for name in a if name in b or name in renamed}


def family(node: Node) -> str:
    """The operator that a node computes, whether it is quantized, fused or neither."""
    return _SAME_OPS.get(node.op) or node.op.removeprefix("QLinear").removesuffix("Integer")


def _same_names(a: Graph, b: Graph) -> Iterator[tuple[Node, Node]]:
    def unique(graph: Graph, label: Callable[[Node], object]) -> dict[object, Node]:
        counts = Counter(map(label, graph.index.nodes.values()))
        return {name: node for node in graph.index.nodes.values() if (name := label(node)) and counts[name] == 1}

    labels: tuple[Callable[[Node], object], ...] = (
        lambda node: node.name and (node.name, family(node)),
        lambda node: (node.outputs, family(node)),
        lambda node: (node.id, family(node)),
        lambda node: node.name and (node.name, node.outputs),
    )
    for label in labels:
        others = unique(b, label)
        yield from ((node, others[name]) for name, node in unique(a, label).items() if name in others)


class _Matching:
    """Grows pairs outwards from the inputs, the outputs and `seeds`."""

    def __init__(self, a: Graph, b: Graph, seeds: Iterable[tuple[Node, Node]]) -> None:
        self.a, self.b = a, b
        self.pairs: dict[str, str] = {}
        self._taken: set[str] = set()
        self._values: dict[str, str] = {}
        self._forward: deque[tuple[str, str]] = deque()
        self._backward: deque[tuple[str, str]] = deque()
        self._prints: dict[tuple[int, str], tuple[object, ...]] = {}
        self._link(pair_names(*([value.name for value in graph.inputs] for graph in (a, b))).items())
        self._backward += pair_names(a.index.results[MAIN], b.index.results[MAIN]).items()
        for left, right in seeds:
            self._pair(left, right)
        self._grow()
        self._pair_leftovers()

    def _link(self, values: Iterable[tuple[str, str]]) -> None:
        for left, right in values:
            if left and right:
                self._values[left] = right
                self._forward.append((left, right))

    def _pair(self, left: Node, right: Node) -> None:
        if left.id in self.pairs or right.id in self._taken:
            return
        a, b = self.a.index, self.b.index
        self.pairs[left.id] = right.id
        self._taken.add(right.id)
        self._link(zip(a.outputs[left.id], b.outputs[right.id], strict=False))
        self._backward += zip(a.inputs[left.id], b.inputs[right.id], strict=False)
        others = {body.attribute: body.id for body in right.bodies}
        for body in left.bodies:
            if other := others.get(body.attribute):
                self._link(zip(a.arguments[body.id], b.arguments[other], strict=False))
                self._backward += zip(a.results[body.id], b.results[other], strict=False)

    def _grow(self) -> None:
        # Going forward is surer, so it is exhausted before each step back.
        while (self._forward or self._backward) and len(self.pairs) < min(len(g.index.nodes) for g in (self.a, self.b)):
            if self._forward:
                self._pair_readers(*self._forward.popleft())
            else:
                self._pair_makers(*self._backward.popleft())

    def _pair_readers(self, left_key: str, right_key: str) -> None:
        rivals: dict[str, deque[Node]] = {}
        for node in _readers(self.b, right_key, self._taken):
            rivals.setdefault(family(node), deque()).append(node)
        waiting = list(_readers(self.a, left_key, self.pairs)) if rivals else []
        for start in range(0, len(waiting), _RIVALS):
            group = waiting[start : start + _RIVALS]
            near = {op: [nodes.popleft() for _ in range(min(_RIVALS, len(nodes)))] for op, nodes in rivals.items()}
            options = [(x, y) for x in group for y in near.get(family(x), ()) if not self._miswired(x, y)]
            if len(options) > 1:
                options.sort(key=lambda option: -self._likeness(*option))
            for left, right in options:
                self._pair(left, right)
            for op, nodes in near.items():
                rivals[op].extendleft(node for node in reversed(nodes) if node.id not in self._taken)

    def _pair_makers(self, left_key: str, right_key: str) -> None:
        for left in _makers(self.a, left_key):
            for right in _makers(self.b, right_key):
                if family(left) == family(right):
                    self._pair(left, right)

    def _pair_leftovers(self) -> None:
        """Nodes that both directions missed, as between two fused places, pair in order where their operators do."""
        left, right = (
            [graph.index.nodes[id] for id in graph.index.position if id not in done and self._computes(graph, id)]
            for graph, done in ((self.a, self.pairs), (self.b, self._taken))
        )
        if len(left) * len(right) > 4_000_000:
            return
        signs = [
            [(family(node), self._print(graph, node)[1]) for node in nodes]
            for graph, nodes in ((self.a, left), (self.b, right))
        ]
        for start, other, size in SequenceMatcher(None, signs[0], signs[1], autojunk=False).get_matching_blocks():
            for x, y in zip(left[start : start + size], right[other : other + size], strict=True):
                if self._near_partners(x, y):
                    self._pair(x, y)
                    self._grow()

    @staticmethod
    def _computes(graph: Graph, id: str) -> bool:
        return not graph.index.nodes[id].is_a(*CARRIERS) and not varying(graph).isdisjoint(graph.index.outputs[id])

    def _near_partners(self, left: Node, right: Node) -> bool:
        """Whether the nearest paired values above the two nodes meet."""
        above = {self._values[key] for key in _ancestors(self.a, left) if key in self._values}
        return not above.isdisjoint(_ancestors(self.b, right))

    def _miswired(self, left: Node, right: Node) -> bool:
        """Whether `left` reads a value that has no partner yet, or one whose partner `right` does not read."""
        sources = {key for read in self.b.index.inputs[right.id] for key in carried_from(self.b, read)}
        return any(
            all(self._values.get(key) not in sources for key in carried_from(self.a, read))
            for read in self.a.index.inputs[left.id]
            if read in varying(self.a)
        )

    def agreeing(self) -> int:
        a, b = self.a.index.nodes, self.b.index.nodes
        return sum(not self._miswired(a[left], b[right]) for left, right in self.pairs.items())

    def _likeness(self, left: Node, right: Node) -> int:
        return sum(x == y for x, y in zip(self._print(self.a, left), self._print(self.b, right), strict=True))

    def _print(self, graph: Graph, node: Node) -> tuple[object, ...]:
        """What tells a node from others of its kind: attributes, weights, and the operators that read it."""
        if (id(graph), node.id) not in self._prints:
            index = graph.index
            stored = [tensor for key in index.inputs[node.id] if (tensor := graph.tensor(key)) is not None]
            readers = (reader for key in index.outputs[node.id] for reader in index.readers(key))
            self._prints[id(graph), node.id] = (
                node.attrs,
                tuple(tuple(tensor.dims) for tensor in stored[:1]),
                sorted(map(family, readers)),
                *[[_first_bytes(graph, tensor) for tensor in stored]] * 2,
            )
        return self._prints[id(graph), node.id]


def _first_bytes(graph: Graph, tensor: TensorProto) -> object:
    if not is_external(tensor):
        return tensor.raw_data[:64] or (tensor.float_data[:16], tensor.int64_data[:16], tensor.int32_data[:16])
    try:
        source, offset, length = graph.weights.span(tensor)
        return source.read(offset, min(length, 64))
    except WeightsError:
        return None


def _readers(graph: Graph, key: str, done: Container[str]) -> Iterator[Node]:
    """The unpaired readers of a value, and those behind unpaired carriers."""
    keys, seen = deque([key]), {key}
    while keys:
        for node in graph.index.readers(keys.popleft()):
            if node.id not in done:
                yield node
                if node.op in CARRIERS:
                    fresh = [made for made in graph.index.outputs[node.id] if made and made not in seen]
                    seen.update(fresh)
                    keys += fresh


def _makers(graph: Graph, key: str) -> Iterator[Node]:
    return filter(None, map(graph.index.producer, carried_from(graph, key)))


def _ancestors(graph: Graph, node: Node, depth: int = 6) -> set[str]:
    keys: set[str] = set()
    nodes = {node}
    for _ in range(depth):
        fresh = {key for reader in nodes for key in graph.index.inputs[reader.id] if key in varying(graph)} - keys
        keys |= fresh
        nodes = set(filter(None, map(graph.index.producer, fresh)))
    return keys
