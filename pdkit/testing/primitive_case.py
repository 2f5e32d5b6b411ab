"""One problem of a primitive other than convolution."""

import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from typing import Any, Self

from pdkit._arguments import as_flag, is_one_of
from pdkit._arrays.dtypes import BYTES
from pdkit._framework.descriptor import PrimitiveDescriptor, described
from pdkit._runtime.lazy import Lazy
from pdkit.attributes import NO_ATTRIBUTES, Attributes, changed_attributes, checked_attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc
from pdkit.primitives.convolution.base import Convolution
from pdkit.testing.case import CALLS, PACKING_CALLS, AnyCase, dense_desc, smaller_counts


@dataclasses.dataclass(frozen=True)
class PrimitiveCase(AnyCase):
    """A problem of any of pdkit's primitives but convolution, and a way to call it.

    Parameters
    ----------
    descriptor : type
        Such as ``pdkit.Pooling``.
    arguments : dict
        Those of its ``create``, less ``dst`` and ``attr``.
    dtype : str, optional
        The result's type.
    mixed_layouts : bool
        Whether the result has channels last if the source has them first, and the other way round.
    attr : Attributes
    call : str
        As in ``Case``. "infinity" puts minus infinity in the source, and "offset" moves it far from 0.

    Examples
    --------
    >>> case = pdkit.testing.PrimitiveCase(pdkit.Elementwise, {"src": pdkit.MemoryDesc((2, 3), "f4")}, dtype="int8")
    >>> case.problem()["dst"]
    MemoryDesc((2, 3), 'int8', (3, 1))
    """

    descriptor: type[PrimitiveDescriptor]
    arguments: Mapping[str, Any] = dataclasses.field(hash=False)
    _: dataclasses.KW_ONLY
    dtype: str | None = None
    mixed_layouts: bool = False
    attr: Attributes = NO_ATTRIBUTES
    call: str = "plain"

    def __post_init__(self) -> None:
        cls: Any = self.descriptor
        if not (isinstance(cls, type) and issubclass(cls, PrimitiveDescriptor)) or issubclass(cls, Convolution):
            raise InvalidArgument(f"descriptor must be such as pdkit.Pooling, not {cls!r}; a convolution takes a Case")
        if not (isinstance(self.arguments, Mapping) and isinstance(self.arguments.get("src"), MemoryDesc)):
            raise InvalidArgument(f"arguments must be a dict with a MemoryDesc as 'src', not {self.arguments!r}")
        try:
            inspect.signature(cls.describe).bind(None, **self.arguments)
        except TypeError as error:
            raise InvalidArgument(f"these are not the arguments of {cls.__name__}: {error}") from None
        if not is_one_of(self.call, CALLS):
            raise InvalidArgument(f"call must be one of {CALLS}, not {self.call!r}")
        if self.call in PACKING_CALLS and "weights" not in self.arguments:
            raise InvalidArgument(f"there are no weights to pack, so call cannot be {self.call!r}")
        vars(self).update(arguments=dict(self.arguments), attr=checked_attributes(self.attr))
        vars(self)["mixed_layouts"] = as_flag(self.mixed_layouts, "mixed_layouts")

    @property
    def base(self) -> type[PrimitiveDescriptor]:
        return self.descriptor

    def problem(self) -> dict[str, Any]:
        """The arguments of a descriptor."""
        problem = {**self.arguments, "attr": self.attr}
        if self.dtype or self.mixed_layouts:
            usual = self._usual_result
            last = not self._has_channels_last() if self.mixed_layouts else usual.channels_last
            problem["dst"] = dense_desc(usual.shape, self.dtype or usual.dtype.name, last)
        if self.call in PACKING_CALLS and "reuses_weights" in inspect.signature(self.descriptor.describe).parameters:
            problem["reuses_weights"] = True
        return problem

    @Lazy
    def _usual_result(self) -> MemoryDesc:
        attr = changed_attributes(self.attr, post_ops=())  # their operands may not fit yet
        return described(self.descriptor, {**self.arguments, "attr": attr}).outputs["dst"]

    def _sums_shape(self) -> Dims:
        return self._usual_result.shape

    def _has_channels_last(self) -> bool:
        return bool(self.arguments["src"].channels_last)

    def _with_mixed_layouts(self) -> Self:
        return dataclasses.replace(self, mixed_layouts=True)

    def _typed(self, source: str, weights: str) -> Self:
        """Other inputs, such as a bias, follow a floating-point source."""
        types = {} if source in BYTES else dict.fromkeys(self._arrays(), source)
        types |= {name: weights for name in self._arrays() if name.startswith("weights")} | {"src": source}
        retyped = {name: _like(self.arguments[name], dtype=dtype) for name, dtype in types.items()}
        return dataclasses.replace(self, arguments={**self.arguments, **retyped})

    def _stored_as(self, result: str) -> Self:
        return dataclasses.replace(self, dtype=result)

    def _arrays(self) -> dict[str, MemoryDesc]:
        return {name: value for name, value in self.arguments.items() if isinstance(value, MemoryDesc)}


def with_arguments(case: PrimitiveCase, **arguments: Any) -> PrimitiveCase:
    return dataclasses.replace(case, arguments={**case.arguments, **arguments})


def _like(desc: MemoryDesc, shape: Dims | None = None, dtype: str | None = None) -> MemoryDesc:
    return dense_desc(desc.shape if shape is None else shape, dtype or desc.dtype.name, desc.channels_last)


def smaller_arguments(case: PrimitiveCase) -> Iterator[dict[str, Any]]:
    """The arguments less an optional one, or with something simpler in them. Many make no valid problem."""
    arguments, arrays = dict(case.arguments), case._arrays()
    for name, parameter in inspect.signature(case.descriptor.describe).parameters.items():
        if name in arguments and name not in ("src", "weights") and parameter.default is not parameter.empty:
            yield {key: value for key, value in arguments.items() if key != name}
    yield arguments | {name: dense_desc(desc.shape, "float32", desc.channels_last) for name, desc in arrays.items()}
    yield arguments | {name: dense_desc(desc.shape, desc.dtype.name) for name, desc in arrays.items()}
    # Arrays that must agree on a size shrink together.
    for size in sorted({size for desc in arrays.values() for size in desc.shape}):
        for new in smaller_counts(size, 1):
            shapes = {name: tuple(new if old == size else old for old in desc.shape) for name, desc in arrays.items()}
            yield arguments | {name: _like(arrays[name], shape) for name, shape in shapes.items()}
    for name, desc in arrays.items():
        yield from (arguments | {name: _like(desc, shape)} for shape in _smaller(desc.shape))
    for name in sorted(arguments.keys() - arrays.keys() - {"axis"}):
        yield from (arguments | {name: value} for value in _smaller(arguments[name]))


def _smaller(value: Any) -> Iterator[Any]:
    """A number or nested tuples of them, with one number lowered. A table of positions is cut in half instead."""
    if type(value) is int:
        yield from smaller_counts(value, 1)
    elif type(value) is list and len(value) > 1:
        yield from (value[: len(value) // 2], value[len(value) // 2 :])
    elif type(value) is tuple:
        for at, entry in enumerate(value):
            yield from ((*value[:at], smaller, *value[at + 1 :]) for smaller in _smaller(entry))
