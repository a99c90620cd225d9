"""The workbench's top: what is open, its input sizes, undo, redo and save, and one line that says how things stand."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import htpy as h
from onnx import ValueInfoProto

from nbmodel.figures.markup import hint, prose, table, tag
from nbmodel.graph.prose import count
from nbmodel.graph.sizes import parse_shapes
from nbmodel.widgets.panel import Panel

if TYPE_CHECKING:
    from nbmodel.widgets.workbench import Workbench

_VERDICT_TONES = {"identical": "fine", "close": "fine", "restored": "fine", "different": "warning"}


class Toolbar(Panel):
    follows = ("history", "findings", "report", "diff", "error", "notice", "question")
    needs_model = False

    def __init__(self, workbench: Workbench, toggle_opener: Callable[[], None]) -> None:
        self._workbench, self._toggle_opener = workbench, toggle_opener
        super().__init__(workbench.state)

    def render(self) -> h.Node:
        model, history = self.state.model, self.state.history
        if model is None:
            return self.message()
        size = f" {count(len(model.snapshot.index.nodes), 'node')}, opset {model.snapshot.opset}"
        return [
            h.div(".nbm-toolbar.nbm-row")[
                h.span(".nbm-grow.nbm-clip", title=model.name)[h.b[model.name], h.span(".nbm-hint")[size]],
                self._sizes(),
                self.button("Undo", self._workbench.undo, disabled=not history.can_undo),
                self.button("Redo", self._workbench.redo, disabled=not history.can_redo),
                self.button("Open…", self._toggle_opener),
                self._save_menu(),
            ],
            model.stand_ins
            and h.div(".nbm-stand-ins.nbm-row")[tag("stand-in weights", "warning"), hint(model.stand_ins)],
            self.message() or h.div(".nbm-status.nbm-row", role="status")[self._standing()],
        ]

    def _sizes(self) -> h.Node:
        inputs = self.state.model.snapshot.inputs
        form = self.form(self._set_sizes, row=len(inputs) == 1)
        submit = h.button(".nbm-button", title="Infer shapes at these sizes. The model is not changed.")["Set"]
        if len(inputs) == 1:
            return form[h.span(".nbm-hint")["Input size"], self._size_field(0, inputs[0]), submit]
        fields = [(value.name, self._size_field(position, value)) for position, value in enumerate(inputs)]
        about = hint("Sizes to look at, such as 1,3,224,224. They are not written into the model.")
        return bool(inputs) and _menu("Input sizes…", form[about, table(fields), h.p[submit]])

    def _size_field(self, position: int, value: ValueInfoProto) -> h.VoidElement:
        given = ",".join(map(str, self.state.model.sizes.get(value.name, ())))
        declared = declared_sizes(value)
        label = f"Size of {value.name}"
        return h.input(name=str(position), value=given, data_key=given, placeholder=declared, size=16, aria_label=label)

    def _set_sizes(self, **fields: str) -> None:
        inputs = self.state.model.snapshot.inputs
        given = [f"{inputs[int(position)].name}={text}" for position, text in fields.items() if text.strip()]
        self.state.replace(self.state.model.with_shapes(parse_shapes(given)))

    def _save_menu(self) -> h.Element:
        model = self.state.model
        forms = [
            h.h4["Model"],
            self.save_form("Save model", ".fixed.onnx" if model.steps else ".copy.onnx", model.save),
            h.h4["Picture of the graph (.html or .svg)"],
            self.save_form("Save picture", ".html", model.export),
        ]
        return _menu("Save…", forms, primary=bool(model.steps) and self._faults() == 0)

    def _faults(self) -> int | None:
        findings = self.state.findings
        return None if findings is None else sum(finding.severity != "note" for finding in findings)

    def _standing(self) -> h.Node:
        state = self.state
        if state.diff:
            legend = "The graph shows what is added, removed and changed."
            return [h.span(".nbm-grow")[legend], self.button("Back to the model", self._end_diff)]
        if state.model.steps:
            step = f"Step {state.history.position}: {state.model.steps[-1].title}"
            verdict = state.report and tag(state.report.verdict, _VERDICT_TONES.get(state.report.verdict, "plain"))
            reveal = self.link("See the comparison", self._workbench.show, "Comparison", data_reveal=".nbm-lower")
            return [h.span(".nbm-grow.nbm-clip", title=step)[prose(step)], verdict, reveal]
        if faults := self._faults():
            if any(finding.severity == "error" for finding in state.findings or ()):
                return hint(f"{count(faults, 'problem')} found. Red is where a fault shows, and amber where it starts.")
            return hint(f"No errors, and {count(faults, 'warning')}.")
        return hint("Click a node for its details. Drag to move, and use the wheel to zoom.")

    def _end_diff(self) -> None:
        self.state.diff = None


def declared_sizes(value: ValueInfoProto) -> str:
    """As in: batch,3,224,?."""
    dims = value.type.tensor_type.shape.dim
    return ",".join(str(dim.dim_value) if dim.dim_value > 0 else dim.dim_param or "?" for dim in dims)


def _menu(label: str, content: h.Node, primary: bool = False) -> h.Element:
    return h.details(".nbm-menu")[h.summary(class_=["nbm-button", {"nbm-primary": primary}])[label], h.div[content]]
