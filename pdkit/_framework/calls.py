"""From the arguments of a descriptor's own call to a plan."""

from collections.abc import Mapping, Sequence
from typing import Any

from pdkit._arrays.intake import Array, as_data, as_output, returned
from pdkit._arrays.overlap import check_disjoint
from pdkit._framework.constants import CONSTANT_INPUTS, Values
from pdkit._framework.description import Description, bind_constants, converted_input
from pdkit._framework.layouts import conformed, described_as
from pdkit._framework.plan import Plan, Port
from pdkit.errors import InvalidArgument
from pdkit.memory import MemoryDesc


class Call:
    """The checked arguments of one call of a descriptor, and the plan that runs on them.

    Unless it ``repacks`` in each run, as a function does, the weights are packed here or come ``packed``.
    """

    def __init__(
        self,
        descriptor: Description,
        arrays: Mapping[str, Any],
        operands: Sequence[Any],
        values: Values,
        packed: Any = None,
        repacks: bool = False,
    ) -> None:
        given = {name: array for name, array in arrays.items() if array is not None}
        if packed is not None and "weights" in descriptor.inputs and type(descriptor).pack is Description.pack:
            given.setdefault("weights", packed)  # they are the weights themselves, so they get the same checks
        for name in given.keys() - descriptor.inputs.keys() - descriptor.outputs.keys():
            expected = ", ".join((*descriptor.inputs, *descriptor.outputs))
            raise InvalidArgument(f"{descriptor.name} has no argument {name!r}; its arrays are {expected}")
        self._given = given
        self._ports: list[Port] = []
        self._arrays: dict[str, Array | None] = {}

        for name, desc in descriptor.inputs.items():
            if name in given or name != "weights" or packed is None:
                self._add(name, name, desc, converted_input(descriptor, name, as_data(given.get(name), name)))
        self._add_operands(operands, descriptor.attr.operands)
        for name, desc in descriptor.outputs.items():
            if name not in given and descriptor.attr.reads_result:
                raise InvalidArgument(f"the Sum post-op reads {name}, which is missing")
            self._add(name, name, desc, as_output(given[name], name) if name in given else None)

        self._values, constants = values, None
        if not repacks:
            inputs = {name: self._arrays.get(name) for name in CONSTANT_INPUTS if name in descriptor.inputs}
            held = {name: conformed(each, descriptor.inputs[name]) for name, each in inputs.items() if each is not None}
            constants = bind_constants(descriptor, held, values, packed)
        self._repacks = repacks
        self.plan = Plan(descriptor, self._ports, tuple(self._arrays.values()), constants)

    def _add(self, key: str | int, label: str, desc: MemoryDesc, array: Array | None) -> None:
        self._arrays[label] = None if array is None else described_as(array, desc, label)
        self._ports.append(Port(key, label, desc))

    def _add_operands(self, operands: Sequence[Any], descs: Sequence[MemoryDesc]) -> None:
        if not isinstance(operands, list | tuple) or len(operands) != len(descs):
            raise InvalidArgument(f"operands must be a list of {len(descs)}: an array for each Binary and PRelu entry")
        for index, desc in enumerate(descs):
            label = f"operands[{index}]"
            self._add(index, label, desc, as_data(operands[index], label))

    def run(self, scratchpad: Array | None = None) -> Any:
        """The output, or a tuple of several."""
        if scratchpad is not None:
            self.plan.descriptor.scratchpad.grant(scratchpad)
            check_disjoint(scratchpad, "scratchpad", self._arrays)
        return self.plan(*self._arrays.values(), values=self._values if self._repacks else None, scratch=scratchpad)

    def results(self, scratchpad: Array | None) -> Any:
        """The same as the caller should get them: its own objects, or new arrays of its first input's library."""
        names, like = list(self.plan.descriptor.outputs), next(iter(self._arrays.values()), None)
        outputs = self.run(scratchpad)
        outputs = (outputs,) if len(names) == 1 else outputs
        results = [self._given.get(name, returned(each, like)) for name, each in zip(names, outputs, strict=True)]
        return results[0] if len(results) == 1 else tuple(results)
