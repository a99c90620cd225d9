"""The things that a graph's picture is made of."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from nbmodel.graph import Node

Kind = Literal["node", "input", "output", "constant", "missing", "end", "stub", "group", "repeat", "body", "function"]


@dataclass(slots=True, eq=False, repr=False)
class Item:
    """A node, a labelled end of a value, or a block of other items."""

    id: str
    """The same from one step of a model's history to the next. That of a node is the node's id."""
    kind: Kind
    title: str
    note: str = ""
    node: Node | None = None
    """What a click selects."""
    value: str = ""
    """The key of the value whose shape it shows."""
    children: list[Item] = field(default_factory=list)
    """In running order."""
    parent: Item | None = None
    size: int = 0
    """How many nodes it stands for."""
    tucked: tuple[Node, ...] = ()
    """The constants and the shape arithmetic that are folded into it."""

    def __repr__(self) -> str:
        return f"Item({self.kind} {self.id!r})"

    def walk(self) -> Iterator[Item]:
        """Itself and all within, each block before its contents."""
        todo = [self]
        while todo:
            item = todo.pop()
            yield item
            todo += item.children[::-1]

    def ancestors(self) -> list[Item]:
        """The blocks around it, outermost first, without the root."""
        found = []
        block = self.parent
        while block and block.parent:
            found.append(block)
            block = block.parent
        return found[::-1]


class Link(NamedTuple):
    source: Item
    target: Item
    value: str = ""
    is_captured: bool = False


def block(id: str, kind: Kind, title: str, children: list[Item], note: str = "", node: Node | None = None) -> Item:
    item = Item(id, kind, title, note, node, children=children, size=sum(child.size for child in children))
    for child in children:
        child.parent = item
    return item
