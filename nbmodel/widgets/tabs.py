"""Tabs whose pages are made when they are first opened."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import htpy as h
import ipywidgets
import traitlets

from nbmodel.figures.markup import hint, tag
from nbmodel.widgets.panel import Panel
from nbmodel.widgets.plot import Plot
from nbmodel.widgets.state import State


class Page(ipywidgets.VBox):
    """A tab's widget, and below it the figures that it asks for."""

    def __init__(self, content: ipywidgets.DOMWidget) -> None:
        super().__init__([content], _dom_classes=["nbm-page"])
        self.content = content
        self._plots: list[Plot] = []
        if isinstance(content, Panel):
            content.observe(self._draw_figures, "figures")
            self._draw_figures()

    def show(self, shown: bool) -> None:
        if self.content.has_trait("shown"):
            self.content.shown = shown
        self.layout.display = None if shown else "none"

    def _draw_figures(self, _: object = None) -> None:
        figures = self.content.figures
        self._plots += [Plot() for _ in figures[len(self._plots) :]]
        for position, plot in enumerate(self._plots):
            plot.figure = figures[position] if position < len(figures) else None
        self.children = (self.content, *self._plots[: len(figures)])


class TabBar(Panel):
    follows = ("findings",)
    needs_model = False
    current = traitlets.Unicode("")

    def __init__(self, state: State, titles: list[str]) -> None:
        self._titles = titles
        super().__init__(state)
        self.observe(self.refresh, "current")

    def render(self) -> h.Node:
        unopened = not self.current and hint("The comparison runs by itself after each repair.")
        return self.form(self._choose, row=False)[
            h.div(".nbm-tabs", role="tablist")[map(self._tab, self._titles), unopened]
        ]

    def _tab(self, title: str) -> h.Element:
        faults = [found for found in self.state.findings or () if found.severity != "note"]
        badge = [" ", tag(str(len(faults)), faults[0].severity)] if faults and title == "Findings" else None

        chosen = str(title == self.current).lower()
        return h.button(role="tab", name="title", value=title, aria_selected=chosen)[title, badge]

    def _choose(self, title: str) -> None:
        self.current = title


class Tabs(ipywidgets.VBox):
    def __init__(self, state: State, makers: Mapping[str, Callable[[State], ipywidgets.DOMWidget]], css: str) -> None:
        self.bar = TabBar(state, list(makers))
        super().__init__([self.bar], _dom_classes=[css])
        self._state, self._makers = state, makers
        self._pages: dict[str, Page] = {}
        self.bar.observe(self._turn, "current")

    def make(self, title: str) -> ipywidgets.DOMWidget:
        """A tab's widget, made now if need be."""
        if title not in self._pages:
            page = self._pages[title] = Page(self._makers[title](self._state))
            page.show(title == self.bar.current)
            self.children = (self.bar, *self._pages.values())
        return self._pages[title].content

    def show(self, title: str) -> ipywidgets.DOMWidget:
        self.bar.current = title
        return self.make(title)

    def _turn(self, _: object) -> None:
        self.make(self.bar.current)
        for title, page in self._pages.items():
            page.show(title == self.bar.current)
