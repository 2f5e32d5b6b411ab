"""Every public call explains its parameters, shows a signature that can be read, and has an example that runs."""

import doctest
import enum
import importlib
import inspect
import re

import numpy as np
import pytest

import pdkit
from tests.test_docs import PUBLIC_MODULES, exported_by

MODULES = [f"pdkit{suffix}" for suffix in PUBLIC_MODULES]
HEAVY = ("pdkit.gpu", "pdkit.interop")
CONSTANTS = {"ALL_STRATEGIES", "DEFAULT_STRATEGIES", "PRODUCTS"}


def public_names():
    for module in MODULES:
        marks = [pytest.mark.peers] if module.startswith(HEAVY) else []
        for name in sorted(exported_by(module)):
            if name not in CONSTANTS and f"{module}.{name}" not in MODULES:
                yield pytest.param(module, name, id=f"{module}.{name}", marks=marks)


def section(text, *titles):
    """The names that a numpydoc docstring explains under these titles."""
    bodies = re.findall(rf"^(?:{'|'.join(titles)})\n-+\n(.*?)(?=\n\n|\Z)", text, re.MULTILINE | re.DOTALL)
    heads = [line.partition(" : ")[0] for body in bodies for line in body.splitlines() if not line.startswith(" ")]
    return set(re.findall(r"\w+", " ".join(heads)))


def parameters(call):
    if isinstance(call, type) and issubclass(call, Exception | enum.Enum | pdkit.Context):  # pdkit makes these
        return set()
    if isinstance(call, type) and issubclass(call, pdkit.PrimitiveDescriptor):  # they take what describe does
        found = list(inspect.signature(call.describe).parameters.values())[1:]
        return {each.name for each in found if each.kind != each.VAR_KEYWORD}
    return {name for name in inspect.signature(call).parameters if not name.startswith("_")}


def shortcomings(call):
    text = inspect.cleandoc(call.__doc__ or "")
    if missing := parameters(call) - section(text, "Parameters", "Attributes"):
        yield f"it does not explain {', '.join(sorted(missing))}"
    if not re.search(r"^Examples\n-+\n>>> ", text, re.MULTILINE):
        yield "it has no example"
    if (
        inspect.isfunction(call)
        and call.__annotations__.get("return") not in (None, "None")
        and "\nReturns\n" not in text
    ):
        yield "it does not say what it returns"
    # NumPy's aliases expand to hundreds of characters, unless the module has `from __future__ import annotations`.
    if parameters(call) and "numpy._typing" in str(inspect.signature(call)):
        yield "its signature spells out NumPy's aliases"


def failed_examples(call):
    """A report on the examples that fail, those of a class's own methods included."""
    members = [getattr(call, name) for name in vars(call)] if isinstance(call, type) else []
    runner, report = doctest.DocTestRunner(verbose=False), []
    for each in call, *filter(inspect.isroutine, members):
        names = {"__name__": "__main__", "np": np, "pdkit": pdkit}
        runner.run(
            doctest.DocTestParser().get_doctest(each.__doc__ or "", names, repr(each), None, 0), out=report.append
        )
    return "".join(report)


@pytest.mark.parametrize(("module", "name"), list(public_names()))
@pytest.mark.usefixtures("own_process_state")
def test_a_public_call_is_explained(module, name):
    call = getattr(importlib.import_module(module), name)
    assert list(shortcomings(call)) == []
    if report := failed_examples(call):
        pytest.fail(report, pytrace=False)


def test_each_shortcoming_is_found():
    def bare(x: np.typing.ArrayLike, y=0) -> int:
        """Parameters
        ----------
        x : array_like
            Goes with y.
        """

    def wrong():
        """>>> 1 + 1
        3
        """

    assert list(shortcomings(bare)) == [
        "it does not explain y",
        "it has no example",
        "it does not say what it returns",
        "its signature spells out NumPy's aliases",
    ]
    assert "Got:\n    2" in failed_examples(wrong)
