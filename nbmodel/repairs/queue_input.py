"""Turn what a TensorFlow graph takes from a queue into an input of the model."""

from __future__ import annotations

import json
from collections.abc import Iterator

from onnx import TensorProto, helper

from nbmodel.formats.foreign import LIKELY_SHAPE
from nbmodel.graph import OPAQUE, Draft, Graph, Problem
from nbmodel.graph.prose import quoted
from nbmodel.repairs.registry import Edit, Effect, repair
from nbmodel.repairs.rewiring import drop_orphans, is_used
from nbmodel.shapes import infer


@repair("queue-input", answers="queue-input", effect=Effect.RESTORES)
def queue_input(graph: Graph, problem: Problem) -> Iterator[Edit]:
    node, tensors = problem.at, infer(graph)
    keys = [key for key in graph.index.outputs[node.id] if is_used(graph, key)]
    likely = json.loads(node.metadata.get(LIKELY_SHAPE, "{}"))

    def change(draft: Draft) -> None:
        draft.replace(node)
        for key in keys:
            tensor = tensors[key]
            draft.forget_type(key)
            value = helper.make_tensor_value_info(key, tensor.elem_type or TensorProto.FLOAT, likely.get(key))
            draft.scope().inputs.append(value)
        drop_orphans(draft, graph)
        if not any(other.domain == OPAQUE for other in draft.finish().index.nodes.values()):
            imports = [entry for entry in draft.header.opset_import if entry.domain != OPAQUE]
            del draft.header.opset_import[:]
            draft.header.opset_import.extend(imports)

    yield Edit(f"Make {quoted(keys)} an input, and remove the queue", [change], [node])
