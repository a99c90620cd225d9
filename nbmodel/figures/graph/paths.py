"""The path of modules that each node belongs to, as far as its name or PyTorch's metadata tells."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from heapq import heappop, heappush
from itertools import pairwise, takewhile
from typing import TypeVar

from nbmodel.graph import Node

Path = tuple[str, ...]
T = TypeVar("T")

DEEPEST = 12
_TORCH_SCOPES = "pkg.torch.onnx.name_scopes"
_LATER_CALL = re.compile(r"(\.\d+)_\d+(?=/|$)")


def module_paths(nodes: Sequence[Node], needs: Sequence[Sequence[int]]) -> list[Path]:
    """A node that names no module, as one put in by an optimizer or a repair, joins that of the nodes around it."""
    named = [own_path(node) for node in nodes]
    if None not in named or not any(named):
        return [path or () for path in named]
    before = list(named)
    for place, path in enumerate(named):
        if path is None:
            before[place] = reduce(shared_start, [before[maker] for maker in needs[place]], None)
    after = list(named)
    for place in reversed(range(len(nodes))):
        for maker in needs[place]:
            if named[maker] is None:
                after[maker] = shared_start(after[maker], after[place])
    return [shared_start(*pair) or () for pair in zip(before, after, strict=True)]


def shared_start(first: tuple[T, ...] | None, second: tuple[T, ...] | None) -> tuple[T, ...] | None:
    """What two paths begin with; None stands for any path."""
    if first is None or second is None or first == second:
        return second if first is None else first
    return tuple(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))


def own_path(node: Node) -> Path | None:
    if node.proto.metadata_props and (scopes := node.metadata.get(_TORCH_SCOPES)):
        return _torch_path(scopes.rpartition(",")[0])
    folder, slash, _ = (node.name or next(iter(node.outputs), "")).rpartition("/")
    return _name_path(folder) if slash else None


@lru_cache(maxsize=4096)
def _name_path(folder: str) -> Path:
    # PyTorch's older exporter writes the third call of `layers.0` as `layers.0_2`, but not in the paths below it.
    return tuple(filter(None, _LATER_CALL.sub(r"\1", folder).split("/")))[:DEEPEST]


@lru_cache(maxsize=4096)
def _torch_path(scopes: str) -> Path:
    """From "['', 'layer1', 'layer1.0', 'layer1.0.conv1'" to layer1, layer1.0, conv1."""
    path: list[str] = []
    for outer, inner in pairwise(["", *filter(None, re.findall(r"'([^']*)'", scopes))]):
        name = inner.removeprefix(f"{outer}.")
        path.append(f"{path[-1]}.{name}" if name.isdigit() and path else name)
    return tuple(path[:DEEPEST])


def unbroken_runs(modules: Mapping[int, object], needs: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """The members in a running order that keeps each module in one piece, unless others lie on a path through it."""
    first: dict[object, int] = {}
    readers: dict[int, list[int]] = defaultdict(list)
    awaited: Counter[object] = Counter()
    unmet = dict.fromkeys(modules, 0)
    ready: dict[object, list[int]] = defaultdict(list)
    for member, module in modules.items():
        first.setdefault(module, member)
        for maker in needs[member]:
            if maker in modules:
                readers[maker].append(member)
                unmet[member] += 1
                awaited[module] += modules[maker] != module
        if not unmet[member]:
            ready[module].append(member)
    whole = [member for module, member in first.items() if not awaited[module]]
    for earliest in modules:
        while earliest in unmet:
            module = modules[heappop(whole) if whole else earliest]
            run, queue = [], ready[module]
            while queue:
                run.append(member := heappop(queue))
                del unmet[member]
                for reader in readers[member]:
                    other = modules[reader]
                    unmet[reader] -= 1
                    if not unmet[reader]:
                        heappush(ready[other], reader)
                    if other != module:
                        awaited[other] -= 1
                        if not awaited[other]:
                            heappush(whole, first[other])
            yield run
