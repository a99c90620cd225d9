"""Everything about the selected node or value, with the fields that edit it."""

from __future__ import annotations

from collections.abc import Callable

import htpy as h

from nbmodel.diagnosis import Finding
from nbmodel.figures.markup import hint, listed, prose, table, tag
from nbmodel.formats import Readable
from nbmodel.formats.foreign import ORIGIN_OP, REASON, origin_attributes
from nbmodel.graph import MAIN, Node
from nbmodel.model import Model
from nbmodel.widgets.editing import Editor
from nbmodel.widgets.panel import Panel
from nbmodel.widgets.state import State
from nbmodel.widgets.values import ValueViews

_LONGEST_TEXT = 300


class DetailsPanel(Panel):
    follows = ("selected", "selected_value", "shapes", "findings")

    def __init__(self, source: State | Model | Readable, show_activations: Callable[[], None] | None = None) -> None:
        self._show_activations = show_activations
        super().__init__(source)

    def reset(self) -> None:
        self._values, self._editor = ValueViews(self), Editor(self)

    def render(self) -> h.Node:
        state = self.state
        index = state.model.snapshot.index
        if state.selected_value and state.selected_value in index.values:
            content = self._value(state.selected_value)
        elif state.selected in index.nodes:
            content = self._node(index.nodes[state.selected])
        else:
            content = self._overview()
        return h.div(".nbm-body", data_key=str((state.selected, state.selected_value)))[content]

    def _overview(self) -> h.Node:
        graph = self.state.model.snapshot
        header, index = graph.header, graph.index
        about = {
            "Producer": f"{header.producer_name} {header.producer_version}".strip(),
            "IR version": str(header.ir_version),
            "Opsets": ", ".join(f"{domain or 'ai.onnx'} {version}" for domain, version in graph.opsets.items()),
            "About": header.doc_string,
            **graph.metadata,
        }
        inputs = [key for key in index.arguments[MAIN] if index.values[key].kind == "input"]
        removed = self.state.selected is not None
        return [
            hint(
                "That node is not in the current model." if removed else "Click a node in the graph to see and edit it."
            ),
            h.h4["Inputs of the model"],
            listed(inputs, self._values.line),
            h.h4["Outputs of the model"],
            listed([key for key in index.results[MAIN] if key], self._values.line),
            h.h4["File"],
            table((name, _clipped(text)) for name, text in about.items() if text),
        ]

    def _node(self, node: Node) -> h.Node:
        graph = self.state.model.snapshot
        index = graph.index
        scope = index.scope_of[node.id]
        return [
            h.h3[node.op, " ", node.domain and tag(node.domain)],
            h.div(".nbm-hint")[index.label(node), scope != MAIN and f" in {scope}"],
            self._findings(node),
            self._values.explains_none_of([*index.inputs[node.id], *index.outputs[node.id]]) and self._values.chain(),
            h.h4["Inputs"],
            listed([key for key in index.inputs[node.id] if key], self._values.line) if node.inputs else hint("None."),
            h.h4["Outputs"],
            listed([key for key in index.outputs[node.id] if key], self._values.line),
            self._values.derivation(node),
            self._show_activations
            and h.p[self.link("See its activations", self._show_activations, data_reveal=".nbm-lower")],
            self._editor.attributes(node),
            self._origin(node),
            self._editor.node_edits(node),
        ]

    def _findings(self, node: Node) -> h.Node:
        def card(finding: Finding) -> h.Element:
            if finding.severity == "note":
                role, tone = f"A note on {finding.code}", "note"
            elif finding.node_id == node.id:
                role, tone = f"{finding.code} shows here", finding.severity
            else:
                role, tone = f"A cause of {finding.code}", "warning"
            return h.details(class_=f"nbm-card nbm-{tone}")[h.summary[role], h.p[prose(finding.message, self.named)]]

        return [card(each) for each in self.state.findings or () if node.id in (each.node_id, *each.cause_ids)]

    def _origin(self, node: Node) -> h.Node:
        metadata = node.metadata
        if ORIGIN_OP not in metadata:
            return None
        attributes = [(name, _clipped(str(value))) for name, value in origin_attributes(node).items()]
        return [
            h.h4["In the original file"],
            table([("Operator", h.b[metadata[ORIGIN_OP]]), *attributes]),
            REASON in metadata and h.p[prose(metadata[REASON])],
        ]

    def _value(self, key: str) -> h.Node:
        index = self.state.model.snapshot.index
        value = index.values[key]
        kinds = {"node": "Value", "input": "Input", "missing": "Missing value"}
        links = {
            "Made by": value.producer and self.node_link(value.producer.id),
            "Read by": [
                h.div[link] for link in listed(index.readers(key), lambda node: self.node_link(node.id), 8) if link
            ],
        }
        return [
            h.h3[kinds.get(value.kind, "Weight")],
            self._values.line(key),
            self._values.explains_none_of([key]) and self._values.chain(),
            table((name, link) for name, link in links.items() if link),
            self._editor.value_edits(key)
            if self.state.model.snapshot.tensor(key) is None
            else self._values.weight(key),
        ]


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
