"""Change, add or remove an attribute."""

from __future__ import annotations

import json
from numbers import Real
from typing import Any

import numpy as np
from onnx import AttributeProto, TensorProto, helper

from nbmodel.graph import Draft, Graph, NbmodelError, Node
from nbmodel.graph.prose import mention
from nbmodel.graph.snapshot import unknown
from nbmodel.repairs.edits.options import chosen_node, element_type, is_integer
from nbmodel.repairs.registry import Edit, Effect, transform
from nbmodel.repairs.retyping import retyped

_SINGLE = {
    AttributeProto.INT: ("a whole number", is_integer, int),
    AttributeProto.FLOAT: ("a number", lambda value: isinstance(value, Real), float),
    AttributeProto.STRING: ("a text", lambda value: isinstance(value, str), str),
}
_LISTS = {
    AttributeProto.INTS: AttributeProto.INT,
    AttributeProto.FLOATS: AttributeProto.FLOAT,
    AttributeProto.STRINGS: AttributeProto.STRING,
}
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")


@transform("set-attribute", effect=Effect.CHANGES, offered=False)
def set_attribute(graph: Graph, node: str, name: str, value: Any) -> Edit:
    """Set an attribute of a node, or remove it with `None`."""
    target = chosen_node(graph, node)
    where = f"`{name}` of {mention(graph, target)}"
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    kind = _kind(graph, target, name, value)
    if kind not in (*_SINGLE, *_LISTS, AttributeProto.TENSOR):
        raise NbmodelError(f"{where} is not a number, a text or a tensor, so it cannot be set. Edit its parts.")
    new: np.ndarray | AttributeProto | None
    if value is None:
        new = None
    elif kind == AttributeProto.TENSOR:
        new = _array(where, value, target.attrs.get(name))
    else:
        is_type = kind == AttributeProto.INT and name in _TYPE_ATTRIBUTES and isinstance(value, str)
        new = helper.make_attribute(name, _typed(where, kind, element_type(value) if is_type else value), None, kind)

    def change(draft: Draft) -> None:
        draft.set_attrs(target, **{name: draft.tensor(new, "") if isinstance(new, np.ndarray) else new})

    shown = json.dumps(value, default=str)
    title = f"Remove {where}" if value is None else f"Set {where}" + (f" to {shown}" if len(shown) <= 60 else "")
    return Edit(title, [retyped(change)])


def _kind(graph: Graph, node: Node, name: Any, value: Any) -> Any:
    """The type that the operator's definition gives the attribute; failing that the node, or else the value."""
    present = {attribute.name: attribute.type for attribute in node.proto.attribute}
    schema = graph.schema(node)
    attributes: dict[str, Any] = schema.attributes if schema else {}
    defined = {name: int(attribute.type) for name, attribute in attributes.items()}
    if not isinstance(name, str) or not name:
        raise NbmodelError(f"An attribute goes by its name, not by {name!r}.")
    known = present if value is None else present | defined
    if name in known:
        return known[name]
    if schema or value is None:
        raise unknown(f"{node.op} attribute", name, known)
    try:
        return helper.make_attribute(name, value).type
    except (TypeError, ValueError) as error:
        raise NbmodelError(f"`{name}` cannot be {value!r}. Give a number, a text, or a list of either.") from error


def _typed(where: str, kind: Any, value: Any) -> Any:
    noun, fits, convert = _SINGLE[_LISTS.get(kind, kind)]
    if kind in _LISTS:
        if isinstance(value, list | tuple) and all(map(fits, value)):
            return [convert(item) for item in value]
        raise NbmodelError(f"{where} takes a list in which each item is {noun}, not {value!r}.")
    if not fits(value):
        raise NbmodelError(f"{where} takes {noun}, not {value!r}.")
    return convert(value)


def _array(where: str, value: Any, old: Any) -> np.ndarray:
    is_typed = isinstance(old, TensorProto) and old.data_type in helper.get_all_tensor_dtypes()
    dtype = helper.tensor_dtype_to_np_dtype(old.data_type) if is_typed else np.dtype(np.float32)
    try:
        array = np.array(value, dtype)
        if dtype.kind in "iub" and not np.array_equal(array, value):
            raise ValueError
    except (TypeError, ValueError, OverflowError) as error:
        raise NbmodelError(f"{where} takes {dtype} values, alone or in nested lists, not {value!r}.") from error
    return array
