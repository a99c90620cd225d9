"""Fix or free the sizes of a model's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from nbmodel.graph import MAIN, Draft, Graph, NbmodelError, edited
from nbmodel.graph.prose import listing, shape_text
from nbmodel.graph.snapshot import unknown
from nbmodel.repairs.declarations import redeclare
from nbmodel.repairs.edits.options import is_integer
from nbmodel.repairs.registry import Edit, Effect, transform
from nbmodel.repairs.thawing.extents import ExtentTwin
from nbmodel.repairs.thawing.search import follow_batch
from nbmodel.repairs.thawing.twin import Axis, Size, Twin, declared_as, walk_at
from nbmodel.shapes.declare import unsized
from nbmodel.shapes.tensor import INTEGERS, declared


@transform("set-input-sizes", effect=Effect.EXACT)
def set_input_sizes(graph: Graph, shapes: Mapping[str, Sequence[Size]] | None = None) -> Edit | None:
    """Write the input sizes that are being looked at into the model.

    In `shapes`, a number fixes a dimension, and a name or `None` frees it.
    """
    shapes = graph.sizes if shapes is None else shapes
    if not isinstance(shapes, Mapping):
        raise NbmodelError(f'Give the sizes by input name, as in {{"data": ("batch", 3, 224, 224)}}, not {shapes!r}.')
    ranks = {value.name: declared(value.type).shape for value in graph.inputs if value.type.HasField("tensor_type")}
    old, sizes = declared_sizes(graph), dict[Axis, Size]()
    for name, dims in shapes.items():
        if name not in ranks:
            raise unknown("input", name, ranks)
        is_list = isinstance(dims, list | tuple) and all(map(_is_size, dims))
        if not is_list or ((shape := ranks[name]) is not None and len(shape) != len(dims)):
            raise NbmodelError(f"`{name}` needs a number, a name or None for each of its dimensions, not {dims!r}.")
        sizes |= {(name, axis): size for axis, size in enumerate(dims) if old.get((name, axis), "") != size}
    title = "Declare " + listing(f"`{name}` as {shape_text(dims)}" for name, dims in shapes.items())
    return Edit(title, [partial(resize_inputs, sizes=sizes)]) if sizes else None


@transform("free-batch", effect=Effect.EXACT)
def free_batch(graph: Graph, name: str = "batch") -> Edit | None:
    """Let the model take a batch of any size."""
    sizes, axes = declared_sizes(graph), batch_axes(graph)
    if not axes or not isinstance(sizes[axes[0]], int):
        return None
    if not isinstance(name, str) or not name or name in sizes.values():
        raise NbmodelError(f"The batch needs a name that no other size has, not {name!r}. Pass one as `name`.")
    return Edit("Free the batch size", [partial(resize_inputs, sizes=dict.fromkeys(axes, name), is_batch=True)])


def _is_size(size: object) -> bool:
    return size is None or (size != "" if isinstance(size, str) else is_integer(size) and size >= 0)  # type: ignore[operator]


def declared_sizes(graph: Graph) -> dict[Axis, Size]:
    return {
        (value.name, axis): dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for value in graph.inputs
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
    }


def batch_axes(graph: Graph) -> list[Axis]:
    """The first axis of the first input that has several, and of the inputs that start with the same size.

    A list of integers counts too, since it holds a length or an id for each sample. A list of floats holds settings.
    """
    sizes = declared_sizes(graph)
    leading = [sizes[name, 0] for name, axis in sizes if axis == 1][:1]
    return [
        (value.name, 0)
        for value in graph.inputs
        if sizes.get((value.name, 0), "") in leading
        and ((value.name, 1) in sizes or value.type.tensor_type.elem_type in INTEGERS)
    ]


def resize_inputs(draft: Draft, sizes: Mapping[Axis, Size], is_batch: bool = False) -> None:
    """Declare axes of the inputs anew, and rewrite the nodes that were written for the old sizes."""
    looked_at, graph = draft.sizes, unsized(draft.graph)
    batches = _batches(graph, sizes, is_batch)
    if extents := {axis: size for axis, size in sizes.items() if not any(axis in axes for axes in batches.values())}:
        graph = _with_extents(graph, extents)
    for size, axes in batches.items():
        twin = follow_batch(walk_at(graph, {}), axes, size, was_fixed=True)
        graph = declared_as(_rewritten(graph, twin), {axis: sizes[axis] for axis in axes})
    draft.restart(edited(graph, [_declare_afresh]))
    clashes = {
        name
        for (name, axis), size in sizes.items()
        if is_integer(size) and looked_at.get(name, ())[axis:][:1] != (size,)
    }
    draft.sizes = {name: dims for name, dims in looked_at.items() if name not in clashes}


def _batches(graph: Graph, sizes: Mapping[Axis, Size], is_batch: bool) -> dict[int, list[Axis]]:
    """The fixed axes among `sizes` whose entries must be kept apart, by their old size."""
    old, found = declared_sizes(graph), dict[int, list[Axis]]()
    for axis in sizes:
        if isinstance(size := old.get(axis), int) and size and (axis[1] == 0 or size == 1):
            found.setdefault(size, []).append(axis)
    # A model that mixes along a longer axis is meant to, as for a sequence. A size of 1 does not show what is meant.
    return {
        size: axes
        for size, axes in found.items()
        if is_batch or size == 1 or not follow_batch(walk_at(graph, {}), axes, size, was_fixed=True).obstacle()
    }


def _with_extents(graph: Graph, sizes: dict[Axis, Size]) -> Graph:
    old = declared_sizes(graph)
    # A conflict between formulas need not show as one, so each freed size is tried at a number too.
    trial = {axis: 2 * was for axis in sizes if isinstance(was := old.get(axis), int) and not is_integer(sizes[axis])}
    for new in (sizes, sizes | trial) if trial else (sizes,):
        graph = _rewritten(graph, ExtentTwin(walk_at(graph, {}), new).run())
    return declared_as(graph, sizes)


def _rewritten(graph: Graph, twin: Twin) -> Graph:
    if obstacle := twin.obstacle():
        raise NbmodelError(f"The model is tied to its present sizes. {obstacle[1]} Export it at the new sizes.")
    return twin.rewritten(graph)


def _declare_afresh(draft: Draft) -> None:
    index = draft.graph.index
    for id in index.scopes:
        draft.scope(id).value_info.clear()
        owner = index.scopes[id].owner
        for side, keys in (("inputs", index.arguments[id] if owner else ()), ("outputs", index.results[id])):
            for position, key in enumerate(keys if owner or id == MAIN else ()):
                if key and getattr(index.scopes[id], side)[position].type.tensor_type.shape.dim:
                    redeclare(draft, id, side, position, key)
