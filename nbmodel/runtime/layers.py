"""From the differences of paired tensors to the node where they start."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nbmodel.graph import Graph, Node
from nbmodel.graph.flow import varying
from nbmodel.graph.matching import match_nodes
from nbmodel.runtime.bodies import Evaluator, RunError
from nbmodel.runtime.difference import MASKED, Difference, Tolerance
from nbmodel.runtime.messages import Feed, Pair, Reading
from nbmodel.runtime.pairing import candidates, choose, tappable
from nbmodel.runtime.parts import needed_nodes
from nbmodel.runtime.quantization import MAX_RANKED, Nudger, loses_bits, worst_count
from nbmodel.runtime.report import Layer
from nbmodel.runtime.stages import Plan, Stage, UntappableError, each_stage, read_stages

_Cuts = tuple[set[str], set[str]]
"""The keys of the paired tensors in A and in B."""


@dataclass(frozen=True)
class _Witness:
    """The sample on which the earliest pair of some kind differs most."""

    rank: tuple[float, float]
    feeds: Sequence[Feed]
    readings: Mapping[Pair, Reading]


class LayerStudy:
    """Collects the readings of each sample. It keeps their sums and two samples, however many there are."""

    def __init__(
        self,
        sides: Sequence[Evaluator],
        nodes: Sequence[Collection[Node]],
        tolerance: Tolerance,
        budget: int,
        matched: Mapping[str, str] | None = None,
    ) -> None:
        self._sides, self._worker, self._tolerance, self._budget = sides, sides[0].worker, tolerance, budget
        self._a, self._b = (side.graph for side in sides)
        self._made = tappable(self._a, nodes[0]), tappable(self._b, nodes[1])
        self._matched = matched or match_nodes(self._a, self._b)
        self.plan = Plan(sides, candidates(self._a, self._b, self._made, self._matched), budget)
        self._sums: dict[Pair, Difference] = {}
        self._witnesses: dict[str, _Witness] = {}
        self._added: dict[Pair, Difference] = {}
        self._impacts: dict[str, float] = {}
        self._inner: Sequence[Layer] = ()
        """The layers of a body in which the difference starts."""

    @property
    def has_differences(self) -> bool:
        return any(self._sums[pair].differs for pair in choose(self._sums, outputs_agree=False))

    def first_readings(self, feeds: Sequence[Feed]) -> dict[Pair, Reading]:
        return self._worker.retrying(lambda: self.plan.lay_out(self._worker, feeds, self._tolerance))

    def add(self, readings: Mapping[Pair, Reading], feeds: Sequence[Feed]) -> None:
        own = {pair: reading.difference for pair, reading in readings.items()}
        self._sums = {pair: self._sums[pair] + new if pair in self._sums else new for pair, new in own.items()}
        chosen = [own[pair] for pair in choose(own, outputs_agree=False)]
        for kind, shows in (("any", lambda found: not found.identical), ("clear", lambda found: found.differs)):
            rank = next(((at, -found.relative) for at, found in enumerate(chosen) if shows(found)), None)
            if rank and (kind not in self._witnesses or rank < self._witnesses[kind].rank):
                self._witnesses[kind] = _Witness(rank, feeds, readings)

    def isolate(self, outputs_agree: bool, both_finish: bool) -> None:
        """Find the error that each node adds, by running it on A's inputs; for a quantized one, also its impact."""
        chosen = choose(self._sums, outputs_agree)
        for witness in {id(witness.readings): witness for witness in self._witnesses.values()}.values():
            given = {
                pair: (reading.dtype, reading.axes)
                for pair in chosen
                if (reading := witness.readings[pair]).dtype and _can_stand_in(reading.difference)
            }
            a, b = witness.feeds
            feeds = a, {name: a[name] if _is_like(a.get(name), value) else value for name, value in b.items()}
            stages = self.plan.forced(given, feeds)
            [read] = read_stages(self._worker, stages, [feeds], self._tolerance)
            readings = {pair: read[pair].difference if pair in read else self._none(pair) for pair in chosen}
            isolated = self._isolated(chosen, readings, given)
            for pair in isolated:
                new = readings[pair]
                self._added[pair] = self._added[pair] + new if pair in self._added else new
            if both_finish and not self._impacts:
                finite = [pair for pair in isolated if pair in given and 0 < readings[pair].max_abs < math.inf]
                if ranked := self._quantized(finite, _cuts(chosen)):
                    self._impacts = self._worker.retrying(partial(self._rank, stages, feeds, ranked))
        first = next((layer for layer in self._layers(chosen).values() if layer.diverges), None)
        node = self._a.index.nodes[first.node_ids[0]] if first else None
        if first and node and (node.bodies or self._a.function_of(node)):
            with suppress(RunError, UntappableError):  # Then the owner's output stands for its body.
                found = (self._inside(first, witness.feeds) for witness in self._witnesses.values())
                self._inner = next(filter(None, found), ())

    def _none(self, pair: Pair) -> Difference:
        return Difference(shapes=self._sums[pair].shapes, dtypes=self._sums[pair].dtypes)

    def _inside(self, owner: Layer, feeds: Sequence[Feed]) -> Sequence[Layer]:
        """The layers of the owner's body or function, in the first run of it that differs, if one of them diverges."""
        nodes = [side.graph.index.nodes[id] for side, id in zip(self._sides, owner.node_ids, strict=True)]
        if nodes[0].op != nodes[1].op:
            return ()
        study = None
        for entries in zip(*map(Evaluator.entries, self._sides, nodes, feeds), strict=False):
            sides, (left, right), (a, b) = zip(*entries, strict=True)
            if left.attribute != right.attribute:
                break
            if study is None:
                inner = sides[0].graph.index.order(left.id), sides[1].graph.index.order(right.id)
                study = LayerStudy(sides, inner, self._tolerance, self._budget, self._matched)
                study.add(study.first_readings((a, b)), (a, b))
            else:
                study.add(read_stages(self._worker, study.plan.stages, [(a, b)], self._tolerance)[0], (a, b))
            if study._witnesses:
                study.isolate(outputs_agree=False, both_finish=False)
                found = study.findings(outputs_agree=False, outputs_differ=False)
                return found["layers"] if found["first_divergence"] else ()
        return ()

    def _quantized(self, pairs: Iterable[Pair], cuts: _Cuts) -> list[Pair]:
        found = [
            pair
            for pair in pairs
            if loses_bits(
                self._sums[pair], _behind(self._a, pair.a.key, cuts[0]), _behind(self._b, pair.b.key, cuts[1])
            )
        ]
        return sorted(found, key=lambda pair: -self._added[pair].relative)[:MAX_RANKED]

    def _rank(self, stages: list[Stage], feeds: Sequence[Feed], pairs: list[Pair]) -> dict[str, float]:
        nudger = Nudger(self._sides[0], feeds[0], {p.a.key: self._sums[p].dtypes[0] for p in pairs})
        stages = [replace(stage, gaps=frozenset(pairs)) for stage in stages]
        impacts: dict[str, float] = {}
        for readings in each_stage(self._worker, stages, feeds, self._tolerance):
            impacts |= nudger.impacts({p.a.key: found.gap for p, found in readings.items() if found.gap is not None})
        return impacts

    def _isolated(
        self, chosen: Sequence[Pair], readings: Mapping[Pair, Difference], given: Collection[Pair]
    ) -> list[Pair]:
        """The pairs whose nodes had A's inputs: none of those was a tensor that differed and could not be swapped."""
        stuck = {pair.b.key for pair in chosen if pair not in given and not readings[pair].identical}
        swapped = {pair.b.key for pair in given}
        spoiled: set[str] = set()
        for key, node in self._made[1].items():
            if any(read in stuck or (read in spoiled and read not in swapped) for read in self._b.index.needs(node)):
                spoiled.add(key)
        return [pair for pair in chosen if pair.b.key not in spoiled]

    def findings(self, outputs_agree: bool, outputs_differ: bool) -> dict[str, Any]:
        """The fields of a `Report` that tell of layers."""
        chosen = choose(self._sums, outputs_agree)
        cuts = _cuts(chosen)
        layers = self._layers(chosen)
        first = next((pair for pair in chosen if layers[pair].diverges), None)
        if first is None and outputs_differ and self._added:
            # No node adds more than rounding would, but the model amplifies it.
            first = max(
                (pair for pair in chosen if layers[pair].added), key=lambda p: layers[p].added or 0, default=None
            )
            if first:
                layers[first] = replace(layers[first], diverges=True)
        hurting = sorted((pair for pair in chosen if layers[pair].impact), key=lambda pair: -self._impacts[pair.a.key])
        worst = hurting[: worst_count([self._impacts[pair.a.key] for pair in hurting])]
        names = (node.name for pair in worst for node in self._to_exclude(pair, cuts))
        ordered = list(layers.values())
        if first and self._inner:
            ordered[chosen.index(first) : chosen.index(first)] = self._inner
        return {
            "layers": tuple(ordered),
            "first_divergence": next((layer.name for layer in ordered if layer.diverges), None),
            "quantized": tuple(layers[pair] for pair in hurting),
            "nodes_to_exclude": tuple(dict.fromkeys(filter(None, names))),
            "unpaired": tuple(
                tuple(key for key in made if key not in paired) for made, paired in zip(self._made, cuts, strict=True)
            ),
        }

    def _layers(self, chosen: Sequence[Pair]) -> dict[Pair, Layer]:
        cuts = _cuts(chosen)
        return {pair: self._layer(pair, cuts) for pair in chosen}

    def _layer(self, pair: Pair, cuts: _Cuts) -> Layer:
        total, added = self._sums[pair], self._added.get(pair)
        node = self._made[0][pair.a.key]
        return Layer(
            **vars(total),
            name=pair.a.key,
            other=pair.b.key,
            op=node.op,
            node=self._a.index.label(node),
            node_ids=(node.id, self._matched.get(node.id) or self._made[1][pair.b.key].id),
            paired_by="name" if pair.by_name else "structure",
            added=added.relative if added else 0.0 if total.identical else None,
            impact=self._impacts.get(pair.a.key),
            diverges=not total.identical and added is not None and self._is_real(pair, added, cuts),
        )

    def _is_real(self, pair: Pair, added: Difference, cuts: _Cuts) -> bool:
        if added.differs or added.identical or not self._tolerance.is_default:
            return added.differs
        if self._tolerance.is_beyond_one_node(added):
            return True
        left, right = _region(self._a, pair.a.key, cuts[0]), _region(self._b, pair.b.key, cuts[1])
        return len(left) == len(right) == 1 and _is_retuned(self._a, left[0], self._b, right[0])

    def _to_exclude(self, pair: Pair, cuts: _Cuts) -> list[Node]:
        """A tensor that is itself quantized stays so until its readers are excluded as well."""
        is_rounded = pair.b.quantization or self._made[1][pair.b.key].op == "DequantizeLinear"
        return [*_region(self._a, pair.a.key, cuts[0]), *(self._a.index.readers(pair.a.key) if is_rounded else ())]


def _cuts(pairs: Sequence[Pair]) -> _Cuts:
    return {pair.a.key for pair in pairs}, {pair.b.key for pair in pairs}


def _can_stand_in(difference: Difference) -> bool:
    """Whether B can go on with A's tensor. Integers may be sizes, and other sizes would break it."""
    overflows = difference.dtypes[1] == "float16" and MASKED < difference.max_abs < math.inf
    are_floats = all("float" in dtype for dtype in difference.dtypes)
    return difference.shapes[0] == difference.shapes[1] and are_floats and not overflows


def _is_like(a: Any, b: Any) -> bool:
    return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and (a.shape, a.dtype) == (b.shape, b.dtype)


def _behind(graph: Graph, key: str, cuts: Collection[str]) -> list[Node]:
    """The nodes that make `key` from other paired tensors and from weights."""
    maker = graph.index.producer(key)
    return [*needed_nodes(graph, graph.index.needs(maker), cuts), maker] if maker else []


def _region(graph: Graph, key: str, cuts: Collection[str]) -> list[Node]:
    return [node for node in _behind(graph, key, cuts) if not varying(graph).isdisjoint(graph.index.outputs[node.id])]


def _is_retuned(a: Graph, left: Node, b: Graph, right: Node) -> bool:
    """Whether two nodes do the same arithmetic with other numbers. What that changes is no rounding, however small."""
    if left.op != right.op:
        return False
    schema = a.schema(left)
    defaults = {name: spec.default_value.f for name, spec in schema.attributes.items()} if schema else {}
    numbers: list[tuple[Any, Any]] = []
    for name in left.attrs.keys() | right.attrs.keys():
        x, y = left.attrs.get(name), right.attrs.get(name)
        if isinstance(x, float) or isinstance(y, float):
            numbers.append(
                (left.attrs.get(name, defaults.get(name, 0.0)), right.attrs.get(name, defaults.get(name, 0.0)))
            )
        elif x != y:
            return False
    for keys in zip(a.index.inputs[left.id], b.index.inputs[right.id], strict=False):
        if a.tensor(keys[0]) is not b.tensor(keys[1]):
            numbers.append((a.constant(keys[0], math.inf), b.constant(keys[1], math.inf)))
    return any(_differ(np.asarray(x), np.asarray(y)) for x, y in numbers if x is not None and y is not None)


def _differ(x: np.ndarray, y: np.ndarray) -> bool:
    """By more than a few last bits. Two tools that fold the same nodes into one weight can round it differently."""
    if not (_is_like(x, y) and x.dtype.kind == "f"):
        return False
    slack = (4 if x.size == 1 else 16) * np.finfo(np.float32).eps * np.abs(x).max(initial=0, where=np.isfinite(x))
    return not np.allclose(x, y, rtol=0, atol=float(slack), equal_nan=True)
