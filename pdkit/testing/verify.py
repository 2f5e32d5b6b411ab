"""Run one case: on fenced arrays and poisoned memory, against the reference."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit._framework.descriptor import PrimitiveDescriptor
from pdkit.errors import Unimplemented
from pdkit.post_ops import Eltwise
from pdkit.testing.case import PACKING_CALLS, SPECIAL_VALUE_CALLS, UNEVEN_CALLS, AnyCase, with_attributes
from pdkit.testing.compare import beyond, count_of, first_index, is_rough, mismatch, same
from pdkit.testing.fences import POISONS, Fault, FencedCall, QuantizationWatch, holds, packed_by
from pdkit.testing.kinds import kind_of

_THREADS = 4
# The tolerance is a fraction of the largest value, and the sums that enter the post-ops stay under this.
_LARGEST_SUM = 10


def reference_for(case: AnyCase) -> Any:
    """Raises InvalidArgument if the case itself is wrong."""
    return kind_of(case.base).reference_for(with_attributes(case, extras=None))


def verify(descriptor: Any, reference: Any, case: AnyCase, tolerance: float | None) -> None:
    """Raise Fault unless the descriptor, which is the kit's own instance, behaves as the reference does."""
    kind = kind_of(case.base)
    arguments = kind.arguments(reference, 0)
    calls = [arguments]
    # A caller who sets a tolerance has given up the promise that uneven data tests.
    is_uneven = case.call in UNEVEN_CALLS and tolerance is None
    if is_uneven or case.call in SPECIAL_VALUE_CALLS:  # and then without them, of which no trace may remain
        calls.insert(0, kind.with_special_values(reference, arguments, case.call))
    elif case.call == "threads":  # with weights of their own, since one descriptor serves every layer of its shape
        calls += [kind.arguments(reference, seed) for seed in range(1, _THREADS)]
    elif case.call in PACKING_CALLS:
        calls.append(kind.with_new_data(reference, arguments, 1))
    tolerance = kind.tolerance(reference, tolerance)
    expected = [_Expected(reference, case, call, tolerance) for call in calls]
    if case.call == "nan" and (wider := kind.with_widest_nan(descriptor, arguments)):
        expected[0].also_accept(wider)
    if is_uneven:
        expected[0].promised_errors = kind.promised_errors(reference, calls[0])

    if case.call in PACKING_CALLS:
        packer = descriptor if case.call == "packed" else _sharing_weights(descriptor, case)
        packed = packed_by(packer, arguments["weights"], arguments.get("zero_points", {}).get("weights"))
        weights = arguments["weights"] if type(descriptor).pack is PrimitiveDescriptor.pack else None
        calls = [{**call, "packed": packed, "weights": weights} for call in calls]
    watch = QuantizationWatch(descriptor)
    prepared = [FencedCall(descriptor, call, POISONS[0], case.call) for call in calls]
    results = _run_together(prepared) if case.call == "threads" else [call.run() for call in prepared]
    again = FencedCall(descriptor, calls[0], POISONS[1]).run()
    watch.check()

    for name, first in results[0].items():
        unwritten = holds(first, POISONS[0]) & holds(again[name], POISONS[1])
        if unwritten.any():
            raise Fault(f"{name} was not written", f"{count_of(unwritten)}, the first at {first_index(unwritten)}")
    expected[0].check(again)
    for expectation, result in zip(expected, results, strict=True):
        expectation.check(result)


class _Expected:
    """What the reference makes of one call's arguments."""

    def __init__(self, reference: Any, case: AnyCase, arguments: dict[str, Any], tolerance: float) -> None:
        self._reference, self._case, self._arguments, self._tolerance = reference, case, arguments, tolerance
        self._wanted = FencedCall(reference, arguments).run()
        self._alternative: dict[str, Array] = {}
        self.promised_errors: dict[str, Array] = {}

    def also_accept(self, arguments: dict[str, Any]) -> None:
        """Let any element be what these arguments would make it."""
        self._alternative = FencedCall(self._reference, arguments).run()

    def check(self, results: dict[str, Array]) -> None:
        for name, wanted in self._wanted.items():
            got = results[name]
            if self._alternative:
                got = np.where(same(got, self._alternative[name]), wanted, got)
            detail = mismatch(got, wanted, self._tolerance)
            if detail and any(map(is_rough, self._case.attr.post_ops)):
                nudged = [self._nudged(sign)[name] for sign in (-1, 1)]
                detail = mismatch(got, wanted, self._tolerance, nudged)
            if detail:
                raise Fault(f"{name} is wrong", detail)
            if name in self.promised_errors and (detail := beyond(got, wanted, self.promised_errors[name])):
                raise Fault(f"{name} has errors from outside its windows", detail)

    def _nudged(self, sign: int) -> dict[str, Array]:
        """The results if the first rough post-op were given values that are off by the whole tolerance."""
        chain = list(self._case.attr.post_ops)
        first_rough = [is_rough(entry) for entry in chain].index(True)
        chain.insert(first_rough, Eltwise("linear", 1, sign * self._tolerance * _LARGEST_SUM))
        return FencedCall(reference_for(with_attributes(self._case, post_ops=chain)), self._arguments).run()


def _sharing_weights(descriptor: PrimitiveDescriptor, case: AnyCase) -> PrimitiveDescriptor:
    """A descriptor for another input size whose packed weights a layer would hand to this one, or else itself."""
    for other in kind_of(case.base).resized(case):
        try:
            sibling = type(descriptor)(**other.problem())
        except Unimplemented:
            continue
        if sibling.pack_key == descriptor.pack_key:
            return sibling
    return descriptor


def _run_together(calls: list[FencedCall]) -> list[dict[str, Array]]:
    start = threading.Barrier(len(calls))

    def run(call: FencedCall) -> dict[str, Array]:
        start.wait()
        return call.run()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))
