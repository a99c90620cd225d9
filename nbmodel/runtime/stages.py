"""Tap every pair of tensors under a memory budget: both models are cut into parts that run one after another."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, groupby
from typing import Any

from onnx import TypeProto

from nbmodel.graph import Graph, NbmodelError, Node
from nbmodel.graph.flow import varying
from nbmodel.runtime.bodies import Evaluator
from nbmodel.runtime.difference import Tolerance
from nbmodel.runtime.layouts import Axes
from nbmodel.runtime.messages import Feed, Pair, Reading, Refusal, Settings, Step
from nbmodel.runtime.parts import needed_nodes, parse_type, part
from nbmodel.runtime.process import KEPT_SESSION_BYTES, Worker, WorkerDiedError, gist
from nbmodel.runtime.programs import Program
from nbmodel.runtime.twins import Place, shared_places

TAP_BYTES = 32 << 20
"""The default budget for the tensors that are tapped at one time."""
_FIRST_PAIRS, _MOST_PAIRS = 4, 512
Readings = dict[Pair, Reading]


class UntappableError(NbmodelError):
    """A model that runs as a whole does not run in parts."""


@dataclass(frozen=True)
class Slice:
    nodes: list[Node]
    reads: frozenset[str]
    """What the nodes need, and what is wanted of the slice."""
    outputs: list[str]
    keep: frozenset[str]
    """The values that later slices read."""


class Slicer:
    """Cuts what makes `wanted` into slices. A value in `passed` is handed on; any other is made again where needed."""

    def __init__(self, graph: Graph, types: Mapping[str, TypeProto], wanted: Sequence[str], passed: Container[str]):
        self.graph = graph
        self.types = dict(types)
        self._passed = passed
        self._known, self._live = set(types), set(types)
        self._reads = Counter(wanted) + Counter(self._needs(needed_nodes(graph, wanted, types)))

    def _needs(self, nodes: Iterable[Node]) -> Iterator[str]:
        return (key for node in nodes for key in self.graph.index.needs(node))

    def take(self, keys: Sequence[str]) -> Slice:
        nodes = needed_nodes(self.graph, keys, self._known)
        made = [key for node in nodes for key in self.graph.index.outputs[node.id] if key in self._passed]
        self._reads.subtract(self._needs(nodes))
        outputs = [key for key in made if self._reads[key] > 0]
        self._reads.subtract(keys)
        self._known.update(made)
        self._live = {key for key in (*self._live, *outputs) if self._reads[key] > 0}
        return Slice(nodes, frozenset([*self._needs(nodes), *keys]), outputs, frozenset(self._live))

    def program(
        self, slice: Slice, settings: Settings, given: Collection[str] = (), place: Place | None = None
    ) -> Program | None:
        swaps = dict.fromkeys(given)
        return part(self.graph, slice.nodes, self.types, slice.outputs, settings, swaps, place) if slice.nodes else None

    def learn(self, worker: Worker, program: Program | None) -> None:
        """Take the types of a slice's outputs from the runtime, which has just loaded it."""
        if program:
            self.types |= {key: parse_type(text) for key, text in worker.loaded[program.key].types.items()}


def next_count(sizes: Sequence[int], budget: int) -> int:
    """How many tensors to tap next, from the bytes of the last ones. Later ones may be larger, so it grows slowly."""
    typical = max(sum(sizes) // len(sizes), max(sizes) // 4, 1)
    return max(1, min(budget // typical, 4 * len(sizes), _MOST_PAIRS))


@dataclass(frozen=True)
class Stage:
    programs: tuple[Program | None, Program | None]
    pairs: tuple[Pair, ...]
    keep: tuple[frozenset[str], frozenset[str]]
    given: Mapping[Pair, tuple[str, Axes]]
    gaps: frozenset[Pair] = frozenset()

    @property
    def step(self) -> Step:
        a, b = (program.key if program else None for program in self.programs)
        return Step((a, b), self.pairs, self.keep, self.given, self.gaps)

    @property
    def is_twofold(self) -> bool:
        """Whether both sides have one program, and each value is paired with itself."""
        a, b = self.step.programs
        return a == b and all(pair.a == pair.b for pair in self.pairs)


def read_stages(
    worker: Worker, stages: Sequence[Stage], samples: Sequence[Sequence[Feed]], tolerance: Tolerance
) -> list[Readings]:
    """For each sample, in as few requests as the memory for sessions allows."""
    sizes = accumulate(sum(program.size for program in stage.programs if program) for stage in stages)
    turns = groupby(zip(stages, sizes, strict=True), lambda pair: pair[1] // (KEPT_SESSION_BYTES // 4))
    groups = [[stage for stage, _ in group] for _, group in turns]

    def read() -> list[Readings]:
        answers = [_read(worker, group, None if at else samples, tolerance) for at, group in enumerate(groups)]
        return [dict(chain.from_iterable(answer[at].items() for answer in answers)) for at in range(len(samples))]

    return worker.retrying(read)


def each_stage(
    worker: Worker, stages: Iterable[Stage], feeds: Sequence[Feed], tolerance: Tolerance
) -> Iterator[Readings]:
    return (_read(worker, [stage], None if at else [feeds], tolerance)[0] for at, stage in enumerate(stages))


def _read(
    worker: Worker, stages: Sequence[Stage], samples: Sequence[Sequence[Feed]] | None, tolerance: Tolerance
) -> list[Readings]:
    """Without `samples`, the worker goes on from the stages before."""
    programs = [program for stage in stages for program in stage.programs if program]
    seconds = 2 * sum(worker.seconds_for(list(filter(None, stage.programs))) for stage in stages)
    try:
        answers: list[Any] = list(worker.load(programs).values()) or worker.ask(
            "read", [stage.step for stage in stages], samples, tolerance, seconds, seconds=1.5 * seconds
        )
    except TimeoutError:
        answers = [Refusal("A part did not finish in time.", "timeout")]
    except WorkerDiedError as death:
        if death.killed:
            raise
        answers = [Refusal(str(death), "abort")]
    for program in programs:
        program.verify()
    if refusal := next((answer for answer in answers if isinstance(answer, Refusal)), None):
        raise UntappableError(gist(refusal.message))
    return answers


class Plan:
    """The stages for two models. They are laid out on a first sample, whose tensors show how many fit the budget."""

    def __init__(self, sides: Sequence[Evaluator], pairs: Sequence[Pair], budget: int):
        self._sides, self._pairs, self._budget = sides, pairs, budget
        self._settings = [side.settings for side in sides]
        self._place = shared_places(*(side.graph for side in sides))
        self.stages: list[Stage] = []

    def lay_out(self, worker: Worker, feeds: Sequence[Feed], tolerance: Tolerance) -> dict[Pair, Reading]:
        readings: dict[Pair, Reading] = {}
        for new in each_stage(worker, self._grow(worker, feeds, readings), feeds, tolerance):
            readings |= new
        return readings

    def _grow(self, worker: Worker, feeds: Sequence[Feed], readings: Mapping[Pair, Reading]) -> Iterator[Stage]:
        """Yields each stage, and goes on when `readings` holds its results."""
        self._slicers = [
            Slicer(side.graph, side.types(feed), wanted, varying(side.graph))
            for side, feed, wanted in zip(self._sides, feeds, _keys(self._pairs), strict=True)
        ]
        self.stages, self._slices = [], []
        start, count = 0, _FIRST_PAIRS
        while pairs := tuple(self._pairs[start : start + count]):
            a, b = (slicer.take(keys) for slicer, keys in zip(self._slicers, _keys(pairs), strict=True))
            programs = self._slicers[0].program(a, self._settings[0]), self._program_of_b(b)
            self.stages.append(Stage(programs, pairs, (a.keep, b.keep), {}))
            self._slices.append(b)
            yield self.stages[-1]
            for slicer, program in zip(self._slicers, programs, strict=True):
                slicer.learn(worker, program)
            sizes = [4 * sum(map(math.prod, readings[pair].difference.shapes)) for pair in pairs]
            # The worker taps two samples at a time.
            start, count = start + count, next_count(sizes, self._budget // 2)

    def _program_of_b(self, slice: Slice, given: Collection[str] = ()) -> Program | None:
        return self._slicers[1].program(slice, self._settings[1], given, self._place)

    def forced(self, given: Mapping[Pair, tuple[str, Axes]], feeds: Sequence[Feed]) -> list[Stage]:
        """The same stages, but every reader in B of a `given` pair's tensor gets A's in its place.

        The last ones are left out as far as both sides would run one program on the same values.
        """
        apart = {name for name, value in feeds[1].items() if feeds[0].get(name) is not value}
        stages: list[Stage] = []
        needed = 0
        for stage, slice in zip(self.stages, self._slices, strict=True):
            if not (stage.is_twofold and apart.isdisjoint(slice.reads)):
                own = {pair: given[pair] for pair in stage.pairs if pair in given}
                program = self._program_of_b(slice, [pair.b.key for pair in own])
                stage, needed = replace(stage, programs=(stage.programs[0], program), given=own), len(stages) + 1
                unchanged = (pair.b.key for pair, (_, axes) in own.items() if pair.a == pair.b and not axes)
                apart = apart.union(slice.outputs).difference(unchanged)
            stages.append(stage)
        return stages[:needed]


def _keys(pairs: Sequence[Pair]) -> tuple[list[str], list[str]]:
    return [pair.a.key for pair in pairs], [pair.b.key for pair in pairs]
