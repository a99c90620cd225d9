"""Choices for a value that nothing makes, or that is made too late. The file does not say which was meant."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import partial

from nbmodel.graph import MAIN, Draft, Graph, Problem, Value
from nbmodel.graph.prose import mention
from nbmodel.repairs.registry import Edit, Effect, repair
from nbmodel.repairs.rewiring import is_used
from nbmodel.shapes.declare import declaration

_CHOICES = 3


def _loose_ends(graph: Graph, missing: Value) -> list[Value]:
    """The values that nothing reads, most alike in name first: what a deleted or renamed maker leaves behind."""
    values = graph.index.values.values()
    loose = [
        v for v in values if v.scope == missing.scope and v.kind in ("node", "input") and not is_used(graph, v.key)
    ]
    return sorted(loose, key=lambda value: -SequenceMatcher(None, value.name, missing.name).quick_ratio())[:_CHOICES]


@repair("reconnect-input", answers={"dangling-input"}, effect=Effect.CHANGES)
def loose_input(graph: Graph, problem: Problem) -> Iterator[Edit]:
    missing = next(culprit for culprit in problem.culprits if isinstance(culprit, Value))
    for value in _loose_ends(graph, missing):
        change = partial(Draft.redirect, key=missing.key, name=value.name)
        yield Edit(f"Read `{value.name}`, which nothing else reads", [change], decided=False)


@repair("reconnect-input", answers={"cycle"}, effect=Effect.CHANGES)
def earlier_input(graph: Graph, problem: Problem) -> Iterator[Edit]:
    index, node = graph.index, problem.at
    if problem.details["key"] not in index.inputs[node.id]:
        return
    position = index.inputs[node.id].index(problem.details["key"])
    nodes = index.scopes[index.scope_of[node.id]].nodes
    earlier = [name for other in reversed(nodes[: nodes.index(node)]) for name in other.outputs[:1] if other.inputs]
    for name in [name for name in earlier if name not in node.inputs][: 2 * _CHOICES]:
        change = partial(Draft.set_input, node=node, position=position, name=name)
        yield Edit(f"Let {mention(graph, node)} read `{name}`", [change], decided=False)


@repair("replace-output", answers={"missing-output"}, effect=Effect.CHANGES)
def loose_output(graph: Graph, problem: Problem) -> Iterator[Edit]:
    missing = next(culprit for culprit in problem.culprits if isinstance(culprit, Value))
    if missing.key not in graph.index.results[MAIN]:
        return
    position = graph.index.results[MAIN].index(missing.key)

    def change(draft: Draft, keys: list[str]) -> None:
        draft.scope().outputs[position : position + 1] = [declaration(graph, key) for key in keys]

    for value in _loose_ends(graph, missing):
        title = f"Return `{value.name}`, which nothing reads, in its place"
        yield Edit(title, [partial(change, keys=[value.key])], decided=False)
    if len(graph.main.outputs) > 1:
        yield Edit(f"Drop the output `{missing.name}`", [partial(change, keys=[])], decided=False)
