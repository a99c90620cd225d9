"""Settle a conflict of types where the odd type enters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from onnx import TensorProto, helper

from nbmodel.checks.types import type_groups, type_name
from nbmodel.graph import Draft, Graph, NbmodelError, Node, Problem, Value
from nbmodel.graph.prose import mention, quoted
from nbmodel.repairs.registry import Edit, repair
from nbmodel.shapes import infer

_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
_INTEGERS = (TensorProto.INT64, TensorProto.INT32)
_PREFERRED = (*_FLOATS, *_INTEGERS, TensorProto.BOOL)


@repair("element-types", answers={"type-mismatch"})
def element_types(graph: Graph, problem: Problem) -> Iterator[Edit]:
    node, given = problem.at, problem.details["given"]
    for preference, target in enumerate(_targets(given, problem.details["allowed"])):
        odd = [position for position, elem_type in given.items() if elem_type != target]
        origins = _origins(graph, [graph.index.input(node, position) for position in odd])
        are_stored = all(graph.tensor(value.key) is not None for value in origins)
        culprits = [c for v in origins for c in ([v.producer, v] if v.producer and v.producer.inputs else [v])]
        cause = f"The {type_name(given[odd[0]])} enters at {_place(graph, origins[0])}."
        # The side that a few constants explain is likelier to be the odd one than the side that the data flows down.
        rank = 100 * (0 if are_stored else 1 if len(origins) == 1 else 2) + 2 * preference
        edit = partial(Edit, culprits=culprits, cause=cause)
        wanted = type_name(target)
        if are_stored or len(origins) == 1:
            changes = [partial(_retype, value=value, target=target) for value in origins]
            title = f"Make {quoted(value.name for value in origins)} {wanted}"
            yield edit(title, changes, variant=f"retype-{wanted}", rank=rank)
        would_truncate = target not in _FLOATS and any(
            t in _FLOATS and t in problem.details["allowed"] for t in given.values()
        )
        if not would_truncate:
            casts = [partial(_cast_input, node=node, position=position, target=target) for position in odd]
            title = f"Cast {quoted(node.inputs[position] for position in odd)} to {wanted} for {mention(graph, node)}"
            yield edit(title, casts, variant=f"cast-{wanted}", rank=rank + 1)


def _targets(given: dict[int, int], allowed: frozenset[int]) -> list[int]:
    """The types that could settle the conflict, likeliest first."""
    uses = Counter(elem_type for elem_type in given.values() if elem_type in allowed)
    if uses:
        return sorted(
            uses, key=lambda t: (t != TensorProto.FLOAT, -uses[t], t not in _PREFERRED, t != TensorProto.INT64)
        )
    order = _PREFERRED if next(iter(given.values())) in _FLOATS else (*_INTEGERS, *_PREFERRED)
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
        return min(index.position[reader.id] for reader in index.readers(value.key)), graph.tensor(
            value.key
        ) is not None

    return sorted(origins, key=first_use)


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
        if np.array_equal(*((np.isfinite(result), np.isfinite(array)) if target in _FLOATS else (result, array))):
            return result
    except (TypeError, ValueError):
        pass
    raise NbmodelError(f"{type_name(target)} cannot hold these values.")
