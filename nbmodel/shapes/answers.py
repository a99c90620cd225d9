"""Answer one node: by our rule or a library's, with types from the schema. Each question is asked once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from onnx import TensorProto, defs

import nbmodel.shapes.rules  # noqa: F401 (registers the rules)
from nbmodel.graph import Graph, Node, Severity
from nbmodel.graph.snapshot import find_schema
from nbmodel.graph.weights import is_external
from nbmodel.shapes.call import MICROSOFT, RULES, Call, Fault, Need, UndecidedError
from nbmodel.shapes.contents import with_contents
from nbmodel.shapes.formula import Formula
from nbmodel.shapes.libraries import ask_onnx, ask_registry
from nbmodel.shapes.rules.sources import constant
from nbmodel.shapes.tensor import MAX_RANK, UNKNOWN, Tensor, stored

MAX_FORMULA = 400
"""A dimension whose formula has more characters than this counts as unknown."""
MAX_REMEMBERED = 200_000
_MALFORMED = "its attributes or inputs do not fit its definition"
_TOO_LONG = "the formula grows too long to be of use"
_REGISTRY_DOMAINS = ("", "ai.onnx.ml", MICROSOFT)
_SIZED_BY_DATA = frozenset({"Unique", "StringNormalizer", "StringSplit", "ImageDecoder", "MelWeightMatrix"})


class Answer(NamedTuple):
    outputs: tuple[Tensor, ...]
    faults: tuple[Fault, ...] = ()
    needs: tuple[Need, ...] = ()
    gap: str = ""
    """Why something is unknown that does not depend on the data."""
    is_plain: bool = True
    """Whether there is nothing to do but to note the outputs."""


class Answers:
    """What has been worked out under one set of opsets. All snapshots of a lineage share it."""

    def __init__(self, opsets: dict[str, int]) -> None:
        self._opsets = opsets
        self._signatures: dict[Node, Any] = {}
        self._answers: dict[Any, Answer] = {}
        self._stored: dict[int, tuple[TensorProto, Tensor]] = {}

    @classmethod
    def of(cls, graph: Graph, opsets: dict[str, int]) -> Answers:
        key = f"shapes {sorted(opsets.items())}"
        found = graph.lineage.get(key)
        if found is None or max(map(len, (found._answers, found._stored))) > MAX_REMEMBERED + len(graph.index.values):
            found = graph.lineage[key] = cls(opsets)
        if len(found._signatures) > MAX_REMEMBERED + len(graph.index.nodes):
            found._signatures = {}
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return Answers, (self._opsets,)

    def signature(self, node: Node) -> Any:
        """Equal for nodes that do the same."""
        signature = self._signatures.get(node)
        if signature is None:
            attributes = [attribute.SerializeToString() for attribute in node.proto.attribute[:]]
            signature = self._signatures[node] = (node.op, node.domain, *map(bool, node.outputs), *attributes)
        return signature

    def initializer(self, graph: Graph, tensor: TensorProto) -> Tensor:
        found = self._stored.get(id(tensor))
        if found is None:
            found = tensor, stored(tensor, graph.weights)
            if not _may_change(graph, tensor):
                self._stored[id(tensor)] = found
        return found[1]

    def ask(self, graph: Graph, node: Node, inputs: tuple[Tensor | None, ...]) -> Answer:
        question = self._signatures.get(node) or self.signature(node), inputs
        found = self._answers.get(question)
        if found is None:
            if node.is_a("Constant"):
                found = Answer(_fitted([constant(node, graph.weights)], node))
                if _may_change(graph, node.attrs.get("value")):
                    return found
            else:
                found = answer(self.call(node, inputs))
            self._answers[question] = found
        return found

    def call(self, node: Node, inputs: Sequence[Tensor | None]) -> Call:
        return Call(node, self._opsets.get(node.domain, 1 if node.domain else defs.onnx_opset_version()), inputs)


def _may_change(graph: Graph, tensor: object) -> bool:
    """Whether a repair could yet find the file that a tensor is in."""
    return isinstance(tensor, TensorProto) and bool(graph.weights.unreadable) and is_external(tensor)


def answer(call: Call) -> Answer:
    node = call.node
    schema = _schema(node.op, call.opset, node.domain)
    rule = RULES.get((node.domain, node.op))
    outputs: list[Tensor] = []
    gap = ""
    try:
        if rule:
            found = rule(call)
            outputs = [found] if isinstance(found, Tensor) else list(found)
        else:
            outputs, gap = _from_libraries(call, schema)
        gap = gap or call.gap
        hash(tuple(outputs))  # Answers become questions, so an attribute of the wrong kind must not get into one.
    except UndecidedError:
        gap = _MALFORMED if schema and not all(map(call.has, range(schema.min_input))) else ""
    except OverflowError:
        gap = _TOO_LONG
    # A broken node can hold anything in place of an attribute or an input, and the checks report that.
    except Exception:
        outputs, gap = [], _MALFORMED
    outputs = [
        tensor if tensor.elem_type or not (rule or schema) else tensor._replace(elem_type=_type(call, schema, at))
        for at, tensor in enumerate(_fitted(outputs, node))
    ]
    if any(fault.severity == Severity.ERROR for fault in call.faults):
        gap = "it fails"
    elif outputs:
        outputs = with_contents(call, outputs)
    if any(map(_is_unwieldy, outputs)):
        outputs, gap = [_trimmed(tensor) for tensor in outputs], _TOO_LONG
    is_plain = not (call.faults or call.needs or gap or any(None in (tensor.shape or ()) for tensor in outputs))
    return Answer(tuple(outputs), tuple(call.faults), tuple(call.needs), gap, is_plain)


def _fitted(outputs: list[Tensor], node: Node) -> tuple[Tensor, ...]:
    return (*outputs, *[UNKNOWN] * len(node.outputs))[: len(node.outputs)]


def _from_libraries(call: Call, schema: defs.OpSchema | None) -> tuple[list[Tensor], str]:
    outputs = ask_onnx(call, schema) if schema else []
    if outputs and (call.op in _SIZED_BY_DATA or all(map(_is_complete, outputs))):
        return outputs, ""
    has_shapes = any(tensor and tensor.shape is not None for tensor in call.inputs)
    if has_shapes and call.node.domain in _REGISTRY_DOMAINS and (call.node.domain or schema):
        outputs = _best(outputs, ask_registry(call))
    if not outputs:
        return [], "there is no shape rule for this operator"
    return outputs, "" if all(map(_is_complete, outputs)) else "the shape rule for this operator leaves it open"


def _best(first: list[Tensor], second: list[Tensor]) -> list[Tensor]:
    if not first or not second:
        return first or second
    return [
        a if _is_complete(a) or b.shape is None else a._replace(shape=b.shape)
        for a, b in zip(first, second, strict=True)
    ]


def _is_complete(tensor: Tensor) -> bool:
    return tensor.kind != "tensor" or (tensor.shape is not None and None not in tensor.shape)


def _is_long(dim: object) -> bool:
    return len(dim.text) > MAX_FORMULA if isinstance(dim, Formula) else isinstance(dim, int) and abs(dim) > 2**64


def _is_unwieldy(tensor: Tensor) -> bool:
    return len(tensor.shape or ()) > MAX_RANK or any(map(_is_long, (*(tensor.shape or ()), *(tensor.value or ()))))


def _trimmed(tensor: Tensor) -> Tensor:
    if len(tensor.shape or ()) > MAX_RANK:
        return Tensor(tensor.elem_type, kind=tensor.kind)
    return tensor.with_dims(lambda dim: None if _is_long(dim) else dim)


@cache
def _schema(op: str, opset: int, domain: str) -> defs.OpSchema | None:
    return find_schema(op, opset, domain) or find_schema(op, defs.onnx_opset_version(), domain)


def _type(call: Call, schema: defs.OpSchema | None, output: int) -> int:
    """The type of an output: the one that the schema fixes, or the one that the inputs bound to it agree on."""
    if schema is None:
        return call[0].elem_type
    fixed, bound, variadic = _binding(schema, output)
    positions = [*bound, *range(bound[-1] + 1, len(call.inputs))] if variadic else bound
    types = {call[at].elem_type for at in positions} - {0}
    return types.pop() if len(types) == 1 else fixed


@cache
def _binding(schema: defs.OpSchema, output: int) -> tuple[int, list[int], bool]:
    """An output's fixed type or 0, the inputs of the same type, and whether the last of them repeats."""
    formal = schema.outputs[min(output, len(schema.outputs) - 1)]
    inputs = schema.inputs
    if len(formal.types) == 1 and (only := next(iter(formal.types))).startswith("tensor("):
        return TensorProto.DataType.Value(only[len("tensor(") : -1].upper()), [], False
    bound = [at for at, other in enumerate(inputs) if other.type_str == formal.type_str]
    return 0, bound, bool(bound) and inputs[bound[-1]].option == defs.OpSchema.FormalParameterOption.Variadic
