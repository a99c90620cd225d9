"""How messages write nodes, lists and shapes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from nbmodel.graph.node import Node
from nbmodel.graph.snapshot import Graph


def mention(graph: Graph, node: Node) -> str:
    """As in: MaxPool `stem_pool`."""
    return f"{node.op} `{graph.index.label(node)}`"


def listing(items: Iterable[str], most: int = 4) -> str:
    """As in: a, b and c; or: a, b, c and 7 more."""
    words = list(items)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def quoted(names: Iterable[str], most: int = 4) -> str:
    return listing((f"`{name}`" for name in names), most)


def names(graph: Graph, nodes: Iterable[Node]) -> str:
    return quoted(map(graph.index.label, nodes))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shape_text(shape: Sequence[object] | None) -> str:
    """As in: 1×3×(h // 2)×?."""
    if shape is None:
        return "unknown shape"
    dims = ["?" if dim is None else str(dim) for dim in shape]
    return "×".join(f"({dim})" if " " in dim and len(dims) > 1 else dim for dim in dims) or "scalar"
