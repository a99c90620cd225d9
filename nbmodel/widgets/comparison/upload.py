"""Send photos, a folder of them or an .npz from the browser to the kernel."""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anywidget

from nbmodel.graph import NbmodelError
from nbmodel.widgets.state import State


class Upload(anywidget.AnyWidget):
    """Files arrive in pieces: ipywidgets' FileUpload sends one message, and Jupyter drops those over 10 MB."""

    _esm = Path(__file__).parents[1] / "web" / "upload.js"

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        self._arriving: TemporaryDirectory[str] | None = None
        self._in_use: TemporaryDirectory[str] | None = None
        """A temporary folder lasts as long as it is held."""
        self.on_msg(self._receive)

    def _receive(self, _: object, content: dict[str, Any], buffers: list[memoryview]) -> None:
        with self._state.guard():
            try:
                if content["kind"] == "begin":
                    self._arriving = TemporaryDirectory(prefix="nbmodel-upload-")
                elif self._arriving and content["kind"] == "piece":
                    _append(Path(self._arriving.name), content["name"], buffers[0])
                elif self._arriving:
                    self._use(self._arriving)
            except Exception:
                self._arriving = None
                raise
            finally:
                self.send({"failed": self._arriving is None})

    def _use(self, upload: TemporaryDirectory[str]) -> None:
        folder = Path(upload.name)
        entries = list(folder.iterdir())
        self._state.inputs = entries[0] if len(entries) == 1 else folder
        self._in_use = upload


def _append(folder: Path, name: str, piece: memoryview) -> None:
    file = (folder / name).resolve()
    if folder.resolve() not in file.parents:
        raise NbmodelError(f"`{name}` cannot be the name of an uploaded file. Rename it.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as stream:
        stream.write(piece)
