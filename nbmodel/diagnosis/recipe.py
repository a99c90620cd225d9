"""The steps taken on a model, as JSON to replay on the next export or as a Python script."""

from __future__ import annotations

import json
import keyword
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nbmodel.diagnosis.steps import Step
from nbmodel.formats.files import write_text
from nbmodel.graph import NbmodelError
from nbmodel.graph.sizes import checked_sizes
from nbmodel.repairs.registry import Effect

VERSION = 1


@dataclass(frozen=True)
class Recipe:
    steps: tuple[Step, ...]
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """The input sizes at which the steps were taken."""
    target: str | None = None

    def to_json(self) -> str:
        steps = [vars(step) for step in self.steps]
        return json.dumps({"version": VERSION, "shapes": self.shapes, "target": self.target, "steps": steps}, indent=2)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_text(path, self.to_json() + "\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Recipe:
        try:
            data = json.loads(Path(path).expanduser().read_bytes())
            if not isinstance(version := data["version"], int):
                raise ValueError(f"its version, {version!r}, is not a whole number")
            if version != VERSION:
                raise NbmodelError(f"{path} has version {version}, and this nbmodel reads {VERSION}. Upgrade nbmodel.")
            steps = tuple(_step(number, step) for number, step in enumerate(data["steps"], 1))
            return cls(steps, checked_sizes(data.get("shapes") or {}), data.get("target"))
        except OSError as error:
            raise NbmodelError(f"{path} cannot be opened: {error.strerror}. Check the path.") from None
        except KeyError as error:
            raise NbmodelError(f"{path} is not a recipe: it has no {error}. `Model.recipe()` writes one.") from None
        except (ValueError, TypeError, RecursionError) as error:
            raise NbmodelError(f"{path} is not a recipe: {error}. `Model.recipe()` writes one.") from None

    def to_script(self, source: Path | None) -> str:
        """Python that opens `source`, takes the steps and saves the result."""
        path = source or Path("model.onnx")
        opening = f"nbmodel.load({str(path)!r}" + (f", shapes={dict(self.shapes)!r})" if self.shapes else ")")
        lines = ["import nbmodel", ""]
        if source is None:
            lines.append("# The model came from memory: save the original, and name its file here.")
        lines.append(f"model = {opening}" + (f".with_target({self.target!r})" if self.target else ""))
        for step in self.steps:
            options = [_argument(name, value) for name, value in step.options.items()]
            lines.append(f"model = model.apply({', '.join([repr(step.name), *options])})")
        return "\n".join([*lines, f"model.save({f'{path.stem}.repaired.onnx'!r})", ""])


def _step(number: int, entry: object) -> Step:
    if not isinstance(entry, dict) or not isinstance(name := entry.get("name"), str):
        raise ValueError(f"step {number} has no name")
    if strangers := entry.keys() - {"name", "title", "effect", "options"}:
        raise ValueError(f"step {number}, `{name}`, has the unknown key `{min(strangers)}`; options go under `options`")
    effect = Effect(entry.get("effect", Effect.CHANGES))
    return Step(name, str(entry.get("title") or name), effect, dict(entry.get("options") or {}))


def _argument(name: str, value: Any) -> str:
    is_word = name.isidentifier() and not keyword.iskeyword(name)
    return f"{name}={_literal(value)}" if is_word else f"**{{{name!r}: {_literal(value)}}}"


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)
