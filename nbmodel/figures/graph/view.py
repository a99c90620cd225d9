"""What the user has chosen to see of a graph. Each choice gives a new `View`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from heapq import heappop, heappush
from itertools import count

from nbmodel.figures.graph.items import Item
from nbmodel.figures.graph.minor import FEW_NODES, minor_nodes
from nbmodel.figures.graph.outline import SMALL_MODEL, Outline
from nbmodel.figures.graph.relatives import RELATIONS, relatives
from nbmodel.figures.graph.scene import Scene
from nbmodel.graph import Graph, NbmodelError

ENOUGH_BLOCKS = 24
MOST_BLOCKS = 56
"""A large model opens with its biggest blocks unfolded until it shows enough items, but never more than this."""
WIDEST_UNFOLDED = 1000
"""Of the models that could open unfolded, one that is wider than this does so only if it has few nodes."""


@dataclass(frozen=True, eq=False)
class View:
    outline: Outline
    is_wide: bool = False
    """Settled on opening, so that no edit folds the picture."""
    choices: Mapping[str, bool] = field(default_factory=dict)
    """Whether a block is open, by id, where that is not left to the default."""
    revealed: frozenset[str] = frozenset()
    focus: tuple[str, str] | None = None
    """One of `RELATIONS`, and the id of the item whose relatives alone are shown."""

    @classmethod
    def of(cls, graph: Graph) -> View:
        view = cls(Outline(graph))
        is_wide = 2 * FEW_NODES < view.outline.root.size <= SMALL_MODEL and view.scene.size[0] > WIDEST_UNFOLDED
        return replace(view, is_wide=True) if is_wide else view

    def moved_to(self, graph: Graph) -> View:
        """The same choices on another step of the model."""
        if graph.index is self.outline.graph.index:
            return self
        outline = Outline(graph, self.revealed)
        focus = self.focus if self.focus and self.focus[1] in outline.items else None
        return replace(self, outline=outline, focus=focus)

    @cached_property
    def scene(self) -> Scene:
        only = relatives(self.outline, *self.focus) if self.focus else None
        size = self.outline.root.size if only is None else len(only)
        if size <= (2 * FEW_NODES if self.is_wide else SMALL_MODEL):
            default = {id for id, item in self.outline.items.items() if only or item.kind != "function"}
        else:
            default = _opening(self.outline.root)
        if self.focus:
            default |= {block.id for block in self.outline.items[self.focus[1]].ancestors()}
        opened = {id for id in (*default, *self.choices) if self.choices.get(id, True)}
        return Scene(self.outline, opened, only)

    def with_block(self, id: str, is_open: bool) -> View:
        return replace(self, choices={**self.choices, id: is_open})

    def unfolded(self) -> View:
        return replace(self, choices={id: True for id, item in self.outline.items.items() if item.children})

    def folded(self) -> View:
        """As the model opened; if it is that already, or opens unfolded, down to its outermost blocks."""
        view = View(Outline(self.outline.graph) if self.revealed else self.outline, self.is_wide, focus=self.focus)
        if len(view.scene.boxes) < len(self.scene.boxes):
            return view
        return replace(view, choices={id: False for id, item in view.outline.items.items() if item.children})

    def with_minor(self, nodes: Iterable[str]) -> View:
        """With these nodes drawn on their own, if they are constants or shape arithmetic."""
        graph = self.outline.graph
        revealed = self.revealed | (minor_nodes(graph).keys() & nodes)
        return self if revealed == self.revealed else replace(self, outline=Outline(graph, revealed), revealed=revealed)

    def showing(self, item: Item) -> View:
        """With the blocks around `item` open, and without a focus that leaves it out."""
        if self.scene.shown.get(item) is item:
            return self
        choices = {**self.choices, **{block.id: True for block in item.ancestors()}}
        return replace(self, choices=choices, focus=self.focus if item in self.scene.shown else None)

    def exposing(self, nodes: Sequence[str]) -> View:
        """With each of these nodes in sight."""
        view = self.with_minor(nodes)
        items = filter(None, map(view.outline.of_node.get, nodes))
        return replace(view, choices={**view.choices, **{block.id: True for i in items for block in i.ancestors()}})

    def focused(self, relation: str | None, item: Item | None) -> View:
        if relation is None:
            return replace(self, focus=None)
        if relation not in RELATIONS:
            raise NbmodelError(f"`{relation}` is no relation. Choose one of {', '.join(RELATIONS)}, or None for all.")
        if item is None:
            raise NbmodelError(f"Select a node first, to see its {relation}.")
        return replace(self, focus=(relation, item.id))


def _opening(root: Item) -> set[str]:
    """Of blocks that repeat, only the first is opened."""
    opened, shown, order = set(), 0, count()
    queue = [(0, next(order), root)]
    while queue and shown < ENOUGH_BLOCKS:
        block = heappop(queue)[2]
        is_worthwhile = shown < ENOUGH_BLOCKS / 2 or block.size > root.size / ENOUGH_BLOCKS * 3
        if block is root or (is_worthwhile and shown + len(block.children) <= MOST_BLOCKS):
            opened.add(block.id)
            shown += len(block.children) - 1
            for child in block.children[:1] if block.kind == "repeat" else block.children:
                if child.children:
                    heappush(queue, (-child.size, next(order), child))
    return opened
