"""Dilated convolutions that TensorFlow spelled as SpaceToBatchND, a plain convolution and BatchToSpaceND."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass

from onnx import helper, numpy_helper

from nbmodel.checks.registry import check
from nbmodel.formats.foreign import BLOCK, FORMAT, ORIGIN_NAME, ORIGIN_OP
from nbmodel.graph import Graph, Node, Problem, Severity
from nbmodel.graph.cut import needed
from nbmodel.graph.prose import count, names
from nbmodel.shapes.stepwise import Stepper

_TO_BATCH = ["Reshape", "Transpose", "Reshape", "Transpose", "Conv"]
_TO_SPACE = ["Transpose", "Reshape", "Transpose", "Reshape", "Pad"]
_ACTIVATIONS = ("Relu", "Clip", "Elu", "LeakyRelu", "Sigmoid")
_PLAIN = {"strides": 1, "dilations": 1, "pads": 0}
_MAX_BLOCK = 64


@dataclass(frozen=True)
class Triple:
    pad: Node
    entry: Node
    """The Transpose that lays out the convolution's input; `exit` lays its result back."""
    conv: Node
    exit: Node
    crop: Node
    dilations: list[int]
    pads: list[int]


@check
def space_to_batch(graph: Graph) -> Iterator[Problem]:
    if graph.metadata.get(FORMAT) != "TF.js":
        return
    starts = (n for n in graph.main.nodes if n.is_a("Pad") and n.metadata.get(ORIGIN_OP) == "SpaceToBatchND")
    triples = [triple for pad in starts if (triple := _triple(graph, pad))]
    if triples:
        convs = tuple(triple.conv for triple in triples)
        message = (
            f"{count(len(convs), 'dilated convolution')}, {names(graph, convs)}, "
            f"{'is' if len(convs) == 1 else 'are'} spelled as SpaceToBatchND, Conv and BatchToSpaceND. "
            "One Conv with dilations computes the same, without copying the data twice."
        )
        yield Problem("space-to-batch", message, None, convs, Severity.NOTE, details={"triples": triples})


def _triple(graph: Graph, pad: Node) -> Triple | None:
    chain = _chain(graph, pad, len(_TO_BATCH) + len(_TO_SPACE) + 1)
    steps = [node for node in chain if not node.is_a(*_ACTIVATIONS)][: len(_TO_BATCH) + len(_TO_SPACE)]
    if [node.op for node in steps] != _TO_BATCH + _TO_SPACE or chain[: len(_TO_BATCH)] != steps[: len(_TO_BATCH)]:
        return None
    *_, entry, conv, exit = steps[: len(_TO_BATCH) + 1]
    crop, block = steps[-1], pad.metadata.get(BLOCK)
    plain = all(set(conv.attrs.get(name, (usual,))) == {usual} for name, usual in _PLAIN.items())
    same_layer = all(node.metadata.get(ORIGIN_NAME) == conv.metadata.get(ORIGIN_NAME) for node in (entry, exit))
    if not (block and block == crop.metadata.get(BLOCK) and plain and same_layer and "auto_pad" not in conv.attrs):
        return None
    dilations = json.loads(block)
    if chain.index(crop) - chain.index(exit) != len(_TO_SPACE) - 1 or max(dilations) > _MAX_BLOCK:
        return None
    pads = _net_pads(graph, pad, crop, dilations)
    fits = pads is not None and min(pads) >= 0 and len(dilations) == len(conv.attrs.get("kernel_shape", ()))
    return Triple(pad, entry, conv, exit, crop, dilations, pads) if pads and fits else None


def _chain(graph: Graph, node: Node, length: int) -> list[Node]:
    """The nodes that follow `node` while each result has one reader, apart from those that ask for its size."""
    chain: list[Node] = []
    while len(chain) < length and (key := graph.index.outputs[node.id][0]) not in graph.index.returned:
        readers = [reader for reader in graph.index.readers(key) if not _measures_for_a_block(reader)]
        if len(readers) != 1 or graph.index.input(readers[0], 0) != key:
            break
        chain.append(node := readers[0])
    return chain


def _measures_for_a_block(node: Node) -> bool:
    return node.is_a("Shape") and BLOCK in node.metadata


def _net_pads(graph: Graph, pad: Node, crop: Node, block: list[int]) -> list[int] | None:
    """What is padded and not cropped again, if that is the same whatever remainder the block leaves of the size."""
    index = graph.index
    data, amounts = index.input(pad, 0), [index.input(pad, 1), index.input(crop, 1)]
    ids, keys = needed(graph, amounts, {data})
    nodes = sorted((index.nodes[id] for id in ids), key=lambda node: index.position[node.id])
    constants = [numpy_helper.from_array(array, key) for key in keys if (array := graph.constant(key)) is not None]
    found = set()
    for size in range(_MAX_BLOCK, _MAX_BLOCK + max(block) + 1):
        stepper = Stepper(graph.opsets)
        stepper.declare(helper.make_tensor_value_info(data, 1, [None, *[size] * len(block), None]))
        for constant in constants:
            stepper.store(constant)
        for node in nodes:
            stepper.step(node.proto)
        added, cut = (stepper[key].value for key in amounts)
        if not (added and cut and len(added) == len(cut) and all(isinstance(item, int) for item in added + cut)):
            return None
        found.add(tuple(map(sum, zip(added, cut, strict=True))))
        if data not in keys:
            break
    return list(found.pop()) if len(found) == 1 else None
