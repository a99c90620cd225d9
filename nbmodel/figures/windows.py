"""A pool's windows drawn over a photo, beside what it makes of the photo."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from nbmodel.figures import theme
from nbmodel.runtime.photos import open_photo, sample_photos
from nbmodel.shapes.windows import Window

_HEIGHT = 300
_CAPTION = 26
_SHARPNESS = 2
"""Drawn this much larger and scaled down, for smooth dots and letters."""
_PADDING = "#dfe4ea"


@dataclass(frozen=True)
class Pool:
    """A square MaxPool on a square picture. It shows itself as a picture in a notebook."""

    size: int = 12
    kernel: int = 3
    stride: int = 2
    pad: int = 0
    dilation: int = 1
    ceil: bool = False

    @property
    def window(self) -> Window:
        return Window((self.kernel,), (self.stride,), (self.dilation,), (self.pad, self.pad), ceil=self.ceil)

    @property
    def arithmetic(self) -> str:
        return f"{self.window.arithmetic(0, self.size)} = {len(self.taps)}"

    @property
    def fault(self) -> str:
        """Why onnxruntime would not run this pool, if so."""
        if self.pad >= self.kernel:
            return "The pad must be smaller than the kernel."
        return "The window is larger than the padded input." if self.window.extent(0) > self.size + 2 * self.pad else ""

    @property
    def taps(self) -> list[range]:
        """For each window along one axis, the cells that it reads. Those outside 0..size-1 are padding."""
        starts = range(-self.pad, self.size + self.pad, self.stride)[: int(str(self.window.size(0, self.size)))]
        return [] if self.fault else [range(s, s + self.window.extent(0), self.dilation) for s in starts]

    @property
    def left_out(self) -> int:
        """The rows, and as many columns, that lie past the last window."""
        return max(0, self.size - 1 - self.taps[-1][-1]) if self.taps else 0

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the padding."""
        return max(0, self.taps[-1][-1] + 1 - self.size - self.pad) if self.taps else 0

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """The largest byte in each window of a size×size×3 picture."""
        for _ in range(2):
            rows = [pixels[[cell for cell in taps if 0 <= cell < self.size]].max(0, initial=0) for taps in self.taps]
            pixels = np.stack(rows, axis=1)
        return pixels

    def _repr_png_(self) -> bytes | None:
        return window_picture(self)._repr_png_()


@cache
def _photo(size: int) -> Image.Image:
    """In grey, so that every colour in the picture means something."""
    photo = open_photo(sample_photos()["coffee"]).convert("L")
    return ImageOps.fit(photo, (size, size), Image.Resampling.LANCZOS).convert("RGB")


def window_picture(pool: Pool) -> Image.Image:
    """The input with the windows along its diagonal, and the output at the same scale."""
    side, top = _HEIGHT * _SHARPNESS, _CAPTION * _SHARPNESS
    page = Image.new("RGB", (2 * side + 2 * top, side + top + _SHARPNESS * 4), "white")
    cell = side // (pool.size + 2 * pool.pad + pool.overhang)
    page.paste(_input(pool, cell), (4, top))
    captions = {4: f"Input: {pool.size} x {pool.size}"}
    if count := len(pool.taps):
        output = Image.fromarray(pool.apply(np.asarray(_photo(pool.size))))
        page.paste(_cells(output, min(cell, side // count)), (side + top, top))
        captions[side + top] = f"Output: {count} x {count}"
    font = ImageFont.load_default(14 * _SHARPNESS)
    for left, caption in captions.items():
        ImageDraw.Draw(page).text((left, top // 2), caption, theme.LIGHT.text, font, anchor="lm")
    return page.reduce(_SHARPNESS)


def _cells(image: Image.Image, cell: int) -> Image.Image:
    pixels = np.asarray(image).repeat(cell, 0).repeat(cell, 1)
    pixels[::cell] = pixels[:, ::cell] = 255
    return Image.fromarray(pixels)


def _input(pool: Pool, cell: int) -> Image.Image:
    photo = Image.blend(_photo(pool.size), Image.new("RGB", (pool.size,) * 2, "white"), 0.3)
    read = pool.size - pool.left_out
    marked = Image.blend(photo, Image.new("RGB", photo.size, theme.RED), 0.8)
    marked.paste(photo.crop((0, 0, read, read)))
    padded = ImageOps.expand(marked, pool.pad, _PADDING)
    picture = _cells(ImageOps.expand(padded, (0, 0, pool.overhang, pool.overhang), theme.AMBER), cell)
    pen = ImageDraw.Draw(picture)
    for place, taps in enumerate(pool.taps):
        start, end = (taps[0] + pool.pad) * cell, (taps[-1] + pool.pad + 1) * cell
        pen.rectangle((start, start, end - 1, end - 1), outline=theme.ACCENT, width=3 * _SHARPNESS)
        if place in (0, len(pool.taps) - 1):
            centres = [(tap + pool.pad + 0.5) * cell for tap in taps]
            for centre in ((x, y) for x in centres for y in centres):
                pen.circle(centre, cell / 6, theme.ACCENT, "white", _SHARPNESS)
    return picture
