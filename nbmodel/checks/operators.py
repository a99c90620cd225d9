"""Nodes that do not fit the definition of their operator under the model's opset."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from onnx import AttributeProto, defs

from nbmodel.checks.registry import check
from nbmodel.graph import OPAQUE, Graph, Node, Problem, Severity
from nbmodel.graph.prose import count, listing, mention, quoted

RUNTIME_DOMAINS = ("com.microsoft", "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.training", "com.ms.")
EXPERIMENTAL = frozenset({"Affine", "Crop", "DynamicSlice", "ImageScaler", "ParametricSoftplus", "Scale", "ScaledTanh"})
"""Operators that ONNX withdrew with opset 10."""
_RUN_UNDER_ANY_OPSET = {
    "LayerNormalization",
    "SimplifiedLayerNormalization",
    "ThresholdedRelu",
    "MeanVarianceNormalization",
}
_INPUT_FOR = {"value": "constant_value", "k": "K", "paddings": "pads"}
_SINGLE = defs.OpSchema.FormalParameterOption.Single

Misfit = tuple[str, str]
"""A finding's code, and what follows the node's name in its message."""


@check
def misfit_nodes(graph: Graph) -> Iterator[Problem]:
    verdicts: dict[object, Misfit | None] = {}
    groups: dict[tuple[str, str], list[tuple[Node, str]]] = {}
    for node in graph.index.nodes.values():
        if node.form not in verdicts:
            verdicts[node.form] = _verdict(graph, node)
        if verdict := verdicts[node.form]:
            code, text = verdict
            # These follow from the opset stamp, so all their nodes are one fault.
            subject = {"attribute-vs-input": "", "custom-operator": "", "bad-node": node.id}.get(code, node.op)
            groups.setdefault((code, subject), []).append((node, text))
    for (code, subject), found in groups.items():
        node, text = found[0]
        more = f" The same goes for {count(len(found) - 1, 'more node')}." if found[1:] else ""
        nodes = tuple(node for node, _ in found)
        yield Problem(code, f"{mention(graph, node)} {text}{more}", node, nodes, _severity(code, node), subject=subject)


def _severity(code: str, node: Node) -> Severity:
    if code == "custom-operator":
        return Severity.NOTE
    runs = (code, node.op) == ("removed-operator", "GroupNormalization")
    runs |= code == "unknown-operator" and node.op in _RUN_UNDER_ANY_OPSET
    return Severity.WARNING if runs else Severity.ERROR


def _verdict(graph: Graph, node: Node) -> Misfit | None:
    if graph.function_of(node) or node.domain == OPAQUE:
        return None
    if schema := graph.schema(node):
        # Without an import there is no definition to hold the node to.
        return misfit(node, schema, graph.opsets[node.domain]) if node.domain in graph.opsets else None
    if node.domain:
        text = f"is a custom operator of `{node.domain}`. Its shapes are unknown, and it runs only with its library."
        return None if node.domain.startswith(RUNTIME_DOMAINS) else ("custom-operator", text)
    if node.op in EXPERIMENTAL:
        return (
            ("removed-operator", "is an experimental operator that opset 10 withdrew.") if graph.opset >= 10 else None
        )
    if since := first_version(node.op):
        return "unknown-operator", f"exists since opset **{since}**, and the model is stamped **{graph.opset}**."
    return "unknown-operator", "is not an ONNX operator. If it is a plugin, give it a domain of its own."


@cache
def first_version(op: str) -> int | None:
    versions = range(1, defs.onnx_opset_version() + 1) if defs.has(op) else ()
    return next((version for version in versions if defs.has(op, version, "")), None)


def misfit(node: Node, schema: defs.OpSchema, version: int) -> Misfit | None:
    """Why `node` does not fit `schema`, the definition under opset `version`."""
    if schema.deprecated:
        return "removed-operator", f"is deprecated under opset {version}."
    if node.is_a("Resize") and version > 10 and len(node.inputs) == 2:
        return "removed-operator", f"has the form of opset 10, which opset {version} no longer takes."
    if moved := [*attributes_for_inputs(node, schema)]:
        return "attribute-vs-input", f"gives {quoted(moved)} as an attribute, but opset {version} takes it as an input."
    if moved := [*inputs_for_attributes(node, schema).values()]:
        return "attribute-vs-input", f"gives {quoted(moved)} as an input, but opset {version} takes it as an attribute."
    if lacks_split_sizes(node, schema):
        return "attribute-vs-input", f"has neither `split` nor `num_outputs`; opset {version} wants one."
    faults = [*_attribute_faults(node, schema), *_arity_faults(node, schema)]
    return ("bad-node", f"{listing(faults)}, under opset {version}.") if faults else None


def attributes_for_inputs(node: Node, schema: defs.OpSchema) -> dict[str, int]:
    """The node's attributes that `schema` takes as inputs, with their positions."""
    positions = {formal.name: position for position, formal in enumerate(schema.inputs) if position}
    unknown = [attribute.name for attribute in node.proto.attribute if attribute.name not in schema.attributes]
    return {name: at for name in unknown if (at := positions.get(name) or positions.get(_INPUT_FOR.get(name, "")))}


def inputs_for_attributes(node: Node, schema: defs.OpSchema) -> dict[int, str]:
    """The positions of the node's inputs that `schema` takes as attributes, with their names."""
    newest = defs.get_schema(node.op, node.domain).inputs
    attribute_for = {formal: name for name, formal in _INPUT_FOR.items() if name in schema.attributes}
    extra = [at for at in range(len(schema.inputs), min(len(newest), len(node.inputs))) if node.inputs[at]]
    moved = {at: attribute_for.get(newest[at].name, newest[at].name) for at in extra}
    return {at: name for at, name in moved.items() if name in schema.attributes}


def lacks_split_sizes(node: Node, schema: defs.OpSchema) -> bool:
    is_given = node.input(1) or any(attribute.name == "num_outputs" for attribute in node.proto.attribute)
    return node.is_a("Split") and "num_outputs" in schema.attributes and not is_given


def unknown_attributes(node: Node, schema: defs.OpSchema) -> list[str]:
    # LayerNormalization's definition allows any attribute, and no other says so through onnx's Python interface.
    names = [] if node.op == "LayerNormalization" else [attribute.name for attribute in node.proto.attribute]
    return [name for name in names if name not in schema.attributes and not name.startswith("__")]


def attribute_type(schema: defs.OpSchema, name: str) -> AttributeProto.AttributeType:
    return int(schema.attributes[name].type)  # type: ignore[call-overload]


def _attribute_faults(node: Node, schema: defs.OpSchema) -> Iterator[str]:
    given, formals = {attribute.name: attribute.type for attribute in node.proto.attribute}, schema.attributes
    if unknown := unknown_attributes(node, schema):
        yield f"has {quoted(unknown)}, which {node.op} does not know"
    for name, formal in formals.items():
        if name not in given and formal.required:
            yield f"lacks the attribute `{name}`"
        elif name in given and given[name] != (wanted := attribute_type(schema, name)):
            said, meant = (AttributeProto.AttributeType.Name(kind).lower() for kind in (given[name], wanted))
            yield f"gives `{name}` as {said} instead of {meant}"


def _arity_faults(node: Node, schema: defs.OpSchema) -> Iterator[str]:
    for noun, number, least, most in (
        ("input", len(node.inputs), schema.min_input, schema.max_input),
        ("output", len(node.outputs), schema.min_output, schema.max_output),
    ):
        if not least <= number <= most:
            yield f"has {count(number, noun)} instead of {f'at least {least}' if number < least else f'at most {most}'}"
    for formal, name in zip(schema.inputs, node.inputs, strict=False):
        if not name and formal.option == _SINGLE:
            yield f"leaves out its input `{formal.name}`"
