"""The steps so far: go to any, see what differs between two, and take them along as a script or a recipe."""

from __future__ import annotations

from functools import partial

import htpy as h

from nbmodel.figures.markup import choice, effect_tag, hint, listed, prose, tag
from nbmodel.formats.files import write_text
from nbmodel.model import Model, Replay, load
from nbmodel.repairs.registry import Effect
from nbmodel.widgets.changes import change_list
from nbmodel.widgets.panel import Panel


class HistoryPanel(Panel):
    follows = ("history", "diff")
    _replay: Replay | None = None

    def render(self) -> h.Node:
        history = self.state.history
        return h.div(".nbm-body")[
            h.h4["Steps"],
            [self._step(position, model) for position, model in enumerate(history.models)],
            len(history.models) == 1 and hint("Each repair and edit becomes a step here."),
            self._skipped(),
            h.h4["What differs"],
            self._diff_forms(),
            self.state.diff and change_list(self),
            h.h4["Take the steps along"],
            self._exports(),
        ]

    def _step(self, position: int, model: Model) -> h.Element:
        current = self.state.history.position
        # One click, such as "Apply all recommended repairs", can take several steps.
        steps = model.steps[len(self.state.history.models[position - 1].steps) :] if position else ()
        title = prose("; ".join(step.title for step in steps) or _title(model))
        return h.div(".nbm-row")[
            h.span(".nbm-hint")[f"{position}."],
            h.span(".nbm-grow")[h.b[title] if position == current else self.link(title, self._go, position)],
            position > current and tag("undone"),
            bool(steps) and effect_tag(max((step.effect for step in steps), key=list(Effect).index)),
        ]

    def _diff_forms(self) -> h.Node:
        history = self.state.history
        named = {model: f"{position}. {_title(model)}" for position, model in enumerate(history.models)}
        named |= {model: f"Undone: {_title(model)}" for model in self.state.undone if model not in named}
        options = [(position, title.replace("`", "")) for position, title in enumerate(named.values())]
        after = max(history.position, 1)
        return [
            len(named) > 1
            and self.form(self._diff_steps, list(named), key=(after, len(named)))[
                choice("before", options, after - 1, label="Before"),
                choice("after", options, after, label="After"),
                h.button(".nbm-button")["Show changes"],
            ],
            self.path_form("Diff with it", "Another model's file", self._diff_file),
        ]

    def _exports(self) -> h.Node:
        model = self.state.model
        replay = self.path_form("Replay", "A recipe's file", self._replay_recipe)
        if not model.steps:
            return [hint("After a step, a script and a recipe are offered here. A saved recipe replays now."), replay]
        script = model.script()
        return [
            h.pre[script],
            self.save_form("Save script", ".repair.py", partial(write_text, text=script)),
            self.save_form("Save recipe", ".recipe.json", model.recipe().save),
            replay,
        ]

    def _skipped(self) -> h.Node:
        if not self._replay or not self._replay.skipped or self._replay.model is not self.state.model:
            return None
        return h.div(".nbm-card.nbm-warning")[
            h.b["Steps of the recipe that no longer apply"],
            listed(self._replay.skipped, lambda skipped: h.p[prose(f"{skipped[0].title}: {skipped[1]}")]),
        ]

    def _go(self, position: int) -> None:
        self.state.history = self.state.history.go(position)

    def _diff_steps(self, models: list[Model], before: str, after: str) -> None:
        self.state.diff = models[int(before)], models[int(after)]

    def _diff_file(self, path: str) -> None:
        state, model = self.state, self.state.model
        state.perform(
            "Opening the other model…", lambda: load(path), lambda other: setattr(state, "diff", (model, other))
        )

    def _replay_recipe(self, path: str) -> None:
        def replayed(replay: Replay) -> None:
            self._replay = replay
            self.state.push(replay.model)

        self.state.perform("Replaying the recipe…", partial(self.state.model.replay, path), replayed)


def _title(model: Model) -> str:
    return model.steps[-1].title if model.steps else f"Open {model.name}"
