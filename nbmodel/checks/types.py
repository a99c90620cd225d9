"""Element types that an operator does not take, or not together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from onnx import TensorProto, defs, helper

from nbmodel.checks.registry import check
from nbmodel.graph import Graph, Node, Problem
from nbmodel.graph.prose import listing, mention
from nbmodel.shapes import infer

_TENSOR_TYPES = {f"tensor({name.lower()})": number for name, number in TensorProto.DataType.items()}


@dataclass(frozen=True)
class Group:
    """Inputs and outputs of a node that must have one element type."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    allowed: frozenset[int]


def type_name(elem_type: int) -> str:
    if elem_type == TensorProto.STRING:
        return "string"
    is_known = elem_type in helper.get_all_tensor_dtypes()
    return helper.tensor_dtype_to_np_dtype(elem_type).name if is_known else f"type {elem_type}"


def type_groups(graph: Graph, node: Node) -> tuple[Group, ...]:
    schema = graph.schema(node)
    if schema is None or graph.function_of(node):
        return ()
    return schema_groups(node.op, schema.since_version, node.domain, len(node.inputs), len(node.outputs))


@cache
def schema_groups(op: str, version: int, domain: str, inputs: int, outputs: int) -> tuple[Group, ...]:
    schema = defs.get_schema(op, version, domain)
    groups: dict[object, tuple[list[int], list[int], frozenset[int]]] = {}
    for side, (formals, number) in enumerate(((schema.inputs, inputs), (schema.outputs, outputs))):
        for position, formal in enumerate(_formals(formals, number)):
            allowed = frozenset(_TENSOR_TYPES[name] for name in formal.types if name in _TENSOR_TYPES)
            is_shared = formal.is_homogeneous and "(" not in formal.type_str
            if allowed:
                group = groups.setdefault(formal.type_str if is_shared else (side, position), ([], [], allowed))
                (group[1] if side else group[0]).append(position)
    return tuple(Group(tuple(reads), tuple(writes), allowed) for reads, writes, allowed in groups.values())


def _formals(formals: Sequence[defs.OpSchema.FormalParameter], number: int) -> Sequence[defs.OpSchema.FormalParameter]:
    is_variadic = formals and formals[-1].option == defs.OpSchema.FormalParameterOption.Variadic
    return [*formals, *([formals[-1]] * number if is_variadic else [])][:number]


@check
def type_conflicts(graph: Graph) -> Iterator[Problem]:
    types = {key: fact.elem_type for key, fact in infer(graph).items() if fact.kind == "tensor"}
    sound = set()
    for id, keys in graph.index.inputs.items():
        node = graph.index.nodes[id]
        given = tuple(map(types.get, keys))
        if (case := (node.op, node.domain, given)) in sound:
            continue
        found = [problem for group in type_groups(graph, node) if (problem := _conflict(graph, node, group, given))]
        yield from found
        if not found:
            sound.add(case)


def _conflict(graph: Graph, node: Node, group: Group, types: Sequence[int | None]) -> Problem | None:
    given = {position: known for position in group.inputs if (known := types[position])}
    first = {known: position for position, known in reversed(given.items())}
    if len(first) < 2 and first.keys() <= group.allowed:
        return None
    got = listing(f"**{type_name(given[at])}** `{node.inputs[at]}`" for at in sorted(first.values()))
    wants = "one type for both" if len(first) > 1 else " or ".join(type_name(t) for t in sorted(group.allowed)[:4])
    message = f"{mention(graph, node)} gets {got}, and needs {wants}."
    details = {"given": given, "allowed": group.allowed}
    return Problem("type-mismatch", message, node, details=details, subject=str(group.inputs[0]))
