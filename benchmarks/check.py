"""Whole commands, imports included, beside the peers' commands."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import nbmodel
from benchmarks import models
from benchmarks.measure import Row, seconds

_BIN = Path(sys.executable).parent


def _command(program: str, *arguments: object) -> float:
    def call() -> None:
        done = subprocess.run([_BIN / program, *map(str, arguments)], cwd=folder, capture_output=True, text=True)
        assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr

    # Where its shape inference gives up, Polygraphy leaves a copy of the model in the folder that it runs in.
    with tempfile.TemporaryDirectory() as folder:
        call()
        return seconds(call, repeats=5)


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        small, broken = Path(folder, "small.onnx"), Path(folder, "broken.onnx")
        nbmodel.gallery.edge_detector(broken=False).save(small)
        nbmodel.gallery.edge_detector().save(broken)
        for name, path in {
            "edge detector": small,
            "edge detector, broken": broken,
            "MiniLM": models.path("minilm"),
        }.items():
            ours, theirs = _command("nbmodel", "check", path), _command("polygraphy", "check", "lint", path)
            yield Row("`nbmodel check`", name, ours, "`polygraphy check lint`", theirs, 2)
        for name in ("minilm", "kokoro"):
            ours = _command("nbmodel", "shapes", models.path(name))
            theirs = _command(
                "polygraphy", "inspect", "model", models.path(name), "--show", "layers", "--shape-inference"
            )
            yield Row("`nbmodel shapes`", name, ours, "`polygraphy inspect model`", theirs, 2)
