"""A model's graph as a file or as a plotly figure, with no browser and no kernel."""

from __future__ import annotations

import base64
import gzip
import html
import json
import os
from dataclasses import replace
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

from nbmodel.figures import assets, theme
from nbmodel.figures.graph import render
from nbmodel.figures.graph.changes import Changes
from nbmodel.figures.graph.minor import minor_nodes
from nbmodel.figures.graph.overlays import overlay_named
from nbmodel.figures.graph.picture import Picture, marks_of
from nbmodel.figures.graph.view import View
from nbmodel.formats.files import replacing
from nbmodel.graph import NbmodelError

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from nbmodel.model import Model

SUFFIXES = (".html", ".svg", ".png")


def graph_figure(
    model: Model, *, color: str = "operator", since: Model | None = None, unfold: bool = False, dark: bool = False
) -> Figure:
    """The graph as a plain plotly figure. The options are those of `export`."""
    return render.to_figure(_picture(model, color, since, unfold)[1], theme.DARK if dark else theme.LIGHT)


def export(
    model: Model,
    path: str | os.PathLike[str],
    *,
    color: str = "operator",
    since: Model | None = None,
    unfold: bool = False,
    dark: bool = False,
) -> None:
    """Write the graph with its shapes and findings, as .html, .svg or .png.

    `color` names an overlay. With `since`, an earlier model, the colours show the differences instead. A large model
    is folded into blocks unless `unfold` is set. A page follows the reader's theme, whatever `dark` says.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise NbmodelError(f"{path} names no kind of picture. End it in {', '.join(SUFFIXES)}.")
    view, picture = _picture(model, color, since, unfold)
    palette = theme.DARK if dark else theme.LIGHT
    if suffix == ".png":
        content = render.to_png(picture, palette)
    else:
        content = (render.to_svg(picture, palette) if suffix == ".svg" else _page(view, picture)).encode()
    with replacing(path) as file:
        file.write(content)


def _picture(model: Model, color: str, since: Model | None, unfold: bool) -> tuple[View, Picture]:
    """The nodes that a finding or a difference concerns are never folded away."""
    changes = Changes.of(since.diff(model)) if since else None
    marks = {} if changes else marks_of(model.findings)
    view = View.of(changes.graph if changes else model.snapshot).exposing(changes.edits if changes else list(marks))
    view = view.unfolded() if unfold else view
    if changes:
        return view, changes.picture(view.scene)
    return view, Picture(view.scene, model.shapes, marks, overlay_named(color, model.snapshot))


def _page(view: View, picture: Picture) -> str:
    graph = view.outline.graph
    arithmetic = [id for id in minor_nodes(graph) if graph.index.nodes[id].op != "Constant"]
    levels = (view.folded().folded(), view.folded(), view, view.unfolded(), view.with_minor(arithmetic).unfolded())
    scenes = {len(level.scene.boxes): level.scene for level in levels} | {len(view.scene.boxes): view.scene}
    pictures = [
        replace(picture, scene=scene).to_dict() | {"name": graph.name, "opening": 1, "isFirst": scene is view.scene}
        for _, scene in sorted(scenes.items())
    ]
    text = json.dumps(pictures, default=lambda content: {"bytes": _base64(content)})
    return Template((assets.WEB / "page.html").read_text(encoding="utf-8")).substitute(
        title=html.escape(graph.name),
        style=(assets.WEB / "graph.css").read_text(encoding="utf-8"),
        script=assets.script(assets.WEB / "page.js"),
        pictures=_base64(gzip.compress(text.encode(), compresslevel=4, mtime=0)),
        plotly=_base64(assets.plotly_gzip()),
    )


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
