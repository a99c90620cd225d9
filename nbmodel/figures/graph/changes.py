"""Two models in one picture: the later one, with what was removed from the earlier one put back in."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from onnx import ValueInfoProto

from nbmodel.figures import theme
from nbmodel.figures.graph.items import Item
from nbmodel.figures.graph.overlays import Coloring
from nbmodel.figures.graph.picture import Picture
from nbmodel.figures.graph.scene import Scene
from nbmodel.figures.graph.style import FAINT, Style
from nbmodel.graph import MAIN, Graph, Node, Scope
from nbmodel.shapes import Tensor, infer

if TYPE_CHECKING:
    from nbmodel.diagnosis.diff import Diff

STYLES = {
    "changed": Style(theme.AMBER, 0.3, 2.2),
    "added": Style(theme.GREEN, 0.3, 2.2),
    "removed": Style(theme.RED, 0.12, 1.8, is_dashed=True),
    "new shape": Style(theme.ACCENT, 0.12),
}
_SIGNS = {"changed": "~", "added": "+", "removed": "−"}
_GONE = "removed:"


@dataclass(frozen=True)
class Changes:
    """It is also the overlay that colours them."""

    graph: Graph
    """Only for drawing: it is no valid model."""
    shapes: Mapping[str, Tensor]
    kinds: Mapping[str, str]
    """One of `STYLES` for each node that differs."""
    details: Mapping[str, list[str]]
    terminals: Mapping[tuple[str, str], str]
    """Likewise for the model's inputs and outputs, by the kind of their item and their key."""

    @classmethod
    def of(cls, diff: Diff) -> Changes:
        kinds = {
            id: "new shape" if all(part.kind == "shape" for part in parts) else "changed"
            for id, parts in diff.changed.items()
        }
        kinds |= dict.fromkeys(diff.added, "added") | {_GONE + id: "removed" for id in diff.removed}
        shapes = {**infer(diff.b), **{_GONE + key: tensor for key, tensor in infer(diff.a).items()}}
        details = {id: list(map(str, diff.changed.get(id, [kind]))) for id, kind in kinds.items()}
        union = _Union(diff)
        return cls(union.graph(), shapes, kinds, details, union.terminals)

    @property
    def edits(self) -> list[str]:
        """The nodes that differ in themselves, in running order."""
        return [id for id in self.graph.index.position if self.kinds.get(id, "new shape") != "new shape"]

    def picture(self, scene: Scene) -> Picture:
        terminals = {terminal: STYLES[kind] for terminal, kind in self.terminals.items()}
        return Picture(scene, self.shapes, {}, self, self.edits, self.details, terminals)

    def __call__(self, items: list[Item]) -> Coloring:
        styles, notes = {}, {}
        for item in items:
            nodes = {node.id for inner in item.walk() for node in (inner.node, *inner.tucked) if node}
            found = Counter(self.kinds[id] for id in nodes if id in self.kinds)
            kinds = [kind for kind in STYLES if kind in found]
            own = self.kinds.get(item.node.id) if item.node else None
            edits = [kind for kind in kinds if kind != "new shape"]
            if own in edits:
                styles[item], notes[item] = STYLES[own], _SIGNS[own]
            elif edits:
                is_whole = found[edits[0]] == len(nodes)
                styles[item] = STYLES[edits[0] if is_whole else "changed"]
                notes[item] = " ".join(f"{_SIGNS[kind]}{found[kind]}" for kind in edits)
            else:
                styles[item] = STYLES[kinds[0]] if kinds else FAINT
        return Coloring(styles, {**STYLES, "the same": FAINT}, "Difference", notes)


class _Union:
    def __init__(self, diff: Diff) -> None:
        self._diff, self._old, self._new = diff, diff.a.index, diff.b.index
        self._removed = set(diff.removed)
        self._before = {new: old for old, new in diff.pairs.items()}
        self._ghosts: dict[str, list[Node]] = defaultdict(list)
        for id in diff.removed:
            self._ghosts[self._old.scope_of[id]].append(self._old.nodes[id])
        before, after = ({value.name for value in graph.inputs} for graph in (diff.a, diff.b))
        self._lost_inputs = {key for key in before - after if key not in self._new.values}
        were = dict.fromkeys(self._name_now(key) for key in self._old.results[MAIN] if key)
        are = self._new.results[MAIN]
        self.terminals = {
            **{("input", _GONE + key): "removed" for key in sorted(self._lost_inputs)},
            **{("input", key): "added" for key in after - before},
            **{("output", key): "removed" for key in were if key and key not in are},
            **{("output", key): "added" for key in are if key not in were},
        }

    def graph(self) -> Graph:
        new = self._diff.b
        inputs, outputs = (
            [
                ValueInfoProto(name=key)
                for (kind, key), fate in self.terminals.items()
                if (kind, fate) == (side, "removed")
            ]
            for side in ("input", "output")
        )
        main = replace(new.main, inputs=(*new.main.inputs, *inputs), outputs=(*new.main.outputs, *outputs))
        functions = tuple(self._scope(function, function.id) for function in new.functions)
        return replace(new, main=self._scope(main, MAIN), functions=functions)

    def _scope(self, scope: Scope, old_id: str | None) -> Scope:
        ghosts = map(self._ghost, self._ghosts.get(old_id or "", ()))
        return replace(scope, nodes=(*map(self._kept, scope.nodes), *ghosts))

    def _kept(self, node: Node) -> Node:
        """It also reads the removed nodes that it used to read."""
        old = self._old.nodes.get(self._before.get(node.id, ""))
        if old is None:
            return node
        if lost := [_GONE + key for key in self._old.inputs[old.id] if self._is_gone(key)]:
            node = node.changed(inputs=[*node.inputs, *lost])
        old_bodies = {body.attribute: body.id for body in old.bodies}
        bodies = tuple(self._scope(body, old_bodies.get(body.attribute)) for body in node.bodies)
        return Node(node.id, node.proto, bodies) if bodies else node

    def _ghost(self, node: Node) -> Node:
        inputs = [self._name_now(key) for key in self._old.inputs[node.id]]
        outputs = [key and _GONE + key for key in self._old.outputs[node.id]]
        bodies = tuple(
            replace(body, id=_GONE + body.id, owner=_GONE + node.id, inputs=(), outputs=(), initializers=(), nodes=())
            for body in node.bodies
        )
        filled = tuple(self._scope(body, old.id) for body, old in zip(bodies, node.bodies, strict=True))
        return Node(_GONE + node.id, node.changed(inputs=inputs, outputs=outputs).proto, filled)

    def _is_gone(self, key: str) -> bool:
        maker = self._old.producer(key)
        return maker.id in self._removed if maker else key in self._lost_inputs

    def _name_now(self, key: str) -> str:
        """What a value of the earlier model is called in the picture; "" if it is not in it."""
        if self._is_gone(key):
            return _GONE + key
        if maker := self._old.producer(key):
            now = self._new.nodes[self._diff.pairs[maker.id]]
            return dict(zip(self._old.outputs[maker.id], now.outputs, strict=False)).get(key, "")
        return self._new.values[key].name if key in self._new.values else ""
