"""Give a region of a graph another layout.

Nodes that work in any layout form regions between those that do not. A region takes another layout wherever that
cancels more transposes at its border than it adds, so the clean-up comes to an end.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

from nbmodel.graph import Change, Draft, Graph, Node
from nbmodel.repairs.cleanups.layouts import Mobile, Perm, inverse, is_identity, is_measure, mobile
from nbmodel.repairs.cleanups.operands import fixed, maker


def moves(graph: Graph, perms: dict[Node, Perm]) -> Iterator[Change]:
    """Changes after which more of the transposes `perms` cancel than were added."""
    taken: set[Node] = set()
    for region in _regions(graph, perms):
        border = region.before.keys() | region.after.keys()
        wishes = Counter(
            [*region.before.values(), *(inverse(p) for p in region.after.values() if len(p) == region.rank)]
        )
        best = max((perm for perm, _ in wishes.most_common(4)), key=region.gain, default=None)
        # What a region gains depends on its neighbour staying as it is.
        if best and region.gain(best) > 0 and taken.isdisjoint(border):
            taken |= border
            yield partial(region.move, perm=best)


def _regions(graph: Graph, perms: dict[Node, Perm]) -> Iterator[_Region]:
    """The regions that touch a transpose."""
    index = graph.index
    mobiles = cache(partial(mobile, graph))
    seen: set[Node] = set()

    def neighbours(member: Mobile) -> Iterator[Node]:
        for position in member.data:
            key = index.input(member.node, position)
            before = index.producer(key)
            if before and (found := mobiles(before)) and not found.drops:
                yield before
        for key in () if member.drops else index.outputs[member.node.id]:
            yield from (node for node in index.readers(key) if (m := mobiles(node)) and key in _data(graph, m))

    for transpose in perms:
        for start in (index.producer(index.input(transpose, 0)), *index.readers(index.outputs[transpose.id][0])):
            members, todo = [], [start] if start else []
            while todo:
                node = todo.pop()
                if (
                    node not in seen
                    and index.scope_of[node.id] == index.scope_of[transpose.id]
                    and (m := mobiles(node))
                ):
                    seen.add(node)
                    members.append(m)
                    todo += neighbours(m)
            if len({member.rank for member in members}) == 1:
                yield _Region(graph, perms, members)


def _data(graph: Graph, member: Mobile) -> list[str]:
    return [graph.index.input(member.node, position) for position in member.data]


@dataclass(frozen=True)
class _Region:
    graph: Graph
    perms: dict[Node, Perm]
    members: list[Mobile]

    @property
    def rank(self) -> int:
        return self.members[0].rank

    @cached_property
    def made(self) -> dict[str, Mobile]:
        return {key: member for member in self.members for key in self.graph.index.outputs[member.node.id] if key}

    @cached_property
    def entering(self) -> list[str]:
        keys = dict.fromkeys(key for member in self.members for key in _data(self.graph, member))
        return [key for key in keys if key not in self.made or self.made[key].drops]

    @cached_property
    def before(self) -> dict[Node, Perm]:
        makers = (maker(self.graph, key, "Transpose") for key in self.entering)
        return {node: self.perms[node] for node in makers if node in self.perms}

    @cached_property
    def after(self) -> dict[Node, Perm]:
        return {
            node: self.perms[node] for key in self.made for node in self.graph.index.readers(key) if node in self.perms
        }

    @cached_property
    def _inner_reads(self) -> set[tuple[Node, int]]:
        return {(member.node, position) for member in self.members for position in member.data}

    def _is_needed_outside(self, key: str, but: Callable[[Node], bool] = lambda node: False) -> bool:
        index = self.graph.index
        return key in index.returned or any(
            read == key and (reader, position) not in self._inner_reads
            for reader in index.readers(key)
            if not but(reader)
            for position, read in enumerate(index.inputs[reader.id])
        )

    def gain(self, perm: Perm) -> int:
        """How many transposes fewer there would be, at least."""
        if not self.before.keys().isdisjoint(self.after) or any(key in self.made for key in self.entering):
            return 0
        gain = 0
        for key in self.entering:
            if (node := self.graph.index.producer(key)) in self.before:
                gain += (not self._is_needed_outside(key, but=is_measure)) - (self.before[node] != perm)
            else:
                gain -= fixed(self.graph, key) is None
        for key, member in self.made.items():
            back = member.output_perm(perm)
            gain -= not is_identity(back) and self._is_needed_outside(
                key, but=lambda n: n in self.after or is_measure(n)
            )
            gain += sum(self.after.get(node) == inverse(back) for node in self.graph.index.readers(key))
        return gain

    def move(self, draft: Draft, perm: Perm) -> None:
        """Put transposes all around the region. The next round joins them with those that were there."""
        index = self.graph.index
        suffix = "nchw" if perm == (0, 2, 3, 1) else "transposed"
        names = {key: draft.fresh(f"{index.values[key].name}_{suffix}") for key in self.made}
        for member in sorted(self.members, key=lambda member: index.position[member.node.id]):
            node = member.node
            for position, key in zip(member.data, _data(self.graph, member), strict=True):
                if key not in names:
                    names[key] = self._entered(draft, node, key, perm, f"{index.values[key].name}_{suffix}")
                draft.set_input(node, position, names[key])
            member.move(draft, perm)
            back = member.output_perm(perm)
            if member.drops and is_identity(back):
                continue
            draft.update(node, outputs=[names.get(key, "") for key in index.outputs[node.id]])
            for key, name in zip(index.outputs[node.id], node.outputs, strict=True):
                if key and self._is_needed_outside(key):
                    draft.after(node, draft.new_node("Transpose", [names[key]], [name], near=name, perm=list(back)))

    def _entered(self, draft: Draft, reader: Node, key: str, perm: Perm, wish: str) -> str:
        if (tensor := fixed(self.graph, key)) is not None:
            array = self.graph.weights.array(tensor)
            array = array.reshape((1,) * (self.rank - array.ndim) + array.shape)
            return draft.constant(reader, array.transpose(inverse(perm)), wish)
        name, old = draft.fresh(wish), self.graph.index.values[key].name
        draft.before(reader, draft.new_node("Transpose", [old], [name], near=old, perm=list(inverse(perm))))
        return name
