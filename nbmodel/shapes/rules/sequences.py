"""Sequences and optionals."""

from __future__ import annotations

from onnx import TensorProto

from nbmodel.shapes.call import Call, as_size, rule
from nbmodel.shapes.formula import Dim
from nbmodel.shapes.rules.layout import joined
from nbmodel.shapes.tensor import MAX_VALUES, Tensor, declared, either, element_of, sequence_of, shaped


@rule("SequenceEmpty")
def empty(call: Call) -> Tensor:
    return sequence_of([], call.attrs.get("dtype", TensorProto.FLOAT))


@rule("SequenceConstruct")
def construct(call: Call) -> Tensor:
    return sequence_of(call[at] for at in range(len(call.inputs)))


@rule("SequenceInsert")
def insert(call: Call) -> Tensor:
    items = call[0].items
    at = call.scalar(2) if call.has(2) else len(items or ())
    if items is not None and isinstance(at, int):
        return sequence_of([*items[:at], call[1], *items[at:]])
    return either(call[0], sequence_of([call[1]]))._replace(items=None)


@rule("SequenceErase")
def erase(call: Call) -> Tensor:
    items, at = list(call[0].items or ()), call.scalar(1) if call.has(1) else -1
    if not isinstance(at, int) or not -len(items) <= at < len(items):
        return call[0]._replace(kind="sequence", items=None)
    del items[at]
    return sequence_of(items, call[0].elem_type)


@rule("SequenceAt")
def element_at(call: Call) -> Tensor:
    items, at = call[0].items or (), call.scalar(1)
    return items[at] if isinstance(at, int) and -len(items) <= at < len(items) else element_of(call[0])


@rule("SequenceLength")
def length(call: Call) -> Tensor:
    items = call[0].items
    return Tensor(TensorProto.INT64, (), None if items is None else (len(items),))


@rule("SplitToSequence")
def split_to_sequence(call: Call) -> Tensor:
    shape, elem_type = call[0].shape, call[0].elem_type
    if shape is None:
        return Tensor(elem_type, kind="sequence")
    axis = call.axis(len(shape), 0)
    whole, step = shape[axis], call.scalar(1) if call.has(1) else 1

    def part(size: Dim | None) -> Tensor:
        kept = [size] if call.has(1) or call.attrs.get("keepdims", 1) else []
        return shaped((*shape[:axis], *kept, *shape[axis + 1 :]), elem_type)

    if call[1].shape and call[1].value is not None:
        return sequence_of(part(as_size(size)) for size in call.values(1))
    if isinstance(whole, int) and isinstance(step, int) and 0 < whole <= step * MAX_VALUES:
        return sequence_of(part(min(step, whole - start)) for start in range(0, whole, step))
    return part(1 if step == 1 else None)._replace(kind="sequence")


@rule("ConcatFromSequence")
def concat_from_sequence(call: Call) -> Tensor:
    items, elem_type = call[0].items, call[0].elem_type
    if call[0].shape is None:
        return Tensor(elem_type)
    dims = list(call.shape())
    if call.attrs.get("new_axis"):
        dims.insert(call.axis(len(dims) + 1, 0), len(items) if items else None)
    elif items:
        return shaped(joined(Call(call.node, call.opset, items), range(len(items))), elem_type)
    else:
        dims[call.axis(len(dims), 0)] = None
    return shaped(dims, elem_type)


@rule("Optional")
def optional(call: Call) -> Tensor:
    content = call[0] if call.has(0) else declared(call.attrs["type"])
    return Tensor(content.elem_type, content.shape, None, "optional", (content,))


@rule("OptionalGetElement")
def optional_element(call: Call) -> Tensor:
    if call[0].kind != "optional":
        return call[0]
    return call[0].items[0] if call[0].items else element_of(call[0])
