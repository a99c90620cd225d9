"""Fold a BatchNormalization into the weights of the layer before it."""

from __future__ import annotations

from functools import partial

import numpy as np
from onnx import TensorProto

from nbmodel.checks.legacy_mxnet import unused_gammas
from nbmodel.graph import Draft, Graph, Node
from nbmodel.graph.prose import count
from nbmodel.repairs.cleanups.library import fuse
from nbmodel.repairs.cleanups.operands import fixed, nodes_of, only_reader
from nbmodel.repairs.cleanups.rounds import cleanup
from nbmodel.repairs.registry import Edit

# In half precision, the folded weights could overflow or lose what the two steps keep.
_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE)


@cleanup("fold-batch-norms")
def fold_batch_norms(graph: Graph) -> Edit | None:
    """Fold batch normalizations into the convolutions and dense layers before them."""
    changes = [
        partial(_fold, layer=layer, norm=norm)
        for layer in nodes_of(graph, "Conv", "ConvTranspose", "Gemm")
        if (norm := only_reader(graph, layer, "BatchNormalization")) and _can_fold(graph, layer, norm)
    ]
    return Edit(f"Fold {count(len(changes), 'batch normalization')}", changes) if changes else None


def _parameters(graph: Graph, layer: Node, norm: Node) -> list[str]:
    return [key for node in (layer, norm) for key in graph.index.inputs[node.id][1:] if key]


def _can_fold(graph: Graph, layer: Node, norm: Node) -> bool:
    trains = (
        norm.attrs.get("training_mode") or any(norm.outputs[1:]) or (graph.opset < 7 and not norm.attrs.get("is_test"))
    )
    if trains or not norm.attrs.get("spatial", 1) or len(norm.inputs) != 5 or norm in unused_gammas(graph):
        return False
    tensors = [fixed(graph, key) for key in _parameters(graph, layer, norm)]
    types = {None if tensor is None else tensor.data_type for tensor in tensors}
    return len(types) == 1 and types.pop() in _TYPES


def _fold(draft: Draft, layer: Node, norm: Node) -> None:
    graph = draft.graph
    arrays = [graph.weights.array(tensor) for key in _parameters(graph, layer, norm) if (tensor := fixed(graph, key))]
    inputs = [name for name in layer.inputs if name]
    # The rule replaces the layer's parameters by name, so the norm may not share one with it.
    names = [f"{norm.outputs[0]}\0{position}" for position in range(4)]
    excerpt = [layer.changed(inputs=inputs), norm.changed(inputs=[norm.inputs[0], *names], outputs=norm.outputs[:1])]
    with np.errstate(all="ignore"):
        fuse(draft, "batch-norm", excerpt, layer, dict(zip([*inputs[1:], *names], arrays, strict=True)))
    draft.replace(norm)
