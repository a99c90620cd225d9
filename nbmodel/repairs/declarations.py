"""Make the types and shapes that the file states true."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from onnx import ValueInfoProto

from nbmodel.checks.declarations import STALE, WRONG_OUTPUT, Claim, false_claims
from nbmodel.checks.types import type_name
from nbmodel.graph import MAIN, Draft, Graph, Problem
from nbmodel.graph.node import copied
from nbmodel.repairs.registry import Edit, Effect, repair, transform
from nbmodel.shapes import infer
from nbmodel.shapes.declare import declaration


def redeclare(draft: Draft, scope: str, side: str, position: int, key: str) -> None:
    """State the inferred type of a scope's input or output. A name for a size that the walk does not know stays."""
    graph, values = draft.graph, getattr(draft.scope(scope), side)
    old, new = values[position].type.tensor_type, declaration(graph, key).type
    if new.HasField("tensor_type") or not new.ByteSize():
        tensor = new.tensor_type
        tensor.elem_type = tensor.elem_type or old.elem_type
        if not tensor.HasField("shape") and (at_sizes := infer(graph)[key].shape) is not None:
            tensor.shape.SetInParent()
            for _ in at_sizes:
                tensor.shape.dim.add()
        if len(old.shape.dim) == len(tensor.shape.dim):
            for was, now in zip(old.shape.dim, tensor.shape.dim, strict=True):
                if was.dim_param and not now.WhichOneof("value"):
                    now.dim_param = was.dim_param
    values[position] = copied(values[position])
    values[position].type.CopyFrom(new)


def correct(draft: Draft, claims: list[Claim]) -> None:
    for claim in claims:
        if claim.side != "value_info":
            redeclare(draft, claim.scope, claim.side, claim.position, claim.value.key)
    draft.forget_type(*(claim.value.key for claim in claims))


@repair("declarations", answers={STALE}, effect=Effect.EXACT)
def stale_claims(graph: Graph, problem: Problem) -> Iterator[Edit]:
    index, stale = graph.index, set(problem.details["keys"])
    outputs = [
        claim
        for claim, truth in false_claims(graph)
        if (claim.scope, claim.side) == (MAIN, "outputs") and claim.elem_type == truth.elem_type
    ]
    # An output that is wrong right behind a stale shape was declared at the same time.
    are_stale = any(stale.intersection(index.needs(c.value.producer)) for c in outputs if c.value.producer)
    claims = [*problem.details["claims"], *(outputs if are_stale else ())]
    yield Edit("Drop the stored shapes that are wrong", [partial(correct, claims=claims)])


@repair("declarations", answers={WRONG_OUTPUT}, effect=Effect.EXACT)
def wrong_output(graph: Graph, problem: Problem) -> Iterator[Edit]:
    (claim,) = problem.details["claims"]
    value = claim.value
    is_type = claim.elem_type not in (0, infer(graph)[value.key].elem_type)
    title, habit = f"Correct the declaration of `{value.name}`", "type" if is_type else "shape"
    yield Edit(title, [partial(correct, claims=[claim])], variant="declare", habit=habit)
    if is_type and (maker := value.producer):

        def cast(draft: Draft) -> None:
            name = draft.fresh(f"{value.name}_uncast")
            draft.forget_type(value.key)
            draft.redirect(value.key, name)
            draft.update(maker, outputs=[name if made == value.name else made for made in maker.outputs])
            draft.after(maker, draft.new_node("Cast", [name], [value.name], near=value.name, to=claim.elem_type))

        title = f"Cast `{value.name}` to {type_name(claim.elem_type)}"
        yield Edit(title, [cast], effect=Effect.CHANGES, variant="cast")


@repair("declarations", answers={"negative-dimension"}, effect=Effect.EXACT)
def negative_dimensions(graph: Graph, problem: Problem) -> Iterator[Edit]:
    def change(draft: Draft) -> None:
        for claim in problem.details["claims"]:
            values: list[ValueInfoProto] = getattr(draft.scope(claim.scope), claim.side)
            values[claim.position] = copied(values[claim.position])
            for dim in values[claim.position].type.tensor_type.shape.dim:
                if dim.dim_value < 0:
                    dim.ClearField("dim_value")

    yield Edit("Declare the negative sizes as free", [change])


@repair("declarations", answers={"undeclared-type"}, effect=Effect.EXACT)
def undeclared(graph: Graph, problem: Problem) -> Iterator[Edit]:
    side = problem.details["side"]
    keys = (graph.index.arguments if side == "inputs" else graph.index.results)[MAIN]
    changes = [
        partial(redeclare, scope=MAIN, side=side, position=at, key=keys[at]) for at in problem.details["positions"]
    ]
    yield Edit(f"Declare the {side} as they are", changes)


@transform("write-shapes", effect=Effect.EXACT)
def write_shapes(graph: Graph) -> Edit | None:
    """Write the inferred type and shape of every value into the file, for other tools to show."""

    def change(draft: Draft) -> None:
        index = graph.index
        for id, scope in index.scopes.items():
            # A function's values have other shapes at each call.
            if not index.root(id).is_function:
                keys = [
                    key
                    for node in scope.nodes
                    for key in index.outputs[node.id]
                    if key and key not in index.results[id]
                ]
                described = {info.name: info for info in scope.value_info}
                known = (info for key in keys if (info := declaration(graph, key)).type.tensor_type.elem_type)
                draft.scope(id).value_info[:] = (described | {info.name: info for info in known}).values()

    return Edit("Write the inferred shapes into the file", [change])
