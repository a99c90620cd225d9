"""How a photo becomes a model's input."""

from __future__ import annotations

import json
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
    resample: int = Image.Resampling.BILINEAR
    size: tuple[int, int] | None = None
    """Height and width, where the model leaves them free."""
    layout: str | None = None
    """"NCHW", "NHWC", "CHW" or "HWC"; None reads it off the model."""

    def __str__(self) -> str:
        fit = "stretched" if self.crop is None else f"centre {self.crop:.0%}"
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

    def fit(self, photo: Image.Image, size: tuple[int, int]) -> Image.Image:
        """The part of `photo` that the model sees, at the model's size."""
        height, width = size
        box = None
        if self.crop is not None:
            zoom = self.crop * min(photo.width / width, photo.height / height)
            left, top = max(0, photo.width - zoom * width) / 2, max(0, photo.height - zoom * height) / 2
            box = (left, top, photo.width - left, photo.height - top)
        return photo.resize((width, height), self.resample, box, reducing_gap=3.0)

    def planes(self, picture: Image.Image, channels: int) -> np.ndarray:
        """The numbers, channels first."""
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
        return replace(steps, size=kept, crop=min(1.0, min(kept) / min(_height_and_width(size or min(kept)))))
    if not size:
        return steps
    fitted = _height_and_width(size)
    # ConvNeXt's processor, which ResNets share, crops only below 384 pixels.
    crop = config.get("crop_pct") if min(fitted) < 384 else None
    return replace(steps, size=fitted, crop=crop and min(1.0, float(crop)))


def _height_and_width(size: Any) -> tuple[int, int]:
    if isinstance(size, Mapping):
        size = (
            (size["height"], size["width"]) if "height" in size else size.get("shortest_edge") or size["longest_edge"]
        )
    height, width = np.broadcast_to(size, 2).tolist()
    return int(height), int(width)
