"""Small pieces of HTML that several panels use."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import htpy as h

T = TypeVar("T")

MAX_LISTED = 200
"""Entries that one list in a panel shows. The call behind the panel gives them all."""
_LONGEST_NAME = 40
_EFFECTS = {
    "exact": ("same numbers", "exact: the model computes the same function"),
    "restores": ("restores", "restores: the model then does what its graph implies"),
    "changes": ("changes the numbers", "changes: the model then computes something else"),
}


def prose(text: str, name: Callable[[str], h.Node] = lambda name: h.code[name]) -> list[h.Node]:
    """A message, with each name that stands in backticks set apart, and what stands in ** in bold."""
    pieces: list[h.Node] = []
    for position, part in enumerate(text.split("`")):
        if position % 2:
            pieces.append(name(part))
        else:
            pieces += [h.b[words] if stressed % 2 else words for stressed, words in enumerate(part.split("**"))]
    return pieces


def short_name(name: str) -> h.Element:
    """A name that keeps to one line. Exporters write whole module paths, whose end tells the most."""
    if len(name) <= _LONGEST_NAME:
        return h.code[name]
    return h.code(title=name)["…", name[1 - _LONGEST_NAME :]]


def hint(text: str) -> h.Element:
    """Quiet text. One that ends in an ellipsis tells of work under way, and gets a spinner."""
    return h.p(class_=["nbm-hint", {"nbm-busy": text.endswith("…")}])[prose(text)]


def tag(text: str, tone: str = "plain", title: str | None = None) -> h.Element:
    return h.span(class_=f"nbm-tag nbm-{tone}", title=title)[text]


def effect_tag(effect: str) -> h.Element:
    words, meaning = _EFFECTS[effect]
    return tag(words, effect, meaning)


def table(rows: Iterable[tuple[h.Node, h.Node]]) -> h.Element:
    """Names on the left, their values on the right."""
    return h.table(".nbm-table")[h.tbody[[h.tr[h.th[name], h.td(width="100%")[value]] for name, value in rows]]]


def listed(items: Sequence[T], show: Callable[[T], h.Node], most: int = MAX_LISTED) -> list[h.Node]:
    """The first of `items`, and how many were left out."""
    rest = hint(f"And {len(items) - most:,} more.") if len(items) > most else None
    return [*map(show, items[:most]), rest]


def choice(name: str, options: Iterable[tuple[object, str]], chosen: object = None, *, label: str) -> h.Element:
    """A drop-down list of (value, text) pairs."""
    return h.select(".nbm-grow", name=name, aria_label=label)[
        [h.option(value=str(value), selected=value == chosen)[text] for value, text in options]
    ]


def facts(values: Mapping[str, str]) -> h.Element:
    """A row of headline figures, each above its name."""
    return h.div(".nbm-facts")[[h.div[h.b[value], h.span(".nbm-hint")[name]] for name, value in values.items()]]


def abbreviated(number: float) -> str:
    """As in: 11.7 M."""
    for unit in ("", " k", " M", " G"):
        if number < 999.5:
            return f"{number:.3g}{unit}"
        number /= 1000
    return f"{number:.3g} T"


def typed_value(text: str) -> object:
    """What a user means by the text of a field: a JSON value, or else the text itself."""
    try:
        return json.loads(text)
    except ValueError:
        return text
