"""Inside the worker: onnxruntime sessions on weights that stay in their files."""

from __future__ import annotations

import json
import mmap
import os
import shutil
import tempfile
import weakref
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import onnxruntime as ort

from nbmodel.runtime.messages import Feed, Load, Refusal, WeightsFile

_LEVELS = {
    "none": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
# Windows cannot replace a file that is mapped, so there a session copies its weights and lets the file go.
_KEEP_MAPPED = os.name != "nt"
_mapped: weakref.WeakValueDictionary[WeightsFile, mmap.mmap] = weakref.WeakValueDictionary()


class RefusedError(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


class Session:
    def __init__(self, load: Load, profile_prefix: str | None = None) -> None:
        self._load = load
        self._buffers: list[Any] = []
        self._session = self._open(profile_prefix)
        self._unused = True
        self.inputs = [value.name for value in self._session.get_inputs()]
        self.types = {value.name: value.type for value in self._session.get_outputs()}

    def _open(self, profile_prefix: str | None = None) -> ort.InferenceSession:
        load, options = self._load, _options(self._load)
        if profile_prefix:
            options.enable_profiling, options.profile_file_prefix = True, profile_prefix
        buffers = [file if isinstance(file, bytes) else _map(file) for file in load.files.values()]
        if buffers:
            options.add_external_initializers_from_files_in_memory(list(load.files), buffers, [*map(len, buffers)])
        if _KEEP_MAPPED:
            options.add_session_config_entry("session.use_external_initializer_file_buffers_directly", "1")
            self._buffers = buffers
        try:
            session = ort.InferenceSession(load.model, options, list(load.settings.providers), enable_fallback=False)
        except Exception as error:
            raise RefusedError(Refusal(str(error), "load")) from None
        for buffer in buffers:
            if isinstance(buffer, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
                # Most weights have been repacked by now. The pages of the others come back when they are read.
                buffer.madvise(mmap.MADV_DONTNEED)
        return session

    def run(self, values: Feed, options: ort.RunOptions | None = None) -> dict[str, Any]:
        unused, self._unused = self._unused, False
        session = self._open() if self._load.random and not unused else self._session
        try:
            results = session.run(None, {name: values[name] for name in self.inputs if name in values}, options)
        except Exception as error:
            raise RefusedError(Refusal(str(error), "timeout" if options and options.terminate else "run")) from None
        return dict(zip(self.types, results, strict=True))

    def end_profile(self) -> None:
        self._session.end_profiling()


def _options(load: Load) -> ort.SessionOptions:
    settings = load.settings
    _share_one_arena()
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = _LEVELS[settings.optimization or "all"]
    # Two sides run at once, and each of a model's many parts has a pool of its own.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    options.intra_op_num_threads = max(1, min(cores // 2, 4 if settings.optimization == "none" else 16))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    available = ort.get_available_providers()
    for provider in settings.providers:
        # Left to itself, onnxruntime would fall back to the CPU, and the CPU would be compared with the CPU.
        if (name := provider if isinstance(provider, str) else provider[0]) not in available:
            raise RefusedError(Refusal(f"`{name}` is not installed. Choose from {', '.join(available)}.", "settings"))
    for library in settings.custom_ops:
        try:
            options.register_custom_ops_library(os.fspath(library))
        except Exception as error:
            message = f"`{library}` cannot be loaded as a library of custom operators. Check the path. {error}"
            raise RefusedError(Refusal(message, "settings")) from None
    return options


@cache
def _share_one_arena() -> None:
    """With an arena each, the parts of a model would together hold every one of its tensors."""
    ort.set_default_logger_severity(4)
    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({}))


def _map(weights: WeightsFile) -> mmap.mmap:
    if (known := _mapped.get(weights)) is not None:
        return known
    try:
        with open(weights.path, "rb") as file:
            status = os.fstat(file.fileno())
            if (status.st_size, status.st_mtime_ns) != (weights.size, weights.modified):
                raise OSError(0, "it is not the file that was opened")
            mapping = _mapped[weights] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        message = f"The weights in {weights.path} cannot be read: {error.strerror}. Each worker must reach that file."
        raise RefusedError(Refusal(message, "weights")) from None
    return mapping


def profile(load: Load, feed: Feed, runs: int) -> dict[str, float]:
    """Seconds for each node name, as the mean of `runs` runs after one that warms up."""
    with tempfile.TemporaryDirectory() as folder:
        session = Session(replace(load, random=False), os.path.join(folder, "profile"))
        with next(Path(folder).iterdir()).open("rb") as file:
            # Where an open file can be removed, none is left behind even if this process is killed.
            shutil.rmtree(folder, ignore_errors=True)
            for _ in range(runs + 1):
                session.run(feed)
            session.end_profile()
            events = json.load(file)
    warm = min(event["ts"] + event["dur"] for event in events if event["name"] == "model_run")
    seconds: dict[str, float] = {}
    for event in events:
        if event["name"].endswith("_kernel_time") and event["ts"] >= warm:
            seconds[event["name"]] = seconds.get(event["name"], 0.0) + event["dur"] / runs / 1e6
    return seconds
