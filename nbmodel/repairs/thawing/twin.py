"""A walk at new input sizes, beside one at the sizes that the model was written for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any, Self

from nbmodel.graph import Change, Draft, Graph, Node, Problem, Severity, edited
from nbmodel.graph.node import copied
from nbmodel.graph.prose import mention
from nbmodel.repairs.rewiring import drop_orphans
from nbmodel.shapes import Tensor
from nbmodel.shapes.answers import Answer
from nbmodel.shapes.branches import settle_forks
from nbmodel.shapes.walk import Walk

Axis = tuple[str, int]
"""An input's name, and one of its axes."""
Size = int | str | None
"""A number, a name, or free without a name."""
Inputs = list[Any]
"""What the walk knows of each input of a node: a `Tensor`, or `None` for one that is left out."""


class TiedError(Exception):
    """A node cannot follow the new sizes. The text goes on from the node's name."""


def declared_as(graph: Graph, sizes: Mapping[Axis, Size]) -> Graph:
    """`graph` with these axes of its inputs declared anew, and no sizes to look at."""

    def change(draft: Draft) -> None:
        draft.sizes, inputs = {}, draft.scope().inputs
        places = {value.name: place for place, value in enumerate(inputs)}
        for (name, axis), size in sizes.items():
            if name in places:
                value = inputs[places[name]] = copied(inputs[places[name]])
                dims = value.type.tensor_type.shape.dim
                while axis >= len(dims):
                    dims.add()
                dims[axis].Clear()
                if size is not None:
                    setattr(dims[axis], "dim_param" if isinstance(size, str) else "dim_value", size)

    return edited(graph, [change])


def walk_at(graph: Graph, sizes: Mapping[Axis, Size]) -> Walk:
    return settle_forks(Walk(declared_as(graph, sizes)).run())[0]


class Twin(Walk):
    """A subclass says how each node is rewritten, in `follow`."""

    def __init__(self, old: Walk, sizes: Mapping[Axis, Size]) -> None:
        super().__init__(declared_as(old.graph, sizes), old.assumptions)
        self.old = old
        self.rewrites: dict[Node, Sequence[Change]] = {}
        self.ties: dict[Node, str] = {}
        self.static = {key for key, value in self.index.values.items() if value.tensor is not None}
        """The values that depend on no input."""
        self.answers = copy(self.answers)
        self.answers.ask = self._ask  # type: ignore[method-assign]

    def run(self) -> Self:
        super().run()
        return self

    def follow(self, node: Node, inputs: Inputs) -> Sequence[Change]:
        """The changes that `node` needs. What it would then read is put into `inputs`."""
        raise NotImplementedError

    def review(self, node: Node, outputs: Sequence[Tensor]) -> None:
        """Look at what `node` makes once it is rewritten."""

    def _ask(self, graph: Graph, node: Node, inputs: tuple[Tensor | None, ...]) -> Answer:
        ask, amended = self.old.answers.ask, list(inputs)
        keys = self.index.inputs[node.id]
        if not node.bodies and all(key in self.static for key in keys if key):
            self.static.update(self.index.outputs[node.id])
            return ask(graph, node, inputs)
        # Bodies are visited more than once, and the last visit holds.
        own = self.index.nodes[node.id]
        self.ties.pop(own, None)
        self.rewrites.pop(own, None)
        try:
            if changes := self.follow(node, amended):
                self.rewrites[own] = changes
            found = ask(graph, node, tuple(amended))
            if all(fault.severity != Severity.ERROR for fault in found.faults):
                self.review(node, found.outputs)
        except TiedError as error:
            self.ties[own] = f"{mention(graph, own)} {error}."
        return ask(graph, node, tuple(amended))

    def shape_before(self, node: Node, position: int | None = None) -> Any:
        """The old shape of an input of `node`, or else of its first output."""
        key = self.index.outputs[node.id][0] if position is None else self.index.input(node, position)
        return (self.old.tensors.get(key) or Tensor()).shape

    def failures(self) -> Iterator[Problem]:
        """The faults that only the new sizes bring."""
        known = {problem.identity for problem in self.old.notes.problems}
        return (p for p in self.notes.problems if p.identity not in known and p.severity == Severity.ERROR)

    def obstacle(self) -> tuple[Node, str] | None:
        """The first node that does not follow the new sizes, with a sentence on why."""
        found = {problem.at: problem.message for problem in self.failures()} | self.ties
        return min(found.items(), key=lambda item: self.index.position[item[0].id], default=None)

    def rewritten(self, graph: Graph) -> Graph:
        """`graph`, which has the same nodes, with the rewrites."""
        result = edited(graph, [change for changes in self.rewrites.values() for change in changes])
        return edited(result, [lambda draft: drop_orphans(draft, graph)])
