"""Fold the nodes of one scope into blocks: by module, by region and by repetition.

Every block is an unbroken stretch of one running order. So no path leaves a block and comes back, and the picture
stays free of cycles whichever blocks are folded.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from math import ceil

from nbmodel.figures.graph.families import family
from nbmodel.figures.graph.items import Item, Kind, block
from nbmodel.figures.graph.paths import module_paths, own_path, unbroken_runs
from nbmodel.graph.node import Names, Scope

SMALLEST = 4
"""The fewest nodes that are worth a block."""
CROWD = 40
"""A block with more than this in it is divided further."""
LONGEST_PERIOD = 12
FEWEST_REPEATS = 3


@dataclass(slots=True)
class _Part:
    """A block, or what is drawn for one node."""

    items: list[Item]
    members: list[int]
    pattern: int
    """Equal for parts with the same operators, and the same name but for its numbers."""

    @property
    def is_block(self) -> bool:
        return len(self.members) > 1


class Grouping:
    """`units` holds the items of each node, in running order, and `needs` the earlier units that each one reads."""

    def __init__(
        self, scope: Scope, units: Sequence[list[Item]], needs: Sequence[Sequence[int]], ids: Names, is_large: bool
    ) -> None:
        self._units, self._needs, self._ids, self._is_large = units, needs, ids, is_large
        self._inputs = {value.name for value in scope.inputs} - {tensor.name for tensor in scope.initializers}
        self._nodes = [node for unit in units if (node := unit[0].node)]
        self._paths = module_paths(self._nodes, needs)

    def items(self) -> list[Item]:
        members = list(range(len(self._units)))
        return _items(self._by_module(members, self._shared_depth(members, 0)))

    def _shared_depth(self, members: list[int], depth: int) -> int:
        paths = {self._paths[member] for member in members}
        while len(names := {path[depth : depth + 1] for path in paths}) == 1 and names != {()}:
            depth += 1
        return depth

    def _by_module(self, members: list[int], depth: int) -> list[_Part]:
        modules = {member: self._paths[member][depth : depth + 1] or member for member in members}
        parts = []
        is_flat = not any(self._paths[member][depth:] for member in members)
        for run in ([member] for member in members) if is_flat else unbroken_runs(modules, self._needs):
            if len(run) < SMALLEST:
                parts += [self._single(member, depth) for member in run]
            else:
                inner = self._shared_depth(run, depth)
                path = self._paths[run[0]][:inner]
                parts.append(self._block("/".join(path), "/".join(path[depth:]), self._by_module(run, inner)))
        return self._thinned(parts)

    def _single(self, member: int, depth: int) -> _Part:
        item, path = self._units[member][0], self._paths[member]
        if path[depth:] and not item.note and own_path(self._nodes[member]):
            item.note = path[-1]
        return _Part(self._units[member], [member], hash(item.title))

    def _block(self, id: str, title: str, parts: list[_Part], kind: Kind = "group", note: str = "") -> _Part:
        if len(parts) == 1 and (only := parts[0].items[0]).kind in ("group", "repeat"):
            only.title = f"{title}/{only.title}" if title != only.title else title
            return parts[0]
        item = block(self._ids.fresh(f"{kind}:{id}"), kind, title, _items(parts), note)
        pattern = hash((re.sub(r"\d+", "", title), *sorted(part.pattern for part in parts)))
        return _Part([item], [member for part in parts for member in part.members], pattern)

    def _unnamed(self, parts: list[_Part]) -> _Part:
        """A block that is called after the blocks in it, or what its nodes' names share, or its first and last node."""
        blocks = [part for part in parts if part.is_block]
        names = [] if blocks else [self._nodes[part.members[0]].name.rpartition("/")[2] for part in parts]
        words = [word for part in blocks or parts for word in part.items[0].title.split(" … ")]
        title = _shared_words(names) or " … ".join(words[:1] if len(set(words)) == 1 else (words[0], words[-1]))
        return self._block(self._nodes[parts[-1].members[-1]].id, title, parts)

    def _thinned(self, parts: list[_Part]) -> list[_Part]:
        if self._is_large:
            parts = list(self._repeats(parts))
        if len(parts) > CROWD:
            parts = [part for _, run in groupby(parts, lambda part: part.is_block) for part in self._loose(list(run))]
            if self._is_large:
                parts = self._chunks(list(self._repeats(parts)))
        return parts

    def _loose(self, run: list[_Part]) -> Iterable[_Part]:
        """Blocks that have a name stay as they are; the nodes between them are gathered."""
        if run[0].is_block or len(run) <= SMALLEST:
            return run
        return self._regions(run) if len(run) > CROWD else [self._unnamed(run)]

    def _regions(self, parts: list[_Part]) -> Iterator[_Part]:
        """Cut where the fewest values cross: where that is one, each piece has a single entry and a single exit."""
        crossing = self._crossing(parts)
        for most in range(1, 5):
            cuts = [at for at, count in enumerate(crossing) if count <= most]
            if max(end - start for start, end in pairwise(cuts)) <= len(parts) * 2 / 3:
                break
        else:
            cuts = list(range(len(parts) + 1))
        pieces: list[list[_Part]] = []
        for start, end in pairwise(cuts):
            # A region takes the activation that follows it, and a very small one whatever follows.
            size = len(pieces[-1]) if pieces and end == start + 1 else 0
            if 1 < size < SMALLEST or (1 < size < CROWD and family(parts[start].items[0].title) == "activation"):
                pieces[-1].append(parts[start])
            else:
                pieces.append(parts[start:end])
        for piece in pieces:
            yield from piece if len(piece) < SMALLEST else [self._unnamed(self._thinned(piece))]

    def _crossing(self, parts: list[_Part]) -> list[int]:
        """How many values are in use both before and after each place between the parts."""
        first: dict[object, int] = {}
        last: dict[object, int] = {}
        for at, part in enumerate(parts):
            for member in part.members:
                for value in (member, *self._needs[member], *self._inputs.intersection(self._nodes[member].inputs)):
                    first.setdefault(value, at)
                    last[value] = at
        change = [0] * (len(parts) + 1)
        for value, at in first.items():
            change[at + 1] += 1
            change[last[value] + 1] -= 1
        return list(accumulate(change))

    def _repeats(self, parts: list[_Part]) -> Iterator[_Part]:
        patterns = [part.pattern for part in parts]
        start = 0
        while start < len(parts):
            period, times = _repetition(patterns, start) if parts[start].is_block else (1, 1)
            end = start + period * times
            if times == 1:
                yield parts[start]
            else:
                rounds = [parts[at : at + period] for at in range(start, end, period)]
                yield self._repeat([self._unnamed(round) if period > 1 else round[0] for round in rounds])
            start = end

    def _repeat(self, rounds: list[_Part]) -> _Part:
        first = rounds[0].items[0]
        title = re.sub(r"[._]\d+\b", "", first.title)
        inside = rounds
        if len(rounds) > CROWD:
            inside = [self._repeat(chunk) for chunk in _divided(rounds)]
        return self._block(first.id, title, inside, "repeat", f"×{len(rounds):,}")

    def _chunks(self, parts: list[_Part]) -> list[_Part]:
        return parts if len(parts) <= CROWD else [self._unnamed(self._chunks(chunk)) for chunk in _divided(parts)]


def _items(parts: list[_Part]) -> list[Item]:
    return [item for part in parts for item in part.items]


def _divided(parts: list[_Part]) -> list[list[_Part]]:
    count = min(CROWD // 2, ceil(len(parts) / (CROWD // 2)))
    return [parts[len(parts) * at // count : len(parts) * (at + 1) // count] for at in range(count)]


def _repetition(patterns: list[int], start: int) -> tuple[int, int]:
    """The shortest period that repeats from `start`, and how many times."""
    for period in range(1, LONGEST_PERIOD + 1):
        first, times = patterns[start : start + period], 1
        while patterns[start + times * period : start + (times + 1) * period] == first:
            times += 1
        if times >= FEWEST_REPEATS:
            return period, times
    return 1, 1


def _shared_words(names: list[str]) -> str:
    """As in "mixed_3a" for mixed_3a_conv and mixed_3a_pool. Words without a number tell no block from another."""
    counts = Counter(word for name in names for word in dict.fromkeys(re.split(r"[\W_]+", name)) if word)
    words = [word for word, count in counts.items() if count > 0.9 * len(names)]
    return "_".join(words) if any(character.isdigit() for word in words for character in word) else ""
