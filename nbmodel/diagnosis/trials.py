"""Prove repairs: try each proposed edit on a copy, diagnose the copy, and rank the edits that work."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice

from nbmodel.checks import problems
from nbmodel.checks.declarations import STALE
from nbmodel.diagnosis.habits import everywhere
from nbmodel.graph import Graph, NbmodelError, Node, Problem, Severity, Value, edited, per_graph
from nbmodel.repairs.registry import Edit, Effect, RepairRule, all_repairs
from nbmodel.shapes import infer

MAX_TRIALS = 48
"""Edits tried for one repair of one problem."""


@dataclass(frozen=True)
class Trial:
    name: str
    edit: Edit
    effect: Effect
    result: Graph
    solved: frozenset[tuple[str, str, str]]
    """The identities of the problems that it removes."""
    uncovered: int
    """Faults that show only now. An edit that uncovers more than another has made some of them."""
    outdated: int
    """Stored shapes that it contradicts, and drops: weak evidence against it."""
    decided: bool

    @property
    def order(self) -> tuple[int, ...]:
        return not self.decided, self.effect == Effect.CHANGES, self.outdated > 0, self.edit.rank, -len(self.solved)


@dataclass(frozen=True)
class Trials:
    working: list[Trial]
    """The edits that remove the problem and add no other, best first."""
    obstacles: list[str]
    """Why repairs that answer the problem do not apply to this model, in their own words."""


def try_repairs(graph: Graph, problem: Problem) -> Trials:
    # Until a malformed node is mended, no other repair can count on its inputs and attributes.
    if problem.code.endswith("-mismatch") and problem.node in _malformed(graph):
        return Trials([], [])
    obstacles: list[str] = []
    rules = [rule for rule in all_repairs() if problem.code in rule.answers]
    return Trials(_ranked([trial for rule in rules for trial in _best(graph, problem, rule, obstacles)]), obstacles)


@per_graph
def _malformed(graph: Graph) -> set[Node | Value]:
    return {node for problem in problems(graph) if problem.code == "bad-node" for node in problem.culprits}


def _ranked(trials: list[Trial]) -> list[Trial]:
    fewest = min((trial.uncovered for trial in trials if trial.decided), default=None)
    trials = [trial for trial in trials if fewest is None or trial.uncovered <= fewest]
    rivals = [trial for trial in trials if trial.edit.exclusive and trial.decided]
    rivals = [trial for trial in rivals if not trial.outdated] or rivals
    if len(rivals) > 1:
        trials = [replace(trial, decided=False) if trial.edit.exclusive else trial for trial in trials]
    return [_as_offered(trial) for trial in sorted(trials, key=lambda trial: trial.order)]


def _as_offered(trial: Trial) -> Trial:
    """An edit that the file does not call for restores nothing that is known: it is a choice."""
    return replace(trial, effect=Effect.CHANGES) if trial.effect == Effect.RESTORES and not trial.decided else trial


def _best(graph: Graph, problem: Problem, rule: RepairRule, obstacles: list[str]) -> list[Trial]:
    """For each variant, the first edit that works cleanly, or else the one that leaves the least behind."""
    best: dict[str, Trial] = {}
    with _contained(rule, obstacles):
        untried = (e for e in rule.propose(graph, problem) or () if not _is_clean(best.get(e.variant or e.title)))
        for edit in islice(untried, MAX_TRIALS):
            with _contained(rule, obstacles):
                trial, known = _widest(graph, problem, rule, edit), best.get(variant := edit.variant or edit.title)
                if trial and (not known or (trial.uncovered, trial.outdated) < (known.uncovered, known.outdated)):
                    best[variant] = trial
    return list(best.values())


def _is_clean(trial: Trial | None) -> bool:
    return trial is not None and not (trial.uncovered or trial.outdated)


@contextmanager
def _contained(rule: RepairRule, obstacles: list[str]) -> Iterator[None]:
    """A repair that fails costs its own offer, never the diagnosis. Our own error means that it does not apply."""
    try:
        yield
    except NbmodelError as error:
        obstacles.append(f"`{rule.name}` does not apply: {error}")
    except Exception as error:
        warnings.warn(f"The repair {rule.name} failed, and is not offered: {error!r}", RuntimeWarning, stacklevel=3)


def _widest(graph: Graph, problem: Problem, rule: RepairRule, edit: Edit) -> Trial | None:
    """The trial of `edit` in every place that has its habit, unless it does better here alone."""
    result = edited(graph, edit.changes)
    alone = _judge(graph, problem, rule, edit, result)
    wide = everywhere(graph, problem, rule, edit, result) if edit.habit and edit.decided else None
    together = _judge(graph, problem, rule, wide, edited(graph, wide.changes)) if wide else None
    return together if together and (alone is None or together.uncovered <= alone.uncovered) else alone


def _judge(graph: Graph, problem: Problem, rule: RepairRule, edit: Edit, result: Graph) -> Trial | None:
    """`result` is what `edit` makes of `graph`."""
    before = {old.identity for old in problems(graph)}
    result, outdated = without_outdated(graph, result)
    after = {new.identity: new for new in problems(result)}
    new = [p for identity, p in after.items() if identity not in before and p.severity != Severity.NOTE]
    if problem.identity in after or not all(_was_hidden(graph, problem, p) for p in new):
        return None
    solved = frozenset(before - after.keys())
    return Trial(rule.name, edit, Effect(edit.effect or rule.effect), result, solved, len(new), outdated, edit.decided)


def without_outdated(before: Graph, after: Graph) -> tuple[Graph, int]:
    """`after` without the stored shapes that were not known to be wrong `before`, and are now; and their number."""
    outdated = _stale(after) - _stale(before)
    if outdated:
        after = edited(after, [lambda draft: draft.forget_type(*outdated)])
    return after, len(outdated)


def _stale(graph: Graph) -> set[str]:
    return {key for problem in problems(graph) if problem.code == STALE for key in problem.details["keys"]}


def _was_hidden(graph: Graph, repaired: Problem, new: Problem) -> bool:
    """Whether the check that finds `new` lacked the facts to find it in `graph`."""
    index, shapes = graph.index, infer(graph)
    if new.node and new.node.id not in index.nodes:
        return False
    keys = [*(key for key, _ in new.dims), *(c.key for c in new.culprits if isinstance(c, Value))]
    if new.node:
        keys += index.needs(index.nodes[new.node.id])
        # A node that is malformed, or fails, is not looked at further.
        if repaired.node and repaired.node.id == new.node.id and repaired.code != new.code:
            keys += index.outputs[new.node.id]
    facts = [shapes[key] for key in keys if key in shapes]
    return any(not fact.elem_type or fact.shape is None or None in fact.shape for fact in facts)
