"""How a photo becomes a model's input."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from nbmodel.graph import NbmodelError

METADATA_KEY = "nbmodel.preprocess"
"""The key in a model's metadata that names its preprocessing."""


@dataclass(frozen=True)
class Edges:
    """A size that keeps the photo's proportions: as large as both limits allow."""

    shortest: int | None = None
    longest: int | None = None
    multiple: int = 1
    least_change: bool = False
    """Whether the longest edge may take the length `shortest` in its place, where that scales the photo less."""

    def size_for(self, photo: Image.Image) -> tuple[int, int]:
        limits = (self.shortest, min(photo.size)), (self.longest, max(photo.size))
        zoom = min((limit / edge for limit, edge in limits if limit), default=1.0)
        if self.least_change and self.shortest:
            zoom = min(zoom, self.shortest / max(photo.size), key=lambda zoom: abs(1 - zoom))
        height, width = (max(1, round(edge * zoom / self.multiple)) * self.multiple for edge in photo.size[::-1])
        return height, width


@dataclass(frozen=True)
class Preprocess:
    """Fit a photo to `size`, then compute ``(byte * scale - mean) / std``. Change one with `dataclasses.replace`."""

    name: str = "custom"
    scale: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    """One number, or one for each channel in the order that the model reads them. So is `std`."""
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False
    crop: float | None = None
    """The share of the photo to keep, around its centre and in proportion. None stretches all of it."""
    squeeze: bool = False
    """Whether `crop` keeps that share of each side, and stretches it."""
    resample: int = Image.Resampling.BILINEAR
    size: tuple[int, int] | None = None
    """Height and width, where the model leaves them free."""
    layout: str | None = None
    """"NCHW", "NHWC", "CHW" or "HWC"; None reads it off the model."""
    edges: Edges | None = None
    """Without a `size`, each photo gets its own from these."""
    pad: bool = False
    """Whether a photo keeps its proportions inside `size`, with zeros below it and to its right."""

    def __str__(self) -> str:
        whole = "padded" if self.pad and self.size else "in proportion" if self.edges and not self.size else "stretched"
        fit = whole if self.crop is None else f"centre {self.crop:.0%}"
        size = f" to {self.size[0]}×{self.size[1]}" if self.size else ""
        mean, std = (", ".join(f"{number:g}" for number in numbers) for numbers in (self.mean, self.std))
        steps = [
            fit + size,
            "BGR" if self.bgr else "",
            f"0..{255 * self.scale:g}",
            f"minus ({mean})" if any(self.mean) else "",
            f"over ({std})" if set(self.std) != {1} else "",
            self.layout,
        ]
        return f"{self.name}: {', '.join(filter(None, steps))}"

    def apply(self, photo: Image.Image, channels: int, size: tuple[int, int]) -> tuple[Image.Image, np.ndarray]:
        """What the model sees of `photo` at `size`, as a picture and as numbers with the channels first."""
        if not (self.pad and self.size):
            picture = self._fitted(photo, size)
            return picture, self._planes(picture, channels)
        own = self.edges.size_for(photo) if self.edges else photo.size[::-1]
        zoom = min(size[0] / own[0], size[1] / own[1], 1.0 if self.edges else math.inf)
        height, width = (max(1, round(edge * zoom)) for edge in own)
        picture = self._fitted(photo, (height, width))
        planes = np.pad(self._planes(picture, channels), ((0, 0), (0, size[0] - height), (0, size[1] - width)))
        return picture.crop((0, 0, size[1], size[0])), planes

    def _fitted(self, photo: Image.Image, size: tuple[int, int]) -> Image.Image:
        height, width = size
        box = None
        if self.crop is not None:
            zoom = min(photo.width / width, photo.height / height)
            whole = photo.size if self.squeeze else (zoom * width, zoom * height)
            left, top = (max(0, edge - self.crop * part) / 2 for edge, part in zip(photo.size, whole, strict=True))
            box = (left, top, photo.width - left, photo.height - top)
        return photo.resize((width, height), self.resample, box, reducing_gap=3.0)

    def _planes(self, picture: Image.Image, channels: int) -> np.ndarray:
        bands = picture.convert({1: "L", 3: "RGB", 4: "RGBA"}[channels]).split()
        if self.bgr and channels > 1:
            bands = (*bands[2::-1], *bands[3:])
        planes = np.stack([np.asarray(band) for band in bands], dtype=np.float32)
        mean, std = (_for_channels(numbers, channels) for numbers in (self.mean, self.std))
        planes *= np.float32(self.scale)
        planes -= mean
        planes /= std
        return planes


def _for_channels(numbers: tuple[float, ...], channels: int) -> np.ndarray:
    fitting = numbers if len(numbers) == channels else [np.mean(numbers)]
    return np.array(fitting, np.float32).reshape(-1, 1, 1)


PRESETS = {
    preset.name: preset
    for preset in (
        Preprocess("imagenet", 1 / 255, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), crop=0.875),
        Preprocess("0..1", 1 / 255),
        Preprocess("-1..1", 1 / 255, (0.5,), (0.5,)),
        Preprocess("caffe", 1.0, (103.939, 116.779, 123.68), bgr=True),
        Preprocess("bytes"),
    )
}
PhotoFunction = Callable[[Image.Image], Any]
"""From an upright RGB photo to the array for the image input, or to arrays by input name."""
Choice = Preprocess | PhotoFunction | str | os.PathLike[str] | Mapping[str, Any] | None


def resolve(choice: Choice) -> Preprocess | PhotoFunction | None:
    """A preset's name, or a Hugging Face `preprocessor_config.json` (its path or content), as a `Preprocess`."""
    if choice is None or isinstance(choice, Preprocess) or callable(choice):
        return choice
    if isinstance(choice, str) and choice.lower() in PRESETS:
        return PRESETS[choice.lower()]
    try:
        return _from_config(choice if isinstance(choice, Mapping) else json.loads(Path(choice).read_bytes()))
    except (OSError, ValueError, TypeError, KeyError, AttributeError, ZeroDivisionError) as error:
        raise NbmodelError(
            f"`{choice}` is no preprocessing ({error}). Give one of {', '.join(PRESETS)}, "
            "a preprocessor_config.json, or a function."
        ) from None


def _from_config(config: Mapping[str, Any]) -> Preprocess:
    if not {"size", "crop_size", "image_mean", "rescale_factor", "do_rescale"} & config.keys():
        raise ValueError("it says nothing about images")
    steps = Preprocess(
        "preprocessor_config.json",
        scale=float(config.get("rescale_factor", 1 / 255)) if config.get("do_rescale", True) else 1.0,
        bgr=bool(config.get("do_flip_channel_order") or config.get("do_flip_channels")),
        resample=Image.Resampling(config.get("resample", Image.Resampling.BILINEAR)),
    )
    if config.get("do_normalize", "image_mean" in config):
        mean, std = (tuple(np.ravel(config[key]).astype(float).tolist()) for key in ("image_mean", "image_std"))
        steps = replace(steps, mean=mean, std=std)
    size = config.get("size") if config.get("do_resize", True) else None
    if config.get("do_center_crop", "crop_size" in config) and config.get("crop_size"):
        kept = _height_and_width(config["crop_size"])
        share = float(config.get("crop_pct") or 1) * min(kept) / min(_height_and_width(size or min(kept)))
        return replace(steps, size=kept, crop=min(1.0, share), squeeze=isinstance(size, Mapping) and "height" in size)
    if not size:
        return steps
    if (edges := _edges(config, size)) and "crop_pct" not in config:
        canvas = config.get("pad_size") if config.get("do_pad") else None
        fixed = _height_and_width(canvas) if isinstance(canvas, Mapping) else None
        return replace(steps, edges=edges, size=fixed, pad=bool(config.get("do_pad")))
    fitted = _height_and_width(size)
    # ConvNeXt's processor, which ResNets share, crops only below 384 pixels.
    crop = config.get("crop_pct") if min(fitted) < 384 else None
    return replace(steps, size=fitted, crop=crop and min(1.0, float(crop)))


def _edges(config: Mapping[str, Any], size: Any) -> Edges | None:
    multiple = int(config.get("ensure_multiple_of") or config.get("size_divisor") or 1)
    if config.get("keep_aspect_ratio"):
        return Edges(min(_height_and_width(size)), None, multiple, least_change=True)
    if not isinstance(size, Mapping):
        size = {"shortest_edge": size, "longest_edge": config["max_size"]} if config.get("max_size") else {}
    shortest, longest = (int(size[key]) if size.get(key) else None for key in ("shortest_edge", "longest_edge"))
    return Edges(shortest, longest, multiple) if shortest or longest else None


def _height_and_width(size: Any) -> tuple[int, int]:
    if isinstance(size, Mapping):
        size = (
            (size["height"], size["width"]) if "height" in size else size.get("shortest_edge") or size["longest_edge"]
        )
    height, width = np.broadcast_to(size, 2).tolist()
    return int(height), int(width)
