"""What the selected node computes, in one model or in both."""

from __future__ import annotations

from collections.abc import Callable
from threading import Event

import htpy as h

from nbmodel.figures.comparison.wording import SIDES
from nbmodel.figures.markup import choice, hint, prose
from nbmodel.graph import Node
from nbmodel.graph.prose import mention
from nbmodel.runtime.report import Example
from nbmodel.widgets.comparison.executor import Part
from nbmodel.widgets.comparison.tensors import Source, Study, partners, studied


class ActivationsPart(Part):
    follows = ("selected", "selected_value")
    _chosen: tuple[int, Example] | None = None
    """The input that is looked at, and the executor's round that it belongs to."""

    def render(self) -> h.Node:
        return h.div(".nbm-body.nbm-tight")[self._content()]

    def _content(self) -> h.Node:
        state, executor = self.state, self.executor
        graph = state.model and state.model.snapshot
        maker = graph and graph.index.producer(state.selected_value or "")
        node = maker or (graph and graph.index.nodes.get(state.selected))
        if node is None:
            return hint("Click a node in the graph, or a point under “Where it differs”, to see what it computes.")
        keys = graph.index.outputs[node.id]
        if not any(keys):
            return hint("This node has no output.")
        position = keys.index(state.selected_value if maker else next(filter(None, keys)))
        example = self._example()
        if example is None and executor.running:
            return hint("Waiting for the first input…")
        subject = (executor.round, node.id, position, example)
        return [
            h.div(".nbm-row")[h.h3[prose(mention(graph, node))], self._choices(node, keys, position, example)],
            self.stoppable("Running up to this node…", subject, self._work(node, position, example), self._show),
        ]

    def _example(self) -> Example | None:
        report, round = self.executor.report, self.executor.round
        if self._chosen is None or self._chosen[0] != round:
            self._chosen = (round, report.examples[0]) if report and report.examples else None
        return self._chosen[1] if self._chosen else None

    def _choices(self, node: Node, keys: tuple[str, ...], position: int, example: Example | None) -> h.Element:
        report = self.executor.report
        kept = [*(report.examples if report else ()), example] if example else []
        examples = {each.score.name: each for each in kept}
        name = example.score.name if example else None
        outputs = [(key, key) for key in keys if key]
        return self.form(self._choose, node, examples, live=True, key=(node.id, position, name))[
            len(outputs) > 1 and h.label["output", choice("output", outputs, keys[position], label="Node output")],
            bool(kept) and h.label["on", choice("sample", ((each, each) for each in examples), name, label="Input")],
        ]

    def _choose(self, node: Node, examples: dict[str, Example], output: str = "", sample: str = "") -> None:
        if sample:
            self._chosen = self.executor.round, examples[sample]
        if output:
            self.state.select(node.id, output)

    def _work(self, node: Node, position: int, example: Example | None) -> Callable[[Event], Study]:
        """Everything is read from the state now, since the work runs when that may have moved on."""
        executor, shown = self.executor, self.state.model.snapshot
        graphs = [model.snapshot for model in executor.pair or ()]
        titles = {1: "Values"} if executor.alone else dict(enumerate(SIDES))
        layers = executor.report.layers if executor.report else ()
        feeds = example.feeds if example else (self.state.inputs,) * 2
        steps = executor.preprocess

        def work(stop: Event) -> Study:
            keys = partners(shown, node, position, graphs, layers)
            sources = {title: Source(graphs[at], keys[at], feeds[at], steps[at]) for at, title in titles.items()}
            return studied(sources, stop)

        return work

    def _show(self, study: Study) -> h.Node:
        content, figures = study
        self.draw(*figures)
        return content
