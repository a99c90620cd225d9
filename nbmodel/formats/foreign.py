"""An operator as another framework wrote it, and what its ONNX nodes remember of it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from nbmodel.graph import OPAQUE, Node

MISSING = "MissingValues"
"""The opaque operator that stands for a tensor whose values are neither in the files nor made up."""

# Keys in a node's metadata.
ORIGIN_NAME = "nbmodel.origin.name"
ORIGIN_OP = "nbmodel.origin.op"
ORIGIN_ATTRIBUTES = "nbmodel.origin.attributes"
REASON = "nbmodel.origin.reason"
UNUSED_GAMMA = "nbmodel.origin.unused_gamma"
"""On an MXNet BatchNorm from before `fix_gamma`: the scale that it was trained with."""
LEGACY_ROUNDING = "nbmodel.origin.legacy_rounding"
"""On an MXNet pool from before `pooling_convention`, when every pool rounded up."""
BLOCK = "nbmodel.origin.block"
"""On the nodes of a SpaceToBatchND or BatchToSpaceND: its block shape, as JSON."""
LIKELY_SHAPE = "nbmodel.origin.likely_shape"
"""On a node that takes from a queue: the shape that its readers call for, as JSON."""
# Keys in a model's metadata.
FORMAT = "nbmodel.origin.format"
FAULTS = "nbmodel.origin.faults"

MAX_COUNT = 65_536
"""The most results, layers or new axes that an attribute may ask for."""
MALFORMED = (ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError)
"""What Python raises when a file has the wrong kind of thing in some place."""
UNKNOWN_OPERAND = "its translation needs the shape or the values of an input, which are unknown"
"""The reason of an opaque node that only follows from another."""
UNKNOWN_SHAPE = "the shape of a stand-in is unknown"
QUEUE_ENDS = ("QueueDequeue", "QueueDequeueV2", "QueueDequeueMany", "QueueDequeueManyV2", "IteratorGetNext")
_REQUIRED: Any = object()


class UnsupportedError(Exception):
    """An operator cannot be translated faithfully. The message says why, as a clause: "its mode is `wrap`"."""


@dataclass
class Foreign:
    """One operator of a foreign graph. It notes which attributes are read, so that none goes unnoticed."""

    name: str
    op: str
    inputs: list[str]
    outputs: list[str]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    written: Mapping[str, Any] | None = None
    """The attributes as the file spells them, if `attrs` holds them decoded."""
    notes: dict[str, str] = field(default_factory=dict)
    """Further metadata for its nodes."""
    _read: set[str] = field(default_factory=set)

    @property
    def x(self) -> str:
        """The first input."""
        return self.inputs[0]

    def get(self, name: str, default: Any = _REQUIRED) -> Any:
        self._read.add(name)
        value = self.attrs.get(name)
        if value is None and default is _REQUIRED:
            raise UnsupportedError(f"it lacks the attribute `{name}`")
        return default if value is None else value

    def ints(self, name: str, default: Any = _REQUIRED) -> list[int]:
        """A list of integers. A lone integer counts as a list of one, and an empty list as none given."""
        value = self.get(name, default)
        items = [value] if isinstance(value, int) else list(value)
        if not items and default is not _REQUIRED:
            items = list(default)
        if not all(isinstance(item, int) for item in items):
            raise UnsupportedError(f"its `{name}` is {value}, not a list of integers")
        return items

    def count(self, name: str, default: Any = _REQUIRED) -> int:
        value = self.get(name, default)
        if not isinstance(value, int) or not 0 <= value <= MAX_COUNT:
            raise UnsupportedError(f"its `{name}` is {value}, not a whole number from 0 to {MAX_COUNT:,}")
        return value

    def choice(self, name: str, options: Mapping[Any, Any], default: Any = _REQUIRED) -> Any:
        """What `options` holds for the attribute's value."""
        value = self.get(name, default)
        if value not in options:
            raise UnsupportedError(f"its `{name}` is `{value}`, which is not translated")
        return options[value]

    def require(self, **values: Any) -> None:
        """Insist that these attributes are absent or have these values."""
        for name, value in values.items():
            self.choice(name, {value: None}, value)

    def ignore(self, *names: str) -> None:
        """Pass over attributes that cannot change what inference computes."""
        self._read.update(names)

    def unread(self) -> Iterable[str]:
        return (name for name in self.attrs if name not in self._read)

    def metadata(self) -> dict[str, str]:
        written = json.dumps(self.attrs if self.written is None else self.written, default=str)
        return {ORIGIN_NAME: self.name, ORIGIN_OP: self.op, ORIGIN_ATTRIBUTES: written, **self.notes}


def origin_attributes(node: Node) -> dict[str, Any]:
    """The attributes that an imported node had in its file."""
    try:
        attributes = json.loads(node.metadata.get(ORIGIN_ATTRIBUTES, "{}"))
    except ValueError:
        return {}
    return attributes if isinstance(attributes, dict) else {}


def is_queue_end(node: Node) -> bool:
    return node.domain == OPAQUE and node.op in QUEUE_ENDS
