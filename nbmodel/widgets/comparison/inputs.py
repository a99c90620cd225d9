"""What the models are fed: which photos or arrays, and through which preprocessing."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from pathlib import Path

import htpy as h
import ipywidgets

from nbmodel.figures.comparison import summary
from nbmodel.figures.comparison.wording import SIDES
from nbmodel.figures.markup import choice, hint
from nbmodel.graph import NbmodelError
from nbmodel.runtime.preprocess import PRESETS, Preprocess, resolve
from nbmodel.widgets.comparison.executor import Executor, Part
from nbmodel.widgets.comparison.upload import Upload

_OWN = "own"


class _Source(Part):
    def render(self) -> h.Node:
        inputs = self.state.inputs
        path = str(inputs) if isinstance(inputs, str | os.PathLike) else ""
        about = "An image, a folder of images or an .npz file that the kernel can see"
        return h.div(".nbm-body.nbm-source")[
            h.h4["Photos or arrays"],
            self.form(self._use, key=path)[
                h.input(".nbm-grow", name="path", value=path, required=True, placeholder=about, aria_label=about),
                h.button(".nbm-button")["Use"],
                self.button("Back to the samples", self._use_samples, disabled=inputs is None),
            ],
        ]

    def _use(self, path: str) -> None:
        found = Path(path.strip()).expanduser().absolute()
        if not found.exists():
            raise NbmodelError(f"`{found}` does not exist. Check the path.")
        if found == self.state.inputs:
            self.executor.run()
        self.state.inputs = found

    def _use_samples(self) -> None:
        self.state.inputs = None


class _Feeding(Part):
    def render(self) -> h.Node:
        report = self.executor.report
        used = report.preprocess if report else (None, None)
        can_change = self.executor.pair is not None and (report is None or any(used))
        numbers = next((steps for steps in reversed(used) if isinstance(steps, Preprocess)), None)
        return h.div(".nbm-body")[
            h.div[can_change and [h.h4["Preprocessing"], self._presets(), self._numbers(numbers) if numbers else None]],
            h.h4["What was fed"],
            summary.what_was_fed(report) if report else hint("Nothing has run yet."),
        ]

    def _presets(self) -> h.Node:
        values = [each if each in list(PRESETS) else _OWN if each else "" for each in self.executor.preprocess]
        options = [("", "automatic"), *((name, name) for name in PRESETS), *([(_OWN, "your own")] * (_OWN in values))]
        pickers = [
            h.label[side, choice(side.lower(), options, value, label=f"Preprocessing {side.lower()}")]
            for side, value in zip(SIDES, values, strict=True)
        ]
        config = h.input(".nbm-grow", name="path", required=True, placeholder="preprocessor_config.json")
        return h.div(".nbm-row")[
            self.form(self._use_presets, live=True, key=values)[pickers[self.executor.alone :]],
            h.span(".nbm-hint")["or"],
            h.div(".nbm-grow")[self.form(self._use_config)[config, h.button(".nbm-button")["Read"]]],
        ]

    def _use_presets(self, after: str, before: str | None = None) -> None:
        names = (after if before is None else before, after)
        pairs = zip(names, self.executor.preprocess, strict=True)
        self.executor.change(preprocess=tuple(own if name == _OWN else name or None for name, own in pairs))

    def _use_config(self, path: str) -> None:
        self.executor.change(preprocess=resolve(Path(path.strip()).expanduser()))

    def _numbers(self, steps: Preprocess) -> h.Element:
        shown = {
            "top": ("Scale to 0..", (255 * steps.scale,), 4),
            "mean": ("minus", steps.mean, 18),
            "std": ("over", steps.std, 18),
            "crop": ("centre %", (100 * steps.crop,) if steps.crop else (), 4),
        }
        fields = [
            h.label[title, h.input(name=name, value=", ".join(f"{n:g}" for n in numbers), size=width)]
            for name, (title, numbers, width) in shown.items()
        ]
        bgr = h.label[h.input(type="checkbox", name="bgr", checked=steps.bgr), "BGR"]
        return self.form(self._use_numbers, steps, key=str(steps))[fields, bgr, h.button(".nbm-button")["Set both"]]

    def _use_numbers(self, steps: Preprocess, top: str, mean: str, std: str, crop: str, bgr: str = "") -> None:
        share = _numbers_in(crop)[0] / 100 if crop.strip() else None
        deviations = _numbers_in(std)
        if not all(deviations) or not (share is None or 0 < share <= 1):
            raise NbmodelError("A deviation cannot be 0, and the centre is over 0 and at most 100%, or left empty.")
        steps = replace(steps, scale=_numbers_in(top)[0] / 255, mean=_numbers_in(mean), std=deviations, crop=share)
        self.executor.change(preprocess=replace(steps, name="custom", bgr=bool(bgr), layout=None))


def _numbers_in(text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        numbers = ()
    if len(numbers) not in (1, 3, 4) or not all(map(math.isfinite, numbers)):
        raise NbmodelError(f"`{text}` cannot be used. Give one number, or one for each channel with commas between.")
    return numbers


class InputsPage(ipywidgets.VBox):
    def __init__(self, executor: Executor) -> None:
        choosers = [_Source(executor), Upload(executor.state)] if executor.pair else []
        super().__init__([*choosers, _Feeding(executor)])
