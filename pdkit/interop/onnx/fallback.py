"""Standard operators that have no translation run through onnx.reference, which is slow."""

import time
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TypeProto, helper

from pdkit.errors import Unimplemented

RANDOM = ("Bernoulli", "Dropout", "Multinomial")
_SHARE_THAT_WARNS = 0.1


class Stopwatch:
    """A session's time, and its fallbacks' by operator. Threads that race may lose a sample, which does no harm."""

    def __init__(self) -> None:
        self.fallback_seconds: Counter[str] = Counter()
        self._seconds, self._first_warning = 0.0, iter([True])

    def count_run(self, seconds: float) -> None:
        """Warns, once, if the fallbacks have taken too much of all the runs so far."""
        self._seconds += seconds
        spent = dict(self.fallback_seconds)
        if sum(spent.values()) > _SHARE_THAT_WARNS * self._seconds and next(self._first_warning, False):
            names = ", ".join(sorted(spent, key=spent.__getitem__, reverse=True))
            share = min(sum(spent.values()) / self._seconds, 1)
            message = f"{share:.0%} of this session's time went to onnx.reference, the slow fallback for {names}"
            warnings.warn(message, RuntimeWarning, stacklevel=4)


class Fallback:
    """One node, as a function of its inputs. ``inputs`` says which of them are there."""

    def __init__(self, node: NodeProto, inputs: Sequence[str], opsets: Mapping[str, int], stopwatch: Stopwatch) -> None:
        from onnx.reference import ReferenceEvaluator, op_run  # slow to import, and seldom needed

        self._node = NodeProto(op_type=node.op_type, domain=node.domain, attribute=node.attribute)
        self._node.input.extend(name and f"input{index}" for index, name in enumerate(inputs))
        self._node.output.extend(name and f"output{index}" for index, name in enumerate(node.output))
        self._opsets, self._stopwatch, self._make = dict(opsets), stopwatch, ReferenceEvaluator
        self._evaluator: Any = None
        try:
            self._evaluator = self._evaluator_for({})
        except op_run.RuntimeContextError:
            pass  # it is defined by a function that depends on the inputs' types and shapes
        except NotImplementedError:
            raise Unimplemented("neither pdkit nor onnx.reference has this operator") from None

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        start = time.perf_counter()
        # Nothing promises that the reference leaves its inputs alone.
        copies = [value.copy() if isinstance(value, np.ndarray) else value for value in inputs]
        feed = {name: value for name, value in zip(self._node.input, copies, strict=False) if name}
        results = iter((self._evaluator or self._evaluator_for(feed)).run(None, feed))
        self._stopwatch.fallback_seconds[self._node.op_type] += time.perf_counter() - start  # type: ignore[assignment]
        return tuple(next(results) if name else None for name in self._node.output)

    def _evaluator_for(self, feed: Mapping[str, Any]) -> Any:
        inputs = [helper.make_value_info(name, _type_of(value)) for name, value in feed.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self._node.output if name]
        return self._make(helper.make_graph([self._node], "fallback", inputs, outputs), opsets=self._opsets)


def _type_of(array: Any) -> TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
