"""Keep the types that a model stores true through an edit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from onnx import ValueInfoProto

from nbmodel.graph import Change, Draft, Graph
from nbmodel.graph.node import copied
from nbmodel.shapes import Tensor, infer
from nbmodel.shapes.declare import declaration, unsized


def retyped(*changes: Change) -> Change:
    """`changes`, after which outdated `value_info` is dropped and the outputs that they reach are declared anew."""

    def change(draft: Draft) -> None:
        before = draft.graph
        for step in changes:
            step(draft)
        draft.restart(_refreshed(before, draft.finish()))

    return change


def _refreshed(before: Graph, graph: Graph) -> Graph:
    index, old = graph.index, before.index.nodes
    touched = [id for id, node in index.nodes.items() if id not in old or old[id].proto is not node.proto]
    made = [key for id in touched for key in index.outputs[id] if key]
    stale = _downstream(graph, made)
    bare = _without_claims(graph, stale)
    was, now = infer(unsized(before)), infer(unsized(bare))

    def is_same(key: str) -> bool:
        return key in was and was[key] == now[key] and _is_known(now[key])

    if all(map(is_same, made)):
        return graph
    draft = Draft(bare)
    for id, side, at, key in _borders(graph, stale):
        stored = getattr(index.scopes[id], side)[at]
        if not is_same(key) and stored.HasField("type"):
            stored = _redeclared(stored, declaration(bare, key), was.get(key), now[key])
        getattr(draft.scope(id), side)[at] = stored
    return draft.finish()


def _is_known(tensor: Tensor) -> bool:
    """Whether `tensor` holds all that the shapes after it can depend on. Integers may be sizes themselves."""
    if tensor.shape is None or None in tensor.shape:
        return False
    may_be_sizes = "int" in (tensor.dtype or "int") and len(tensor.shape) < 2
    return not may_be_sizes or None not in (tensor.value or (None,))


def _downstream(graph: Graph, keys: Iterable[str]) -> set[str]:
    """The keys whose types may follow from `keys`: into bodies and functions, and out of them."""
    index = graph.index
    leads_to: dict[str, list[str]] = {}
    for id, node in index.nodes.items():
        inner = [*node.bodies, *filter(None, [graph.function_of(node)])]
        for key in (*index.inputs[id], *(key for scope in inner for key in index.results[scope.id])):
            leads_to.setdefault(key, []).extend(index.outputs[id])
            for scope in inner:
                # A loop's counter and condition have the same types whatever it reads.
                leads_to[key] += index.arguments[scope.id][2 * node.is_a("Loop") :]
    todo = list(keys)
    found = {"", *todo}
    while todo:
        fresh = set(leads_to.get(todo.pop(), ())) - found
        found |= fresh
        todo += fresh
    return found - {""}


def _borders(graph: Graph, keys: set[str]) -> Iterator[tuple[str, str, int, str]]:
    """Where `keys` are declared as inputs or outputs: the scope, the side, the position and the key."""
    index = graph.index
    for id in index.scopes:
        for side, declared in (("inputs", index.arguments[id]), ("outputs", index.results[id])):
            yield from ((id, side, at, key) for at, key in enumerate(declared) if key in keys)


def _without_claims(graph: Graph, keys: set[str]) -> Graph:
    draft = Draft(graph)
    draft.forget_type(*keys)
    for id, side, at, _ in _borders(graph, keys):
        values = getattr(draft.scope(id), side)
        values[at] = ValueInfoProto(name=values[at].name)
    return draft.finish()


def _redeclared(stored: ValueInfoProto, new: ValueInfoProto, was: Tensor | None, now: Tensor) -> ValueInfoProto:
    """`stored` with the type of `new`. A dimension that has not changed keeps its name."""
    result = copied(stored)
    if now.kind != "tensor" or not stored.type.HasField("tensor_type"):
        if now.elem_type:
            result.type.CopyFrom(new.type)
        return result
    tensor, dims = result.type.tensor_type, stored.type.tensor_type.shape.dim
    tensor.elem_type = now.elem_type or tensor.elem_type
    if now.shape is None:
        # The checker wants a rank on every output of a model, so the old one stays until a new one is known.
        for dim in tensor.shape.dim:
            dim.Clear()
        return result
    tensor.shape.CopyFrom(new.type.tensor_type.shape)
    if was is not None and was.shape is not None and len(was.shape) == len(now.shape) == len(dims):
        for dim, old, size_before, size in zip(tensor.shape.dim, dims, was.shape, now.shape, strict=True):
            if size is not None and size == size_before and not old.HasField("dim_value"):
                dim.CopyFrom(old)
    return result
