"""The comparison panel as a whole."""

from __future__ import annotations

from typing import Any

import ipywidgets
import traitlets

from nbmodel.figures.comparison.summary import overview
from nbmodel.formats import Readable
from nbmodel.graph.snapshot import unknown
from nbmodel.model import Model, load
from nbmodel.runtime.report import Report
from nbmodel.widgets.comparison.activations import ActivationsPart
from nbmodel.widgets.comparison.executor import Executor
from nbmodel.widgets.comparison.header import Header
from nbmodel.widgets.comparison.inputs import InputsPage
from nbmodel.widgets.comparison.layers import LayersPage
from nbmodel.widgets.comparison.outputs import OutputsPart
from nbmodel.widgets.state import State
from nbmodel.widgets.tabs import Tabs

OUTPUTS, LAYERS, ACTIVATIONS, INPUTS = "Outputs", "Where it differs", "Activations", "Inputs"


class ComparisonPanel(ipywidgets.VBox):
    """Compares two models live, or the steps of one model or workbench `State`; or shows a finished `Report`.

    `inputs` and `options` are those of `nbmodel.compare`.
    """

    shown = traitlets.Bool(True)
    """False behind another tab of the workbench, where a click on a node costs no run."""

    def __init__(
        self,
        a: State | Report | Model | Readable,
        b: Model | Readable | None = None,
        inputs: Any = None,
        **options: Any,
    ) -> None:
        if isinstance(a, Report | State):
            self.state, baseline = a if isinstance(a, State) else State(), None
        else:
            self.state, baseline = (State.of(a), None) if b is None else (State.of(b), load(a))
        on_its_own = self.state is not a
        with self.state.lock:
            if inputs is not None:
                self.state.inputs = inputs
            self._executor = executor = Executor(self.state, baseline, **options)
            self._makers = {
                OUTPUTS: lambda _: OutputsPart(executor),
                LAYERS: lambda _: LayersPage(executor, on_its_own),
                ACTIVATIONS: lambda _: ActivationsPart(executor),
                INPUTS: lambda _: InputsPage(executor),
            }
            if isinstance(a, Report):
                executor.report = a
                del self._makers[ACTIVATIONS]
            self._tabs = Tabs(self.state, self._makers, "nbm-comparison-tabs")
            super().__init__([Header(executor, on_its_own), self._tabs], _dom_classes=["nbm-comparison"])
            self.show(OUTPUTS)
            self.state.observe(self._follow_selection, ["selected", "selected_value"])
            self.state.observe(self._leave_activations, "model")

    @property
    def report(self) -> Report | None:
        """The result so far; see its `complete`. None until there is one, and for a model alone."""
        return None if self._executor.alone else self._executor.report

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the comparison is done. False if `timeout` seconds passed first."""
        return self.state.jobs.wait(timeout)

    def show(self, tab: str) -> ipywidgets.DOMWidget:
        """Bring a tab to the front, by its title, and return its panel."""
        if tab not in self._makers:
            raise unknown("tab", tab, self._makers)
        with self.state.lock:
            return self._tabs.show(tab)

    def _follow_selection(self, change: Any) -> None:
        if change.new is not None and self.shown:
            self.show(ACTIVATIONS)

    @traitlets.observe("shown")
    def _leave_activations(self, change: Any) -> None:
        if self._tabs.bar.current == ACTIVATIONS and change.new is not True:
            self.show(OUTPUTS)

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """A finished report also leaves its verdict and first pictures in a saved notebook."""
        bundle = super()._repr_mimebundle_(**options)
        if self._executor.pair is None and self.report:
            bundle |= {"text/plain": repr(self.report), "text/html": str(overview(self.report))}
        return bundle
