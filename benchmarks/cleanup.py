"""Clean up a model, from file to file, beside onnxslim."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator

import onnx

from benchmarks import models
from benchmarks.measure import Row, in_fresh_process


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("resnet18", "minilm", "kokoro", "piper"):
            yield from _rows(name, str(models.path(name)), f"{folder}/ours.onnx", f"{folder}/theirs.onnx")


def _rows(name: str, path: str, our_file: str, their_file: str) -> Iterator[Row]:
    our_job = f"nbmodel.load({path!r}).apply('clean-up').save({our_file!r})"
    their_job = f"onnxslim.slim({path!r}, {their_file!r})"
    # A first run loads all that each tool imports on the way.
    ours = in_fresh_process(f"import nbmodel; {our_job}", our_job)
    theirs = in_fresh_process(f"import onnxslim; {their_job}", their_job)
    assert ours is not None
    yield Row("clean up, imports aside", name, ours.seconds, "onnxslim", theirs and theirs.seconds, goal=2)
    ours, theirs = (
        in_fresh_process("", f"import nbmodel; {our_job}"),
        in_fresh_process("", f"import onnxslim; {their_job}"),
    )
    assert ours is not None
    yield Row("clean up, with imports", name, ours.seconds, "onnxslim", theirs and theirs.seconds, goal=2)
    yield Row("clean up: peak memory", name, ours.megabytes, "onnxslim", theirs and theirs.megabytes, unit="MB")
    yield Row("clean up: nodes left", name, _nodes(our_file), "onnxslim", theirs and _nodes(their_file), unit="nodes")


def _nodes(path: str) -> int:
    return sum(node.op_type != "Constant" for node in onnx.load(path).graph.node)
