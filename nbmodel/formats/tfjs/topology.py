"""Turn the nodes of a GraphDef, as JSON, into operators in running order."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Iterator
from typing import Any

from nbmodel.formats.foreign import MAX_COUNT, Foreign

# TF.js computes in four types, and reads every other as the nearest of them.
_DTYPES = {
    "float32": {"DT_FLOAT": 1, "DT_DOUBLE": 2, "DT_HALF": 19},
    "int32": {"DT_INT32": 3, "DT_UINT8": 4, "DT_INT8": 6, "DT_INT64": 9},
    "bool": {"DT_BOOL": 10},
}
_BY_TYPE = {key: dtype for dtype, names in _DTYPES.items() for pair in names.items() for key in pair}
_NO_EFFECT = {"use_cudnn_on_gpu", "grad_a", "grad_b", "grad_x", "grad_y", "N", "num_args", "num_host_args"}
# Every attribute that only repeats the type of an operand.
_OPERAND_TYPES = {"T", "U", "Index", "index_type", "out_type", "output_type", "SrcT", "T_threshold", "TArgs", "TI"}
_OPERAND_TYPES |= {f"T{role}" for role in ("axis", "block_shape", "complex", "crops", "dim", "idx", "indices", "k")}
_OPERAND_TYPES |= {f"T{role}" for role in ("len", "multiples", "out", "paddings", "params", "perm", "real", "shape")}


def value_name(reference: str) -> str:
    return reference.removesuffix(":0")


def node_name(value: str) -> str:
    name, colon, position = value.rpartition(":")
    return name if colon and position.isdecimal() else value


def parse_nodes(nodes: list[dict[str, Any]], also_read: list[str]) -> list[Foreign]:
    """Control edges carry no data, and are left out."""
    inputs = {
        node["name"]: [value_name(name) for name in node.get("input") or () if not name.startswith("^")]
        for node in nodes
    }
    if len(inputs) < len(nodes):
        raise ValueError(f"two nodes are called `{Counter(node['name'] for node in nodes).most_common(1)[0][0]}`")
    results = dict.fromkeys(inputs, 1)
    for value in (*also_read, *(value for values in inputs.values() for value in values)):
        if value not in inputs and (name := node_name(value)) in inputs:
            results[name] = max(results[name], min(int(value[len(name) + 1 :]) + 1, MAX_COUNT))
    operators = {node["name"]: _operator(node, inputs[node["name"]], results[node["name"]]) for node in nodes}
    return list(_in_order(operators))


def _operator(node: dict[str, Any], inputs: list[str], results: int) -> Foreign:
    name, op = node["name"], node["op"]
    if not (name and isinstance(name, str) and isinstance(op, str)):
        raise ValueError(f"a node has the name {name!r} and the operator {op!r}")
    written = {key: _decoded(value) for key, value in (node.get("attr") or {}).items()}
    attrs = {
        key: value
        for key, value in written.items()
        if not (key.startswith("_") or key in _NO_EFFECT or key in _OPERAND_TYPES)
    }
    parts = attrs.get("num_split", attrs.get("num"))
    results = max(results, parts) if isinstance(parts, int) and parts <= MAX_COUNT else results
    return Foreign(name, op, inputs, [name, *(f"{name}:{at}" for at in range(1, results))], attrs, written)


def _decoded(attribute: dict[str, Any]) -> Any:
    for kind, value in attribute.items():
        if kind == "list":
            return tuple(_item(inner, item) for inner, items in value.items() for item in items)
        return _item(kind, value)
    return None


def _item(kind: str, value: Any) -> Any:
    match kind:
        case "s":
            return (bytes(value) if isinstance(value, list) else base64.b64decode(value)).decode(errors="replace")
        case "i":
            return int(value)
        case "f":
            return float(value)
        case "type":
            return _BY_TYPE.get(value, value)
        case "shape":
            sizes = (int(dim.get("size", 0)) for dim in value.get("dim", ()))
            return None if value.get("unknownRank") else tuple(size if size >= 0 else None for size in sizes)
        case "tensor":
            return {"dtype": _item("type", value.get("dtype")), "shape": _item("shape", value.get("tensorShape", {}))}
    return value


def _in_order(operators: dict[str, Foreign]) -> Iterator[Foreign]:
    """Each operator after those that it reads. A loop is cut at the NextIteration that closes it."""
    seen: set[str] = set()
    for start in operators.values():
        path = [] if start.name in seen else [(start, iter(start.inputs))]
        seen.add(start.name)
        while path:
            for value in path[-1][1]:
                maker = operators.get(value) or operators.get(node_name(value))
                if maker and maker.name not in seen and maker.op != "NextIteration":
                    seen.add(maker.name)
                    path.append((maker, iter(maker.inputs)))
                    break
            else:
                yield path.pop()[0]
