"""The whole loop in one widget: open, see, diagnose, repair, compare, save."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import ipywidgets
from IPython import get_ipython
from IPython.display import display

from nbmodel import widgets
from nbmodel.formats import Readable
from nbmodel.graph import NbmodelError
from nbmodel.graph.snapshot import unknown
from nbmodel.model import Model, load
from nbmodel.widgets.graph import GraphView
from nbmodel.widgets.state import State
from nbmodel.widgets.tabs import Tabs
from nbmodel.widgets.toolbar import Toolbar

if TYPE_CHECKING:
    from nbmodel.diagnosis import Repair
    from nbmodel.runtime.report import Report


# A panel, and its module, is loaded when its tab is first opened.
_SIDE = {
    "Findings": lambda state: widgets.FindingsPanel(state),
    "Details": lambda state: widgets.DetailsPanel(state),
    "History": lambda state: widgets.HistoryPanel(state),
    "Scopes": lambda state: widgets.ScopesPanel(state),
    "Tools": lambda state: widgets.ToolsPanel(state),
}
_LOWER = {
    "Comparison": lambda state: widgets.ComparisonPanel(state),
    "Table and summary": lambda state: widgets.TablePanel(state),
    "Which sizes work?": lambda state: widgets.SizesPanel(state),
}


class Workbench(ipywidgets.VBox):
    """A model's graph beside its findings, with repairs, edits, comparisons and a history.

    `source` is a path, bytes, a ModelProto or a `Model`; without one, the gallery and a file picker are shown.
    `shapes` gives the input sizes to look at.
    """

    children: tuple[ipywidgets.DOMWidget, ...]

    def __init__(
        self, source: Model | Readable | None = None, shapes: Mapping[str, Sequence[int]] | None = None
    ) -> None:
        model = None if source is None else load(source, shapes)
        self.state = State(model)
        self._shell = get_ipython()
        super().__init__(_dom_classes=["nbmodel-workbench"])
        self._toolbar = Toolbar(self, self._toggle_opener)
        self._opener: ipywidgets.DOMWidget | None = None
        self._first_shapes = None if model else shapes
        self.graph: GraphView | None = None
        self._body: tuple[ipywidgets.Box, ...] = ()
        self.state.observe(self._follow_model, "model")
        self.state.observe(self._follow_selection, "selections")
        with self.state.lock:
            if model is None:
                self._toggle_opener()
            else:
                self._follow_model()
        if self._shell:
            self._shell.events.register("post_run_cell", self._after_cell)

    @property
    def model(self) -> Model | None:
        """The model at the current step."""
        return self.state.model

    @property
    def selected(self) -> str | None:
        """The id of the selected node. Setting it to a name or an id reveals that node in every panel."""
        return self.state.selected

    @selected.setter
    def selected(self, node: str | None) -> None:
        self.state.select(None if node is None else self._current.snapshot.node(node).id)

    @property
    def report(self) -> Report | None:
        """The comparison that the executor made for the current step; None until it is done."""
        return self.state.report

    def apply(self, repair: Repair | str, /, **options: Any) -> None:
        """Add a step: a repair taken from a finding, or a repair or an edit by name."""
        with self.state.lock:
            self.state.push(self._current.apply(repair, **options))

    def undo(self) -> None:
        with self.state.lock:
            self.state.history = self.state.history and self.state.history.undo()

    def redo(self) -> None:
        with self.state.lock:
            self.state.history = self.state.history and self.state.history.redo()

    def save(self, path: str | os.PathLike[str]) -> None:
        self._current.save(path)

    def wait(self, timeout: float | None = None) -> bool:
        """Block until findings and comparisons are done. False if `timeout` seconds passed first."""
        return self.state.jobs.wait(timeout)

    def show(self, tab: str) -> ipywidgets.DOMWidget:
        """Bring a tab to the front, by its title, and return its panel."""
        titles = [*_SIDE, *_LOWER] if self._body else []
        if tab not in titles:
            raise unknown("tab", tab, titles)
        with self.state.lock:
            return (self._side if tab in _SIDE else self._lower).show(tab)

    def close(self) -> None:
        if self.comm is not None:
            self.state.jobs.cancel()
            _close_all([self._toolbar, self._opener, *self._body])
            if self._shell:
                self._shell.events.unregister("post_run_cell", self._after_cell)
        super().close()

    def __repr__(self) -> str:
        return f"<Workbench of {self.model!r}>" if self.model else "<Workbench>"

    def _ipython_display_(self) -> None:
        if self.graph is None:
            display(self._repr_mimebundle_(), raw=True)
        else:
            self.graph.display_in(self)

    @property
    def _current(self) -> Model:
        if self.state.model is None:
            raise NbmodelError("No model is open. Pick one in the workbench, or pass one to Workbench().")
        return self.state.model

    def _follow_model(self, _: object = None) -> None:
        if not self._body:
            self._body = self._build()
        elif self._opener in self.children:
            self._side.show("Findings")
        self.children = (self._toolbar, *self._body)
        if self.state.model.previous is not None:
            self._lower.make("Comparison")
            self._lower.show(self._lower.bar.current or "Comparison")

    def _build(self) -> tuple[ipywidgets.Box, ...]:
        def details(state: State) -> ipywidgets.DOMWidget:
            return widgets.DetailsPanel(state, lambda: self.show("Comparison").show("Activations"))

        self._side = Tabs(self.state, _SIDE | {"Details": details}, "nbm-side")
        self._lower = Tabs(self.state, _LOWER, "nbm-lower")
        self._side.show("Findings")
        self.graph = GraphView(self.state)
        self.graph.layout.height = "540px"
        return ipywidgets.HBox([self.graph, self._side], _dom_classes=["nbm-main"]), self._lower

    def _follow_selection(self, _: object) -> None:
        """A selection opens the details, unless it was made in the side panel, which the user is still reading."""
        is_selected = self.state.selected or self.state.selected_value
        if is_selected and not self._side.make(self._side.bar.current).clicked:
            self._side.show("Details")

    def _after_cell(self, _: object) -> None:
        self.state.follow_rules()

    def _toggle_opener(self) -> None:
        if self._opener is None:
            self._opener = widgets.Opener(self.state, self._first_shapes)
        opener = () if self._opener in self.children else (self._opener,)
        self.children = (self._toolbar, *opener, *self._body)


def _close_all(parts: Iterable[ipywidgets.Widget | None]) -> None:
    """ipywidgets holds every widget until it is closed, and with it the models that it shows."""
    for widget in filter(None, parts):
        _close_all(getattr(widget, "children", ()))
        widget.close()
