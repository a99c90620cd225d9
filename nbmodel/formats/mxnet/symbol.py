"""Turn the JSON of a symbol into operators and variables."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from nbmodel.formats.foreign import LEGACY_ROUNDING, MAX_COUNT, UNUSED_GAMMA, Foreign
from nbmodel.formats.literals import literal
from nbmodel.formats.variables import DTYPES, Variable
from nbmodel.graph.node import Names

_TRAINING = ("lr_mult", "wd_mult", "ctx_group", "force_mirroring", "mirror_stage")
_NORMS = ("BatchNorm", "BatchNorm_v1", "CuDNNBatchNorm")


@dataclass(frozen=True)
class Symbol:
    operators: list[Foreign]
    variables: dict[str, Variable]
    heads: list[str]


def parse_symbol(document: dict[str, Any]) -> Symbol:
    nodes = document["nodes"]
    names = _names(nodes)
    results: Counter[int] = Counter()

    def value(entry: list[int], reader: int) -> str:
        at, result = entry[:2]
        numbers = isinstance(at, int) and isinstance(result, int)
        if not (numbers and 0 <= at < reader and 0 <= result < (1 if nodes[at]["op"] == "null" else MAX_COUNT)):
            raise ValueError(f"node {reader} reads {entry}, which no earlier node makes")
        results[at] = max(results[at], result + 1)
        return _result(names[at], result)

    inputs = [[value(entry, at) for entry in node.get("inputs", ())] for at, node in enumerate(nodes)]
    symbol = Symbol([], {}, [value(entry, len(nodes)) for entry in document["heads"]])
    for at, node in enumerate(nodes):
        if node["op"] == "null":
            symbol.variables.setdefault(names[at], _variable(node))
            continue
        operator = _operator(node, names[at], inputs[at], results[at])
        if operator.op in _NORMS and len(operator.inputs) == 3:
            implied = [f"{operator.name}_moving_mean", f"{operator.name}_moving_var"]
            operator.inputs += implied
            symbol.variables.update({name: Variable() for name in implied})
        symbol.operators.append(operator)
    return symbol


def _names(nodes: list[dict[str, Any]]) -> list[str]:
    """Gluon gives many operators one name. Variables keep theirs, since weights are matched by it."""
    if any(node["op"] == "null" and not node["name"] for node in nodes):
        raise ValueError("a variable has no name")
    fresh = Names(str(node["name"]) for node in nodes if node["op"] == "null").fresh
    return [str(node["name"]) if node["op"] == "null" else fresh(str(node["name"] or node["op"])) for node in nodes]


def _result(name: str, position: int) -> str:
    return f"{name}:{position}" if position else name


def _variable(node: dict[str, Any]) -> Variable:
    attrs = {key: literal(str(text)) for key, text in {**node.get("attr", {}), **node.get("attrs", {})}.items()}
    shape, kind = attrs.get("__shape__"), attrs.get("__dtype__", -1)
    dims = [int(size) if 0 < size < 2**63 else None for size in shape] if isinstance(shape, tuple) and shape else None
    learned = "__init__" in attrs or ("__lr_mult__" in attrs and "__shape__" in attrs)
    return Variable(dict(enumerate(DTYPES)).get(kind), dims, learned=learned)


def _operator(node: dict[str, Any], name: str, inputs: list[str], results: int) -> Foreign:
    written = {**node.get("attr", {}), **node.get("attrs", {}), **node.get("param", {})}
    # Beside a `param` block, `attr` holds only the user's annotations.
    attrs = {
        key: literal(str(text))
        for key, text in node.get("param", written).items()
        if not (key.startswith("__") or key.endswith(_TRAINING))
    }
    parts = attrs.get("num_outputs")
    results = max(results, parts if isinstance(parts, int) and parts <= MAX_COUNT else 1, 1)
    operator = Foreign(name, str(node["op"]), inputs, [_result(name, at) for at in range(results)], attrs, written)
    # A `param` block lists every option that existed when it was written.
    if "param" in node and operator.op in _NORMS and "fix_gamma" not in attrs and len(inputs) > 1:
        operator.notes[UNUSED_GAMMA] = inputs[1]
    if "param" in node and operator.op == "Pooling" and "pooling_convention" not in attrs:
        operator.notes[LEGACY_ROUNDING] = "up"
    return operator
