"""Write what the walk knows about a value the way a file declares it."""

from __future__ import annotations

from collections import Counter

from onnx import ValueInfoProto, helper

from nbmodel.graph import Graph, per_graph
from nbmodel.shapes import infer


@per_graph
def unsized(graph: Graph) -> Graph:
    """`graph` without the sizes to look at, so that every dimension which the file leaves free is free."""
    return graph.with_sizes({}) if graph.sizes else graph


def declaration(graph: Graph, key: str) -> ValueInfoProto:
    """The name and type of a value, for any input sizes. What the walk does not know is left open."""
    free = unsized(graph)
    tensor, names = infer(free)[key], _file_names(free)
    value = ValueInfoProto(name=graph.index.values[key].name)
    if tensor.kind == "tensor" and (tensor.elem_type or tensor.shape is not None):
        dims = [d if d is None or isinstance(d, int) else names.get(str(d), str(d)) for d in tensor.shape or ()]
        value.type.CopyFrom(helper.make_tensor_type_proto(tensor.elem_type, None if tensor.shape is None else dims))
    elif tensor.kind in ("sequence", "optional") and tensor.elem_type:
        wrap = helper.make_sequence_type_proto if tensor.kind == "sequence" else helper.make_optional_type_proto
        value.type.CopyFrom(wrap(helper.make_tensor_type_proto(tensor.elem_type, None)))
    return value


@per_graph
def _file_names(graph: Graph) -> dict[str, str]:
    """The file's own name for each symbol, where it has one that means that symbol alone."""
    dims = {value.name: value.type.tensor_type.shape.dim for value in graph.inputs}
    names = {
        symbol: dims[name][axis].dim_param
        for symbol, (name, axis) in infer(graph).symbols.items()
        if axis < len(dims.get(name, ()))
    }
    uses = Counter(names.values())
    return {symbol: name for symbol, name in names.items() if name not in ("", "?") and uses[name] == 1}
