"""What a comparison found. Every pair holds A's value, then B's."""

from __future__ import annotations

import csv
import io
import json
import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np

from nbmodel.formats.files import write_text
from nbmodel.graph import NbmodelError
from nbmodel.runtime.difference import Difference
from nbmodel.runtime.preprocess import PhotoFunction, Preprocess

_MEASURES = ("max_abs", "relative", "cosine", "snr", "differs", "shapes", "dtypes", "nans", "infinities")


class Verdict(StrEnum):
    IDENTICAL = "identical"
    CLOSE = "close"
    DIFFERENT = "different"
    RESTORED = "restored"
    """A cannot finish and B can. What A does compute is compared."""
    NOT_COMPARABLE = "not comparable"


class View(StrEnum):
    """How an output is best looked at. Each has its metrics."""

    CLASSES = "classes"
    """`changed` (the share of answers), `top5_overlap`; with folders named for classes, `accuracy_a`, `accuracy_b`."""
    MASK = "mask"
    """`iou`, `changed` (the share of pixels)."""
    IMAGE = "image"
    """`psnr`, `ssim`."""
    HEATMAP = "heatmap"
    """`peak_shift`, in cells."""
    EMBEDDING = "embedding"
    """`cosine`, `min_cosine`, of the vectors along the last axis."""
    TABLE = "table"


@dataclass(frozen=True, kw_only=True)
class Output(Difference):
    """An output that both sides computed, over all samples."""

    name: str
    other: str
    """Its name in B."""
    view: View
    metrics: Mapping[str, float]
    """The view's metrics, as means over the samples."""


@dataclass(frozen=True, kw_only=True)
class Layer(Difference):
    """A pair of tensors inside the models, over all samples."""

    name: str
    other: str
    """Its name in B."""
    op: str
    node: str
    """The label of the node that makes it in A."""
    node_ids: tuple[str, str]
    paired_by: str
    """"name" or "structure"."""
    added: float | None
    """The relative error that is left when B's node runs on A's inputs; None where it cannot."""
    diverges: bool
    """Whether the node adds more than rounding."""
    impact: float | None = None
    """For a quantized layer: the relative error of the outputs when A gets this layer's added error and no other."""


@dataclass(frozen=True)
class Score:
    """One sample in numbers. For a recurrent model the scores, in order, are the drift over frames."""

    name: str
    relative: float
    """The largest relative error of any output; NaN if a side did not finish."""
    metrics: Mapping[str, Mapping[str, float]]
    """By output: `max_abs`, `relative` and the view's metrics."""
    label: int | None = None
    """The class that its folder is named for."""


@dataclass(frozen=True, eq=False)
class Example:
    """One of the worst samples, with what it takes to show it."""

    score: Score
    thumbnail: np.ndarray | None
    """What the model saw of the photo: height×width×3 bytes."""
    outputs: Mapping[str, tuple[np.ndarray | None, np.ndarray | None]]
    """None where a side did not compute it. `runtime.views` turns these into top classes, masks and pictures."""
    feeds: tuple[Mapping[str, Any], Mapping[str, Any]]
    """Each side's inputs, to pass to `activations`."""


@dataclass(frozen=True)
class Failure:
    """Where and why a side did not finish."""

    message: str
    node: str | None = None
    node_id: str | None = None


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str


@dataclass(frozen=True, repr=False)
class Report:
    verdict: Verdict
    reason: str
    names: tuple[str, str] = ("A", "B")
    outputs: Mapping[str, Output] = field(default_factory=dict)
    layers: tuple[Layer, ...] = ()
    """In A's running order."""
    first_divergence: str | None = None
    """The name in A of the earliest tensor that differs while its inputs agree."""
    unpaired: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    """The outputs and, with layers, the tensors that have no partner."""
    quantized: tuple[Layer, ...] = ()
    """The layers that B computes in fewer bits than A, those with the largest `impact` first."""
    nodes_to_exclude: tuple[str, ...] = ()
    """The names in A of the worst of those, for onnxruntime's quantizer."""
    scores: tuple[Score, ...] = ()
    """One for each sample, in the order given."""
    examples: tuple[Example, ...] = field(default=(), compare=False)
    """The worst samples, worst first."""
    views: Mapping[str, View] = field(default_factory=dict)
    """For every output in `examples`, also one that only B computed."""
    labels: tuple[str, ...] = ()
    """Class names, if known."""
    preprocess: tuple[Preprocess | PhotoFunction | None, Preprocess | PhotoFunction | None] = (None, None)
    """What each side's photos went through. `compare` takes this pair back, changed or not."""
    sizes: tuple[Mapping[str, tuple[int, ...]], ...] = ()
    """The sets of input shapes that were run."""
    recurrent: Mapping[str, str] = field(default_factory=dict)
    """The inputs that were fed from an output of the frame before."""
    failures: tuple[Failure | None, Failure | None] = (None, None)
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    total: int = 0
    """The samples that were asked for, skipped ones included."""
    complete: bool = True
    """False for a partial result: while running, or after Stop."""

    @property
    def done(self) -> int:
        return len(self.scores) + len(self.skipped)

    @property
    def passed(self) -> bool:
        """Whether a CI gate should let B through."""
        return self.complete and self.verdict in (Verdict.IDENTICAL, Verdict.CLOSE, Verdict.RESTORED)

    def __repr__(self) -> str:
        lines = [f"{self.verdict}: {self.reason}"]
        for output in self.outputs.values():
            numbers = {"max_abs": output.max_abs, "relative": output.relative, **output.metrics}
            lines.append(f"  {output.name}: " + ", ".join(f"{name} {value:.4g}" for name, value in numbers.items()))
        if self.first_divergence is not None:
            lines.append(f"First divergence: `{self.first_divergence}`")
        if self.nodes_to_exclude:
            lines.append(f"nodes_to_exclude: {list(self.nodes_to_exclude)}")
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])

    def _repr_mimebundle_(self, **options: Any) -> Any:
        from nbmodel.widgets.comparison import ComparisonPanel

        return ComparisonPanel(self)._repr_mimebundle_(**options)

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON: a number that is not finite is null."""
        left_out = ("examples", "labels", "views")
        data = {part.name: getattr(self, part.name) for part in fields(self) if part.name not in left_out}
        return _plain(data | {"quantized": [layer.name for layer in self.quantized], "samples": len(self.scores)})

    def to_csv(self) -> str:
        """A row for each output, each layer, and each output of each sample."""
        data = self.to_dict()
        rows = [
            *({"kind": "output"} | output | output["metrics"] for output in data["outputs"].values()),
            *({"kind": "layer"} | layer for layer in data["layers"]),
            *(
                {"kind": "sample", "name": name, "sample": score["name"]} | metrics
                for score in data["scores"]
                for name, metrics in score["metrics"].items()
            ),
        ]
        columns = dict.fromkeys(["kind", "name", *(key for row in rows for key in row if key != "metrics")])
        text = io.StringIO()
        csv.writer(text).writerows([columns, *([_cell(row.get(key)) for key in columns] for row in rows)])
        return text.getvalue()

    def to_html(self) -> str:
        """One page that needs no kernel and no network."""
        from nbmodel.figures.report_page import report_page

        return report_page(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write HTML, JSON or CSV, as the suffix says."""
        writers = {".html": self.to_html, ".json": lambda: json.dumps(self.to_dict(), indent=1), ".csv": self.to_csv}
        suffix = Path(path).suffix.lower()
        if suffix not in writers:
            raise NbmodelError(f"A report cannot be saved as `{Path(path).name}`. Use .html, .json or .csv.")
        write_text(path, writers[suffix]())


def _plain(data: Any) -> Any:
    if isinstance(data, Difference):
        own = [part.name for part in fields(data)][len(fields(Difference)) :]
        return {name: _plain(getattr(data, name)) for name in (*own, *_MEASURES)}
    if is_dataclass(data) and not isinstance(data, type):
        return _plain(asdict(data))
    if isinstance(data, Mapping):
        return {key: _plain(value) for key, value in data.items()}
    if isinstance(data, tuple | list):
        return [_plain(item) for item in data]
    if isinstance(data, float):
        return data if math.isfinite(data) else None
    if callable(data):
        return getattr(data, "__name__", type(data).__name__)
    return str(data) if isinstance(data, str) else data


def _cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless a quote comes first."""
    if isinstance(value, str) and (value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return value
