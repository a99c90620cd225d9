"""Seeded values that a model can take: ids inside their table, masks of ones, true lengths, positive scales."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nbmodel.graph import Graph, NbmodelError
from nbmodel.graph.flow import carried_from
from nbmodel.graph.prose import shape_text
from nbmodel.runtime.ports import Port, must_be_positive, uses
from nbmodel.runtime.samples import Sample

MAX_INPUT_ELEMENTS = 1 << 29
"""A larger input is not made up."""
_DIALS = ("scale", "speed", "ratio", "temperature", "sigma", "threshold", "factor")


def check_size(name: str, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_INPUT_ELEMENTS:
        raise NbmodelError(
            f"Input `{name}` would be {shape_text(shape)}, more than {MAX_INPUT_ELEMENTS:,} elements, the limit. "
            "Give a smaller size."
        )


def generate(
    graphs: Iterable[tuple[Graph, str]], port: Port, shapes: Mapping[str, tuple[int, ...]], sample: Sample
) -> Any:
    """Values for `port`. `graphs` holds each model with its name for the port, and `shapes` every input's shape."""
    shape, word = shapes[port.name], port.name.lower()
    check_size(port.name, shape)
    name_seed = zlib.crc32(port.name.encode())
    rng = np.random.default_rng([name_seed, sample.seed])
    if port.dtype.kind == "O":
        values: Any = rng.choice(["the", "quick", "brown", "fox"], shape)
    elif "mask" in word and (port.dtype.kind != "f" or len(shape) <= 2):
        values = _mask(shape, sample.seed)
    elif port.dtype.kind == "b":
        # A switch is tried both ways, except that there is no cache to use.
        values = (
            np.full(shape, sample.seed % 2 == 0 and "cache" not in word)
            if math.prod(shape) == 1
            else rng.random(shape) < 0.5
        )
    elif port.dtype.kind in "iu":
        values = _integers(list(graphs), port, shapes, rng)
    elif math.prod(shape) <= 4 and any(dial in word for dial in _DIALS):
        # The same in every sample, since the size of a recurrent state can depend on it.
        values = np.random.default_rng(name_seed).uniform(0.6, 1.0, shape)
    elif any(must_be_positive(graph, name) for graph, name in graphs):
        values = rng.uniform(0.5, 1.5, shape)
    else:
        values = rng.standard_normal(shape, np.float32) + 3 * sample.level
    array = np.asarray(values).astype(port.dtype)
    return [array, np.flip(array).copy()] if port.is_sequence else array


def _mask(shape: tuple[int, ...], seed: int) -> np.ndarray:
    """Ones, but the last item of a batch, and of every third sample, ends in padding."""
    mask = np.ones(shape)
    if len(shape) == 2 and shape[0] and (shape[0] > 1 or seed % 3 == 2):
        mask[-1, shape[1] - shape[1] // 4 :] = 0
    return mask


def _integers(
    graphs: list[tuple[Graph, str]], port: Port, shapes: Mapping[str, tuple[int, ...]], rng: np.random.Generator
) -> np.ndarray:
    shape, word = shapes[port.name], port.name.lower()
    limit = min((limit for graph, name in graphs for limit in _index_limits(graph, name)), default=None)
    sequences = [other for name, other in shapes.items() if name != port.name and len(other) >= 2]
    if "position" in word and shape:
        return np.broadcast_to(np.arange(shape[-1]) % (limit or shape[-1] or 1), shape)
    if limit is not None:
        return rng.integers(0, limit, shape)
    if "len" in word and len(shape) <= 1 and sequences:
        is_rnn = any(node.is_a("LSTM", "GRU", "RNN") for graph, name in graphs for node, _ in uses(graph, name))
        return np.full(shape, sequences[0][0 if is_rnn else 1])
    if word in ("sr", "sample_rate", "sampling_rate"):
        return np.full(shape, 16000)
    if port.dtype.itemsize == 1:
        return rng.integers(np.iinfo(port.dtype).min, np.iinfo(port.dtype).max, shape, endpoint=True)
    return rng.integers(0, 2, shape) if word.endswith("ids") else rng.integers(1, 5, shape)


def _index_limits(graph: Graph, key: str) -> Iterable[int]:
    """The number of rows of each table that the value indexes; 2 for a table of unknown size."""
    for node, position in uses(graph, key):
        if node.op.startswith(("Gather", "Scatter")) and position == 1:
            tables = (graph.tensor(source) for source in carried_from(graph, graph.index.input(node, 0)))
            dims = next((table.dims for table in tables if table is not None), ())
            axis = node.attrs.get("axis", 0)
            yield max(1, dims[axis]) if node.op != "GatherND" and -len(dims) <= axis < len(dims) else 2
