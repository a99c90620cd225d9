"""One finding for each fault: problems that one repair removes, or that have one cause, are reported together."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial

from nbmodel.checks import problems
from nbmodel.checks.declarations import CLAIMS
from nbmodel.checks.registry import all_checks
from nbmodel.diagnosis.causes import trace
from nbmodel.diagnosis.finding import Finding, Repair
from nbmodel.diagnosis.trials import Trial, working_trials
from nbmodel.graph import Graph, Node, Problem, Severity
from nbmodel.graph.prose import names
from nbmodel.repairs.registry import Effect, all_repairs

MAX_SEARCHED = 40
"""Findings whose repairs are tried at once. Those of further findings are tried when asked for."""


def findings(graph: Graph) -> tuple[Finding, ...]:
    """Every finding, the worst first."""
    key = all_checks(), all_repairs()
    if key not in graph.derived:
        graph.derived[key] = tuple(sorted(each_finding(graph), key=lambda f: list(Severity).index(f.severity)))
    return graph.derived[key]


def each_finding(graph: Graph) -> Iterator[Finding]:
    # What the file claims about a value can be contradicted through a fault upstream, so claims are judged last.
    todo = sorted(problems(graph), key=lambda problem: problem.code in CLAIMS)
    searched = 0
    while todo:
        problem, *todo = todo
        if problem.severity == Severity.NOTE or searched >= MAX_SEARCHED:
            yield Finding.of(graph, problem, repairs=cache(partial(_offers, graph, problem)))
            continue
        searched += 1
        trials = _trials(graph, problem)
        best = trials[0] if trials and trials[0].decided else None
        if best and (best.effect != Effect.CHANGES or not problem.dims):
            culprits, cause = best.edit.culprits, best.edit.cause
            same = [other for other in todo if other.identity in best.solved and other.severity != Severity.NOTE]
        else:
            culprits, cause, same = trace(graph, problem, todo)
        todo = [other for other in todo if other not in same]
        parts = (problem.message, cause, _elsewhere(graph, problem, same), _advice(trials))
        yield Finding.of(
            graph, problem, " ".join(filter(None, parts)), culprits, cache(partial(_offers, graph, problem))
        )


def _trials(graph: Graph, problem: Problem) -> list[Trial]:
    key = problem, all_repairs()
    if key not in graph.derived:
        graph.derived[key] = working_trials(graph, problem)
    return graph.derived[key]


def _offers(graph: Graph, problem: Problem) -> tuple[Repair, ...]:
    at = graph.index.label(problem.node) if problem.node else None
    return tuple(
        Repair(t.name, t.edit.variant, t.edit.title, t.effect, t.decided, problem.code, at, graph, t.result)
        for t in _trials(graph, problem)
    )


def _elsewhere(graph: Graph, problem: Problem, same: list[Problem]) -> str:
    nodes: dict[Node, None] = {p.node: None for p in same if p.node and p.node != problem.node and p.code not in CLAIMS}
    return f"The same fault shows at {names(graph, nodes)}." if nodes else ""


def _advice(trials: list[Trial]) -> str:
    if not trials:
        return ""
    if not trials[0].decided:
        return "The file does not say what was meant, so the choice of repair is yours."
    return f"Repair: `{trials[0].name}`" + (
        ", which changes the numbers." if trials[0].effect == Effect.CHANGES else "."
    )
