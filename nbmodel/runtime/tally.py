"""Add up what the samples show about the outputs, keeping only the worst few of them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nbmodel.runtime.classes import folder_classes
from nbmodel.runtime.difference import Difference, Tolerance, as_array, small_column_differs
from nbmodel.runtime.feeder import Feeder, Prepared
from nbmodel.runtime.layouts import measure_aligned
from nbmodel.runtime.report import Example, Output, Score, View
from nbmodel.runtime.views import choose_view, view_metrics

KEPT_EXAMPLES = 4
THUMBNAIL_SIDE = 320


class Tally:
    def __init__(
        self,
        partners: Mapping[str, str],
        tolerance: Tolerance,
        views: Mapping[str, View],
        labels: tuple[str, ...],
        feeder: Feeder,
    ) -> None:
        self.partners, self.tolerance, self.labels = partners, tolerance, labels
        self._may_transpose = any(len({port.layout for port in group.values()}) > 1 for group in feeder.groups)
        self._images = [(side, p.name, p.layout) for group in feeder.groups for side, p in group.items() if p.layout]
        self._folders = {sample.folder for sample in feeder.samples}
        self._classes: dict[str, int] | None = None
        self._sums: dict[str, Difference] = {}
        self._metrics: dict[str, dict[str, tuple[float, int]]] = {}
        self._varies = False
        self.views = dict(views)
        self.scores: list[Score] = []
        self.examples: list[Example] = []
        self.sizes: dict[tuple[tuple[str, tuple[int, ...]], ...], None] = {}

    def add(self, prepared: Prepared, results: Sequence[Mapping[str, Any]]) -> None:
        shown: dict[str, tuple[np.ndarray | None, np.ndarray | None]] = {}
        metrics: dict[str, dict[str, float]] = {}
        for name, other in self.partners.items():
            a = as_array(results[0][name]) if name in results[0] else None
            b = as_array(results[1][other]) if other in results[1] else None
            if (either := b if a is None else a) is None:
                continue
            if name not in self.views:
                self.views[name] = choose_view(name, either, self._aspect(prepared), len(self.labels))
            if self._classes is None and self.views[name] is View.CLASSES:
                self._classes = folder_classes(self._folders, self.labels, max(either.shape, default=1))
            if a is not None and b is not None:
                found, axes = measure_aligned(results[0][name], results[1][other], self.tolerance, self._may_transpose)
                b = b.transpose(axes) if axes else b
                if not (found.identical or found.differs) and small_column_differs(a, b, self.tolerance):
                    found = replace(found, differs=True)
                self._sums[name] = self._sums[name] + found if name in self._sums else found
                metrics[name] = {"max_abs": found.max_abs, "relative": found.relative}
                metrics[name] |= self._score(name, a, b, prepared)
            shown[name] = a, b
        if self.examples and not self._varies:
            before, now = ([as_array(a) for a, _ in pairs.values()] for pairs in (self.examples[0].outputs, shown))
            self._varies = not all(map(np.array_equal, before, now))
        feed = prepared.feeds[0]
        self.sizes[tuple((name, value.shape) for name, value in feed.items() if isinstance(value, np.ndarray))] = None
        if not prepared.sample.is_probe:
            worst = max((numbers["relative"] for numbers in metrics.values()), default=math.nan)
            self.scores.append(Score(prepared.sample.name, worst, metrics, self._label(prepared)))
            self._keep(Example(self.scores[-1], None, shown, (prepared.feeds[0], prepared.feeds[1])), prepared)

    @property
    def is_constant(self) -> bool:
        """Whether A gave the same outputs for several samples."""
        return len(self.scores) > 1 and not self._varies

    def _aspect(self, prepared: Prepared) -> float | None:
        for side, name, layout in self._images:
            if len(shape := prepared.feeds[side][name].shape) == len(layout):
                return shape[layout.index("W")] / max(1, shape[layout.index("H")])
        return None

    def _label(self, prepared: Prepared) -> int | None:
        return (self._classes or {}).get(prepared.sample.folder)

    def _score(self, name: str, a: np.ndarray, b: np.ndarray, prepared: Prepared) -> dict[str, float]:
        if prepared.sample.is_probe:
            return {}
        metrics = view_metrics(self.views[name], a, b, self._label(prepared))
        sums = self._metrics.setdefault(name, {})
        for metric, value in metrics.items():
            total, count = sums.get(metric, (0.0, 0))
            # One identical image has an infinite PSNR, which would hide all others in a mean.
            sums[metric] = (total + value, count + 1) if math.isfinite(value) else (total, count)
        return metrics

    def _keep(self, example: Example, prepared: Prepared) -> None:
        if len(self.examples) == KEPT_EXAMPLES and _badness(example) <= _badness(self.examples[-1]):
            return
        if prepared.picture is not None:
            small = prepared.picture.copy()
            small.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
            example = replace(example, thumbnail=np.asarray(small))
        self.examples = sorted([*self.examples, example], key=_badness, reverse=True)[:KEPT_EXAMPLES]

    def outputs(self) -> dict[str, Output]:
        return {
            name: Output(
                **vars(total), name=name, other=self.partners[name], view=self.views[name], metrics=self._means(name)
            )
            for name, total in self._sums.items()
        }

    def _means(self, name: str) -> dict[str, float]:
        sums = self._metrics.get(name, {})
        means = {metric: total / count if count else math.nan for metric, (total, count) in sums.items()}
        if "psnr" in means and self._sums[name].identical:
            means["psnr"] = math.inf
        if "min_cosine" in means:
            means["min_cosine"] = min(score.metrics.get(name, {}).get("min_cosine", 1.0) for score in self.scores)
        return means


def _badness(example: Example) -> tuple[float, float]:
    """A changed answer is worse than any error that leaves the answer alone."""
    score = example.score
    changed = max((numbers.get("changed", 0.0) for numbers in score.metrics.values()), default=0.0)
    return changed, math.inf if math.isnan(score.relative) else score.relative
