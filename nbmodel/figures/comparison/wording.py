"""How a comparison's numbers are written."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

from nbmodel.graph.prose import shape_text
from nbmodel.runtime.difference import Difference
from nbmodel.runtime.report import Failure

SIDES = ("Before", "After")
LETTERED = ("Before (A)", "After (B)")
"""A report's own sentences call the sides A and B."""


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "–"
    return f"{value:.3g}".replace("inf", "∞")


def percent(share: float | None) -> str:
    """A share that is far from the usual range reads better as a plain number."""
    if share is None or not (share == 0 or 1e-4 <= share < 9.99):
        return number(share)
    return f"{100 * share:.3g}%"


def decibels(value: float) -> str:
    return f"{value:.1f} dB" if math.isfinite(value) else number(value)


def near_one(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:.4f}"


_METRICS: dict[str, tuple[str, Callable[[float], str]]] = {
    "changed": ("changed", percent),
    "accuracy_a": ("accuracy before", percent),
    "accuracy_b": ("accuracy after", percent),
    "top5_overlap": ("of the top 5 kept", percent),
    "iou": ("IoU", near_one),
    "psnr": ("PSNR", decibels),
    "ssim": ("SSIM", near_one),
    "peak_shift": ("cells of peak shift", number),
    "cosine": ("cosine", near_one),
    "min_cosine": ("lowest cosine", near_one),
    "relative": ("relative error", percent),
    "max_abs": ("largest error", number),
}


def worded(metrics: Mapping[str, float]) -> dict[str, str]:
    """Each metric's value as text, by what it is called. What `changed` is the share of follows from the others."""
    counted = "of pixels " if "iou" in metrics else "of answers "
    return {
        (counted + title if key == "changed" else title): write(metrics[key])
        for key, (title, write) in _METRICS.items()
        if key in metrics
    }


def stopping(failure: Failure) -> str:
    return f"Stops at `{failure.node}`" if failure.node else "Does not run"


def shapes(difference: Difference) -> str:
    return " → ".join(dict.fromkeys(map(shape_text, difference.shapes)))


def oddities(difference: Difference) -> str:
    """As in: NaN 0 → 12."""
    counts = {"NaN": difference.nans, "infinite": difference.infinities}
    return ", ".join(f"{name} {a:,} → {b:,}" for name, (a, b) in counts.items() if a or b)
