"""From what a user gives as inputs to a list of samples, none of which is read yet."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from nbmodel.graph import NbmodelError
from nbmodel.runtime.photos import SUFFIXES, find_files

Inputs = str | os.PathLike[str] | Image.Image | np.ndarray | Mapping[str, Any] | Iterable[Any] | None
_ARRAY_SUFFIXES = (".npz", ".npy")
_KINDS = "an image, a folder of images, an .npz keyed by input name, a dict of arrays, or a list of those"


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    photo: Path | Image.Image | None = None
    arrays: Path | np.ndarray | Mapping[str, Any] | None = None
    seed: int = 0
    folder: str = ""
    """The name of the folder that holds it, below the one that was given."""
    batch: int = 1
    size: int = 0
    """Which of the sizes that are tried for free dimensions it takes."""
    level: int = 0
    """1 or -1 if its values are moved up or down, to enter other branches."""

    @property
    def is_probe(self) -> bool:
        """Whether it only repeats another sample at another size, batch or level."""
        return self.batch > 1 or bool(self.size or self.level)

    def read_arrays(self) -> Mapping[str, Any] | np.ndarray:
        """An .npz may put `in:` before the names of inputs, and `out:` before arrays that are none."""
        if not isinstance(self.arrays, Path):
            return {} if self.arrays is None else self.arrays
        try:
            stored = np.load(self.arrays)
            if isinstance(stored, np.ndarray):
                return stored
            with stored:
                return {name: stored[name] for name in stored if not name.startswith("out:")}
        except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
            reason = "it holds pickled objects, or is no NumPy file" if "pickle" in str(error) else error
            raise NbmodelError(f"{self.arrays} cannot be read: {reason}. Write it with numpy.savez.") from None


def list_samples(inputs: Inputs) -> list[Sample]:
    """None gives none."""
    if inputs is None:
        return []
    samples = [replace(s, name=s.name or f"sample {at + 1}", seed=at) for at, s in enumerate(_found(inputs))]
    if not samples:
        raise NbmodelError(f"The inputs are empty. Give {_KINDS}.")
    return samples


def _found(inputs: Inputs) -> Iterator[Sample]:
    if isinstance(inputs, Mapping | np.ndarray):
        yield Sample("", arrays=inputs)
    elif isinstance(inputs, Image.Image):
        yield Sample("", inputs)
    elif isinstance(inputs, str | os.PathLike):
        yield from _at(Path(inputs).expanduser())
    elif isinstance(inputs, Iterable) and not isinstance(inputs, bytes):
        for item in inputs:
            yield from _found(item)
    else:
        raise NbmodelError(f"Inputs are {_KINDS}; not {type(inputs).__name__}.")


def _at(path: Path) -> Iterator[Sample]:
    if os.path.isdir(path):
        files = find_files(path, SUFFIXES) or find_files(path, _ARRAY_SUFFIXES)
        if not files:
            raise NbmodelError(f"{path} holds no images. Choose a folder with JPEG, PNG, WebP or .npz files.")
        for file in files:
            below = file.relative_to(path)
            yield replace(_sample(file), name=below.as_posix(), folder=below.parent.name)
    elif not os.path.isfile(path):
        raise NbmodelError(f"{path} does not exist. Give {_KINDS}.")
    else:
        yield _sample(path)


def _sample(file: Path) -> Sample:
    return Sample(file.name, arrays=file) if file.suffix.lower() in _ARRAY_SUFFIXES else Sample(file.name, file)
