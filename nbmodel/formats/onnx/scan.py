"""Copy a serialized model without its large tensors: each becomes an external-data reference to where it lies."""

from __future__ import annotations

from typing import cast

from onnx import TensorProto

from nbmodel.formats.onnx.wire import Copier, Field, Pieces
from nbmodel.graph.weights import Source, inline_location, point_to

_HOLDS = {
    TensorProto.FLOAT_DATA_FIELD_NUMBER: TensorProto.FLOAT,
    TensorProto.DOUBLE_DATA_FIELD_NUMBER: TensorProto.DOUBLE,
}


class Scan(Copier):
    _passed_over = ("training", "sparse")

    def __init__(self, source: Source, base: str) -> None:
        super().__init__(source)
        self.locations: set[str] = set()
        """The locations that the skeleton uses, all of which mean `source`."""
        self._base = base

    def skeleton(self) -> bytes:
        return b"".join(cast(list[bytes], self.pieces()))

    def _tensor(self, before: bytes, block: Field, after: bytes) -> Pieces | None:
        tensor = TensorProto.FromString(before + after)
        holds_more = tensor.raw_data or tensor.float_data or tensor.double_data or tensor.external_data
        if holds_more or tensor.data_location or _HOLDS.get(block.number, tensor.data_type) != tensor.data_type:
            return None
        name = inline_location(self._base, block.number, tensor.HasField("data_location"))
        self.locations.add(name)
        point_to(tensor, name, block.content, block.end - block.content)
        return [tensor.SerializeToString()]
