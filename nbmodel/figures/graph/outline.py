"""A model as a tree of blocks and nodes, with the links between them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from itertools import takewhile

from nbmodel.figures.graph.groups import Grouping
from nbmodel.figures.graph.items import Item, Kind, Link, block
from nbmodel.figures.graph.minor import drawn_constants, minor_nodes
from nbmodel.figures.graph.paths import shared_start
from nbmodel.graph import Graph, Node, Scope
from nbmodel.graph.collector import collector_paused
from nbmodel.graph.node import Names

SMALL_MODEL = 300
"""A model that shows at most this many nodes opens with nothing folded."""
MOST_CALLED = 200_000
"""How many nodes the calls of local functions may add to a picture. Further calls are drawn as plain nodes."""
DEEPEST_CALL = 16
SHORTEST_SERIES = 4


@dataclass(frozen=True)
class _Context:
    """The main graph, or one call of a function: the same nodes are drawn once for each."""

    prefix: str = ""
    functions: tuple[str, ...] = ()
    makers: dict[str, Item] = field(default_factory=dict)
    reads: list[tuple[str, Item, str]] = field(default_factory=list)
    """A key, the item that reads it, and the scope that it is read in."""


class Outline:
    """`revealed` names the minor nodes to draw all the same."""

    @collector_paused()
    def __init__(self, graph: Graph, revealed: Set[str] = frozenset()) -> None:
        self.graph = graph
        self.links: list[Link] = []
        self.of_node: dict[str, Item] = {}
        """The item that is, or that holds, each node."""
        self.of_value: dict[str, Item] = {}
        self._index = graph.index
        self._ids = Names(separator="#")
        self._minor = {id: reader for id, reader in minor_nodes(graph).items() if id not in revealed}
        self._tucked = self._tuck()
        self._called = 0
        context = _Context()
        self.root = block("", "group", graph.name, self._scope(graph.main, context))
        self._connect(context)
        self._move_in_series()
        self.items = {item.id: item for item in self.root.walk()}

    def item_for(self, node: str | None, value: str | None) -> Item | None:
        """The item of a node; or else of a value, which may be that of its maker or of its first reader."""
        if node or not value:
            return self.of_node.get(node or "")
        near = (self._index.producer(value), *self._index.readers(value))
        return self.of_value.get(value) or next((self.of_node.get(each.id) for each in near if each), None)

    def _tuck(self) -> dict[str, list[Node]]:
        hosts: dict[str, str] = {}
        tucked = defaultdict(list)
        for id, reader in self._minor.items():
            hosts[id] = hosts.get(reader.id, reader.id)
            tucked[hosts[id]].append(self._index.nodes[id])
        return tucked

    def _scope(self, scope: Scope, context: _Context) -> list[Item]:
        index = self._index
        nodes = [node for node in index.order(scope.id) if node.id not in self._minor]
        sources = self._sources(scope, nodes, context)
        place: dict[str, int] = {}
        needs = []
        for at, node in enumerate(nodes):
            keys = index.needs(node) if node.bodies else index.inputs[node.id]
            needs.append([place[key] for key in keys if key in place])
            place.update((key, at) for key in index.outputs[node.id] if key)
        units = [self._unit(node, scope, context) for node in nodes]
        is_large = len(index.nodes) - len(minor_nodes(self.graph)) > SMALL_MODEL
        results = [self._terminal("output", key, context) for key in index.results[scope.id]]
        context.reads.extend((item.value, item, scope.id) for item in results)
        return [*sources, *Grouping(scope, units, needs, self._ids, is_large).items(), *results]

    def _sources(self, scope: Scope, nodes: Iterable[Node], context: _Context) -> list[Item]:
        """The scope's inputs, the stored tensors that are drawn, and the values that it reads but nothing makes."""
        index, values = self._index, self._index.values
        kinds: dict[str, Kind] = {key: "input" for key in index.arguments[scope.id] if values[key].kind == "input"}
        drawn = drawn_constants(self.graph)
        for keys in (*(index.needs(n) if n.bodies else index.inputs[n.id] for n in nodes), index.results[scope.id]):
            for key in keys:
                if key and (value := values[key]).kind not in ("node", "input") and key not in context.makers:
                    if value.kind == "missing":
                        kinds[key] = "missing"
                    elif key in drawn and value.scope == scope.id:
                        kinds[key] = "constant"
        items = {key: self._terminal(kind, key, context) for key, kind in kinds.items()}
        context.makers.update(items)
        return list(items.values())

    def _terminal(self, kind: Kind, key: str, context: _Context) -> Item:
        id = self._ids.fresh(f"{context.prefix}{kind}:{key}")
        item = Item(id, kind, self._index.values[key].name if key else "(no name)", value=key)
        self.of_value.setdefault(key, item)
        return item

    def _unit(self, node: Node, scope: Scope, context: _Context) -> list[Item]:
        """What is drawn for a node: itself; with its bodies and the place where they end; or its function."""
        outputs = self._index.outputs[node.id]
        function = self.graph.function_of(node)
        if function and self._can_enter(function, context):
            unit = [self._call(node, function, scope, context)]
        else:
            shown = next(filter(None, outputs), "")
            unit = [Item(context.prefix + node.id, "node", node.op, _window(node), node, shown, size=1)]
            context.reads.extend([(key, unit[0], scope.id) for key in self._index.inputs[node.id] if key])
            if node.bodies:
                unit += self._bodies(node, unit[0], context)
            context.makers.update(dict.fromkeys(outputs, unit[-1]))
        unit[0].tucked = tuple(self._tucked.get(node.id, ()))
        for held in (node, *unit[0].tucked):
            self.of_node.setdefault(held.id, unit[0])
        return unit

    def _bodies(self, node: Node, head: Item, context: _Context) -> list[Item]:
        end = Item(f"end:{head.id}", "end", f"end of {node.op}", node=node, value=head.value)
        bodies = []
        for body in node.bodies:
            id, note = f"body:{context.prefix}{body.id}", f"of {node.name or node.op}"
            bodies.append(block(id, "body", body.attribute or "", self._scope(body, context), note, node))
            inputs = [item for item in bodies[-1].children if item.kind == "input"]
            self.links += [*(Link(head, item, item.value) for item in inputs or bodies[-1:]), Link(bodies[-1], end)]
        return [*bodies, end]

    def _can_enter(self, function: Scope, context: _Context) -> bool:
        is_within_limits = len(context.functions) < DEEPEST_CALL and self._called + len(function.nodes) <= MOST_CALLED
        return bool(function.nodes) and is_within_limits and function.id not in context.functions

    def _call(self, node: Node, function: Scope, scope: Scope, context: _Context) -> Item:
        """A function's inputs and outputs show the shapes of this call."""
        self._called += len(function.nodes)
        inner = _Context(f"{context.prefix}{node.id}/", (*context.functions, function.id))
        children = self._scope(function, inner)
        self._connect(inner)
        inputs, outputs = ([item for item in children if item.kind == kind] for kind in ("input", "output"))
        call = block(context.prefix + node.id, "function", node.op, children, node=node)
        for place, key in enumerate(self._index.inputs[node.id]):
            if key and place < len(inputs):
                inputs[place].value = key
                context.reads.append((key, inputs[place], scope.id))
        context.makers.update(dict.fromkeys(self._index.outputs[node.id], call))
        for key, item in zip(self._index.outputs[node.id], outputs, strict=False):
            item.value = key
            context.makers[key] = item
        return call

    def _move_in_series(self) -> None:
        """Inputs and outputs that come by the layer, as cached keys and values do, go into their layer's block."""
        stems = {
            item: re.sub(r"\d+", "", item.title) for item in self.root.children if item.kind in ("input", "output")
        }
        counts = Counter(stems.values())
        homes: dict[Item, tuple[Item, ...]] = {}
        for source, target, *_ in self.links if max(counts.values(), default=0) >= SHORTEST_SERIES else ():
            for item, other in ((source, target), (target, source)):
                if item in stems and counts[stems[item]] >= SHORTEST_SERIES:
                    blocks = tuple(takewhile(lambda block: not block.node, other.ancestors()))
                    homes[item] = shared_start(homes.get(item), blocks) or ()
        for item, blocks in homes.items():
            if blocks:
                item.parent = blocks[-1]
                item.parent.children.insert(0 if item.kind == "input" else len(item.parent.children), item)
        self.root.children = [item for item in self.root.children if item.parent is self.root]

    def _connect(self, context: _Context) -> None:
        values, makers = self._index.values, context.makers
        self.links += [
            Link(makers[key], reader, key, values[key].scope != scope and values[key].kind != "missing")
            for key, reader, scope in context.reads
            if key and key in makers
        ]


def _window(node: Node) -> str:
    """As in "3×3 /2", or "k5" in one dimension, for a convolution or a pool."""
    if "Conv" not in node.op and "Pool" not in node.op:
        return ""
    kernel, strides = (node.attrs.get(name) for name in ("kernel_shape", "strides"))
    words = ["k" * (len(kernel) == 1) + "×".join(map(str, kernel))] if isinstance(kernel, tuple) else []
    if isinstance(strides, tuple) and strides and strides.count(1) < len(strides):
        words.append("/" + ",".join(map(str, strides[:1] if strides.count(strides[0]) == len(strides) else strides)))
    return " ".join(words)
