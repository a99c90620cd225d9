"""The one graph builder: importers hand it foreign operators, and rules that spell each as ONNX nodes."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from nbmodel.formats.foreign import FAULTS, FORMAT, MALFORMED, MISSING, REASON, Foreign, UnsupportedError
from nbmodel.formats.stand_ins import MAX_STAND_IN_VALUES, stand_in
from nbmodel.graph import OPAQUE, STAND_INS, Graph, NbmodelError, Severity
from nbmodel.graph.limits import MAX_NODES
from nbmodel.graph.node import Names
from nbmodel.graph.prose import count, quoted, shape_text
from nbmodel.graph.weights import LARGE, Source, Weights, byte_size, hold, new_location, point_to

OPSET = 18
"""The last opset in which onnxruntime runs every pool on its fastest kernels."""
Dims = Sequence[int | str | None]
Operand = str | np.ndarray | Sequence[int]
"""A value's name, an array to store, or integers to store as int64."""
Rule = Callable[[Any, Foreign], str | Sequence[str]]
"""From a builder and an operator to the names of its results."""
R = TypeVar("R", bound=Rule)

_GLUE = {"Transpose", "Reshape", "Cast", "Shape", "Squeeze", "Unsqueeze", "Flatten", "Pad", "Concat", "Gather", "Slice"}


class Rules(dict[str, Rule]):
    """A table of rules by the foreign operator's name."""

    def on(self, *ops: str) -> Callable[[R], R]:
        def register(rule: R) -> R:
            self.update(dict.fromkeys(ops, rule))
            return rule

        return register


class Builder:
    """Collects one model. `taken` are the names in the foreign file, which no added node or value may get."""

    def __init__(self, format: str, taken: Iterable[str] = (), opset: int = OPSET) -> None:
        self.format = format
        self.opsets = {"": opset}
        self.model = ModelProto(ir_version=10, producer_name="nbmodel")
        self.graph = self.model.graph
        """The graph being filled: the main one, or a body."""
        self.sources: dict[str, Source] = {}
        self.fresh = Names(taken).fresh
        self._stand_ins: list[str] = []
        self._faults: list[dict[str, Any]] = []
        self._pending: list[NodeProto] = []
        self._near = "constant"
        self._count = 0

    # Values

    def input(self, name: str, dtype: DTypeLike, shape: Dims | None) -> str:
        self.graph.input.append(described(name, dtype, shape))
        return name

    def describe(self, name: str, dtype: DTypeLike, shape: Dims | None) -> None:
        """Write down the type of a value that an opaque node makes."""
        self.graph.value_info.append(described(name, dtype, shape))

    def store(self, name: str, array: np.ndarray) -> str:
        self.model.graph.initializer.append(hold(numpy_helper.from_array(array, name), self.sources))
        return name

    def refer(self, name: str, dtype: DTypeLike, shape: Sequence[int], source: Source, offset: int = 0) -> str:
        """Store a tensor whose little-endian bytes lie in `source`. Only a small one is read now."""
        tensor = TensorProto(name=name, data_type=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), dims=shape)
        size = byte_size(tensor)
        if size <= LARGE:
            tensor.raw_data = source.read(offset, size)
        else:
            location = new_location()
            self.sources[location] = source
            point_to(tensor, location, offset, size)
        self.model.graph.initializer.append(tensor)
        return name

    def lazy(self, name: str, dtype: DTypeLike, shape: Sequence[int], make: Callable[[], np.ndarray]) -> str:
        """Store a tensor that `make` computes whenever its values are needed."""
        kind = np.dtype(dtype)
        source = Source(math.prod(shape) * kind.itemsize, lambda: np.asarray(make(), kind).tobytes())
        return self.refer(name, kind, shape, source)

    def stand_in(self, name: str, dtype: DTypeLike, shape: Sequence[int], **options: bool) -> str:
        """Make up a parameter that the files lack; `options` go to `stand_ins.stand_in`."""
        kind = np.dtype(dtype)
        # Integers of eight bits are quantized weights.
        if kind.kind in "iub" and kind not in (np.int8, np.uint8):
            return self.missing(name, dtype, shape, "sizes and indices cannot be made up")
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > MAX_STAND_IN_VALUES:
            reason = f"a stand-in holds 0 to {MAX_STAND_IN_VALUES:,} values, and it is {shape_text(shape)}"
            return self.missing(name, dtype, [None] * len(shape), reason)
        self._stand_ins.append(name)
        return self.lazy(name, dtype, shape, lambda: stand_in(name, shape, kind, **options))

    def missing(self, name: str, dtype: DTypeLike, shape: Dims | None, reason: str) -> str:
        """A tensor without values, as an opaque node."""
        self.opaque(Foreign(name, MISSING, [], [name]), reason)
        self.describe(name, dtype, shape)
        return name

    # Nodes

    def add(self, node: NodeProto, origin: Foreign | None = None) -> None:
        """Append a finished node."""
        self._count += 1
        if self._count > MAX_NODES:
            raise NbmodelError(f"The model has more than {MAX_NODES:,} nodes, the limit. Cut out the part you need.")
        for key, value in origin.metadata().items() if origin else ():
            node.metadata_props.add(key=key, value=value)
        if node.domain:
            self.opsets.setdefault(node.domain, 1)
        self.graph.node.append(node)

    def opaque(self, foreign: Foreign, reason: str, **bodies: GraphProto) -> None:
        """Show an operator without translating it. `reason` is a clause: "its mode is `wrap`"."""
        node = helper.make_node(foreign.op, foreign.inputs, foreign.outputs, foreign.name, domain=OPAQUE)
        node.attribute.extend(helper.make_attribute(name, body) for name, body in bodies.items())
        node.metadata_props.add(key=REASON, value=reason)
        self.add(node, foreign)

    def op(self, op: str, /, *operands: Operand, **attrs: Any) -> str:
        """Within a rule: one ONNX node. Returns the name of its result; an attribute that is `None` is left out."""
        return self.op_many(op, 1, *operands, **attrs)[0]

    def op_many(self, op: str, results: int, /, *operands: Operand, **attrs: Any) -> list[str]:
        outputs = [self.fresh(f"{self._near}/{op}") for _ in range(results)]
        inputs = [self.operand(operand) for operand in operands]
        self._pending.append(helper.make_node(op, inputs, outputs, outputs[0], **attrs))
        return outputs

    def operand(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = operand if isinstance(operand, np.ndarray) else np.array(operand, np.int64)
        return self.store(self.fresh(f"{self._near}/constant"), array)

    def translate(self, foreign: Foreign, rule: Rule | None) -> bool:
        """Add the nodes that `rule` makes of `foreign`, under its names; or, if it cannot, an opaque node."""
        outer = self._pending, self._near
        self._pending, self._near = [], foreign.name
        try:
            if rule is None:
                raise UnsupportedError(f"nbmodel does not know the operator {foreign.op}")
            results = rule(self, foreign)
            if unread := list(foreign.unread()):
                raise UnsupportedError(f"it has {quoted(unread)}, which is unknown and could change the result")
            nodes = self._named(foreign, [results] if isinstance(results, str) else results)
        except UnsupportedError as error:
            self.opaque(foreign, str(error))
            return False
        except MALFORMED as error:
            self.opaque(foreign, f"its inputs or attributes are malformed ({error})")
            return False
        finally:
            self._pending, self._near = outer
        for node in nodes:
            self.add(node, foreign)
        return True

    def _named(self, foreign: Foreign, results: Sequence[str]) -> list[NodeProto]:
        if len(results) < len(foreign.outputs):
            raise UnsupportedError(f"its result `{foreign.outputs[len(results)]}` is not translated")
        made = {name for node in self._pending for name in node.output}
        names: dict[str, str] = {}
        for result, name in zip(results, foreign.outputs, strict=False):
            names[result if result in made and result not in names else self.op("Identity", result)] = name
        for node in self._pending:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
        # The node that does the work, not one that lays out its operands, bears the operator's name.
        next((node for node in self._pending if node.op_type not in _GLUE), self._pending[-1]).name = foreign.name
        return self._pending

    @contextmanager
    def body(self, name: str) -> Iterator[GraphProto]:
        """Within the block, inputs and nodes go into a new graph, for use as an attribute."""
        outer, self.graph = self.graph, GraphProto(name=name)
        try:
            yield self.graph
        finally:
            self.graph = outer

    # The model

    def fault(self, code: str, message: str, severity: Severity = Severity.ERROR, values: Sequence[str] = ()) -> None:
        """Record a fault of the files that the graph does not show; `values` are the tensors that it hits."""
        self._faults.append({"code": code, "message": message, "severity": severity, "values": list(values)})

    def finish(self, path: Path | None) -> Graph:
        """The snapshot. The outputs must have been put in `graph.output`."""
        self.graph.name = self.graph.name or (path.stem if path else "model")
        self.model.opset_import.extend(helper.make_opsetid(*entry) for entry in self.opsets.items())
        metadata = {FORMAT: self.format}
        if self._faults:
            metadata[FAULTS] = json.dumps(self._faults)
        if self._stand_ins:
            metadata[STAND_INS] = (
                f"The files lack the values of {count(len(self._stand_ins), 'weight')}, so seeded stand-ins take "
                "their place: outputs serve to compare repairs, and mean nothing else."
            )
        helper.set_model_props(self.model, metadata)
        return Graph.from_proto(self.model, Weights(self.sources), path)


def described(name: str, dtype: DTypeLike, shape: Dims | None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
