"""What the walk found."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nbmodel.graph import Graph, Node, Problem
from nbmodel.graph.snapshot import unknown
from nbmodel.shapes.formula import Dim, Formula
from nbmodel.shapes.tensor import UNKNOWN, Tensor

if TYPE_CHECKING:
    from nbmodel.shapes.explain import Explanation, Step


@dataclass(frozen=True)
class Constraint:
    """What free sizes must meet for `node` to run: `left` equals `right`.

    For the kind "broadcast" either may also be 1, and for the kind "least" `left` may also be larger.
    """

    node: Node
    kind: str
    left: Dim
    right: Dim
    dims: tuple[tuple[str, int], ...]


@dataclass(frozen=True, eq=False, repr=False)
class Shapes(Mapping[str, Tensor]):
    """What is known of every value, by key."""

    graph: Graph
    tensors: dict[str, Tensor]
    problems: tuple[Problem, ...]
    constraints: tuple[Constraint, ...]
    """The equalities that free sizes must meet."""
    minimums: tuple[Constraint, ...]
    """How large free sizes must be."""
    symbols: dict[str, tuple[str, int]]
    """The input and axis that each symbol stands for. Any other symbol depends on the data."""
    data_symbols: dict[str, tuple[str, int]]
    """The key and axis at which each of the others first appears."""
    gaps: dict[str, str]
    """By node id, why knowledge stops there."""

    def __getitem__(self, key: str) -> Tensor:
        # "" is the key of an input that is left out, and of a value without a name.
        return self.tensors[key] if key else UNKNOWN

    def __contains__(self, key: object) -> bool:
        return key in self.tensors

    def get(self, key: str, default: Any = None) -> Any:
        return self.tensors.get(key, default)

    def __iter__(self) -> Iterator[str]:
        return iter(self.tensors)

    def __len__(self) -> int:
        return len(self.tensors)

    def __repr__(self) -> str:
        return f"Shapes({len(self):,} values, {self.coverage:.0%} known)"

    @property
    def coverage(self) -> float:
        """The share of computed tensors whose every dimension is a number or a formula of the inputs."""
        made = [self[key] for key, value in self.graph.index.values.items() if value.producer]
        return sum(map(self._follows_from_inputs, made)) / len(made) if made else 1.0

    def _follows_from_inputs(self, tensor: Tensor) -> bool:
        return tensor.shape is not None and all(
            dim.symbols <= self.symbols.keys() if isinstance(dim, Formula) else dim is not None for dim in tensor.shape
        )

    def explain(self, key: str, axis: int | None = None) -> Explanation:
        """How one dimension, or the whole shape, came about."""
        from nbmodel.shapes.explain import explain

        if key not in self:
            raise unknown("value", key, self)
        return explain(self, key, axis)

    def explain_step(self, key: str) -> tuple[Step, ...]:
        """The last link of `explain`: what the node that makes `key` does to its shape."""
        from nbmodel.shapes.explain import explain_step

        return explain_step(self, key)

    def to_dict(self) -> dict[str, Any]:
        values = self.graph.index.values
        return {
            "symbols": {name: list(place) for name, place in self.symbols.items()},
            "values": {key: {**_described(tensor), "scope": values[key].scope} for key, tensor in self.items()},
        }


def _described(tensor: Tensor) -> dict[str, Any]:
    shape = None if tensor.shape is None else [dim.text if isinstance(dim, Formula) else dim for dim in tensor.shape]
    if tensor.kind == "tensor":
        return {"dtype": tensor.dtype, "shape": shape}
    return {"dtype": tensor.dtype, "shape": None, "kind": tensor.kind, "element_shape": shape}
