"""The base of the panels: HTML that Python renders from the state, with clicks that come back as method calls."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, ClassVar, TypeVar

import anywidget
import htpy as h
import traitlets

from nbmodel.figures import assets
from nbmodel.figures.markup import hint, prose, short_name
from nbmodel.formats import Readable
from nbmodel.graph import NbmodelError
from nbmodel.model import Model
from nbmodel.widgets.state import Question, State

T = TypeVar("T")
Action = Callable[..., object]
_RENDERS_KEPT = 4
"""A click may be on its way while the panel is redrawn, so the buttons of the last few renders still answer."""


class Panel(anywidget.AnyWidget):
    """Subclasses give `render`, and name in `follows` the traits of the state that it reads. htpy escapes all text."""

    # Given a path, anywidget would watch the file and never let go of a panel.
    _esm = assets.script(Path(__file__).parent / "web" / "panel.js")
    _css = (assets.WEB / "panel.css").read_text(encoding="utf-8")
    follows: ClassVar[tuple[str, ...]] = ()
    needs_model: ClassVar[bool] = True

    html = traitlets.Unicode().tag(sync=True)
    shown = traitlets.Bool(True)
    """A panel behind another tab does no work."""
    figures: Any = traitlets.Any(())
    """Plotly figures for the workbench to draw below the panel."""

    def __init__(self, source: State | Model | Readable | None, asks_runtime: bool = False) -> None:
        self.state = State.of(source)
        self.state.asks_runtime |= asks_runtime
        self.clicked = False
        """Whether a click in this panel is being handled right now."""
        self._alone = self.state is not source
        self._tokens = itertools.count()
        self._actions: deque[dict[str, Action]] = deque(maxlen=_RENDERS_KEPT)
        self._drawn_for = self.state.model
        self._fetched: dict[str, tuple[object, Callable[[Callable[[Any], h.Node]], h.Node]]] = {}
        self.reset()
        with self.state.lock:
            super().__init__(html=self._html())
            messages = ("error", "notice", "question") if self._alone else ()
            self.state.observe(self.refresh, ["model", *self.follows, *messages])
        self.observe(self.refresh, "shown")
        self.on_msg(self._receive)
        if self._alone:
            self.state.start()

    def render(self) -> h.Node:
        raise NotImplementedError

    def reset(self) -> None:
        """Forget whatever was worked out for the previous model."""

    def refresh(self, _: object = None) -> None:
        with self.state.guard():
            if self.state.model is not self._drawn_for:
                # A late click on a button that was made for another model must do nothing.
                self._drawn_for = self.state.model
                self._actions.clear()
                self._fetched.clear()
                self.reset()
            if self.shown:
                self.html = self._html()

    def _html(self) -> str:
        self._actions.append({})
        self._figures: list[object] = []
        content = self.render() if self.state.model or not self.needs_model else hint("No model is open.")
        html = str(h.fragment[h.div[self.message()] if self._alone else None, content])
        self.figures = tuple(self._figures)
        return html

    def draw(self, *figures: object) -> None:
        """While rendering: ask for these plotly figures below the panel."""
        self._figures += [figure for figure in figures if figure is not None]

    def later(self, doing: str, subject: object, work: Callable[[], T], show: Callable[[T], h.Node]) -> h.Node:
        """While rendering: `show(work())`, with the work done once for each `subject`, in the background."""
        return self._later(doing, subject, lambda _: work(), show, lambda: hint(doing))

    def stoppable(self, doing: str, subject: object, work: Callable[[Event], T], show: Callable[[T], h.Node]) -> h.Node:
        """Like `later`, with a Stop button that sets the event which `work` is given."""

        def stop() -> None:
            self.state.jobs.cancel(self._lane(doing))
            self._fetched[doing] = (
                subject,
                lambda _: row("Stopped.", "Run again", lambda: self._fetched.pop(doing, None)),
            )

        def row(text: str, label: str, action: Action) -> h.Node:
            return h.div(".nbm-row")[hint(text), self.button(label, lambda act: act(), action)]

        return self._later(doing, subject, work, show, lambda: row(doing, "Stop", stop))

    def _lane(self, doing: str) -> str:
        return f"{id(self)} {doing}"

    def _later(
        self,
        doing: str,
        subject: object,
        work: Callable[[Event], T],
        show: Callable[[T], h.Node],
        waiting: Callable[[], h.Node],
    ) -> h.Node:
        def settle(view: Callable[[Callable[[T], h.Node]], h.Node]) -> None:
            self._fetched[doing] = subject, view
            self.refresh()

        if doing not in self._fetched or self._fetched[doing][0] != subject:
            self._fetched[doing] = subject, lambda _: waiting()
            self.state.background(
                self._lane(doing),
                work,
                lambda result: settle(lambda show: show(result)),
                lambda message: settle(lambda _: h.div(".nbm-card.nbm-error")[prose(message)]),
            )
        return self._fetched[doing][1](show)

    def _receive(self, _: object, content: dict[str, Any], _buffers: object) -> None:
        state = self.state
        with state.guard():
            action = next((found[content["action"]] for found in self._actions if content["action"] in found), None)
            if action is None:
                return
            state.error, state.question = "", None
            if not state.notice.endswith("…"):
                state.notice = ""
            self.clicked = True
            try:
                action(**content["fields"])
            finally:
                self.clicked = False
            self.refresh()

    def bind(self, action: Action, *args: object) -> str:
        """A token that calls `action(*args, **form_fields)`. Without `args` it also holds for later models."""
        token = str(next(self._tokens)) if args else action.__name__
        self._actions[-1][token] = partial(action, *args)
        return token

    def button(self, label: h.Node, action: Action, *args: object, look: str = "button", **attrs: Any) -> h.Element:
        classes = "nbm-button nbm-primary" if look == "primary" else f"nbm-{look}"
        return h.button(class_=classes, type="button", data_click=self.bind(action, *args), **attrs)[label]

    def link(self, label: h.Node, action: Action, *args: object, **attrs: Any) -> h.Element:
        return self.button(label, action, *args, look="link", **attrs)

    def form(
        self, action: Action, *args: object, row: bool = True, live: bool = False, key: object = None
    ) -> h.Element:
        """A form whose fields become keyword arguments. A `live` one is sent whenever a field changes.

        What the user has typed stays through redraws, until `key` changes.
        """
        token = self.bind(action, *args)
        return h.form(class_={"nbm-row": row}, data_submit=token, data_live=live, data_key=str(key), autocomplete="off")

    def node_link(self, node_id: str) -> h.Element:
        index = self.state.model.snapshot.index
        return self.link(index.label(index.nodes[node_id]), self.state.select, node_id)

    def named(self, name: str) -> h.Element:
        """A name from a message. One that stands for a node or a value selects it."""
        index = self.state.model.snapshot.index
        if name in index.nodes:
            return self.link(short_name(name), self.state.select, name)
        return self.value_link(name) if name in index.values else h.code[name]

    def value_link(self, key: str) -> h.Element:
        producer = self.state.model.snapshot.index.producer(key)
        return self.link(short_name(key), self.state.select, producer and producer.id, key)

    def save_form(self, label: str, suffix: str, write: Callable[[Path], object]) -> h.Element:
        """A file name, made from the model's and `suffix`, and a button that writes the file."""
        name = Path(self.state.model.name).stem + suffix
        return self.form(self._save, write)[
            h.input(".nbm-grow", name="path", value=name, required=True, aria_label=f"{label}: file name"),
            h.button(".nbm-button")[label],
        ]

    def path_form(self, label: str, about: str, read: Callable[[str], object]) -> h.Element:
        """A field for a file to read, and a button."""
        return self.form(lambda read, path: read(path.strip()), read)[
            h.input(".nbm-grow", name="path", placeholder=about, required=True, aria_label=about),
            h.button(".nbm-button")[label],
        ]

    def _save(self, write: Callable[[Path], object], path: str) -> None:
        file = Path(path.strip()).expanduser().absolute()

        def save() -> None:
            # Not in the background, where the next click could drop the write or its error.
            self.state.notice = f"Writing `{file.name}`…"
            write(file)
            self.state.notice = f"Saved `{file}`."

        if file.is_dir():
            raise NbmodelError(f"`{file}` is a folder. Add a file name.")
        if file.exists():
            self.state.question = Question(f"`{file}` exists. Replace it?", "Replace", save)
        else:
            save()

    def message(self) -> h.Element | None:
        """The error, question or notice that the last click led to."""
        state = self.state
        if state.error:
            close = self.link("Dismiss", self._dismiss)
            return h.div(".nbm-status.nbm-row.nbm-error", role="alert")[h.span(".nbm-grow")[prose(state.error)], close]
        if question := state.question:
            return h.div(".nbm-status.nbm-row.nbm-warning", role="alert")[
                h.span(".nbm-grow")[prose(question.text)],
                self.button(question.answer, lambda asked: asked.proceed(), question),
                self.button("Cancel", self._dismiss),
            ]
        if state.notice:
            return h.div(".nbm-status.nbm-row", role="status")[hint(state.notice)]
        return None

    def _dismiss(self) -> None:
        """Every click clears the messages, so nothing is left to do."""
