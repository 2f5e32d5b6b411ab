"""Make a failing case smaller, and write it as a program."""

import contextlib
import dataclasses
import inspect
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pdkit.attributes import Attributes, Scale, ZeroPoint
from pdkit.errors import InvalidArgument
from pdkit.memory import MemoryDesc, dense_strides
from pdkit.post_ops import Eltwise, PostOp
from pdkit.testing.case import AnyCase, changed, with_attributes
from pdkit.testing.kinds import kind_of


def simpler_cases(case: AnyCase) -> Iterator[AnyCase]:
    """Cases that each have one thing less. Some may be invalid."""
    for changes in (*_fewer_features(case), *kind_of(case.base).smaller(case)):
        with contextlib.suppress(InvalidArgument):
            simpler = changed(case, **changes)
            if simpler != case:
                yield simpler


def _fewer_features(case: AnyCase) -> Iterator[dict[str, Any]]:
    for field in dataclasses.fields(case):
        if field.default is not dataclasses.MISSING and field.name != "groups":
            yield {field.name: field.default}
    for name in ("pre_ops", "post_ops"):
        chain = getattr(case.attr, name)
        for at in range(len(chain)):
            yield {"attr": with_attributes(case, **{name: chain[:at] + chain[at + 1 :]}).attr}
    for name in ("scales", "zero_points"):
        table = getattr(case.attr, name)
        for key in table:
            yield {"attr": with_attributes(case, **{name: {k: v for k, v in table.items() if k != key}}).attr}


def program(implementation: type, case: AnyCase, tolerance: float | None) -> str:
    name, module = implementation.__name__, implementation.__module__
    importable = module != "__main__" and implementation.__qualname__ == name
    option = "" if tolerance is None else f", tolerance={tolerance!r}"
    return (
        "import pdkit.testing\n"
        + f"from {module} import {name}\n" * importable
        + f"case = {source(case)}\npdkit.testing.check_implementation({name}, [case]{option})"
    )


def source(value: Any) -> str:
    """An expression for a value, less the arguments that have their defaults."""
    if isinstance(value, MemoryDesc):
        plain = value.strides == dense_strides(value.shape, value.dtype.itemsize)
        return f"pdkit.MemoryDesc({value.shape}, {value.dtype.name!r}{'' if plain else f', {value.strides}'})"
    if isinstance(value, Eltwise) and value == Eltwise(value.name):
        return f"pdkit.Eltwise({value.name!r})"
    if isinstance(value, Attributes | AnyCase | Scale | ZeroPoint | PostOp):
        arguments = []
        for name, parameter in inspect.signature(type(value)).parameters.items():
            item = getattr(value, name)
            if parameter.default is parameter.empty:
                arguments.append(source(item))
            elif item != parameter.default and not (isinstance(item, Mapping) and not item):
                arguments.append(f"{name}={source(item)}")
        return f"pdkit.{'testing.' * isinstance(value, AnyCase)}{type(value).__name__}({', '.join(arguments)})"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {source(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple):
        return f"({', '.join(map(source, value))}{',' * (len(value) == 1)})"
    if isinstance(value, type):
        return f"pdkit.{value.__name__}"
    if isinstance(value, np.dtype):
        return repr(value.name)
    return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)
