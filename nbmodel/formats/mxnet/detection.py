"""The operators of MXNet's single-shot detectors: anchors, box decoding and non-maximum suppression."""

from __future__ import annotations

import numpy as np

from nbmodel.formats import idioms
from nbmodel.formats.builder import Rules
from nbmodel.formats.foreign import Foreign, UnsupportedError
from nbmodel.formats.idioms import END, cast, joined, size
from nbmodel.formats.variables import VariableBuilder as Builder

RULES = Rules()
_CENTRED = {"corner": False, "center": True}


def _f(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


def _floats(n: Foreign, name: str, default: tuple[float, ...]) -> np.ndarray:
    return np.array(n.get(name, default), np.float32).reshape(-1)


@RULES.on("_contrib_MultiBoxPrior", "MultiBoxPrior")
def anchors(b: Builder, n: Foreign) -> str:
    height, width, clip = b.size(n.x, 2), b.size(n.x, 3), n.get("clip", False)
    scales, ratios = _floats(n, "sizes", (1,)), np.sqrt(_floats(n, "ratios", (1,)))
    steps, offsets = _floats(n, "steps", (-1, -1)), _floats(n, "offsets", (0.5, 0.5))
    (step_y, step_x), (offset_y, offset_x) = steps if steps.min() > 0 else (1 / height, 1 / width), offsets
    kinds = [(scale, ratios[0]) for scale in scales] + [(scales[0], ratio) for ratio in ratios[1:]]
    halves = np.array([(scale * height / width * ratio / 2, scale / ratio / 2) for scale, ratio in kinds])

    def make() -> np.ndarray:
        y, x = np.mgrid[:height, :width]
        centres = np.stack([(x + offset_x) * step_x, (y + offset_y) * step_y], -1).reshape(-1, 1, 2)
        boxes = np.concatenate([centres - halves, centres + halves], -1)
        return boxes.clip(0, 1) if clip else boxes

    return b.lazy(b.fresh(f"{n.name}/anchors"), "float32", [1, height * width * len(kinds), 4], make)


def _column(b: Builder, rows: str, position: int) -> str:
    return b.op("Gather", rows, np.array(position, np.int64), axis=2)


def _best(b: Builder, rows: str, scores: str, valid: str, most: int) -> tuple[str, str]:
    """The `most` best valid rows of each image, best first, and which of them are valid."""
    amount = size(b, rows, 1) if most <= 0 else b.op("Min", size(b, rows, 1), [most])
    _, order = b.op_many("TopK", 2, b.op("Where", valid, scores, _f(-np.inf)), amount, axis=1)
    best = b.op("GatherND", rows, b.op("Unsqueeze", order, [2]), batch_dims=1)
    return best, b.op("GatherElements", valid, order, axis=1)


def _to_front(b: Builder, rows: str, chosen: str) -> tuple[str, str]:
    """The chosen rows first. TopK leaves equal values in their order."""
    return _best(b, rows, cast(b, chosen, "float32"), chosen, -1)


def _survivors(b: Builder, boxes: str, valid: str, classes: str | None, overlap: float, centred: bool = False) -> str:
    """Which of the sorted boxes no better one of their class overlaps too much."""
    length = b.op("Squeeze", size(b, boxes, 1))
    ranks = cast(b, b.op("Sub", length, idioms.counting(b, length)), "float32")
    scores = b.op("Unsqueeze", b.op("Where", valid, ranks, _f(0)), [1])
    if classes:
        ids = b.op("Unsqueeze", cast(b, classes, "int64"), [1])
        present = b.op("Unsqueeze", b.op("Unique", ids), [1])
        scores = b.op("Where", b.op("Equal", ids, present), scores, _f(0))
    limit = b.op("Unsqueeze", length, [0])
    kept = b.op("NonMaxSuppression", boxes, scores, limit, _f(overlap), _f(0.5), center_point_box=int(centred))
    places = b.op("Gather", kept, [0, 2], axis=1)
    marks = idioms.filled(b, size(b, places, 0), _f(1))
    return cast(b, b.op("ScatterND", idioms.filled(b, b.op("Shape", valid), _f(0)), places, marks), bool)


@RULES.on("_contrib_box_nms", "_contrib_box_non_maximum_suppression")
def box_nms(b: Builder, n: Foreign) -> str:
    if n.get("in_format", "corner") != n.get("out_format", "corner"):
        raise UnsupportedError("it changes the format of its boxes, which is not translated")
    centred = n.choice("in_format", _CENTRED, "corner")
    first, id_column, background = n.get("coord_start", 2), n.get("id_index", -1), n.get("background_id", -1)
    images = n.x if b.rank(n.x) == 3 else b.op("Reshape", n.x, joined(b, [[-1], idioms.sizes(b, n.x, -2)]))
    scores = _column(b, images, n.get("score_index", 1))
    valid = b.op("Greater", scores, _f(n.get("valid_thresh", 0)))
    if id_column >= 0:
        valid = b.op("And", valid, b.op("Not", b.op("Equal", _column(b, images, id_column), _f(background))))
    rows, valid = _best(b, images, scores, valid, n.get("topk", -1))
    classes = None if n.get("force_suppress", False) or id_column < 0 else _column(b, rows, id_column)
    boxes = b.op("Slice", rows, [first], [first + 4], [2])
    kept = _survivors(b, boxes, valid, classes, n.get("overlap_thresh", 0.5), centred)
    rows, kept = _to_front(b, rows, kept)
    rows = b.op("Where", b.op("Unsqueeze", kept, [2]), rows, _f(-1))
    lacking = b.op("Sub", size(b, images, 1), size(b, rows, 1))
    padded = b.op("Pad", rows, joined(b, [[0, 0, 0, 0], lacking, [0]]), np.array(-1, np.float32))
    return b.op("Reshape", padded, b.op("Shape", n.x))


@RULES.on("_contrib_MultiBoxDetection", "MultiBoxDetection")
def multibox_detection(b: Builder, n: Foreign) -> str:
    n.require(background_id=0)
    objects = b.op("Slice", n.x, [1], [END], [1])
    scores = b.op("ReduceMax", objects, [1], keepdims=0)
    ids = cast(b, b.op("ArgMax", objects, axis=1, keepdims=0), "float32")
    offsets = b.op("Mul", b.op("Reshape", n.inputs[1], [0, -1, 4]), _floats(n, "variances", (0.1, 0.1, 0.2, 0.2)))
    boxes = _moved(b, n.inputs[2], offsets, centred=False)
    if n.get("clip", True):
        boxes = b.op("Clip", boxes, np.array(0, np.float32), np.array(1, np.float32))
    every = b.op("Concat", idioms.stacked(b, [ids, scores], 2), boxes, axis=2)
    valid = b.op("GreaterOrEqual", scores, _f(n.get("threshold", 0.01)))
    rows, ranked = _best(b, every, scores, valid, n.get("nms_topk", -1))
    classes = None if n.get("force_suppress", False) else _column(b, rows, 0)
    kept = _survivors(b, b.op("Slice", rows, [2], [6], [2]), ranked, classes, n.get("nms_threshold", 0.5))
    # MXNet sorts the best rows over the start of the valid ones, and voids a row by its class alone.
    unsorted, valid = _to_front(b, every, valid)
    rows = b.op("Concat", rows, b.op("Slice", unsorted, size(b, rows, 1), [END], [1]), axis=1)
    counted = b.op("Pad", kept, joined(b, [[0, 0, 0], b.op("Sub", size(b, every, 1), size(b, kept, 1))]))
    shown = b.op("Where", np.arange(6) > 0, *(b.op("Unsqueeze", cast(b, m, "int32"), [2]) for m in (valid, counted)))
    return b.op("Reshape", b.op("Where", cast(b, shown, bool), rows, _f(-1)), b.op("Shape", every))


@RULES.on("_contrib_box_decode")
def box_decode(b: Builder, n: Foreign) -> str:
    offsets, limit = b.op("Mul", n.x, _f(*(n.get(f"std{at}", 1) for at in range(4)))), n.get("clip", -1)
    if limit > 0:
        offsets = b.op("Min", offsets, _f(np.inf, np.inf, limit, limit))
    return _moved(b, n.inputs[1], offsets, n.choice("format", _CENTRED, "center"))


def _moved(b: Builder, anchors: str, offsets: str, centred: bool) -> str:
    """The corners of each anchor, shifted and scaled as the network predicts."""
    (shift, growth), (middle, extent) = idioms.split(b, offsets, 2, 2), idioms.split(b, anchors, 2, 2)
    if not centred:
        middle, extent = b.op("Mul", b.op("Add", middle, extent), _f(0.5)), b.op("Sub", extent, middle)
    centre = b.op("Add", b.op("Mul", shift, extent), middle)
    half = b.op("Mul", b.op("Mul", b.op("Exp", growth), extent), _f(0.5))
    return b.op("Concat", b.op("Sub", centre, half), b.op("Add", centre, half), axis=2)
