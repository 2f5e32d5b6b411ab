"""ONNX models, and inputs for them from files or at random. Importing this needs the ``onnx`` extra."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import DType, is_integer
from pdkit._arrays.intake import Array
from pdkit._graph.room import check_room
from pdkit.cli.files import located
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.declarations import Declared
from pdkit.interop.onnx.files import ModelFiles
from pdkit.interop.onnx.translate import declared, initializer_names

# For an axis that the model leaves open, other than the first.
OPEN_SIZE = 64
# The origins of an input that has no file.
MADE_UP = RANDOM, ONES = "random", "ones"


def make_feed(model: str, files: Sequence[str], shapes: Sequence[str]) -> tuple[dict[str, Array], dict[str, str]]:
    """A value for each of a model's inputs, in order, and where each came from.

    ``files`` are each FILE, INPUT=FILE or an archive of inputs by name. ``shapes`` are each SHAPE or INPUT=SHAPE, for
    inputs that are made up.
    """
    graph = ModelFiles(model).outline().graph
    constants = initializer_names(graph)
    inputs = {value.name: value for value in declared(graph.input, "input") if value.name not in constants}
    feed, origins = _from_files(files, inputs)
    stated = _assigned(shapes, [name for name in inputs if name not in feed])
    known_shapes = {name: _shape(text) for name, text in stated.items()} | {name: x.shape for name, x in feed.items()}

    # Inputs share their named sizes, so one input's shape tells the others'.
    sizes: dict[str, int] = {}
    for name, shape in known_shapes.items():
        pairs = zip(inputs[name].shape or (), shape, strict=False)
        sizes.update((size, given) for size, given in pairs if isinstance(size, str))
    generator = np.random.default_rng(0)
    for name, value in inputs.items():
        with located(f"input {name!r}"):
            if name not in feed:
                shape = known_shapes[name] if name in known_shapes else _filled_in(value, sizes)
                feed[name], origins[name] = _made_up(value, shape, generator)
            feed[name] = value.checked(feed[name])
    return {name: feed[name] for name in inputs}, origins


def _from_files(files: Sequence[str], inputs: dict[str, Declared]) -> tuple[dict[str, Array], dict[str, str]]:
    archives = [path for path in files if path.lower().endswith(".npz")]
    arrays, paths = {}, dict[str, str]()
    for path in archives:
        with _reading(path, ".npz"), open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            found = {name: np.asarray(archive[name]) for name in archive}
        for name in found:
            if name not in inputs or name in arrays:
                left = [name for name in inputs if name not in arrays]
                raise InvalidArgument(f"{path}: its array {name!r} names none of the inputs that are left, {left}")
            arrays[name], paths[name] = found[name], path
    singles = [path for path in files if path not in archives]
    for name, path in _assigned(singles, [name for name in inputs if name not in arrays]).items():
        with _reading(path, ".npy"):  # mapping it checks the header's size against the file's
            mapped = np.lib.format.open_memmap(path, mode="r")  # type: ignore[no-untyped-call, unused-ignore]
            arrays[name], paths[name] = np.array(mapped, order="C"), path
    for name, path in paths.items():
        with located(path):
            arrays[name] = _converted(arrays[name], inputs[name].dtype)
    return arrays, paths


def _assigned(words: Sequence[str], names: list[str]) -> dict[str, str]:
    """Words of the form NAME=TEXT go to that input, and the others to the remaining inputs, in order."""
    found, unnamed = {}, []
    for word in words:
        name = max((name for name in names if word.startswith(f"{name}=")), key=len, default=None)
        if name in found:
            raise InvalidArgument(f"input {name!r} is given twice")
        if name is not None:
            found[name] = word[len(name) + 1 :]
        elif "=" in word and not Path(word).exists():
            raise InvalidArgument(f"{word!r} names none of the inputs that are left, {names}")
        else:
            unnamed.append(word)
    left = [name for name in names if name not in found]
    if len(unnamed) > len(left):
        raise InvalidArgument(f"there is no input left for {unnamed[len(left)]!r}, among {names}")
    return found | dict(zip(left, unnamed, strict=False))


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,18}([xX,][0-9]{1,18})*", text):
        raise InvalidArgument(f"--shape takes sizes such as 1x3x224x224, not {text!r}")
    return tuple(map(int, re.split("[xX,]", text)))


@contextlib.contextmanager
def _reading(path: str, kind: str) -> Iterator[None]:
    """Around one of NumPy's readers, which unpickle nothing unless they are told to."""
    try:
        yield
    except Exception as error:  # a bad header gives any error that a parser of Python may
        fault = f"this is not a whole {kind} file of numbers or text: {str(error)!r}"
        raise InvalidArgument(f"{path}: {getattr(error, 'strerror', None) or fault}") from None


def _converted(array: Array, dtype: DType | None) -> Array:
    """NumPy saves float64 and int64 unless told otherwise, so any type will do that keeps the values."""
    if dtype is None or dtype.hasobject or array.dtype.kind not in "biuf":
        return array
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
    kept = result == array if is_integer(dtype) else np.isfinite(result) == np.isfinite(array)
    if not kept.all():
        raise InvalidArgument(f"the model takes {dtype}, which cannot hold {array[~kept][0]}")
    return result


def _filled_in(value: Declared, sizes: dict[str, int]) -> tuple[int, ...]:
    if value.shape is None:
        raise InvalidArgument("the model gives it no shape, so it needs a file or --shape")
    shape = []
    for axis, size in enumerate(value.shape):
        default = OPEN_SIZE if axis else 1
        shape.append(default if size is None else sizes.setdefault(size, default) if isinstance(size, str) else size)
    return tuple(shape)


def _made_up(value: Declared, shape: tuple[int, ...], generator: np.random.Generator) -> tuple[Any, str]:
    dtype = value.dtype
    if dtype is None or dtype.hasobject or value.is_sequence:
        raise InvalidArgument(f"pdkit cannot make up a {value.text}")
    check_room(shape, max(dtype.itemsize, 4))
    if not is_integer(dtype):
        return np.asarray(generator.random(shape, np.float32), dtype), RANDOM
    if dtype.kind != "b" and dtype.itemsize == 1:
        return np.asarray(generator.integers(256, size=shape, dtype=np.uint8)).view(dtype), RANDOM
    return np.ones(shape, dtype), ONES  # 1 is valid as an index, a length or a mask
