"""Fix or free the sizes of a model's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from nbmodel.graph import MAIN, Draft, Graph, NbmodelError, edited
from nbmodel.graph.prose import listing, shape_text
from nbmodel.graph.snapshot import unknown
from nbmodel.repairs.declarations import redeclare
from nbmodel.repairs.frozen_sizes import Axis, thawed, with_input_sizes
from nbmodel.repairs.registry import Edit, Effect, transform
from nbmodel.shapes import infer
from nbmodel.shapes.declare import unsized

Size = int | str | None


@transform("set-input-sizes", effect=Effect.EXACT)
def set_input_sizes(graph: Graph, shapes: Mapping[str, Sequence[Size]] | None = None) -> Edit | None:
    """Write the input sizes that are being looked at into the model.

    In `shapes`, a number fixes a dimension, and a name or `None` frees it.
    """
    shapes = graph.sizes if shapes is None else shapes
    declared, sizes = _declared(graph), {}
    for name, dims in shapes.items() if isinstance(shapes, Mapping) else [("", shapes)]:
        if name not in declared:
            raise unknown("input", name, declared)
        is_sound = isinstance(dims, list | tuple) and all(
            isinstance(d, str | None) or (isinstance(d, int) and d >= 0) for d in dims
        )
        if not is_sound or len(declared[name] or dims) != len(dims):
            raise NbmodelError(f"`{name}` needs a number, a name or None for each dimension, not {dims!r}.")
        sizes |= {
            (name, axis): size for axis, size in enumerate(dims) if (declared[name] or ())[axis : axis + 1] != (size,)
        }
    title = "Declare " + listing(f"`{name}` as {shape_text(dims)}" for name, dims in shapes.items())
    return Edit(title, [partial(resize_inputs, sizes=sizes)]) if sizes else None


@transform("free-batch", effect=Effect.EXACT)
def free_batch(graph: Graph, name: str = "batch") -> Edit | None:
    """Let the model take a batch of any size."""
    batched = {input: dims[0] for input, dims in _declared(graph).items() if len(dims) > 1}
    first = next(iter(batched.values()), None)
    sizes: dict[Axis, Size] = {(input, 0): name for input, size in batched.items() if size == first}
    return Edit("Free the batch size", [partial(resize_inputs, sizes=sizes)]) if isinstance(first, int) else None


def _declared(graph: Graph) -> dict[str, tuple[Size, ...]]:
    return {
        value.name: tuple(
            d.dim_value if d.dim_value > 0 else d.dim_param or None for d in value.type.tensor_type.shape.dim
        )
        for value in graph.inputs
    }


def resize_inputs(draft: Draft, sizes: Mapping[Axis, Size]) -> None:
    before, declared = draft.graph, _declared(draft.graph)
    graph, groups = unsized(before), {}
    for (name, axis), size in sizes.items():
        if isinstance(old := (*declared[name], None)[min(axis, len(declared[name]))], int):
            groups.setdefault((old, size, axis if size is None or isinstance(size, int) else 0), []).append(
                (name, axis)
            )
    for (old, _, _), axes in groups.items():
        graph, _ = thawed(graph, axes, old)
    graph = edited(with_input_sizes(graph, sizes), [_declare_afresh])
    known = {problem.identity for problem in infer(unsized(before)).problems}
    # A free size is tried at one number too, since a conflict between formulas may not show as one.
    trial = {axis: 2 * old for (old, size, _), axes in groups.items() if not isinstance(size, int) for axis in axes}
    for candidate in (graph, with_input_sizes(graph, trial)):
        if failures := [problem for problem in infer(candidate).problems if problem.identity not in known]:
            raise NbmodelError(
                f"The model is tied to its present sizes. {failures[0].message} Export it at the new ones."
            )
    draft.restart(graph)
    draft.sizes = {
        name: dims
        for name, dims in before.sizes.items()
        if all(
            not isinstance(size, int) or size == dims[axis] for (input, axis), size in sizes.items() if input == name
        )
    }


def _declare_afresh(draft: Draft) -> None:
    index = draft.graph.index
    for id in index.scopes:
        draft.scope(id).value_info.clear()
        owner = index.scopes[id].owner
        for side, keys in (("inputs", index.arguments[id] if owner else ()), ("outputs", index.results[id])):
            for position, key in enumerate(keys if owner or id == MAIN else ()):
                if key and getattr(index.scopes[id], side)[position].type.tensor_type.shape.dim:
                    redeclare(draft, id, side, position, key)
