"""What is wrong with the model, and the repairs on offer."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import htpy as h

from nbmodel.diagnosis.findings import MAX_SEARCHED
from nbmodel.figures.markup import effect_tag, hint, listed, prose, tag
from nbmodel.graph import MAIN
from nbmodel.widgets.changes import change_list
from nbmodel.widgets.panel import Panel

if TYPE_CHECKING:
    from nbmodel.diagnosis import Finding, Repair
    from nbmodel.diagnosis.locate import Location
    from nbmodel.formats import Readable
    from nbmodel.model import Model
    from nbmodel.widgets.state import State

_MOST_SHOWN = 4


class FindingsPanel(Panel):
    """The findings, each with its repairs, best first."""

    follows = ("findings", "checked", "stalled", "diff")

    def __init__(self, source: State | Model | Readable) -> None:
        super().__init__(source, asks_runtime=True)

    def reset(self) -> None:
        self._previewed: tuple[Repair | None, object] | None = None
        self._located: Location | None = None

    def render(self) -> h.Node:
        findings = self.state.findings
        if findings is None:
            return h.div(".nbm-body")[self._waiting("Looking for faults…")]
        faults = [finding for finding in findings if finding.severity != "note"]
        notes = [finding for finding in findings if finding.severity == "note"]
        repairable = sum(any(repair.recommended for repair in finding.repairs) for finding in faults[:MAX_SEARCHED])
        return h.div(".nbm-body")[
            h.div[
                repairable > 1
                and h.p(".nbm-lead")[self.button("Apply all recommended repairs", self._repair_all, look="primary")],
                listed(faults, self._finding, MAX_SEARCHED) if faults else self._all_clear(),
                bool(notes) and self.later("Trying what the notes offer…", notes, partial(_tried, notes), self._notes),
            ],
            h.div[not faults and self._interface()],
            self._error_box(),
        ]

    def _interface(self) -> h.Node:
        """With nothing to repair, the next question is what the model takes and gives."""
        graph, shapes = self.state.model.snapshot, self.state.model.shapes

        def line(key: str) -> h.Element:
            return h.div(".nbm-row.nbm-wrap")[self.value_link(key), h.span(".nbm-about.nbm-hint")[str(shapes[key])]]

        sides = {"It takes": [value.name for value in graph.inputs], "It gives": graph.index.results[MAIN]}
        known = {title: [key for key in keys if key in shapes] for title, keys in sides.items()}
        return [
            h.div(".nbm-section")[h.h4[title], listed(keys, line, _MOST_SHOWN)] for title, keys in known.items() if keys
        ]

    def _notes(self, notes: list[Finding]) -> h.Node:
        return listed(notes, self._finding, MAX_SEARCHED)

    def _waiting(self, doing: str) -> h.Element:
        if reason := self.state.stalled:
            return h.div(".nbm-card.nbm-warning")[h.b["The diagnosis could not be finished"], h.p[prose(reason)]]
        return hint(doing)

    def _all_clear(self) -> h.Node:
        if not self.state.checked:
            return self._waiting("Asking onnx.checker and onnxruntime…")
        onward = "See the comparison below, then save." if self.state.model.steps else "Tools has more to offer."
        passed = "The model passes nbmodel's checks, onnx.checker and loading in onnxruntime."
        return h.div(".nbm-card.nbm-fine")[
            h.h3["No problems found"],
            hint(passed if self._alone else f"{passed} {onward}"),
            h.p[self.button("Run it and look for failures and NaNs", self._run)],
        ]

    def _finding(self, finding: Finding) -> h.Element:
        is_fault = finding.severity != "note"
        return h.div(class_=f"nbm-card nbm-{finding.severity}")[
            h.div(".nbm-row")[
                tag(finding.severity, finding.severity),
                h.b(".nbm-grow")[finding.code],
                (
                    finding.cause_ids
                    and self.link("Show the cause" if is_fault else "Show", self.state.select, finding.cause_ids[0])
                )
                or None,
            ],
            h.p[prose(finding.message, self.named)],
            [self._repair(repair, position == 0 and is_fault) for position, repair in enumerate(finding.repairs)],
            is_fault and self._minimal(finding),
        ]

    def _minimal(self, finding: Finding) -> h.Element:
        model = self.state.model
        return h.details[
            h.summary["Cut it out for a bug report"],
            hint("Writes a small part of the model that still shows this fault."),
            self.save_form("Save minimal model", ".minimal.onnx", lambda path: model.minimal(finding).save(path)),
        ]

    def _repair(self, repair: Repair, first: bool) -> h.Element:
        previewed = self._previewed == (repair, self.state.diff)
        return h.div(class_=["nbm-choice", {"nbm-current": previewed}])[
            h.div[prose(repair.title)],
            h.div(".nbm-row")[
                self.button("Apply", self._apply, repair, look="primary" if first and repair.recommended else "button"),
                self.button("End preview" if previewed else "Preview", self._preview, None if previewed else repair),
                h.span(".nbm-grow"),
                effect_tag(repair.effect),
            ],
            previewed and change_list(self),
        ]

    def _error_box(self) -> h.Element:
        located = self._located
        return h.details(data_key="paste")[
            h.summary["Paste an error from another tool"],
            self.form(self._locate, row=False)[
                h.textarea(name="text", required=True, placeholder="From onnxruntime, onnx.checker or TensorRT"),
                h.button(".nbm-button")["Find the node"],
            ],
            h.p[prose(located.message, self.named)] if located else None,
        ]

    def _apply(self, repair: Repair) -> None:
        self.state.push(self.state.model.apply(repair))

    def _repair_all(self) -> None:
        self.state.perform("Repairing…", self.state.model.repair, self.state.push)

    def _preview(self, repair: Repair | None) -> None:
        model = self.state.model
        self.state.diff = (model, model.apply(repair)) if repair else None
        self._previewed = repair, self.state.diff

    def _locate(self, text: str) -> None:
        self._located = None
        self._located = located = self.state.model.locate(text)
        self.state.select(located.node_id)
        self.state.highlight = located.finding.cause_ids if located.finding else ()

    def _run(self) -> None:
        state, model = self.state, self.state.model

        def ran(findings: tuple[Finding, ...]) -> None:
            state.findings = findings
            if all(finding.severity == "note" for finding in findings):
                state.notice = "The model ran to its end with no failure, NaN or infinity."

        state.perform("Running the model…", lambda: model.check(run=True, inputs=state.inputs), ran)


def _tried(notes: list[Finding]) -> list[Finding]:
    """A note's repairs are tried when first asked for, which can take a while."""
    for note in notes[:MAX_SEARCHED]:
        _ = note.repairs
    return notes
