"""Settle a conflict of types where the odd type enters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from onnx import TensorProto, helper

from nbmodel.checks.declarations import false_claims
from nbmodel.checks.types import type_groups, type_name
from nbmodel.graph import Draft, Graph, NbmodelError, Node, Problem, Value, per_graph
from nbmodel.graph.prose import mention, quoted
from nbmodel.repairs.declarations import correct
from nbmodel.repairs.registry import Edit, repair
from nbmodel.shapes import infer

_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
_INTEGERS = (TensorProto.INT64, TensorProto.INT32)
_PREFERRED: tuple[int, ...] = (*_FLOATS, *_INTEGERS, TensorProto.BOOL)
_LONGEST_LAYER = 4


@repair("element-types", answers={"type-mismatch"})
def element_types(graph: Graph, problem: Problem) -> Iterator[Edit]:
    for preference, target in enumerate(_targets(problem.details["given"], problem.details["allowed"])):
        yield from _settling_on(graph, problem, target, 2 * preference)


def _settling_on(graph: Graph, problem: Problem, target: int, preference: int) -> Iterator[Edit]:
    node, given, wanted = problem.at, problem.details["given"], type_name(target)
    odd = [position for position, elem_type in given.items() if elem_type != target]
    keys = [graph.index.input(node, position) for position in odd]
    origins = _origins(graph, keys)
    are_stored = all(graph.tensor(value.key) is not None for value in origins)
    is_usual = target not in _FLOATS or target in _intended_types(graph)
    # The side that a few constants explain is likelier to be the odd one than the side that the data flows down.
    rank = preference + (0 if are_stored else 100 if len(origins) == 1 else 200)
    culprits = [culprit for value in origins for culprit in _with_maker(value)]
    cause = f"The {type_name(given[odd[0]])} enters at {_place(graph, origins[0])}."
    edit = partial(Edit, culprits=culprits, cause=cause, decided=are_stored or is_usual)
    if are_stored or len(origins) == 1:
        changes = [partial(_retype, value=value, target=target) for value in origins]
        habit = f"{given[odd[0]]} for {target}" if are_stored and is_usual else ""
        title = f"Make {quoted(value.name for value in origins)} {wanted}"
        yield edit(title, changes, variant=f"retype-{wanted}", rank=rank, habit=habit)
    if target not in _FLOATS and any(t in _FLOATS and t in problem.details["allowed"] for t in given.values()):
        return
    if not are_stored and (back := _cast_back(graph, node, given[odd[0]])):
        cause = f"{mention(graph, back)} turns the result back, so a Cast to {wanted} before it was lost."
        edit, rank = partial(Edit, culprits=[node, *(graph.index.values[key] for key in keys)], cause=cause), -2
    casts = [partial(_cast_input, node=node, position=position, target=target) for position in odd]
    # Types that were stored before a Cast got lost are part of the same fault.
    outdated = [c for c, _ in false_claims(graph) if c.side == "value_info" and c.elem_type == target]
    casts.append(partial(correct, claims=[c for c in outdated if infer(graph)[c.value.key].elem_type == given[odd[0]]]))
    title = f"Cast {quoted(node.inputs[position] for position in odd)} to {wanted} for {mention(graph, node)}"
    yield edit(title, casts, variant=f"cast-{wanted}", rank=rank + 1)


@per_graph
def _intended_types(graph: Graph) -> set[int]:
    """The types that the model takes, returns or casts to. Any other has crept in with a constant."""
    declared = {value.type.tensor_type.elem_type for value in (*graph.inputs, *graph.main.outputs)}
    casts = (node.attrs.get("to") for node in graph.index.nodes.values() if node.is_a("Cast"))
    return declared | {to for to in casts if isinstance(to, int)}


def _cast_back(graph: Graph, node: Node, to: int) -> Node | None:
    """The Cast to the type `to` that ends a short, unbranched chain from `node`."""
    for _ in range(_LONGEST_LAYER):
        readers = graph.index.readers(next(iter(graph.index.outputs[node.id]), ""))
        if len(readers) != 1:
            break
        if (node := readers[0]).is_a("Cast"):
            return node if node.attrs.get("to") == to else None
    return None


def _targets(given: dict[int, int], allowed: frozenset[int]) -> list[int]:
    """The types that could settle the conflict, likeliest first."""
    uses = Counter(elem_type for elem_type in given.values() if elem_type in allowed)
    if uses:
        return sorted(
            uses, key=lambda t: (t != TensorProto.FLOAT, -uses[t], t not in _PREFERRED, t != TensorProto.INT64)
        )
    order: Sequence[int] = _PREFERRED if next(iter(given.values())) in _FLOATS else (*_INTEGERS, *_PREFERRED)
    return [elem_type for elem_type in dict.fromkeys(order) if elem_type in allowed][:3:2]


def _origins(graph: Graph, keys: Sequence[str]) -> list[Value]:
    """The values that set the type of `keys`, found through the nodes that merely pass a type on; earliest first."""
    index, shapes = graph.index, infer(graph)
    origins, todo, seen = [], list(dict.fromkeys(keys)), set(keys)
    while todo:
        value = index.values[todo.pop()]
        sources = []
        if maker := value.producer:
            position = index.outputs[maker.id].index(value.key)
            reads = [at for group in type_groups(graph, maker) if position in group.outputs for at in group.inputs]
            sources = [key for at in reads if (key := index.input(maker, at))]
            sources = [key for key in sources if shapes[key].elem_type == shapes[value.key].elem_type]
        if not sources:
            origins.append(value)
        todo += [key for key in dict.fromkeys(sources) if key not in seen]
        seen.update(sources)

    def first_use(value: Value) -> tuple[int, bool]:
        place = min(index.position[reader.id] for reader in index.readers(value.key))
        return place, graph.tensor(value.key) is not None

    return sorted(origins, key=first_use)


def _with_maker(value: Value) -> list[Node | Value]:
    return [value.producer, value] if value.producer and value.producer.inputs else [value]


def _place(graph: Graph, value: Value) -> str:
    if graph.tensor(value.key) is not None:
        return f"the constant `{value.name}`"
    return mention(graph, value.producer) if value.producer else f"the input `{value.name}`"


def _cast_input(draft: Draft, node: Node, position: int, target: int) -> None:
    draft.insert(node, position, "Cast", to=target)


def _retype(draft: Draft, value: Value, target: int) -> None:
    graph, maker = draft.graph, value.producer
    was = infer(graph)[value.key].elem_type
    if (tensor := graph.tensor(value.key)) is not None:
        draft.set_constant(value.key, _converted(graph.weights.array(tensor), target))
    elif maker and maker.is_a("ConstantOfShape"):
        fill = graph.weights.array(maker.attrs["value"]) if "value" in maker.attrs else np.zeros(1)
        draft.set_attrs(maker, value=draft.tensor(_converted(fill, target), ""))
    elif maker and maker.is_a("Cast") and any({was, target} <= set(kind) for kind in (_FLOATS, _INTEGERS)):
        draft.set_attrs(maker, to=target)
    elif was in _FLOATS and target not in _FLOATS:
        raise NbmodelError(f"`{value.name}` would lose its fractions.")
    else:
        draft.insert_for_all(value.key, "Cast", to=target)


def _converted(array: np.ndarray, target: int) -> np.ndarray:
    try:
        with np.errstate(all="ignore"):
            result = array.astype(helper.tensor_dtype_to_np_dtype(target))
            kept = (np.isfinite(result), np.isfinite(array)) if target in _FLOATS else (result, array)
            if np.array_equal(*kept):
                return result
    except (TypeError, ValueError):
        pass
    raise NbmodelError(f"{type_name(target)} cannot hold these values.")
