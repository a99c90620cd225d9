"""One MXNet operator a case. To record what MXNet 1.9.1 makes of them, run this module with a Python that has it."""

import json
from pathlib import Path

import numpy as np

from tests.formats.foreign_models import seeded, symbol

RECORD = Path(__file__).with_name("mxnet.npz")
CASES = {}
IMAGE, CUBE, ROWS = (2, 4, 7, 6), (2, 3, 4), (3, 4)


def case(op, *operands, results=1, **attrs):
    """An operand is a shape to fill with seeded values from -2 to 2, or the values themselves."""
    key = f"{op}-{sum(known.split('-')[0] == op for known in CASES)}"
    arrays = [seeded(f"{key}{at}", x) if isinstance(x, tuple) else np.float32(x) for at, x in enumerate(operands)]
    feed = {f"x{at}": array for at, array in enumerate(arrays)}
    heads = ["y", *(f"y:{at}" for at in range(1, results))]
    CASES[key] = symbol(("y", op, " ".join(feed), attrs), heads=heads), feed


def positive(*shape):
    return np.abs(seeded("positive", shape)) + 0.1


case("Convolution", IMAGE, (6, 2, 3, 2), (6,), kernel=(3, 2), num_filter=6, num_group=2, stride=(2, 1), pad=(1, 0))
case("Convolution", IMAGE, (2, 4, 2, 2), kernel="(2L, 2L)", num_filter=2, no_bias=1, dilate="[2,3]", stride="()")
case("Convolution", (2, 3, 9), (2, 3, 3), (2,), kernel=(3,), num_filter=2, stride=(2,), layout="NCW")
case("Convolution", (1, 2, 3, 4, 4), (2, 2, 2, 2, 2), (2,), kernel=(2, 2, 2), num_filter=2)
case(
    "Deconvolution",
    (1, 4, 3, 3),
    (4, 1, 3, 3),
    kernel=(3, 3),
    num_filter=2,
    num_group=2,
    stride=(2, 2),
    adj=(1, 0),
    pad=(1, 1),
)
case("Deconvolution", (1, 2, 3, 3), (2, 1, 4, 4), (1,), kernel=(4, 4), num_filter=1, no_bias=False, pad=(1, 1))
case(
    "Deconvolution",
    (1, 2, 3, 3),
    (2, 1, 4, 4),
    kernel=(4, 4),
    num_filter=1,
    stride=(2, 2),
    target_shape=(6, 6),
    pad=(1, 1),
)
for kind in ("max", "avg", "sum"):
    case("Pooling", IMAGE, pool_type=kind, global_pool=True, kernel=(2, 2))
    for convention in ("valid", "full"):
        for window in ({"kernel": (3, 3)}, {"kernel": (3, 3), "pad": (1, 1)}, {"kernel": (2, 2), "pad": (1, 1)}):
            case("Pooling", (1, 1, 7, 6), pool_type=kind, pooling_convention=convention, stride=(2, 2), **window)
case("Pooling", (1, 1, 6, 6), pool_type="avg", kernel=(3, 3), pad=(1, 1), count_include_pad=False)
for counted in (True, False):
    stray = {"kernel": (2, 2), "stride": (3, 3), "pad": (0, 1), "count_include_pad": counted}
    case("Pooling", (1, 1, 7, 4), pool_type="avg", pooling_convention="full", **stray)
case("_contrib_BilinearResize2D", (1, 1, 2, 3), height=1, width=4, align_corners=False)
case("Pooling", (1, 5, 5, 2), kernel=(2, 2), layout="NHWC")
for kind in ("max", "avg"):
    case(
        "Pooling_v1", (1, 1, 6, 6), pool_type=kind, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pooling_convention="full"
    )
case("FullyConnected", CUBE, (5, 12), (5,), num_hidden=5)
case("FullyConnected", CUBE, (5, 4), (5,), num_hidden=5, flatten=False)
case("Embedding", [[0, 2], [4, 1]], (5, 3), input_dim=5, output_dim=3)
case("BatchNorm", CUBE, (3,), (3,), (3,), positive(3))
case("BatchNorm", CUBE, (4,), (4,), (4,), positive(4), fix_gamma=False, axis=-1, eps=0.1)
case("InstanceNorm", CUBE, (3,), (3,))
case("LayerNorm", CUBE, (4,), (4,))
case("LayerNorm", CUBE, (3,), (3,), axis=1)
case("GroupNorm", (2, 4, 3), (2,), (2,), num_groups=2)
case("LRN", (1, 5, 2, 2), nsize=3, alpha=0.5)
for mode in ("instance", "channel", "spatial"):
    case("L2Normalization", CUBE, mode=mode)
for kind in ("relu", "sigmoid", "tanh", "softrelu", "softsign"):
    case("Activation", ROWS, act_type=kind)
for kind in ("leaky", "elu", "selu", "gelu", "rrelu"):
    case("LeakyReLU", ROWS, act_type=kind)
case("LeakyReLU", CUBE, (3,), act_type="prelu")
case("LeakyReLU", CUBE, (1,), act_type="prelu")
for op in ("softmax", "log_softmax", "softmin"):
    case(op, CUBE, axis=1, temperature=2.0)
for options in ({}, {"multi_output": True}, {"preserve_shape": True}):
    case("SoftmaxOutput", CUBE, **options)
for mode in ("instance", "channel"):
    case("SoftmaxActivation", CUBE, mode=mode)
UNARY = """abs ceil cos cosh erf exp floor reciprocal relu sigmoid sign sin sinh softsign tan tanh arctan arcsinh
square expm1 zeros_like ones_like negative identity BlockGrad hard_sigmoid Dropout Flatten shape_array
transpose _contrib_div_sqrt_dim LogisticRegressionOutput LinearRegressionOutput MakeLoss sort argsort
topk norm"""
for op in UNARY.split():
    case(op, CUBE)
for op in ("log", "log2", "log10", "log1p", "sqrt", "rsqrt"):
    case(op, positive(3))
case("round", [-2.5, -0.5, 0.4, 0.5, 1.5, 2.5])
case("logical_not", [0, 2])
BINARY = """plus minus mul div mod maximum minimum equal not_equal greater lesser_equal logical_xor"""
for name in BINARY.split():
    case(f"broadcast_{name}", ROWS, (1, 4))
    case(f"_{name}_scalar", [-1, 0, 0.5, 2], scalar=0.5)
for op in ("_rminus_scalar", "_rdiv_scalar", "_rpower_scalar", "_RMinusScalar", "_power_scalar"):
    case(op, positive(3), scalar=1.5)
for op in ("elemwise_add", "elemwise_sub", "_Plus", "_Mul", "_maximum"):
    case(op, ROWS, ROWS)
case("add_n", ROWS, ROWS, ROWS, num_args=3)
case("clip", ROWS, a_min=0, a_max=1)
case("where", [1, 0, 1], ROWS, ROWS)
for op in ("sum", "mean", "max", "min", "prod"):
    case(op, CUBE)
    case(op, CUBE, axis=-1, exclude=True, keepdims=True)
case("norm", CUBE, ord=1, axis=(1, 2))
case("argmax", CUBE, axis=1, keepdims=True)
case("argmin", (5,), axis=0)
case("topk", CUBE, k=2, axis=1, ret_typ="both", is_ascend=True, results=2)
case("dot", CUBE, (5, 4), transpose_b=True)
case("batch_dot", CUBE, (2, 3, 5), transpose_a=True)
case("_linalg_gemm2", CUBE, CUBE, transpose_b=True, alpha=0.5)
for shape in ((-3, 0), (0, -4, -1, 3, 0), (-1, 0), (2, -2), (-4, 1, 2, -2), (0, -3), (-2, 1, 1), (-3, -1)):
    case("Reshape", CUBE, shape=shape)
for shape in ((-1, 0), (-2, -1, 2), (0, -3)):
    case("Reshape", CUBE, shape=shape, reverse=True)
case("Reshape", CUBE, target_shape=(2, 0))
case("reshape_like", CUBE, (6, 4))
case("reshape_like", (2, 12), (5, 3, 4), lhs_begin=1, lhs_end=2, rhs_begin=1, rhs_end=3)
case("transpose", CUBE, axes=(1, 0, 2))
case("SwapAxis", CUBE, dim1=0, dim2=2)
case("expand_dims", ROWS, axis=-1)
case("squeeze", (1, 3, 1), axis=2)
case("depth_to_space", (1, 8, 2, 1), block_size=2)
case("space_to_depth", (1, 2, 2, 4), block_size=2)
case("Cast", ROWS, dtype="int32")
case("reverse", CUBE, axis=(0, 2))
case("Concat", CUBE, CUBE, num_args=2)
case("stack", ROWS, ROWS, num_args=2, axis=-1)
case("SliceChannel", CUBE, num_outputs=3, squeeze_axis=True, results=3)
case("_split_v2", CUBE, indices=(0, 1, 3), axis=2, results=3)
case("slice", CUBE, begin=(None, 1, None), end=(1, None, 0), step=(None, 1, -2))
case("slice", CUBE, begin=(0, 1), end=(2, -1))
case("slice_axis", CUBE, axis=-1, begin=1, end=None)
case("slice_like", IMAGE, (1, 1, 3, 2), axes=(2, -1))
for mode in ("constant", "edge", "reflect"):
    case("Pad", (1, 1, 3, 3), mode=mode, pad_width=(0, 0, 0, 0, 1, 2, 0, 1), constant_value=3)
case("tile", ROWS, reps=(2, 1, 2))
case("tile", ROWS, reps=(2,))
case("repeat", CUBE, repeats=2, axis=1)
case("repeat", ROWS, repeats=2)
case("broadcast_to", (1, 3), shape=(2, 0))
case("broadcast_axis", (1, 3, 1), axis=(0, 2), size=(2, 2))
case("broadcast_like", (1, 3), (5, 2), lhs_axes=(0,), rhs_axes=(1,))
case("take", ROWS, [[0, 7], [-1, 1]], axis=1)
case("take", ROWS, [4, -1], mode="wrap")
case("pick", ROWS, [0, 9, 2])
case("gather_nd", CUBE, [[0, 1], [2, 0]])
case("one_hot", [0, -1, 2], depth=3, on_value=5)
case("_full", shape=(2, 3), value=1.5)
case("_arange", start=1, stop=4, step=0.5)
case("_contrib_arange_like", ROWS, axis=1, start=1, step=2)
case("UpSampling", (1, 1, 2, 3), (1, 2, 6, 9), scale=3, sample_type="nearest", num_args=2)
case("UpSampling", (1, 2, 2, 2), (2, 1, 5, 5), scale=3, sample_type="bilinear", num_filter=2, num_args=2)
case("_contrib_BilinearResize2D", (1, 1, 3, 4), height=5, width=7)
case("_contrib_BilinearResize2D", (1, 1, 3, 4), scale_height=1.5, scale_width=2, align_corners=False)
case("_contrib_BilinearResize2D", (1, 1, 3, 4), (1, 1, 2, 6), mode="like")
for size in (1, (7, 3), 4):
    case("_contrib_AdaptiveAvgPooling2D", (1, 2, 7, 6), output_size=size)
case("Crop", IMAGE, (1, 1, 2, 3), num_args=2, offset=(1, 2))
case("Crop", IMAGE, num_args=1, h_w=(2, 3), center_crop=True)
case("BilinearSampler", (1, 2, 3, 4), (1, 2, 3, 3))
case("GridGenerator", (2, 6), transform_type="affine", target_shape=(2, 3))
case("SpatialTransformer", IMAGE, (2, 6), transform_type="affine", sampler_type="bilinear", target_shape=(3, 4))
REGIONS = [[0, 1, 1, 9, 8], [1, 0.4, 2, 5, 11]]
case("ROIPooling", IMAGE, REGIONS, pooled_size=(2, 2), spatial_scale=0.5)
case("_contrib_ROIAlign", IMAGE, REGIONS, pooled_size=(2, 2), spatial_scale=0.5, sample_ratio=2)
case("_contrib_ROIAlign", IMAGE, REGIONS, pooled_size=(2, 2), spatial_scale=0.5, aligned=True)
for mode, gates in (("lstm", 4), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1)):
    states = [(4, 2, 2)] * (1 + (mode == "lstm"))
    options = {"mode": mode, "state_size": 2, "num_layers": 2, "bidirectional": True, "state_outputs": True}
    case("RNN", (3, 2, 3), (gates * 60,), *states, results=1 + len(states), **options)
for op in ("SequenceReverse", "SequenceLast", "SequenceMask"):
    case(op, (4, 2, 3))
    case(op, (4, 2, 3), [2, 4], use_sequence_length=True)
case("SequenceMask", CUBE, [1, 2], use_sequence_length=True, axis=1, value=-1)
case("SequenceLast", CUBE, [1, 2], use_sequence_length=True, axis=1)
case("_contrib_MultiBoxPrior", (1, 1, 2, 3), sizes=(0.3, 0.6), ratios=(1, 2, 0.5), clip=True)
CORNERS = np.concatenate([positive(2, 20, 2) / 8, positive(2, 20, 2)[::-1] / 4 + 0.3], -1)
DETECTIONS = np.concatenate([seeded("ids", (2, 20, 1)).round() + 1, seeded("scores", (2, 20, 1)), CORNERS], -1)
case("_contrib_box_decode", (2, 20, 4), CORNERS[:1], std0=0.1, std3=0.2, clip=1.5, format="corner")
case("_contrib_box_decode", (2, 20, 4), CORNERS[:1])
case("ones_like", ROWS, dtype="int32")
case("_contrib_box_nms", DETECTIONS, id_index=0, overlap_thresh=0.3, valid_thresh=0.01, topk=8)
case("_contrib_box_nms", DETECTIONS[0], id_index=0, background_id=0, force_suppress=True, valid_thresh=-1)
case("_contrib_MultiBoxDetection", positive(2, 3, 20) / 2, (2, 80), CORNERS[:1], threshold=0.5, nms_threshold=0.3)
case("_contrib_MultiBoxDetection", positive(2, 3, 20) / 2, (2, 80), CORNERS[:1], force_suppress=True, nms_topk=6)


def record():
    import mxnet

    outputs = {}
    for key, (document, feed) in CASES.items():
        if len(feed) == 1 and "Output" in key:
            document = symbol(("y", key.split("-")[0], "x0 label", document["nodes"][-1]["attrs"]))
        executor = mxnet.sym.load_json(json.dumps(document)).simple_bind(
            mxnet.cpu(), grad_req="null", **{name: array.shape for name, array in feed.items()}
        )
        for name, array in feed.items():
            {**executor.arg_dict, **executor.aux_dict}[name][:] = array
        outputs.update({f"{key}/{at}": y.asnumpy() for at, y in enumerate(executor.forward(is_train=False))})
    np.savez_compressed(RECORD, **outputs)


if __name__ == "__main__":
    record()
