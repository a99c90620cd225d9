"""What the selected node computes, in one model or in both."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import htpy as h
import numpy as np

from nbmodel import runtime
from nbmodel.figures import weights
from nbmodel.figures.comparison import feature_maps, histograms
from nbmodel.figures.comparison.wording import SIDES, number, worded
from nbmodel.figures.markup import choice, facts, hint, prose, table
from nbmodel.graph import Graph, NbmodelError
from nbmodel.graph.matching import match_nodes
from nbmodel.graph.prose import mention, shape_text
from nbmodel.runtime.difference import Tolerance, as_array, measure
from nbmodel.runtime.report import Example
from nbmodel.widgets.comparison.executor import Part


@dataclass(frozen=True)
class _Side:
    """One output of one node, and how to make it."""

    graph: Graph
    node_id: str | None
    inputs: Any
    preprocess: Any

    def compute(self, position: int) -> np.ndarray:
        keys = self.graph.index.outputs[self.node_id] if self.node_id else ()
        if self.node_id is None or position >= len(keys):
            raise NbmodelError("This model has no such node.")
        values = runtime.activations(self.graph, self.node_id, self.inputs, preprocess=self.preprocess)
        if keys[position] not in values:
            raise NbmodelError("The node did not run on this input.")
        return as_array(values[keys[position]])


class ActivationsPart(Part):
    follows = ("selected", "selected_value")
    _chosen: tuple[int, Example] | None = None
    """The input that is looked at, and the executor's round that it belongs to."""

    def render(self) -> h.Node:
        return h.div(".nbm-body.nbm-tight")[self._content()]

    def _content(self) -> h.Node:
        state, executor = self.state, self.executor
        graph = state.model.snapshot
        maker = graph.index.producer(state.selected_value or "")
        node = maker or graph.index.nodes.get(state.selected)
        if node is None:
            return hint("Click a node in the graph, or a point under “Where it differs”, to see what it computes.")
        keys = graph.index.outputs[node.id]
        position = keys.index(state.selected_value) if maker else 0
        example = self._example()
        if example is None and executor.running:
            return hint("Waiting for the first input…")
        outputs = [(place, key) for place, key in enumerate(keys) if key]
        names = dict.fromkeys([example, *executor.report.examples] if example and executor.report else [])
        examples = sorted(names, key=lambda each: each.score.name)
        place = next((place for place, each in enumerate(examples) if each is example), None)
        form = self.form(self._choose, node.id, examples, live=True, key=(node.id, position, place))[
            len(outputs) > 1 and h.label["Output", choice("output", outputs, position, label="Output of the node")],
            bool(examples)
            and h.label["on", choice("sample", enumerate(each.score.name for each in examples), place, label="Input")],
        ]
        work = self._work(node.id, position, example)
        return [
            h.div(".nbm-row")[h.h3[prose(mention(graph, node))], form],
            self.later("Running up to this node…", (executor.round, node.id, position, example), work, self._show),
        ]

    def _example(self) -> Example | None:
        report, round = self.executor.report, self.executor.round
        if self._chosen is None or self._chosen[0] != round:
            self._chosen = (round, report.examples[0]) if report and report.examples else None
        return self._chosen[1] if self._chosen else None

    def _choose(self, node_id: str, examples: list[Example], output: str = "", sample: str = "") -> None:
        if sample:
            self._chosen = self.executor.round, examples[int(sample)]
        if output:
            self.state.select(node_id, self.state.model.snapshot.index.outputs[node_id][int(output)])

    def _work(self, node_id: str, position: int, example: Example | None) -> Any:
        executor, current, inputs = self.executor, self.state.model.snapshot, self.state.inputs
        graphs = [model.snapshot for model in executor.pair or ()]
        titles = {1: "Values"} if executor.alone else dict(enumerate(SIDES))
        pairs = [layer.node_ids for layer in executor.report.layers] if executor.report else []
        preprocess = executor.options.get("preprocess")
        steps = preprocess if isinstance(preprocess, tuple) else (preprocess, preprocess)

        def partner(side: int) -> str | None:
            if graphs[side] is current:
                return node_id
            paired = (ids[side] for ids in pairs if graphs[1 - side] is current and ids[1 - side] == node_id)
            return next(paired, None) or match_nodes(current, graphs[side]).get(node_id)

        def work() -> tuple[h.Node, list[Any]]:
            feeds = example.feeds if example else (inputs, inputs)
            sides = {title: _Side(graphs[i], partner(i), feeds[i], steps[i]) for i, title in titles.items()}
            return _studied(sides, position)

        return work

    def _show(self, studied: tuple[h.Node, list[Any]]) -> h.Node:
        content, figures = studied
        self.draw(*figures)
        return content


def _studied(sides: dict[str, _Side], position: int) -> tuple[h.Node, list[Any]]:
    """Words and figures about a tensor, which do not keep it in memory."""
    rows: list[tuple[str, h.Node]] = []
    tensors = {}
    for title, side in sides.items():
        try:
            tensor = side.compute(position)
        except NbmodelError as error:
            rows.append((title, prose(str(error))))
            continue
        rows.append((title, _described(tensor)))
        if weights.is_numeric(tensor):
            tensors[title] = tensor
    figures = [feature_maps(tensors), histograms(tensors)] if tensors else []
    return h.fragment[table(rows), len(tensors) == 2 and _difference(*tensors.values())], figures


def _described(tensor: np.ndarray) -> str:
    kind = f"{tensor.dtype.name} {shape_text(tensor.shape)}"
    if not weights.is_numeric(tensor):
        return f"{kind}: {tensor.ravel()[:8].tolist()}"
    found = weights.statistics(tensor)
    odd = f", {found.not_finite:,} NaN or infinite" if found.not_finite else ""
    return f"{kind}, from {number(found.low)} to {number(found.high)}, mean {number(found.mean)}{odd}"


def _difference(a: np.ndarray, b: np.ndarray) -> h.Element:
    if a.shape != b.shape:
        return hint("The shapes differ, so there is no difference to draw.")
    found = measure(a, b, Tolerance())
    return facts(worded({"relative": found.relative, "max_abs": found.max_abs, "cosine": found.cosine}))
