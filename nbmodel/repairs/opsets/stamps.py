"""Set the IR version and the opsets to ones that the runtime takes and the nodes fit."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import onnx
from onnx import TensorProto, helper

from nbmodel.checks.operators import first_version, misfit
from nbmodel.checks.targets import target_of
from nbmodel.checks.versions import OLDEST_OPSET
from nbmodel.graph import Draft, Graph, Node, Problem
from nbmodel.graph.snapshot import find_schema
from nbmodel.repairs.opsets.restamp import restamped
from nbmodel.repairs.registry import Edit, Effect, repair
from nbmodel.shapes import infer

# The last element type that each IR version brought, from the oldest that a target can have.
_LAST_TYPE = {7: TensorProto.BFLOAT16, 9: 20, 10: 22, 11: 23, 12: 24, 13: 26}


def _set_ir_version(version: int) -> Edit:
    return Edit(f"Stamp the model IR version {version}", [lambda draft: setattr(draft.header, "ir_version", version)])


@repair("restamp", answers={"ir-version-too-new"}, effect=Effect.EXACT)
def lower_ir_version(graph: Graph, problem: Problem) -> Iterator[Edit]:
    version = target_of(graph).ir_version
    is_newest = version >= onnx.IR_VERSION
    last = max(TensorProto.DataType.values()) if is_newest else max(t for v, t in _LAST_TYPE.items() if v <= version)
    has_functions = version >= 8 or not graph.functions
    if has_functions and all(tensor.elem_type <= last for tensor in infer(graph).values()):
        yield _set_ir_version(version)


@repair("restamp", answers={"ir-version-too-old"}, effect=Effect.EXACT)
def raise_ir_version(graph: Graph, problem: Problem) -> Iterator[Edit]:
    needed = helper.find_min_ir_version_for(graph.header.opset_import, ignore_unknown=True)
    yield _set_ir_version(max(4, min(needed, target_of(graph).ir_version)))


def _move(graph: Graph, version: int, domain: str = "", cause: str = "") -> Edit:
    def restamp(draft: Draft) -> None:
        draft.restart(restamped(graph, version, domain))

    of = f" of `{domain}`" if domain else ""
    return Edit(f"Move the model to opset {version}{of}", [restamp], (), cause, variant="opset")


@repair("restamp", answers={"opset-too-new"}, effect=Effect.EXACT)
def lower_opset(graph: Graph, problem: Problem) -> Iterator[Edit]:
    domain, known = problem.details["domain"], onnx.defs.onnx_opset_version()
    cause = ""
    if graph.opsets[domain] > (problem.details["version"] if domain else known):
        cause = "The stamp is newer than onnx knows; the repair assumes that no operator used has changed its meaning."
    yield _move(graph, problem.details["version"], domain, cause)


@repair("restamp", answers={"opset-too-old", "unknown-operator", "removed-operator"})
def raise_opset(graph: Graph, problem: Problem) -> Iterator[Edit]:
    op = problem.at.op
    needed = {"opset-too-old": OLDEST_OPSET, "unknown-operator": first_version(op)}.get(problem.code)
    if op == "GroupNormalization":
        needed = 21
    if needed and graph.opset < needed <= target_of(graph).opsets[""]:
        yield _move(graph, needed)


@repair("add-import", answers={"missing-opset-import"}, effect=Effect.EXACT)
def add_import(graph: Graph, problem: Problem) -> Iterator[Edit]:
    domain = problem.details["domain"]
    nodes = [node for node in graph.index.nodes.values() if node.domain == domain and graph.schema(node)]
    versions = range(target_of(graph).opsets.get(domain, 1) if nodes else 1, 0, -1)

    def is_later_than_file(version: int) -> bool:
        needs = helper.find_min_ir_version_for([helper.make_opsetid(domain, version)], ignore_unknown=True)
        return needs > graph.header.ir_version

    for version in sorted(versions, key=is_later_than_file):
        if all(_fits(node, version) for node in nodes):
            assumption = f"Version {version} is taken to be meant: the newest of the file's age that every node fits."
            changes, cause = [partial(Draft.set_opset, domain=domain, version=version)], assumption if nodes else ""
            effect = Effect.RESTORES if nodes else None
            yield Edit(f"Import version {version} of `{domain or 'ai.onnx'}`", changes, (), cause, effect, "import")


def _fits(node: Node, version: int) -> bool:
    schema = find_schema(node.op, version, node.domain)
    return schema is not None and not misfit(node, schema, version)
