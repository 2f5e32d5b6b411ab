"""From the command's arguments (problems, files, logs, models) to checked layers."""

import contextlib
import dataclasses
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pdkit._arrays.dtypes import BYTES
from pdkit.cli import log_attributes, logs
from pdkit.cli.files import BATCH, line_of, located, read_lines, words_in
from pdkit.cli.layers import LAYOUTS, Inexpressible, Layer, plain_case, type_named
from pdkit.cli.problems import parse
from pdkit.errors import InvalidArgument
from pdkit.testing.case import Case, changed, with_post_ops
from pdkit.testing.verify import reference_for

# A key and its value, then no dot or slash unless in a name. Anything else is taken for a path.
_LIKE_A_PROBLEM = re.compile(r"[a-z_]{1,3}-?[0-9][^./n]*(n.*)?", re.IGNORECASE)
_FAULTS_SHOWN = 10


@dataclasses.dataclass(frozen=True)
class Overrides:
    """What the options say. None keeps what a log's line says, or the default for a bare problem."""

    direction: str | None = None
    dtype: str | None = None
    layout: str | None = None
    bias: bool | None = None
    post_ops: str | None = None
    batch_size: int | None = None
    shapes: Sequence[str] | None = None


def read_layers(arguments: Sequence[str], overrides: Overrides, direction: str = "forward") -> list[Layer]:
    """Every layer, in order of first appearance. ``direction`` is the default for bare problems."""
    if overrides.shapes and not any(map(_is_model, arguments)):
        raise InvalidArgument("--shape is for the inputs of a .onnx file")
    merged: dict[object, Layer] = {}
    for argument in arguments:
        if _is_model(argument):
            place, layers = argument, list(_of_model(argument, overrides))
        else:
            place, lines, folder = _read(argument.removeprefix(BATCH))
            layers = list(layers_in(lines, place, overrides, direction, folder))
        if not layers:
            raise InvalidArgument(f"{place}: there is no convolution in it")
        for layer in layers:
            first = merged.setdefault((layer.problem, layer.problem.name, layer.case, *layer.notes), layer)
            if first is not layer:
                first.count += layer.count
                first.logged_ms = min(filter(None, (first.logged_ms, layer.logged_ms)), default=None)
    return list(merged.values())


def layers_in(
    lines: Sequence[str], place: str, overrides: Overrides, direction: str = "forward", folder: Path = Path()
) -> Iterator[Layer]:
    """The layers of a log, if the text has a line of one, and otherwise of a file of problems that is in ``folder``."""
    if any(logs.MARKER.search(line.partition("#")[0]) for line in lines):
        for where, layer in _readable(lines, place):
            with located(where):
                layer = _logged(layer, overrides)
            yield dataclasses.replace(layer, place=where)
    else:
        for where, word in words_in(lines, place, folder):
            with located(where):
                layer = _stated(word, overrides, direction)
            yield dataclasses.replace(layer, place=where)


@contextlib.contextmanager
def needing_onnx() -> Iterator[None]:
    """Around an import that needs the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InvalidArgument(str(error)) from None


def _is_model(argument: str) -> bool:
    return argument.lower().endswith(".onnx")


def _of_model(path: str, overrides: Overrides) -> Iterator[Layer]:
    with needing_onnx():
        from pdkit.cli.model_layers import layers_of_model
    for layer in layers_of_model(path, overrides.shapes or ()):
        with located(layer.place):
            layer = _logged(layer, overrides)
        yield layer


def _readable(lines: Sequence[str], place: str) -> list[tuple[str, Layer]]:
    """A log's convolutions with their places. Lines get cut short or mixed with other output, so those are skipped."""
    found, faults = [], []
    for number, line in enumerate(lines, 1):
        where = line_of(place, number, lines)
        try:
            if not line.lstrip().startswith("#") and (layer := logs.parse_line(line)):
                found.append((where, layer))
        except InvalidArgument as error:
            faults.append(f"{where}: {error}")
    if faults and not found:
        raise InvalidArgument(faults[0])
    for fault in faults[:_FAULTS_SHOWN]:
        print(f"pdkit: skipped {fault}", file=sys.stderr)
    if len(faults) > _FAULTS_SHOWN:
        print(f"pdkit: skipped {len(faults) - _FAULTS_SHOWN} more lines of {place}", file=sys.stderr)
    return found


def _read(argument: str) -> tuple[str, list[str], Path]:
    """What to call an argument in messages, its lines, and the folder of any files that they list."""
    if argument == "-":
        return "stdin", read_lines("/dev/stdin"), Path()
    # Python keeps as surrogates the bytes that the locale cannot decode.
    text = argument.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
    if not os.path.exists(argument) and (logs.MARKER.search(text) or _LIKE_A_PROBLEM.fullmatch(text)):
        return text if len(text) <= 60 else text[:57] + "...", [text], Path()
    return text, read_lines(argument), Path(argument).parent


def _stated(text: str, overrides: Overrides, direction: str) -> Layer:
    problem = parse(text, overrides.batch_size)
    case = plain_case(problem, overrides.direction or direction)
    case = _overridden(
        dataclasses.replace(case, bias=None if case.direction == "backward_data" else "float32"), overrides
    )
    reference_for(case)
    return Layer(problem, case, count=problem.repeats)


def _logged(layer: Layer, overrides: Overrides) -> Layer:
    if layer.case is None:
        return layer
    case = _overridden(layer.case, overrides)
    if case != layer.case:
        layer.problem, layer.logged_ms = dataclasses.replace(layer.problem, batch=case.src[0]), None
    try:
        reference_for(case)
    except InvalidArgument as reason:
        return dataclasses.replace(layer, case=None, notes=[str(reason)])
    return dataclasses.replace(layer, case=case)


def _overridden(case: Case, overrides: Overrides) -> Case:
    changes: dict[str, Any] = {"direction": overrides.direction or case.direction}
    if overrides.dtype is not None:
        changes["dtypes"] = _types(overrides.dtype, changes["direction"])
    if overrides.layout is not None:
        changes["channels_last"] = (LAYOUTS[overrides.layout],) * 2
    if overrides.bias is not None:
        changes["bias"] = (case.bias or "float32") if overrides.bias else None
    if overrides.batch_size is not None:
        changes["src"] = (overrides.batch_size, *case.src[1:])
    case = changed(case, **changes)
    if overrides.post_ops is None:
        return case
    notes: list[str] = []
    chain = log_attributes.post_ops(case, overrides.post_ops.lower(), notes, {})
    if notes:
        raise InvalidArgument(f"--post-ops: {notes[0].removeprefix('left out ')}")
    return with_post_ops(case, chain)


def _types(text: str, direction: str) -> tuple[str, ...]:
    try:
        names = tuple(map(type_named, text.lower().split(":")))
    except Inexpressible as reason:
        raise InvalidArgument(f"--dtype: {reason}") from None
    if len(names) not in (1, 3):
        raise InvalidArgument(f"--dtype takes one type or src:weights:dst, not {text!r}")
    if len(names) == 1 and names[0] in BYTES:
        return (names[0], "int8", "int32")[:: -1 if direction == "backward_data" else 1]
    return names * (3 // len(names))
