"""``pdkit run --check``: the verdict on a model's results. Importing this needs the ``onnx`` extra."""

import importlib
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from onnx import ModelProto

from pdkit._arrays.intake import Array
from pdkit._native import table
from pdkit.cli.commands import Row
from pdkit.cli.comparison import difference, tolerance_for
from pdkit.cli.levels import QUANTIZES, UncutError, all_nodes, first_fault, quantized_values
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx import InferenceSession
from pdkit.interop.onnx.checks import printable
from pdkit.interop.onnx.files import ModelFiles
from pdkit.interop.onnx.order import subgraphs
from pdkit.interop.onnx.tensors import dtype_of

_RANDOM = re.compile("Random|Bernoulli|Multinomial")


class _DeclinedError(Exception):
    """ONNX Runtime cannot run a model."""


class Check:
    """Compares one model with ONNX Runtime. With no ``tolerance`` it takes one from the model's types."""

    def __init__(self, path: str, algorithm: str, tolerance: float | None) -> None:
        try:
            self._peer = importlib.import_module("onnxruntime")
        except ImportError:
            raise InvalidArgument("--check compares with ONNX Runtime: pip install onnxruntime") from None
        self._path, self._algorithm, self._tolerance = path, algorithm, tolerance

    def judge(self, report: Row, feed: Mapping[str, Array], arrays: list[tuple[str, Array]], is_made_up: bool) -> None:
        """Adds each output's difference to the report, the verdict, and notes on what that means."""
        model = ModelFiles(self._path).outline()
        try:
            self._compare(report, model, feed, arrays)
        except _DeclinedError as error:
            report["status"] = "declined"
            report["notes"].append(f"ONNX Runtime cannot run this model: {printable(str(error))}")
        if report["status"] == "failed" and any(_RANDOM.match(node.op_type) for node in all_nodes(model)):
            report["notes"].append("the model draws random numbers, which differ between any two engines")
        elif report["status"] == "failed" and is_made_up:
            report["notes"].append("on made-up inputs a result may be all rounding error, so try real ones")

    def _compare(
        self, report: Row, model: ModelProto, feed: Mapping[str, Array], arrays: list[tuple[str, Array]]
    ) -> None:
        wanted = dict(flattened([value.name for value in model.graph.output], self._theirs(self._path, feed)))
        differences = [difference(array, wanted.get(name)) for name, array in arrays]
        for output, amount in zip(report["outputs"], differences, strict=True):
            output["difference"] = amount if math.isfinite(amount) else None  # JSON has no infinity

        nodes = all_nodes(model)
        graphs = model.graph, *(inner for node in nodes for inner in subgraphs(node))
        # Many 16-bit models take and give float32, so the weights' types count too.
        weights = [np.empty(0, dtype_of(tensor.data_type)) for graph in graphs for tensor in graph.initializer]
        typical = [*feed.values(), *dict(arrays).values(), *weights]
        op_types = [node.op_type for node in nodes]
        tolerance, fault = tolerance_for(op_types, typical) if self._tolerance is None else self._tolerance, None
        if self._tolerance is None and any(map(QUANTIZES.match, op_types)):
            fault = self._by_layer(report, model, feed, tolerance_for((), typical))
        agrees = max(differences, default=0) <= tolerance and wanted.keys() == dict(arrays).keys() and not fault
        report.update(tolerance=tolerance, status="passed" if agrees else "failed")

    def _by_layer(self, report: Row, model: ModelProto, feed: Mapping[str, Array], tolerance: float) -> str | None:
        try:
            fault = first_fault(self._path, feed, self._ours, self._theirs, tolerance)
        except UncutError as reason:
            report["notes"].append(f"{reason}, so only a gross fault can fail this check")
            return None
        report["layers"] = {"compared": len(quantized_values(model.graph)), "fault": fault}
        if fault and table.kernels("bytes") is None:
            report["notes"].append("this CPU has no 8-bit dot product, without which ONNX Runtime's sums can saturate")
        return fault

    def _ours(self, model: bytes, feed: Mapping[str, Array]) -> list[Any]:
        return InferenceSession(model, algorithm=self._algorithm).run(None, feed)

    def _theirs(self, model: str | bytes, feed: Mapping[str, Array]) -> list[Any]:
        """Without its rewrites, some of which round floats to 8 bits where the file does not."""
        settings = self._peer.SessionOptions()
        settings.log_severity_level = 4
        settings.graph_optimization_level = self._peer.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            return list(self._peer.InferenceSession(model, settings, ["CPUExecutionProvider"]).run(None, feed))
        except Exception as error:  # its errors share no other base
            raise _DeclinedError(error) from None


def flattened(names: list[str], values: list[Any]) -> Iterator[tuple[str, Array]]:
    """A sequence's items are numbered, and an empty optional is left out."""
    for name, value in zip(names, values, strict=True):
        if isinstance(value, list):
            yield from flattened([f"{printable(name)}.{index}" for index in range(len(value))], value)
        elif value is not None:
            yield printable(name), np.asarray(value)
