"""Write a file so that it is either whole or as it was."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from nbmodel.graph import NbmodelError
from nbmodel.graph.weights import put_aside


def is_stream(path: Path) -> bool:
    """A device or a pipe, such as /dev/null or /dev/stdout, must be written to and never replaced."""
    return path.exists() and (not path.is_file() or path.parent == Path("/dev"))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends well. A link is replaced, not written through."""
    path = Path(path).expanduser()
    draft = path.parent / f".{uuid.uuid4().hex}.part"
    try:
        if is_stream(path):
            with path.open("wb") as file:
                yield file
            return
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.is_file() and not path.is_symlink():
            shutil.copymode(path, draft)
            put_aside(path)
        draft.replace(path)
    except OSError as error:
        reason = "its folder does not exist" if not path.parent.is_dir() else error.strerror or error
        raise NbmodelError(f"{path} was not written: {reason}. Nothing was changed; choose another place.") from error
    finally:
        if os.path.exists(draft):
            draft.unlink()


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
