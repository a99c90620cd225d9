"""The graph panel."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import anywidget
import traitlets

from nbmodel.figures import assets
from nbmodel.figures.graph import overlays
from nbmodel.figures.graph.items import Item
from nbmodel.figures.graph.picture import Picture, marks_of
from nbmodel.figures.graph.relatives import RELATIONS
from nbmodel.figures.graph.search import Match, search
from nbmodel.figures.graph.view import View
from nbmodel.graph import NbmodelError
from nbmodel.graph.snapshot import unknown
from nbmodel.widgets.graph_still import Still
from nbmodel.widgets.plot import WEB, Library
from nbmodel.widgets.state import State

if TYPE_CHECKING:
    from nbmodel.figures.graph.changes import Changes
    from nbmodel.formats import Readable
    from nbmodel.model import Model

MOST_REVEALED = 100
"""So many marked or lit nodes are taken out of the shape arithmetic that they are folded into."""
_FOLLOWED = ("model", "shapes", "findings", "selected", "selected_value", "highlight", "diff", "overlay", "error")
_GIVEN = "given"


class GraphView(anywidget.AnyWidget):
    """A model's graph, alone or on a workbench's `State`. Each control of its toolbar is one of its methods."""

    _esm = assets.script(WEB / "graph.js")
    _css = "\n".join((folder / "graph.css").read_text(encoding="utf-8") for folder in (assets.WEB, WEB))
    _library = traitlets.Unicode().tag(sync=True)
    _picture = traitlets.Dict().tag(sync=True)
    _pointed = traitlets.Dict().tag(sync=True)
    _controls = traitlets.Dict().tag(sync=True)

    def __init__(self, model: State | Model | Readable) -> None:
        # First, so that the browser unpacks plotly.js while the model is read.
        super().__init__(_library=Library.shared().model_id)
        self.state = State.of(model)
        if self.state.model is None:
            raise NbmodelError("There is no graph to show. Pass a model, or open one first.")
        self._shows_errors = self.state is not model
        self._still = Still(self.state)
        self._seen: dict[str, Any] = dict.fromkeys(_FOLLOWED)
        self._lineage: object = None
        self._view: View
        self._openings = self._visits = 0
        self._coloring, self._overlay = "operator", overlays.by_operator
        self._changes: Changes | None = None
        self._query, self._match = "", 0
        self._matches: list[Match] = []
        self._clicked: str | None = None
        self._painted: tuple[object, ...] = ()
        with self.state.lock:
            self._follow()
            self.state.observe(self._follow, _FOLLOWED)
        self.on_msg(self._receive)
        self.state.start()

    def search(self, query: str) -> list[str]:
        """Light up what fits `query` by name, operator, type or shape, and go to the first. Returns the node ids."""
        with self.state.lock:
            self._query = query
            self._find()
            self.step(0)
            return [match.node for match in self._matches if match.node]

    def step(self, by: int = 1) -> None:
        """Go to the next match of the search, or with -1 to the previous one."""
        with self.state.lock:
            if self._matches:
                self._match = (self._match + by) % len(self._matches)
                match = self._matches[self._match]
                self._select(self._view.outline.item_for(*match), *match)
                self._visit(*match)
            self._show()

    def show_only(self, relation: str | None) -> None:
        """Show only the "neighbours", "ancestors" or "descendants" of the selected node; with None, everything."""
        with self.state.lock:
            self._view = self._view.focused(relation, self._selected())
            self._visits += 1
            self._show()

    def color(self, name: str) -> None:
        """Colour by "operator", "type", "parameters", "multiply-adds", "memory", "time" or "stage"."""
        if name not in overlays.NAMES:
            raise unknown("overlay", name, overlays.NAMES)
        with self.state.lock:
            self._coloring = name
            self._recolor()
            self.state.overlay = self.state.diff = None
            self._show()

    def fold(self) -> None:
        """Fold the graph as it was at first; once more, down to its outermost blocks."""
        with self.state.lock:
            self._change(self._view.folded())

    def unfold(self) -> None:
        with self.state.lock:
            self._change(self._view.unfolded())

    def display_in(self, widget: Any = None) -> None:
        """Display `widget`, which holds this view, and below it a still picture for when the kernel is gone."""
        self._still.display(widget or self, lambda: self.picture)

    def close(self) -> None:
        if self.comm is not None and hasattr(self, "picture"):
            self.state.unobserve(self._follow, _FOLLOWED)
        super().close()

    def _ipython_display_(self) -> None:
        self.display_in()

    # What the browser asks for

    def _receive(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        actions: dict[str, Any] = {
            **{name: getattr(self, name) for name in ("search", "step", "show_only", "color", "fold", "unfold")},
            "select": self._click,
            "set_open": self._set_open,
            "show_minor": self._show_minor,
        }
        with self.state.guard():
            self.state.error = ""
            actions[message["action"]](*message["args"])

    def _click(self, id: str | None) -> None:
        item = self._view.outline.items.get(id) if id else None
        node = item.node.id if item and item.node else None
        self._select(item, node, item.value if item and not node else None)
        self._show()

    def _set_open(self, id: str, is_open: bool) -> None:
        self._view = self._view.with_block(id, is_open)
        if (block := self._view.outline.items.get(id)) and block.kind == "function":
            self._click(id)
        self._show()

    def _show_minor(self, id: str) -> None:
        if item := self._view.outline.items.get(id):
            self._change(self._view.with_minor(node.id for node in item.tucked if node.op != "Constant"))

    def _select(self, item: Item | None, node: str | None, value: str | None) -> None:
        """A block, or a node that only a difference shows, is selected here but not in the other panels."""
        index = self.state.model.snapshot.index
        node, value = node if node in index.nodes else None, value if value in index.values else None
        self._seen |= {"selected": node, "selected_value": value}
        self._clicked = item.id if item else None
        self.state.select(node, value)

    def _change(self, view: View) -> None:
        self._view = view
        self._show()

    # Following the state

    def _follow(self, _: object = None) -> None:
        state = self.state
        now = {name: getattr(state, name) for name in _FOLLOWED}
        changed = {name for name in _FOLLOWED if now[name] is not self._seen[name]}
        self._seen = now
        if "model" in changed:
            self._take_model()
        if "diff" in changed:
            self._take_diff()
        if changed & {"model", "shapes", "diff"}:
            self._find()
        if changed & {"model", "findings", "highlight"}:
            concerned = [*marks_of(state.findings or ()), *state.highlight]
            self._view = self._view.with_minor(concerned[:MOST_REVEALED])
        if changed & {"selected", "selected_value"}:
            self._clicked = None
            self._visit(state.selected, state.selected_value)
        self._show()
        if changed & {"shapes", "findings"}:
            self._still.update(self.picture)

    def _take_model(self) -> None:
        graph = self.state.model.snapshot
        self._is_opening = graph.lineage is not self._lineage
        if self._is_opening:
            self._lineage, self._view, self._clicked = graph.lineage, View.of(graph), None
            self._openings += 1
        else:
            self._view = self._view.moved_to(graph)
        self._changes = None
        self._recolor()

    def _take_diff(self) -> None:
        from nbmodel.figures.graph.changes import Changes

        def show(changes: Changes) -> None:
            self._changes = changes
            self._change(self._view.moved_to(changes.graph).with_minor(changes.edits[:MOST_REVEALED]))

        if pair := self.state.diff:
            self.state.background("graph diff", lambda _: Changes.of(pair[0].diff(pair[1])), show)
        else:
            self.state.jobs.cancel("graph diff")
            self._changes, self._view = None, self._view.moved_to(self.state.model.snapshot)

    def _recolor(self) -> None:
        name, graph, inputs = self._coloring, self.state.model.snapshot, self.state.inputs

        def show(overlay: Any) -> None:
            self._overlay = overlay
            self._show()

        def fail(message: str) -> None:
            self._coloring, self.state.error = "operator", f"The graph cannot be coloured by {name}. {message}"
            self._show()

        self._overlay = overlays.by_operator
        self.state.jobs.cancel("graph overlay")
        if name != "operator":
            self.state.background("graph overlay", partial(overlays.overlay_named, name, graph, inputs), show, fail)

    def _find(self) -> None:
        self._matches, self._match = search(self._view.outline.graph, self._shapes(), self._query), 0

    def _visit(self, node: str | None, value: str | None) -> None:
        """Open whatever hides a node or a value, and have the browser bring it into view."""
        self._view = self._view.with_minor([node] if node else [])
        if item := self._view.outline.item_for(node, value):
            self._clicked = item.id
            self._view = self._view.showing(item)
            self._visits += 1

    def _selected(self) -> Item | None:
        clicked = self._view.outline.items.get(self._clicked) if self._clicked else None
        return clicked or self._view.outline.item_for(self.state.selected, self.state.selected_value)

    def _shapes(self) -> Any:
        return self._changes.shapes if self._changes else self.state.shapes or {}

    # What the browser is sent

    def _show(self) -> None:
        state, scene = self.state, self._view.scene
        painted = (
            scene,
            state.shapes,
            state.findings or None,
            state.highlight,
            state.overlay,
            self._overlay,
            self._changes,
        )
        with self.hold_sync():
            if not self._painted or any(new is not old for new, old in zip(painted, self._painted, strict=True)):
                self._painted, self.picture = painted, self._paint()
                news = {"name": state.model.name, "opening": self._openings, "isOpening": self._is_opening}
                self._picture = self.picture.to_dict() | news
            self._is_opening &= state.findings is None
            selected = scene.shown.get(item) if (item := self._selected()) else None
            lit = map(self.picture.visible, (*state.highlight, *(match.node or "" for match in self._matches)))
            ids = list(dict.fromkeys(item.id for item in lit if item))
            self._pointed = {"id": selected and selected.id, "lit": ids, "visit": self._visits}
            self._controls = self._toolbar(selected is not None)

    def _paint(self) -> Picture:
        state, scene = self.state, self._view.scene
        if self._changes:
            return self._changes.picture(scene)
        overlay = overlays.Numbers(*state.overlay) if state.overlay else self._overlay
        return Picture(scene, self._shapes(), marks_of(state.findings or ()), overlay, state.highlight)

    def _toolbar(self, has_selection: bool) -> dict[str, Any]:
        state, focus = self.state, self._view.focus
        colors = [(name, f"By {name}", False) for name in overlays.NAMES]
        given = "Difference" if state.diff else state.overlay and state.overlay[0]
        is_pending = self._coloring != "operator" and self._overlay is overlays.by_operator
        return {
            "search": {"query": self._query, "at": self._match, "total": len(self._matches)},
            "focus": {
                "value": focus[0] if focus else "",
                "options": [("", "All nodes", False), *((name, name.title(), not has_selection) for name in RELATIONS)],
            },
            "color": {
                "value": _GIVEN if given else self._coloring,
                "options": colors + [(_GIVEN, given, True)] * bool(given),
            },
            "isBusy": is_pending or bool(state.diff and not self._changes),
            "message": state.error if self._shows_errors else "",
        }
