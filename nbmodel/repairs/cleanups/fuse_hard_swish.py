"""Turn x * clip(x + 3, 0, 6) / 6, spelled out, into HardSwish, and the same without the factor x into HardSigmoid."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from onnx import TensorProto

from nbmodel.graph import Draft, Graph, Node
from nbmodel.graph.prose import count
from nbmodel.repairs.cleanups.library import fuse
from nbmodel.repairs.cleanups.operands import fixed, nodes_of, only_reader, rank, setting
from nbmodel.repairs.cleanups.rounds import cleanup
from nbmodel.repairs.registry import Edit

_HARD_SWISH_OPSET = 14
_TOLERANCE = 1e-6
"""Enough for a sixth in single precision; a rounder number, such as 0.1667, is another function."""


@cleanup("fuse-hard-swish")
def fuse_hard_swish(graph: Graph) -> Edit | None:
    """Fuse spelled-out HardSwish and HardSigmoid into single nodes."""
    changes = [partial(_fuse, chain=chain, x=x) for chain, x in _chains(graph)]
    return Edit(f"Fuse {count(len(changes), 'spelled-out activation')}", changes) if changes else None


def _chains(graph: Graph) -> Iterator[tuple[list[Node], str]]:
    """The nodes of each activation, with the name of its input."""
    for add in nodes_of(graph, "Add"):
        clip = only_reader(graph, add, "Clip")
        x = clip and _other_than(graph, add, 3)
        if not (clip and x) or (setting(graph, clip, "min", 1), setting(graph, clip, "max", 2)) != ([0], [6]):
            continue
        name = graph.index.values[x].name
        if scale := _sixth(graph, clip):
            yield [add, clip, scale, *filter(None, [_times(graph, scale, x)])], name
        elif (times := _times(graph, clip, x)) and (scale := _sixth(graph, times)):
            yield [add, clip, times, scale], name
    for gate in nodes_of(graph, "HardSigmoid"):
        is_standard = math.isclose(gate.attrs.get("alpha", 0), 1 / 6, rel_tol=_TOLERANCE)
        if (
            is_standard
            and gate.attrs.get("beta", 0.5) == 0.5
            and (times := _times(graph, gate, graph.index.input(gate, 0)))
        ):
            yield [gate, times], gate.inputs[0]


def _other_than(graph: Graph, node: Node, number: float) -> str | None:
    """The other input of a node that has `number` for one of its two."""
    keys = graph.index.inputs[node.id]
    for other, key in (keys, keys[::-1])[: 1 if node.op == "Div" else 2] if len(keys) == 2 else ():
        tensor = fixed(graph, key)
        # onnxruntime has these activations in no other precision.
        if tensor is None or tensor.data_type not in (TensorProto.FLOAT, TensorProto.FLOAT16):
            continue
        array = graph.constant(key)
        if array is None or array.size != 1 or (array.ndim and array.ndim > (rank(graph, other) or 0)):
            continue
        if math.isclose(array.item(), array.dtype.type(number), rel_tol=_TOLERANCE):
            return other
    return None


def _sixth(graph: Graph, node: Node) -> Node | None:
    scale = only_reader(graph, node, "Div", "Mul")
    return scale if scale and _other_than(graph, scale, 6 if scale.op == "Div" else 1 / 6) else None


def _times(graph: Graph, node: Node, x: str) -> Node | None:
    times = only_reader(graph, node, "Mul") if graph.opset >= _HARD_SWISH_OPSET else None
    return times if times and x in graph.index.inputs[times.id] else None


def _fuse(draft: Draft, chain: list[Node], x: str) -> None:
    # The rules know one spelling: bounds as inputs, a division by 6, and `beta` written out.
    zero, three, six = (f"{x}\0{number}" for number in (0, 3, 6))
    excerpt: list[Node] = []
    for node in chain:
        last = excerpt[-1].outputs[0] if excerpt else x
        if node.op == "HardSigmoid":
            excerpt.append(node.with_attrs(beta=0.5))
        elif node.op == "Mul" and x in node.inputs:
            excerpt.append(node)
        else:
            operands = {"Add": [three], "Clip": [zero, six]}.get(node.op, [six])
            excerpt.append(
                node.changed(op="Div" if node.op == "Mul" else None, inputs=[last, *operands]).with_attrs(
                    min=None, max=None
                )
            )
    fuse(draft, "hard-swish", excerpt, chain[-1], {zero: np.array(0.0), three: np.array(3.0), six: np.array(6.0)})
