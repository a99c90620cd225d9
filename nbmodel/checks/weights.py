"""Stored tensors whose values are missing, short or off limits."""

from __future__ import annotations

import math
from collections.abc import Iterator

from onnx import TensorProto

from nbmodel.checks.registry import check
from nbmodel.graph import Graph, Problem, Value, WeightsError
from nbmodel.graph.prose import count, quoted, shape_text
from nbmodel.graph.weights import byte_size, is_external, location


def stored_values(graph: Graph) -> Iterator[tuple[Value, TensorProto]]:
    for value in graph.index.values.values():
        tensor = value.tensor
        if value.producer and value.producer.op == "Constant":
            tensor = value.producer.attrs.get("value")
        if isinstance(tensor, TensorProto):
            yield value, tensor


@check
def weights(graph: Graph) -> Iterator[Problem]:
    lost: dict[str, list[tuple[Value, str, str]]] = {}
    for value, tensor in stored_values(graph):
        try:
            size = graph.weights.span(tensor).length if is_external(tensor) else len(tensor.raw_data)
        except WeightsError as error:
            code = "external-data-short" if location(tensor) in graph.weights.sources else "external-data-missing"
            lost.setdefault(code, []).append((value, location(tensor), str(error)))
            continue
        if not _fits(tensor, size):
            message = f"The data of `{value.name}` does not fill its shape, {shape_text(tensor.dims)}. Export it again."
            yield Problem("damaged-tensor", message, None, (value,), subject=value.key)
    for code, found in lost.items():
        files = list(dict.fromkeys(file for _, file, _ in found))
        others = f" The same goes for {quoted(files[1:])}." if files[1:] else ""
        values = tuple(value for value, _, _ in found)
        message = f"{found[0][2]}{others} Without it, {count(len(values), 'tensor')} cannot be read."
        yield Problem(code, message, None, values, details={"files": files})


def _fits(tensor: TensorProto, size: int) -> bool:
    if size or is_external(tensor):
        return byte_size(tensor) in (0, size) and (byte_size(tensor) > 0 or not size)
    if tensor.data_type not in (TensorProto.FLOAT, TensorProto.INT64):
        return True
    return len(tensor.float_data) + len(tensor.int64_data) == math.prod(tensor.dims)
