"""The shape of each input: what the models fix, what the sample gives, and a choice for the rest."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

from nbmodel.graph.matching import pair_alike
from nbmodel.runtime.ports import Dims, Port
from nbmodel.runtime.samples import Sample

FREE_SIZES = (16, 32, 21)
"""The first, the second and the odd size for a free dimension that is neither a batch nor a photo's."""
Group = dict[int, Port]
"""By side: an input of one model and its partner in the other, which get the same values."""


def grouped(sides: Sequence[Mapping[str, Port]]) -> list[Group]:
    groups = {name: {0: port} for name, port in sides[0].items()}
    if len(sides) == 1:
        return list(groups.values())
    kinds = ({name: (port.dtype, port.dims) for name, port in side.items()} for side in sides)
    partners = {other: name for name, other in pair_alike(*kinds).items()}
    for other, name in partners.items():
        groups[name][1] = sides[1][other]
    return [*groups.values(), *({1: port} for name, port in sides[1].items() if name not in partners)]


def lead(group: Group) -> Port:
    """The input that a group goes by."""
    return next(iter(group.values()))


def input_shapes(
    groups: Sequence[Group], known: Mapping[str, tuple[int, ...]], sample: Sample, states: Container[str]
) -> dict[str, tuple[int, ...]]:
    """For each group's lead. Dimensions with one name get one size, and a state starts as small as it can."""
    dims = {lead(group).name: known.get(lead(group).name, _merged(group)) for group in groups}
    bound = {
        symbol: size
        for port in map(lead, groups)
        for symbol, size in zip(port.declared or (), dims[port.name], strict=False)
        if isinstance(symbol, str) and symbol.strip("?") and isinstance(size, int)
    }

    def size(name: str, axis: int, dim: int | str) -> int:
        if isinstance(dim, int):
            return dim
        if name in states:
            return bound.get(dim, 1) if "batch" in dim.lower() else 1
        return bound.get(dim, _free_size(dim.lower(), axis, sample))

    return {name: tuple(size(name, axis, dim) for axis, dim in enumerate(own)) for name, own in dims.items()}


def _merged(group: Group) -> Dims:
    """The lead's dimensions, with those that its partner fixes."""
    first, *others = [port.dims for port in group.values() if port.dims is not None] or [(FREE_SIZES[0],)]
    if not others or len(others[0]) != len(first):
        return first
    return tuple(y if isinstance(x, str) and isinstance(y, int) else x for x, y in zip(first, others[0], strict=True))


def _free_size(symbol: str, axis: int, sample: Sample) -> int:
    is_long = any(word in symbol for word in ("seq", "len", "time"))
    if "batch" in symbol or (axis == 0 and not is_long):
        return sample.batch
    # With nothing cached, a mask is as long as the new tokens, whatever formula names its length.
    return 0 if symbol.startswith("past") and "+" not in symbol else FREE_SIZES[sample.size]
