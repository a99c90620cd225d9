"""Find photos and open them upright, in RGB, whatever way they were stored."""

from __future__ import annotations

import os
from collections.abc import Container
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from nbmodel.graph import NbmodelError

MAX_PIXELS = 150_000_000
"""A larger image is refused from its header, before it is decoded."""
SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".webp",
    ".avif",
    ".heic",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".ppm",
    ".pgm",
)
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM")
_SAMPLES = {"cat": "chelsea.png", "coffee": "coffee.png", "astronaut": "astronaut.png", "rocket": "rocket.jpg"}


def sample_photos() -> dict[str, Path]:
    """The photos that scikit-image installs, by what they show."""
    spec = find_spec("skimage")
    assert spec is not None and spec.origin is not None
    return {name: Path(spec.origin).parent / "data" / file for name, file in _SAMPLES.items()}


def find_files(folder: Path, suffixes: Container[str]) -> list[Path]:
    """The files in a folder and below it, without hidden ones. Frame 2 comes before frame 10."""
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in files if not name.startswith(".")]
    return sorted((path for path in found if path.suffix.lower() in suffixes), key=_natural_order)


def _natural_order(path: Path) -> tuple[object, ...]:
    runs = ("".join(run) for _, run in groupby(path.name, str.isdecimal))
    return path.parent, [run.zfill(20) if run.isdecimal() else run for run in runs], path.name


def open_photo(photo: Path | Image.Image, least: int | None = None) -> Image.Image:
    """A JPEG far larger than `least` pixels a side is decoded at a fraction of its size."""
    if isinstance(photo, Image.Image):
        return _to_rgb(ImageOps.exif_transpose(photo))
    if not photo.is_file():
        raise NbmodelError("It is not a file.")
    Image.init()
    try:
        with Image.open(photo, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if least:
                image.draft("RGB", (2 * least, 2 * least))
            ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image)
    except Image.DecompressionBombError:
        raise NbmodelError(f"It has more than {MAX_PIXELS:,} pixels, the limit. Scale it down.") from None
    except Image.UnidentifiedImageError:
        raise NbmodelError("It is not an image that can be read. Save it as JPEG or PNG.") from None
    except Exception as error:  # Pillow's decoders raise many kinds on damaged data.
        raise NbmodelError(f"It is damaged or unreadable ({error}). Copy it again.") from None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow would clip 16 bits to 255, not scale them.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F":
        image = Image.fromarray(np.rint(np.nan_to_num(np.asarray(image)).clip(0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
