"""``pdkit run``: run an ONNX model, and report on it. Importing this needs the ``onnx`` extra."""

import argparse
import dataclasses
import importlib
import math
import re
import time
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit.cli import saving
from pdkit.cli.commands import Row
from pdkit.cli.comparison import difference, tolerance_for
from pdkit.cli.display import aligned
from pdkit.cli.models import MADE_UP, make_feed
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx import InferenceSession
from pdkit.interop.onnx.checks import printable

_PROFILED_RUNS = 3
_NODES_SHOWN = 3
_RANDOM = re.compile("Random|Bernoulli|Multinomial")


def run_model(options: argparse.Namespace) -> Row:
    """What ``--json`` prints. Its status is "passed" unless a check failed, or ONNX Runtime declined the model."""
    peer = _onnx_runtime() if options.check else None
    feed, origins = make_feed(options.model, options.inputs, options.shapes or ())
    if options.save:
        saving.check_path(options.save, [options.model, *origins.values()])
    start = time.perf_counter()
    session = InferenceSession(options.model, algorithm=options.algorithm)
    loaded = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = session.run(None, feed)
    report: Row = {"status": "passed", "load_ms": (loaded - start) * 1e3}
    report["first_run_ms"] = (time.perf_counter() - loaded) * 1e3
    report["notes"] = [str(warning.message) for warning in caught]

    names = [output.name for output in session.get_outputs()]
    arrays = list(_flattened(names, results))
    report["inputs"] = [_described(name, array) | {"from": origins[name]} for name, array in feed.items()]
    report["outputs"] = [_described(name, array) for name, array in arrays]
    if options.save:
        saving.save(options.save, arrays)
    if options.profile:
        runs = [session.explain(feed) for _ in range(_PROFILED_RUNS)]
        steps = min(runs, key=lambda steps: sum(step.seconds for step in steps))
        report["steps"] = [dataclasses.asdict(step) for step in sorted(steps, key=lambda step: -step.seconds)]
    if peer is not None:
        op_types = {op_type for step in session.explain(feed) for op_type in step.op_types}
        usual = tolerance_for(op_types, [*feed.values(), *dict(arrays).values()])
        tolerance = usual if options.tolerance is None else options.tolerance
        _check(report, peer, options.model, feed, arrays, tolerance)
        if report["status"] == "failed" and any(map(_RANDOM.search, op_types)):
            report["notes"].append("the model draws random numbers, which differ between any two engines")
        elif report["status"] == "failed" and not set(origins.values()).isdisjoint(MADE_UP):
            report["notes"].append("on made-up inputs a result may be all rounding error, so try real ones")
    return report


def _flattened(names: list[str], values: list[Any]) -> Iterator[tuple[str, Array]]:
    """A sequence's items are numbered, and an empty optional is left out."""
    for name, value in zip(names, values, strict=True):
        if isinstance(value, list):
            yield from _flattened([f"{printable(name)}.{index}" for index in range(len(value))], value)
        elif value is not None:
            yield printable(name), np.asarray(value)


def _described(name: str, array: Array) -> Row:
    return {"name": printable(name), "dtype": array.dtype.name, "shape": list(array.shape)}


def _onnx_runtime() -> ModuleType:
    try:
        return importlib.import_module("onnxruntime")
    except ImportError:
        raise InvalidArgument("--check compares with ONNX Runtime: pip install onnxruntime") from None


def _check(
    report: Row, peer: ModuleType, model: str, feed: dict[str, Array], arrays: list[tuple[str, Array]], tolerance: float
) -> None:
    """Adds each output's difference from ONNX Runtime's to the report, and the verdict."""
    settings = peer.SessionOptions()
    settings.log_severity_level = 4
    try:
        session = peer.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
        wanted = dict(_flattened([output.name for output in session.get_outputs()], session.run(None, feed)))
    except Exception as error:  # its errors share no other base
        report["status"] = "declined"
        report["notes"].append(f"ONNX Runtime cannot run this model: {printable(str(error))}")
        return
    differences = [difference(array, wanted.get(name)) for name, array in arrays]
    for output, amount in zip(report["outputs"], differences, strict=True):
        output["difference"] = amount if math.isfinite(amount) else None  # JSON has no infinity
    agrees = max(differences, default=0) <= tolerance and wanted.keys() == dict(arrays).keys()
    report.update(tolerance=tolerance, status="passed" if agrees else "failed")


def report_lines(report: Row) -> Iterator[str]:
    if "steps" in report:
        yield from _profile(report["steps"])
        yield ""
    table = []
    for role in "input", "output":
        for value in report[f"{role}s"]:
            shape = "x".join(map(str, value["shape"])) or "scalar"
            table.append([role, value["name"], value["dtype"], shape, _remark(value)])
    yield from aligned(table)
    yield f"loaded in {report['load_ms']:.1f} ms, first run in {report['first_run_ms']:.1f} ms"
    yield from (f"note: {note}" for note in report["notes"])
    if "tolerance" in report:
        verdict = "agrees with" if report["status"] == "passed" else "DIFFERS from"
        yield f"{verdict} ONNX Runtime, at a tolerance of {report['tolerance']:g}"


def _remark(value: Row) -> str:
    if "difference" not in value:
        return printable(value.get("from", ""))
    if value["difference"] is None:
        return "differs in shape, text, NaN or infinity"
    return f"differs by {value['difference']:.2g}"


def _profile(steps: list[Row]) -> Iterator[str]:
    total = sum(step["seconds"] for step in steps)
    table = [["ms", "share", "implementation", "operators", "nodes"]]
    for step in steps:
        times = [f"{step['seconds'] * 1e3:.3f}", f"{step['seconds'] / (total or 1):.1%}"]
        implementation = step["implementation"] + " (fallback)" * step["fallback"]
        nodes = ", ".join(step["nodes"][:_NODES_SHOWN]) + ", ..." * (len(step["nodes"]) > _NODES_SHOWN)
        table.append([*times, implementation, "+".join(dict.fromkeys(step["op_types"])), nodes])
    table.append([f"{total * 1e3:.3f}", "", f"total of {len(steps)} steps", "", ""])
    return aligned(table, right={0, 1})
