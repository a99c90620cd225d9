"""A scene with its colours and text: all that a renderer needs, and nothing that it has to decide."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nbmodel.figures import theme
from nbmodel.figures.graph import style
from nbmodel.figures.graph.items import Item
from nbmodel.figures.graph.labels import HEADING_ROOM, Label, Labeller, computed
from nbmodel.figures.graph.overlays import Coloring, Overlay, by_operator
from nbmodel.figures.graph.scene import HEADER, Scene
from nbmodel.figures.graph.style import Style
from nbmodel.graph.collector import collector_paused

if TYPE_CHECKING:
    from nbmodel.diagnosis import Finding
    from nbmodel.shapes import Tensor

MOST_BEACONS = 200
_CONTROL = "#cc79a7"
_ROUND = ("input", "output", "constant", "missing", "end", "stub")


def marks_of(findings: Iterable[Finding]) -> dict[str, str]:
    """One of `style.MARKS` for each node that a finding concerns, those of the first finding first."""
    marks: dict[str, str] = {}
    for finding in findings:
        if finding.severity != "note":
            symptom = [(finding.node_id, str(finding.severity))] if finding.node_id else []
            cause = "cause" if finding.severity == "error" else "warning"
            for id, mark in (*symptom, *((id, cause) for id in finding.cause_ids)):
                marks[id] = _worst(mark, marks.get(id, mark))
    return marks


def _worst(*marks: str) -> str:
    return min(marks, key=list(style.MARKS).index)


@dataclass(frozen=True, eq=False)
class Picture:
    scene: Scene
    shapes: Mapping[str, Tensor] = field(default_factory=dict)
    marks: Mapping[str, str] = field(default_factory=dict)
    """By node id."""
    overlay: Overlay = by_operator
    wanted: Sequence[str] = ()
    """The nodes, other than the marked ones, to point at from the edge of the view."""
    details: Mapping[str, list[str]] = field(default_factory=dict)
    """More lines for a node's tooltip."""
    terminals: Mapping[tuple[str, str], Style] = field(default_factory=dict)
    """The inputs and outputs that stand out, by the kind of their item and their key."""

    def visible(self, node: str) -> Item | None:
        """The node's item, or the one that it is folded into."""
        item = self.scene.outline.of_node.get(node)
        return self.scene.shown.get(item) if item else None

    @cached_property
    def start(self) -> Item | None:
        """Where to look first: at the first finding, or else at the top of the trunk."""
        concerned = filter(None, map(self.visible, (*self.marks, *self.wanted)))
        distances = {
            item: y + abs(x + width / 2 - self.scene.trunk)
            for item, (x, y, width, _) in self.scene.boxes.items()
            if item not in self.scene.open
        }
        return next(concerned, None) or min(distances, key=distances.__getitem__, default=None)

    @cached_property
    def marked(self) -> dict[Item, str]:
        """A folded block takes the worst mark inside it."""
        marked: dict[Item, str] = {}
        for node, mark in self.marks.items():
            if item := self.visible(node):
                marked[item] = _worst(mark, marked.get(item, mark))
        return marked

    @cached_property
    def coloring(self) -> Coloring:
        closed = (item for item in self.scene.boxes if item not in self.scene.open)
        return self.overlay([item for item in closed if item.kind == "node" or item.children])

    @cached_property
    def legend(self) -> dict[str, Style]:
        present = set(self.marked.values())
        return {**{mark: look for mark, look in style.MARKS.items() if mark in present}, **self.coloring.legend}

    def style(self, item: Item) -> Style:
        mark = style.MARKS.get(self.marked.get(item, ""))
        if item in self.scene.open:
            depth = len(item.ancestors())
            color = mark.color if mark else _CONTROL if item.kind == "body" else style.BLOCK.color
            return Style(color, min(0.045 + 0.025 * depth, 0.13), 2.5 if mark else 1, depth=depth)
        if mark:
            return mark
        if item in self.coloring.styles:
            return self.coloring.styles[item]
        if look := self.terminals.get((item.kind, item.value)):
            return look
        special = {"stub": style.STUB, "end": Style(_CONTROL, 0), "missing": Style(theme.RED, 0, 1.4, True)}
        return style.BLOCK if item.children else special.get(item.kind, style.TERMINAL)

    def radius(self, item: Item) -> float:
        return self.scene.boxes[item][3] / 2 if item.kind in _ROUND else 8 if item.children else 5

    @cached_property
    def _labeller(self) -> Labeller:
        return Labeller(self.scene, self.shapes)

    def labels(self, item: Item) -> list[Label]:
        labels = self._labeller.labels(item, self.scene.boxes[item], self.coloring.notes.get(item, ""))
        return [label for label in labels if label.text]

    def tip(self, item: Item) -> str:
        lines = self._labeller.tip(item)
        if item.node and not item.children and item.node.id in self.details:
            lines += self.details[item.node.id]
        elif item in self.coloring.notes:
            lines.append(f"{self.coloring.title}: {self.coloring.notes[item]}")
        return "\n".join(lines)

    @collector_paused()
    def to_dict(self) -> dict[str, Any]:
        """For figures/web/scene.js, which says what each part holds. Geometry goes as bytes."""
        scene = self.scene
        place = {item: at for at, item in enumerate(scene.boxes)}
        looks = {item: self.style(item) for item in place}
        styles = {look: at for at, look in enumerate(dict.fromkeys((*looks.values(), *self.legend.values())))}
        labels = [(at, label) for item, at in place.items() for label in self.labels(item)]
        anchors = {"start": 0, "middle": 1, "end": 2}
        return {
            "size": scene.size,
            "header": HEADER,
            "heading": HEADING_ROOM,
            "font": theme.FONT,
            "ids": [item.id for item in place],
            "tips": [self.tip(item) for item in place],
            "boxes": _floats([(*box, self.radius(item)) for item, box in scene.boxes.items()]),
            "traits": _floats(
                [
                    (styles[looks[item]], self._role(item), place.get(item.parent or scene.outline.root, -1))
                    for item in place
                ]
            ),
            "edges": _floats(
                [(*e[:4], place[e.source], place[e.target] if e.target else -1, e.is_captured) for e in scene.edges]
            ),
            "links": _floats([(place[source], place[target]) for source, target, _ in scene.links]),
            "labels": _floats([(at, *label[1:4], anchors[label.anchor], *label[5:]) for at, label in labels]),
            "texts": [label.text for _, label in labels],
            "farEnds": {place[stub]: place[end] for stub, end in scene.far_end.items() if end in place},
            "themes": {"light": _theme(theme.LIGHT, styles), "dark": _theme(theme.DARK, styles)},
            "legend": {"title": self.coloring.title, "entries": [[n, styles[s]] for n, s in self.legend.items()]},
            "beacons": [[place[item], name] for item, name in self._beacons().items()],
            "start": place[self.start] if self.start else -1,
        }

    def _role(self, item: Item) -> int:
        """0 for a node, 1 for one with computed nodes folded into it, 2 for a folded block and 3 for an open one."""
        return 3 if item in self.scene.open else 2 if item.children else bool(computed(item))

    def _beacons(self) -> dict[Item, str]:
        index = self.scene.outline.graph.index
        beacons: dict[Item, str] = {}
        for id in (*self.marks, *self.wanted)[:MOST_BEACONS]:
            if item := self.visible(id):
                beacons.setdefault(item, index.nodes[id].name or index.nodes[id].op)
        return beacons


def _floats(rows: list[Any]) -> bytes:
    return np.array(rows, "<f4").tobytes()


def _theme(palette: theme.Palette, styles: Iterable[Style]) -> dict[str, Any]:
    looks = [
        {"fill": look.fill(palette), "stroke": look.stroke(palette), "ink": style.INK_ON.get(look), **look._asdict()}
        for look in styles
    ]
    return {**vars(palette), "accent": theme.ACCENT, "styles": looks}
