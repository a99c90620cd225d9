"""Ask onnx.checker and onnxruntime too, so that a model which they refuse is never called fine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nbmodel import runtime
from nbmodel.checks import problems
from nbmodel.diagnosis.finding import Finding
from nbmodel.diagnosis.findings import findings
from nbmodel.diagnosis.locate import node_in
from nbmodel.diagnosis.steps import repair_all
from nbmodel.graph import Graph, Node, Problem, Severity


def judged(graph: Graph, run: bool, inputs: Any) -> tuple[Finding, ...]:
    found = list(findings(graph))
    # The judges name one fault at a time. Shown the repaired model, they name only what we have missed.
    healed = graph
    for _, healed in repair_all(graph):  # noqa: B007
        pass
    missed = list(_refusals(healed, run, inputs)) if _worst(healed) != Severity.ERROR else []
    found += [Finding.of(graph, _carried(graph, problem)) for problem in missed]
    if healed is not graph and Severity.ERROR not in (finding.severity for finding in found):
        if refusal := runtime.load_error(graph):
            at = next(at for at, finding in enumerate(found) if finding.severity == Severity.WARNING)
            message = f"{found[at].message} onnxruntime refuses it: {refusal}"
            found[at] = replace(found[at], severity=Severity.ERROR, message=message)
    return tuple(sorted(found, key=lambda finding: list(Severity).index(finding.severity)))


def _worst(graph: Graph) -> Severity:
    return next((problem.severity for problem in problems(graph)), Severity.NOTE)


def _refusals(graph: Graph, run: bool, inputs: Any) -> Iterator[Problem]:
    if refusal := runtime.load_error(graph):
        yield Problem("runtime-refuses", f"onnxruntime refuses the model: {refusal}", node_in(graph, refusal))
        return
    if _worst(graph) == Severity.NOTE and (refusal := runtime.checker_error(graph)):
        message = f"onnxruntime loads the model, but onnx.checker refuses it: {refusal}"
        yield Problem("checker-refuses", message, node_in(graph, refusal), severity=Severity.WARNING)
    if run:
        yield from runtime.run_problems(graph, inputs)


def _carried(graph: Graph, problem: Problem) -> Problem:
    """A problem of the repaired model, in terms of the user's."""
    nodes, values = graph.index.nodes, graph.index.values
    culprits = (nodes.get(c.id) if isinstance(c, Node) else values.get(c.key) for c in problem.culprits)
    return replace(
        problem, node=nodes.get(problem.node.id) if problem.node else None, culprits=tuple(filter(None, culprits))
    )
