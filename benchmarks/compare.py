"""Comparison beside Polygraphy's Python API and beside bare onnxruntime. Each job starts in a new process.

B is A with one weight changed. Every timing includes loading the models; ours includes starting the worker,
except in the row that says it is running, as it is in a notebook.
"""

from __future__ import annotations

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from benchmarks import models
from benchmarks.measure import Cost, Row, in_fresh_process
from nbmodel.runtime.photos import open_photo, sample_photos

INPUTS, PHOTOS, ROUNDS = 8, 200, 5
SIDES = {"resnet18": 224, "detector": 416}


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        pairs = {name: _pair(name, Path(folder)) for name in ("resnet18", "detector", "minilm")}
        for name, paths in pairs.items():
            yield from _layers(name, paths)
        yield from _photos(pairs["resnet18"], Path(folder, "photos"))


def _pair(name: str, folder: Path) -> list[str]:
    model = onnx.load(models.path(name))
    used = {key for node in model.graph.node if node.op_type in ("Conv", "MatMul") for key in node.input[1:2]}
    weight = [tensor for tensor in model.graph.initializer if tensor.name in used][2]
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight) * np.float32(1.01), weight.name))
    onnx.save(model, folder / f"{name}.onnx")
    return [str(models.path(name)), str(folder / f"{name}.onnx")]


def _feeds(name: str, input: str, count: int) -> Iterator[dict[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    for _ in range(count):
        if name in SIDES:
            yield {input: rng.standard_normal((1, 3, SIDES[name], SIDES[name]), np.float32)}
        else:
            ids = rng.integers(1000, 20000, (1, 128))
            yield {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def _saved(name: str, paths: list[str], count: int) -> list[str]:
    input = onnx.load(paths[0]).graph.input[0].name
    files = [f"{paths[1]}.{at}.npz" for at in range(count)]
    for file, feed in zip(files, _feeds(name, input, count), strict=True):
        np.savez(file, **feed)
    return files


_OURS = "import nbmodel, nbmodel.model, nbmodel.runtime.comparison"
_RUNNING = f"""{_OURS}
import onnx.parser
other = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 18]> g (float x) => (float y) {{ y = Neg(x) }}')
nbmodel.compare(other, other)
"""
_READY = "import numpy, onnx, onnxruntime\nfeeds = [dict(numpy.load(file)) for file in files]"
_POLYGRAPHY_IMPORTS = """
from polygraphy import constants
from polygraphy.backend.onnx import modify_outputs, onnx_from_path
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import Comparator
"""
_POLYGRAPHY = """
marked = [modify_outputs(onnx_from_path(path), outputs=constants.MARK_ALL).SerializeToString() for path in paths]
Comparator.compare_accuracy(Comparator.run([OnnxrtRunner(SessionFromOnnx(m)) for m in marked], data_loader=feeds))
"""
_BARE_TAPPED = """
for path in paths:
    model = onnx.load(path)
    made = {name for node in model.graph.node if node.op_type != "Constant" for name in node.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in made - {v.name for v in model.graph.output})
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for feed in feeds:
        session.run(None, feed)
"""
_BARE = """
for path in paths:
    session = onnxruntime.InferenceSession(path)
    for feed in feeds:
        session.run(None, feed)
"""


def _cost(setup: str, job: str, watch: bool = True, **names: object) -> Cost:
    cost = in_fresh_process("".join(f"{name} = {value!r}\n" for name, value in names.items()) + setup, job, watch)
    if cost is None:
        raise RuntimeError(f"This job failed:\n{job}")
    return cost


def _medians(*jobs: tuple[str, str], **names: object) -> list[float]:
    """The seconds of each job. They take turns, so that a slow minute costs them alike."""
    rounds = [[_cost(setup, job, False, **names).seconds for setup, job in jobs] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _layers(name: str, paths: list[str]) -> Iterator[Row]:
    many = _saved(name, paths, 10 * INPUTS)
    job = "assert nbmodel.compare(*paths, files, layers=True).first_divergence"
    ours, tenfold = (_cost(_OURS, job, paths=paths, files=files) for files in (many[:INPUTS], many))
    peer = _cost(_READY + _POLYGRAPHY_IMPORTS, _POLYGRAPHY, paths=paths, files=many[:INPUTS])
    jobs = (_OURS, job), (_RUNNING, job), (_READY, _BARE_TAPPED)
    cold, running, bare = _medians(*jobs, paths=paths, files=many[:INPUTS])
    title, on_images = f"compare layers, {INPUTS} inputs", name in SIDES
    yield Row(title, name, cold, "Polygraphy", peer.seconds, 20 if on_images else 2)
    yield Row(f"{title}, worker running", name, running, "Polygraphy", peer.seconds, 20 if on_images else 2)
    yield Row(f"{title}: memory", name, ours.megabytes, "Polygraphy", peer.megabytes, 4 if on_images else None, "MB")
    yield Row(title, name, cold, "bare tapped runs", bare, 1 / 2)
    yield Row(f"{title}, worker running", name, running, "bare tapped runs", bare, 1 / 2)
    title = f"compare layers, {10 * INPUTS} inputs: memory"
    yield Row(title, name, tenfold.megabytes, f"ours on {INPUTS}", ours.megabytes, 1 / 1.25, "MB")


def _photos(paths: list[str], folder: Path) -> Iterator[Row]:
    folder.mkdir()
    originals = [open_photo(path).resize((500, 375)) for path in sample_photos().values()]
    for at in range(PHOTOS):
        originals[at % len(originals)].rotate(at, Image.Resampling.BILINEAR).save(folder / f"{at}.jpg", quality=90)
    job = f"assert len(nbmodel.compare(*paths, {str(folder)!r}).scores) == {PHOTOS}"
    ours, bare = _medians((_OURS, job), (_READY, _BARE), paths=paths, files=_saved("resnet18", paths, PHOTOS))
    yield Row(f"compare outputs, {PHOTOS} photos", "resnet18", ours, "bare runs", bare, 1 / 1.25)
