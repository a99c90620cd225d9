"""One finding for each fault: problems that one repair removes, or that have one cause, are reported together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice, takewhile

from nbmodel.checks import problems
from nbmodel.checks.declarations import CLAIMS
from nbmodel.checks.registry import all_checks
from nbmodel.diagnosis.causes import Cause, trace
from nbmodel.diagnosis.finding import Finding, Repair
from nbmodel.diagnosis.trials import Trial, Trials, try_repairs
from nbmodel.graph import Graph, Node, Problem, Severity
from nbmodel.graph.prose import names
from nbmodel.repairs.registry import Effect, all_repairs

MAX_SEARCHED = 40
"""Findings whose repairs are tried at once. Those of further findings are tried when asked for."""
_NODES_SEARCHED = 60_000
"""Each try costs a walk of the whole model, so a large one has fewer findings searched at once."""
_HIDING = {"shape-mismatch", "type-mismatch", "pads-length", "auto-pad-conflict", "bad-node", "removed-operator"}


def findings(graph: Graph) -> tuple[Finding, ...]:
    """Every finding, the worst first."""
    key = all_checks(), all_repairs()
    if key not in graph.derived:
        graph.derived[key] = worst_first(_in_hindsight(graph, list(each_finding(graph))))
    return graph.derived[key]


def worst_first(found: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(found, key=lambda finding: list(Severity).index(finding.severity)))


def _in_hindsight(graph: Graph, visible: list[Finding]) -> Iterator[Finding]:
    """Repair a copy, to add the faults that others hide and to drop the stored shapes that only seemed wrong."""
    faults = [finding for finding in visible if finding.severity != Severity.NOTE]
    # Only behind a shape or a type that is lost can anything hide.
    if len(faults) > _searches(graph) or not any(finding.code in _HIDING for finding in faults):
        yield from visible
        return
    path = list(islice(takewhile(lambda f: f.repairs[0].effect != Effect.CHANGES, treatments(graph)), _searches(graph)))
    repairs = tuple(finding.repairs[0] for finding in path)
    left = [f for f in each_finding(repairs[-1].result) if f.severity != Severity.NOTE] if repairs else faults
    met = {finding.problem.identity for finding in (*path, *left)}
    yield from (f for f in visible if f.code not in CLAIMS or f.problem.identity in met)
    known = {problem.identity for problem in problems(graph)}
    for position, finding in enumerate((*path, *left)):
        if finding.problem.identity not in known and finding.node_id in graph.index.nodes:
            yield finding.behind(repairs[:position])


def treatments(graph: Graph) -> Iterator[Finding]:
    """The findings whose best repairs, one after another, heal `graph`. One that changes the numbers waits."""
    done = set()

    def mark(finding: Finding) -> tuple[str, ...]:
        return finding.repairs[0].name, *finding.problem.identity

    while True:
        chosen = None
        for finding in each_finding(graph):
            is_due = finding.severity != Severity.NOTE and finding.repairs and finding.repairs[0].recommended
            # Never the same repair of the same problem twice, so this ends whatever a user's own repair does.
            if is_due and mark(finding) not in done:
                if finding.repairs[0].effect != Effect.CHANGES:
                    chosen = finding
                    break
                chosen = chosen or finding
        if chosen is None:
            return
        done.add(mark(chosen))
        yield chosen
        graph = chosen.repairs[0].result


def _searches(graph: Graph) -> int:
    return min(MAX_SEARCHED, _NODES_SEARCHED // (len(graph.index.nodes) + 1) + 3)


def each_finding(graph: Graph) -> Iterator[Finding]:
    # Shapes mean nothing in a cycle, and a stored shape can be contradicted through any fault upstream.
    todo = dict.fromkeys(sorted(problems(graph), key=lambda problem: (problem.code in CLAIMS, problem.code != "cycle")))
    searches = _searches(graph)
    for problem in list(todo):
        if problem not in todo:
            continue
        del todo[problem]
        repairs = cache(partial(_offers, graph, problem))
        if problem.severity == Severity.NOTE or searches <= 0:
            yield Finding.of(graph, problem, repairs=repairs)
            continue
        searches -= 1
        trials = _trials(graph, problem)
        cause = _cause(graph, problem, trials.working, [other for other in todo if other.severity != Severity.NOTE])
        for other in cause.shared_with:
            todo.pop(other, None)
        parts = (problem.message, cause.text, _elsewhere(graph, problem, cause.shared_with), _advice(trials))
        yield Finding.of(graph, problem, " ".join(filter(None, parts)), cause.culprits, repairs)


def _cause(graph: Graph, problem: Problem, trials: list[Trial], others: list[Problem]) -> Cause:
    """What the best repair proves; failing that, what tracing suggests."""
    best = trials[0] if trials else None
    solved = [other for other in others if best and other.identity in best.solved]
    if best and best.decided and (best.effect != Effect.CHANGES or best.edit.culprits or not problem.dims):
        return Cause(best.edit.culprits, best.edit.cause, solved)
    traced = trace(graph, problem, others)
    return replace(traced, shared_with=[*traced.shared_with, *solved])


def _trials(graph: Graph, problem: Problem) -> Trials:
    key = problem, all_repairs()
    if key not in graph.derived:
        graph.derived[key] = try_repairs(graph, problem)
    return graph.derived[key]


def _offers(graph: Graph, problem: Problem) -> tuple[Repair, ...]:
    at = graph.index.label(problem.node) if problem.node else None
    return tuple(
        Repair(t.name, t.edit.variant, t.edit.title, t.effect, t.decided, problem.code, at, graph, t.result)
        for t in _trials(graph, problem).working
    )


def _elsewhere(graph: Graph, problem: Problem, same: Sequence[Problem]) -> str:
    nodes: dict[Node, None] = {p.node: None for p in same if p.node and p.node != problem.node and p.code not in CLAIMS}
    return f"The same fault shows at {names(graph, nodes)}." if nodes else ""


def _advice(trials: Trials) -> str:
    if not trials.working:
        return next(iter(trials.obstacles), "")
    best = trials.working[0]
    if not best.decided:
        return "The file does not say what was meant, so the choice of repair is yours."
    return f"Repair: `{best.name}`{', which changes the numbers' if best.effect == Effect.CHANGES else ''}."
