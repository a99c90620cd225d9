"""What a repair is, and the repairs that exist: each function in this package, or in a notebook, that is marked."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

from nbmodel.checks.registry import import_modules
from nbmodel.graph import Change, Graph, Node, Problem, Value


class Effect(StrEnum):
    EXACT = "exact"
    """The model computes the same function."""
    RESTORES = "restores"
    """It did not run, or ran wrong, and now does what the graph implies."""
    CHANGES = "changes"
    """It gives other numbers, by choice."""


@dataclass(frozen=True)
class Edit:
    """One way to change a model."""

    title: str
    """What it does, as a button would say it."""
    changes: Sequence[Change]
    culprits: Sequence[Node | Value] = ()
    """What it sets right, the root cause first."""
    cause: str = ""
    """Sentences for the finding, should this edit prove to be the best: where the fault starts, and why."""
    effect: Effect | None = None
    """If not that of the repair."""
    variant: str = ""
    """Names this kind of edit among those of one repair. Only the best of a variant is offered."""
    rank: int = 0
    """Among edits of one effect, the lowest is best."""
    decided: bool = True
    """False where the file leaves the choice open: the edit is offered, and `repair()` does not apply it."""
    exclusive: bool = False
    """Whether the edit counts as decided only while no other exclusive edit works as well."""
    habit: str = ""
    """Edits of one repair with the same habit mend one mistake in several places, and are offered as one."""


Proposer = Callable[[Graph, Problem], Iterable[Edit]]
Transform = Callable[..., Edit | None]
F = TypeVar("F", bound=Callable[..., object])


@dataclass(frozen=True)
class RepairRule:
    name: str
    answers: frozenset[str]
    effect: Effect
    propose: Proposer


@dataclass(frozen=True)
class TransformRule:
    name: str
    effect: Effect
    make: Transform
    offered: bool

    @property
    def summary(self) -> str:
        return (self.make.__doc__ or self.name).strip().splitlines()[0]


_repairs: dict[tuple[str, str], RepairRule] = {}
_transforms: dict[str, TransformRule] = {}


def repair(name: str, *, answers: Iterable[str], effect: Effect | str = Effect.RESTORES) -> Callable[[F], F]:
    """Register `function(graph, problem)`, which yields edits, likeliest first, for problems of the codes `answers`.

    Each edit is tried on a copy, and offered only if it removes the problem and adds none.
    """
    codes = frozenset([answers] if isinstance(answers, str) else answers)

    def register(function: F) -> F:
        _repairs[name, function.__qualname__] = RepairRule(name, codes, Effect(effect), function)  # type: ignore[arg-type]
        return function

    return register


def transform(name: str, *, effect: Effect | str, offered: bool = True) -> Callable[[F], F]:
    """Register `function(graph, **options)`: an edit that needs no fault, or `None` if there is nothing to do.

    Options are JSON values, so that a recipe can hold them. The docstring's first line is shown to users; one that is
    not `offered` is left out of the workbench's list.
    """

    def register(function: F) -> F:
        _transforms[name] = TransformRule(name, Effect(effect), function, offered)  # type: ignore[arg-type]
        return function

    return register


def all_repairs() -> tuple[RepairRule, ...]:
    import_modules("nbmodel.repairs")
    return tuple(_repairs.values())


def all_transforms() -> dict[str, TransformRule]:
    import_modules("nbmodel.repairs")
    return dict(_transforms)
