"""What passes between the kernel and its worker. Nothing here needs onnx, which the worker does without."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from nbmodel.runtime.difference import Difference

Feed = Mapping[str, Any]
GIVEN = "@given"
"""The suffix of an input that stands for a value which B takes from A."""


@dataclass(frozen=True)
class Settings:
    """How onnxruntime runs one side."""

    providers: tuple[Any, ...] = ("CPUExecutionProvider",)
    """As `InferenceSession` takes them: names, or pairs of a name and its options."""
    optimization: Literal["none", "basic", "extended", "all"] | None = None
    """By default outputs come from a fully optimized run, and layers from one that is not optimized."""
    custom_ops: tuple[str | os.PathLike[str], ...] = ()
    """Libraries of custom operators. None is loaded unless it is named here."""


class WeightsFile(NamedTuple):
    path: str
    size: int
    modified: int


@dataclass(frozen=True)
class Load:
    key: str
    model: bytes
    files: Mapping[str, WeightsFile | bytes]
    settings: Settings
    random: bool
    """A seeded generator moves on with each run, so such a model gets a new session every time."""


@dataclass(frozen=True)
class Refusal:
    """Why onnxruntime gave no result."""

    message: str
    kind: Literal["load", "run", "timeout", "abort", "weights", "settings"]


class Tap(NamedTuple):
    """A value to look at."""

    key: str
    quantization: tuple[float, int] | None = None
    """The scale and zero point that turn it back into the numbers it stands for."""


class Pair(NamedTuple):
    a: Tap
    b: Tap
    by_name: bool
    may_transpose: bool = False
    """Whether one side may hold it with channels first and the other with channels last."""


@dataclass(frozen=True)
class Step:
    """Run one part of each model, reduce `pairs`, and keep only the values that later steps read."""

    programs: tuple[str | None, str | None]
    pairs: tuple[Pair, ...]
    keep: tuple[frozenset[str], frozenset[str]]
    given: Mapping[Pair, tuple[str, tuple[int, ...] | None]]
    """The pairs for which B's readers get A's value, each with B's type and the axes of B that give A's layout."""
    gaps: frozenset[Pair]
    """The pairs for which B minus A is wanted back, element by element."""


class Reading(NamedTuple):
    difference: Difference
    axes: tuple[int, ...] | None
    """The axes of B that give A's layout."""
    dtype: str
    """The type that B stores the tensor in; "" if it is no tensor."""
    gap: np.ndarray | None = None
