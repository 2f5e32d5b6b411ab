"""``pdkit run``: run an ONNX model, and report on it. Importing this needs the ``onnx`` extra."""

import argparse
import dataclasses
import time
import warnings
from collections.abc import Iterator

from pdkit._arrays.intake import Array
from pdkit.cli import saving
from pdkit.cli.commands import Row
from pdkit.cli.display import aligned
from pdkit.cli.models import MADE_UP, make_feed
from pdkit.cli.verdict import Check, flattened
from pdkit.interop.onnx import InferenceSession
from pdkit.interop.onnx.checks import printable

_PROFILED_RUNS = 3
_NODES_SHOWN = 3


def run_model(options: argparse.Namespace) -> Row:
    """What ``--json`` prints. Its status is "passed" unless a check failed, or ONNX Runtime declined the model."""
    check = Check(options.model, options.algorithm, options.tolerance) if options.check else None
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
    arrays = list(flattened(names, results))
    report["inputs"] = [_described(name, array) | {"from": origins[name]} for name, array in feed.items()]
    report["outputs"] = [_described(name, array) for name, array in arrays]
    if options.save:
        saving.save(options.save, arrays)
    if options.profile:
        runs = [session.explain(feed) for _ in range(_PROFILED_RUNS)]
        steps = min(runs, key=lambda steps: sum(step.seconds for step in steps))
        report["steps"] = [dataclasses.asdict(step) for step in sorted(steps, key=lambda step: -step.seconds)]
    if check is not None:
        check.judge(report, feed, arrays, is_made_up=not set(origins.values()).isdisjoint(MADE_UP))
    return report


def _described(name: str, array: Array) -> Row:
    return {"name": printable(name), "dtype": array.dtype.name, "shape": list(array.shape)}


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
        by_layer = " and of one level for each layer" * ("layers" in report)
        yield f"{verdict} ONNX Runtime, at a tolerance of {report['tolerance']:g}{by_layer}"
        if report.get("layers", {}).get("fault"):
            yield f"given ONNX Runtime's inputs, {report['layers']['fault']}"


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
