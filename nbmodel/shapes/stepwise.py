"""Shapes for a graph that is still being built, one node at a time."""

from __future__ import annotations

from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper

from nbmodel.graph import Graph, Severity
from nbmodel.graph.weights import Weights
from nbmodel.shapes.symbols import Symbols
from nbmodel.shapes.tensor import UNKNOWN, Tensor, stored
from nbmodel.shapes.walk import Walk


class Stepper:
    """Values go by name. Each node is walked as a graph of its own, whose loose ends are the values so far."""

    def __init__(self, opsets: dict[str, int], weights: Weights | None = None) -> None:
        self.failed = False
        """Whether some node was certain to fail."""
        self._imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
        self._weights = weights or Weights()
        self._tensors: dict[str, Tensor] = {}
        self._symbols = Symbols({})
        self._lineage: dict[str, object] = {}

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors.get(name, UNKNOWN)

    def declare(self, value: ValueInfoProto) -> None:
        self._tensors[value.name] = self._symbols.declared(value, {})

    def store(self, tensor: TensorProto) -> None:
        self._tensors[tensor.name] = stored(tensor, self._weights)

    def step(self, node: NodeProto) -> None:
        model = helper.make_model(GraphProto(node=[node]), opset_imports=self._imports)
        graph = Graph.from_proto(model, self._weights)
        graph.lineage.update(self._lineage)
        walk = Walk(graph)
        walk.symbols = self._symbols
        values = graph.index.values
        walk.tensors |= {key: self[value.name] for key, value in values.items() if value.kind == "missing"}
        walk.run()
        self._lineage = graph.lineage
        self._tensors |= {
            values[key].name: walk.tensors[key] for key in graph.index.outputs[graph.main.nodes[0].id] if key
        }
        self.failed |= any(problem.severity == Severity.ERROR for problem in walk.notes.problems)
