"""Where a model's bytes are: in its file or in memory, and in the files of external data beside it."""

import contextlib
import mmap
import os
import re
import stat
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError, EncodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import ModelProto

from pdkit._arrays.intake import Array
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.checks import printable
from pdkit.interop.onnx.options import EXTERNAL_FOLDER
from pdkit.interop.onnx.outline import outline

# The location of the model itself, among those of its external data.
OWN = ""
_SHOWN = 42
# A model may have a file for each tensor, and a process can keep only so many open.
_KEPT_OPEN = 4


class _InMemory:
    def __init__(self, content: bytes) -> None:
        self._content, self.size = content, len(content)

    def read(self, offset: int, length: int) -> Array:
        return np.frombuffer(self._content, np.uint8, length, offset).copy()  # the copy is aligned

    @contextlib.contextmanager
    def content(self) -> Iterator[Any]:
        yield self._content


class _OnDisk:
    """A file that is read when needed, and must not have changed by then. One that is kept open may be deleted."""

    def __init__(self, path: Path, keep_open: bool) -> None:
        self._path, self._kept, self._stamp = path.absolute(), None, None
        with self._opened() as descriptor:
            self.size = os.fstat(descriptor).st_size
            if keep_open:
                self._kept = os.dup(descriptor)
                weakref.finalize(self, os.close, self._kept)

    def read(self, offset: int, length: int) -> Array:
        result, done = np.empty(length, np.uint8), 0
        with self._opened() as descriptor:
            while done < length:  # one call reads 2 GB at most
                count = os.preadv(descriptor, [result[done:].data], offset + done)
                if not count:
                    raise OSError("it ends too soon")
                done += count
        return result

    @contextlib.contextmanager
    def content(self) -> Iterator[Any]:
        if not self.size:
            yield b""
            return
        with self._opened() as descriptor, mmap.mmap(descriptor, 0, prot=mmap.PROT_READ) as mapped:
            yield mapped

    @contextlib.contextmanager
    def _opened(self) -> Iterator[int]:
        try:
            # Without O_NONBLOCK, opening a pipe waits for a writer.
            descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK) if self._kept is None else os.dup(self._kept)
            try:
                self._check(os.fstat(descriptor))
                yield descriptor
            finally:
                os.close(descriptor)
        except OSError as error:
            raise InvalidArgument(f"cannot read {printable(str(self._path))}: {error.strerror or error}") from None

    def _check(self, status: os.stat_result) -> None:
        if not stat.S_ISREG(status.st_mode):
            raise OSError("it is not a plain file")
        stamp: Any = status.st_size, status.st_mtime_ns
        if self._stamp not in (None, stamp):
            raise OSError("it has changed since the session was made")
        self._stamp = stamp


def _as_text(start: bytes) -> str:
    """A failed download often leaves a web page, or Git LFS's pointer."""
    return f"it is text, and begins {start.decode()!r}" if re.fullmatch(rb"[ -~\s]{8,}", start) else ""


class ModelFiles:
    """A model and its external data. ``folder`` is where a model in memory has that."""

    def __init__(self, model: object, folder: str = "", external: dict[str, bytes] | None = None) -> None:
        self._parts: dict[str, _InMemory | _OnDisk] = {key: _InMemory(part) for key, part in (external or {}).items()}
        self._folders = [Path(folder).resolve()] if folder else []
        self.name = "the model"
        if isinstance(model, str | os.PathLike):
            path = Path(os.fsdecode(model))
            self.name = printable(str(path))
            if "\0" in str(path):
                raise InvalidArgument(f"cannot read {self.name}: a path has no null character")
            self._parts[OWN] = _OnDisk(path, keep_open=True)
            # Hugging Face's cache links a model and its data from one folder into another.
            self._folders = [path.parent.resolve(), path.resolve().parent]
        elif isinstance(model, bytes | bytearray | memoryview):
            self._parts[OWN] = _InMemory(bytes(model))
        elif isinstance(model, ModelProto):
            try:
                self._parts[OWN] = _InMemory(model.SerializeToString())
            except (EncodeError, ValueError):
                raise InvalidArgument("a model over 2 GB must be saved with external data, and given by path") from None
        else:
            raise InvalidArgument(f"the model must be a path, bytes or a ModelProto, not {type(model).__name__}")

    def outline(self) -> ModelProto:
        """The model, with its large tensors left where they are."""
        with self._parts[OWN].content() as content:
            try:
                model = outline(content)
            except (DecodeError, ValueError) as error:
                cause = _as_text(content[:_SHOWN]) or error
                raise InvalidArgument(f"{self.name} is cut short, or is not an ONNX model: {cause}") from None
        for field in "graph", "opset_import":
            if field not in (found.name for found, _ in model.ListFields()):
                raise InvalidArgument(f"{self.name} is cut short, or is not an ONNX model: it has no {field}")
        return model

    def read(self, location: str, offset: int, length: int) -> Array:
        """Some bytes of the model itself, or of a file in its folder."""
        if location not in self._parts:
            self._parts[location] = _OnDisk(self._inside_folder(location), keep_open=len(self._parts) < _KEPT_OPEN)
        part = self._parts[location]
        if not 0 <= offset <= part.size - length:
            raise InvalidArgument(f"{location!r} has {part.size} bytes, too few for {length} at offset {offset}")
        return part.read(offset, length)

    def contents(self) -> dict[str, bytes]:
        """Every file that has been read, by location."""
        found = {}
        for location, part in self._parts.items():
            with part.content() as content:
                found[location] = bytes(content)
        return found

    def _inside_folder(self, location: str) -> Path:
        if not self._folders:
            raise InvalidArgument(
                f"its data is in {location!r}, and a model in memory has no folder: give the model's path, "
                f"or name the folder in the session's config entry {EXTERNAL_FOLDER!r}"
            )
        path = (self._folders[0] / location).resolve()
        if os.path.isabs(location) or not any(path.is_relative_to(folder) for folder in self._folders):
            raise InvalidArgument(f"its data is in {location!r}, which is outside the model's folder")
        return path
