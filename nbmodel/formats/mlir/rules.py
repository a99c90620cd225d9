"""The operations that a schema alone does not map: onnx-mlir's own, and old versions that meant something else."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nbmodel.formats.foreign import UnsupportedError
from nbmodel.formats.mlir.operators import RENAMED, Call, standard_name
from nbmodel.formats.mlir.types import NONE

_NOTES = ("onnx_node_name", "input_names", "output_names", "input_dim_params", "output_dim_params", "ResultNames")


def translate(call: Call) -> list[str]:
    """Add the nodes for one operation. Returns the names of its results that are not `none`."""
    foreign, operation = call.foreign, call.operation
    # An attribute with a dialect in its name is a compiler's note.
    foreign.ignore(*_NOTES, *(name for name in foreign.attrs if "." in name))
    for type in (*operation.signature.inputs, *operation.signature.outputs):
        if type != NONE and not type.elem_type:
            raise UnsupportedError(f"ONNX has no type like its {type}")
    op = standard_name(operation)
    results = SPECIAL.get(op, Call.standard)(call, RENAMED.get(op, op))
    foreign.ignore(*operation.notes)
    return [name for name, type in zip(results, operation.signature.outputs, strict=False) if type != NONE]


def _custom(call: Call, op: str) -> list[str]:
    foreign = call.foreign
    name, domain = foreign.get("function_name"), foreign.get("domain_name", "")
    if domain != "com.microsoft":
        raise UnsupportedError(f"it calls `{name}`, which is neither in ONNX nor in onnxruntime's domain")
    foreign.ignore("inputs_for_infer", "shape_infer_pattern", "output_element_type")
    return call.node(name, domain, [*foreign.inputs], {key: call.attribute(key) for key in list(foreign.unread())})


def _dim(call: Call, op: str) -> list[str]:
    axis = call.foreign.get("axis", 0)
    return [call.builder.op("Shape", call.foreign.x, start=axis, end=axis + 1 or None)]


def _rms_norm(call: Call, op: str) -> list[str]:
    x, scale, *bias = call.foreign.inputs
    if len(call.foreign.outputs) > 1:
        raise UnsupportedError("ONNX's RMSNormalization has no second result")
    (result,) = call.standard(op, [x, scale])
    return [call.builder.op("Add", result, *bias) if any(bias) else result]


def _split(call: Call, op: str) -> list[str]:
    is_even = not any(call.foreign.inputs[1:]) and not {"split", "num_outputs"} & call.foreign.attrs.keys()
    return call.standard(op, num_outputs=len(call.operation.results)) if is_even else call.standard(op)


def _softmax(call: Call, op: str) -> list[str]:
    if (call.version or 13) >= 13:
        return call.standard(op)
    # It worked on all axes from `axis` on, as if they were one.
    builder, x, axis = call.builder, call.foreign.x, call.foreign.get("axis", 1)
    if axis == -1 or axis + 1 == len(call.x_type.shape or ()):
        return call.standard(op, axis=-1)
    (flat,) = call.standard(op, [builder.op("Flatten", x, axis=axis)], axis=-1)
    return [builder.op("Reshape", flat, builder.op("Shape", x))]


def _resize(call: Call, op: str) -> list[str]:
    foreign = call.foreign
    if standard_name(call.operation) == "Resize" and call.version != 10:
        return call.standard(op)
    scales = foreign.inputs[1] if foreign.inputs[1:] else np.array(foreign.get("scales"), np.float32)
    return call.standard(op, [foreign.x, "", scales], coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def _pad(call: Call, op: str) -> list[str]:
    if "value" not in call.foreign.attrs:
        return call.standard(op)
    return call.standard(op, [call.foreign.x, "", np.array(call.foreign.get("value"), call.x_type.dtype)])


def _dropout(call: Call, op: str) -> list[str]:
    call.foreign.ignore("ratio")
    return call.standard(op)


def _grid_sample(call: Call, op: str) -> list[str]:
    mode = call.foreign.get("mode", "linear")
    return call.standard(op, mode={"bilinear": "linear", "bicubic": "cubic"}.get(mode, mode))


def _dft(call: Call, op: str) -> list[str]:
    if call.version != 17:
        return call.standard(op)
    return call.standard(op, [*(*call.foreign.inputs, "")[:2], np.array(call.foreign.get("axis", 1), np.int64)])


def _group_norm(call: Call, op: str) -> list[str]:
    x, scale, bias = call.foreign.inputs
    groups, builder = call.foreign.attrs["num_groups"], call.builder
    if call.version != 18 and call.operation.signature.inputs[1].shape != (groups,):
        return call.standard(op)
    # Scale and bias had one value for each group, and now have one for each channel.
    group_size = builder.op("Div", builder.op("Shape", x, start=1, end=2), [groups])

    def spread(values: str) -> str:
        return builder.op("Reshape", builder.op("Expand", builder.op("Unsqueeze", values, [1]), group_size), [-1])

    return call.standard(op, [x, spread(scale), spread(bias)])


SPECIAL: dict[str, Callable[[Call, str], list[str]]] = {
    "Custom": _custom,
    "DFT": _dft,
    "Dim": _dim,
    "Dropout": _dropout,
    "GridSample": _grid_sample,
    "GroupNormalization": _group_norm,
    "Pad": _pad,
    "RMSLayerNormalization": _rms_norm,
    "Split": _split,
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), _softmax),
}
