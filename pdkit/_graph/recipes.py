"""Records a task by following one that was just like it.

A network repeats its layers, and most become one call of a plan on the node's own arrays. The first of each sort leaves
a *recipe*, and the others then need no lowering: only their own weights and a place for their result.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from pdkit._arrays.intake import Array
from pdkit._framework.plan import Plan
from pdkit._graph import lowering
from pdkit._graph.recorder import Recorder
from pdkit._graph.schedule import Task
from pdkit._native.keys import layouts


class Recipe(NamedTuple):
    """``positions`` has, for each argument before the result, its place among the task's names, or None for None.

    ``result`` is an array like the result, or None if that is written over the task's addend.
    """

    plan: Plan
    positions: list[int | None]
    result: Array | None


class Recipes:
    """Lasts for one run."""

    def __init__(self) -> None:
        self._recipes: dict[Hashable, Recipe | None] = {}

    def record(self, recorder: Recorder, task: Task) -> Sequence[Any]:
        """Run a task on data, and give its results."""
        values, name, latest = recorder.values, task.node.outputs[0], task.latest_operation
        # An earlier run has shown which operation the task needs, and a recipe is only for the same problem.
        if latest is None or task.has_late or (recorder.homes and name in recorder.homes.of_values):
            return _lowered(recorder, task)
        arrays = tuple([values[each] for each in task.names])
        key = task.formula, latest.problem, layouts(arrays)
        if (recipe := self._recipes.get(key)) is None:
            count = len(recorder.calls)
            results = _lowered(recorder, task)
            if len(recorder.calls) == count + 1 and recorder.latest_operation is latest:
                self._recipes[key] = _recipe(*recorder.calls[-1][:2], arrays, results)
            return results
        out = values[task.addend] if recipe.result is None else recorder.allocate_like(name, recipe.result)
        if recipe.result is None and not recorder.take_over(out):
            return _lowered(recorder, task)
        arguments = [None if position is None else arrays[position] for position in recipe.positions]
        recorder.call(latest.operation.plan_like(recipe.plan), *arguments, out)
        return (out,)


def _lowered(recorder: Recorder, task: Task) -> Sequence[Any]:
    values = recorder.values
    recorder.latest_operation = None
    results = lowering.record(recorder, [values[name] for name in task.node.inputs], task.attributes(values))
    task.latest_operation = recorder.latest_operation
    return results


def _recipe(function: Any, arguments: Sequence[Any], arrays: Sequence[Any], results: Sequence[Any]) -> Recipe | None:
    """None unless the call is of a plan, takes just the task's arrays, and makes its only result."""
    if type(function) is not Plan or len(results) != 1 or arguments[-1] is not results[0] or not results[0].size:
        return None
    positions: list[int | None] = []
    for argument in arguments[:-1]:
        found = [None] if argument is None else [place for place, array in enumerate(arrays) if array is argument]
        if len(found) != 1:
            return None
        positions += found
    return Recipe(function, positions, None if any(array is results[0] for array in arrays) else results[0])
