"""How the details panel shows a value: its shape, where each dimension comes from, and a weight's contents."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import htpy as h
import numpy as np

from nbmodel.figures import weights
from nbmodel.figures.markup import hint, listed, prose, table
from nbmodel.graph import Node
from nbmodel.graph.prose import mention
from nbmodel.widgets.panel import Panel

if TYPE_CHECKING:
    from nbmodel.shapes.explain import Explanation, Step

_SPELLED_OUT = 12
"""A tensor of at most this many values is shown as it is."""


class ValueViews:
    def __init__(self, panel: Panel) -> None:
        self.panel, self.state = panel, panel.state
        self._explained: tuple[str, int | None] | None = None
        self._explanation: Explanation
        self._read = ""

    def line(self, key: str) -> h.Node:
        """A value's name, type and shape. Each dimension is a button that explains it."""
        graph = self.state.model.snapshot
        tensor = None if self.state.shapes is None else self.state.shapes[key]
        small = graph.constant(key)
        is_stored = graph.tensor(key) is not None
        if tensor is None:
            about: h.Node = h.span(".nbm-hint")["…"]
        elif is_stored or tensor.kind != "tensor" or tensor.shape == ():
            about = h.span(".nbm-hint")[str(tensor)]
        else:
            dims = [(None, "unknown shape")] if tensor.shape is None else enumerate(tensor.shape)
            about = [h.span(".nbm-hint")[tensor.dtype], [self._dimension(key, axis, dim) for axis, dim in dims]]
        if small is not None and small.size <= _SPELLED_OUT:
            contents: h.Node = h.code[_spelled(small)]
        else:
            contents = is_stored and self._read != key and self.panel.link("Show values", self._read_weight, key)
        return [
            h.div(".nbm-row.nbm-wrap")[self.panel.value_link(key), h.span(".nbm-about")[about, contents]],
            None if self.explains_none_of([key]) else self.chain(),
        ]

    def _dimension(self, key: str, axis: int | None, dim: object) -> h.Element:
        pressed = str(self._explained == (key, axis)).lower()
        text = "?" if dim is None else str(dim)
        return self.panel.button(text, self._explain, key, axis, look="dim", aria_pressed=pressed, title="Explain this")

    def _explain(self, key: str, axis: int | None) -> None:
        state, model = self.state, self.state.model

        def explained(explanation: Explanation) -> None:
            self._explained, self._explanation = (key, axis), explanation
            state.highlight = tuple(dict.fromkeys(step.node for step in explanation.steps if step.node))
            self.panel.refresh()

        if self._explained == (key, axis):
            self._explained, state.highlight = None, ()
        else:
            state.perform("Following the dimension back…", lambda: model.explain(key, axis), explained)

    def chain(self) -> h.Node:
        """The explanation that is lit in the graph. It stays while the user walks along it."""
        if self._explained is None:
            return None
        explanation = self._explanation
        steps = [step.text for step in explanation.steps if step.text != explanation.stopped]
        return h.div(".nbm-choice.nbm-current")[
            h.div(".nbm-row")[
                h.b(".nbm-grow")[prose(explanation.title)], self.panel.link("Close", self._explain, *self._explained)
            ],
            h.ol(".nbm-steps")[listed(steps, self._step)],
            explanation.stopped and h.p[prose(explanation.stopped, self.panel.named)],
        ]

    def _step(self, text: str) -> h.Element:
        subject, _, arithmetic = text.rpartition(": ")
        if not subject or "`" in arithmetic:
            return h.li[prose(text, self.panel.named)]
        return h.li[prose(subject, self.panel.named), h.div(".nbm-hint")[arithmetic.removesuffix(".")]]

    def explains_none_of(self, keys: Collection[str]) -> bool:
        return self._explained is None or self._explained[0] not in keys

    def derivation(self, node: Node) -> h.Node:
        """What this one node does to the dimensions of its first output."""
        model = self.state.model
        key = next(iter(model.snapshot.index.outputs[node.id]), "")
        if not key or self.state.shapes is None:
            return None

        def show(steps: tuple[Step, ...]) -> h.Node:
            texts = [step.text.removeprefix(f"{mention(model.snapshot, node)} ") for step in steps]
            lines = listed(texts, lambda text: h.div[prose(text[0].upper() + text[1:], self.panel.named)])
            return [lines, hint("Click a dimension to trace it in the graph.")]

        return self.panel.later("Working out the shape…", key, lambda: model.shapes.explain_step(key), show)

    def _read_weight(self, key: str) -> None:
        if self._explained:
            self._explain(*self._explained)  # Closes it, to leave room for the figures.
        self._read = key
        self.state.select(self.state.selected, key)

    def weight(self, key: str) -> h.Node:
        if self._read != key:
            return None
        model = self.state.model
        return self.panel.later("Reading the values…", key, lambda: _studied(model.weight(key)), self._contents)

    def _contents(self, studied: tuple[list[tuple[str, str]], list[Any]]) -> h.Node:
        rows, figures = studied
        self.panel.draw(*figures)
        return [h.h4["Values"], table(rows)]


def _studied(weight: np.ndarray) -> tuple[list[tuple[str, str]], list[Any]]:
    """Rows and figures that describe a weight, and do not keep it in memory."""
    if not weights.is_numeric(weight):
        return [("First", _spelled(weight.reshape(-1)[:_SPELLED_OUT]))], []
    found = weights.statistics(weight)
    rows = [
        ("Range", f"{found.low:.4g} to {found.high:.4g}"),
        ("Mean", f"{found.mean:.4g}, with a deviation of {found.deviation:.4g}"),
        ("Zeros", f"{found.zeros:,} of {found.size:,}"),
    ]
    if found.not_finite:
        rows.append(("NaN or infinite", f"{found.not_finite:,}"))
    return rows, [weights.histogram(weight, found), weights.filters(weight)]


def _spelled(values: np.ndarray) -> str:
    return np.array2string(values, separator=", ", precision=5).replace("\n", "")
