"""Inside the worker: take one sample through the parts of both models, and reduce each pair of tensors at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime as ort

from nbmodel.runtime.difference import Tolerance, type_name
from nbmodel.runtime.layouts import dequantized, measure_aligned, stored_as
from nbmodel.runtime.messages import GIVEN, Feed, Pair, Reading, Step
from nbmodel.runtime.sessions import Session

_LARGE_TENSOR = 1 << 16
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


class Passage:
    """The values of one sample, on both sides, that later steps read. `map` may spread its work over threads."""

    def __init__(self, feeds: Sequence[Feed], sessions: Mapping[str, Session], map: Map) -> None:
        self._values = [dict(feed) for feed in feeds]
        self._sessions, self._map = sessions, map

    def read(self, steps: Sequence[Step], tolerance: Tolerance, options: ort.RunOptions) -> dict[Pair, Reading]:
        return {pair: reading for step in steps for pair, reading in self._step(step, tolerance, options).items()}

    def _step(self, step: Step, tolerance: Tolerance, options: ort.RunOptions) -> dict[Pair, Reading]:
        def run(side: int) -> dict[str, Any]:
            return self._sessions[key].run(self._values[side], options) if (key := step.programs[side]) else {}

        def reduce(pairs: Iterable[Pair]) -> dict[Pair, Reading]:
            return {pair: _reading(pair, a[pair.a.key], b[pair.b.key], tolerance, pair in step.gaps) for pair in pairs}

        a, b = self._values
        given = {}
        if step.given:
            a |= run(0)
            given = {p.b.key: stored_as(dequantized(a[p.a.key], p.a), p.b, *to) for p, to in step.given.items()}
            b |= {key + GIVEN: value for key, value in given.items()}
            b |= run(1)
        else:
            results = [run(0)] * 2 if self._is_one_run(step) else list(self._map(run, (0, 1)))
            a |= results[0]
            b |= results[1]
        # Small tensors take more Python than arithmetic, and two threads would only wait for each other.
        aside = [pair for pair in step.pairs if getattr(a[pair.a.key], "size", 0) >= _LARGE_TENSOR][::2]
        first, second = self._map(reduce, (aside, set(step.pairs).difference(aside)))
        self._values = [
            {key: value for key, value in values.items() if key in keep}
            for values, keep in zip((a, b | given), step.keep, strict=True)
        ]
        return {pair: first.get(pair) or second[pair] for pair in step.pairs}

    def _is_one_run(self, step: Step) -> bool:
        """Before the first change, both sides have the same part and the very same values."""
        (a, b), (key, other) = self._values, step.programs
        return bool(key and key == other and all(a.get(name) is b.get(name) for name in self._sessions[key].inputs))


def _reading(pair: Pair, a: Any, b: Any, tolerance: Tolerance, with_gap: bool) -> Reading:
    left, right = dequantized(a, pair.a), dequantized(b, pair.b)
    difference, axes = measure_aligned(left, right, tolerance, pair.may_transpose)
    gap = ((right.transpose(axes) if axes else right) - left).astype(left.dtype) if with_gap else None
    return Reading(difference, axes, type_name(b.dtype) if isinstance(b, np.ndarray) else "", gap)
