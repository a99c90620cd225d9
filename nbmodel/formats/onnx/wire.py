"""Copy a serialized model with other bytes for its large tensors, by walking the protobuf wire format.

Only fields long enough to hold such a tensor are entered, so the cost follows the number of nodes and not the size of
the weights.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from onnx import TensorProto

from nbmodel.graph.limits import MAX_NESTING, MAX_NODES, nested_too_deep, too_many_nodes
from nbmodel.graph.weights import LARGE, Source, Span, varint

Pieces = list[bytes | Span]
_LEADS_TO: dict[str, dict[int, str]] = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
"""For each kind of message, the fields that can lead to a tensor."""
# Packed floats and doubles have the same bytes as raw data.
_VALUE_FIELDS = (
    TensorProto.RAW_DATA_FIELD_NUMBER,
    TensorProto.FLOAT_DATA_FIELD_NUMBER,
    TensorProto.DOUBLE_DATA_FIELD_NUMBER,
)
_FIXED_WIDTHS = {1: 8, 5: 4}
_WINDOW = 16 << 10


class MalformedError(Exception):
    """The bytes are not a protobuf message."""


class CutShortError(MalformedError):
    def __init__(self, needed: int) -> None:
        self.needed = needed


class Field(NamedTuple):
    number: int
    start: int
    content: int
    end: int


class Copier(ABC):
    _passed_over: tuple[str, ...] = ()
    """The kinds of message that are copied as they are."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._window, self._window_start = b"", 0
        self._nodes = 0

    def pieces(self) -> Pieces:
        with self._source.reader() as self._read:
            return self._message("model", 0, self._source.size, 0)

    @abstractmethod
    def _tensor(self, before: bytes, block: Field, after: bytes) -> Pieces | None:
        """What takes the place of a tensor with one large block of values. `None` leaves it as it is."""

    def _long_fields(self, kind: str, at: int, end: int) -> Iterator[Field]:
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
                yield Field(tag >> 3, start, at - length, at)

    def _message(self, kind: str, start: int, end: int, depth: int) -> Pieces:
        if depth > 3 * MAX_NESTING + 6:
            raise nested_too_deep()
        pieces: Pieces = []
        if kind == "tensor":
            match [field for field in self._long_fields(kind, start, end) if field.number in _VALUE_FIELDS]:
                case [block]:
                    before, after = self._read(start, block.start - start), self._read(block.end, end - block.end)
                    pieces = self._tensor(before, block, after) or []
            return pieces or [self._read(start, end - start)]
        for field in self._long_fields(kind, start, end):
            if (inner := _LEADS_TO[kind].get(field.number)) and inner not in self._passed_over:
                content = self._message(inner, field.content, field.end, depth + 1)
                pieces += [self._read(start, field.start - start), *as_field(field.number, content)]
                start = field.end
        return [*pieces, self._read(start, end - start)]


def as_field(number: int, content: Pieces) -> Pieces:
    length = sum(piece.length if isinstance(piece, Span) else len(piece) for piece in content)
    return [varint(number << 3 | 2) + varint(length), *content]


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
