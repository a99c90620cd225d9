"""Ask onnx.checker and onnxruntime too, so that a model which they refuse is never called fine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nbmodel import runtime
from nbmodel.checks import problems
from nbmodel.diagnosis.finding import Finding
from nbmodel.diagnosis.findings import findings, worst_first
from nbmodel.diagnosis.locate import locate, node_in
from nbmodel.diagnosis.steps import repair_all
from nbmodel.graph import Graph, Node, Problem, Severity


def judged(graph: Graph, run: bool, inputs: Any) -> tuple[Finding, ...]:
    found = list(findings(graph))
    # The judges name one fault at a time. Shown the repaired model, they name only what we have missed.
    healed = [graph, *(result for _, result in repair_all(graph))][-1]
    if _worst(healed) != Severity.ERROR:
        for problem in _refusals(healed, run, inputs):
            found = _adding(found, Finding.of(graph, _carried(graph, problem)))
    if healed is not graph and all(finding.severity != Severity.ERROR for finding in found):
        found = _escalated(graph, found, run, inputs)
    return worst_first(found)


def _adding(found: list[Finding], new: Finding) -> list[Finding]:
    """A refusal of a custom operator is no second fault: it makes the note about that operator an error."""
    for note in found:
        if note.code == "custom-operator" and f"{note.problem.at.domain}:" in new.message:
            return _as_error(found, note, new.message)
    return [*found, new]


def _as_error(found: list[Finding], blamed: Finding, reason: str) -> list[Finding]:
    error = replace(blamed, severity=Severity.ERROR, message=f"{blamed.message} {reason}")
    return [error if finding is blamed else finding for finding in found]


def _escalated(graph: Graph, found: list[Finding], run: bool, inputs: Any) -> list[Finding]:
    """If onnxruntime takes the model only once it is repaired, one of its warnings is an error."""
    failure = runtime.load_error(graph)
    if failure is None and run:
        failure = next((p.message for p in runtime.run_problems(graph, inputs) if p.severity == Severity.ERROR), None)
    if failure is None:
        return found
    return _as_error(found, locate(graph, failure).finding or found[0], f"onnxruntime fails on it: {failure}")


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
