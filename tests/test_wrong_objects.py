"""Whatever kind of object a public argument is given, the call returns or raises ``pdkit.Error``.

The calls come from ``__all__`` and their arguments from the signatures. A new call fails here until there are
valid arguments for it in valid_arguments.py.
"""

import collections
import contextlib
import decimal
import fractions
import functools
import importlib
import inspect
import random
import re
import traceback
from inspect import Parameter
from pathlib import Path

import numpy as np
import pytest

import pdkit
from pdkit import MemoryDesc
from pdkit._framework import dispatch
from pdkit._framework.scratchpad import Scratchpad
from tests.support import assert_same, using_threads
from tests.valid_arguments import special_arguments, usual_arguments

API = (Path(__file__).parent.parent / "docs/api.md").read_text("utf-8")
# SciPy's functions raise its classes of error, and have a test of their own.
MODULES = re.findall(r"^## `(pdkit(?!.interop.scipy)[\w.]*)`$", API, re.MULTILINE)
# pdkit makes these and hands them out. The rest are enums, which raise what every enum does.
NOT_FOR_CALLING = {"Context", "Outcome", "Report", "Strategy", "ExecutionMode", "GraphOptimizationLevel"}
# Bases with no arguments of their own.
NOT_FOR_CALLING |= {"PrimitiveDescriptor", "Convolution", "GpuConvolutionForward"}
NOT_FOR_CALLING |= {"GpuConvolutionBackwardData", "GpuConvolutionBackwardWeights"}
NESTED_PER_ARGUMENT = 25

signature = functools.lru_cache(1)(inspect.signature)


def without_end():
    yield from [1] * 1000
    raise MemoryError("an endless iterator would have used it all")


def wrong_objects():
    """New ones each time, since a call may use up an iterator or write to an array."""
    circular = []
    circular.append(circular)
    return [
        *(None, True, -1, 0, 2**70, 1.5, np.nan, np.inf, 1j, fractions.Fraction(1, 2), decimal.Decimal(1)),
        *("text", "", "f4,(", b"\x01", object(), int, len, np, ..., slice(2), np.dtype("f4"), np.float32),
        *([], (), {}, {1}, [None], [[1], [2, 3]], circular, {"src": object()}, {1: []}, collections.deque([1])),
        *(iter([1]), without_end(), np.datetime64(1, "D"), np.array(1), np.array(None), np.ones(0), np.ones(2)),
        *(np.ones((2, 2), int), np.array(["a", "b"]), np.zeros(1, "f4,i4"), np.ones(1, complex), memoryview(b"ab")),
        *(np.ma.masked, np.ma.array([1, 1]), np.ma.array([1], mask=[1]), np.ones((1, 1), int).view(np.matrix)),
        *(MemoryDesc((), "f4"), pdkit.Eltwise("relu"), pdkit.Attributes(), pdkit.Conv, pdkit.ConvolutionForward),
    ]


WRAPPERS = [
    lambda value: [value],
    lambda value: (value, value),
    lambda value: ((value, value),),
    lambda value: (1, 2, value),
    lambda value: {"src": value},
    lambda value: {"weights": value},
    lambda value: [pdkit.Binary("add", value)],
    lambda value: [pdkit.PRelu(value)],
    lambda value: [pdkit.Depthwise(value)],
    *(
        lambda value, name=name: [pdkit.Depthwise(np.ones((2, 1, 1), "f4"), **{name: value})]
        for name in ("bias", "stride", "padding", "scales", "zero_points", "src_dtype")
    ),
]


def valid(name, function):
    usual, parameters = usual_arguments(), signature(function).parameters
    required = [key for key, each in parameters.items() if each.default is each.empty and each.kind != each.VAR_KEYWORD]
    arguments = {key: usual[key] for key in required if key in usual} | special_arguments(name)
    if hasattr(getattr(function, "__self__", None), "describe") and not name.endswith(".pack"):  # create and explain
        described = inspect.signature(function.__self__.describe).parameters.values()
        arguments = {each.name: each.default for each in described if each.default is not each.empty} | arguments
    missing = [key for key in required if key not in arguments and parameters[key].kind != Parameter.VAR_POSITIONAL]
    assert not missing, f"add valid values of {missing} for {name} to special_arguments"
    return arguments


def call(function, arguments):
    positional, keywords = [], dict(arguments)
    for key, parameter in signature(function).parameters.items():
        if parameter.kind == parameter.VAR_POSITIONAL:
            positional += keywords.pop(key, ())
        elif (
            parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
            and key in keywords
            and (parameter.default is parameter.empty or key == "state")  # operands follow a recurrent layer's state
        ):
            positional.append(keywords.pop(key))
    return function(*positional, **keywords)


def public_calls(module):
    """Each function and constructor with its name, and the calls of what the constructors make."""
    for key in sorted(set(importlib.import_module(module).__all__) - NOT_FOR_CALLING):
        name, value = f"{module}.{key}", getattr(importlib.import_module(module), key)
        if not callable(value) or (isinstance(value, type) and issubclass(value, Exception)):
            continue
        is_class = isinstance(value, type)
        if is_class and issubclass(value, pdkit.PrimitiveDescriptor):
            yield f"{name}.explain", value.explain
            yield f"{name}.create", value.create
            value = value.create
        else:
            yield name, value
        if is_class and callable(made := call(value, valid(name, value))):
            yield f"{name}()", made
        if key == "InferenceSession":
            yield from ((f"a session's {method}", getattr(made, method)) for method in ("run", "explain"))
        if hasattr(value, "of"):
            yield f"{name}.of", value.of


def further_calls():
    """Those that ``__all__`` does not lead to, and 8-bit ones, without which no scale's value is looked at."""
    data, weights = MemoryDesc((1, 2, 4), "u1"), MemoryDesc((2, 2, 1), "i1")
    chain = [
        pdkit.Binary("add", MemoryDesc((1, 2, 4), "f4")),
        pdkit.Depthwise(MemoryDesc((2, 1, 1), "i1"), src_dtype="u1"),
    ]
    attr = pdkit.Attributes(scales={"src": pdkit.Scale()}, zero_points={"src": pdkit.ZeroPoint()}, post_ops=chain)
    yield "ConvolutionForward() in 8 bits", pdkit.ConvolutionForward.create(src=data, weights=weights, attr=attr)
    yield "ConvolutionForward.pack", pdkit.ConvolutionForward.create(src=data, weights=weights).pack
    yield "Conv() in 8 bits", pdkit.Conv(np.ones((2, 2, 1), "i1"), post_ops=[pdkit.Binary("add")])
    yield from ((f"{each.__name__} in 8 bits", each) for each in (pdkit.conv, pdkit.conv_transpose, pdkit.Conv))
    yield from ((f"{each.__name__} in 8 bits", each) for each in (pdkit.matmul, pdkit.Linear, pdkit.LSTM))
    yield from ((f"{each.__name__} in groups", each) for each in (pdkit.matmul, pdkit.Linear))
    yield "Linear() in 8 bits", pdkit.Linear(np.ones((2, 2), "i1"), post_ops=[pdkit.Binary("add")])
    yield "resize by a factor", pdkit.resize
    yield "Normalization in groups", pdkit.Normalization.create
    yield "book", lambda name, shape, dtype, alignment=128: Scratchpad().book(name, shape, dtype, alignment=alignment)


def trials(name, function, rng):
    """Valid arguments with one replaced, by each wrong object and by a sample of them inside containers."""
    parameters, good = signature(function).parameters, valid(name, function)
    call(function, good)
    for key in {key: None for key, each in parameters.items() if each.kind != each.VAR_KEYWORD} | good:
        wrong = wrong_objects()
        for value in rng.sample(wrong_objects(), NESTED_PER_ARGUMENT):
            with contextlib.suppress(pdkit.Error):
                wrong.append(rng.choice(WRAPPERS)(value))
        for value in wrong:
            if key in parameters and parameters[key].kind == Parameter.VAR_POSITIONAL:
                usual = tuple(good.get(key) or [None])
                for at in range(len(usual)):
                    yield key, good | {key: (*usual[:at], value, *usual[at + 1 :])}
            else:
                yield key, good | {key: value}


def marks(module):
    return [pytest.mark.peers] if module.startswith(("pdkit.gpu", "pdkit.interop")) else []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("module", [pytest.param(module, marks=marks(module)) for module in MODULES])
def test_only_results_and_pdkit_errors_come_out(module, monkeypatch):
    monkeypatch.setattr(dispatch, "_registered", dispatch._registered.copy())
    escaped, refused = {}, 0
    with using_threads(None):
        for name, function in [*public_calls(module), *(further_calls() if module == "pdkit" else ())]:
            for key, arguments in trials(name, function, random.Random(name)):
                try:
                    call(function, arguments)
                except pdkit.Error:
                    refused += 1
                except Exception as error:
                    frame = traceback.extract_tb(error.__traceback__)[-1]
                    place = f"{Path(frame.filename).name}:{frame.lineno}"
                    escaped.setdefault((place, type(error)), f"{place} {name}({key}={arguments[key]!r}): {error!r}")
    assert refused
    assert not escaped, "\n".join(sorted(escaped.values()))


@pytest.mark.parametrize(
    "steps", [np.ma.masked_array([2, 1]), np.array([2, 1]), collections.deque([2, 1]), range(2, 0, -1)]
)
def test_any_short_sequence_of_integers_serves_as_geometry(steps):
    x, w = np.arange(50.0).reshape(1, 2, 5, 5), np.ones((2, 1, 2, 2))

    def convolve(steps):
        entry = pdkit.Depthwise(w, stride=steps, padding=steps)
        return pdkit.conv(x, w, groups=2, stride=steps, padding=steps, dilation=steps, post_ops=[entry])

    assert_same(convolve(steps), convolve((2, 1)))


@pytest.mark.parametrize("stride", [np.ma.masked_array([1, 1], mask=[0, 1]), np.ma.masked_array(1, mask=True)])
def test_a_masked_stride_is_refused(stride):
    w = np.ones((1, 1, 1, 1))
    for make in pdkit.Conv, pdkit.Depthwise:
        with pytest.raises(pdkit.InvalidArgument, match="stride must be an integer"):
            make(w, stride=stride)
