"""Arrays as small pictures that stand in HTML."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor

from nbmodel.figures import theme

SIDE = 256
"""No picture is sent with a longer side, in pixels."""
GREYS = ("#000000", "#ffffff")
HEAT = ("#0b0724", "#51127c", "#b73779", "#fc8961", "#fcfdbf")
NOT_A_NUMBER = "#00e5ff"


def finite_range(*arrays: np.ndarray) -> tuple[float, float]:
    """The lowest and highest finite value of all; (0, 0) if there is none."""
    finite = [values for array in arrays if (values := array[np.isfinite(array)]).size]
    return float(min((v.min() for v in finite), default=0)), float(max((v.max() for v in finite), default=0))


def usual_range(*arrays: np.ndarray, share: float = 0.002) -> tuple[float, float]:
    """`finite_range` without that share of the values at each end: one outlier would else take all the colours."""
    values = np.concatenate([array[np.isfinite(array)].astype(np.float64) for array in arrays])
    low, high = np.quantile(values, (share, 1 - share), method="nearest").tolist() if values.size else (0, 0)
    return (low, high) if high > low else finite_range(values)


def thinned(maps: np.ndarray, keep_peaks: bool = False) -> np.ndarray:
    """Large maps at about twice the size that is sent: every nth cell, or the largest of each block."""
    step = max(maps.shape[-2:]) // (2 * SIDE) + 1
    if not keep_peaks:
        return maps[..., ::step, ::step]
    for axis in (-1, -2):
        maps = np.maximum.reduceat(maps, range(0, maps.shape[axis], step), axis)
    return maps


def shares(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Where each value lies between `low` and `high`, from 0 to 1."""
    return np.nan_to_num((values.astype(np.float64) - low) / (high - low or 1)).clip(0, 1)


def coloured(values: np.ndarray, low: float, high: float, colours: Sequence[str]) -> np.ndarray:
    """Height×width values as height×width×3 bytes. NaN and infinity get a colour that no scale has."""
    stops = np.array([ImageColor.getrgb(colour) for colour in colours])
    places = shares(values, low, high) * (len(stops) - 1)
    pixels = np.stack([np.interp(places, range(len(stops)), channel) for channel in stops.T], axis=-1)
    pixels[~np.isfinite(values)] = ImageColor.getrgb(NOT_A_NUMBER)
    return pixels.round().astype(np.uint8)


def picture(maps: np.ndarray, low: float, high: float) -> np.ndarray:
    """Three maps are red, green and blue; any other number is shown as their mean, in grey."""
    if len(maps) != 3:
        return coloured(maps.mean(0), low, high, GREYS)
    pixels = (255 * shares(maps, low, high)).round().astype(np.uint8).transpose(1, 2, 0)
    pixels[~np.isfinite(maps).all(0)] = ImageColor.getrgb(NOT_A_NUMBER)
    return pixels


def class_colours(classes: np.ndarray) -> np.ndarray:
    palette = np.array([ImageColor.getrgb(colour) for colour in theme.SERIES], np.uint8)
    return palette[(classes - 1) % len(palette)]


def over(photo: np.ndarray | None, pixels: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """`pixels` laid over a grey copy of the photo, or over black."""
    layer = Image.fromarray(np.dstack([pixels, (255 * opacity).astype(np.uint8)]))
    ground = Image.new("L", layer.size) if photo is None else Image.fromarray(photo).convert("L")
    layer = layer.resize(ground.size, Image.Resampling.NEAREST if layer.width < ground.width else None)
    return np.asarray(Image.alpha_composite(ground.convert("RGBA"), layer).convert("RGB"))


def data_url(pixels: np.ndarray) -> str:
    image = Image.fromarray(pixels)
    image.thumbnail((SIDE, SIDE))
    file = io.BytesIO()
    # JPEG would smear the single cells of a small map.
    kind = "jpeg" if min(image.size) > SIDE // 2 else "png"
    image.save(file, kind, quality=80)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
