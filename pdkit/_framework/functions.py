"""What every primitive's functions do: find a plan for the arguments, and run it."""

from typing import Any

from pdkit._arrays.intake import as_output, returned
from pdkit._arrays.overlap import check_disjoint
from pdkit._framework.operation import Operation
from pdkit._framework.options import Options
from pdkit._framework.plan import Plans
from pdkit._native.keys import call_key
from pdkit._runtime import caches
from pdkit.errors import InvalidArgument

_plans = Plans(1024)


def call(
    kind: type[Operation],
    settings: tuple[Any, ...],
    options: Options,
    inputs: tuple[Any, ...],
    parameters: tuple[Any, ...],
    outs: tuple[Any, ...],
) -> Any:
    """Run an operation once, on unchecked arguments. The plan is remembered, and none of the arrays."""
    key: Any
    key, given = call_key(kind, settings, options)
    if key is not None and (result := _plans.run(key, inputs + parameters + given + outs)) is not None:
        return result

    operation = kind(settings, options, parameters)
    sources = operation.taken_in(kind.input_names, inputs)
    operands: list[Any] = operation.options.operands()
    if any(operand is None for operand in operands):
        raise InvalidArgument("a Binary or PRelu entry has no operand; only a layer takes one with the call")
    targets = checked_outs(operation, outs)
    key = key or (kind, operation.settings, operation.options.key())
    arrays = *sources, *operation.parameters.values(), *operands, *targets
    plan = _plans.find(key, arrays)
    if plan is None:
        generation = caches.generation
        plan = operation.plan_once(sources, operands, targets)
        _plans.add(key, plan, generation)
    return as_returned(plan(*arrays, values=operation.options.values()), outs, sources[0])


def checked_outs(operation: Operation, outs: tuple[Any, ...]) -> list[Any]:
    targets: list[Any] = []
    for out, label in zip(outs, operation.output_labels, strict=True):
        targets.append(None if out is None else as_output(out, label))
        if out is not None and (others := operation.other_arrays()):
            check_disjoint(targets[-1], label, others)
    return targets


def as_returned(results: Any, outs: tuple[Any, ...], like: Any) -> Any:
    """A plan's results as the caller gets them: its own ``out``, or an array of the library that ``like`` is from."""
    if len(outs) == 1:
        return returned(results, like) if outs[0] is None else outs[0]
    return tuple([returned(each, like) if out is None else out for each, out in zip(results, outs, strict=True)])
