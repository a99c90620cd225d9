"""Class names, and the class that a folder of photos is named for."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from nbmodel.graph import Graph, NbmodelError

METADATA_KEY = "labels"
Labels = Sequence[str] | str | os.PathLike[str] | None


def class_names(labels: Labels, graphs: Iterable[Graph]) -> tuple[str, ...]:
    """From a list, a text file of one name a line, a JSON list or Hugging Face config, or the models' metadata."""
    if labels is None:
        for graph in graphs:
            try:
                return _from_json(json.loads(graph.metadata[METADATA_KEY]))
            except (KeyError, ValueError, TypeError):
                continue
        return ()
    if not isinstance(labels, str | os.PathLike):
        return tuple(map(str, labels))
    try:
        text = Path(labels).read_text(encoding="utf-8-sig")
        return _from_json(json.loads(text)) if Path(labels).suffix.lower() == ".json" else tuple(text.splitlines())
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise NbmodelError(f"{labels} holds no class names ({error}). Give a list, or one name a line.") from None


def _from_json(data: object) -> tuple[str, ...]:
    if isinstance(data, Mapping):
        names = data.get("id2label", data)
        data = [names[str(index)] for index in range(len(names))]
    if not isinstance(data, list):
        raise TypeError("it is no list")
    return tuple(map(str, data))


def folder_classes(folders: Iterable[str], labels: Sequence[str], count: int) -> dict[str, int]:
    """A folder is named by a class's name or number. Without names, `count` folders are the classes in sorted order."""
    names = sorted(set(folders) - {""})
    known = {str(index): index for index in range(count)}
    known |= {_plain(word): index for index, label in enumerate(labels) for word in label.split(",")}
    known |= {_plain(label): index for index, label in enumerate(labels)}
    found = {name: known[_plain(name)] for name in names if _plain(name) in known}
    if not labels and len(found) < len(names) == count:
        return {name: index for index, name in enumerate(names)}
    return found


def _plain(name: str) -> str:
    return str(int(name)) if name.isdecimal() else " ".join(name.replace("_", " ").replace("-", " ").lower().split())
