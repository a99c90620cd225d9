"""A report's error along the depth, over the graph and over time."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from nbmodel.figures import theme
from nbmodel.figures.comparison import wording
from nbmodel.runtime.report import Layer, Report

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

NEGLIGIBLE = 1e-9
"""A smaller relative error is drawn as none."""
_DOT = {"color": theme.ACCENT, "size": 4}
_CROSS = {"color": theme.RED, "symbol": "x", "size": 7}
_DOTTED = {"color": theme.AMBER, "dash": "dot", "width": 1.5}
_LEGEND = {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"}


def error_along_depth(report: Report) -> Figure:
    """The relative error of each paired tensor, and the part that its own node adds.

    A point's `customdata` is its place in `report.layers`.
    """
    layers = report.layers
    total = np.array([layer.relative for layer in layers], float)
    added = np.array([layer.added if layer.diverges else None for layer in layers], float)
    axis, floor, ceiling = _log_axis(np.concatenate([total, added]))
    about = np.array([_about(layer) for layer in layers], object)

    def points(name: str, shown: np.ndarray, heights: np.ndarray, **look: Any) -> dict[str, Any]:
        where = np.flatnonzero(shown)
        data = {"x": where + 1, "y": heights[where].clip(floor, ceiling), "customdata": where, "text": about[where]}
        return {"type": "scatter", "name": name, "mode": "markers", "hoverinfo": "text", **data, **look}

    measured = np.isfinite(total)
    agrees = total < NEGLIGIBLE
    traces = [
        points("error so far", measured & ~agrees, total, mode="lines+markers", marker=_DOT, line={"width": 1.5}),
        points("added by this node", np.isfinite(added), added, marker={"color": theme.AMBER, "size": 8}),
        points("agrees", agrees, np.zeros(len(total)), marker=_DOT | {"color": theme.GREY}),
        points("other shape, or NaN", ~measured, np.full(len(total), np.inf), marker=_CROSS),
    ]
    first = [
        place for place, layer in enumerate(layers, 1) if report.complete and layer.name == report.first_divergence
    ]
    return theme.figure(
        [trace for trace in traces if len(trace["x"])],
        height=270,
        xaxis=_count_axis("Paired tensors, in running order", len(layers)),
        yaxis=axis,
        shapes=[{"type": "line", "x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper", "line": _DOTTED} for x in first],
        showlegend=True,
        legend=_LEGEND,
    )


def _count_axis(title: str, count: int) -> dict[str, Any]:
    return {"title": title, "showgrid": False, "zeroline": False, "dtick": 1 if count < 20 else None}


def _about(layer: Layer) -> str:
    errors = f"so far {wording.percent(layer.relative)}, added {wording.percent(layer.added)}"
    return "<br>".join(map(theme.escape, (f"{layer.op} {layer.node}", wording.shapes(layer), errors)))


def _log_axis(errors: np.ndarray) -> tuple[dict[str, Any], float, float]:
    """A logarithmic axis, and the heights below and above it at which zero and infinity are drawn."""
    powers = np.log10(errors[np.isfinite(errors) & (errors >= NEGLIGIBLE)])
    low, high = (math.floor(powers.min()), math.ceil(powers.max())) if powers.size else (-2, 0)
    step = (high - low) // 6 + 1
    ticks = {10.0**power: wording.percent(10.0**power) for power in range(high, low - 1, -step)}
    floor, ceiling = 10.0 ** (low - 0.6 * step), 10.0 ** (high + 0.6 * step)
    ends = {floor: ("0", errors < NEGLIGIBLE), ceiling: ("∞", np.isinf(errors))}
    ticks |= {height: text for height, (text, reached) in ends.items() if reached.any()}
    axis = {"title": "Relative error", "type": "log", "tickvals": [*ticks], "ticktext": [*ticks.values()]}
    return axis, floor, ceiling


def error_by_node(report: Report, side: int = 1) -> dict[str, float]:
    """The largest relative error among each node's outputs, by its id in A (side 0) or in B.

    An output of another shape, or with a NaN, counts as much as the worst that could be measured, and at least 1.
    """
    worst = max([1.0, *(layer.relative for layer in report.layers if math.isfinite(layer.relative))])
    ascending = sorted(report.layers, key=lambda layer: layer.relative)
    return {layer.node_ids[side]: min(layer.relative, worst) for layer in ascending}


def drift(report: Report) -> Figure:
    """Each output's relative error, sample by sample. For a recurrent model, that is how it drifts over the frames."""
    names = np.array([theme.escape(score.name) for score in report.scores], object)
    traces = [
        {
            "type": "scatter",
            "name": theme.escape(output),
            "x": np.arange(1, len(names) + 1),
            "y": np.array([score.metrics.get(output, {}).get("relative") for score in report.scores], float),
            "text": names,
            "mode": "lines+markers" if report.recurrent else "markers",
            "marker": {"size": 5},
            "hovertemplate": "%{text}: %{y:.3g}",
        }
        for output in report.outputs
    ]
    return theme.figure(
        traces,
        title="Drift over time" if report.recurrent else "Error of every sample",
        height=230,
        xaxis=_count_axis("Frame" if report.recurrent else "Sample", len(names)),
        yaxis={"title": "Relative error", "rangemode": "tozero", "exponentformat": "e"},
        legend=_LEGEND,
    )


def shows_drift(report: Report) -> bool:
    """Whether `drift` tells more than the examples do."""
    return bool(report.outputs) and (bool(report.recurrent) or len(report.scores) > len(report.examples))
