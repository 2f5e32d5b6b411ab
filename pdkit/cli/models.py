"""ONNX models, and inputs for them from files or at random. Importing this needs the ``onnx`` extra."""

import re
from collections.abc import Sequence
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


def make_feed(model: str, files: Sequence[str], shapes: Sequence[str]) -> tuple[dict[str, Array], dict[str, str]]:
    """A value for each of a model's inputs, in order, and where each came from.

    ``files`` are each FILE or INPUT=FILE, and ``shapes`` each SHAPE or INPUT=SHAPE, for inputs that are made up.
    """
    graph = ModelFiles(model).outline().graph
    constants = initializer_names(graph)
    inputs = {value.name: value for value in declared(graph.input, "input") if value.name not in constants}
    paths = _assigned(files, list(inputs))
    feed = {name: _read(path, inputs[name]) for name, path in paths.items()}
    stated = _assigned(shapes, [name for name in inputs if name not in feed])
    known_shapes = {name: _shape(text) for name, text in stated.items()} | {name: x.shape for name, x in feed.items()}

    # Inputs share their named sizes, so one input's shape tells the others'.
    sizes: dict[str, int] = {}
    for name, shape in known_shapes.items():
        pairs = zip(inputs[name].shape or (), shape, strict=False)
        sizes.update((size, given) for size, given in pairs if isinstance(size, str))
    origins, generator = dict(paths), np.random.default_rng(0)
    for name, value in inputs.items():
        with located(f"input {name!r}"):
            if name not in feed:
                shape = known_shapes[name] if name in known_shapes else _filled_in(value, sizes)
                feed[name], origins[name] = _made_up(value, shape, generator)
            feed[name] = value.checked(feed[name])
    return {name: feed[name] for name in inputs}, origins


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


def _read(path: str, value: Declared) -> Array:
    try:
        # Mapping it checks the header's size against the file's, and never unpickles.
        array = np.lib.format.open_memmap(path, mode="r")  # type: ignore[no-untyped-call, unused-ignore]
    except OSError as error:
        raise InvalidArgument(f"{path}: {error.strerror}") from None
    except Exception as error:  # a bad header gives any error that a parser of Python may
        raise InvalidArgument(f"{path}: this is not a whole .npy file of numbers or text: {str(error)!r}") from None
    with located(path):
        return _converted(np.array(array, order="C"), value.dtype)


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
        return np.asarray(generator.random(shape, np.float32), dtype), "random"
    if dtype.kind != "b" and dtype.itemsize == 1:
        return np.asarray(generator.integers(256, size=shape, dtype=np.uint8)).view(dtype), "random"
    return np.ones(shape, dtype), "ones"  # 1 is valid as an index, a length or a mask
