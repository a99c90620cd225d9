"""Types and shapes that the file states, checked against those that the walk finds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from onnx import ValueInfoProto

from nbmodel.checks.registry import check
from nbmodel.checks.types import type_name
from nbmodel.graph import MAIN, OPAQUE, Graph, Problem, Scope, Severity, Value, per_graph
from nbmodel.graph.prose import count, quoted, shape_text
from nbmodel.shapes import Tensor, infer
from nbmodel.shapes.declare import unsized

STALE = "stale-value-info"
WRONG_OUTPUT = "wrong-output"
CLAIMS = frozenset({STALE, WRONG_OUTPUT})


@dataclass(frozen=True)
class Claim:
    """What one `ValueInfoProto` says about a tensor."""

    value: Value
    scope: str
    side: str
    """"inputs", "outputs" or "value_info"."""
    position: int
    elem_type: int
    shape: tuple[int | None, ...] | None


@per_graph
def claims(graph: Graph) -> list[Claim]:
    return [claim for scope in graph.index.scopes.values() for claim in _claims(graph, scope)]


def _claims(graph: Graph, scope: Scope) -> Iterator[Claim]:
    index = graph.index
    is_loop = scope.owner and index.nodes[scope.owner].is_a("Loop")
    # Where a name is used twice, which value its `value_info` describes is anyone's guess.
    reused = {new.name for new, old in index.redefined if new.scope == old.scope == scope.id}
    described = [
        "" if info.name in reused else key if (key := f"{scope.id}/{info.name}") in index.values else info.name
        for info in scope.value_info
    ]
    for side, keys in (
        ("inputs", index.arguments[scope.id]),
        ("outputs", index.results[scope.id]),
        ("value_info", described),
    ):
        for position, (info, key) in enumerate(zip(getattr(scope, side), keys, strict=True)):
            value = index.values.get(key)
            if value and (stated := _stated(info)) and (side != "value_info" or value.scope == scope.id):
                # A loop's counter and conditions may be scalars or hold one element.
                is_control = is_loop and position < {"inputs": 2, "outputs": 1}.get(side, 0)
                yield Claim(value, scope.id, side, position, stated[0], None if is_control else stated[1])


def _stated(info: ValueInfoProto) -> tuple[int, tuple[int | None, ...] | None] | None:
    if not info.type.HasField("tensor_type"):
        return None
    tensor = info.type.tensor_type
    dims = tuple([dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim[:]])
    return tensor.elem_type, dims if tensor.HasField("shape") else None


def false_claims(graph: Graph) -> list[tuple[Claim, Tensor]]:
    """Each claim that the walk contradicts, with the truth."""
    shapes = infer(unsized(graph) if _overrides_inputs(graph) else graph)
    # While a node ties a free size down, a number in its place may be the truth.
    free = set() if shapes.constraints else set(shapes.symbols)
    return [
        (claim, truth)
        for claim in claims(graph)
        if (truth := shapes[claim.value.key]).kind == "tensor"
        and not (claim.scope == MAIN and claim.value.kind == "input" and claim.side == "inputs")
        and (_has_wrong_type(claim, truth) or _has_wrong_shape(claim, truth, free))
    ]


def _overrides_inputs(graph: Graph) -> bool:
    return any(
        dim.dim_value > 0 and dim.dim_value != size
        for value in graph.inputs
        for dim, size in zip(value.type.tensor_type.shape.dim, graph.sizes.get(value.name, ()), strict=False)
    )


def _has_wrong_type(claim: Claim, truth: Tensor) -> bool:
    return bool(claim.elem_type and truth.elem_type) and claim.elem_type != truth.elem_type


def _has_wrong_shape(claim: Claim, truth: Tensor, free: set[str]) -> bool:
    if claim.shape is None or truth.shape is None or claim.shape == truth.shape:
        return False
    return len(claim.shape) != len(truth.shape) or any(
        said is not None and said >= 0 and (said != dim if isinstance(dim, int) else str(dim) in free)
        for said, dim in zip(claim.shape, truth.shape, strict=True)
    )


@check
def contradicted_claims(graph: Graph) -> Iterator[Problem]:
    wrong = false_claims(graph)
    outputs = [(claim, truth) for claim, truth in wrong if claim.scope == MAIN and claim.side == "outputs"]
    if inner := [pair for pair in wrong if pair not in outputs]:
        position = graph.index.position
        inner.sort(key=lambda pair: position[pair[0].value.producer.id] if pair[0].value.producer else -1)
        values = tuple(dict.fromkeys(claim.value for claim, _ in inner))
        others = f" It is also wrong about {count(len(values) - 1, 'more value')}." if values[1:] else ""
        message = f"The file says that {_contradiction(*inner[0])}.{others} Runtimes that trust it plan wrongly."
        details = {"keys": [value.key for value in values], "claims": [claim for claim, _ in inner]}
        yield Problem(STALE, message, None, values, _severity(inner), details=details)
    for claim, truth in outputs:
        value, message = claim.value, f"The model declares that its output {_contradiction(claim, truth)}."
        culprits = (value, value.producer) if value.producer else (value,)
        details = {"claims": [claim]}
        yield Problem(
            WRONG_OUTPUT, message, value.producer, culprits, _severity([(claim, truth)]), (), details, value.name
        )


def _severity(pairs: list[tuple[Claim, Tensor]]) -> Severity:
    """onnxruntime overrules a wrong shape, except on a weight that is also an input, and refuses a wrong type."""
    is_fatal = any(
        _has_wrong_type(c, truth) or (c.side == "inputs" and c.value.tensor is not None) for c, truth in pairs
    )
    return Severity.ERROR if is_fatal else Severity.WARNING


def _contradiction(claim: Claim, truth: Tensor) -> str:
    if _has_wrong_type(claim, truth):
        said, found = type_name(claim.elem_type), type_name(truth.elem_type)
    else:
        said, found = shape_text(claim.shape), shape_text(truth.shape)
    return f"`{claim.value.name}` is **{said}**, but it is **{found}**"


@check
def negative_dimensions(graph: Graph) -> Iterator[Problem]:
    if found := [claim for claim in claims(graph) if any(dim and dim < 0 for dim in claim.shape or ())]:
        values = tuple(dict.fromkeys(claim.value for claim in found))
        message = (
            f"`{values[0].name}` is declared as {shape_text(found[0].shape)}. A free size needs a name or no value; "
            "shape inference takes a negative one for a number."
        )
        yield Problem("negative-dimension", message, None, values, Severity.WARNING, details={"claims": found})


@check
def undeclared_borders(graph: Graph) -> Iterator[Problem]:
    index = graph.index
    for side, keys in (("inputs", index.arguments[MAIN]), ("outputs", index.results[MAIN])):
        infos = getattr(graph.main, side)
        bare = [at for at, key in enumerate(keys) if key and _is_bare(infos[at]) and not _is_cut_off(graph, key)]
        if bare:
            values = tuple(index.values[keys[at]] for at in bare)
            message = (
                f"The spec requires a type and a rank on a model's {side}, and the file does not give both for "
                f"{quoted(value.name for value in values)}."
            )
            # onnxruntime infers an output that says nothing at all.
            untyped = [infos[at].type for at in bare if not infos[at].type.tensor_type.elem_type]
            is_fatal = any(side == "inputs" or stated.ByteSize() for stated in untyped)
            severity, details = Severity.ERROR if is_fatal else Severity.WARNING, {"side": side, "positions": bare}
            yield Problem("undeclared-type", message, None, values, severity, details=details, subject=side)


def _is_cut_off(graph: Graph, key: str) -> bool:
    """Whether a fault with a finding of its own keeps the type from being known."""
    return graph.index.values[key].kind == "missing" or any(n.domain == OPAQUE for n in graph.index.upstream([key]))


def _is_bare(info: ValueInfoProto) -> bool:
    kind, tensor = info.type.WhichOneof("value"), info.type.tensor_type
    return kind is None or (kind == "tensor_type" and not (tensor.elem_type and tensor.HasField("shape")))
