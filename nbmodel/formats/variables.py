"""The builder for MXNet and NNVM, whose graphs do not say which variables are inputs and which are parameters."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from nbmodel.formats.builder import Dims
from nbmodel.formats.foreign import UNKNOWN_SHAPE, UnsupportedError
from nbmodel.formats.inferring import InferringBuilder
from nbmodel.graph.prose import shape_text
from nbmodel.graph.sizes import Sizes
from nbmodel.graph.weights import Source

DTYPES = ("float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool")
"""By the number that both formats give them."""
_PARAMETER_WORDS = r"weights?|kernel|bias(es)?|gamma|beta|mean|var(iance)?|scale|offset|parameters|[_/.][wb]"
_PARAMETER_NAME = re.compile(rf"({_PARAMETER_WORDS})[_\d]*$", re.I)
Shape = Sequence[int | None]


class Stored(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    source: Source
    offset: int


@dataclass
class Variable:
    """What the files say about a variable."""

    dtype: str | None = None
    shape: Dims | None = None
    stored: Stored | None = None
    learned: bool = False


class VariableBuilder(InferringBuilder):
    """Each variable is added when it is first read: as a parameter if a rule says so, or else by what is known."""

    def __init__(self, format: str, taken: Sequence[str], variables: Mapping[str, Variable], sizes: Sizes) -> None:
        super().__init__(format, taken)
        self.variables = variables
        self.sizes = sizes
        self.lacking: dict[str, Shape | None] = {}
        """The parameters that have no stored values."""
        self.views: dict[str, tuple[str, Sequence[int | None]]] = {}
        """Values that rearrange an unread variable: its name, and for each of their axes its axis, if any."""
        self.deferred.update({name: partial(self._add_variable, name, None, None) for name in variables})

    def parameter(self, name: str, shape: Shape, like: str, follows: int | None = 0) -> str:
        """Say that a layer takes `name` as a parameter. The size on axis `follows` comes from its input `like`."""
        self.suggest(name, shape, like, learned=True)
        found = self.known_shape(name)
        if found is not None and not _fits(found, [None if at == follows else n for at, n in enumerate(shape)]):
            raise UnsupportedError(f"`{name}` is {shape_text(found)}, but its attributes call for {shape_text(shape)}")
        return name

    def suggest(self, name: str, shape: Shape, like: str, learned: bool = False) -> None:
        """Say what shape fits `name`, should it be a variable that nothing has read yet."""
        if name in self.views and name in self.deferred:
            name, axes = self.views[name]
            by_axis = {axis: size for axis, size in zip(axes, shape, strict=True) if axis is not None}
            shape = [by_axis[axis] for axis in sorted(by_axis)]
        if name in self.variables and name in self.deferred and name != like:
            dtype = self.dtype(like).name
            if self.deferred.pop(name, None):
                self._add_variable(name, shape, dtype, learned)

    def is_open(self, name: str) -> bool:
        """Whether `name` is a variable, or a view of one, whose shape nothing has settled."""
        if name not in self.deferred:
            return False
        variable = self.variables.get(name)
        return variable is None or not (variable.stored or variable.shape or name in self.sizes)

    def seems_learned(self, name: str) -> bool:
        name = self.views[name][0] if name in self.views else name
        return name in self.variables and (self.variables[name].learned or bool(_PARAMETER_NAME.search(name)))

    def _add_variable(self, name: str, fitting: Shape | None, dtype: str | None, learned: bool = False) -> None:
        variable = self.variables[name]
        dtype = variable.dtype or dtype or "float32"
        shape = _merged(variable.shape, fitting)
        if name in self.sizes:
            self.input(name, dtype, self.sizes[name])
        elif variable.stored:
            self.refer(name, *variable.stored)
        elif not (learned or self.seems_learned(name)):
            self.input(name, dtype, shape)
        else:
            known = None if shape is None else [size if isinstance(size, int) else None for size in shape]
            self.lacking[name] = known
            if known is None or None in known:
                self.missing(name, dtype, known, UNKNOWN_SHAPE)
            else:
                self.stand_in(name, dtype, [size or 0 for size in known])


def _fits(shape: Shape, wanted: Shape) -> bool:
    return len(shape) == len(wanted) and all(None in (a, b) or a == b for a, b in zip(shape, wanted, strict=True))


def _merged(written: Dims | None, fitting: Shape | None) -> Dims | None:
    if written is None or fitting is None or len(written) != len(fitting):
        return fitting if written is None else written
    return [fits if size is None else size for size, fits in zip(written, fitting, strict=True)]
