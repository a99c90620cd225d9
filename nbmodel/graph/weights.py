"""Where the values of large tensors lie, and how they are read.

A snapshot holds a large tensor as an external-data reference. Its location names a `Source`: a file name as the model
gives it, or a name that starts with ``#`` for values that belong inside the model file.
"""

from __future__ import annotations

import math
import mmap
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from nbmodel.graph.errors import WeightsError

LARGE = 1024
"""Tensors of more bytes than this stay out of the snapshot."""
_HELD_IN_MEMORY = 4 << 20
_CHUNK = 16 << 20
_PACKED_BITS = {"INT4": 4, "FLOAT4": 4, "INT2": 2, "FLOAT6": 6}

_open_files: weakref.WeakSet[Source] = weakref.WeakSet()


class Source:
    """Bytes that tensors point into: a file, a buffer, or a function that makes them each time they are read."""

    def __init__(self, size: int, data: bytes | Callable[[], bytes] | None = None) -> None:
        self.size = size
        self.path: Path | None = None
        """The file that holds the bytes right now, if one does."""
        self._data: bytes | mmap.mmap | Callable[[], bytes] | None = data
        self._stamp: tuple[int, ...] = ()

    @classmethod
    def of_file(cls, path: Path) -> Source:
        """A small file is read at once. A large one stays where it is, and is watched for changes."""
        stamp = _stamp(path)
        if stamp[0] < _HELD_IN_MEMORY:
            data = path.read_bytes()
            return cls(len(data), data)
        source = cls(stamp[0])
        source.path, source._stamp = path.resolve(), stamp
        _open_files.add(source)
        return source

    def verify(self) -> None:
        """Raise unless the file is still the one that was opened."""
        if self.path is not None and not (self.path.is_file() and _stamp(self.path) == self._stamp):
            raise WeightsError(
                f"{self.path} was changed or removed after the model was opened, and the model's weights are in it. "
                "Open the model again; a recipe replays your edits on it."
            )

    def is_same(self, other: Source) -> bool:
        """Whether both are known to hold the same bytes, without reading a file."""
        if self.path is not None:
            return (self.path, self._stamp) == (other.path, other._stamp)
        return isinstance(self._data, bytes) and self._data == other._data

    @contextmanager
    def reader(self) -> Iterator[Callable[[int, int], bytes]]:
        """A function from offset and length to bytes. Leaving the block raises if the file changed meanwhile."""
        if self.path is None:
            data = self._data() if callable(self._data) else self._data
            assert data is not None
            yield lambda offset, length: data[offset : offset + length]
            return
        self.verify()
        with self.path.open("rb") as file:

            def read(offset: int, length: int) -> bytes:
                file.seek(offset)
                return file.read(length)

            yield read
        self.verify()

    def read(self, offset: int = 0, length: int | None = None) -> bytes:
        with self.reader() as read:
            return read(offset, self.size - offset if length is None else length)

    def chunks(self, offset: int, length: int) -> Iterator[bytes]:
        step = max(length, 1) if callable(self._data) else _CHUNK
        for start in range(offset, offset + length, step):
            yield self.read(start, min(step, offset + length - start))

    def _put_aside(self) -> None:
        assert self.path is not None
        # The copy has no name, so the system reclaims it even if this process is killed.
        with tempfile.TemporaryFile() as copy, self.path.open("rb") as file:
            shutil.copyfileobj(file, copy, _CHUNK)
            copy.flush()
            self.verify()
            self._data = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
        self.path = None


def put_aside(path: Path) -> None:
    """Keep the bytes of `path` for every live model that points into it, so that the file can be replaced."""
    path = path.resolve()
    for source in list(_open_files):
        if source.path == path and path.is_file() and _stamp(path) == source._stamp:
            source._put_aside()


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def beside(model: Path, name: str) -> Path:
    """The file that a model refers to as `name`. It need not exist, but it may not lie outside the model's folder."""
    remedy = "Copy the file itself into the model's folder and refer to it by its name there."
    if "\0" in name or PureWindowsPath(name).anchor or ".." in PurePosixPath(name.replace("\\", "/")).parts:
        raise WeightsError(f"`{name}` points outside the model's folder, so it is not read. {remedy}")
    path = model.parent.resolve() / name
    target = Path(os.path.realpath(path))
    # In a Hugging Face cache the model and its data are both links into one `blobs` folder.
    cached = model.is_symlink() and target.parent == model.resolve().parent and target.parent.name == "blobs"
    if (target != path and not cached) or (os.path.isfile(target) and target.stat().st_nlink > 1):
        raise WeightsError(
            f"`{name}` is a link, which could lead outside the model's folder, so it is not read. {remedy}"
        )
    return path


class Span(NamedTuple):
    """The bytes of one tensor."""

    source: Source
    offset: int
    length: int

    def read(self) -> bytes:
        return self.source.read(self.offset, self.length)


@dataclass(frozen=True)
class Weights:
    """The sources of one snapshot, by location."""

    sources: Mapping[str, Source] = field(default_factory=dict)
    unreadable: Mapping[str, str] = field(default_factory=dict)
    """Why a location has no source."""

    def adding(self, sources: Mapping[str, Source]) -> Weights:
        return Weights({**self.sources, **sources}, self.unreadable) if sources else self

    def span(self, tensor: TensorProto) -> Span:
        """Where the bytes of an external tensor are. Raises `WeightsError` unless all of them are there."""
        entries = {entry.key: entry.value for entry in tensor.external_data}
        name = entries.get("location", "")
        source = self.sources.get(name)
        if source is None:
            raise WeightsError(self.unreadable.get(name, f"`{name}` is missing. Put it beside the model."))
        offset, length = entries.get("offset", "0"), entries.get("length") or str(byte_size(tensor))
        if not (offset.isdecimal() and length.isdecimal()):
            raise WeightsError(f"`{tensor.name}` has offset {offset} and length {length}. Export the model again.")
        end = int(offset) + int(length)
        if end > source.size:
            raise WeightsError(
                f"`{name}` has {source.size:,} bytes, but `{tensor.name}` reaches to byte {end:,}. "
                "Copy or download the file again."
            )
        return Span(source, int(offset), int(length))

    def inline(self, tensor: TensorProto) -> None:
        fill(tensor, self.span(tensor).read())

    def array(self, tensor: TensorProto) -> np.ndarray:
        """The values of any tensor."""
        if is_external(tensor):
            tensor = TensorProto(
                name=tensor.name, data_type=tensor.data_type, dims=tensor.dims, raw_data=self.span(tensor).read()
            )
        try:
            return numpy_helper.to_array(tensor)
        except (ValueError, TypeError, KeyError, MemoryError) as error:
            raise WeightsError(
                f"The data of `{tensor.name}` does not fit its type and shape ({error}). Export the model again."
            ) from error


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def location(tensor: TensorProto) -> str:
    return next((entry.value for entry in tensor.external_data if entry.key == "location"), "")


def byte_size(tensor: TensorProto) -> int:
    """The bytes that a tensor's type and shape call for; 0 where the type has no fixed size."""
    if tensor.data_type not in helper.get_all_tensor_dtypes() or tensor.data_type == TensorProto.STRING:
        return 0
    name = TensorProto.DataType.Name(tensor.data_type)
    bits = next((bits for part, bits in _PACKED_BITS.items() if part in name), None)
    bits = bits or 8 * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    return (math.prod(tensor.dims) * bits + 7) // 8


def new_location() -> str:
    """An unused location for values that belong inside the model file."""
    return f"#{uuid.uuid4().hex}"


def inline_location(base: str, field_number: int, explicit: bool) -> str:
    """A location that also records how the file held a tensor, so that saving writes it the same way."""
    return f"{base}-{field_number}-{int(explicit)}"


def _inline_form(name: str) -> tuple[int, bool]:
    if name.startswith("#") and name.count("-") == 2:
        _, field_number, explicit = name.split("-")
        return int(field_number), explicit == "1"
    return TensorProto.RAW_DATA_FIELD_NUMBER, False


def fill(tensor: TensorProto, data: bytes) -> None:
    """Turn a reference into a tensor that holds `data`, in the field where the file had its values."""
    field_number, explicit = _inline_form(location(tensor))
    del tensor.external_data[:]
    tensor.ClearField("data_location")
    if explicit:
        tensor.data_location = TensorProto.DEFAULT
    if field_number == TensorProto.RAW_DATA_FIELD_NUMBER:
        tensor.raw_data = data
    else:
        tensor.MergeFromString(varint(field_number << 3 | 2) + varint(len(data)) + data)


def point_to(tensor: TensorProto, name: str, offset: int, length: int) -> None:
    """Make `tensor` a reference to bytes of the source at location `name`."""
    tensor.ClearField("raw_data")
    del tensor.external_data[:]
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in (("location", name), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


def hold(tensor: TensorProto, sources: dict[str, Source]) -> TensorProto:
    """Move the values of a large tensor out of it, into a new entry of `sources`."""
    data = tensor.raw_data
    if len(data) > LARGE:
        name = new_location()
        sources[name] = Source(len(data), data)
        point_to(tensor, name, 0, len(data))
        # A message keeps the memory of cleared fields; only a copy is small.
        return TensorProto.FromString(tensor.SerializeToString())
    return tensor


def varint(number: int) -> bytes:
    """A number as the protobuf wire format writes it."""
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)
