"""One TF.js operator a case. To record what TF.js 4.22 makes of them, run this module with NODE_PATH set to it."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.formats.foreign_models import graph_model, seeded, write

RECORD = Path(__file__).with_name("tfjs.npz")
CASES = {}
IMAGE, CUBE, ROWS = (2, 7, 6, 2), (2, 3, 4), (3, 4)


def case(op, *operands, results=1, then=(), **attrs):
    """A tuple is the shape of a seeded input, or of a constant after the first; anything else is a constant."""
    key = f"{op}-{sum(known.split('-')[0] == op for known in CASES)}"
    arrays = {f"x{at}": _array(f"{key}{at}", operand) for at, operand in enumerate(operands)}
    feed = {name: arrays[name] for name, x in zip(arrays, operands, strict=True) if isinstance(x, tuple)}
    feed = dict(list(feed.items())[:1])
    constants = {name: array for name, array in arrays.items() if name not in feed}
    reads = [(f"y{at}", "Identity", f"y:{at}", {}) for at in range(results)]
    shapes = {name: array.shape for name, array in feed.items()}
    CASES[key] = (*graph_model(shapes, constants, ("y", op, " ".join(arrays), attrs), *(then or reads)), feed)


def _array(key, operand):
    array = seeded(key, operand) if isinstance(operand, tuple) else np.asarray(operand)
    return array.astype({"i": np.int32, "f": np.float32, "b": bool}[array.dtype.kind])


def window(padding, stride=1, dilation=1):
    return {"padding": padding, "strides": [1, stride, stride, 1], "dilations": [1, dilation, dilation, 1]}


for padding in ("SAME", "VALID"):
    for stride, dilation in ((1, 1), (2, 1), (1, 2), (5, 1)):
        case("Conv2D", IMAGE, (3, 2, 2, 3), **window(padding, stride, dilation))
    case("DepthwiseConv2dNative", IMAGE, (3, 3, 2, 2), **window(padding, 2))
    for op in ("MaxPool", "AvgPool"):
        for size, stride in ((3, 2), (2, 1), (2, 4), (1, 2)):
            case(op, IMAGE, ksize=[1, size, size, 1], strides=[1, stride, stride, 1], padding=padding)
for size, padding, span in ((6, "SAME", 3), (5, "SAME", 4), (6, "SAME", 1), (7, "VALID", 3), (8, "VALID", 3)):
    attrs = {"padding": padding, "strides": [1, 2, 2, 1]}
    case("Conv2DBackpropInput", [1, size, size, 1], np.asarray(seeded("k", (span, span, 1, 2))), (1, 3, 3, 2), **attrs)
case("Conv2D", IMAGE, (3, 3, 2, 1), **window("EXPLICIT"), explicit_paddings=[0, 0, 1, 2, 0, 1, 0, 0])
case(
    "Conv3D",
    (1, 3, 4, 4, 2),
    (2, 2, 2, 2, 1),
    data_format="NDHWC",
    padding="SAME",
    strides=[1, 1, 2, 2, 1],
    dilations=[1] * 5,
)
case("MaxPool3D", (1, 3, 4, 4, 2), padding="SAME", strides=[1, 2, 2, 2, 1], ksize=[1, 2, 2, 2, 1])
for step in ("Relu", "Relu6", "Elu", "LeakyRelu", "Sigmoid"):
    case("_FusedConv2D", (1, 3, 3, 2), (2, 2, 2, 3), (3,), **window("SAME"), fused_ops=["BiasAdd", step], num_args=1)
PRELU = {"fused_ops": ["BiasAdd", "Prelu"], "num_args": 2}
case("FusedDepthwiseConv2dNative", IMAGE, (2, 2, 2, 1), (2,), (1, 1, 2), **window("VALID"), **PRELU)
case("_FusedMatMul", ROWS, (5, 4), (5,), (5,), transpose_b=True, **PRELU)
case("MatMul", ROWS, ROWS, transpose_a=True)
case("MatMul", [[1, 2], [3, 4]], [[1], [-1]])
case("BatchMatMulV2", CUBE, CUBE, adj_y=True)
case("Einsum", CUBE, (4, 2), equation="abc,cd->abd", N=2)
case("FusedBatchNormV3", IMAGE, (2,), (2,), (2,), [0.5, 2.0], is_training=False)
case("LRN", (1, 2, 2, 6), depth_radius=2, alpha=0.3)
case("BiasAdd", CUBE, (4,))
for op in ("ResizeBilinear", "ResizeNearestNeighbor"):
    for option in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
        for size in ([6, 8], [2, 7]):
            case(op, (1, 3, 4, 2), size, **option)
CROPS = [[0.1, 0.2, 0.8, 1.0], [-0.2, 0.5, 0.7, 1.3]]
case("CropAndResize", IMAGE, CROPS, [1, 0], [3, 4], method="bilinear", extrapolation_value=5.0)
case("SparseToDense", [[0, 1], [2, 0]], [3, 2], (2,), 1.5)
case("SparseToDense", [0, 2], [4], 7, 0)
case("DepthToSpace", (1, 2, 1, 8), block_size=2, data_format="NHWC")
case("SpaceToBatchND", IMAGE, [2, 3], [[1, 0], [1, 2]])
case("SpaceToBatchND", CUBE, [2], [[0, 1]])
case("BatchToSpaceND", (12, 2, 2, 2), [2, 3], [[1, 0], [1, 2]])
for op in [
    "Abs",
    "Asinh",
    "Atan",
    "Ceil",
    "Cos",
    "Cosh",
    "Elu",
    "Erf",
    "Exp",
    "Floor",
    "Neg",
    "Reciprocal",
    "Relu",
    "Relu6",
    "Selu",
    "Sigmoid",
    "Sign",
    "Sin",
    "Sinh",
    "Softplus",
    "Tan",
    "Tanh",
    "Square",
    "Expm1",
    "ZerosLike",
    "OnesLike",
    "LeakyRelu",
    "Softmax",
    "LogSoftmax",
    "Shape",
    "Size",
    "Rank",
    "StopGradient",
]:
    case(op, ROWS)
for op in ("Log", "Log1p", "Sqrt", "Rsqrt", "Round", "IsFinite", "IsInf", "IsNan"):
    case(op, [0.5, 1.5, 2.5, np.inf])
BINARY = """AddV2 Sub Mul RealDiv FloorMod Maximum Minimum SquaredDifference Equal NotEqual Greater LessEqual Atan2
Prelu"""
for op in BINARY.split():
    case(op, ROWS, (4,))
for op in ("FloorDiv", "FloorMod", "RealDiv", "Maximum"):
    case(op, [7, -7, 7, -7], [2, 2, -2, -2])
case("FloorDiv", ROWS, (4,), then=[("y0", "Cast", "y", {"DstT": "DT_FLOAT"})])
case("DivNoNan", ROWS, [0.0, 1.0, 2.0, 0.0])
case("Pow", ROWS, 2.0)
case("AddN", ROWS, ROWS, ROWS)
case("ClipByValue", ROWS, 0.0, 1.0)
case("LogicalAnd", [True, False], [True, True])
case("SelectV2", [True, False, True, True], ROWS, 1.0)
case("Select", [True, False], (2,), (2,))
case("Cast", ROWS, DstT="DT_INT64")
for op in ("Sum", "Mean", "Max", "Min", "Prod", "EuclideanNorm"):
    case(op, CUBE, [0, -1], keep_dims=op < "Min")
case("Sum", ROWS, np.zeros(0, int))
case("Mean", [[1, 2], [4, 4]], 1)
case("All", [[True, False], [True, True]], 1)
case("Any", [[True, False], [False, False]], 1)
case("ArgMax", CUBE, 1)
case("Cumsum", ROWS, 1, exclusive=True, reverse=True)
case("TopKV2", ROWS, 2, sorted=True, results=2)
case("Where", [[True, False], [False, True]])
BOXES = np.concatenate([seeded("low", (12, 2)) / 8, seeded("high", (12, 2)) / 8 + 1], 1)
case("NonMaxSuppressionV3", BOXES, (12,), 5, 0.6, -1.0)
case("NonMaxSuppressionV4", BOXES, (12,), 9, 0.5, 0.0, pad_to_max_output_size=True, results=2)
case("NonMaxSuppressionV5", BOXES, (12,), 5, 0.6, -1.0, 0.0, results=2)
case("Reshape", CUBE, [-1, 2])
case("Transpose", CUBE, [2, 0, 1])
case("ExpandDims", ROWS, -1)
case("Squeeze", (1, 3, 1), squeeze_dims=[2])
case("ConcatV2", ROWS, ROWS, -1, N=2)
case("Pack", ROWS, ROWS, axis=1)
case("Unpack", CUBE, axis=1, num=3, results=3)
case("Split", 2, CUBE, num_split=2, results=2)
case("SplitV", CUBE, [1, -1], 2, num_split=2, results=2)
case("Tile", ROWS, [2, 1])
case("BroadcastTo", (1, 3), [2, 2, 3])
case("Fill", [2, 3], 1.5, T="DT_FLOAT")
case("Range", 1, 9, 3, Tidx="DT_INT32")
case("LinSpace", 1.0, 2.0, 5)
case("ReverseV2", CUBE, [0, -1])
case("GatherNd", CUBE, [[0, 1], [1, 2]])
case("GatherV2", CUBE, [[0, 2], [1, 1]], 1)
case("GatherV2", CUBE, [[0, 2], [1, 1]], 1, batch_dims=1)
case("ScatterNd", [[0], [2], [0]], ROWS, [4, 4])
case("TensorScatterUpdate", ROWS, [[1]], (1, 4))
case("OneHot", [0, -1, 2], 3, 5.0, 0.0, T="DT_FLOAT")
case("Pad", ROWS, [[1, 0], [0, 2]])
case("PadV2", ROWS, [[1, 0], [0, 2]], 3.0)
for mode in ("REFLECT", "SYMMETRIC"):
    case("MirrorPad", ROWS, [[1, 2], [0, 3]], mode=mode)
case("Slice", CUBE, [0, 1, 1], [1, -1, 2])
case("StridedSlice", CUBE, [0, -1, 3], [0, 0, 0], [1, -1, -2], begin_mask=1, end_mask=1)
case("StridedSlice", CUBE, [1, -1], [0, 0], [1, 1], end_mask=1, shrink_axis_mask=2)
case("StridedSlice", CUBE, [0, 0, 1], [0, 0, 3], [1, 1, 1], ellipsis_mask=1, new_axis_mask=2)
case("StridedSlice", CUBE, [0, 1, 0, 2], [0, 2, 0, 3], [1] * 4, new_axis_mask=1, shrink_axis_mask=10, ellipsis_mask=4)
case("StridedSlice", CUBE, [0], [0], [-1], begin_mask=1, end_mask=1)
for part in ("Real", "Imag", "ComplexAbs"):
    case("RFFT", (3, 8), [8], then=[("y0", part, "y", {})])
case("RFFT", (6,), [6], then=[("y0", "ComplexAbs", "y", {})])
for transform in ("FFT", "IFFT"):
    case("Complex", ROWS, ROWS, then=[("z", transform, "y", {}), ("y0", "Imag", "z", {})])


def record():
    with tempfile.TemporaryDirectory() as scratch:
        for key, (document, files, feed) in CASES.items():
            (folder := Path(scratch, key)).mkdir()
            write(folder, "model.json", document, files)
            write(folder, "feed.json", {name: array.tolist() for name, array in feed.items()})
        printed = subprocess.check_output(["node", Path(__file__).with_name("run_tfjs.cjs"), scratch])
    results = json.loads(printed).items()
    np.savez_compressed(RECORD, **{key: np.array(y["data"], y["dtype"]).reshape(y["shape"]) for key, y in results})


if __name__ == "__main__":
    record()
