"""The arithmetic of a sliding window, as onnxruntime does it for pools and convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nbmodel.graph import Node
from nbmodel.shapes.bounds import ceil_div, maximum
from nbmodel.shapes.formula import Dim

_SAME = ("SAME_UPPER", "SAME_LOWER")


@dataclass(frozen=True)
class Window:
    """Axes count from the first spatial one. `pads` is as written: all beginnings, then all ends, if it is sound."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]
    auto_pad: str = "NOTSET"
    ceil: bool = False

    @property
    def is_same(self) -> bool:
        return self.auto_pad in _SAME

    def extent(self, axis: int) -> int:
        """How far the dilated kernel reaches."""
        return (self.kernel[axis] - 1) * self.dilations[axis] + 1

    def padding(self, axis: int, n: Dim) -> tuple[Dim, Dim]:
        """What is added before and after an input of size `n`. Pads of the wrong length count as none."""
        if self.is_same:
            stride = self.strides[axis]
            total = maximum((ceil_div(n, stride) - 1) * stride + self.extent(axis) - n, 0)
            less, more = total // 2, total - total // 2
            return (less, more) if self.auto_pad == "SAME_UPPER" else (more, less)
        if self.auto_pad == "VALID" or len(self.pads) != 2 * len(self.kernel):
            return 0, 0
        return self.pads[axis], self.pads[axis + len(self.kernel)]

    def size(self, axis: int, n: Dim | None) -> Dim | None:
        """The output size for an input of size `n`; `None` where the attributes leave it open."""
        if n is None or len(self.pads) != 2 * len(self.kernel):
            return None
        size = self._size(axis, n)
        if self.auto_pad != "NOTSET" and any(self.pads) and size != replace(self, auto_pad="NOTSET")._size(axis, n):
            return None
        return size

    def _size(self, axis: int, n: Dim) -> Dim:
        stride = self.strides[axis]
        if self.is_same:
            return ceil_div(n, stride)
        begin, end = self.padding(axis, n)
        if self.ceil:
            # A last window that would start in the padding is dropped.
            return ceil_div(n + begin - maximum(self.extent(axis) - end - stride, 0), stride)
        return (n + begin + end - self.extent(axis)) // stride + 1

    def arithmetic(self, axis: int, n: Dim) -> str:
        """As in: floor((112 - 3) / 2) + 1."""
        stride = self.strides[axis]
        if self.is_same:
            return f"ceil({f'({n})' if ' ' in str(n) else n} / {stride})"
        begin, end = self.padding(axis, n)
        span = "".join([str(n), *(f" + {pad}" for pad in (begin, end) if pad), f" - {self.extent(axis)}"])
        if stride == 1:
            return f"{span} + 1"
        text = f"{'ceil' if self.ceil else 'floor'}(({span}) / {stride})"
        dropped = (
            self.ceil
            and isinstance(n, int)
            and self._size(axis, n) == ceil_div(n + begin + end - self.extent(axis), stride)
        )
        return f"{text} + 1 - 1" if dropped else f"{text} + 1"


def window(node: Node, kernel: Sequence[object] | None = None) -> Window | None:
    """The window of a pool or a convolution, whose `kernel` comes from its weights. `None` if it is malformed."""
    attrs = node.attrs
    sizes = attrs.get("kernel_shape") or (None if kernel is None else tuple(kernel))
    if not isinstance(sizes, tuple) or not sizes:
        return None
    strides, dilations = (attrs.get(name) or (1,) * len(sizes) for name in ("strides", "dilations"))
    pads, auto_pad = attrs.get("pads") or (0,) * 2 * len(sizes), attrs.get("auto_pad") or "NOTSET"
    lists = (sizes, strides, dilations, pads)
    if not all(isinstance(numbers, tuple) and all(isinstance(n, int) for n in numbers) for numbers in lists):
        return None
    if not len(sizes) == len(strides) == len(dilations) or min(*sizes, *strides, *dilations) < 1:
        return None
    if auto_pad not in ("NOTSET", "VALID", *_SAME):
        return None
    return Window(sizes, strides, dilations, pads, auto_pad, attrs.get("ceil_mode") == 1)
