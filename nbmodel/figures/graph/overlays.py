"""What the colours of a picture stand for."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from threading import Event
from typing import TYPE_CHECKING, Any, Protocol

from nbmodel.figures import theme
from nbmodel.figures.graph import families
from nbmodel.figures.graph.items import Item
from nbmodel.figures.graph.style import FAINT, Style
from nbmodel.graph import Graph
from nbmodel.graph.snapshot import unknown

if TYPE_CHECKING:
    from nbmodel.shapes import Shapes

NAMES = ("operator", "type", "parameters", "multiply-adds", "memory", "time", "stage")
_LEVELS = tuple(Style("#7a52e0", tint) for tint in (0.06, 0.14, 0.23, 0.33, 0.45))


@dataclass(frozen=True)
class Coloring:
    """An item that has no style here keeps that of its kind."""

    styles: Mapping[Item, Style]
    legend: Mapping[str, Style]
    title: str = ""
    notes: Mapping[Item, str] = field(default_factory=dict)


class Overlay(Protocol):
    def __call__(self, items: list[Item], /) -> Coloring:
        """Colour the visible nodes and folded blocks."""


def by_operator(items: list[Item]) -> Coloring:
    found = {item: families.family(item.node.op) for item in items if item.node and not item.children}
    styles = {name: Style(color) for name, color in families.COLORS.items()}
    used = set(found.values())
    return Coloring({item: styles[name] for item, name in found.items()}, {n: styles[n] for n in styles if n in used})


def by_type(shapes: Shapes) -> Overlay:
    """A block takes the commonest type in it."""

    def paint(items: list[Item]) -> Coloring:
        found = {}
        for item in items:
            types = Counter(shapes[inner.value].dtype for inner in item.walk() if inner.value in shapes)
            found[item] = next((dtype for dtype, _ in types.most_common() if dtype), "unknown")
        known = sorted(set(found.values()) - {"unknown"}, key=lambda dtype: (dtype != "float32", dtype))
        legend = {dtype: Style(theme.SERIES[at % len(theme.SERIES)], 0.22) for at, dtype in enumerate(known)}
        legend |= {"unknown": FAINT} if "unknown" in found.values() else {}
        return Coloring({item: legend[dtype] for item, dtype in found.items()}, legend, "Type", found)

    return paint


@dataclass(frozen=True)
class Numbers:
    """An overlay of a number for each node. None is a number that is not known."""

    title: str
    numbers: Mapping[str, float | None]
    combine: Callable[[list[float]], float] = max
    """How the numbers in a block make one."""
    text: Callable[[float], str] = "{:.3g}".format
    is_inclusive: bool = False
    """Whether the number of a node that runs a body or a function stands for all that is inside."""
    is_ordinal: bool = False

    def __call__(self, items: list[Item]) -> Coloring:
        totals, notes = {}, {}
        for item in items:
            numbers = [self.numbers[id] for id in self._nodes(item) if id in self.numbers]
            known = [number for number in numbers if number is not None]
            is_partial = len(known) < len(numbers)
            total = math.nan if any(map(math.isnan, known)) else self.combine(known) if known else 0
            if total or (known and self.is_ordinal):
                totals[item], notes[item] = total, "≥" * is_partial + self.text(total)
            elif is_partial:
                notes[item] = "?"
        bounds = self._bounds([total for total in totals.values() if math.isfinite(total)])
        # Counted from the top, so that NaN comes out highest.
        level = {item: len(bounds) - 1 - sum(total < b for b in bounds[1:]) for item, total in totals.items()}
        styles = {item: _LEVELS[level[item]] if item in level else FAINT for item in items}
        legend = {f"≥{self.text(bound)}": style for bound, style in zip(bounds, _LEVELS, strict=False)}
        if "?" in notes.values():
            legend["? not known"] = FAINT
        return Coloring(styles, legend, self.title, notes)

    def _nodes(self, item: Item) -> Iterator[str]:
        if item.node and item.kind not in ("end", "body"):
            yield item.node.id
        if not self.is_ordinal:
            yield from (node.id for node in item.tucked)
        is_counted = item.node and self.is_inclusive and self.numbers.get(item.node.id) is not None
        if not is_counted:
            for child in item.children:
                yield from self._nodes(child)

    def _bounds(self, totals: list[float]) -> list[float]:
        """Where each level starts: at equal ratios if the numbers span much, else at equal steps."""
        if not totals:
            return []
        low, high = min(totals), max(totals)
        shares = [level / len(_LEVELS) for level in range(len(_LEVELS))]
        if low > 0 and high > 30 * low and not self.is_ordinal:
            floor = max(low, high / 1e5)
            return [low, *(floor * (high / floor) ** share for share in shares[1:])]
        bounds = (low + (high - low) * share for share in shares)
        return list(dict.fromkeys(map(math.ceil, bounds) if self.is_ordinal else bounds))


def overlay_named(name: str, graph: Graph, inputs: Any = None, stop: Event | None = None) -> Overlay:
    """One of `NAMES`. This may take a while: "time" runs the model."""
    from nbmodel.shapes import infer

    match name:
        case "operator":
            return by_operator
        case "type":
            return by_type(infer(graph))
        case "parameters":
            return _cost("Parameters", graph, "parameters", "")
        case "multiply-adds":
            return _cost("Multiply-adds", graph, "multiply_adds", "")
        case "memory":
            return _cost("Activation memory", graph, "activation_bytes", "B")
        case "time":
            from nbmodel import runtime

            seconds = runtime.profile(graph, inputs, stop=stop)
            return Numbers("Measured time", seconds, sum, partial(_metric, unit="s"), True)
        case "stage":
            from nbmodel.graph.scopes import scopes_of

            stages = {node.id: node.stage for node in scopes_of(graph).nodes}
            return Numbers("Earliest stage", stages, min, "{:.0f}".format, is_inclusive=True, is_ordinal=True)
    raise unknown("overlay", name, NAMES)


def _cost(title: str, graph: Graph, figure: str, unit: str) -> Numbers:
    from nbmodel.shapes.costs import costs

    numbers = {id: getattr(cost, figure) for id, cost in costs(graph).items()}
    return Numbers(title, numbers, sum, partial(_metric, unit=unit), is_inclusive=figure == "multiply_adds")


def _metric(number: float, unit: str) -> str:
    """As in 9.41k, or 120 µs."""
    power = min(max(math.floor(math.log10(float(f"{number:.3g}")) / 3), -2), 5) if number > 0 else 0
    prefix = ("µ", "m", "", "k", "M", "G", "T", "P")[power + 2]
    return f"{number / 1000**power:.3g}{' ' if unit else ''}{prefix}{unit}"
