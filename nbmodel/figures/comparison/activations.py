"""One tensor from inside a model, alone or before and after a change."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nbmodel.figures import theme
from nbmodel.figures.comparison.pictures import HEAT, finite_range, usual_range
from nbmodel.runtime.views import planes

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

CHANNELS = 6
MAX_CELLS = 128 * 128
"""Of a larger map, every second or third... cell is drawn."""
MAX_POINTS = 2048
BINS = 80
DIFFERENCE = "Difference"
_HUGE = 1e38
"""Larger values are drawn as this, so that a difference still fits the single precision that is sent."""
_COLOURS = (theme.GREY, theme.ACCENT)


def feature_maps(tensors: Mapping[str, np.ndarray]) -> Figure:
    """A row of maps for each of one or two tensors, by title, and a row for their difference if the shapes agree.

    The channels that differ most are shown, or else those that vary most. A tensor without maps is drawn as a line.
    """
    found = {title: planes(_one_item(tensor)) for title, tensor in tensors.items()}
    rows = {title: _floats(maps) for title, maps in found.items() if maps is not None}
    if len(rows) < len(tensors):
        return _lines(_with_difference({title: _floats(tensor) for title, tensor in tensors.items()}))
    rows = _with_difference(rows)
    differs = DIFFERENCE in rows and bool(rows[DIFFERENCE].any())
    judged = rows[DIFFERENCE] if differs else next(iter(rows.values()))
    interest = np.nan_to_num(np.abs(judged).mean((1, 2)) if differs else judged.std((1, 2)), nan=np.inf)
    channels = np.argsort(-interest[: min(map(len, rows.values()))], kind="stable")[:CHANNELS]
    which = f"The {len(channels)} of {len(judged)} channels that {'differ' if differs else 'vary'} most."
    is_part = any(tensor.size > rows[title].size for title, tensor in tensors.items())
    notes = (
        which * (len(judged) > CHANNELS),
        "The first item of the batch, or the first round of the loop." * is_part,
    )
    return _grid({title: maps[channels] for title, maps in rows.items()}, channels, " ".join(filter(None, notes)))


def _one_item(tensor: np.ndarray) -> np.ndarray:
    """Inside a Loop, the iterations add an axis in front; so does depth in a volume."""
    return tensor[(0,) * (tensor.ndim - 4)] if tensor.size else tensor


def _floats(tensor: np.ndarray) -> np.ndarray:
    """Whatever is not finite becomes NaN, which is drawn as a gap."""
    values = tensor.astype(np.float64)
    return np.where(np.isfinite(values), values.clip(-_HUGE, _HUGE), np.nan)


def _with_difference(rows: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    first, *others = rows.values()
    return rows | {DIFFERENCE: others[0] - first} if others and others[0].shape == first.shape else rows


def _grid(rows: Mapping[str, np.ndarray], channels: np.ndarray, title: str) -> Figure:
    """Tensors side by side if there is one channel, and else one above the other."""
    across = len(channels) == 1
    height, width = (1, len(rows)) if across else (len(rows), len(channels))
    traces: list[dict[str, Any]] = []
    axes = {}
    for row, (name, maps) in enumerate(rows.items()):
        for column, (channel, plane) in enumerate(zip(channels, maps, strict=True)):
            number = len(traces) + 1 if traces else ""
            traces.append(_heatmap(plane, number, "coloraxis2" if name == DIFFERENCE else "coloraxis"))
            above = name if across else f"channel {channel}" if row == 0 else ""
            beside = "" if across or column else name
            anchor = f"x{number}" if max(plane.shape) <= 3 * min(plane.shape) else None
            axes[f"xaxis{number}"] = _bare_axis(above) | {"side": "top"}
            axes[f"yaxis{number}"] = _bare_axis(beside) | {"autorange": "reversed", "scaleanchor": anchor}
    return theme.figure(
        traces,
        grid={"rows": height, "columns": width, "pattern": "independent", "xgap": 0.06, "ygap": 0.06},
        title={"text": title, "y": 1, "yanchor": "top", "pad": {"t": 6}},
        height=290 if across else 60 + 130 * height,
        margin={"l": 36, "t": 52 if title else 40, "b": 8},
        **_colour_axes(rows),
        **axes,
    )


def _colour_axes(rows: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """One scale for the tensors, and below it one for their difference."""
    bar = {"thickness": 8, "outlinewidth": 0, "exponentformat": "e"}
    low, high = usual_range(*(maps for name, maps in rows.items() if name != DIFFERENCE))
    upper = bar | {"y": 1, "yanchor": "top", "len": 0.62 if DIFFERENCE in rows else 1}
    axes = {"coloraxis": {"colorscale": HEAT, "cmin": low, "cmax": high, "colorbar": upper}}
    if DIFFERENCE in rows:
        reach = max(map(abs, usual_range(rows[DIFFERENCE]))) or 1
        lower = bar | {"y": 0, "yanchor": "bottom", "len": 0.36}
        axes["coloraxis2"] = {"colorscale": theme.DIVERGING, "cmin": -reach, "cmax": reach, "colorbar": lower}
    return axes


def _bare_axis(title: str) -> dict[str, Any]:
    label = {"text": theme.escape(title), "font": {"size": 12}, "standoff": 4}
    hidden = dict.fromkeys(("showticklabels", "showgrid", "zeroline"), False)
    return {"title": label, "ticks": "", "constrain": "domain", **hidden}


def _heatmap(plane: np.ndarray, number: int | str, colours: str) -> dict[str, Any]:
    step = math.ceil(math.sqrt(plane.size / MAX_CELLS))
    return {
        "type": "heatmap",
        "z": plane[::step, ::step].astype(np.float32),
        "dx": step,
        "dy": step,
        "xaxis": f"x{number}",
        "yaxis": f"y{number}",
        "coloraxis": colours,
        "hovertemplate": "row %{y}, column %{x}: %{z:.4g}<extra></extra>",
    }


def _lines(rows: Mapping[str, np.ndarray]) -> Figure:
    colours = dict(zip(rows, (*_colours(min(2, len(rows))), theme.RED), strict=False))
    size = max(values.size for values in rows.values())
    traces = [
        {
            "type": "scatter",
            "name": theme.escape(name),
            "y": values.ravel()[:MAX_POINTS],
            "mode": "lines" if size > 64 else "lines+markers",
            "line": {"width": 1.2, "color": colours[name]},
        }
        for name, values in rows.items()
    ]
    title = f"The first {MAX_POINTS:,} of {size:,} values" if size > MAX_POINTS else "The values, in order"
    return theme.figure(traces, title=title, height=240, xaxis={"showgrid": False}, hovermode="x")


def _colours(count: int) -> tuple[str, ...]:
    return _COLOURS[-count:]


def histograms(tensors: Mapping[str, np.ndarray]) -> Figure:
    """How the finite values of one or two tensors are spread, over the same bins."""
    arrays = [_floats(tensor).ravel() for tensor in tensors.values()]
    low, high = finite_range(*arrays)
    margin = 0 if high > low else max(abs(low), 1) / 2
    edges = np.linspace(low - margin, high + margin, BINS + 1)
    traces = [
        {
            "type": "bar",
            "name": theme.escape(title),
            "x": (edges[1:] + edges[:-1]) / 2,
            "y": np.histogram(values[np.isfinite(values)], edges)[0],
            "marker": {"color": colour, "opacity": 0.65, "line": {"width": 0}},
            "hovertemplate": "%{y:,} near %{x:.3g}",
        }
        for title, values, colour in zip(tensors, arrays, _colours(len(arrays)), strict=True)
    ]
    counts = {"title": "Count", "type": "log", "dtick": 1}
    return theme.figure(traces, title="Histogram", height=190, barmode="overlay", bargap=0, yaxis=counts)
