"""What a model's inputs are for: which take a photo, and which carry state from frame to frame."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from onnx import ValueInfoProto, helper

from nbmodel.graph import Graph, Node
from nbmodel.graph.snapshot import unknown
from nbmodel.runtime.programs import declared_dims, fits

Dims = tuple[int | str, ...]
_MOVERS = (
    *("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Expand"),
    *("Gather", "Tile", "Concat", "QuantizeLinear", "DequantizeLinear"),
)
_STATE_NAMES = (
    (r"(.*\d)i", r"\1o"),
    (r"(.+)_in(put)?(_?\d*)", r"\1_out\2\3"),
    (r"in(put)?_(.+)", r"out\1_\2"),
    (r"([hc])0?", r"\1n"),
    *((r"(.+)", pattern) for pattern in (r"\1N", r"\1_out", r"\1_next", r"next_\1", r"new_\1")),
)


@dataclass(frozen=True)
class Port:
    name: str
    dtype: np.dtype
    declared: Dims | None
    size: tuple[int, ...] | None
    """The size that the user asked for."""
    is_sequence: bool
    layout: str | None
    """How it would hold a photo, if it could."""
    channels: int

    @property
    def dims(self) -> Dims | None:
        return self.declared if self.size is None else self.size

    def takes(self, shape: tuple[int, ...]) -> bool:
        return self.is_sequence or shape == self.size or fits(self.declared, shape)

    @property
    def is_photo(self) -> bool:
        """Whether it takes one beyond doubt, so that nobody has to say so."""
        # Four floating channels are more often a latent than RGBA.
        plausible = (self.dtype.kind == "f" and self.channels != 4) or self.dtype == np.uint8
        return plausible and len(self.layout or "") == 4 and "mask" not in self.name.lower()


def ports(graph: Graph) -> dict[str, Port]:
    return {value.name: _port(graph, value) for value in graph.inputs}


def _port(graph: Graph, value: ValueInfoProto) -> Port:
    type = value.type.optional_type.elem_type if value.type.HasField("optional_type") else value.type
    is_sequence = type.HasField("sequence_type")
    type = type.sequence_type.elem_type if is_sequence else type
    known = type.tensor_type.elem_type in helper.get_all_tensor_dtypes()
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(type.tensor_type.elem_type) if known else np.float32)
    declared, size = declared_dims(type), graph.sizes.get(value.name)
    dims = declared if size is None else size
    if dims is None or (len(dims) == 4 and isinstance(dims[1], str) and isinstance(dims[3], str)):
        dims = _with_conv_channels(graph, value.name, dims)
        declared = dims
    layout = None if is_sequence or dtype.kind not in "fiu" or dims is None else _layout(dims)
    channels = int(dims[layout.index("C")]) if layout and dims else 0
    return Port(value.name, dtype, declared, size, is_sequence, layout, channels)


def _with_conv_channels(graph: Graph, name: str, dims: Dims | None) -> Dims | None:
    for node in graph.index.readers(name):
        weights = graph.tensor(graph.index.input(node, 1))
        if node.is_a("Conv") and weights is not None and len(weights.dims) == 4:
            batch, _, height, width = dims or ("",) * 4
            return batch, weights.dims[1] * node.attrs.get("group", 1), height, width
    return dims


def _layout(dims: Dims) -> str | None:
    for channels in (3, 1, 4):
        for layout in {4: ("NCHW", "NHWC"), 3: ("CHW", "HWC")}.get(len(dims), ()):
            sides = dims[layout.index("H")], dims[layout.index("W")]
            if dims[layout.index("C")] == channels and all(isinstance(side, str) or side >= 8 for side in sides):
                return layout
    return None


def uses(graph: Graph, key: str, most: int = 200) -> Iterator[tuple[Node, int]]:
    """The nodes that compute with a value, each with the position it is read at. Mere moves are looked through."""
    keys, seen = deque([key]), {key}
    while keys and len(seen) < most:
        key = keys.popleft()
        for node in graph.index.readers(key):
            position = graph.index.inputs[node.id].index(key)
            if node.op in _MOVERS and (position == 0 or node.op == "Concat"):
                fresh = [made for made in graph.index.outputs[node.id] if made and made not in seen]
                seen.update(fresh)
                keys += fresh
            else:
                yield node, position


def must_be_positive(graph: Graph, key: str) -> bool:
    return any(
        node.is_a("Log", "Sqrt", "Reciprocal") or (node.is_a("Div", "Mod") and position == 1)
        for node, position in uses(graph, key)
    )


def state_links(graph: Graph, given: Mapping[str, str] | None) -> dict[str, str]:
    """For each input that carries state, the output that feeds it: as `given`, or by names such as `r1i` and `r1o`."""
    inputs, outputs = [value.name for value in graph.inputs], [value.name for value in graph.main.outputs]
    if given is not None:
        for name, output in given.items():
            if name not in inputs or output not in outputs:
                raise unknown("input", name, inputs) if name not in inputs else unknown("output", output, outputs)
        return dict(given)
    links = {
        name: found.expand(output)
        for name in inputs
        for pattern, output in _STATE_NAMES
        if (found := re.fullmatch(pattern, name)) and found.expand(output) in outputs
    }
    links = {name: output for name, output in links.items() if _same_kind(graph, name, output)}
    return links if len(links) < len(inputs) else {}


def _same_kind(graph: Graph, name: str, output: str) -> bool:
    """Whether the output can be fed to the input, and the input is no photo."""
    port = ports(graph)[name]
    type = next(value.type for value in graph.main.outputs if value.name == output)
    dims = declared_dims(type)
    if port.is_photo and port.channels == 3:
        return False
    if dims is None or port.dims is None:
        return True
    pairs = zip(dims, port.dims, strict=False)
    return len(dims) == len(port.dims) and all(x == y or isinstance(x, str) or isinstance(y, str) for x, y in pairs)
