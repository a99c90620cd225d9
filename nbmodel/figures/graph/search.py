"""Find nodes by name, operator, type or shape."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from nbmodel.graph import MAIN, Graph
from nbmodel.graph.prose import shape_text

if TYPE_CHECKING:
    from nbmodel.shapes import Tensor

FIELDS = ("name", "op", "type", "shape")


class Match(NamedTuple):
    """A node's id, or the key of one of the model's inputs."""

    node: str | None
    value: str | None = None


def search(graph: Graph, shapes: Mapping[str, Tensor], query: str) -> list[Match]:
    """What fits every word of `query`, in running order, those first that a word names exactly.

    A word may be tied to one of `FIELDS`, as in ``op:Conv shape:56x56``.
    """
    terms = [_term(word) for word in query.lower().split()]
    if not terms:
        return []
    index = graph.index
    inputs = [key for key in index.arguments[MAIN] if index.values[key].kind == "input"]
    candidates: list[tuple[Match, tuple[str, ...], str, tuple[str, ...]]]
    candidates = [(Match(None, key), (index.values[key].name,), "input", (key,)) for key in inputs]
    for id in index.position:
        node = index.nodes[id]
        candidates.append((Match(id), (index.label(node), *node.outputs), node.op, index.outputs[id]))
    exact: list[Match] = []
    partial: list[Match] = []
    for match, names, op, keys in candidates:
        tensors = [shapes[key] for key in keys if key in shapes]
        fields = {
            "name": [name.lower() for name in names],
            "op": [op.lower()],
            "type": [tensor.dtype or "" for tensor in tensors],
            "shape": [shape_text(tensor.shape).lower() for tensor in tensors if tensor.shape is not None],
        }
        fit = min(max(_fit(word, field, fields[field]) for field in wanted) for wanted, word in terms)
        if fit:
            (exact if fit == 2 else partial).append(match)
    return exact + partial


def _term(word: str) -> tuple[tuple[str, ...], str]:
    field, colon, rest = word.partition(":")
    return ((field,), rest) if colon and field in FIELDS else (FIELDS, word)


def _fit(word: str, field: str, texts: list[str]) -> int:
    """2 for the whole of a text, 1 for a part. Part of a shape is whole dimensions: 56x5 is not in 56×56."""
    if field == "shape":
        word = re.sub(r",|(?<=[\d?])x|x(?=[\d?])", "×", word.strip("[]()"))
        return 2 if word in texts else any(f"×{word}×" in f"×{text}×" for text in texts)
    return 2 if word in texts else any(word in text for text in texts)
