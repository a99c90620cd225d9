"""Sliders for a pool's attributes, with its windows drawn over a photo."""

from __future__ import annotations

from dataclasses import asdict, replace

import htpy as h
import ipywidgets

from nbmodel.figures.windows import Pool
from nbmodel.graph.prose import count

_RANGES = {"size": (6, 28), "kernel": (1, 7), "stride": (1, 5), "pad": (0, 4), "dilation": (1, 3)}


class WindowExplorer(ipywidgets.HBox):
    """Takes the fields of `Pool` to start from. `pool` is what the sliders say now."""

    def __init__(self, **start: int) -> None:
        values = asdict(Pool(**start))  # type: ignore[arg-type]
        self.controls: dict[str, ipywidgets.ValueWidget] = {
            name: ipywidgets.IntSlider(values[name], *limits, description=name) for name, limits in _RANGES.items()
        }
        self.controls["ceil"] = ipywidgets.ToggleButtons(
            options=[("round down", False), ("round up", True)],
            value=bool(values["ceil"]),
            style={"button_width": "138px"},
        )
        self._words = ipywidgets.HTML()
        self._picture = ipywidgets.Image(
            format="png", layout={"object_fit": "contain", "align_self": "flex-start", "min_width": "0"}
        )
        controls = ipywidgets.VBox([*self.controls.values(), self._words], layout={"flex": "0 0 320px"})
        super().__init__([controls, self._picture])
        for control in self.controls.values():
            control.observe(self._draw, "value")
        self._draw()

    @property
    def pool(self) -> Pool:
        return Pool(**{name: control.value for name, control in self.controls.items()})

    def _draw(self, _: object = None) -> None:
        pool = self.pool
        self._picture.value = pool._repr_png_()
        self._words.value = str(h.div(style="line-height: 1.6; margin: 8px 12px 0 0")[_explained(pool)])


def _explained(pool: Pool) -> h.Node:
    if pool.fault:
        return pool.fault
    other = replace(pool, ceil=not pool.ceil)
    agree = "also " if len(other.taps) == len(pool.taps) else ""
    sentences = [
        pool.left_out and f"That leaves out {count(pool.left_out, 'row')} and {count(pool.left_out, 'column')} (red).",
        pool.overhang and f"The last window hangs over the edge by {count(pool.overhang, 'cell')} (amber).",
        pool.arithmetic.count("+ 1 - 1") and "A last window that would start past the picture is dropped.",
        f"Rounding {'up' if other.ceil else 'down'} {agree}gives {len(other.taps)}.",
    ]
    return [h.b[pool.arithmetic], h.br, " ".join(sentence for sentence in sentences if sentence)]
