"""What can be done to a model that needs no fault, and the runtime to judge it for."""

from __future__ import annotations

import inspect
from functools import partial

import htpy as h

from nbmodel.diagnosis.steps import Offer
from nbmodel.figures.markup import effect_tag, hint, prose, table, typed_value
from nbmodel.repairs.registry import all_transforms
from nbmodel.widgets.panel import Panel
from nbmodel.widgets.toolbar import declared_sizes

_SET_SIZES = "set-input-sizes"


class ToolsPanel(Panel):
    def render(self) -> h.Node:
        model = self.state.model
        target = model.snapshot.target or ""
        return h.div(".nbm-body")[
            h.h4["Where it will run"],
            self.form(self._set_target, key=target)[
                h.input(
                    ".nbm-grow",
                    name="target",
                    value=target,
                    placeholder="The installed onnxruntime",
                    aria_label="Target",
                ),
                h.button(".nbm-button")["Set target"],
            ],
            hint("Name an onnxruntime version, such as `1.16`, or `opset 13`. Findings then judge for it."),
            self._declaration(),
            h.h4["Offers"],
            self.later("Looking for what applies…", None, lambda: model.offers, self._offers),
        ]

    def _declaration(self) -> h.Node:
        model = self.state.model
        texts = {
            value.name: ",".join(map(str, model.sizes.get(value.name, ()))) or declared_sizes(value)
            for value in model.snapshot.inputs
        }
        fields = [
            (name, h.input(name=str(position), value=text, aria_label=f"Declared size of {name}"))
            for position, (name, text) in enumerate(texts.items())
            if text
        ]
        return bool(fields) and [
            h.h4["Set or free the input sizes"],
            self.form(self._declare, list(texts), row=False, key=texts)[
                table(fields),
                h.div(".nbm-row")[h.button(".nbm-button")["Declare"], hint("A number fixes a size; a name frees it.")],
            ],
        ]

    def _offers(self, offers: tuple[Offer, ...]) -> h.Node:
        by_name = sorted((offer for offer in offers if offer.name != _SET_SIZES), key=lambda offer: offer.name)
        if not by_name:
            return hint("Nothing applies to this model as it is. Clean-ups need one without errors.")
        return [hint("After each one, the executor compares the model before and after."), map(self._offer, by_name)]

    def _offer(self, offer: Offer) -> h.Element:
        _, *parameters = inspect.signature(all_transforms()[offer.name].make).parameters.values()
        fields = [(option.name, _field(option)) for option in parameters if option.kind != option.VAR_KEYWORD]
        return h.div(".nbm-choice", data_key=offer.name)[
            self.form(self._apply, offer.name, row=False)[
                h.div[prose(offer.summary)],
                bool(fields) and table(fields),
                h.div(".nbm-row")[
                    h.button(".nbm-button")["Apply"],
                    h.span(".nbm-grow.nbm-hint")[offer.name],
                    effect_tag(offer.effect),
                ],
            ]
        ]

    def _apply(self, name: str, /, **fields: str) -> None:
        self._take(name, {option: typed_value(text.strip()) for option, text in fields.items() if text.strip()})

    def _declare(self, names: list[str], **fields: str) -> None:
        shapes = {names[int(at)]: [_size(part.strip()) for part in text.split(",")] for at, text in fields.items()}
        self._take(_SET_SIZES, {"shapes": shapes})

    def _take(self, name: str, options: dict[str, object]) -> None:
        self.state.perform(f"Applying `{name}`…", partial(self.state.model.apply, name, **options), self.state.push)

    def _set_target(self, target: str) -> None:
        self.state.replace(self.state.model.with_target(target.strip()))


def _size(text: str) -> object:
    return None if text in ("", "?") else typed_value(text)


def _field(option: inspect.Parameter) -> h.VoidElement:
    required = option.default is option.empty
    default = "" if required else "optional" if option.default is None else str(option.default)
    return h.input(name=option.name, required=required, placeholder=default, aria_label=option.name)
