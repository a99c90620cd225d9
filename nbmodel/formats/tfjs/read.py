"""Open a TF.js graph model with the shards beside it."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from nbmodel.formats.builder import Dims, described
from nbmodel.formats.first_layer import first_readers, way_in, window_input
from nbmodel.formats.foreign import LIKELY_SHAPE, MALFORMED, QUEUE_ENDS, Foreign
from nbmodel.formats.inferring import InferringBuilder
from nbmodel.formats.tfjs import arithmetic, layers, spectral, tensors
from nbmodel.formats.tfjs.faults import shard_fault
from nbmodel.formats.tfjs.shards import Group, read_manifest
from nbmodel.formats.tfjs.topology import node_name, parse_nodes, value_name
from nbmodel.graph import Graph, Severity
from nbmodel.graph.sizes import Sizes

RULES = {op: rule for table in (layers, arithmetic, tensors, spectral) for op, rule in table.RULES.items()}
_DTYPES = ("float32", "int32", "bool")
_CONTROL_FLOW = r"Enter|Exit|Switch|Merge|LoopCond|NextIteration|(Stateless)?(If|While)|(Empty)?Tensor(Array|List).*"
_PREPROCESSING = r"Identity|Cast|Add(V2)?|Sub|Mul|RealDiv|(Mirror)?Pad(V2)?|Resize\w+"


def read_tfjs(document: dict[str, Any], path: Path | None, sizes: Sizes) -> Graph:
    signature = document.get("signature") or (document.get("userDefinedMetadata") or {}).get("signature") or {}
    results = [value_name(entry["name"]) for entry in signature.get("outputs", {}).values()]
    operators = parse_nodes(document["modelTopology"]["node"], results)
    reader = _Reader(operators, read_manifest(document.get("weightsManifest") or [], path), sizes)
    return reader.read(results).finish(path)


class _Reader:
    def __init__(self, operators: list[Foreign], groups: list[Group], sizes: Sizes) -> None:
        self.operators = [operator for operator in operators if operator.op != "NoOp"]
        self.groups, self.sizes = groups, sizes
        self.weights = {weight.name: (group, weight) for group in groups for weight in group.weights}
        self.queues = {operator.name: operator for operator in operators if "Queue" in operator.op}
        self.readers = first_readers(self.operators)
        self.b = InferringBuilder("TF.js", (name for operator in operators for name in operator.outputs))

    def read(self, results: list[str]) -> InferringBuilder:
        b = self.b
        used = {node_name(name) for operator in self.operators for name in operator.inputs}
        ends = [n.name for n in self.operators if n.name not in used and n.inputs and n.op != "Assert"]
        made = {name for operator in self.operators for name in operator.outputs}
        self._add_operators()
        b.outputs([*(name for name in results if name in made), *ends])
        hit = [name for name, (group, weight) in self.weights.items() if not group.is_intact(weight)]
        if message := shard_fault(self.groups, hit):
            b.fault("shard-fault", message, Severity.ERROR if hit else Severity.WARNING, hit)
        self._apply_sizes()
        return b

    def _add_operators(self) -> None:
        back_edges = {operator.name for operator in self.operators if operator.op == "NextIteration"}
        complex_values: set[str] = set()
        for operator in self.operators:
            if operator.op == "Const":
                self.b.deferred[operator.name] = partial(self._constant, operator)
            elif operator.op == "Placeholder":
                self._placeholder(operator)
            elif re.fullmatch(_CONTROL_FLOW, operator.op):
                # The edge that closes a loop would be taken for a fault.
                operator.inputs = [name for name in operator.inputs if name not in back_edges]
                self.b.opaque(operator, "TensorFlow's control flow is not translated")
            elif operator.op in QUEUE_ENDS:
                self._dequeue(operator)
            else:
                self.b.translate(operator, spectral.guarded(operator, RULES.get(operator.op), complex_values))

    def _constant(self, n: Foreign) -> None:
        b = self.b
        if n.name not in self.weights:
            tensor = n.attrs.get("value")
            if isinstance(tensor, dict) and tensor["dtype"] in _DTYPES:
                b.missing(n.name, tensor["dtype"], tensor["shape"], "the manifest does not list it")
            else:
                b.opaque(n, "the manifest does not list it")
            return
        group, weight = self.weights[n.name]
        if weight.dtype not in _DTYPES:
            b.opaque(n, f"its type is {weight.dtype}, which is not translated")
        elif group.is_intact(weight):
            b.lazy(n.name, weight.dtype, weight.shape, partial(group.array, weight))
        else:
            b.stand_in(weight.name, weight.dtype, weight.shape, outputs_last=True)

    def _placeholder(self, n: Foreign) -> None:
        dtype, shape = n.attrs.get("dtype", "float32"), n.attrs.get("shape")
        if dtype not in _DTYPES:
            self.b.opaque(n, f"its type is {dtype}, which is not translated")
        else:
            # Old exporters wrote the shape of a scalar for an unknown one.
            likely = self._likely_shape(n.name) if not shape else None
            self.b.input(n.name, dtype, likely or (shape and _named(n.name, shape)) or shape)

    def _dequeue(self, n: Foreign) -> None:
        dtypes = n.attrs.get("component_types") or n.attrs.get("output_types") or ()
        written = dict(zip(n.outputs, self._queued_shapes(n), strict=False))
        shapes = {
            name: _named(name, written[name]) if written.get(name) else self._likely_shape(name) for name in n.outputs
        }
        n.notes[LIKELY_SHAPE] = json.dumps(shapes)
        self.b.opaque(n, "it takes its data from a queue")
        for (name, shape), dtype in zip(shapes.items(), dtypes, strict=False):
            if dtype in _DTYPES:
                self.b.describe(name, dtype, shape)

    def _queued_shapes(self, n: Foreign) -> list[Dims]:
        queue = self.queues.get(n.x) if n.inputs else None
        shapes = n.attrs.get("output_shapes") or (queue and queue.attrs.get("shapes")) or ()
        return [[None] * ("Many" in n.op) + list(shape) if shape is not None else [] for shape in shapes]

    def _apply_sizes(self) -> None:
        """Only now, so that no given size is built into the translation."""
        for value in self.b.graph.value_info:
            if value.name in self.sizes:
                value.CopyFrom(described(value.name, self.b.dtype(value.name), self.sizes[value.name]))

    def _likely_shape(self, name: str) -> Dims | None:
        with suppress(*MALFORMED):
            *_, layer = way_in(name, self.readers, _PREPROCESSING)
            if layer.op in ("Conv2D", "_FusedConv2D", "DepthwiseConv2dNative", "FusedDepthwiseConv2dNative"):
                channels = self.weights[layer.inputs[1]][1].shape[2]
                return window_input(2, channels, layer.attrs.get("data_format") != "NCHW")
        return _named(name, [None] * len(self.sizes[name])) if name in self.sizes else None


def _named(name: str, shape: Dims) -> Dims:
    """Each free size is its own symbol: nothing says that two inputs agree."""
    return [f"{name}_{axis}" if size is None else size for axis, size in enumerate(shape)]
