"""The builder for formats that write no types: it works them out as it goes, with the shape walk's own rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from nbmodel.formats.builder import Builder
from nbmodel.formats.foreign import UNKNOWN_OPERAND, Foreign, UnsupportedError
from nbmodel.graph import OPAQUE
from nbmodel.graph.weights import Weights, is_external
from nbmodel.shapes import Tensor
from nbmodel.shapes.stepwise import Stepper


class InferringBuilder(Builder):
    """Rules may ask about any value that an earlier operator made."""

    def __init__(self, format: str, taken: Iterable[str]) -> None:
        super().__init__(format, taken)
        self.deferred: dict[str, Callable[[], object]] = {}
        """How to add each value that is put off until something reads it."""
        self._stepper = Stepper({**self.opsets, OPAQUE: 1}, Weights(self.sources))
        self._stored: dict[str, TensorProto] = {}
        self._walked = dict.fromkeys(("input", "value_info", "initializer", "node"), 0)

    def settle(self, name: str) -> None:
        if add := self.deferred.pop(name, None):
            add()

    def add(self, node: NodeProto, origin: Foreign | None = None) -> None:
        for name in node.input:
            self.settle(name)
        super().add(node, origin)

    def _new(self, field: str) -> Sequence[Any]:
        items = getattr(self.graph, field)[self._walked[field] :]
        self._walked[field] += len(items)
        return items

    def _catch_up(self) -> None:
        for value in (*self._new("input"), *self._new("value_info")):
            self._stepper.declare(value)
        for tensor in self._new("initializer"):
            self._stored[tensor.name] = tensor
            self._stepper.store(tensor)
        for node in self._new("node"):
            if node.domain != OPAQUE:
                self._stepper.step(node)

    @property
    def failed(self) -> bool:
        """Whether the shapes or types of some node's inputs do not fit."""
        self._catch_up()
        return self._stepper.failed

    def tensor(self, name: str) -> Tensor:
        self.settle(name)
        self._catch_up()
        return self._stepper[name]

    def dtype(self, name: str) -> np.dtype:
        return np.dtype(self.tensor(name).dtype or "float32")

    def known_shape(self, name: str) -> list[int | None] | None:
        shape = self.tensor(name).shape
        return None if shape is None else [dim if isinstance(dim, int) else None for dim in shape]

    def shape(self, name: str) -> list[int | None]:
        """The shape of a value whose rank the rule cannot do without."""
        shape = self.known_shape(name)
        if shape is None:
            raise UnsupportedError(UNKNOWN_OPERAND)
        return shape

    def rank(self, name: str) -> int:
        return len(self.shape(name))

    def known_size(self, name: str, axis: int) -> int | None:
        shape = self.known_shape(name)
        return shape[axis] if shape and -len(shape) <= axis < len(shape) else None

    def size(self, name: str, axis: int) -> int:
        size = self.known_size(name, axis)
        if size is None:
            raise UnsupportedError(UNKNOWN_OPERAND)
        return size

    def constant(self, name: str) -> np.ndarray | None:
        """The values of a small stored tensor."""
        self.tensor(name)
        tensor = self._stored.get(name)
        return None if tensor is None or is_external(tensor) else numpy_helper.to_array(tensor)

    def ints(self, name: str) -> list[int]:
        """The contents of a small integer tensor, stored or computed, which the rule cannot do without."""
        stored = self.constant(name)
        values = self.tensor(name).value if stored is None else stored.ravel().tolist()
        if values is None or not all(isinstance(value, int) for value in values):
            raise UnsupportedError(UNKNOWN_OPERAND)
        return [int(value) for value in values]

    def outputs(self, names: Iterable[str]) -> None:
        """Declare the model's outputs. Past a fault their sizes stay open, so that a repair may change them."""
        for name in dict.fromkeys(names):
            shape = self.known_shape(name)
            if shape and self.failed:
                shape = [None] * len(shape)
            elem_type = self.tensor(name).elem_type or TensorProto.FLOAT
            self.graph.output.append(helper.make_tensor_value_info(name, elem_type, shape))
