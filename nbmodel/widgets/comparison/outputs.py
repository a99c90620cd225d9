"""Whether it matters: one output on the worst inputs, in a view that the user can change."""

from __future__ import annotations

import htpy as h

from nbmodel.figures.comparison import charts, summary
from nbmodel.figures.comparison.samples import samples_table
from nbmodel.figures.markup import choice, hint
from nbmodel.runtime.preprocess import Preprocess
from nbmodel.runtime.report import Report, View
from nbmodel.widgets.comparison.executor import Part

_NO_OUTPUT = "No output was computed. A click on a node shows how far the model gets."
_VIEWS = {
    View.CLASSES: "Top 5 classes",
    View.MASK: "Mask over the photo",
    View.IMAGE: "Image",
    View.HEATMAP: "Heat map",
    View.EMBEDDING: "Embedding",
    View.TABLE: "Numbers",
}


class OutputsPart(Part):
    _output = ""

    def render(self) -> h.Node:
        report, alone = self.executor.report, self.executor.alone
        if report is None or not report.views:
            return h.div(".nbm-body")[hint(_NO_OUTPUT if report else "The outputs appear here.")]
        name = self._output if self._output in report.views else summary.worst_output(report)
        if not alone and charts.shows_drift(report):
            self.draw(charts.drift(report))
        return h.div(".nbm-body.nbm-tight")[
            h.div(".nbm-row")[self._choices(report, name), hint(_what_is_shown(report, alone))],
            h.div[not alone and summary.output_facts(report, name)],
            samples_table(report, name, alone),
        ]

    def _choices(self, report: Report, name: str) -> h.Element:
        view = report.views[name]
        can_change = self.executor.pair and (name in report.outputs or name in self.executor.shared_outputs)
        return self.form(self._choose, name, view, live=True, key=(name, view))[
            h.label["Output", choice("output", ((each, each) for each in report.views), name, label="Output")],
            can_change and h.label["as", choice("view", _VIEWS.items(), view, label="View")],
        ]

    def _choose(self, shown: str, shown_as: View, output: str, view: str | None = None) -> None:
        self._output = output
        if view and output == shown and view != shown_as:
            # Each view has its own metrics, over all inputs, so it takes another run.
            self.executor.change(views={**self.executor.options["views"], output: View(view)})


def _what_is_shown(report: Report, alone: bool) -> str:
    shown, names = len(report.examples), [steps.name for steps in report.preprocess if isinstance(steps, Preprocess)]
    some = f"{shown} of {len(report.scores):,} inputs" if shown < len(report.scores) else "All inputs"
    preprocessing = f" Preprocessing: {' and '.join(dict.fromkeys(names))}; change it under Inputs." if names else ""
    return some + ("." if alone or not report.outputs else ", worst first.") + preprocessing
