"""Open NNVM text. It holds no weights, so parameters get stand-ins whose shapes follow from the input's."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from pathlib import Path

from nbmodel.formats.builder import Dims
from nbmodel.formats.first_layer import first_readers, untransposed, way_in, window_input
from nbmodel.formats.foreign import MALFORMED, Foreign
from nbmodel.formats.nnvm.operators import RULES
from nbmodel.formats.nnvm.syntax import Program, parse_program
from nbmodel.formats.variables import VariableBuilder
from nbmodel.graph import Graph
from nbmodel.graph.sizes import Sizes

_PREPROCESSING = r"copy|cast|pad|batch_norm|__\w+_scalar__|broadcast_(add|sub|mul|div)|transpose"


def read_nnvm(text: str, name: str, path: Path | None, sizes: Sizes) -> Graph:
    program = parse_program(text, name)
    taken = [*program.variables, *(name for n in program.operators for name in (n.name, *n.outputs))]
    b = VariableBuilder("NNVM", taken, program.variables, sizes)
    readers = first_readers(program.operators)
    for name, variable in program.variables.items():
        if name in readers and b.is_open(name) and not b.seems_learned(name):
            with suppress(*MALFORMED):
                variable.shape = _likely_shape(name, readers)
    for operator in program.operators:
        add = partial(_translate, b, program, operator)
        axes = _view(b, operator)
        if axes is None:
            add()
        else:
            # Its reader will say what shape it needs, and that settles the variable's.
            b.views[operator.name], b.deferred[operator.name] = (operator.x, axes), add
    b.outputs(program.results)
    return b.finish(path)


def _translate(b: VariableBuilder, program: Program, operator: Foreign) -> None:
    written = program.written[operator.name]
    if not b.translate(operator, RULES.get(operator.op)) and written.shape and len(operator.outputs) == 1:
        b.describe(operator.outputs[0], written.dtype or "float32", written.shape)


def _view(b: VariableBuilder, n: Foreign) -> list[int | None] | None:
    """If `n` only rearranges a variable of unknown shape: which of its axes each axis of the result is."""
    if len(n.inputs) == 1 and n.outputs == [n.name] and n.x in b.variables and b.is_open(n.x):
        with suppress(*MALFORMED):
            if n.op == "transpose":
                return [int(axis) for axis in n.attrs["axes"]]
            if n.op == "expand_dims" and n.attrs["axis"] == 1 and n.attrs.get("num_newaxis", 1) < 8:
                return [0, *[None] * n.attrs.get("num_newaxis", 1)]
            if n.op == "reshape" and sum(size != 1 for size in n.attrs["shape"]) == 1 and b.seems_learned(n.x):
                return [None if size == 1 else 0 for size in n.attrs["shape"]]
    return None


def _likely_shape(name: str, readers: dict[str, Foreign]) -> Dims | None:
    *before, layer = way_in(name, readers, _PREPROCESSING)
    if layer.op not in ("conv2d", "max_pool2d", "avg_pool2d"):
        return ["batch", "features"] if layer.op == "dense" else None
    shape = window_input(2, None, layer.attrs.get("layout") == "NHWC")
    return untransposed(shape, before)
