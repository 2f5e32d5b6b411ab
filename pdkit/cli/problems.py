"""Convolution problems in benchdnn's notation, such as ``mb1ic64ih56oc64kh3ph1n"conv2*3"``, and files of them."""

import math
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from pdkit.cli.files import located, read_lines, words_in
from pdkit.errors import InvalidArgument
from pdkit.memory import MAX_ELEMENTS, Dims
from pdkit.primitives.convolution.geometry import MAX_STEP, Pairs

_AXES, _AXIS_KEYS = "dhw", "ioksdp"
_KEYS = {"g", "mb", "ic", "oc", *(key + axis for key in _AXIS_KEYS for axis in _AXES)}
_POSITIVE = {"g", "ic", "oc", "sd", "sh", "sw"}
_ENTRY = re.compile(r"([a-z]+)(-?[0-9]+)?_?", re.IGNORECASE | re.ASCII)
_REPEATS = re.compile(r"\*([0-9]{1,9})$")


@dataclass(frozen=True)
class Problem:
    """The geometry of one convolution. As elsewhere in pdkit, dilation 1 is dense.

    ``repeats`` is how often the layer occurs in its model, which a name gives by ending in, say, ``*3``.
    """

    batch: int
    groups: int
    in_channels: int
    out_channels: int
    in_size: Dims
    out_size: Dims
    kernel: Dims
    stride: Dims
    dilation: Dims
    padding: Pairs
    name: str = field(default="", compare=False)
    repeats: int = field(default=1, compare=False)

    @property
    def src_shape(self) -> Dims:
        return (self.batch, self.in_channels, *self.in_size)

    @property
    def weights_shape(self) -> Dims:
        return (self.out_channels, self.in_channels // self.groups, *self.kernel)

    @property
    def dst_shape(self) -> Dims:
        return (self.batch, self.out_channels, *self.out_size)

    @property
    def operations(self) -> int:
        """The multiplications and additions of the direct algorithm."""
        return 2 * math.prod(self.dst_shape) * math.prod(self.weights_shape[1:])

    def __str__(self) -> str:
        """The geometry as benchdnn prints it, which ``parse`` reads back. The name is left out."""
        gaps, before = tuple(step - 1 for step in self.dilation), tuple(pair[0] for pair in self.padding)
        columns = self.in_size, self.out_size, self.kernel, self.stride, gaps, before
        axes = _AXES[-len(self.kernel) :]
        axes = axes[:1] if len(set(zip(*columns, strict=True))) == 1 else axes
        inputs, outputs, kernel, stride, dilation, padding = (
            "".join(f"{key}{axis}{value}" for axis, value in zip(axes, column, strict=False) if value >= 0)
            for key, column in zip(_AXIS_KEYS, columns, strict=True)
        )
        return (
            f"g{self.groups}" * (self.groups > 1)
            + f"mb{self.batch}" * (self.batch != 2)
            + f"ic{self.in_channels}{inputs}oc{self.out_channels}{outputs}{kernel}"
            + f"{stride * (max(self.stride) > 1)}{padding}{dilation * any(gaps)}"
        )


class _Axis(NamedTuple):
    in_size: int
    out_size: int
    kernel: int
    stride: int
    dilation: int
    padding: tuple[int, int]


def parse(text: str, batch: int | None = None, *, transposed: bool = False) -> Problem:
    """Read one problem. ``batch`` overrides its ``mb``.

    If ``transposed``, the text describes a transposed convolution, and the result is the convolution that it reverses.
    """
    given, name = _entries(text.strip())
    for key in ("ic", "oc"):
        if key not in given:
            raise InvalidArgument(f"key {key!r} is missing")
        if given[key] % given.get("g", 1):
            raise InvalidArgument(f"key 'g': {given['g']} groups do not divide {key}{given[key]}")
    if transposed:
        given = {{"i": "o", "o": "i"}.get(key[0], key[0]) + key[1:]: value for key, value in given.items()}
    axes = [_axis(given, axis) for axis in _source_axes(given)]
    columns: dict[str, Any] = dict(zip(_Axis._fields, zip(*axes, strict=True), strict=True))
    batch = given.get("mb", 2) if batch is None else batch
    problem = Problem(batch, given.get("g", 1), given["ic"], given["oc"], **columns)
    for tensor, shape in ("src", problem.src_shape), ("weights", problem.weights_shape), ("dst", problem.dst_shape):
        if math.prod(filter(None, shape)) > MAX_ELEMENTS:
            raise InvalidArgument(f"{tensor} would have shape {shape}, over the limit of 2**48 elements")
    # benchdnn's own files join layers of one shape with "&".
    layers = name.replace('"', "").split("&")
    repeats = sum(int(count[1]) if (count := _REPEATS.search(layer)) else 1 for layer in layers)
    return replace(problem, name="&".join(_REPEATS.sub("", layer) for layer in layers), repeats=repeats)


def load(path: str | os.PathLike[str], batch: int | None = None) -> list[Problem]:
    """Read a file of problems, and those that it lists."""
    problems = []
    for place, word in words_in(read_lines(path), str(path), Path(path).parent):
        with located(place):
            problems.append(parse(word, batch))
    return problems


def _entries(text: str) -> tuple[dict[str, int], str]:
    """The value of each key, and the name."""
    if text.startswith("-"):
        raise InvalidArgument(f"{text.partition('=')[0][:40]} is a benchdnn option, and pdkit reads only problems")
    given: dict[str, int] = {}
    position = 0
    while position < len(text) and text[position] not in "nN":
        entry = _ENTRY.match(text, position)
        if entry is None:
            after = f" after {text[:position][-20:]!r}" if position else ""
            raise InvalidArgument(f"expected a key such as 'ic'{after}, and found {text[position:][:20]!r}")
        key, digits, position = entry[1].lower(), entry[2], entry.end()
        if key not in _KEYS:
            raise InvalidArgument(
                f"unknown key {key[:20]!r}; the keys are g, mb, ic, oc, and i, o, k, s, p or d before d, h or w"
            )
        if digits is None:
            raise InvalidArgument(f"key {key!r} has no value")
        lowest = int(key in _POSITIVE)
        if len(digits) > 20 or not lowest <= int(digits) <= MAX_STEP:
            raise InvalidArgument(f"key {key!r} must be from {lowest} to {MAX_STEP}, not {digits[:30]}")
        given[key] = int(digits)
    return given, text[position + 1 :]


def _source_axes(given: dict[str, int]) -> str:
    """For each spatial axis, the letter whose keys describe it."""
    used = "".join(
        axis for axis in _AXES if any(given.get(key + axis, key == "s") != (key == "s") for key in _AXIS_KEYS)
    )
    if not used:
        raise InvalidArgument("keys 'ih' and 'kh' are missing, or for one axis 'iw' and 'kw'")
    if used in ("dh", "dw"):
        raise InvalidArgument(f"key {'iw' if used == 'dh' else 'ih'!r} is missing: give all three axes, or only d")
    return {"d": "ddd", "h": "hh"}.get(used, used)


def _axis(given: dict[str, int], axis: str) -> _Axis:
    size, out, kernel, stride, gaps, before = (given.get(key + axis) for key in _AXIS_KEYS)
    # benchdnn has no empty inputs, but pdkit's own log may, and then it states the output too.
    if size is None or not (size or out):
        raise InvalidArgument(f"key 'i{axis}' is missing or 0")
    if not kernel:
        raise InvalidArgument(f"key 'k{axis}' is missing or 0")
    stride, dilation = stride or 1, (gaps or 0) + 1
    reach = (kernel - 1) * dilation + 1
    if not out:
        before = before or 0
        out = (size + 2 * before - reach) // stride + 1
        if out < 1:
            raise InvalidArgument(
                f"key 'k{axis}': the kernel spans {reach}, which does not fit i{axis}{size} with p{axis}{before}"
            )
    total = (out - 1) * stride + reach - size
    if before is None:
        before = total // 2 if total >= 0 else -(-total // 2)
    # Several right paddings give this output. A framework would most likely have asked for an even one, or none.
    after = next(after for after in (before, 0, total - before) if 0 <= before + after - total < stride)
    if max(abs(before), abs(after), dilation) > MAX_STEP:
        raise InvalidArgument(f"keys 'o{axis}' and 'd{axis}' need a padding or dilation over {MAX_STEP}")
    return _Axis(size, out, kernel, stride, dilation, (before, after))
