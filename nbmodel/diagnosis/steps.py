"""Apply repairs and transforms, and record each as a step that can be taken again."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbmodel.diagnosis.finding import Repair
from nbmodel.diagnosis.findings import each_finding, treatments
from nbmodel.graph import Graph, NbmodelError, Severity, edited
from nbmodel.graph.snapshot import unknown
from nbmodel.repairs.registry import Effect, TransformRule, all_repairs, all_transforms


class NotApplicableError(NbmodelError):
    """A repair that exists finds nothing to do in this model."""


@dataclass(frozen=True)
class Step:
    """One change to a model. `model.apply(step.name, **step.options)` makes it again."""

    name: str
    title: str
    effect: Effect
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Offer:
    """A transform that would change this model."""

    name: str
    summary: str
    effect: Effect
    options: tuple[str, ...]
    """The options that it cannot do without."""


Taken = tuple[Step, Graph]


def repair_all(graph: Graph) -> Iterator[Taken]:
    """Take the best recommended repair until none is left. One that changes the numbers waits for all the others."""
    return (_taken(finding.repairs[0]) for finding in treatments(graph))


def apply(graph: Graph, repair: Repair | str, options: Mapping[str, Any]) -> Iterator[Taken]:
    """The steps of one repair or transform. A repair given by name alone is applied to each fault that it answers."""
    if isinstance(repair, Repair):
        yield from _chosen(graph, repair)
        return
    transforms = all_transforms()
    is_repair = any(rule.name == repair for rule in all_repairs())
    if not is_repair and repair not in transforms:
        raise unknown("repair", repair, {*transforms, *(rule.name for rule in all_repairs())})
    if is_repair and options.keys() <= {"code", "at", "variant"} and (found := _find(graph, repair, **options)):
        done = set()
        while found and (found.code, found.at) not in done:
            done.add((found.code, found.at))
            yield _taken(found)
            found = None if "code" in options or "at" in options else _find(found.result, repair, True, **options)
    elif repair in transforms and "code" not in options:
        yield from _transformed(graph, transforms[repair], options)
    else:
        raise NotApplicableError(f"`{repair}` mends no finding of this model. Each finding lists the repairs that do.")


def _chosen(graph: Graph, repair: Repair) -> Iterator[Taken]:
    chain = (*repair.prerequisites, repair)
    if chain[0].base is graph:
        yield from map(_taken, chain)
    else:
        step, _ = _taken(repair)
        yield from apply(graph, step.name, step.options)


def _find(
    graph: Graph, name: str, again: bool = False, /, code: str = "", at: str | None = None, variant: str = ""
) -> Repair | None:
    codes = {code for rule in all_repairs() if rule.name == name for code in rule.answers}
    found = [
        repair
        for finding in each_finding(graph)
        if finding.code in codes and code in ("", finding.code) and not (again and finding.severity == Severity.NOTE)
        for repair in finding.repairs
        if repair.name == name and variant in ("", repair.variant)
    ]
    # A step from a recipe names its finding's code, and follows the fault if a new export has renamed the node.
    there = [repair for repair in found if at in (None, repair.at)]
    return next(iter(there or (found if code and len({repair.at for repair in found}) == 1 else ())), None)


def _taken(repair: Repair) -> Taken:
    options = {"code": repair.code, "at": repair.at, "variant": repair.variant}
    return Step(repair.name, repair.title, repair.effect, {k: v for k, v in options.items() if v}), repair.result


def _transformed(graph: Graph, rule: TransformRule, options: Mapping[str, Any]) -> Iterator[Taken]:
    options = _plain(options)
    signature = inspect.signature(rule.make)
    try:
        signature.bind(graph, **options)
    except TypeError as error:
        takes = ", ".join(list(signature.parameters)[1:]) or "none"
        raise NbmodelError(f"`{rule.name}`: {error}. Its options are: {takes}.") from None
    if edit := rule.make(graph, **options):
        yield Step(rule.name, edit.title, edit.effect or rule.effect, options), edited(graph, edit.changes)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def offers(graph: Graph) -> tuple[Offer, ...]:
    found = []
    for rule in all_transforms().values():
        parameters = list(inspect.signature(rule.make).parameters.values())[1:]
        needed = tuple(p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD)
        try:
            if rule.offered and (needed or rule.make(graph)):
                found.append(Offer(rule.name, rule.summary, rule.effect, needed))
        except NbmodelError:
            continue
    return tuple(found)
