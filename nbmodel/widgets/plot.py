"""The one small widget that shows every plotly figure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import anywidget
import traitlets
from IPython import get_ipython

from nbmodel.figures import theme
from nbmodel.figures.assets import plotly_gzip, script

WEB = Path(__file__).parent / "web"


class Library(anywidget.AnyWidget):
    """Holds plotly.js for the browser, once a kernel. It is never shown."""

    _esm = script(WEB / "library.js")
    gzipped = traitlets.Bytes().tag(sync=True)
    _shared: ClassVar[Library | None] = None

    @classmethod
    def shared(cls) -> Library:
        if cls._shared is None or cls._shared.comm is None:
            cls._shared = cls(gzipped=plotly_gzip())
        return cls._shared

    @classmethod
    def send_ahead(cls) -> None:
        """In a kernel, send it now, so that the browser unpacks it while Python still imports onnx."""
        if hasattr(get_ipython(), "kernel"):
            cls.shared()


@dataclass(frozen=True)
class Click:
    """The point of a figure that was clicked."""

    trace: int
    index: Any = None
    x: Any = None
    y: Any = None
    customdata: Any = None


class Plot(anywidget.AnyWidget):
    """Shows `figure`, a plotly figure or its dict, as wide as there is room and in the notebook's theme."""

    _esm = script(WEB / "plot.js")
    _css = ".nbmodel-plot { width: 100%; min-width: 0; flex-shrink: 1; overflow: hidden; contain: inline-size; }"
    figure = traitlets.Any(None, allow_none=True)
    _json = traitlets.Unicode("null").tag(sync=True)
    _library = traitlets.Unicode().tag(sync=True)
    _templates = traitlets.Dict({"light": theme.template(), "dark": theme.template(theme.DARK)}).tag(sync=True)

    def __init__(self, figure: Any = None, **options: Any) -> None:
        super().__init__(figure=figure, _library=Library.shared().model_id, **options)

    def on_click(self, callback: Callable[[Click], object]) -> None:
        self.on_msg(lambda _widget, content, _buffers: callback(Click(**content)))

    @traitlets.observe("figure")
    def _send_figure(self, _change: object) -> None:
        if self.figure is None:
            self._json = "null"
            return
        from plotly.io import to_json

        self._json = to_json(self.figure, validate=False)
