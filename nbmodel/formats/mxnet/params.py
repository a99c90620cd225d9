"""Find and index a `.params` file. The arrays stay where they are."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable
from pathlib import Path

import numpy as np

from nbmodel.formats.impostors import identify
from nbmodel.formats.variables import DTYPES, Stored
from nbmodel.graph import WeightsError
from nbmodel.graph.weights import Source

_LIST, _V1, _V2, _V3 = 0x112, 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_MAX_RANK = 32
_AGAIN = "Copy or download it again."


def params_beside(symbol: Path) -> list[str]:
    """The names of the symbol's weights files, the latest epoch last. Weights that were named stand alone."""
    if symbol.suffix == ".params":
        return [symbol.name]
    prefix = symbol.stem.removesuffix("-symbol")
    names = [path.name for path in symbol.parent.glob("*.params")]
    matches = [re.fullmatch(rf"{re.escape(prefix)}(?:-symbol)?(?:-([0-9]+))?\.params", name) for name in names]
    own = sorted((int(match[1] or 0), match[0]) for match in matches if match)
    # A file of another name is only taken if it can belong to nothing else.
    alone = len(names) == 1 and all(other == symbol for other in symbol.parent.glob("*symbol.json"))
    return [name for _, name in own] or (names if alone else [])


def read_params(source: Source, name: str) -> dict[str, Stored]:
    """The named arrays, without the prefixes `arg:` and `aux:`."""
    with source.reader() as read:
        if read(0, 8) != struct.pack("<Q", _LIST):
            what = identify(read(0, 4096)) or f"does not start as a .params file does. {_AGAIN}"
            raise WeightsError(f"`{name}` {what}")
        cursor = _Cursor(source, read, name)
        _, _, count = cursor.take("3Q")
        arrays = [cursor.array() for _ in range(count)]
        (count,) = cursor.take("Q")
        names = [cursor.text() for _ in range(count)]
    if len(names) != len(arrays):
        raise WeightsError(f"`{name}` does not name its arrays, so they fit no parameter. Save them as a dictionary.")
    return {re.sub("^(arg|aux):", "", key): array for key, array in zip(names, arrays, strict=True) if array}


class _Cursor:
    def __init__(self, source: Source, read: Callable[[int, int], bytes], name: str) -> None:
        self._source, self._read, self._name = source, read, name
        self._at = 0

    def skip(self, length: int) -> int:
        """Step over `length` bytes, and return where they start."""
        start, self._at = self._at, self._at + length
        if self._at > self._source.size:
            size = self._source.size
            raise WeightsError(f"`{self._name}` is cut short: it has {size:,} of at least {self._at:,} bytes. {_AGAIN}")
        return start

    def take(self, layout: str) -> tuple[int, ...]:
        length = struct.calcsize(f"<{layout}")
        return struct.unpack(f"<{layout}", self._read(self.skip(length), length))

    def text(self) -> str:
        (length,) = self.take("Q")
        return self._read(self.skip(length), length).decode(errors="replace")

    def array(self) -> Stored | None:
        (head,) = self.take("I")
        if head in (_V2, _V3) and self.take("i") != (0,):
            raise WeightsError(f"`{self._name}` holds a sparse array, which is not read. Save it as a dense one.")
        # The oldest files have no version mark: they start with the rank.
        rank, dim = (self.take("i")[0], "q") if head in (_V1, _V2, _V3) else (head, "I")
        if rank == (-1 if head == _V3 else 0):
            return None
        self._insist(0 <= rank <= _MAX_RANK)
        *shape, _, _, kind = self.take(f"{rank}{dim}3i")
        self._insist(0 <= kind < len(DTYPES) and min(shape, default=0) >= 0)
        dtype = np.dtype(DTYPES[kind])
        return Stored(dtype, tuple(shape), self._source, self.skip(math.prod(shape) * dtype.itemsize))

    def _insist(self, sound: bool) -> None:
        if not sound:
            raise WeightsError(f"`{self._name}` is damaged near byte {self._at:,}. {_AGAIN}")
