"""The picture that stays in a saved notebook, where widgets are gone."""

from __future__ import annotations

import base64
import threading
from collections.abc import Callable
from typing import Any

from IPython.display import DisplayHandle, display

from nbmodel.figures.graph.outline import SMALL_MODEL
from nbmodel.figures.graph.picture import Picture
from nbmodel.figures.graph.render import to_png
from nbmodel.widgets.state import State

WIDTH, HEIGHT = 721, 560
"""web/graph.css knows the picture by this width."""
FINDINGS_PATIENCE = 2.0
_METADATA = {"image/png": {"width": WIDTH}}


class Still:
    """An output of its own, since a picture in the widget's output is not shown once the notebook is trusted."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._handle: DisplayHandle | None = None
        self._diagnosed = threading.Event()

    def display(self, widget: Any, picture: Callable[[], Picture]) -> None:
        bundle = widget._repr_mimebundle_()
        display(bundle[0] if isinstance(bundle, tuple) else bundle, raw=True)
        # A notebook that runs without a browser keeps no later update, so a small model's findings are awaited.
        if picture().scene.outline.root.size <= SMALL_MODEL:
            self._diagnosed.wait(FINDINGS_PATIENCE)
        with self._state.lock:
            self._handle = display(_bundle(picture()), raw=True, metadata=_METADATA, display_id=True)

    def update(self, picture: Picture) -> None:
        if self._state.findings is None:
            return
        self._diagnosed.set()
        if handle := self._handle:
            self._state.background(
                "still", lambda _: _bundle(picture), lambda bundle: handle.update(bundle, raw=True, metadata=_METADATA)
            )


def _bundle(picture: Picture) -> dict[str, str]:
    """The part of the graph around where the view opens."""
    width, height = picture.scene.size
    x, y, across, _ = picture.scene.boxes[picture.start] if picture.start else (0, 0, 0, 0)
    left = (width - WIDTH) / 2 if width < WIDTH else min(max(x + (across - WIDTH) / 2, -8), width - WIDTH + 8)
    top = max(min(y - HEIGHT / 2, height + 8 - HEIGHT), -8)
    png = to_png(picture, window=(left, top, WIDTH, min(HEIGHT, height + 16)))
    name = picture.scene.outline.graph.name
    return {"image/png": base64.b64encode(png).decode(), "text/plain": f"The graph of {name}"}
