"""The worst samples side by side: the photo, both outputs and their difference, in the view that fits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import htpy as h
import numpy as np

from nbmodel.figures import theme
from nbmodel.figures.comparison import pictures
from nbmodel.figures.comparison.wording import LETTERED, number, stopping, worded
from nbmodel.figures.markup import hint, prose, tag
from nbmodel.graph.prose import shape_text
from nbmodel.runtime import views
from nbmodel.runtime.difference import as_array
from nbmodel.runtime.report import Example, Report, View

_STRIP = 128
"""The values of a vector that are drawn."""
_SPELLED_OUT = 8


@dataclass(frozen=True)
class _Row:
    """What the cells of one sample share."""

    report: Report
    example: Example
    outputs: tuple[np.ndarray, ...]
    """Those that were computed."""

    def class_name(self, index: int) -> str:
        return self.report.labels[index] if index < len(self.report.labels) else f"class {index}"


@dataclass(frozen=True)
class _Look:
    one: Callable[[_Row, np.ndarray], h.Node]
    change: Callable[[_Row, np.ndarray, np.ndarray], h.Node]
    needs_maps: bool = False


def samples_table(report: Report, output: str, alone: bool = False) -> h.Element:
    """One row for each of `report.examples`. `alone` says that the two sides are one model."""
    titles = ("Input", "Output", "") if alone else ("Input", *LETTERED, "Difference")
    rows = [_row(report, example, output, alone) for example in report.examples if output in example.outputs]
    return h.table(".nbm-samples")[h.thead[h.tr[[h.th[title] for title in titles]]], h.tbody[rows]]


def _row(report: Report, example: Example, output: str, alone: bool) -> h.Element:
    a, b = (None if value is None else as_array(value) for value in example.outputs[output])
    row = _Row(report, example, tuple(value for value in (a, b) if value is not None))
    look = _fitting_look(report.views.get(output, View.TABLE), row)
    sides = [_missing(report, side) if value is None else look.one(row, value) for side, value in enumerate((a, b))]
    if alone or not row.outputs:
        change: h.Node = None
    elif a is None or b is None:
        rest = " “Where it differs” compares the rest." * bool(report.layers)
        change = example is report.examples[0] and hint(f"Only one side has this output.{rest}")
    elif a.shape != b.shape:
        change = hint(f"The shapes differ: {shape_text(a.shape)} and {shape_text(b.shape)}.")
    else:
        scores = {key: value for key, value in example.score.metrics.get(output, {}).items() if key in _ROW_METRICS}
        numbers = [h.div[h.b[value], " ", h.span(".nbm-hint")[title]] for title, value in worded(scores).items()]
        change = h.div(".nbm-change")[look.change(row, a, b), h.div[numbers]]
    return h.tr[h.td[_input(row)], [h.td[cell] for cell in (*sides[alone:], change)]]


def _fitting_look(view: View, row: _Row) -> _Look:
    look = _LOOKS[view]
    if not all(output.size and output.dtype.kind in "fiub" for output in row.outputs):
        return _LOOKS[View.TABLE]
    if look.needs_maps and any(views.planes(output) is None for output in row.outputs):
        return _LOOKS[View.TABLE]
    return look


def _input(row: _Row) -> h.Node:
    score, photo = row.example.score, row.example.thumbnail
    truth = score.label is not None and h.div(".nbm-hint")[f"is {row.class_name(score.label)}"]
    return [photo is not None and _image(photo, score.name), h.div(".nbm-clip", title=score.name)[score.name], truth]


def _missing(report: Report, side: int) -> h.Element:
    failure = report.failures[side]
    text = stopping(failure) if failure else "Not computed"
    return h.div(".nbm-absent", title=failure.message if failure else None)[h.span[prose(text)]]


def _image(pixels: np.ndarray, alt: str, look: str = "picture") -> h.VoidElement:
    coarse = max(pixels.shape) <= pictures.SIDE // 2
    return h.img(class_=[f"nbm-{look}", {"nbm-coarse": coarse}], src=pictures.data_url(pixels), alt=alt, title=alt)


def _top_classes(row: _Row, output: np.ndarray) -> h.Node:
    return [
        h.div(".nbm-class", style=f"--nbm-share: {np.nan_to_num(share):.1%}")[
            h.span(".nbm-clip")[row.class_name(index)], " ", h.span[f"{share:.1%}" if share == share else "NaN"]
        ]
        for index, share in views.top_classes(output)
    ]


def _answer_change(_: _Row, a: np.ndarray, b: np.ndarray) -> h.Node:
    if not (np.isfinite(a).any() and np.isfinite(b).any()):
        return tag("No answer", "error")
    before, after = (views.top_classes(output, 1)[0][0] for output in (a, b))
    return tag("Same answer", "fine") if before == after else tag("Answer changed", "error")


def _maps(output: np.ndarray) -> np.ndarray:
    return pictures.thinned(np.asarray(views.planes(output))).astype(np.float32)


def _picture(row: _Row, output: np.ndarray) -> h.Node:
    low, high = pictures.finite_range(*map(_maps, row.outputs))
    if output.dtype == np.uint8:
        low, high = 0, 255
    elif low >= 0 and high <= 1:
        low, high = 0, 1
    return _image(pictures.picture(_maps(output), low, high), f"Black is {number(low)}, white is {number(high)}")


def _map_change(_: _Row, a: np.ndarray, b: np.ndarray) -> h.Node:
    with np.errstate(all="ignore"):
        gap = np.abs(np.subtract(*(np.asarray(views.planes(each), np.float32) for each in (a, b)))).max(0)
    gap = pictures.thinned(gap, keep_peaks=True)
    largest = pictures.finite_range(gap)[1]
    return _image(pictures.coloured(gap, 0, largest, pictures.HEAT), f"Black is 0, brightest is {number(largest)}")


def _mask(row: _Row, output: np.ndarray) -> h.Node:
    classes, maps = pictures.thinned(views.mask(output)), _maps(output)
    is_matte = len(maps) == 1 and output.dtype.kind == "f" and maps.min() >= 0 and maps.max() <= 1
    colours = pictures.class_colours(np.ones_like(classes) if is_matte else classes)
    cover = maps[0] if is_matte else classes != 0
    return _image(pictures.over(row.example.thumbnail, colours, 0.7 * cover), "The mask over the photo")


def _mask_change(row: _Row, a: np.ndarray, b: np.ndarray) -> h.Node:
    changed = pictures.thinned(views.mask(a) != views.mask(b), keep_peaks=True)
    red = pictures.coloured(changed, 0, 1, (theme.RED, theme.RED))
    return _image(pictures.over(row.example.thumbnail, red, 1.0 * changed), "Red pixels changed their class")


def _heat(row: _Row, output: np.ndarray) -> h.Node:
    low, high = pictures.finite_range(*(_maps(each).max(0) for each in row.outputs))
    peaks = _maps(output).max(0)
    heat = pictures.coloured(peaks, low, high, pictures.HEAT)
    about = f"The highest of all channels, from {number(low)} to {number(high)}"
    return _image(pictures.over(row.example.thumbnail, heat, np.full(peaks.shape, 0.75)), about)


def _strip(row: _Row, output: np.ndarray) -> h.Node:
    reach = max(map(abs, pictures.usual_range(*(each.ravel()[:_STRIP] for each in row.outputs), share=0.02)))
    values = output.ravel()[None, :_STRIP]
    about = f"The first {values.size} values, from {number(-reach)} (blue) to {number(reach)} (red)"
    return _image(pictures.coloured(values, -reach, reach, theme.DIVERGING), about, "strip")


def _strip_change(row: _Row, a: np.ndarray, b: np.ndarray) -> h.Node:
    with np.errstate(all="ignore"):
        return _strip(row, np.subtract(b.ravel()[:_STRIP], a.ravel()[:_STRIP], dtype=np.float64))


def _values(_: _Row, output: np.ndarray) -> h.Node:
    first = output.ravel()[:_SPELLED_OUT].tolist()
    words = [f"{value:.5g}" if isinstance(value, float) else str(value)[:80] for value in first]
    more = ", …" if output.size > _SPELLED_OUT else ""
    return [h.div(".nbm-values")[", ".join(words), more], h.div(".nbm-hint")[shape_text(output.shape)]]


_ROW_METRICS = ("iou", "psnr", "ssim", "peak_shift", "cosine", "relative", "max_abs")
_LOOKS = {
    View.CLASSES: _Look(_top_classes, _answer_change),
    View.MASK: _Look(_mask, _mask_change, needs_maps=True),
    View.IMAGE: _Look(_picture, _map_change, needs_maps=True),
    View.HEATMAP: _Look(_heat, _map_change, needs_maps=True),
    View.EMBEDDING: _Look(_strip, _strip_change),
    View.TABLE: _Look(_values, lambda *_: None),
}
