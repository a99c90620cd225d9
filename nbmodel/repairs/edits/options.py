"""Check what a user passes to an edit."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from onnx import TensorProto, helper

from nbmodel.graph import Graph, NbmodelError, Node
from nbmodel.graph.prose import count, mention
from nbmodel.graph.snapshot import unknown


def chosen_node(graph: Graph, name: Any) -> Node:
    if not isinstance(name, str | Node):
        raise NbmodelError(f"A node goes by its name or id, not by {name!r}.")
    return graph.node(name)


def chosen_key(graph: Graph, name: Any) -> str:
    values = graph.index.values
    if not isinstance(name, str) or name not in values:
        raise unknown("value", name, values)
    return name


def chosen_position(graph: Graph, node: Node, position: Any, limit: int) -> int:
    if not is_integer(position) or not 0 <= position < limit:
        raise NbmodelError(
            f"{mention(graph, node)} has {count(limit, 'input')}, counted from 0, so there is no input {position!r}."
        )
    return int(position)


def is_integer(value: Any) -> bool:
    """Whether `value` is a whole number that ONNX can store."""
    return isinstance(value, Integral) and -(2**63) <= int(value) < 2**63


def element_type(name: Any) -> int:
    """The ONNX number of a type given by that number, or by numpy's or ONNX's name for it."""
    types = helper.get_all_tensor_dtypes()
    by_name = {helper.tensor_dtype_to_np_dtype(number).name: number for number in types}
    by_name |= {TensorProto.DataType.Name(number).lower(): number for number in types}
    if is_integer(name) and name in types:
        return int(name)
    if str(name).lower() not in by_name:
        raise unknown("element type", name, ("float32", "float16", "int64", "int32", "uint8", "bool"))
    return by_name[str(name).lower()]
