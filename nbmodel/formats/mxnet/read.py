"""Open an MXNet symbol with the weights beside it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nbmodel.formats.builder import Dims
from nbmodel.formats.first_layer import first_readers, untransposed, way_in, window_input
from nbmodel.formats.foreign import MALFORMED, Foreign
from nbmodel.formats.mxnet import arithmetic, detection, layers, recurrent, resampling, tensors, windows
from nbmodel.formats.mxnet.params import params_beside, read_params
from nbmodel.formats.mxnet.symbol import Symbol, parse_symbol
from nbmodel.formats.sidecars import open_beside
from nbmodel.formats.variables import VariableBuilder
from nbmodel.graph import Graph, Severity, WeightsError
from nbmodel.graph.prose import count, quoted
from nbmodel.graph.sizes import Sizes

RULES = {
    op: rule
    for table in (windows, layers, arithmetic, tensors, resampling, recurrent, detection)
    for op, rule in table.RULES.items()
}
_PREPROCESSING = r"identity|_copy|Cast|Dropout|Pad|.*(Norm|Resize2D)|.*_scalar|_\w+Scalar|broadcast_.*|transpose"


def read_mxnet(document: dict[str, Any], path: Path | None, sizes: Sizes) -> Graph:
    symbol = parse_symbol(document)
    files = params_beside(path) if path else []
    fault = _attach_weights(symbol, path, files[-1]) if path and files else None
    _assume_input_shapes(symbol, sizes)
    b = _translate(symbol, sizes)
    if b.lacking and b.failed:
        b = _with_intended_parameters(symbol, sizes) or b
    if files and b.lacking and not fault:
        fault = (
            f"`{files[-1]}` lacks {count(len(b.lacking), 'parameter')} of this graph: {quoted(b.lacking)}. "
            "Put the weights that were exported with this symbol beside it."
        )
    if fault:
        b.fault("params-file", fault, values=list(b.lacking))
    elif len(files) > 1:
        message = f"The weights are those of `{files[-1]}`, the latest of {len(files)} checkpoints beside the symbol."
        b.fault("checkpoint", f"{message} To use another, open that file.", Severity.NOTE)
    return b.finish(path)


def _attach_weights(symbol: Symbol, path: Path, file: str) -> str | None:
    """Returns what is wrong with the file, if it cannot be read."""
    try:
        source = open_beside(path, file)
        arrays = read_params(source, file) if source else {}
    except WeightsError as error:
        return str(error)
    for name, variable in symbol.variables.items():
        variable.stored = arrays.get(name)
    return None


def _translate(symbol: Symbol, sizes: Sizes) -> VariableBuilder:
    taken = [*symbol.variables, *(name for operator in symbol.operators for name in operator.outputs)]
    b = VariableBuilder("MXNet", taken, symbol.variables, sizes)
    sequences = recurrent.flattened_for(symbol.operators)
    for operator in symbol.operators:
        if (data := sequences.get(operator.name)) and operator.inputs:
            # Of their sizes, Gluon leaves out only the width of the first layer's input.
            b.suggest(operator.x, [None, b.known_size(data, 2)], data, learned=True)
        b.translate(operator, RULES.get(operator.op))
    b.outputs(symbol.heads)
    return b


def _with_intended_parameters(symbol: Symbol, sizes: Sizes) -> VariableBuilder | None:
    """The same faulty graph, with stand-ins that will fit once its pools round up; if that is what mends it."""
    rounding_up = [
        replace(operator, attrs={**operator.attrs, "pooling_convention": "full"})
        if operator.op == "Pooling"
        else operator
        for operator in symbol.operators
    ]
    intended = _translate(replace(symbol, operators=rounding_up), sizes)
    if intended.failed:
        return None
    for name, shape in intended.lacking.items():
        symbol.variables[name].shape = shape
    return _translate(symbol, sizes)


def _assume_input_shapes(symbol: Symbol, sizes: Sizes) -> None:
    readers = first_readers(symbol.operators)
    for name, variable in symbol.variables.items():
        if name in readers and not (name in sizes or variable.shape or variable.stored or variable.learned):
            with suppress(*MALFORMED):
                variable.shape = _likely_shape(symbol, name, readers)


def _likely_shape(symbol: Symbol, name: str, readers: dict[str, Foreign]) -> Dims | None:
    *before, layer = way_in(name, readers, f"{_PREPROCESSING}|[Ff]latten")
    weight = symbol.variables.get(layer.inputs[1]) if len(layer.inputs) > 1 else None
    known = weight.stored if weight and weight.stored else weight
    kernel: Any = known.shape if known and known.shape else (None, None)
    if layer.op == "RNN":
        return ["steps", "batch", "features"]
    if layer.op == "FullyConnected":
        return ["batch", kernel[1] or "features"]
    if layer.op not in ("Convolution", "Convolution_v1", "Pooling"):
        return None
    last = str(layer.attrs.get("layout")).endswith("C")
    channels = kernel[-1 if last else 1]
    shape = window_input(len(layer.attrs["kernel"]), channels and channels * layer.attrs.get("num_group", 1), last)
    return untransposed(shape, before)
