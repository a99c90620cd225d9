"""Find the node that another tool's error message speaks of, and the finding behind it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from nbmodel.diagnosis.finding import Finding
from nbmodel.diagnosis.findings import findings
from nbmodel.graph import Graph, Node, Severity
from nbmodel.graph.prose import mention

# What stands right before a name in the messages of onnxruntime, onnx.checker and TensorRT.
_BEFORE_NAME = re.compile(r"""(?:['"(\[]|fused |[Nn]ame ?: ?|[Nn]ode:? |Layer: |tensor: |Name: |-> )$""")
_AFTER_NAME = re.compile(r"(?:_nchwc|_token_\d+|/\w*Fusion\w*)*(?:$|[^\w/.:-]|[.:](?:\s|$)|\.\.\.)")
_OPERATOR = re.compile(
    r"running (?:Fused)?(\w+) node|op_type: ?\"?(\w+)|OpType: (\w+)|Op(?:type)? \((\w+)\)|for (\w+)\(\d+\) node"
)
_NODE_NUMBER = re.compile(r"node number (\d+) \[(\w+)")
# Words of errors that may name no node, each with a part of the code of the finding that they mean.
_TELLTALES = {
    "ir version": "ir-version",
    "ir_version": "ir-version",
    "opset": "opset",
    "external data": "external-data",
    "acyclic": "cycle",
    "topologically sorted": "unsorted-nodes",
    "auto_pad": "auto-pad-conflict",
    "smaller than kernel": "pad-exceeds-kernel",
    "pads has incorrect size": "pads-length",
    "static assignment": "name",
    "same node name": "duplicate-node-name",
}


@dataclass(frozen=True)
class Location:
    node_id: str | None
    message: str
    finding: Finding | None


def locate(graph: Graph, error: str) -> Location:
    node = node_in(graph, error)
    faults = [finding for finding in findings(graph) if finding.severity != Severity.NOTE]
    finding = _behind(graph, node, faults) if node else None
    if finding is None:
        codes = [code for words, code in _TELLTALES.items() if words in error.lower()]
        finding = next((f for f in faults if _is_named_in(graph, f, error, codes)), None)
    if node is None and finding and finding.node_id:
        node = graph.index.nodes[finding.node_id]
    where = f"The error speaks of {mention(graph, node)}." if node else "The error names no node of this model."
    why = finding.message if finding else "No finding explains it; a check with a run may find more."
    return Location(node.id if node else None, f"{where} {why}", finding)


def node_in(graph: Graph, error: str) -> Node | None:
    """The first node that `error` names, by its own name or failing that by a value's."""
    index = graph.index
    number = _NODE_NUMBER.search(error)
    numbered = graph.main.nodes[int(number[1]) :][:1] if number else ()
    if number and numbered and numbered[0].op == number[2]:
        return numbered[0]
    op = next((name for match in _OPERATOR.finditer(error) for name in match.groups() if name), None)
    by_name = {node.name: node for node in reversed(index.nodes.values())}
    by_value = {
        v.name: node for v in index.values.values() if (node := v.producer or next(iter(index.readers(v.key)), None))
    }
    for nodes in (by_name, by_value):
        if hits := [(at, -len(name), name) for name in nodes if name and (at := _place(error, name)) is not None]:
            return _unfused(graph, nodes[min(hits)[2]], op)
    return None


def _place(error: str, name: str) -> int | None:
    at = error.find(name)
    while at >= 0:
        is_distinct = len(name) > 4 and not name.isalpha() and not name.isdecimal() and error[at - 1 : at].strip() == ""
        is_introduced = _BEFORE_NAME.search(error[max(0, at - 8) : at])
        if (is_distinct or is_introduced) and _AFTER_NAME.match(error, at + len(name)):
            return at
        at = error.find(name, at + 1)
    return None


def _unfused(graph: Graph, node: Node, op: str | None) -> Node:
    """A fused node is named after the last of its parts, and fails as the first."""
    part: Node | None = node
    for _ in range(4):
        if part is None or part.op == op:
            break
        part = graph.index.producer(graph.index.input(part, 0))
    return part if part and part.op == op else node


def _behind(graph: Graph, node: Node, faults: list[Finding]) -> Finding | None:
    index = graph.index
    above = {other.id for other in index.upstream(index.outputs[node.id])}
    direct = [finding for finding in faults if node.id in (finding.node_id, *finding.cause_ids)]
    upstream = [f for f in faults if f.severity == Severity.ERROR and above & {f.node_id, *f.cause_ids}]
    return next(iter(direct + upstream), None)


def _is_named_in(graph: Graph, finding: Finding, error: str, codes: list[str]) -> bool:
    node = graph.index.nodes.get(finding.node_id or "")
    is_its_operator = node is not None and any(node.op in match.groups() for match in _OPERATOR.finditer(error))
    is_its_value = any(_place(error, name) is not None for name in finding.culprits[:8])
    return is_its_operator or is_its_value or any(code in finding.code for code in codes)
