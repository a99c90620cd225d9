"""Which view fits an output, what it shows of one, and how it scores a pair.

Of a batch, pictures and top classes show the first item.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from nbmodel.runtime.report import View

_MIN_SIDE = 7
"""The window of SSIM. A smaller map is no picture."""
_WIDEST_EMBEDDING = 4096
"""A longer vector is more likely a sound."""


def choose_view(name: str, output: np.ndarray, aspect: float | None, classes: int = 0) -> View:
    """`aspect` is the input image's width over its height, if there is one; `classes` counts the known class names."""

    def says(*words: str) -> bool:
        return any(word in name.lower() for word in words)

    if output.dtype.kind not in "fiub" or output.size < 2:
        return View.TABLE
    is_float, is_embedding = output.dtype.kind == "f", says("embed", "hidden", "feature", "pool")
    maps = planes(output)
    if maps is None or not _is_picture(maps, aspect, output.ndim) or (is_embedding and output.ndim < 4):
        is_vector = sum(size > 1 for size in output.shape[1:] or output.shape) == 1
        width = _rows(output).shape[1]
        if is_float and (width == classes or says("logit") or (is_vector and says("prob", "class"))):
            return View.CLASSES
        if is_float and is_vector and aspect and not is_embedding:
            return View.CLASSES
        is_wide = 32 <= width <= _WIDEST_EMBEDDING and (is_vector or output.ndim == 3) and not aspect
        return View.EMBEDDING if is_float and (is_embedding or is_wide) else View.TABLE
    if (not is_float and len(maps) == 1) or says("mask", "seg", "matte", "pha"):
        return View.MASK
    if len(maps) == 1:
        return View.MASK if maps.min() >= 0 and maps.max() <= 1 and not says("edge") else View.IMAGE
    if len(maps) == 3 and not says("logit"):
        return View.IMAGE
    return View.MASK if len(maps) in (2, classes) or says("logit") else View.HEATMAP


def _is_picture(maps: np.ndarray, aspect: float | None, rank: int) -> bool:
    """A map of an image keeps its proportions; a list of boxes or tokens does not."""
    channels, height, width = maps.shape
    return 0.8 < width / height / aspect < 1.25 if aspect else rank == 4 and channels in (1, 3)


def planes(output: np.ndarray) -> np.ndarray | None:
    """An output as channels×height×width, or None if it holds no maps."""
    if output.ndim not in (2, 3, 4) or not output.size:
        return None
    maps = output[0] if output.ndim == 4 else output.reshape(-1, *output.shape[-2:])
    first, middle, last = maps.shape
    if (last <= 4 < first) or (first == middle != last and first >= _MIN_SIDE):
        maps = maps.transpose(2, 0, 1)
    return maps if min(maps.shape[1:]) >= _MIN_SIDE else None


def top_classes(output: np.ndarray, count: int = 5) -> list[tuple[int, float]]:
    """The likeliest classes with their probabilities. Logits go through a softmax."""
    scores = _rows(output)[0].astype(np.float64)
    if scores.min() < 0 or scores.max() > 1:
        with np.errstate(invalid="ignore"):
            scores = np.exp(scores - scores.max())
            scores /= scores.sum()
    return [(int(index), float(scores[index])) for index in np.argsort(-scores, kind="stable")[:count]]


def mask(output: np.ndarray) -> np.ndarray:
    """Height×width: each pixel's class, or for a single map whether it is foreground."""
    maps = _maps(output)
    if len(maps) > 1:
        return maps.argmax(0)
    if maps.dtype.kind != "f":
        return maps[0].astype(np.int64)
    are_logits = maps.min() < 0
    return (maps[0] > (0 if are_logits else 0.5)).astype(np.int64)


def _maps(output: np.ndarray) -> np.ndarray:
    maps = planes(output)
    return output.reshape(1, 1, -1) if maps is None else maps


def _rows(output: np.ndarray) -> np.ndarray:
    """The vectors along the last axis that is longer than 1."""
    return output.reshape(-1, next((size for size in reversed(output.shape) if size > 1), 1))


def view_metrics(view: View, a: np.ndarray, b: np.ndarray, label: int | None = None) -> dict[str, float]:
    if a.shape != b.shape or not a.size or view not in _METRICS or {a.dtype.kind, b.dtype.kind} - set("fiub"):
        return {}
    with np.errstate(all="ignore"):
        metrics = _METRICS[view](a, b)
    if view is View.CLASSES and label is not None:
        metrics |= {"accuracy_a": _rows(a)[0].argmax() == label, "accuracy_b": _rows(b)[0].argmax() == label}
    return {name: float(value) for name, value in metrics.items()}


def _classes(a: np.ndarray, b: np.ndarray) -> dict[str, float]:
    a, b = _rows(a), _rows(b)
    best_a, best_b = (set(np.argsort(rows[0])[-5:].tolist()) for rows in (a, b))
    return {"changed": np.mean(a.argmax(1) != b.argmax(1)), "top5_overlap": len(best_a & best_b) / len(best_a)}


def _mask(a: np.ndarray, b: np.ndarray) -> dict[str, float]:
    a, b = mask(a), mask(b)
    # Class 0 is the background.
    overlaps = [
        ((a == kind) & (b == kind)).sum() / ((a == kind) | (b == kind)).sum() for kind in np.union1d(a, b) if kind
    ]
    return {"iou": float(np.mean(overlaps or 1.0)), "changed": np.mean(a != b)}


def _image(a: np.ndarray, b: np.ndarray) -> dict[str, float]:
    if np.array_equal(a, b):
        return {"psnr": math.inf, "ssim": 1.0}
    from skimage.metrics import peak_signal_noise_ratio, structural_similarity

    is_bytes = a.dtype == np.uint8
    a, b = _maps(a).astype(np.float32), _maps(b).astype(np.float32)
    span = 255.0 if is_bytes else 1.0 if a.min() >= 0 and a.max() <= 1 else float(np.ptp(a)) or 1.0
    metrics = {"psnr": peak_signal_noise_ratio(a, b, data_range=span)}
    if min(a.shape[1:]) >= _MIN_SIDE:
        metrics["ssim"] = structural_similarity(a, b, data_range=span, channel_axis=0)
    return metrics


def _heatmap(a: np.ndarray, b: np.ndarray) -> dict[str, float]:
    peaks = [np.divmod(maps.reshape(len(maps), -1).argmax(1), maps.shape[2]) for maps in (_maps(a), _maps(b))]
    return {"peak_shift": np.hypot(*np.subtract(*peaks)).mean()}


def _embedding(a: np.ndarray, b: np.ndarray) -> dict[str, float]:
    a, b = _rows(a).astype(np.float64), _rows(b).astype(np.float64)
    cosines = np.nan_to_num(np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b)))
    cosines[(a == b).all(1)] = 1
    return {"cosine": cosines.mean(), "min_cosine": cosines.min()}


_METRICS: dict[View, Callable[[np.ndarray, np.ndarray], dict[str, float]]] = {
    View.CLASSES: _classes,
    View.MASK: _mask,
    View.IMAGE: _image,
    View.HEATMAP: _heatmap,
    View.EMBEDDING: _embedding,
}
