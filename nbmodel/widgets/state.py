"""The one observable state that the panels of a workbench share."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from typing import Any, TypeVar

import traitlets

from nbmodel.checks.registry import all_checks
from nbmodel.formats import Readable
from nbmodel.graph import NbmodelError
from nbmodel.model import History, Model, load
from nbmodel.repairs.registry import all_repairs, all_transforms
from nbmodel.widgets.jobs import Jobs

T = TypeVar("T")

UNDONE_KEPT = 4


@dataclass(frozen=True)
class Question:
    """Something that is done only if the user clicks `answer`."""

    text: str
    answer: str
    proceed: Callable[[], None]


class State(traitlets.HasTraits):
    """What is open, selected and known so far. Whatever describes a model is cleared in the step that replaces it."""

    history: Any = traitlets.Any(None)
    """The `History`, or None while nothing is open. Setting it is the one way to change `model`."""
    model: Any = traitlets.Any(None, read_only=True)
    undone = traitlets.Tuple()
    """The latest few models that were undone, newest first, so that two repairs can be compared."""
    shapes: Any = traitlets.Any(None)
    """The model's shapes; None until they are inferred."""
    findings: Any = traitlets.Any(None)
    """The model's findings; None until they are known."""
    checked = traitlets.Bool(False)
    """Whether `findings` also holds what onnx.checker and onnxruntime say."""
    stalled = traitlets.Unicode("")
    """Why the diagnosis could not be finished."""
    report: Any = traitlets.Any(None)
    """The latest comparison that was made for this model."""
    selected = traitlets.Unicode(None, allow_none=True)
    """A node's id."""
    selected_value = traitlets.Unicode(None, allow_none=True)
    """The key of an input, an output or any other value."""
    selections = traitlets.Int(0)
    """Counts the calls of `select`, so that a second click on the selected node can be noticed too."""
    highlight = traitlets.Tuple()
    """The ids of nodes to light up."""
    diff: Any = traitlets.Any(None)
    """Two models, before and after, for the graph to show in one picture."""
    overlay: Any = traitlets.Any(None)
    """A title, and a number for each node id to colour the graph by."""
    inputs: Any = traitlets.Any(None)
    """What the executor feeds: an image, a folder or an .npz. None stands for the samples."""
    error = traitlets.Unicode("")
    """What went wrong in the last click or job, for the user."""
    notice = traitlets.Unicode("")
    """What the last click is doing, or has done."""
    question: Any = traitlets.Any(None)

    def __init__(self, model: Model | None = None) -> None:
        super().__init__()
        self.lock = threading.RLock()
        """Held while a click or a result changes anything. JupyterLab delivers clicks on a thread of their own."""
        self.jobs = Jobs()
        self.asks_runtime = False
        """Whether each model is also loaded in onnxruntime, which takes a process."""
        self._started = False
        self._rules: object = None
        if model is not None:
            self.open(model)

    @classmethod
    def of(cls, source: State | Model | Readable | None) -> State:
        if isinstance(source, State):
            return source
        return cls(None if source is None else load(source))

    def start(self) -> None:
        """Work out shapes and findings from now on. Views call it once they are drawn, so that drawing comes first."""
        if not self._started:
            self._started = True
            self._diagnose()

    def open(self, model: Model) -> None:
        """Begin a new history."""
        with self.lock:
            self.select()
            self.inputs = None
            self.history = History.of(model)

    def push(self, model: Model) -> None:
        """Make `model` the next step."""
        with self.lock:
            if model is self.model:
                self.notice = "There was nothing to change."
            else:
                self.history = self.history.push(model)

    def replace(self, model: Model) -> None:
        """Look at the current step anew: at other sizes, or for another target."""
        with self.lock:
            self.history = self.history.with_current(model)

    def follow_rules(self) -> None:
        """Diagnose again if a check, a repair or a transform was defined since the last time."""
        with self.guard():
            if self._rules is not None and self._rules != _rules():
                self.replace(copy(self.model))

    def select(self, node: str | None = None, value: str | None = None) -> None:
        with self.lock, self.hold_trait_notifications():
            self.selected, self.selected_value = node, value
            self.selections += 1

    @contextmanager
    def guard(self) -> Iterator[None]:
        """For callbacks, where nobody would see an exception: takes the lock and shows what is raised as `error`."""
        with self.lock:
            try:
                yield
            except Exception as error:
                self._fail(_said(error))

    def background(
        self,
        lane: str,
        work: Callable[[threading.Event], T],
        done: Callable[[T], None],
        failed: Callable[[str], None] | None = None,
    ) -> None:
        """Call `work(stop)` on another thread, and then `done(result)` or `failed(message)` under `guard`.

        Neither is called once `stop` is set: by the next job of the lane, by `jobs.cancel(lane)`, or by a new model.
        """

        def job(stop: threading.Event) -> None:
            try:
                result = work(stop)
            except Exception as error:
                with self.guard():
                    if not stop.is_set():
                        (failed or self._fail)(_said(error))
            else:
                with self.guard():
                    if not stop.is_set():
                        done(result)

        self.jobs.start(lane, job)

    def perform(self, doing: str, work: Callable[[], T], done: Callable[[T], None]) -> None:
        """The slow part of a click: `notice` says `doing` until the work, which runs in the background, has ended."""

        def finish(result: T) -> None:
            self.notice = ""
            done(result)

        self.notice = doing
        self.background(doing, lambda _: work(), finish)

    def _fail(self, message: str) -> None:
        self.notice, self.error = "", message

    @traitlets.observe("history")
    def _follow_history(self, change: Any) -> None:
        with self.lock:
            model = self.history.current
            if model is self.model:
                return
            self.jobs.cancel()
            index = model.snapshot.index
            with self.hold_trait_notifications():
                self.set_trait("model", model)
                self.undone = _undone(change.old, change.new, self.undone)
                self.shapes = self.findings = self.report = self.diff = self.overlay = self.question = None
                self.checked, self.highlight = False, ()
                self.stalled = self.error = self.notice = ""
                if self.selected not in index.nodes:
                    self.selected = None
                if self.selected_value not in index.values:
                    self.selected_value = None
            self._diagnose()

    def _diagnose(self) -> None:
        model = self.model
        if model is None or not self._started:
            return

        def stall(reason: str) -> None:
            self.stalled = reason

        def inferred(shapes: Any) -> None:
            self.background("findings", diagnose, diagnosed, stall)
            self.shapes = shapes

        def diagnose(_: object) -> Any:
            self._rules = _rules()
            return model.findings

        def diagnosed(findings: Any) -> None:
            if self.asks_runtime:
                self.background("check", lambda _: model.check(), checked, stall)
            self.findings = findings

        def checked(findings: Any) -> None:
            with self.hold_trait_notifications():
                self.findings, self.checked = findings, True

        self.background("shapes", lambda _: model.shapes, inferred, stall)


def _rules() -> object:
    return all_checks(), all_repairs(), all_transforms()


def _undone(old: History | None, new: History, earlier: tuple[Model, ...]) -> tuple[Model, ...]:
    if old is None or old.models[0] is not new.models[0]:
        return ()
    left = (old.current,) if new.position < old.position else ()
    done = new.models[: new.position + 1]
    return tuple(model for model in dict.fromkeys((*left, *earlier)) if model not in done)[:UNDONE_KEPT]


def _said(error: Exception) -> str:
    return str(error) if isinstance(error, NbmodelError) else f"{type(error).__name__}: {error}"
