"""Which input sizes the model accepts."""

from __future__ import annotations

from typing import Any

import htpy as h

from nbmodel.figures.markup import listed, prose
from nbmodel.figures.sizes import sizes_figure
from nbmodel.graph.prose import listing, shape_text
from nbmodel.graph.sizes import Sizes
from nbmodel.model import Model
from nbmodel.shapes.sizes import WorkingSizes
from nbmodel.widgets.panel import Panel


class SizesPanel(Panel):
    def render(self) -> h.Node:
        model = self.state.model
        return h.div(".nbm-body")[self.later("Trying input sizes…", None, lambda: _studied(model), self._rules)]

    def _rules(self, studied: tuple[WorkingSizes, Any]) -> h.Node:
        sizes, figure = studied
        self.draw(figure)
        nearest = None if all(rule.is_met for rule in sizes.rules) else sizes.nearest()
        shapes = listing(dict.fromkeys(map(shape_text, (nearest or {}).values())))
        return [
            listed(str(sizes).splitlines(), lambda line: h.p[prose(line, self.named)]),
            bool(nearest) and self.button(f"Look at {shapes}", self._look, nearest),
        ]

    def _look(self, sizes: Sizes) -> None:
        self.state.replace(self.state.model.with_shapes(sizes))


def _studied(model: Model) -> tuple[WorkingSizes, Any]:
    sizes = model.working_sizes()
    is_limited = any(not rule.works[1:].all() for rule in sizes.rules)
    return sizes, sizes_figure(sizes) if is_limited else None
