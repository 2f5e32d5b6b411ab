"""LSTM and GRU."""

import functools
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import FLOATS, name_of
from pdkit._arrays.intake import Array
from pdkit._framework.options import Options
from pdkit._graph.recorder import Recorder
from pdkit._runtime import caches
from pdkit.primitives.recurrent.operations import GruOperation, LstmOperation, RecurrentOperation, joined_parameters

# The node's inputs are x, these four, and then the states.
_PARAMETERS = 4


def _joined(cell: str, *parameters: Any) -> tuple[Array, ...]:
    return tuple([array for array in joined_parameters(cell, *parameters) if array is not None])


def _layer(kind: type[RecurrentOperation], recorder: Recorder, x: Array, *rest: Any, reverse: bool = False) -> Any:
    """Constant parameters are joined and packed once, and others in every run."""
    task, count = recorder.task, len(kind.input_names) - 1
    rest += (None,) * (_PARAMETERS + count - len(rest))
    parameters, states = rest[:_PARAMETERS], rest[_PARAMETERS:]
    if name_of(x.dtype) not in FLOATS or x.ndim != 3 or not x.size or parameters[1].ndim != 2:
        return None
    if any(array is not None and array.dtype != x.dtype for array in rest):
        return None
    units, names = parameters[1].shape[1], (*task.node.outputs, "", "")
    shapes = (*x.shape[:2], units), *[(x.shape[1], units)] * count
    outs = [recorder.allocate(name, shape, x.dtype) for name, shape in zip(names, shapes, strict=False)]

    if all(map(recorder.is_constant, task.node.inputs[1 : 1 + _PARAMETERS])):
        operation = task.operations.get(reverse)
        if operation is None:
            generation = caches.generation
            weights, bias = joined_parameters(kind.cell, *parameters)
            stand_in = np.broadcast_to(np.zeros((), weights.dtype), weights.shape)  # so that only the packed ones stay
            operation = kind(reverse, Options(), (stand_in, bias))
            operation.share(task.packings, lambda: joined_parameters(kind.cell, *parameters)[0])
            task.operations.put(reverse, operation, generation)
        recorder.call(operation.plan(x, *states, *outs), x, *states, *outs)
    else:
        weights, bias, *_ = *recorder.compute(functools.partial(_joined, kind.cell), parameters, ("", "")), None
        plan = kind(reverse, Options(), (weights, bias)).plan_once((x, *states), (), outs)
        recorder.call(plan, x, *states, weights, bias, *outs)
    return tuple(outs)


lstm = functools.partial(_layer, LstmOperation)
gru = functools.partial(_layer, GruOperation)
