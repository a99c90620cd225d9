"""What an import could not translate or could not find. It is all read from metadata, so it survives a conversion."""

from __future__ import annotations

import json
from collections.abc import Iterator

from nbmodel.checks.registry import check
from nbmodel.formats.foreign import (
    FAULTS,
    FORMAT,
    MALFORMED,
    MISSING,
    REASON,
    UNKNOWN_OPERAND,
    UNKNOWN_SHAPE,
    is_queue_end,
)
from nbmodel.graph import OPAQUE, STAND_INS, Graph, Node, Problem, Severity
from nbmodel.graph.prose import count, mention, names, quoted, shape_text
from nbmodel.shapes import infer


@check
def file_faults(graph: Graph) -> Iterator[Problem]:
    try:
        faults = [
            (str(fault["code"]), str(fault["message"]), Severity(fault["severity"]), list(map(str, fault["values"])))
            for fault in json.loads(graph.metadata.get(FAULTS, "[]"))
        ]
    except (*MALFORMED, RecursionError):
        return
    for code, message, severity, keys in faults:
        hit = tuple(graph.index.values[key] for key in keys if key in graph.index.values)
        yield Problem(code, message, culprits=hit, severity=severity, subject=message)


@check
def stand_ins(graph: Graph) -> Iterator[Problem]:
    if FORMAT in graph.metadata and STAND_INS in graph.metadata:
        yield Problem("stand-in-weights", graph.metadata[STAND_INS], severity=Severity.NOTE)


@check
def unknown_rank(graph: Graph) -> Iterator[Problem]:
    """Where that leaves opaque nodes, their finding says it."""
    if FORMAT in graph.metadata and OPAQUE not in graph.opsets:
        lacking = [value.name for value in graph.inputs if not value.type.tensor_type.HasField("shape")]
        if lacking and not graph.sizes.keys() >= set(lacking):
            message = f"The file does not say how many dimensions {quoted(lacking)} has. {_how_to_size(graph)}"
            yield Problem("input-size-needed", message, severity=Severity.WARNING)


@check
def opaque_nodes(graph: Graph) -> Iterator[Problem]:
    if OPAQUE not in graph.opsets:
        return
    queues = [node for node in graph.index.nodes.values() if is_queue_end(node)]
    explained = {*queues, *(maker for node in queues for maker in graph.index.upstream(graph.index.inputs[node.id]))}
    causes: dict[str, list[Node]] = {}
    for node in graph.index.nodes.values():
        if node.domain == OPAQUE and node not in explained:
            causes.setdefault(node.metadata.get(REASON, "it was not translated"), []).append(node)
    following = causes.pop(UNKNOWN_OPERAND, [])
    yield from (_queue(graph, node) for node in queues)
    for reason, nodes in causes.items():
        yield (_missing if nodes[0].op == MISSING else _untranslated)(graph, nodes, reason)
    if following and not causes:
        message = f"{count(len(following), 'operator')} cannot be translated while the shapes or values that they read "
        message += f"are unknown: {names(graph, following)}. {_how_to_size(graph)}"
        yield Problem("input-size-needed", message, following[0], tuple(following))


def _queue(graph: Graph, node: Node) -> Problem:
    used = [key for key in graph.index.outputs[node.id] if graph.index.readers(key)]
    message = (
        f"{mention(graph, node)} takes {quoted(used) or 'its data'} from a queue that only the training program "
        "filled. The model has no Placeholder for it, so nothing can feed it."
    )
    if shapeless := [key for key in used if infer(graph)[key].shape is None]:
        message += f" An input needs a rank: open the model with a size for {quoted(shapeless)}."
    return Problem("queue-input", message, node, (node,))


def _untranslated(graph: Graph, nodes: list[Node], reason: str) -> Problem:
    more = f" The same goes for {names(graph, nodes[1:])}." if nodes[1:] else ""
    message = (
        f"{mention(graph, nodes[0])} is shown as an opaque node, and cannot run: {reason}.{more} "
        "Bypass it, or cut out the part of the model before it."
    )
    return Problem("opaque-operator", message, nodes[0], tuple(nodes), subject=reason)


def _missing(graph: Graph, nodes: list[Node], reason: str) -> Problem:
    what = f"The files lack the values of {count(len(nodes), 'tensor')}, {names(graph, nodes)}"
    if reason == UNKNOWN_SHAPE:
        message = f"{what}, and a stand-in needs a shape. {_how_to_size(graph)}"
        return Problem("input-size-needed", message, nodes[0], tuple(nodes))
    message = f"{what}: {reason}. The model cannot run without them; open it with its weights."
    return Problem("values-lacking", message, nodes[0], tuple(nodes), subject=reason)


def _how_to_size(graph: Graph) -> str:
    shapes = infer(graph)
    free = [
        (value.name, shape)
        for value in graph.inputs
        if (shape := shapes[value.name].shape) is None or not all(isinstance(dim, int) for dim in shape)
    ]
    if not free:
        return "That does not follow from the input sizes: mend the faults before them, or supply the weights."
    name, shape = free[0]
    return (
        f"Give the size of {quoted(name for name, _ in free)} (now {shape_text(shape)}) when you open the model: "
        f'`shapes={{"{name}": (...)}}`, or `--shape {name}=...`.'
    )
