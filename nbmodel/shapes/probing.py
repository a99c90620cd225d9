"""Find out what a size is computed from, by asking a node's rule again with a symbol in place of one of its inputs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from nbmodel.shapes.answers import answer
from nbmodel.shapes.call import Call
from nbmodel.shapes.elements import Ratio
from nbmodel.shapes.formula import Formula, grouped, symbol
from nbmodel.shapes.tensor import Tensor

_PROBE = re.compile(r"_probe(\d+)")
_MAX_SINGLE_PROBES = 48


class Slot(NamedTuple):
    """One dimension, or one element, of the input or output at `position`."""

    position: int
    field: str
    """"shape" or "value"."""
    at: int

    def read(self, tensor: Tensor) -> Any:
        entries = getattr(tensor, self.field)
        return entries[self.at] if entries is not None and self.at < len(entries) else None


class Derivation(NamedTuple):
    sources: list[Slot]
    arithmetic: str | None = None
    """With the actual sizes written in; "" if the size is only handed on, and `None` if the rule does not show it."""


def derive(call: Call, target: Slot, stored: set[int]) -> Derivation:
    """Where one size among the outputs comes from. The contents of the inputs at `stored` count as part of the node."""
    slots = list(_slots(call, stored))
    computed = [slot for slot in slots if slot.position not in stored]
    actual = target.read(answer(Call(call.node, call.opset, call.inputs)).outputs[target.position])
    if len(slots) > _MAX_SINGLE_PROBES:
        sources = [computed[int(number)] for number in _PROBE.findall(str(_probed(call, target, computed)))]
    else:
        results = {slot: _probed(call, target, [slot]) for slot in slots}
        sources = [slot for slot, result in results.items() if _PROBE.search(str(result))]
        sources = sources or [
            s for s, result in results.items() if result != actual and s.position not in stored and s.field == "value"
        ]
    sources = sorted(set(sources))
    result = _probed(call, target, sources)
    equal = [slot for slot in sources or _aligned(call, target, computed) if slot.read(call[slot.position]) == actual]
    if equal and (not sources or re.fullmatch(r"(max\(|_probe\d+|, |\))+", str(result))):
        return Derivation([min(equal, key=lambda slot: slot.position in stored)], "")
    if not _PROBE.search(str(result)):
        return Derivation(sources)
    sizes = [slot.read(call[slot.position]) for slot in sources]
    return Derivation(sources, _written(result, dict(enumerate(sizes))))


def _slots(call: Call, stored: set[int]) -> Iterator[Slot]:
    for position, tensor in enumerate(call.inputs):
        if tensor:
            yield from (Slot(position, "shape", at) for at in range(len(tensor.shape or ())))
        if tensor and position not in stored:
            yield from (Slot(position, "value", at) for at in range(len(tensor.value or ())))


def _aligned(call: Call, target: Slot, slots: list[Slot]) -> list[Slot]:
    """Inputs that must agree hide each other from a probe. These are the ones that line up with the output."""
    rank = len(answer(Call(call.node, call.opset, call.inputs)).outputs[target.position].shape or ())
    return [
        slot
        for slot in slots
        if slot.field == target.field == "shape" and len(call.shape(slot.position)) - slot.at == rank - target.at
    ]


def _probed(call: Call, target: Slot, slots: list[Slot]) -> Any:
    inputs = list(call.inputs)
    for number, slot in enumerate(slots):
        tensor: Any = inputs[slot.position]
        entries = list(getattr(tensor, slot.field))
        entries[slot.at] = symbol(f"_probe{number:04}")
        inputs[slot.position] = tensor._replace(**{slot.field: tuple(entries)})
    return target.read(answer(Call(call.node, call.opset, inputs)).outputs[target.position])


def _written(result: Formula | Ratio, sizes: Mapping[int, Any]) -> str:
    def size(match: re.Match[str]) -> str:
        actual = sizes[int(match[1])]
        return "?" if actual is None else grouped(actual)

    return _PROBE.sub(size, str(result))
