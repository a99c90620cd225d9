"""Checks, one family a file: a graph in, problems out."""

from __future__ import annotations

from nbmodel.checks.registry import Check, all_checks, check
from nbmodel.graph import Graph, Problem, Severity

__all__ = ["check", "problems"]

_SEVERITIES = list(Severity)


def problems(graph: Graph) -> tuple[Problem, ...]:
    """What every check says: the worst first, then those of the whole model, then in running order."""
    checks = all_checks()
    if checks not in graph.derived:
        found = [problem for run in checks for problem in _guarded(run, graph)]
        found.sort(key=lambda p: (_SEVERITIES.index(p.severity), graph.index.position[p.node.id] if p.node else -1))
        graph.derived[checks] = tuple(found)
    return graph.derived[checks]


def _guarded(run: Check, graph: Graph) -> list[Problem]:
    try:
        found = list(run(graph) or ())
        if not all(isinstance(problem, Problem) and problem.severity in _SEVERITIES for problem in found):
            raise TypeError("a check yields Problems whose severity is error, warning or note")
        return found
    except Exception as error:  # The other checks still count, and a model that one cannot judge is not called fine.
        message = f"The check `{run.__name__}` failed on this model ({error!r}), so faults of its kind may be missed."
        return [Problem("check-failed", message, severity=Severity.WARNING, subject=run.__name__)]
