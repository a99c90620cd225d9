"""Pass an input of a node through a Cast, a Transpose or a Pad."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper

from nbmodel.graph import Change, Graph, NbmodelError, Node
from nbmodel.graph.prose import listing, mention, quoted
from nbmodel.repairs.edits.options import chosen_node, chosen_position, element_type, is_integer
from nbmodel.repairs.registry import Edit, Effect, transform
from nbmodel.repairs.retyping import retyped
from nbmodel.shapes import Tensor, infer


@transform("insert", effect=Effect.CHANGES, offered=False)
def insert(graph: Graph, node: str, position: int, op: str, **attrs: Any) -> Edit:
    """Insert Cast(to), Transpose(perm) or Pad(pads, mode, value) before one input of a node."""
    target = chosen_node(graph, node)
    place = chosen_position(graph, target, position, len(target.inputs))
    key = graph.index.input(target, place)
    if not key:
        raise NbmodelError(f"Input {place} of {mention(graph, target)} is left out. Connect it first.")
    if not isinstance(op, str) or op not in _INSERTS:
        raise NbmodelError(f"{op!r} cannot be inserted; {listing(_INSERTS)} can.")
    signature = inspect.signature(_INSERTS[op])
    arguments = _Place(target, place, infer(graph)[key], graph.opset)
    try:
        signature.bind(arguments, **attrs)
    except TypeError as error:
        raise NbmodelError(f"{op} takes {quoted(list(signature.parameters)[1:])}: {error}.") from None
    change = _INSERTS[op](arguments, **attrs)
    return Edit(f"Insert a {op} before input {place} of {mention(graph, target)}", [retyped(change)])


class _Place(NamedTuple):
    node: Node
    position: int
    tensor: Tensor
    opset: int


def _cast(at: _Place, /, to: Any) -> Change:
    number = element_type(to)
    written = number if at.opset >= 6 else TensorProto.DataType.Name(number)
    return lambda draft: draft.insert(at.node, at.position, "Cast", to=written)


def _transpose(at: _Place, /, perm: Any = None) -> Change:
    axes = None if perm is None else _integers("perm", perm)
    if axes and sorted(axes) != list(range(rank := len(axes if at.tensor.shape is None else at.tensor.shape))):
        raise NbmodelError(f"`perm` must hold each of the {rank} axes once, counted from 0, and {axes} does not.")
    return lambda draft: draft.insert(at.node, at.position, "Transpose", perm=axes)


def _pad(at: _Place, /, pads: Any, mode: Any = "constant", value: Any = 0) -> Change:
    amounts = _integers("pads", pads)
    rank = len(amounts) // 2 if at.tensor.shape is None else len(at.tensor.shape)
    if len(amounts) != 2 * rank:
        raise NbmodelError(f"`pads` needs {2 * rank} numbers, the start of each axis and then the ends, not {amounts}.")
    modes = ["constant", "reflect", "edge", *["wrap"] * (at.opset >= 19)]
    if mode not in modes:
        raise NbmodelError(f"In opset {at.opset}, the modes of Pad are {listing(modes)}, not {mode!r}.")
    if not isinstance(value, Real):
        raise NbmodelError(f"`value` must be a number, not {value!r}.")
    fill = _fill(at.tensor, value) if value else None
    return lambda draft: draft.insert_pad(at.node, at.position, amounts, fill, mode)


def _fill(tensor: Tensor, value: Any) -> np.ndarray:
    if not tensor.elem_type:
        raise NbmodelError("The type of this input is unknown, so it can only be padded with zeros.")
    fill = np.array(value).astype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    if fill.dtype.kind in "iub" and fill != value:
        raise NbmodelError(f"The input is {tensor.dtype}, which cannot hold {value}. Choose another `value`.")
    return fill


def _integers(name: str, values: Any) -> list[int]:
    if not isinstance(values, list | tuple) or not values or not all(map(is_integer, values)):
        raise NbmodelError(f"`{name}` must be a list of whole numbers, not {values!r}.")
    return [int(value) for value in values]


_INSERTS: dict[str, Callable[..., Change]] = {"Cast": _cast, "Transpose": _transpose, "Pad": _pad}
