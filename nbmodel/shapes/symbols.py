"""Names for the sizes that the file leaves free, and for those that depend on the data."""

from __future__ import annotations

import keyword
import re
from collections.abc import Hashable, Mapping
from functools import partial

from onnx import ValueInfoProto

from nbmodel.graph import MAIN, Graph
from nbmodel.graph.node import Names
from nbmodel.shapes.formula import Dim, Formula, symbol
from nbmodel.shapes.tensor import Tensor, declared

_RESERVED = (*keyword.kwlist, "min", "max", "Symbol", "Integer")
_MAY_BE_EMPTY = re.compile("past|cache", re.IGNORECASE)
"""A decoder's cache starts empty. Any other free dimension is taken to be at least 1."""


class Symbols:
    def __init__(self, least: Mapping[tuple[str, int], int]) -> None:
        self.of_inputs: dict[str, tuple[str, int]] = {}
        self.of_data: dict[str, tuple[str, int]] = {}
        """The key and axis at which each first appears."""
        self.plain: dict[str, Formula] = {}
        """Each symbol as it is when nothing has been learned about its least size."""
        self._least = least
        self._names = Names(_RESERVED)
        self._made: dict[Hashable, Formula] = {}

    def inputs(self, graph: Graph) -> dict[str, Tensor]:
        """What a caller feeds, by key: at the given sizes, else as declared."""
        fed = {
            key: value
            for value, key in zip(graph.main.inputs, graph.index.arguments[MAIN], strict=True)
            if graph.index.values[key].kind == "input"
        }
        bound: dict[str, int] = {}
        for value in fed.values():
            dims, sizes = value.type.tensor_type.shape.dim, graph.sizes.get(value.name, ())
            if len(dims) == len(sizes):
                bound |= {dim.dim_param: int(size) for dim, size in zip(dims, sizes, strict=True)}
        return {
            key: declared(value.type)._replace(shape=tuple(map(int, graph.sizes[value.name])))
            if value.name in graph.sizes
            else self.declared(value, bound)
            for key, value in fed.items()
        }

    def declared(self, value: ValueInfoProto, bound: dict[str, int]) -> Tensor:
        """An input as declared, with a symbol for each free dimension whose name is not `bound` to a size."""
        return declared(value.type, partial(self._free, bound, value.name))

    def _free(self, bound: dict[str, int], input: str, axis: int, name: str) -> Dim:
        if not is_name(name):
            name, identity = f"{input}_{axis}", (input, axis)
        elif name in bound:
            return bound[name]
        else:
            identity = (name, -1)
        if identity not in self._made:
            is_cache = _MAY_BE_EMPTY.search(name) and "+" not in name
            self._made[identity] = self._new(name, 0 if is_cache else 1, (input, axis))
            self.of_inputs[self._made[identity].text] = input, axis
        return self._made[identity]

    def named(self, name: str) -> Formula | None:
        """The symbol of the input dimensions that the file calls `name`."""
        return self._made.get((name, -1))

    def for_data(self, identity: Hashable, wish: str, key: str, axis: int) -> Formula:
        """The one symbol for a size that only running can tell."""
        if identity not in self._made:
            self._made[identity] = self._new(wish, 0, (key, axis))
            self.of_data[self._made[identity].text] = key, axis
        return self._made[identity]

    def _new(self, wish: str, least: int, origin: tuple[str, int]) -> Formula:
        word = re.sub(r"\W+", "_", wish.replace("+", " plus "), flags=re.ASCII).strip("_")
        name = self._names.fresh(word if word.isidentifier() else f"dim_{word}")
        self.plain[name] = symbol(name, least)
        return symbol(name, self._least.get(origin, least))


def is_name(text: str) -> bool:
    """Whether two dimensions that the file calls `text` are the same size. "?" and its like only say "free"."""
    return any(map(str.isalpha, text)) and text.lower() not in ("none", "null", "unk", "unknown", "dynamic")
