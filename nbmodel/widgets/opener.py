"""The gallery, and a picker for the files that the kernel can see."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import htpy as h

from nbmodel import gallery
from nbmodel.figures.markup import hint, listed
from nbmodel.graph import NbmodelError
from nbmodel.model import Model, load
from nbmodel.widgets.panel import Panel
from nbmodel.widgets.state import Question, State

_GALLERY = (
    (gallery.inception_bn, "Inception-BN", "Its pools round down, so a Concat fails. Start here."),
    (gallery.edge_detector, "Edge detector", "The same fault, in a model whose output is a picture."),
    (gallery.control_flow, "Control flow", "Nested Loop, If and Scan that capture outer values."),
    (gallery.resnet18, "ResNet-18", "Healthy, with real weights. Downloads them from Hugging Face."),
)
_SUFFIXES = (".onnx", ".json", ".mlir", ".nnvm", ".txt", ".pb")


class Opener(Panel):
    needs_model = False

    def __init__(self, state: State, shapes: Mapping[str, Sequence[int]] | None = None) -> None:
        self._folder = Path.cwd()
        self._shapes = shapes
        super().__init__(state)

    def render(self) -> h.Node:
        tiles = [
            self.button([h.b[title], h.span(".nbm-hint")[about]], self._open, build, look="tile")
            for build, title, about in _GALLERY
        ]
        return h.div(".nbm-body")[
            h.h4["Try a model from the gallery"],
            h.div(".nbm-tiles")[tiles],
            h.h4["Or open a file: ONNX, MXNet, TensorFlow.js, NNVM or onnx-mlir"],
            self.form(self._choose)[
                h.input(
                    ".nbm-grow", name="path", value=str(self._folder), data_key=str(self._folder), aria_label="Path"
                ),
                h.button(".nbm-button")["Open"],
            ],
            self._files(),
        ]

    def _files(self) -> h.Node:
        try:
            paths = sorted(path for path in self._folder.iterdir() if not path.name.startswith("."))
            folders = [path for path in paths if path.is_dir()]
        except OSError as error:
            return hint(f"This folder cannot be listed: {error.strerror}. Type another path.")
        files = [path for path in paths if path.suffix.lower() in _SUFFIXES and path.is_file()]
        return [
            h.div(".nbm-files")[
                self.link("↑ Up one folder", self._choose, str(self._folder.parent)),
                listed(files, lambda path: self.link(h.b[path.name], self._choose, str(path))),
                listed(folders, lambda path: self.link(f"{path.name}/", self._choose, str(path))),
            ],
            not files and hint("There is no model file in this folder. Open another, or type a path."),
        ]

    def _choose(self, path: str) -> None:
        chosen = (self._folder / Path(path.strip()).expanduser()).absolute()
        if chosen.is_dir():
            self._folder = chosen
        elif chosen.exists():
            self._open(lambda: load(chosen, shapes=self._shapes))
        else:
            raise NbmodelError(f"`{chosen}` does not exist. Check the path.")

    def _open(self, build: Callable[[], Model]) -> None:
        state = self.state

        def proceed() -> None:
            state.perform("Opening the model…", build, state.open)

        if state.model is not None and state.model.steps:
            state.question = Question("Opening another model ends the history of this one.", "Open it", proceed)
        else:
            proceed()
