"""Which two models are compared, on what, and how far that has come."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from typing import Any

import traitlets

from nbmodel import runtime
from nbmodel.figures.comparison.summary import STYLE
from nbmodel.model import Model
from nbmodel.runtime.report import Report
from nbmodel.widgets.panel import Panel
from nbmodel.widgets.state import State

_SECONDS_BETWEEN_DRAWS = 0.7


class Executor(traitlets.HasTraits):
    """Runs a comparison in the background whenever the model, the inputs or an option changes.

    `report` is cleared in the step that makes it stale. A model alone is run as its own partner.
    """

    moved = traitlets.Int(0)
    """Counts up whenever anything below has changed."""

    def __init__(self, state: State, baseline: Model | None = None, **options: Any) -> None:
        super().__init__()
        self.state = state
        self.options = options
        """What `compare` is called with."""
        self.others = [baseline] if baseline else []
        """Models from outside the history."""
        self.pair: tuple[Model, Model] | None = None
        """None if there is only a finished report to show."""
        self.report: Report | None = None
        self.running = False
        self.failure = ""
        self.round = 0
        """Counts the changes that alter what the models are fed."""
        self._baseline = baseline
        self._lane = f"comparison {id(self)}"
        self._drawn_at = 0.0
        self._lineage: object = None
        state.observe(self._follow_model, "model")
        state.observe(self._follow_inputs, "inputs")
        self._follow_model()

    @property
    def alone(self) -> bool:
        """Whether there is one model to look at. One that is given twice is compared, as under two providers."""
        return self.pair is not None and self.pair[0] is self.pair[1] is not self._baseline

    @property
    def preprocess(self) -> Sequence[Any]:
        """What the user has chosen for each side; None where it is left to the runtime."""
        chosen = self.options.get("preprocess")
        return chosen if isinstance(chosen, tuple | list) else (chosen, chosen)

    @property
    def shared_outputs(self) -> set[str]:
        """The names of the outputs that both sides declare."""
        a, b = ({value.name for value in model.snapshot.main.outputs} for model in self.pair or ())
        return a & b

    def choose(self, before: Model, after: Model) -> None:
        self.pair = before, after
        views = self.options.get("views") or {}
        self.options = self.options | {"views": {name: views[name] for name in views.keys() & self.shared_outputs}}
        self.round += 1
        self.run()

    def change(self, **options: Any) -> None:
        self.options = self.options | options
        self.round += "preprocess" in options
        self.run()

    def run(self) -> None:
        if self.pair is None:
            return
        a, b = (model.snapshot for model in self.pair)
        inputs, options = self.state.inputs, self.options

        def work(stop: threading.Event) -> Report:
            return runtime.compare(a, b, inputs, progress=lambda part: self._advance(part, stop), stop=stop, **options)

        self.state.background(self._lane, work, self._finish, self._fail)
        self.state.report = self.state.overlay = self.report = None
        self.running, self.failure = True, ""
        self.moved += 1

    def stop(self) -> None:
        """What has been compared so far stays, as a partial report."""
        self.state.jobs.cancel(self._lane)
        self.running = False
        self.moved += 1

    def _advance(self, partial: Report, stop: threading.Event) -> None:
        with self.state.guard():
            if stop.is_set():
                return
            self.report = partial
            if time.monotonic() - self._drawn_at > _SECONDS_BETWEEN_DRAWS:
                self.moved += 1
                self._drawn_at = time.monotonic()

    def _finish(self, report: Report) -> None:
        self.report, self.running = report, False
        self.state.report = None if self.alone else report
        self.moved += 1

    def _fail(self, message: str) -> None:
        self.report, self.running, self.failure = None, False, message
        self.moved += 1

    def _follow_model(self, _: object = None) -> None:
        history = self.state.history
        if history is None:
            return
        if self.pair and history.current.snapshot.lineage is not self._lineage:
            # Another model was opened: choices that were made for the last one no longer hold.
            self.options, self.others, self._baseline = {}, [], None
        self._lineage = history.current.snapshot.lineage
        self.choose(self._baseline or history.models[max(0, history.position - 1)], history.current)

    def _follow_inputs(self, _: object) -> None:
        if self.pair:
            self.choose(*self.pair)


class Part(Panel):
    """A piece of the comparison panel. It is drawn again whenever the executor has moved."""

    _css: Any = STYLE
    needs_model = False

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        super().__init__(executor.state)
        executor.observe(self.refresh, "moved")
