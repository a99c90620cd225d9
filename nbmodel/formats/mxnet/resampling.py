"""MXNet's operators that crop, resize and sample images."""

from __future__ import annotations

import numpy as np

from nbmodel.formats.builder import Operand, Rules
from nbmodel.formats.foreign import Foreign
from nbmodel.formats.idioms import cast, channels_last, joined, sizes, summed
from nbmodel.formats.variables import VariableBuilder as Builder

RULES = Rules()
NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def resized(b: Builder, x: str, area: Operand, **attrs: str) -> str:
    return b.op("Resize", x, "", "", joined(b, [sizes(b, x, 0, 2), area]), **attrs)


def enlarged(b: Builder, x: str, scale: int, **attrs: str) -> str:
    return b.op("Resize", x, "", np.array([1, 1, scale, scale], np.float32), **attrs)


@RULES.on("UpSampling")
def upsampling(b: Builder, n: Foreign) -> str:
    n.ignore("num_args", "workspace", "num_filter")
    scale, summing = n.get("scale"), n.choice("multi_input_mode", {"concat": False, "sum": True}, "concat")
    if n.choice("sample_type", {"nearest": False, "bilinear": True}):
        # This is a learned deconvolution, whose weights only start out as a bilinear filter.
        channels, kernel = n.get("num_filter"), [2 * scale - scale % 2] * 2
        weight = b.parameter(n.inputs[1], [channels, 1, *kernel], n.x)
        return b.op("ConvTranspose", n.x, weight, strides=[scale] * 2, pads=[scale // 2] * 4, group=channels)
    first = enlarged(b, n.x, scale, **NEAREST)
    parts = [first, *(resized(b, x, sizes(b, first, 2), **NEAREST) for x in n.inputs[1:])]
    return summed(b, parts) if summing or len(parts) == 1 else b.op("Concat", *parts, axis=1)


@RULES.on("_contrib_BilinearResize2D")
def bilinear_resize(b: Builder, n: Foreign) -> str:
    area: Operand = [n.get("height", 1), n.get("width", 1)]
    scales = [n.get("scale_height", None), n.get("scale_width", n.get("scale_height", None))]
    if n.choice("mode", {"size": False, "like": True}, "size"):
        area = sizes(b, n.inputs[1], 2)
    elif scales[0] is not None:
        area = cast(b, b.op("Mul", cast(b, sizes(b, n.x, 2), "float32"), np.array(scales, np.float32)), "int64")
    corners = "align_corners" if n.get("align_corners", True) else "pytorch_half_pixel"
    return resized(b, n.x, area, mode="linear", coordinate_transformation_mode=corners)


@RULES.on("_contrib_AdaptiveAvgPooling2D")
def adaptive_average(b: Builder, n: Foreign) -> str:
    wanted = (n.ints("output_size", [1]) * 2)[:2]
    if wanted == [1, 1]:
        return b.op("GlobalAveragePool", n.x)
    pairs = [(b.size(n.x, axis), cells) for axis, cells in zip((2, 3), wanted, strict=True)]
    if not any(size % cells for size, cells in pairs):
        kernel = [size // cells for size, cells in pairs]
        return b.op("AveragePool", n.x, kernel_shape=kernel, strides=kernel)
    rows, columns = (_averaging(b, n, size, cells) for size, cells in pairs)
    return b.op("MatMul", b.op("MatMul", rows, n.x), b.op("Transpose", columns))


def _averaging(b: Builder, n: Foreign, size: int, cells: int) -> str:
    """The matrix whose row i averages from floor(i * size / cells) to ceil((i + 1) * size / cells)."""

    def make() -> np.ndarray:
        row, column = np.ogrid[:cells, :size]
        inside = (column >= row * size // cells) & (column < -(-(row + 1) * size // cells))
        return inside / inside.sum(axis=1, keepdims=True)

    return b.lazy(b.fresh(f"{n.name}/averages"), b.dtype(n.x), [cells, size], make)


@RULES.on("Crop")
def crop(b: Builder, n: Foreign) -> str:
    n.ignore("num_args", "h_w", "offset")
    area = sizes(b, n.inputs[1], 2) if len(n.inputs) > 1 else n.ints("h_w")
    start: Operand = n.ints("offset", (0, 0))
    if n.get("center_crop", False):
        start = b.op("Div", b.op("Sub", sizes(b, n.x, 2), area), [2])
    return b.op("Slice", n.x, start, b.op("Add", start, area), [2, 3])


@RULES.on("BilinearSampler")
def bilinear_sampler(b: Builder, n: Foreign) -> str:
    n.ignore("cudnn_off")
    return b.op("GridSample", n.x, channels_last(b, n.inputs[1], 4), align_corners=1)


@RULES.on("GridGenerator", "SpatialTransformer")
def affine_grid(b: Builder, n: Foreign) -> str:
    n.ignore("cudnn_off")
    n.require(transform_type="affine", sampler_type="bilinear")
    height, width = n.ints("target_shape")

    def make() -> np.ndarray:
        x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
        return np.stack([x, y, np.ones_like(x)])

    points = b.lazy(b.fresh(f"{n.name}/points"), b.dtype(n.x), [3, height * width], make)
    moved = b.op("MatMul", b.op("Reshape", n.inputs[-1], [-1, 2, 3]), points)
    grid = b.op("Reshape", moved, [-1, 2, height, width])
    return grid if n.op == "GridGenerator" else b.op("GridSample", n.x, channels_last(b, grid, 4), align_corners=1)


@RULES.on("ROIPooling")
def roi_pooling(b: Builder, n: Foreign) -> str:
    b.suggest(n.inputs[1], [None, 5], n.x)
    return b.op(
        "MaxRoiPool", *n.inputs, pooled_shape=n.ints("pooled_size"), spatial_scale=float(n.get("spatial_scale"))
    )


@RULES.on("_contrib_ROIAlign")
def roi_align(b: Builder, n: Foreign) -> str:
    n.require(position_sensitive=False)
    b.suggest(n.inputs[1], [None, 5], n.x)
    images, boxes = b.op_many("Split", 2, n.inputs[1], [1, 4], axis=1)
    height, width = n.ints("pooled_size")
    images = cast(b, b.op("Squeeze", images, [1]), "int64")
    # MXNet gives zeros for a region whose image number is negative.
    pooled = b.op(
        "RoiAlign",
        n.x,
        boxes,
        b.op("Max", images, [0]),
        output_height=height,
        output_width=width,
        spatial_scale=float(n.get("spatial_scale")),
        sampling_ratio=max(0, n.get("sample_ratio", -1)),
        coordinate_transformation_mode="half_pixel" if n.get("aligned", False) else "output_half_pixel",
    )
    real = cast(b, b.op("GreaterOrEqual", images, [0]), b.dtype(n.x))
    return b.op("Mul", pooled, b.op("Unsqueeze", real, [1, 2, 3]))
