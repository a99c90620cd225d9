"""Open a weights file that belongs to a model."""

from __future__ import annotations

import os
from pathlib import Path

from nbmodel.graph import WeightsError
from nbmodel.graph.weights import Source, beside


def open_beside(model: Path, name: str) -> Source | None:
    """The file called `name` in the model's folder, or `None` if there is none. One outside it is refused."""
    try:
        file = beside(model, name)
        return Source.of_file(file) if os.path.isfile(file) else None
    except (OSError, ValueError) as error:
        raise WeightsError(f"`{name}` cannot be read ({error}). Check its name and its permissions.") from error
