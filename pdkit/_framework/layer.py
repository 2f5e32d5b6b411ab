"""What every primitive's layers share: their own copy of the parameters, a cache of plans, and pickling."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from pdkit._arrays.dtypes import INT32
from pdkit._arrays.intake import Array, as_data
from pdkit._framework import dispatch
from pdkit._framework.functions import as_returned, checked_outs
from pdkit._framework.layouts import copy_as
from pdkit._framework.operation import Operation
from pdkit._framework.options import Options, as_arrays
from pdkit._framework.plan import Plans
from pdkit._runtime import caches
from pdkit._runtime.pickles import unversioned
from pdkit.attributes import keyed_by_argument
from pdkit.errors import InvalidArgument
from pdkit.memory import MemoryDesc
from pdkit.post_ops import Binary, Eltwise, PRelu, Stage, Sum

REMEMBERED_PLANS = 64


class Argument:
    """A read-only attribute that gives back an argument of the layer's constructor, in its checked form."""

    def __init__(self, keyword: str | None = None) -> None:
        self._keyword = keyword

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, layer: Layer | None, owner: type | None = None) -> Any:
        if layer is None:
            return self
        if self._name in vars(layer):
            return vars(layer)[self._name]
        if "_operation" not in vars(layer):
            raise AttributeError(f"{type(layer).__name__!r} object has no attribute {self._name!r} yet")
        value = arguments_of(layer)[self._keyword or self._name]
        return MappingProxyType(value) if isinstance(value, dict) else value

    def __set__(self, layer: Layer, value: Any) -> None:
        if type(layer).__module__ == "pdkit":
            raise AttributeError(f"a layer's {self._name} cannot change; make a new layer")
        vars(layer)[self._name] = value  # a subclass may keep something of its own under the name

    def __delete__(self, layer: Layer) -> None:
        if vars(layer).pop(self._name, self) is self:
            raise AttributeError(f"a layer's {self._name} cannot be deleted")


class Layer:
    """A subclass's constructor ends in ``_own``, and ``_constructor_keywords`` gives its arguments back."""

    _state_version: ClassVar[int] = 1

    def _own(self, operation: Operation) -> None:
        operation.options = operation.options.map_arrays(_owned)
        for name, array in operation.parameters.items():
            operation.parameters[name] = None if array is None else _owned(array, name)
        self._operation, self._plans = operation, Plans(REMEMBERED_PLANS)
        self._passed_operands = sum(operand is None for operand in operation.options.operands())

    def _constructor_keywords(self) -> dict[str, Any]:
        raise NotImplementedError

    def __call__(
        self,
        x: Any,
        *operands: Any,
        scales: Mapping[str, ArrayLike] | None = None,
        zero_points: Mapping[str, ArrayLike] | None = None,
        out: Any = None,
    ) -> Any:
        """Apply the layer.

        Parameters
        ----------
        x : array_like
            The data, of any size, layout and type.
        *operands : array_like
            For the Binary and PRelu entries that have none, in chain order, those of the pre-ops first.
        scales, zero_points : dict, optional
            Replace the layer's "src" and "dst" values, for this call.
        out : array, optional
            Where to write the result.
        """
        if scales is None and zero_points is None:
            result = self._plans.run(None, (x, *operands, out))
            if result is not None:
                return result
        return self._plan_and_run((x,), operands, (out,), scales, zero_points)

    def _plan_and_run(
        self, inputs: tuple[Any, ...], operands: tuple[Any, ...], outs: tuple[Any, ...], scales: Any, zero_points: Any
    ) -> Any:
        operation, key, values = self._operation, None, None
        if len(operands) != self._passed_operands:
            chains = "pre-ops and post-ops" if operation.options.pre_ops else "post-ops"
            raise InvalidArgument(
                f"the {chains} take {self._passed_operands} operands with the call, not {len(operands)}"
            )
        passed = [as_data(operand, f"operand {index}") for index, operand in enumerate(operands)]
        arrays = *operation.taken_in(operation.input_names, inputs), *passed, *checked_outs(operation, outs)
        if scales is not None or zero_points is not None:
            operation = operation.with_options(_overridden(operation, scales, zero_points))
            key, values = operation.options.quantization_keys(), operation.options.values()
        plan = self._plans.find(key, arrays)
        if plan is None:
            generation = caches.generation
            plan = operation.plan(*arrays)
            self._plans.add(key, plan, generation)
        return as_returned(plan(*arrays, values=values), outs, arrays[0])

    def __getstate__(self) -> dict[str, Any]:
        """Plain weights and settings, which load on any CPU."""
        state = {"version": self._state_version, **self._constructor_keywords()}
        for name in state.keys() & {"pre_ops", "post_ops"}:
            state[name] = [(_kind_of(entry).__name__, _fields_of(entry)) for entry in state[name]]
        if (cls := state.get("implementation")) is not None and dispatch.is_built_in(cls):
            state["implementation"] = cls.__name__
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        keywords = unversioned(state, "this layer was", self._state_version)
        kinds = {kind.__name__: kind for kind in _entry_kinds()}
        for name in keywords.keys() & {"pre_ops", "post_ops"}:
            keywords[name] = [kinds[kind](**fields) for kind, fields in keywords[name]]
        if isinstance(keywords.get("implementation"), str):
            keywords["implementation"] = dispatch.built_in_named(keywords["implementation"])
        public_class(self).__init__(self, **keywords)


def public_class(layer: Layer) -> Any:
    """The class of pdkit's that a layer's own derives from, and whose constructor takes ``arguments_of`` it."""
    return next(cls for cls in type(layer).__mro__ if cls.__module__ == "pdkit")


def arguments_of(layer: Layer) -> dict[str, Any]:
    """The values of a layer's read-only attributes, by keyword, even where a subclass hides them."""
    return layer._constructor_keywords()


def option_keywords(options: Options) -> dict[str, Any]:
    """Checked options as a constructor takes them."""
    tables = {name: dict(getattr(options, name)) for name in ("scales", "zero_points", "extras")}
    return options._asdict() | tables


def _entry_kinds() -> list[Any]:
    return [Eltwise, Sum, Binary, PRelu, *Stage.__subclasses__()]


def _kind_of(entry: Any) -> Any:
    return next(kind for kind in _entry_kinds() if isinstance(entry, kind))


def _fields_of(entry: Any) -> dict[str, Any]:
    return {field.name: getattr(entry, field.name) for field in dataclasses.fields(_kind_of(entry))}


def _owned(value: Any, name: str) -> Array:
    array = as_data(value, name)
    copy = copy_as(array, MemoryDesc(array.shape, array.dtype, device=array.device))
    if isinstance(copy, np.ndarray):
        copy.flags.writeable = False
    return copy


def _overridden(operation: Operation, scales: Any, zero_points: Any) -> Options:
    options, bias = operation.options, operation.parameters.get("bias")
    scales = as_arrays(keyed_by_argument(scales, "a call's scales", ("src", "dst")), "scales")
    zero_points = as_arrays(keyed_by_argument(zero_points, "a call's zero_points", ("src", "dst")), "zero_points")
    if "src" in scales and bias is not None and np.can_cast(bias.dtype, INT32, "same_kind"):
        raise InvalidArgument(
            "cannot override scales['src'] beside an integer bias, which is in units of the old scale; "
            "give the layer a float bias"
        )
    return options._replace(scales=options.scales | scales, zero_points=options.zero_points | zero_points)
