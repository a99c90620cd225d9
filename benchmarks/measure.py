"""Measure two ways of doing one job, side by side."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Row:
    job: str
    model: str
    ours: float
    peer: str
    theirs: float | None
    """None where the peer fails."""
    goal: float | None = None
    """The least `theirs / ours` that we aim for; "at most twice their time" is 0.5."""
    unit: str = "s"

    @property
    def ratio(self) -> float | None:
        return None if self.theirs is None else self.theirs / self.ours


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The median wall time of `job`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """The peak resident memory of the process and its children together, imports included."""


def in_fresh_process(setup: str, job: str, watch: bool = True) -> Cost | None:
    """Run `setup` and then `job`, both Python source, in a new interpreter, and time `job`. None if it fails.

    To `watch` its memory takes time from a job that uses every core.
    """
    with tempfile.TemporaryDirectory() as folder:
        result = f"{folder}/seconds"
        timed = f"import time as _t\n_start = _t.perf_counter()\n{job}\n_took = _t.perf_counter() - _start"
        program = f"{setup}\n{timed}\nwith open({result!r}, 'w') as _f: _f.write(str(_took))"
        # Some peers leave large files in the folder that they run in.
        process = psutil.Popen(
            [sys.executable, "-c", program], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        peak = 0
        while watch and process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
            time.sleep(0.02)
        if process.wait():
            return None
        with open(result) as file:
            return Cost(json.load(file), peak / 1e6)
