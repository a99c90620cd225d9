"""What one model adds to another, removes from it and changes in it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import zip_longest
from typing import Any, Literal

import numpy as np
from onnx import AttributeProto, TensorProto

from nbmodel.diagnosis.diff_weights import tensor_text, weight_change
from nbmodel.graph import MAIN, Graph, Node
from nbmodel.graph.matching import match_nodes, pair_names
from nbmodel.graph.node import attribute_value
from nbmodel.graph.prose import count, listing, mention
from nbmodel.shapes import infer

MAX_PRINTED_NODES = 200
Kind = Literal["operator", "name", "attribute", "input", "output", "weight", "shape", "version", "metadata"]


@dataclass(frozen=True)
class Difference:
    kind: Kind
    subject: str
    """What differs, as in: attribute `strides`."""
    detail: str
    """How, as in: [1, 1] → [2, 2]."""

    def __str__(self) -> str:
        return f"{self.subject}: {self.detail}"


@dataclass(frozen=True, repr=False)
class Diff:
    """From `a` to `b`. It is false if nothing differs but the names that the two files give their nodes and values."""

    a: Graph = field(compare=False)
    b: Graph = field(compare=False)
    pairs: Mapping[str, str]
    """The id in `b` of each node of `a` that has a counterpart."""
    added: tuple[str, ...]
    """Ids in `b`."""
    removed: tuple[str, ...]
    """Ids in `a`."""
    changed: Mapping[str, tuple[Difference, ...]]
    """By id in `b`."""
    model: tuple[Difference, ...]
    """In the inputs, outputs, versions and metadata."""

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed or self.model)

    @property
    def reshaped(self) -> frozenset[str]:
        """The changed nodes that only have another shape, because of a change before them."""
        return frozenset(id for id, parts in self.changed.items() if all(part.kind == "shape" for part in parts))

    @property
    def headline(self) -> str:
        numbers = {
            "added": len(self.added),
            "removed": len(self.removed),
            "changed": len(self.changed) - len(self.reshaped),
            "with a new shape": len(self.reshaped),
        }
        parts = [f"{count(number, 'node')} {verb}" for verb, number in numbers.items() if number]
        parts += [f"{count(len(self.model), 'difference')} in the model as a whole"] * bool(self.model)
        return f"{listing(parts, most=5)}." if parts else "No differences."

    def __repr__(self) -> str:
        def named(graph: Graph, id: str) -> str:
            return mention(graph, graph.index.nodes[id])

        reshaped = self.reshaped
        changed = sorted(self.changed.items(), key=lambda item: item[0] in reshaped)
        entries = [f"+ {named(self.b, id)}" for id in self.added] + [f"- {named(self.a, id)}" for id in self.removed]
        entries += ["\n    ".join([f"~ {named(self.b, id)}", *map(str, parts)]) for id, parts in changed]
        if len(entries) > MAX_PRINTED_NODES:
            entries[MAX_PRINTED_NODES:] = [f"and {len(entries) - MAX_PRINTED_NODES:,} more nodes"]
        return "\n".join([self.headline, *map(str, self.model), *entries])


def diff(a: Graph, b: Graph) -> Diff:
    """Nodes are paired by name, and by structure where names differ."""
    pairs = match_nodes(a, b)
    sides = _Sides(a, b, pairs)
    counterparts = {new: old for old, new in pairs.items()}
    changed = {
        id: differences
        for id, node in b.index.nodes.items()
        if id in counterparts and (differences := tuple(sides.of_nodes(a.index.nodes[counterparts[id]], node)))
    }
    added = tuple(id for id in b.index.nodes if id not in counterparts)
    removed = tuple(id for id in a.index.nodes if id not in pairs)
    return Diff(a, b, pairs, added, removed, changed, tuple(sides.of_models()))


class _Sides:
    def __init__(self, a: Graph, b: Graph, pairs: Mapping[str, str]) -> None:
        self._a, self._b = a, b
        self._old, self._new = infer(a), infer(b)
        self._keys = _counterparts(a, b, pairs)
        self._weight_change = cache(self._compare_weights)

    def of_models(self) -> Iterator[Difference]:
        a, b = self._a, self._b
        yield from self._borders("input", _fed(a), _fed(b))
        yield from self._borders("output", a.index.results[MAIN], b.index.results[MAIN])
        yield from _differing("version", "IR version", a.header.ir_version, b.header.ir_version)
        for domain in a.opsets | b.opsets:
            subject = f"opset of `{domain}`" if domain else "opset"
            yield from _differing("version", subject, a.opsets.get(domain), b.opsets.get(domain))
        old, new = a.metadata, b.metadata
        for key in old | new:
            yield from _differing("metadata", f"metadata `{key}`", old.get(key), new.get(key))

    def _borders(self, kind: Kind, old: tuple[str, ...], new: tuple[str, ...]) -> Iterator[Difference]:
        old_keys, new_keys = set(old), set(new)
        lost, gained = [key for key in old if key not in new_keys], [key for key in new if key not in old_keys]
        kept = [key for key in old if key in new_keys]
        if kept != [key for key in new if key in old_keys]:
            yield Difference(kind, f"{kind}s", "their order differs")
        renamed = {key: self._keys[key] for key in lost if self._keys.get(key) in gained}
        yield from (Difference(kind, f"{kind} `{key}`", f"renamed to `{name}`") for key, name in renamed.items())
        yield from (Difference(kind, f"{kind} `{key}`", "removed") for key in lost if key not in renamed)
        for key in gained:
            if key not in renamed.values():
                yield Difference(kind, f"{kind} `{key}`", f"added, {self._new[key]}")
        for before, after in ({key: key for key in kept} | renamed).items():
            yield from self._types(kind, f"{kind} `{after}`", before, after)
            if kind == "output":
                yield from self._sources(f"output `{after}`", before, after)

    def of_nodes(self, old: Node, new: Node) -> Iterator[Difference]:
        a, b = self._a.index, self._b.index
        yield from _differing("operator", "operator", _operator(old), _operator(new))
        if old.id == new.id:
            yield from _differing("name", "name", old.name, new.name)
        # The value of a Constant is compared where it is read.
        if old.proto is not new.proto and not (self._is_weight(self._a, old) and self._is_weight(self._b, new)):
            yield from self._attributes(old, new)
        for at, (before, after) in enumerate(zip_longest(a.inputs[old.id], b.inputs[new.id], fillvalue="")):
            yield from self._sources(f"input {at}", before, after)
        for at, (before, after) in enumerate(zip_longest(a.outputs[old.id], b.outputs[new.id], fillvalue="")):
            if before and after:
                yield from self._types("shape", f"shape of `{after}`", before, after)
            elif before or after:
                yield Difference("output", f"output {at}", f"{_named(before)} → {_named(after)}")
        for old_body, new_body in _paired_bodies(old, new):
            for at, (before, after) in enumerate(zip_longest(a.results[old_body], b.results[new_body], fillvalue="")):
                yield from self._sources(f"result {at} of `{new_body}`", before, after)

    @staticmethod
    def _is_weight(graph: Graph, node: Node) -> bool:
        return any(graph.tensor(key) is not None for key in graph.index.outputs[node.id])

    def _attributes(self, old: Node, new: Node) -> Iterator[Difference]:
        before, after = _attributes(self._a, old), _attributes(self._b, new)
        for name in before | after:
            was, now = before.get(name), after.get(name)
            if isinstance(was, TensorProto) and isinstance(now, TensorProto):
                if detail := weight_change(self._a, was, self._b, now):
                    yield Difference("attribute", f"attribute `{name}`", detail)
            else:
                yield from _differing("attribute", f"attribute `{name}`", was, now)

    def _sources(self, subject: str, before: str, after: str) -> Iterator[Difference]:
        if self._a.tensor(before) is not None and self._b.tensor(after) is not None:
            if detail := self._weight_change(before, after):
                yield Difference("weight", f"{subject}, `{after}`", detail)
        elif self._keys.get(before) != after:
            detail = f"{_named(before)} → {_named(after)}" if before != after else f"`{after}` has another source"
            yield Difference("input", subject, detail)

    def _compare_weights(self, before: str, after: str) -> str | None:
        old, new = self._a.tensor(before), self._b.tensor(after)
        assert old is not None and new is not None
        return weight_change(self._a, old, self._b, new)

    def _types(self, kind: Kind, subject: str, before: str, after: str) -> Iterator[Difference]:
        old, new = self._old[before], self._new[after]
        if old != new and _anonymous(self._a, before) != _anonymous(self._b, after):
            yield Difference(kind, subject, f"{old} → {new}")


def _counterparts(a: Graph, b: Graph, pairs: Mapping[str, str]) -> dict[str, str]:
    """The key in `b` for each value of `a` that the same thing makes."""
    keys = {"": ""}
    for key, value in a.index.values.items():
        if not value.producer and key in b.index.values and b.index.values[key].kind == value.kind:
            keys[key] = key
    keys |= pair_names(_fed(a), _fed(b))
    for before, after in pairs.items():
        keys.update(zip(a.index.outputs[before], b.index.outputs[after], strict=False))
        for old_body, new_body in _paired_bodies(a.index.nodes[before], b.index.nodes[after]):
            keys.update(zip(a.index.arguments[old_body], b.index.arguments[new_body], strict=False))
    return keys | {"": ""}


def _paired_bodies(old: Node, new: Node) -> list[tuple[str, str]]:
    return [(was.id, now.id) for was in old.bodies for now in new.bodies if was.attribute == now.attribute]


def _fed(graph: Graph) -> tuple[str, ...]:
    return tuple(key for key in graph.index.arguments[MAIN] if graph.index.values[key].kind == "input")


def _anonymous(graph: Graph, key: str) -> object:
    """A value's type, with each symbol replaced by the input axis that it stands for."""
    shapes = infer(graph)

    def place(symbol: re.Match[str]) -> str:
        name, axis = shapes.symbols.get(symbol[0], ("", 0))
        return f"{[value.name for value in graph.inputs].index(name)}.{axis}" if name else "?"

    tensor = shapes[key]
    dims = tensor.shape and [dim and re.sub(r"[^\W\d]\w*\b(?!\()", place, str(dim)) for dim in tensor.shape]
    return tensor.kind, tensor.elem_type, dims


def _attributes(graph: Graph, node: Node) -> dict[str, Any]:
    """With the defaults filled in, since to write one out changes nothing."""
    schema = graph.schema(node)
    defaults = [entry.default_value for entry in schema.attributes.values()] if schema else []
    values = {
        default.name: attribute_value(default) for default in defaults if default.type != AttributeProto.UNDEFINED
    }
    references = {entry.name: f"@{entry.ref_attr_name}" for entry in node.proto.attribute if entry.ref_attr_name}
    return values | node.attrs | references


def _operator(node: Node) -> str:
    return f"{node.domain}.{node.op}" if node.domain else node.op


def _named(key: str) -> str:
    return f"`{key}`" if key else "none"


def _differing(kind: Kind, subject: str, before: Any, after: Any) -> Iterator[Difference]:
    if before != after and repr(before) != repr(after):  # NaN equals itself only as text.
        texts = _text(before), _text(after)
        yield Difference(kind, subject, " → ".join(text if len(text) <= 80 else f"{text[:79]}…" for text in texts))


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, TensorProto):
        return tensor_text(value)
    return "none" if value is None else str(np.float32(value) if isinstance(value, float) else value)
