"""What a diagnosis gives the user."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nbmodel.graph import Graph, Node, Problem, Severity, Value
from nbmodel.graph.prose import count
from nbmodel.repairs.registry import Effect


@dataclass(frozen=True, eq=False)
class Repair:
    """An edit that has been tried on a copy, where it removed the finding and added none."""

    name: str
    variant: str
    title: str
    effect: Effect
    recommended: bool
    """Whether `Model.repair` may choose it. If not, the file leaves the choice to the user."""
    code: str = field(repr=False)
    at: str | None = field(repr=False)
    """With `code`, the finding that it answers."""
    base: Graph = field(repr=False)
    result: Graph = field(repr=False)
    prerequisites: tuple[Repair, ...] = field(default=(), repr=False)
    """The repairs that lead to `base`, for a fault that others hide. Applying this one applies them first."""

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("name", "effect", "variant", "title", "recommended")}


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """One fault, with its cause."""

    code: str
    severity: Severity
    message: str
    node: str | None
    """Where it shows."""
    culprits: tuple[str, ...]
    """The nodes and values where it starts, the root cause first."""
    node_id: str | None
    cause_ids: tuple[str, ...]
    """The ids of the culprit nodes, and of the nodes that make or hold the culprit values."""
    problem: Problem
    _repairs: Callable[[], tuple[Repair, ...]] = tuple

    @classmethod
    def of(
        cls,
        graph: Graph,
        problem: Problem,
        message: str = "",
        culprits: Sequence[Node | Value] = (),
        repairs: Callable[[], tuple[Repair, ...]] = tuple,
    ) -> Finding:
        index = graph.index
        culprits = culprits or problem.culprits or ([problem.node] if problem.node else [])
        labels = [index.label(culprit) if isinstance(culprit, Node) else culprit.name for culprit in culprits]
        causes = [node.id for culprit in culprits for node in _nodes(graph, culprit)]
        return cls(
            problem.code,
            Severity(problem.severity),
            message or problem.message,
            index.label(problem.node) if problem.node else None,
            tuple(dict.fromkeys(labels)),
            problem.node.id if problem.node else None,
            tuple(dict.fromkeys(causes)),
            problem,
            repairs,
        )

    def behind(self, earlier: tuple[Repair, ...]) -> Finding:
        """This finding, made after the repairs `earlier`, as one of the model that they were made for."""
        nodes, after = earlier[0].base.index.nodes, f"after {count(len(earlier), 'other repair')}"
        repairs = tuple(replace(r, title=f"{r.title}, {after}", prerequisites=earlier) for r in self.repairs)
        return replace(
            self,
            message=f"{self.message} Another fault hides this one, which shows {after}.",
            cause_ids=tuple(id for id in self.cause_ids if id in nodes),
            _repairs=lambda: repairs,
        )

    @property
    def repairs(self) -> tuple[Repair, ...]:
        """The repairs on offer, best first."""
        return self._repairs()

    def to_dict(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("code", "severity", "message", "node")}
        return plain | {"culprits": list(self.culprits), "repairs": [repair.to_dict() for repair in self.repairs]}

    def __repr__(self) -> str:
        return f"{self.severity} [{self.code}] {self.message.replace('**', '')}"


def _nodes(graph: Graph, culprit: Node | Value) -> list[Node]:
    if isinstance(culprit, Node):
        return [culprit]
    if culprit.producer and not culprit.producer.is_a("Constant"):
        return [culprit.producer]
    return graph.index.readers(culprit.key)
