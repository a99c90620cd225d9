"""Serialize a model with its weights inside, without holding them: protobuf writes tokens, which are then replaced."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator, Mapping

from onnx import ModelProto, TensorProto

from nbmodel.formats.onnx.wire import Copier, Field, Pieces, as_field
from nbmodel.graph.weights import LARGE, Source, Span, Weights, fill

_TOKEN_BYTES = LARGE + 8
"""Enough for the walk to enter, and a whole number of doubles."""


def serialized(proto: ModelProto, inline: Iterable[TensorProto], weights: Weights) -> Iterator[bytes]:
    """The bytes of `proto` with the values of its tensors `inline` in them. It uses up `proto`."""
    spans = {}
    for tensor in inline:
        token = uuid.uuid4().hex.encode().ljust(_TOKEN_BYTES)
        spans[token] = weights.span(tensor)
        fill(tensor, token)
    data = proto.SerializeToString()
    pieces = _Splice(Source(len(data), data), spans).pieces()
    # A token in a place that the walk does not enter would be saved in place of the values.
    assert sum(isinstance(piece, Span) for piece in pieces) == len(spans)
    for piece in pieces:
        yield from piece.source.chunks(piece.offset, piece.length) if isinstance(piece, Span) else [piece]


class _Splice(Copier):
    def __init__(self, source: Source, spans: Mapping[bytes, Span]) -> None:
        super().__init__(source)
        self._spans = spans

    def _tensor(self, before: bytes, block: Field, after: bytes) -> Pieces | None:
        span = self._spans.get(self._read(block.content, block.end - block.content))
        return span and [before, *as_field(block.number, [span]), after]
