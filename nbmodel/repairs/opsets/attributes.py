"""Mend attributes that an operator does not take as they are."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from onnx import AttributeProto, defs, helper

from nbmodel.checks.operators import attribute_type, unknown_attributes
from nbmodel.graph import Graph, Problem
from nbmodel.graph.node import attribute_value
from nbmodel.graph.prose import mention, quoted
from nbmodel.repairs.registry import Edit, Effect, repair

WITHOUT_EFFECT = {"consumed_inputs", "is_test", "broadcast", "output_sequence"}
"""Attributes of early opsets that make no difference to inference."""
_NUMBERS = {
    AttributeProto.INT: int,
    AttributeProto.INTS: int,
    AttributeProto.FLOAT: float,
    AttributeProto.FLOATS: float,
}


@repair("attributes", answers={"bad-node"})
def attributes(graph: Graph, problem: Problem) -> Iterator[Edit]:
    node, schema = problem.at, graph.schema(problem.at)
    assert schema is not None
    changes: dict[str, AttributeProto | None] = dict.fromkeys(unknown := unknown_attributes(node, schema))
    for attribute in node.proto.attribute:
        if attribute.name in schema.attributes and (mended := _as(attribute, attribute_type(schema, attribute.name))):
            changes[attribute.name] = mended
    if changes:
        is_harmless = all(_says_nothing(node.op, name, node.attrs.get(name)) for name in unknown)
        title = f"{'Drop' if len(unknown) == len(changes) else 'Mend'} {quoted(changes)} on {mention(graph, node)}"
        effect = Effect.RESTORES if is_harmless else Effect.CHANGES
        yield Edit(title, [lambda draft: draft.set_attrs(node, **changes)], effect=effect, decided=is_harmless)


def _as(attribute: AttributeProto, wanted: AttributeProto.AttributeType) -> AttributeProto | None:
    """The same numbers in an attribute of another type, if that can hold them."""
    if wanted == attribute.type or not {wanted, attribute.type} <= _NUMBERS.keys():
        return None
    given, is_list = np.ravel(attribute_value(attribute)), wanted in (AttributeProto.INTS, AttributeProto.FLOATS)
    if not np.isfinite(given).all() or not (is_list or given.size == 1):
        return None
    values = [_NUMBERS[wanted](number) for number in given]
    is_exact = np.array_equal(values, given)
    return (
        helper.make_attribute(attribute.name, values if is_list else values[0], attr_type=wanted) if is_exact else None
    )


def _says_nothing(op: str, name: str, value: object) -> bool:
    """Whether the attribute has the value that it has by default, in the opsets that know it."""
    schemas = [s for s in defs.get_all_schemas_with_history() if s.name == op and name in s.attributes]
    defaults = [default for schema in schemas if (default := schema.attributes[name].default_value).type]
    return name in WITHOUT_EFFECT or any(attribute_value(default) == value for default in defaults)
