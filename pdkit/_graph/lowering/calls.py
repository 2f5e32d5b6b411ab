"""Records one call of a primitive."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from pdkit._arrays.intake import Array
from pdkit._framework.constants import Values
from pdkit._framework.operation import Operation
from pdkit._framework.options import Options
from pdkit._framework.plan import Plan
from pdkit._graph.recorder import Recorder
from pdkit._graph.schedule import KeptOperation
from pdkit._native.keys import layouts
from pdkit._runtime import caches
from pdkit.errors import Unimplemented


class Primitive(NamedTuple):
    """What makes an ``Operation``. ``parameters`` are the arrays of the node's inputs from the second on.

    ``key`` tells the scales and zero points of one node's operations apart. Those in ``values`` are read in each run.
    """

    kind: type[Operation]
    settings: Hashable
    parameters: Sequence[Array | None] = ()
    options: Options = Options()
    key: Hashable = None
    values: Values | None = None


def call(
    recorder: Recorder, primitive: Primitive, inputs: Sequence[Any], operands: Sequence[Any], *outs: Array
) -> None:
    """A layer that cannot follow the program's fast algorithm makes its own choice."""
    try:
        _call(recorder, primitive, inputs, operands, outs)
    except Unimplemented:
        settings: Any = primitive.settings
        if getattr(settings, "algorithm", "auto") in ("auto", "direct"):
            raise
        _call(recorder, primitive._replace(settings=settings._replace(algorithm="auto")), inputs, operands, outs)


def _call(
    recorder: Recorder, primitive: Primitive, inputs: Sequence[Any], operands: Sequence[Any], outs: Sequence[Array]
) -> None:
    """Constant parameters are packed once, and others in every run."""
    kind, settings, parameters, options, _, values = primitive
    names = recorder.task.node.inputs[1 : 1 + len(parameters)]
    if all(map(recorder.is_constant, names)):
        arrays = (*inputs, *operands, *outs)
        plan = _plan(recorder, primitive, arrays)
    else:
        if names[0] in recorder.schedule.weights:
            parameters = recorder.schedule.weights.read(names[0]), *parameters[1:]
        arrays = (*inputs, *parameters, *operands, *outs)
        plan = kind(settings, options, parameters).plan_once(inputs, operands, outs)
        values = values or options.values()
    recorder.call(plan if values is None else functools.partial(plan, values=values), *arrays)


def _plan(recorder: Recorder, primitive: Primitive, arrays: tuple[Any, ...]) -> Plan:
    """Layers repeat, so most can follow the plan of an earlier one."""
    operation, problem = recorder.latest_operation = _operation(recorder, primitive)
    plans, key, generation = recorder.schedule.plans, (problem, layouts(arrays)), caches.generation
    pattern = plans.get(key)
    return plans.put(key, operation.plan(*arrays), generation) if pattern is None else operation.plan_like(pattern)


@functools.lru_cache(1024)
def _token(*description: Hashable) -> object:
    """Stands for a long key, and is quicker to hash."""
    return object()


def _problem_of(operation: Operation) -> object:
    options = operation.options
    if options.stage is not None or any(operand is not None for operand in options.operands()):
        return object()
    kind: Any = type(operation)
    return _token(kind, operation.settings, options.key(), layouts(tuple(operation.parameters.values())))


def _operation(recorder: Recorder, primitive: Primitive) -> KeptOperation:
    """The task's operation for these settings. All that have its weights share their packed forms."""
    task, options = recorder.task, primitive.options
    key: Any = primitive.kind, primitive.settings, options.pre_ops, options.post_ops, primitive.key
    found: KeptOperation | None = task.operations.get(key)
    if found is None:
        generation = caches.generation
        operation = primitive.kind(primitive.settings, options, primitive.parameters)
        if primitive.parameters:
            name, weights = task.node.input(1), recorder.schedule.weights
            operation.share(task.packings, functools.partial(weights.read, name) if name in weights else None)
        found = task.operations.put(key, KeptOperation(operation, _problem_of(operation)), generation)
    return found
