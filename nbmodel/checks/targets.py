"""What the runtime that a model is judged for can load."""

from __future__ import annotations

import importlib
import os
import re
from dataclasses import dataclass
from functools import cache
from types import ModuleType

import onnx

from nbmodel.graph import Graph, NbmodelError

# For each onnxruntime 1.x that raised a limit: the newest IR version, standard opset and ai.onnx.ml opset that it
# loads, found by offering each release ever newer stamps.
_RUNTIMES = {
    6: (7, 13, 2),
    8: (7, 14, 2),
    9: (8, 15, 2),
    11: (8, 16, 3),
    12: (8, 17, 3),
    14: (8, 18, 3),
    15: (9, 19, 3),
    17: (9, 20, 4),
    18: (10, 21, 5),
    21: (10, 22, 5),
    23: (11, 23, 5),
    24: (13, 25, 5),
    25: (13, 26, 5),
    32: (14, 28, 5),
}
_OLDEST_INSTALLABLE = 32


@dataclass(frozen=True)
class Target:
    name: str
    ir_version: int
    opsets: dict[str, int]
    """The newest version of each domain that it knows."""


def _runtime(minor: int, name: str) -> Target:
    ir_version, opset, ml_opset = _RUNTIMES[max(known for known in _RUNTIMES if known <= minor)]
    return Target(name, ir_version, {"": opset, "ai.onnx.ml": ml_opset, "com.microsoft": 1})


def parse_target(text: str) -> Target:
    """Reads "1.16", "onnxruntime 1.16.3" or "ort-1.16", and "13" or "opset 13"."""
    words = str(text).strip().lower()
    if match := re.fullmatch(r"(?:opset)?[\s:=_-]*(\d+)", words):
        opset = int(match[1])
        if 7 <= opset <= onnx.defs.onnx_opset_version():
            installed = _installed()
            return Target(f"a runtime for opset {opset}", installed.ir_version, installed.opsets | {"": opset})
    match = re.fullmatch(r"(?:onnxruntime|ort)?[\s:=_v-]*1\.(\d+)(?:\.\d+)?", words)
    if match and min(_RUNTIMES) <= int(match[1]) <= max(_RUNTIMES):
        return _runtime(int(match[1]), f"onnxruntime 1.{match[1]}")
    raise NbmodelError(
        f"`{text}` is not a known target. Name an onnxruntime version from 1.{min(_RUNTIMES)} to 1.{max(_RUNTIMES)}, "
        f'or an opset from 7 to {onnx.defs.onnx_opset_version()} as in "opset 13".'
    )


def onnxruntime_module() -> ModuleType:
    """The installed runtime, imported with its telemetry off unless the user has said otherwise."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return importlib.import_module("onnxruntime")


@cache
def _installed() -> Target:
    onnxruntime = onnxruntime_module()
    major, minor = map(int, onnxruntime.__version__.split(".")[:2])
    target = _runtime(minor if major == 1 else max(_RUNTIMES), f"onnxruntime {onnxruntime.__version__}")
    if (major, minor) > (1, max(_RUNTIMES)):
        # A release that the table does not know gets the benefit of the doubt; `Model.check` asks it.
        newest = {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}
        return Target(target.name, onnx.IR_VERSION, target.opsets | newest)
    return target


def target_of(graph: Graph) -> Target:
    """The user's target, or else the installed runtime."""
    if graph.target:
        return parse_target(graph.target)
    oldest = _runtime(_OLDEST_INSTALLABLE, "onnxruntime")
    # Most models are far from any limit, and are judged without the cost of importing the runtime.
    is_safe = all(version <= oldest.opsets.get(domain, version) for domain, version in graph.opsets.items())
    return oldest if is_safe and graph.header.ir_version <= oldest.ir_version else _installed()
