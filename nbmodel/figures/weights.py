"""What a weight holds: statistics, a histogram, and its filters as pictures."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nbmodel.figures import theme

if TYPE_CHECKING:
    from collections.abc import Iterator

    from plotly.graph_objects import Figure

BINS = 61
MAX_FILTERS = 64
MAX_SIDE = 96
"""Of a matrix, or of one filter, only this many rows and columns are drawn."""
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Statistics:
    """`low`, `high`, `mean` and `deviation` are those of the finite values, and NaN if there are none."""

    size: int
    zeros: int
    not_finite: int
    low: float
    high: float
    mean: float
    deviation: float


def is_numeric(weight: np.ndarray) -> bool:
    return weight.size > 0 and weight.dtype.kind not in "OSUc"


def _finite_chunks(weight: np.ndarray) -> Iterator[np.ndarray]:
    """In float64, but a piece at a time, so that a large weight is not held several times over."""
    flat = weight.reshape(-1)
    for start in range(0, flat.size, _CHUNK):
        chunk = flat[start : start + _CHUNK].astype(np.float64)
        if (chunk := chunk[np.isfinite(chunk)]).size:
            yield chunk


def statistics(weight: np.ndarray) -> Statistics:
    parts = [(c.size, np.count_nonzero(c), c.min(), c.max(), c.mean(), c.var()) for c in _finite_chunks(weight)]
    if not parts:
        return Statistics(weight.size, 0, weight.size, math.nan, math.nan, math.nan, math.nan)
    sizes, nonzero, lows, highs, means, variances = np.array(parts).T
    mean = np.average(means, weights=sizes)
    deviation = math.sqrt(np.average(variances + (means - mean) ** 2, weights=sizes))
    finite = int(sizes.sum())
    return Statistics(
        weight.size, finite - int(nonzero.sum()), weight.size - finite, lows.min(), highs.max(), mean, deviation
    )


def histogram(weight: np.ndarray, known: Statistics | None = None) -> Figure:
    """How the finite values are spread. Whole numbers get bins of whole widths, so that none holds an extra one."""
    known = known or statistics(weight)
    low, high = np.nan_to_num([known.low, known.high])
    if weight.dtype.kind in "iub":
        width = math.ceil((high - low + 1) / BINS)
        edges = low - 0.5 + width * np.arange(math.ceil((high - low + 1) / width) + 1.0)
    else:
        margin = 0 if high > low else max(abs(low), 1) / 2
        edges = np.linspace(low - margin, high + margin, BINS + 1)
    counts = sum((np.histogram(chunk, edges)[0] for chunk in _finite_chunks(weight)), np.zeros(len(edges) - 1, int))
    bars = {
        "type": "bar",
        "x": (edges[1:] + edges[:-1]) / 2,
        "y": counts,
        "hovertemplate": "%{y:,} near %{x:.3g}<extra></extra>",
    }
    return theme.figure([bars], title="Histogram", height=170, bargap=0, margin={"t": 30, "b": 24})


def filters(weight: np.ndarray) -> Figure | None:
    """The first filters of a convolution side by side, or the corner of a matrix. None below two dimensions."""
    if weight.ndim < 2:
        return None
    if weight.ndim == 4 and weight.shape[2] * weight.shape[3] > 1:
        in_colour = weight.shape[1] == 3
        tiles = _finite(weight[:MAX_FILTERS, : 3 if in_colour else 1, :MAX_SIDE, :MAX_SIDE])
        channels = "channels as red, green, blue" if in_colour else "first input channel"
        title = f"{len(tiles)} of {len(weight)} filters, {channels}"
        trace = _colour_picture(tiles) if in_colour else _heatmap(_mosaic(tiles, np.nan)[..., 0])
    else:
        matrix = weight.reshape(len(weight), -1)
        corner = _finite(matrix[:MAX_SIDE, :MAX_SIDE])
        title = f"{len(corner)} of {len(matrix)} rows, {corner.shape[1]} of {matrix.shape[1]} columns"
        trace = _heatmap(corner)
    rows = {"visible": False, "autorange": "reversed", "scaleanchor": "x"}
    margin = {"l": 14, "r": 14, "t": 30, "b": 10}
    return theme.figure([trace], title=title, height=260, xaxis={"visible": False}, yaxis=rows, margin=margin)


def _finite(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float64)
    return np.where(np.isfinite(values), values, np.nan)


def _mosaic(tiles: np.ndarray, gap: float) -> np.ndarray:
    """Tiles (n, channels, height, width) as one square picture (height, width, channels), with gaps between them."""
    columns = math.ceil(math.sqrt(len(tiles)))
    padded = np.pad(tiles, [(0, -len(tiles) % columns), (0, 0), (0, 1), (0, 1)], constant_values=gap)
    _, channels, height, width = padded.shape
    grid = padded.reshape(-1, columns, channels, height, width).transpose(0, 3, 1, 4, 2)
    return grid.reshape(-1, columns * width, channels)[:-1, :-1]


def _colour_picture(tiles: np.ndarray) -> dict[str, object]:
    tiles = np.nan_to_num(tiles)
    peaks = np.abs(tiles).max(axis=(1, 2, 3), keepdims=True)
    pixels = _mosaic(127.5 + 127.5 * tiles / np.where(peaks > 0, peaks, 1), 255)
    return {"type": "image", "z": pixels.round().astype(np.uint8).tolist(), "hoverinfo": "skip"}


def _heatmap(values: np.ndarray) -> dict[str, object]:
    return {
        "type": "heatmap",
        "z": values,
        "zmid": 0,
        "colorscale": list(theme.DIVERGING),
        "colorbar": {"thickness": 8, "outlinewidth": 0},
        "hoverongaps": False,
        "hovertemplate": "%{z:.4g}<extra></extra>",
    }
