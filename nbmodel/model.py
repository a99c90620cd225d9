"""`Model`, the facade that users hold, and the history of one."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbmodel import diagnosis, formats
from nbmodel.checks.targets import parse_target
from nbmodel.diagnosis import Finding, Repair, steps
from nbmodel.diagnosis.recipe import Recipe
from nbmodel.diagnosis.steps import Offer, Step, Taken
from nbmodel.formats.onnx.write import write_onnx
from nbmodel.graph import STAND_INS, Graph, NbmodelError
from nbmodel.graph.scopes import Scopes, scopes_of, with_current_metadata
from nbmodel.graph.sizes import Sizes, checked_sizes, sized
from nbmodel.graph.snapshot import unknown
from nbmodel.shapes import Shapes, infer

if TYPE_CHECKING:
    import networkx as nx
    import numpy as np
    from onnx import ModelProto

    from nbmodel.diagnosis.diff import Diff
    from nbmodel.diagnosis.locate import Location
    from nbmodel.runtime.report import Report
    from nbmodel.shapes.costs import Costs
    from nbmodel.shapes.explain import Explanation
    from nbmodel.shapes.sizes import WorkingSizes

FilePath = str | os.PathLike[str]


def load(model: formats.Readable | Model, shapes: Sizes | None = None) -> Model:
    """Open a model, however broken, from a file, a folder, bytes or a ModelProto.

    `shapes` gives the input sizes to look at, by name. They are not written into the model.
    """
    if isinstance(model, Model):
        return model if shapes is None else model.with_shapes(shapes)
    sizes = checked_sizes(shapes or {})
    return Model(sized(formats.read(model, sizes), sizes))


def _with_own_shapes(model: Model, other: Model, shapes: Sizes) -> Model:
    """`model` at the given sizes, less those that are meant for inputs which only `other` has."""
    try:
        return model.with_shapes({**model.sizes, **shapes})
    except NbmodelError:
        mine, theirs = ({value.name for value in each.snapshot.inputs} for each in (model, other))
        return model.with_shapes({**model.sizes, **{name: shapes[name] for name in shapes.keys() - (theirs - mine)}})


def compare(a: formats.Readable | Model, b: formats.Readable | Model, inputs: Any = None, **options: Any) -> Report:
    """Run two models on the same inputs and report how they differ. docs/comparing.md lists the options."""
    from nbmodel import runtime

    a, b, sizes = load(a), load(b), checked_sizes(options.pop("shapes", None) or {})
    first, second = _with_own_shapes(a, b, sizes), _with_own_shapes(b, a, sizes)
    return runtime.compare(first.snapshot, second.snapshot, inputs, **options)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An immutable model. Each repair or edit returns a new one, which shares the weights."""

    snapshot: Graph
    previous: Model | None = None
    """The model that the last step was taken on."""
    steps: tuple[Step, ...] = ()

    # Looking

    @property
    def name(self) -> str:
        return self.snapshot.name

    @property
    def sizes(self) -> Sizes:
        """The input sizes that the model is looked at with."""
        return self.snapshot.sizes

    @property
    def original(self) -> Model:
        model = self
        while model.previous:
            model = model.previous
        return model

    @property
    def stand_ins(self) -> str | None:
        """A sentence that says so, if the weights are made up."""
        return self.snapshot.metadata.get(STAND_INS)

    @property
    def graph(self) -> nx.DiGraph:
        """A frozen networkx graph of the nodes of all scopes, with captured values as edges."""
        from nbmodel.graph.network import network

        return network(self.snapshot)

    @property
    def shapes(self) -> Shapes:
        """The type and shape of each value, by name."""
        return infer(self.snapshot)

    @property
    def scopes(self) -> Scopes:
        return scopes_of(self.snapshot)

    def with_shapes(self, shapes: Sizes | None) -> Model:
        """The same model, looked at with other input sizes."""
        sizes = checked_sizes(shapes or {})
        return (
            self if sizes == self.sizes else replace(self, snapshot=sized(formats.resized(self.snapshot, sizes), sizes))
        )

    def with_target(self, target: str | None) -> Model:
        """The same model, judged for an onnxruntime version ("1.16") or an opset ("opset 13")."""
        if target:
            parse_target(target)
        return replace(self, snapshot=replace(self.snapshot, target=str(target) if target else None))

    def explain(self, value: str, axis: int | None = None) -> Explanation:
        """How a value's shape, or one dimension of it, came about."""
        return self.shapes.explain(self._key(value), axis)

    def working_sizes(self) -> WorkingSizes:
        """Which input sizes the model accepts."""
        from nbmodel.shapes.sizes import working_sizes

        return working_sizes(self.snapshot)

    def summary(self) -> Costs:
        """Parameters, multiply-adds and activation memory, by node and in total."""
        from nbmodel.shapes.costs import costs

        return costs(self.snapshot)

    def weight(self, name: str) -> np.ndarray:
        """The values of an initializer or a Constant, read now."""
        tensor = self.snapshot.tensor(self._key(name))
        if tensor is None:
            raise NbmodelError(f"`{name}` is computed, not stored. `run(values=[...])` gives computed values.")
        return self.snapshot.weights.array(tensor)

    def diff(self, other: formats.Readable | Model) -> Diff:
        """What `other` adds, removes and changes."""
        from nbmodel.diagnosis.diff import diff

        return diff(self.snapshot, load(other).snapshot)

    def run(self, inputs: Any = None, values: Sequence[str] | None = None) -> dict[str, np.ndarray]:
        """The outputs, or any `values`, from onnxruntime in a worker process."""
        from nbmodel import runtime

        return runtime.run(self.snapshot, inputs, values)

    def _key(self, value: str) -> str:
        if value not in self.snapshot.index.values:
            raise unknown("value", value, self.snapshot.index.values)
        return value

    # Diagnosing

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Each fault with its cause and its repairs, the worst first. Static: it starts no process."""
        return diagnosis.findings(self.snapshot)

    def check(self, run: bool = False, inputs: Any = None) -> tuple[Finding, ...]:
        """The findings, and whatever else onnx.checker or onnxruntime refuses; with `run`, also what fails in a run."""
        from nbmodel.diagnosis.judges import judged

        return judged(self.snapshot, run or inputs is not None, inputs)

    def locate(self, error: str) -> Location:
        """The node that an error from onnxruntime, onnx.checker or TensorRT speaks of, and the finding behind it."""
        from nbmodel.diagnosis.locate import locate

        return locate(self.snapshot, error)

    def minimal(self, finding: Finding) -> Model:
        """A small part of the model that still shows `finding`, for a bug report."""
        from nbmodel.diagnosis.minimal import minimal

        return Model(minimal(self.snapshot, finding))

    # Changing

    @property
    def offers(self) -> tuple[Offer, ...]:
        """The transforms that would change this model. They need no fault."""
        return steps.offers(self.snapshot)

    def repair(self) -> Model:
        """Apply every recommended repair, until nothing more helps."""
        return self._after(steps.repair_all(self.snapshot))

    def apply(self, repair: Repair | str, /, **options: Any) -> Model:
        """Apply one of a finding's repairs, or a repair or transform by name.

        A repair's options are `variant`, and `at` for the node of its finding.
        """
        return self._after(steps.apply(self.snapshot, repair, options))

    def _after(self, taken: Iterable[Taken]) -> Model:
        model = self
        for step, snapshot in taken:
            model = Model(with_current_metadata(snapshot), model, (*model.steps, step))
        return model

    def set_attribute(self, node: str, name: str, value: Any) -> Model:
        """Set an attribute; `None` removes it."""
        return self.apply("set-attribute", node=node, name=name, value=value)

    def rename(self, node: str, name: str) -> Model:
        return self.apply("rename", node=node, name=name)

    def bypass(self, node: str) -> Model:
        """Remove a node, and let its readers read its input."""
        return self.apply("bypass", node=node)

    def delete(self, node: str) -> Model:
        return self.apply("delete", node=node)

    def reconnect(self, node: str, position: int, value: str) -> Model:
        """Let one input of a node read another value."""
        return self.apply("reconnect", node=node, position=position, value=value)

    def insert(self, node: str, position: int, op: str, **attributes: Any) -> Model:
        """Put a Cast, Transpose or Pad before one input of a node."""
        return self.apply("insert", node=node, position=position, op=op, **attributes)

    def mark_output(self, value: str) -> Model:
        return self.apply("mark-output", value=value)

    def extract(self, inputs: Sequence[str], outputs: Sequence[str]) -> Model:
        """The part of the model between these values."""
        return self.apply("extract", inputs=inputs, outputs=outputs)

    # Taking it along

    def recipe(self) -> Recipe:
        """The steps so far, to `replay` on the next export."""
        return Recipe(self.steps, self.snapshot.sizes, self.snapshot.target)

    def script(self) -> str:
        """The steps so far, as a Python program."""
        return self.recipe().to_script(self.snapshot.path)

    def replay(self, recipe: Recipe | FilePath) -> Replay:
        """Take each step of a recipe that still applies."""
        recipe = recipe if isinstance(recipe, Recipe) else Recipe.load(recipe)
        model, skipped = self.with_target(self.snapshot.target or recipe.target), []
        inputs = {value.name for value in self.snapshot.inputs}
        model = model.with_shapes(
            {name: dims for name, dims in recipe.shapes.items() if name in inputs} | {**self.sizes}
        )
        for step in recipe.steps:
            try:
                before, model = model, model.apply(step.name, **step.options)
                if model is before:
                    skipped.append((step, "It has nothing to do in this model."))
            except NbmodelError as error:
                skipped.append((step, str(error)))
        return Replay(model, tuple(skipped))

    def to_proto(self) -> ModelProto:
        """A ModelProto of its own, with all the weights in it."""
        return self.snapshot.to_proto(inline_up_to=float("inf"))

    def save(self, path: FilePath) -> None:
        """Write the model as ONNX. The file is replaced whole or not at all, and may be the one that is open."""
        write_onnx(self.snapshot, Path(path).expanduser())

    def export(self, path: FilePath, **options: Any) -> None:
        """Write the graph as a self-contained page (.html) or a picture (.svg, .png). docs/graph.md has the options."""
        from nbmodel.figures.export import export

        export(self, path, **options)

    def __repr__(self) -> str:
        taken = f", after {', '.join(step.name for step in self.steps)}" if self.steps else ""
        weights = ", stand-in weights" if self.stand_ins else ""
        return f"<Model {self.name}: {len(self.snapshot.index.nodes):,} nodes{taken}{weights}>"

    def _ipython_display_(self) -> None:
        from nbmodel.widgets.graph import GraphView

        GraphView(self).display_in()


@dataclass(frozen=True)
class Replay:
    model: Model
    skipped: tuple[tuple[Step, str], ...]
    """Each step that no longer applies, with the reason."""


@dataclass(frozen=True)
class History:
    """The models that Undo and Redo move between. Each move returns a new history."""

    models: tuple[Model, ...]
    position: int

    @classmethod
    def of(cls, model: Model) -> History:
        """A history that ends at `model`, with the steps that led to it."""
        models = [model]
        while previous := models[-1].previous:
            models.append(previous)
        return cls(tuple(reversed(models)), len(models) - 1)

    @property
    def current(self) -> Model:
        return self.models[self.position]

    @property
    def can_undo(self) -> bool:
        return self.position > 0

    @property
    def can_redo(self) -> bool:
        return self.position < len(self.models) - 1

    def push(self, model: Model) -> History:
        """Go on to `model`, dropping whatever was undone."""
        return self if model is self.current else History((*self.models[: self.position + 1], model), self.position + 1)

    def go(self, position: int) -> History:
        return History(self.models, max(0, min(position, len(self.models) - 1)))

    def undo(self) -> History:
        return self.go(self.position - 1)

    def redo(self) -> History:
        return self.go(self.position + 1)

    def with_current(self, model: Model) -> History:
        """Put `model` in the place of the current one, as when only the input sizes change."""
        return History((*self.models[: self.position], model, *self.models[self.position + 1 :]), self.position)
