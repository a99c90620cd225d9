"""MXNet's fused recurrent layer and its operators on sequences."""

from __future__ import annotations

from typing import Any

from nbmodel.formats import idioms
from nbmodel.formats.builder import Rules
from nbmodel.formats.foreign import Foreign, UnsupportedError
from nbmodel.formats.idioms import cast, joined, number, size
from nbmodel.formats.variables import VariableBuilder as Builder

RULES = Rules()
# For each cell: the operator, MXNet's gates in ONNX's order, and the activation of a plain cell.
_CELLS = {
    "lstm": ("LSTM", [0, 3, 1, 2], None),
    "gru": ("GRU", [1, 0, 2], None),
    "rnn_tanh": ("RNN", [0], "Tanh"),
    "rnn_relu": ("RNN", [0], "Relu"),
}


@RULES.on("RNN")
def rnn(b: Builder, n: Foreign) -> list[str]:
    n.ignore("p", "state_outputs", "lstm_state_clip_nan")
    n.require(projection_size=None, lstm_state_clip_min=None, lstm_state_clip_max=None, use_sequence_length=False)
    (op, gates, activation), hidden, layers = n.choice("mode", _CELLS), n.get("state_size"), n.count("num_layers")
    ways = 2 if n.get("bidirectional", False) else 1
    attrs: dict[str, Any] = {"hidden_size": hidden, "direction": "bidirectional" if ways == 2 else "forward"}
    attrs |= {"activations": activation and [activation] * ways, "linear_before_reset": 1 if op == "GRU" else None}
    weights = _unpacked(b, n, layers, ways, gates, hidden)
    for state in n.inputs[2:]:
        b.suggest(state, [layers * ways, b.known_size(n.x, 1), hidden], n.x)
    whole = joined(b, [[layers * ways], size(b, n.x, 1), [hidden]])
    starts = [idioms.split(b, b.op("Expand", state, whole), 0, layers) for state in n.inputs[2:]]
    x, ends = n.x, []
    for operands, *states in zip(weights, *starts, strict=True):
        y, *last = b.op_many(op, 1 + len(states), x, *operands, "", *states, **attrs)
        x = b.op("Reshape", b.op("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, hidden * ways])
        ends.append(last)
    return [x, *(b.op("Concat", *parts, axis=0) for parts in list(zip(*ends, strict=True))[: len(n.outputs) - 1])]


def _unpacked(b: Builder, n: Foreign, depth: int, ways: int, gates: list[int], hidden: int) -> list[list[str]]:
    """W, R and B of each layer. The one vector of parameters holds all matrices first, and then all biases."""
    rows, deeper = len(gates) * hidden, [hidden * ways] * (depth - 1)
    first = b.known_size(n.x, 2) or b.size(n.inputs[1], 0) // (ways * rows) - sum(deeper) - depth * (hidden + 2)
    widths = [first, *deeper]
    lengths = [ways * rows * (width + hidden) for width in widths] + [ways * 2 * rows] * len(widths)
    vector = b.parameter(n.inputs[1], [sum(lengths)], n.x, None)
    parts = b.op_many("Split", len(lengths), vector, lengths)

    def reordered(part: str, leading: list[int], shape: list[int]) -> str:
        by_gate = b.op("Reshape", part, [*leading, len(gates), -1])
        return b.op("Reshape", b.op("Gather", by_gate, gates, axis=len(leading)), shape)

    layers = []
    for width, matrices, biases in zip(widths, parts, parts[len(widths) :], strict=False):
        w, r = b.op_many("Split", 2, b.op("Reshape", matrices, [ways, -1]), [rows * width, rows * hidden], axis=1)
        layers.append(
            [
                reordered(w, [ways], [ways, rows, width]),
                reordered(r, [ways], [ways, rows, hidden]),
                reordered(biases, [ways, 2], [ways, 2 * rows]),
            ]
        )
    return layers


def flattened_for(operators: list[Foreign]) -> dict[str, str]:
    """Gluon flattens and joins the matrices of an RNN. For each such Reshape by name: what that RNN reads."""
    makers = {name: operator for operator in operators for name in operator.outputs}
    vectors = [(n.x, makers.get(n.inputs[1])) for n in operators if n.op == "RNN" and len(n.inputs) > 1]
    return {part: data for data, concat in vectors if concat for part in concat.inputs if part in makers}


@RULES.on("SequenceReverse")
def sequence_reverse(b: Builder, n: Foreign) -> str:
    n.require(axis=0)
    if not n.get("use_sequence_length", False):
        return idioms.flipped(b, n.x, [0])
    b.suggest(n.inputs[1], [b.known_size(n.x, 1)], n.x)
    return b.op("ReverseSequence", n.x, cast(b, n.inputs[1], "int64"))


@RULES.on("SequenceLast")
def sequence_last(b: Builder, n: Foreign) -> str:
    axis = n.get("axis", 0)
    if not n.get("use_sequence_length", False):
        return b.op("Squeeze", b.op("Slice", n.x, [-1], [idioms.END], [axis]), [axis])
    last = b.op("Unsqueeze", b.op("Sub", _lengths(b, n, axis), [1]), [1])
    return b.op("GatherND", idioms.swapped(b, n.x, 0, 1 - axis, b.rank(n.x)), last, batch_dims=1)


@RULES.on("SequenceMask")
def sequence_mask(b: Builder, n: Foreign) -> str:
    axis, value = n.get("axis", 0), n.get("value", 0)
    if not n.get("use_sequence_length", False):
        return n.x
    steps, rest = idioms.counting(b, b.op("Squeeze", size(b, n.x, axis))), range(2, b.rank(n.x))
    lengths = b.op("Unsqueeze", _lengths(b, n, axis), [axis, *rest])
    return b.op("Where", b.op("Less", b.op("Unsqueeze", steps, [1 - axis, *rest]), lengths), n.x, number(b, n.x, value))


def _lengths(b: Builder, n: Foreign, axis: int) -> str:
    if axis not in (0, 1):
        raise UnsupportedError(f"its `axis` is {axis}, and MXNet takes only 0 or 1")
    b.suggest(n.inputs[1], [b.known_size(n.x, 1 - axis)], n.x)
    return cast(b, n.inputs[1], "int64")
