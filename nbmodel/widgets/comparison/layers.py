"""Where it differs: the error along the depth and over the graph, and the nodes that hurt."""

from __future__ import annotations

import htpy as h
import ipywidgets
import traitlets

from nbmodel.figures.comparison import charts, summary
from nbmodel.figures.markup import hint
from nbmodel.runtime.report import Layer
from nbmodel.widgets.comparison.executor import Executor, Part
from nbmodel.widgets.graph import GraphView
from nbmodel.widgets.plot import Click, Plot

OVERLAY = "Relative error"


class _LayerPart(Part):
    @property
    def side(self) -> int | None:
        """Which side is the model that the graph shows, if either is."""
        pair = self.executor.pair or ()
        return next((side for side in (1, 0) if pair and pair[side] is self.state.model), None)

    def name(self, layer: Layer) -> h.Node:
        return layer.node if self.side is None else self.link(layer.node, self.select, layer)

    def select(self, layer: Layer) -> None:
        if self.side is not None:
            self.state.select()
            self.state.select(layer.node_ids[self.side])


class _Divergence(_LayerPart):
    follows = ("overlay",)

    def __init__(self, executor: Executor, graph_place: str | None) -> None:
        self.graph_place = graph_place
        """The selector of the workbench's graph, which is scrolled to when it is coloured."""
        super().__init__(executor)

    def render(self) -> h.Node:
        executor, report = self.executor, self.executor.report
        if executor.alone:
            content: h.Node = hint("It takes two models to differ. Choose another side above.")
        elif report is None or (not report.layers and executor.running):
            content = hint("The error of each layer appears here.")
        elif not report.layers and executor.pair is None:
            content = hint("No layers were compared. Ask for them with `compare(a, b, layers=True)`.")
        else:
            self.draw(charts.error_along_depth(report) if report.layers else None)
            can_colour = bool(report.layers) and self.side is not None and not executor.running
            label = "Remove the colours" if self.state.overlay else "Colour the graph by error"
            content = h.div(".nbm-row")[
                h.div(".nbm-grow")[summary.first_divergence(report, self.name)],
                can_colour and self.button(label, self._toggle_overlay, data_reveal=self.graph_place),
            ]
        return h.div(".nbm-body.nbm-tight")[content]

    def _toggle_overlay(self) -> None:
        report, side = self.executor.report, self.side
        if report and side is not None:
            self.state.overlay = None if self.state.overlay else (OVERLAY, charts.error_by_node(report, side))


class _Tables(_LayerPart):
    def render(self) -> h.Node:
        report = self.executor.report
        if report is None or self.executor.alone:
            return None
        return h.div(".nbm-body")[h.div[summary.ranking(report, self.name)], summary.every_layer(report, self.name)]


class LayersPage(ipywidgets.VBox):
    """Layers take longer than outputs, so they are compared only while this page is in front."""

    shown = traitlets.Bool(True)

    def __init__(self, executor: Executor, draws_graph: bool) -> None:
        self._executor = executor
        self._always = executor.options.get("layers", False)
        self._parts = top, tables = _Divergence(executor, None if draws_graph else ".nbm-main"), _Tables(executor)
        self.plot = Plot()
        super().__init__([top, self.plot, tables])
        self.plot.on_click(self._select)
        traitlets.dlink((top, "figures"), (self.plot, "figure"), lambda figures: next(iter(figures), None))
        self._graph: GraphView | None = None
        if draws_graph:
            executor.state.observe(self._show_graph, "overlay")
        self._follow_shown()

    @traitlets.observe("shown")
    def _follow_shown(self, _: object = None) -> None:
        executor, report = self._executor, self._executor.report
        was_on = executor.options.get("layers")
        executor.options = executor.options | {"layers": self._always or self.shown}
        if self.shown and not executor.alone and not (report and report.layers) and not (was_on and executor.running):
            executor.run()
        for part in self._parts:
            part.shown = self.shown

    def _select(self, click: Click) -> None:
        with self._executor.state.guard():
            if report := self._executor.report:
                self._parts[0].select(report.layers[click.customdata])

    def _show_graph(self, change: traitlets.Bunch) -> None:
        """Outside a workbench there is no graph to colour, so the page brings its own."""
        if change.new:
            self._graph = self._graph or GraphView(self._executor.state)
        top, tables = self._parts
        self.children = (top, *([self._graph] if change.new else []), self.plot, tables)
