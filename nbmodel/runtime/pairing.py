"""Which tensors of two models stand for the same numbers."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from nbmodel.graph import MAIN, Graph, Node
from nbmodel.graph.flow import varying
from nbmodel.graph.matching import pair_names
from nbmodel.runtime.difference import Difference
from nbmodel.runtime.layouts import channel_moves
from nbmodel.runtime.messages import Pair, Tap


def tappable(graph: Graph, nodes: Collection[Node]) -> dict[str, Node]:
    """What `nodes` compute from the inputs, in running order, each with its maker."""
    return {key: node for node in nodes for key in graph.index.outputs[node.id] if key in varying(graph)}


def candidates(
    a: Graph, b: Graph, made: tuple[Mapping[str, Node], Mapping[str, Node]], matched: Mapping[str, str]
) -> list[Pair]:
    """Pairs by name and by structure, in A's order. Where they contradict each other, `choose` asks the numbers."""
    may_transpose = _channel_moves(a) != _channel_moves(b)
    partnered = set(matched), set(matched.values())
    pairs: dict[tuple[str, str], Pair] = {}
    named = [(key, other) for key in made[0] for other in (key, f"{key}_quantized") if other in made[1]]
    for by_name, keys in ((True, named), (False, _by_structure(a, b, matched))):
        for left, right in keys:
            left, right = _requantized(a, left, partnered[0]), _requantized(b, right, partnered[1])
            if left in made[0] and right in made[1] and (left, right) not in pairs:
                pairs[left, right] = Pair(_tap(a, left), _tap(b, right), by_name, may_transpose)
    order = {key: at for at, key in enumerate(made[0])}
    return sorted(pairs.values(), key=lambda pair: order[pair.a.key])


def choose(measured: Mapping[Pair, Difference], outputs_agree: bool) -> list[Pair]:
    """One partner for each tensor: the nearest."""
    taken: set[tuple[int, str]] = set()
    chosen = set()
    for pair in sorted(measured, key=lambda pair: (measured[pair].relative, not pair.by_name)):
        difference = measured[pair]
        mixed = len({"float" in dtype for dtype in difference.dtypes}) > 1
        # Tensors that lie far apart while the outputs agree were only in the same place, in two ways to one result.
        stray = outputs_agree and difference.relative > 0.01 and difference.differs
        by_place = not pair.by_name or pair.a.key != pair.b.key
        if taken.isdisjoint(keys := {(0, pair.a.key), (1, pair.b.key)}) and not (by_place and (mixed or stray)):
            taken |= keys
            chosen.add(pair)
    return [pair for pair in measured if pair in chosen]


def _by_structure(a: Graph, b: Graph, matched: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """What matched nodes make, and also what they read: a fused node makes what the last of its parts made."""
    yield from pair_names(a.index.results[MAIN], b.index.results[MAIN]).items()
    for left, right in matched.items():
        yield from zip(a.index.outputs[left], b.index.outputs[right], strict=False)
        read = [
            [key for key in graph.index.inputs[id] if key in varying(graph)] for graph, id in ((a, left), (b, right))
        ]
        if len(read[0]) == len(read[1]):
            yield from zip(*read, strict=True)


def _channel_moves(graph: Graph) -> list[tuple[int, ...]]:
    perms = (node.attrs.get("perm", ()) for node in graph.main.nodes if node.is_a("Transpose"))
    return sorted(perm for perm in perms if isinstance(perm, tuple) and perm in channel_moves(len(perm)))


def _requantized(graph: Graph, key: str, partnered: Collection[str]) -> str:
    """The value that readers get, where only this model passes `key` through a quantize and a dequantize."""
    index = graph.index
    readers = index.readers(key)
    if len(readers) == 1 and readers[0].op == "QuantizeLinear" and readers[0].id not in partnered:
        for node in index.readers(index.outputs[readers[0].id][0]):
            if node.op == "DequantizeLinear" and key not in index.returned:
                return index.outputs[node.id][0]
    return key


def _tap(graph: Graph, key: str) -> Tap:
    """An operator that reads quantized numbers takes their scale and zero point next."""
    for node in graph.index.readers(key):
        if node.op in ("DequantizeLinear", "QGemm") or node.op.startswith("QLinear"):
            position = graph.index.inputs[node.id].index(key)
            scale, zero = (graph.constant(graph.index.input(node, position + offset)) for offset in (1, 2))
            if scale is not None and zero is not None and scale.size == zero.size == 1 and zero.dtype.kind in "iu":
                return Tap(key, (float(scale.item()), int(zero.item())))
    return Tap(key)
