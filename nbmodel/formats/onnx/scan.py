"""Copy a serialized model without its large tensors, by walking the protobuf wire format.

Each large block of values becomes an external-data reference to where it lies. Only fields long enough to hold such a
block are entered, so the cost follows the number of nodes and not the size of the weights.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from onnx import TensorProto

from nbmodel.graph.limits import MAX_NESTING, MAX_NODES, nested_too_deep, too_many_nodes
from nbmodel.graph.weights import LARGE, Source, inline_location, point_to, varint

# For each kind of message, the fields that can lead to a tensor.
_LEADS_TO: dict[str, dict[int, str]] = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"},
}
# Packed floats and doubles have the same bytes as raw data.
_VALUE_FIELDS = (
    TensorProto.RAW_DATA_FIELD_NUMBER,
    TensorProto.FLOAT_DATA_FIELD_NUMBER,
    TensorProto.DOUBLE_DATA_FIELD_NUMBER,
)
_HOLDS = {
    TensorProto.FLOAT_DATA_FIELD_NUMBER: TensorProto.FLOAT,
    TensorProto.DOUBLE_DATA_FIELD_NUMBER: TensorProto.DOUBLE,
}
_FIXED_WIDTHS = {1: 8, 5: 4}
_WINDOW = 16 << 10


class MalformedError(Exception):
    """The bytes are not a protobuf message."""


class CutShortError(MalformedError):
    def __init__(self, needed: int) -> None:
        self.needed = needed


class _Field(NamedTuple):
    number: int
    start: int
    content: int
    end: int


class Scan:
    def __init__(self, source: Source, base: str) -> None:
        self.locations: set[str] = set()
        """The locations that the skeleton uses, all of which mean `source`."""
        self._source = source
        self._base = base
        self._window, self._window_start = b"", 0
        self._nodes = 0

    def skeleton(self) -> bytes:
        with self._source.reader() as self._read:
            return self._message("model", 0, self._source.size, 0)

    def _long_fields(self, kind: str, at: int, end: int) -> Iterator[_Field]:
        node_tag = next((number << 3 | 2 for number, inner in _LEADS_TO.get(kind, {}).items() if inner == "node"), 0)
        while at < end:
            if not 0 <= at - self._window_start <= len(self._window) - 20:
                self._window, self._window_start = self._read(at, _WINDOW), at
            window, shift = self._window, self._window_start
            start = at
            tag, at = _varint(window, at - shift)
            if tag < 8:
                raise MalformedError
            length = 0
            if tag & 7 == 2:
                length, at = _varint(window, at)
            elif tag & 7 == 0:
                _, at = _varint(window, at)
            elif tag & 7 in _FIXED_WIDTHS:
                at += _FIXED_WIDTHS[tag & 7]
            else:
                raise MalformedError
            at += shift + length
            if at > end:
                raise CutShortError(at) if end == self._source.size else MalformedError()
            self._nodes += tag == node_tag
            if self._nodes > MAX_NODES:
                raise too_many_nodes()
            if length > LARGE:
                yield _Field(tag >> 3, start, at - length, at)

    def _message(self, kind: str, start: int, end: int, depth: int) -> bytes:
        if depth > 3 * MAX_NESTING + 4:
            raise nested_too_deep()
        if kind == "tensor":
            return self._tensor(start, end)
        parts = []
        for field in self._long_fields(kind, start, end):
            if inner := _LEADS_TO[kind].get(field.number):
                content = self._message(inner, field.content, field.end, depth + 1)
                parts += [
                    self._read(start, field.start - start),
                    varint(field.number << 3 | 2),
                    varint(len(content)),
                    content,
                ]
                start = field.end
        return b"".join([*parts, self._read(start, end - start)])

    def _tensor(self, start: int, end: int) -> bytes:
        blocks = [field for field in self._long_fields("tensor", start, end) if field.number in _VALUE_FIELDS]
        if len(blocks) == 1:
            (block,) = blocks
            tensor = TensorProto.FromString(
                self._read(start, block.start - start) + self._read(block.end, end - block.end)
            )
            holds_more = tensor.raw_data or tensor.float_data or tensor.double_data or tensor.external_data
            if (
                not (holds_more or tensor.data_location)
                and _HOLDS.get(block.number, tensor.data_type) == tensor.data_type
            ):
                name = inline_location(self._base, block.number, tensor.HasField("data_location"))
                self.locations.add(name)
                point_to(tensor, name, block.content, block.end - block.content)
                return tensor.SerializeToString()
        return self._read(start, end - start)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        if at >= len(data):
            raise MalformedError
        byte = data[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise MalformedError
