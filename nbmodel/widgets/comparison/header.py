"""The top of the comparison panel: the two sides, progress and Stop, the verdict, and saving."""

from __future__ import annotations

from pathlib import Path

import htpy as h

from nbmodel.figures.comparison import summary
from nbmodel.figures.comparison.wording import LETTERED, SIDES, stopping
from nbmodel.figures.markup import choice, hint, prose
from nbmodel.model import Model, load
from nbmodel.runtime.report import Report
from nbmodel.widgets.comparison.executor import Executor, Part


class Header(Part):
    def __init__(self, executor: Executor, shows_messages: bool) -> None:
        self._shows_messages = shows_messages
        super().__init__(executor)
        if shows_messages:
            self.state.observe(self.refresh, ["error", "notice", "question"])

    def render(self) -> h.Node:
        executor, report = self.executor, self.executor.report
        if executor.pair:
            sides: h.Node = [h.div(".nbm-grow")[self._pickers(executor.pair)], self._file_menu()]
        elif report:
            sides = h.h3(".nbm-grow.nbm-clip")[summary.heading(report)]
        else:
            return h.div(".nbm-body")[hint("No model is open.")]
        saving = self._save_menu(report) if report and not (executor.running or executor.alone) else None
        return h.div(".nbm-body.nbm-tight")[
            h.div(".nbm-row")[sides, saving],
            h.div[self._shows_messages and self.message()],
            h.div[self._progress()],
            h.div[self._result()],
            h.div[self._rival()],
        ]

    def _titles(self) -> dict[Model, str]:
        """Every model that a side can be."""
        first, *later = self.state.history.models
        return {
            **{model: ": ".join(filter(None, (model.name, _last_step(model)))) for model in self.executor.others},
            first: f"{first.name}, as opened",
            **{model: f"Step {number}: {_last_step(model)}" for number, model in enumerate(later, 1)},
            **{model: f"Undone: {_last_step(model)}" for model in self.state.undone},
        }

    def _pickers(self, pair: tuple[Model, Model]) -> h.Element:
        titles = self._titles()
        models = list(titles)
        places = [models.index(model) if model in titles else None for model in pair]
        return self.form(self._pick, models, live=True, key=(places, list(titles.values())))[
            [
                h.label(".nbm-grow")[title, choice(side.lower(), enumerate(titles.values()), place, label=side)]
                for side, title, place in zip(SIDES, LETTERED, places, strict=True)
            ]
        ]

    def _pick(self, models: list[Model], before: str, after: str) -> None:
        self.executor.choose(models[int(before)], models[int(after)])

    def _file_menu(self) -> h.Element:
        field = h.input(".nbm-grow", name="path", required=True, placeholder="model.onnx", aria_label="Other model")
        form = self.form(self._open_other)[field, h.button(".nbm-button")["Compare"]]
        return _menu("Other file", "Put another model on the “before” side.", form)

    def _open_other(self, path: str) -> None:
        def opened(model: Model) -> None:
            self.executor.others.append(model)
            self.executor.choose(model, self.state.model)

        self.state.perform("Opening the model…", lambda: load(Path(path.strip())), opened)

    def _save_menu(self, report: Report) -> h.Element:
        field = h.input(".nbm-grow", name="path", value="report.html", required=True, aria_label="Report file")
        form = self.form(self._save, report.save)[field, h.button(".nbm-button")["Write"]]
        return _menu("Keep report", "One page (.html), or the numbers (.json, .csv).", form)

    def _progress(self) -> h.Node:
        executor, report = self.executor, self.executor.report
        so_far = f"{report.done:,} of {report.total:,} inputs" if report else "no input"
        if executor.running:
            bar = h.progress(value=report.done, max=report.total) if report else None
            doing = hint(f"Running: {so_far} done…" if report else "Running…")
            return h.div(".nbm-row")[doing, bar, h.span(".nbm-grow"), self.button("Stop", executor.stop)]
        if executor.pair is None or (report and report.complete):
            return None
        said = h.div(".nbm-card.nbm-error", role="alert")[h.p[prose(executor.failure)]]
        return h.div(".nbm-row")[
            h.div(".nbm-grow")[said if executor.failure else hint(f"Stopped after {so_far}.")],
            self.button("Run again", executor.run),
        ]

    def _result(self) -> h.Node:
        report = self.executor.report
        if report is None:
            return None
        if not self.executor.alone:
            return summary.verdict(report)
        failure = report.failures[1]
        said: h.Node = [h.b[prose(stopping(failure))], " ", prose(failure.message)] if failure else []
        return [
            bool(said) and h.div(".nbm-verdict.nbm-card.nbm-warning")[h.p[said]],
            hint("This is one model alone. Apply a repair, or choose another side, to compare two."),
        ]

    def _rival(self) -> h.Node:
        """After Undo and another repair of the same model, the two are worth comparing."""
        model = self.state.model
        rival = next((each for each in self.state.undone if model.previous and each.previous is model.previous), None)
        if rival is None or rival.steps == model.steps or self.executor.pair == (rival, model):
            return None
        return h.div(".nbm-row")[
            self.button("Compare the two repairs", self.executor.choose, rival, model, look="primary"),
            h.span(".nbm-hint.nbm-grow")["Before this one you tried: ", prose(rival.steps[-1].title)],
        ]


def _last_step(model: Model) -> str:
    return model.steps[-1].title.replace("`", "") if model.steps else ""


def _menu(title: str, about: str, form: h.Element) -> h.Element:
    return h.details(".nbm-menu")[h.summary(".nbm-button")[title, " ▾"], h.div[hint(about), form]]
