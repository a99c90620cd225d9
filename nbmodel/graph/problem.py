"""The plain report of a fault, which any layer may make."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from nbmodel.graph.index import Value
from nbmodel.graph.node import Node


class Severity(StrEnum):
    ERROR = "error"
    """The model cannot load or run, or computes the wrong thing."""
    WARNING = "warning"
    """It runs, but breaks the spec, so another runtime may refuse it."""
    NOTE = "note"
    """An offer."""


@dataclass(frozen=True, eq=False)
class Problem:
    code: str
    message: str
    """What is wrong and where, with the numbers. Names stand in backticks."""
    node: Node | None = None
    """Where it shows."""
    culprits: tuple[Node | Value, ...] = ()
    """Where it starts, if the reporter knows; the root cause first."""
    severity: Severity = Severity.ERROR
    dims: tuple[tuple[str, int], ...] = ()
    """The dimensions in conflict, each a value's key and an axis."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Facts for the repairs that answer this code."""
    subject: str = ""
    """Tells apart problems of one code at one node, or at none."""

    @property
    def at(self) -> Node:
        """`node`, for the codes that always have one."""
        assert self.node is not None
        return self.node

    @property
    def identity(self) -> tuple[str, str, str]:
        """Equal for the same fault in two snapshots."""
        return self.code, self.node.id if self.node else "", self.subject
