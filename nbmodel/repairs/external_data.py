"""Find the weights in a file of another name."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from nbmodel.checks.weights import stored_values
from nbmodel.graph import Draft, Graph, Problem, WeightsError
from nbmodel.graph.weights import Source, Weights, beside, is_external, location
from nbmodel.repairs.registry import Edit, repair

_OTHER_FILES = {".onnx", ".npz", ".json", ".txt", ".md", ".py", ".ipynb", ".png", ".jpg", ".zip", ".pt", ".safetensors"}
_ALIGNMENT = 64 << 10


@repair("find-weights", answers={"external-data-missing"})
def find_weights(graph: Graph, problem: Problem) -> Iterator[Edit]:
    if graph.path is None:
        return
    files = dict(_spare_files(graph, graph.path))
    matches = {}
    for name in problem.details["files"]:
        needed = _length(graph, name)
        exact = [file for file, size in files.items() if size == needed]
        matches[name] = exact, exact or [file for file, size in files.items() if 0 < size - needed < _ALIGNMENT]
    if len(matches) == 1:
        ((name, (exact, candidates)),) = matches.items()
        for file in candidates:
            cause = f"`{file.name}` lies beside the model, and has just the size that the tensors need."
            change = partial(_use, files={name: file})
            yield Edit(f"Read the weights from `{file.name}`", [change], (), cause, decided=bool(exact), exclusive=True)
    elif len({exact[0] for exact, _ in matches.values() if len(exact) == 1}) == len(matches):
        change = partial(_use, files={name: exact[0] for name, (exact, _) in matches.items()})
        yield Edit("Read the weights from the files of matching sizes", [change])


def _spare_files(graph: Graph, model: Path) -> Iterator[tuple[Path, int]]:
    """The files in the model's folder that may hold weights and that it does not use, with their sizes."""
    for name in sorted(os.listdir(model.parent)):
        # A file named after another model that is there holds that model's weights.
        owner = name.partition(".onnx")[0] + ".onnx"
        is_taken = name in graph.weights.sources or (owner != model.name and (model.parent / owner).is_file())
        try:
            if (
                not is_taken
                and Path(name).suffix.lower() not in _OTHER_FILES
                and (file := beside(model, name)).is_file()
            ):
                yield file, file.stat().st_size
        except WeightsError:
            continue


def _length(graph: Graph, name: str) -> int:
    """Where the last tensor in the file called `name` ends."""
    endless = Weights({name: Source(2**63)})
    tensors = [tensor for _, tensor in stored_values(graph) if is_external(tensor) and location(tensor) == name]
    return max(span.offset + span.length for span in map(endless.span, tensors))


def _use(draft: Draft, files: dict[str, Path]) -> None:
    draft.sources.update({name: Source.of_file(file) for name, file in files.items()})
