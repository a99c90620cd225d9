"""Start a worker process. This needs only the standard library, so a command can do it before its own imports."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO, NamedTuple

_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    # Optimizing a model copies its weights several times. Left to itself, glibc would keep every freed copy.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(16 << 20),
}
_START = (
    "import gc, sys; gc.disable(); sys.path.insert(0, sys.argv[1]);"
    "from nbmodel.runtime.worker import serve; serve(sys.argv[2:])"
)


class Spawned(NamedTuple):
    process: subprocess.Popen[bytes]
    log: IO[bytes]
    """What it prints. The file has no name, so the system reclaims it even if this process is killed."""


_waiting: dict[int, Spawned] = {}


def prestart(with_checker: bool = False) -> None:
    """Have the next worker do its imports now, while this process does its own."""
    if os.getpid() not in _waiting:
        _waiting[os.getpid()] = _start(["onnx.checker"] if with_checker else [])


def spawn() -> Spawned:
    return _waiting.pop(os.getpid(), None) or _start([])


def _start(imports: list[str]) -> Spawned:
    log = tempfile.TemporaryFile()  # noqa: SIM115
    # With -P and without the current folder, a stray numpy.py there does not shadow the real one.
    paths = [path for path in sys.path if path and os.path.abspath(path) != os.getcwd()]
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _START, str(Path(__file__).parents[2]), *imports],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(paths)},
        pipesize=1 << 20,
    )
    return Spawned(process, log)
