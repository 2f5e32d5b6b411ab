"""What an implementation's declarations say to a problem, before its own code is asked."""

import functools
from typing import Any

from pdkit._arrays.dtypes import type_names
from pdkit._framework.dispatch import is_built_in
from pdkit.attributes import LATER_FEATURES
from pdkit.errors import InvalidArgument

# What an implementation must declare: features, and each input's type and device, after its name.
Needs = tuple[frozenset[str], tuple[tuple[str, str, str], ...]]


# The names in ``supports`` that change what ``execute`` is handed, and not which calls a class can serve.
_COPY_SAVERS = frozenset({"pre_ops", "channel_slices", "strided_views"})


def drop_copy_savers(cls: Any) -> None:
    """A user's ``execute`` that replaces a built-in one must not get the views and pre-ops that only that can take."""
    if is_built_in(cls) or not isinstance(cls.supports, frozenset | set | tuple | list):
        return
    for base in filter(is_built_in, cls.__mro__):
        savers = _COPY_SAVERS.intersection(vars(base).get("supports", ()), cls.supports)
        if savers and cls.execute is not base.execute:
            cls.supports = frozenset(cls.supports) - savers


def refusal(implementation: Any, needs: Needs) -> str | None:
    """Why a descriptor declines for its ``supports``, ``dtypes`` or ``devices``, if it does."""
    extras = implementation.attr.extras
    if extras and is_built_in(type(implementation)) and (namesakes := LATER_FEATURES.intersection(extras)):
        return f"does not support the extra {min(namesakes)}"
    supports, dtypes, devices = implementation.supports, implementation.dtypes, implementation.devices
    if type(supports) is frozenset and type(dtypes) is tuple and type(devices) is tuple:
        return _refusal(needs, supports, dtypes, devices)
    if isinstance(supports, str):
        raise InvalidArgument(f"{implementation.name}.supports must be a set of names, such as {{{supports!r}}}")
    if isinstance(dtypes, str | type):
        raise InvalidArgument(f"{implementation.name}.dtypes must be a collection of types, such as ({dtypes!r},)")
    return _refusal(needs, frozenset(supports), tuple(dtypes), tuple(devices))


@functools.lru_cache(256)
def _refusal(needs: Needs, supports: frozenset[str], dtypes: tuple[Any, ...], devices: tuple[str, ...]) -> str | None:
    """Why a class with these declarations declines, if it does."""
    features, inputs = needs
    if undeclared := features - supports:
        return f"does not support {', '.join(sorted(undeclared))}"
    for name, dtype, device in inputs:
        if device not in devices and device.partition(":")[0] not in devices:
            return f"{name} is on {device}, not {' or '.join(devices)}"
        if dtype not in type_names(dtypes):
            return f"{name} is {dtype}, not {' or '.join(type_names(dtypes))}"
    return None
