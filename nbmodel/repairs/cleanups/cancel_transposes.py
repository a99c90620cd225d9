"""Cancel the transposes that change a layout back and forth.

Nodes that work in any layout form regions between those that do not. A region takes another layout wherever that
cancels more transposes at its border than it adds, so each round leaves fewer than the last.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

from nbmodel.graph import Change, Draft, Graph, Node
from nbmodel.repairs.cleanups.layouts import Mobile, Perm, inverse, mobile
from nbmodel.repairs.cleanups.operands import fixed, maker, nodes_of, rank, setting, traced
from nbmodel.repairs.cleanups.rounds import cleanup
from nbmodel.repairs.registry import Edit
from nbmodel.repairs.rewiring import splice


@cleanup("cancel-transposes")
def cancel_transposes(graph: Graph) -> Edit | None:
    """Cancel transposes between layers; inputs and outputs keep their layout."""
    perms = {node: perm for node in nodes_of(graph, "Transpose") if (perm := _perm(graph, node))}
    changes = list(_joins(graph, perms)) or list(_moves(graph, perms))
    return Edit("Cancel layout transposes", changes) if changes else None


def _perm(graph: Graph, node: Node) -> Perm:
    return tuple(node.attrs.get("perm") or reversed(range(rank(graph, graph.index.input(node, 0)) or 0)))


def _then(first: Perm, second: Perm) -> Perm:
    """One transpose that does both."""
    return tuple(first[axis] for axis in second)


def _is_identity(perm: Perm) -> bool:
    return perm == tuple(range(len(perm)))


def _joins(graph: Graph, perms: dict[Node, Perm]) -> Iterator[Change]:
    """Join transposes in a row, and remove those that repeat another or move nothing."""
    index = graph.index
    origins: dict[str, tuple[str, Perm]] = {}
    first: dict[tuple[str, str, Perm], str] = {}
    spare: dict[Node, str] = {}
    for node, perm in perms.items():
        read, made = index.input(node, 0), index.outputs[node.id][0]
        source, earlier = origins.get(read, (read, tuple(range(len(perm)))))
        perm = _then(earlier, perm)
        origins[made] = source, perm
        if _is_identity(perm) or (source == read and _is_only_reshaped(graph, node, perm)):
            spare[node] = source
        elif (twin := first.setdefault((index.scope_of[node.id], source, perm), made)) != made:
            spare[node] = twin
        elif source != read:
            yield partial(_restate, node=node, name=index.values[source].name, perm=perm)
    if spare:
        yield partial(splice, sources=spare)


def _restate(draft: Draft, node: Node, name: str, perm: Perm) -> None:
    draft.set_input(node, 0, name)
    draft.set_attrs(node, perm=list(perm))


def _is_only_reshaped(graph: Graph, node: Node, perm: Perm) -> bool:
    """Whether `node` moves only axes of size 1, for readers that set every axis anew."""
    index = graph.index
    made, tensor = index.outputs[node.id][0], traced(graph, index.input(node, 0))
    if tensor is None or tensor.shape is None or made in index.returned:
        return False
    order = [axis for axis in perm if tensor.shape[axis] != 1]
    return order == sorted(order) and all(
        (reader.is_a("Reshape") and all(setting(graph, reader, "shape", 1) or [0]))
        or (reader.is_a("Flatten") and reader.attrs.get("axis", 1) == 1 and perm[0] == 0)
        for reader in index.readers(made)
    )


def _moves(graph: Graph, perms: dict[Node, Perm]) -> Iterator[Change]:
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

    def _is_needed_outside(self, key: str, but: Container[Node] = ()) -> bool:
        index = self.graph.index
        return key in index.returned or any(
            read == key and (reader, position) not in self._inner_reads
            for reader in index.readers(key)
            if reader not in but
            for position, read in enumerate(index.inputs[reader.id])
        )

    def gain(self, perm: Perm) -> int:
        """How many transposes fewer there would be, at least."""
        if not self.before.keys().isdisjoint(self.after) or any(key in self.made for key in self.entering):
            return 0
        gain = 0
        for key in self.entering:
            if (node := self.graph.index.producer(key)) in self.before:
                gain += (not self._is_needed_outside(key)) - (self.before[node] != perm)
            else:
                gain -= fixed(self.graph, key) is None
        for key, member in self.made.items():
            back = member.output_perm(perm)
            gain -= not _is_identity(back) and self._is_needed_outside(key, but=self.after)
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
            if member.drops and _is_identity(back):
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
