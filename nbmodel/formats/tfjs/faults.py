"""Say exactly what is wrong with a model's shards."""

from __future__ import annotations

import math
from collections.abc import Iterator

from nbmodel.formats.tfjs.shards import Group
from nbmodel.graph.prose import count, listing, quoted


def shard_fault(groups: list[Group], hit: list[str]) -> str | None:
    """The message, if any shard is not as the manifest says. `hit` are the weights that cannot be read."""
    total = sum(len(group.shards) for group in groups)
    sentences = list(_by_kind(groups, total))
    sentences += filter(None, map(_browser_error, groups))
    if not sentences and not hit:
        return None
    if hit:
        weights = sum(len(group.weights) for group in groups)
        sentences.append(f"This hits {len(hit):,} of {count(weights, 'tensor')}: {quoted(hit)}.")
    return " ".join([*sentences, "Put the shards that the converter wrote beside the model, and open it again."])


def _by_kind(groups: list[Group], total: int) -> Iterator[str]:
    kinds: dict[str, list[str]] = {}
    refusals = []
    for group in groups:
        for shard, expected in zip(group.shards, group.expected, strict=True):
            name = f"`{shard.name}`"
            if shard.fault == "refused":
                refusals.append(shard.detail)
            elif shard.fault == "missing":
                kinds.setdefault("missing", []).append(name)
            elif shard.fault == "text":
                kinds.setdefault(f"text in place of weights, {shard.detail}", []).append(name)
            elif shard.size != expected:
                kind = "short" if shard.size < expected else "too long"
                kinds.setdefault(kind, []).append(f"{name} ({shard.size:,} bytes instead of {expected:,})")
    for kind, names in kinds.items():
        share = f"All {total}" if len(names) == total > 1 else f"{len(names)} of {total}"
        yield f"{share} weight shards {'is' if len(names) == 1 else 'are'} {kind}: {listing(names, 6)}."
    yield from refusals[:3]


def _browser_error(group: Group) -> str | None:
    """What TF.js reports on these files: it joins them as they are, and stops at the first tensor that runs out."""
    found = sum(shard.size for shard in group.shards)
    if found >= group.needed or not all(shard.source for shard in group.shards):
        return None
    weight = next(weight for weight in group.weights if weight.end > found)
    has = (found - weight.offset) // weight.stored_as.itemsize
    return (
        f"They hold {found:,} of the {group.needed:,} bytes that the manifest calls for, so TF.js runs out at "
        f"`{weight.name}`: the tensor should have {math.prod(weight.shape)} values but has {has}."
    )
