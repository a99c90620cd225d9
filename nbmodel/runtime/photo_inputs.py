"""Feed a photo to the inputs that take one, on each side in its own size, layout and type."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from nbmodel.graph import Graph, NbmodelError
from nbmodel.graph.prose import shape_text
from nbmodel.graph.snapshot import unknown
from nbmodel.runtime.arrays import fitted, require_fit
from nbmodel.runtime.generated import check_size
from nbmodel.runtime.ports import Port, must_be_positive, ports
from nbmodel.runtime.preprocess import METADATA_KEY, PRESETS, Choice, PhotoFunction, Preprocess, resolve
from nbmodel.runtime.samples import Sample
from nbmodel.runtime.sizing import Group, lead

PHOTO_SIZES = ((224, 224), (256, 320), (231, 245))
"""The first, the second and the odd size where a model leaves them free. The first two can be halved five times."""
_LAYOUTS = ("NCHW", "NHWC", "CHW", "HWC")


def photo_groups(graphs: Sequence[Graph], groups: Sequence[Group], asked: bool, by_function: bool) -> list[Group]:
    """The inputs that surely take a photo; if the user has `asked` for photos, else the first that could."""
    sure = [group for group in groups if all(port.is_photo for port in group.values())]
    if not asked:
        return [group for group in sure if not any(must_be_positive(graphs[at], p.name) for at, p in group.items())]
    found = sure or [group for group in groups if by_function or all(port.layout for port in group.values())][:1]
    if not found:
        described = ", ".join(f"`{port.name}` is {shape_text(port.dims)}" for port in map(lead, groups))
        raise NbmodelError(f"No input takes an image: {described}. Give an .npz keyed by input name, or nothing.")
    return found


class PhotoInputs:
    def __init__(self, graphs: Sequence[Graph], groups: list[Group], choices: Sequence[Choice], is_video: bool) -> None:
        self._graphs, self.groups, self._is_video = graphs, groups, is_video
        self.preprocess = tuple(self._completed(side, resolve(choices[side])) for side in range(len(graphs)))

    def _completed(self, side: int, choice: Preprocess | PhotoFunction | None) -> Preprocess | PhotoFunction | None:
        """The user's choice or our guess, with the size and the layout that the side needs."""
        group = next((group for group in self.groups if side in group), None)
        if group is None or callable(choice):
            return choice if group else None
        steps, fixed = choice or self._guess(side, group), _fixed_dims(group, side)
        if steps.layout and steps.layout not in _LAYOUTS:
            raise unknown("layout", steps.layout, _LAYOUTS)
        if not group[side].layout:
            raise NbmodelError(f"Input `{group[side].name}` is no image. Give a function as its preprocessing.")
        steps = replace(steps, layout=steps.layout or group[side].layout)
        if steps.edges and not steps.size and fixed.keys().isdisjoint("HW"):
            return steps
        height, width = steps.size or PHOTO_SIZES[0]
        return replace(steps, size=(fixed.get("H", height), fixed.get("W", width)))

    def _guess(self, side: int, group: Group) -> Preprocess:
        """Unless each model names its own, both see the same part of the photo and, if they can, the same numbers."""
        named = (PRESETS.get(graph.metadata.get(METADATA_KEY, "")) for graph in (self._graphs[side], *self._graphs))
        port = group[side]
        guess = next(filter(None, named), PRESETS["imagenet" if port.channels == 3 and not self._is_video else "0..1"])
        if port.dtype.kind == "f":
            return guess
        has_floats = any(other.dtype.kind == "f" for other in group.values())
        return replace(PRESETS["bytes"], crop=guess.crop if has_floats else None)

    @property
    def least_side(self) -> int | None:
        """How large a photo has to be decoded; None for its full size."""
        sizes = [steps.size for steps in self.preprocess if isinstance(steps, Preprocess) and steps.size]
        return max(map(max, sizes)) if len(sizes) == len(self.preprocess) else None

    def shapes(self, sample: Sample) -> dict[str, tuple[int, ...]]:
        """For each group's lead."""
        return {
            port.name: tuple(self._dims(group, side, sample)[axis] for axis in port.layout or "")
            for group in self.groups
            for side, port in list(group.items())[:1]
        }

    def _dims(self, group: Group, side: int, sample: Sample, photo: Image.Image | None = None) -> dict[str, int]:
        steps = self.preprocess[side]
        height, width = PHOTO_SIZES[sample.size]
        if isinstance(steps, Preprocess) and not sample.size:
            height, width = steps.size or (steps.edges.size_for(photo) if steps.edges and photo else (height, width))
        return {"N": sample.batch, "C": group[side].channels, "H": height, "W": width} | _fixed_dims(group, side)

    def feed(self, photo: Image.Image, sample: Sample, feeds: Sequence[dict[str, Any]]) -> Image.Image:
        """Fill `feeds`, and return what the last side sees."""
        if sample.level:
            photo = photo.point(lambda byte: byte // 4 + 96 * (1 + sample.level))
        made: dict[object, tuple[Image.Image, np.ndarray]] = {}
        picture = photo
        for turn, group in enumerate(self.groups):
            for side, port in group.items():
                steps = self.preprocess[side]
                if isinstance(steps, Preprocess):
                    dims = self._dims(group, side, sample, photo)
                    check_size(port.name, tuple(dims.values()))
                    if (recipe := (repr(steps), *dims.values(), port.dtype, turn)) not in made:
                        seen, planes = steps.apply(photo, dims["C"], (dims["H"], dims["W"]))
                        made[recipe] = seen, _batch(planes, dims["N"], turn, steps, port)
                    picture, feeds[side][port.name] = made[recipe]
                elif steps and not turn:
                    feeds[side].update(_from_function(steps, photo, port, ports(self._graphs[side])))
        return picture


def _fixed_dims(group: Group, side: int) -> dict[str, int]:
    """The fixed batch, height and width: a side's own, or else its partner's."""
    return {
        axis: size
        for port in (*group.values(), group[side])
        for axis, size in zip(port.layout or "", port.dims or (), strict=False)
        if isinstance(size, int) and axis != "C"
    }


def _batch(planes: np.ndarray, count: int, turn: int, steps: Preprocess, port: Port) -> np.ndarray:
    """Further items of a batch, and further image inputs, get the photo shifted, so that mixing them up shows."""
    layout = steps.layout or "NCHW"
    shifts = [3 * turn + 5 * item for item in range(count)]
    array = np.stack([np.roll(planes, shift, 2) for shift in shifts]) if any(shifts) else planes[None]
    array = array.transpose(0, 2, 3, 1) if layout.endswith("C") else array
    if port.dtype.kind in "iu":
        limits = np.iinfo(port.dtype)
        array = np.rint(array - 128 * (port.dtype == np.int8)).clip(limits.min, limits.max)
    return np.ascontiguousarray(array if "N" in layout else array[0], port.dtype)


def _from_function(function: PhotoFunction, photo: Image.Image, port: Port, own: Mapping[str, Port]) -> dict[str, Any]:
    try:
        result = function(photo.copy())
    except Exception as error:
        raise NbmodelError(f"The preprocessing function raised {error!r}. It is given a PIL image.") from error
    feed = {}
    for name, value in (result if isinstance(result, Mapping) else {port.name: result}).items():
        if name not in own:
            raise unknown("input", name, own)
        array = np.asarray(value)
        feed[name] = fitted(array[None] if array.ndim + 1 == len(own[name].dims or ()) else array, own[name])
        require_fit(feed[name].shape, [own[name]])
    return feed
