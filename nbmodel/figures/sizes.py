"""Which input sizes work, as one number line for each free dimension."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nbmodel.figures import theme
from nbmodel.shapes.patterns import runs
from nbmodel.shapes.sizes import AxisRule, WorkingSizes

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

MAX_ROWS = 8
_STRETCHES = 3
"""How many stretches of working sizes are shown on each side of the current size."""
_ROW_HEIGHT = 84


def sizes_figure(working: WorkingSizes) -> Figure:
    """Working sizes in green, and the current size as a diamond, red if it does not work."""
    limited = [rule for rule in working.rules if not rule.works[1:].all()]
    rules = sorted(limited or working.rules, key=lambda rule: rule.is_met)[:MAX_ROWS]
    if not rules:
        hidden = {"visible": False}
        note = _caption(repr(working).replace("**", ""), 0.5)
        return theme.figure(height=_ROW_HEIGHT, xaxis=hidden, yaxis=hidden, annotations=[note])
    traces: list[dict[str, Any]] = []
    layout: dict[str, Any] = {"annotations": []}
    for row, rule in enumerate(rules):
        suffix, top, share = str(row + 1) if row else "", 1 - row / len(rules), 1 / len(rules)
        spans, view = _in_view(rule)
        traces += [{**trace, "xaxis": f"x{suffix}", "yaxis": f"y{suffix}"} for trace in _traces(rule, spans)]
        layout[f"xaxis{suffix}"] = {
            "anchor": f"y{suffix}",
            "range": view,
            "showgrid": False,
            "zeroline": False,
            "tickformat": "d",
            **(_ticks(spans, view[1]) if len(spans) > 1 else {}),
        }
        domain = [top - 0.68 * share, top - 0.34 * share]
        layout[f"yaxis{suffix}"] = {"domain": domain, "visible": False, "range": [-1, 1], "fixedrange": True}
        layout["annotations"].append(_caption(str(rule), top))
    margin = {"l": 16, "r": 16, "t": 28, "b": 8}
    return theme.figure(traces, height=_ROW_HEIGHT * len(rules) + 36, showlegend=False, margin=margin, **layout)


def _ticks(spans: list[tuple[int, int]], end: float) -> dict[str, Any]:
    """One label under each stretch."""
    labels = [str(first) if first == last else f"{first}–{last if last < end else ''}" for first, last in spans]
    return {"tickvals": [(first + min(last, end)) / 2 for first, last in spans], "ticktext": labels}


def _caption(text: str, top: float) -> dict[str, Any]:
    place = {"xref": "paper", "yref": "paper", "x": 0, "y": top, "xanchor": "left", "yanchor": "top"}
    return {"text": theme.escape(text), "showarrow": False, **place}


def _in_view(rule: AxisRule) -> tuple[list[tuple[int, int]], tuple[float, float]]:
    """The stretches of working sizes around the current one, and the range that shows them."""
    spans = runs(np.flatnonzero(rule.works))
    at = sum(last < (rule.current or 0) for _, last in spans)
    spans = spans[max(at - _STRETCHES, 0) : max(at, _STRETCHES) + _STRETCHES]
    ends = [size for span in spans for size in span if size < len(rule.works) - 1] + [rule.current or 1]
    low, high = min(ends), max(ends)
    if spans and spans[-1][1] == len(rule.works) - 1:
        high = max(2 * high, 16)
    room = max((high - low) / 16, 2)
    return spans, (max(low - room, 0), high + room)


def _traces(rule: AxisRule, spans: list[tuple[int, int]]) -> list[dict[str, Any]]:
    firsts, lasts = np.array(spans).reshape(-1, 2).T
    bars = {
        "type": "bar",
        "orientation": "h",
        "base": firsts - 0.5,
        "x": lasts - firsts + 1,
        "y": np.zeros(len(spans)),
        "width": 1.4,
        "marker": {"color": theme.GREEN, "line": {"color": theme.GREEN, "width": 2}},
        "hovertext": [_span_text(first, last, len(rule.works) - 1) for first, last in spans],
        "hoverinfo": "text",
    }
    if rule.current is None:
        return [bars]
    now = {
        "type": "scatter",
        "mode": "markers",
        "x": [rule.current],
        "y": [0],
        "marker": {"symbol": "diamond", "size": 14, "color": theme.ACCENT if rule.is_met else theme.RED},
        "hovertext": f"now {rule.current}: {'works' if rule.is_met else 'fails'}",
        "hoverinfo": "text",
    }
    return [bars, now]


def _span_text(first: int, last: int, end: int) -> str:
    return f"{first} works" if first == last else f"{first} and up work" if last == end else f"{first} to {last} work"
