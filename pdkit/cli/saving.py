"""A model's results, as one .npy or .npz file."""

import os
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pdkit._arrays.intake import Array
from pdkit.errors import InvalidArgument


def check_path(path: Path, sources: Sequence[str]) -> None:
    """Refuse, before the work is done, a place that will not do or that is one of the files being read."""
    if path.suffix not in (".npy", ".npz") or path.is_dir():
        raise InvalidArgument(f"--save {path}: it must name a .npy or .npz file")
    if not path.parent.is_dir():
        raise InvalidArgument(f"--save {path}: there is no folder {path.parent}")
    if any(path.resolve() == Path(source).resolve() for source in sources):
        raise InvalidArgument(f"--save {path}: that would overwrite an input")


def save(path: Path, arrays: Sequence[tuple[str, Array]]) -> None:
    """An older file is replaced only by a whole new one."""
    if path.suffix == ".npy" and len(arrays) != 1:
        raise InvalidArgument(f"--save {path}: there are {len(arrays)} results, which need a .npz file")
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("xb") as file:
            if path.suffix == ".npy":
                np.save(file, _storable(arrays[0][1]))
            else:
                _write_archive(file, arrays)
        partial.replace(path)
    except OSError as error:
        raise InvalidArgument(f"--save {path}: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)


def _write_archive(file: BinaryIO, arrays: Sequence[tuple[str, Array]]) -> None:
    """``np.savez`` would take a result named "file" for its own argument, and one with slashes for a path."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            key = re.sub(r"[/\\]", "_", name)
            while f"{key}.npy" in archive.namelist():
                key += "_"
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, _storable(array))


def _storable(array: Array) -> Array:
    """In a type that ``np.load`` reads with no pickle and no other package."""
    if array.dtype.hasobject:
        return array.astype(str)
    return array if array.dtype.type.__module__ == "numpy" else array.astype(np.float32)
