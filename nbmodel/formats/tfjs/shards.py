"""Check the shards against the manifest, and read a weight from them when it is needed."""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from nbmodel.formats.sidecars import open_beside
from nbmodel.graph import WeightsError
from nbmodel.graph.weights import Source

_SNIFFED = 512
_USUAL_SHARD = 4 << 20


@dataclass(frozen=True)
class Shard:
    name: str
    source: Source | None
    fault: str = ""
    """One of "missing", "refused" and "text"."""
    detail: str = ""

    @property
    def size(self) -> int:
        return self.source.size if self.source else 0


@dataclass(frozen=True)
class Weight:
    name: str
    dtype: str
    shape: tuple[int, ...]
    stored_as: np.dtype
    offset: int
    """Where it starts once the shards of its group are joined."""
    scale: float | None = None
    minimum: float = 0.0

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.stored_as.itemsize


@dataclass
class Group:
    """Shards that are joined, and the weights that lie in them one after another."""

    shards: list[Shard]
    weights: list[Weight]
    complete: bool = True
    """False if it also holds text, whose length the manifest does not give."""
    expected: list[int] = field(init=False)
    """How long each shard should be."""

    def __post_init__(self) -> None:
        self.expected = self._expected_sizes()
        self._starts = [0, *accumulate(self.expected)]

    @property
    def needed(self) -> int:
        return self.weights[-1].end if self.weights else 0

    def _expected_sizes(self) -> list[int]:
        """The manifest gives only the total. The converter cuts it into equal shards, and a shorter last one."""
        sizes = [shard.size for shard in self.shards]
        sound = not any(shard.fault for shard in self.shards)
        if not sizes or (sound and (sum(sizes) == self.needed or not self.complete)):
            return sizes
        full = len(sizes) - 1
        good = [0 if shard.fault else shard.size for shard in self.shards]
        from_last = (self.needed - good[-1]) // full if full and good[-1] else 0
        votes = Counter([*good[:-1], from_last, _USUAL_SHARD])
        by_votes = sorted(votes, key=lambda size: (-votes[size], -size))
        even = -(-self.needed // len(sizes))
        each = next((size for size in by_votes if full * size < self.needed <= (full + 1) * size), even)
        return [each] * full + [max(0, self.needed - full * each)]

    def spans(self, weight: Weight) -> list[tuple[Shard, int, int, int]]:
        """Each shard that holds a part of the weight, the length it should have, and where the part starts and ends."""
        parts = []
        for at in range(bisect_right(self._starts, weight.offset) - 1, len(self.shards)):
            start, size = self._starts[at], self.expected[at]
            if start >= weight.end:
                break
            parts.append((self.shards[at], size, max(0, weight.offset - start), min(size, weight.end - start)))
        return parts

    def is_intact(self, weight: Weight) -> bool:
        # A short shard lacks only its end. A long one was changed somewhere, but TF.js ignores a tail on the last.
        return weight.end <= self._starts[-1] and all(
            not shard.fault and end <= shard.size and (shard.size <= size or shard is self.shards[-1])
            for shard, size, _, end in self.spans(weight)
        )

    def array(self, weight: Weight) -> np.ndarray:
        parts = [shard.source.read(start, end - start) for shard, _, start, end in self.spans(weight) if shard.source]
        values = np.frombuffer(b"".join(parts), weight.stored_as)
        if weight.scale is None:
            return values
        restored = values * weight.scale + weight.minimum
        return np.floor(restored + 0.5) if weight.dtype == "int32" else restored


def read_manifest(manifest: list[dict[str, Any]], model: Path | None) -> list[Group]:
    shard = cache(partial(_shard, model=model))
    return [_group([shard(str(name)) for name in entry["paths"]], entry["weights"]) for entry in manifest]


def _group(shards: list[Shard], specs: list[dict[str, Any]]) -> Group:
    weights: list[Weight] = []
    offset = 0
    for spec in specs:
        shape = tuple(map(int, spec["shape"]))
        if not all(0 <= size < 2**31 for size in shape):
            raise ValueError(f"the weight `{spec['name']}` has the shape {spec['shape']}")
        if spec["dtype"] == "string":
            after = _after_strings(shards, offset, math.prod(shape))
            if after is None:
                return Group(shards, weights, complete=False)
            weights.append(Weight(spec["name"], "string", (after - offset,), np.dtype("u1"), offset))
        else:
            weights.append(_weight(spec, shape, offset))
        offset = weights[-1].end
    return Group(shards, weights)


def _weight(spec: dict[str, Any], shape: tuple[int, ...], offset: int) -> Weight:
    quantization = spec.get("quantization") or {}
    stored_as = quantization.get("dtype", spec["dtype"])
    if spec["dtype"] not in ("float32", "int32", "bool", "complex64"):
        raise ValueError(f"the weight `{spec['name']}` has the unknown type {spec['dtype']}")
    if stored_as in ("uint8", "uint16"):
        affine = float(quantization["scale"]), float(quantization["min"])
        return Weight(spec["name"], spec["dtype"], shape, np.dtype(stored_as), offset, *affine)
    if quantization and stored_as != "float16":
        raise ValueError(f"the weight `{spec['name']}` has the unknown quantization {stored_as}")
    return Weight(spec["name"], spec["dtype"], shape, np.dtype(stored_as), offset)


def _after_strings(shards: list[Shard], offset: int, count: int) -> int | None:
    """Where `count` strings end, each of which starts with its length."""
    total = sum(shard.size for shard in shards)
    for _ in range(count):
        if offset + 4 > total or any(shard.fault for shard in shards):
            return None
        head, start = b"", offset
        for shard in shards:
            if shard.source and start < shard.size and len(head) < 4:
                head += shard.source.read(max(start, 0), 4 - len(head))
            start -= shard.size
        offset += 4 + int.from_bytes(head, "little")
    return offset


def _shard(name: str, model: Path | None) -> Shard:
    try:
        source = open_beside(model, name) if model else None
    except WeightsError as error:
        return Shard(name, None, "refused", str(error))
    if source is None:
        return Shard(name, None, "missing")
    text = _text_kind(source, model)
    return Shard(name, source, "text" if text else "", text)


def _text_kind(source: Source, model: Path | None) -> str:
    """What a server sent in place of weights. Quantized weights can be printable, but not in these ways."""
    head = source.read(0, _SNIFFED).removeprefix(b"\xef\xbb\xbf").lstrip()
    if re.search(rb"[\x00-\x08\x0e-\x1f]", head):
        return ""
    if head.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer"
    if re.match(rb"<(!doctype|html|head|body|\?xml)", head, re.I):
        return "a web page (HTML)"
    if re.match(rb'\{\s*"\w+"\s*:', head):
        same = model and model.stat().st_size == source.size and model.read_bytes() == source.read()
        return f"a copy of `{model.name}`" if model and same else "JSON"
    return "an error message" if re.search(rb"not found|access denied|forbidden|cannot get", head, re.I) else ""
