"""A primitive with everything fixed but its data, which makes the plans of functions, layers and graphs."""

import copy
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from pdkit._arrays.dtypes import STORED, DType, name_of, real_for
from pdkit._arrays.intake import Array, as_data, check_one_device
from pdkit._framework.axes import Axes
from pdkit._framework.constants import CONSTANT_INPUTS, NO_CONSTANTS, Constants
from pdkit._framework.description import Description, bind_constants, converted_input
from pdkit._framework.dispatch import is_built_in
from pdkit._framework.epilogue import check_broadcast, misplaced
from pdkit._framework.layouts import conformed
from pdkit._framework.options import Options, described
from pdkit._framework.packed import PackedWeights
from pdkit._framework.plan import Plan, Port
from pdkit._runtime import caches
from pdkit._runtime.lazy import Lazy
from pdkit.attributes import Attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, dense
from pdkit.post_ops import Binary, PostOp, PRelu, Stage

REMEMBERED_PACKINGS = 8

Arrays = Sequence[Any]  # of which the optional ones may be None


class Route(NamedTuple):
    """The descriptor for some arrays. ``axes`` serves the inputs, the operands and the outputs alike.

    ``prepare`` is as in ``Plan``, and makes the first input. It may use up operands, so then ``attr`` has them all.
    """

    descriptor: Any
    axes: Axes
    prepare: Callable[[dict[str, Array], tuple[Array, ...]], tuple[Array, ...]] | None = None
    attr: Attributes | None = None


class Operation:
    """A subclass names its arrays, checks its ``settings``, and finds the ``route`` for given arrays.

    Inputs come with every call. Parameters, such as weights, stay the same for a layer. A bias may be an input
    beside weights that are a parameter only if the entries ask ``Arguments`` for it.
    """

    # The descriptor's name for each, and the caller's.
    input_names: ClassVar[Mapping[str, str]] = {"src": "x"}
    parameter_names: ClassVar[Mapping[str, str]] = {}
    # The inputs and parameters that may be None.
    optional_names: ClassVar[Sequence[str]] = ("bias",)
    output_labels: ClassVar[Sequence[str]] = ("out",)
    # Whether the outputs have the caller's axes too, and whether the post-ops may have a Stage entry.
    outputs_follow_axes: ClassVar[bool] = True
    takes_stage: ClassVar[bool] = False

    _read_weights: Callable[[], Array] | None = None
    _latest_constants: tuple[Hashable, Constants | None] = None, None

    def __init__(self, settings: Any, options: Options, parameters: Arrays = ()) -> None:
        self.parameters = dict(zip(self.parameter_names, self.taken_in(self.parameter_names, parameters), strict=True))
        self.settings = self.checked_settings(settings)
        self.options = options.checked()

    def checked_settings(self, settings: Any) -> Hashable:
        """The keywords that only this primitive has, as the caller gave them, in a form that can be a key."""
        raise NotImplementedError

    def route(self, inputs: Arrays, operands: Sequence[Array], outs: Arrays, reuses_weights: bool) -> Route:
        """Check the arrays against each other, and create their descriptor."""
        raise NotImplementedError

    def packing_key(self, descriptor: Any) -> Hashable:
        """Equal for descriptors that can share packed weights."""
        weights = descriptor.inputs.get("weights")
        implementation: type = type(descriptor)
        return implementation, descriptor.pack_key, None if weights is None else weights.dtype

    # For ``route`` to call

    def describe_chain(
        self, name: str, operands: Iterator[Array], shape: Dims, source: MemoryDesc, axes: Axes
    ) -> tuple[tuple[PostOp, ...], Dims]:
        """The "pre_ops" or "post_ops" on values of this shape, as a descriptor takes them, and the final shape."""
        chain = []
        for position, entry in enumerate(getattr(self.options, name)):
            desc = None
            if isinstance(entry, Binary | PRelu):
                operand = next(operands)
                check_broadcast(operand.shape, axes.outward_shape(shape), f"{name}[{position}]")
                dtype = operand.dtype if name_of(operand.dtype) in STORED else real_for(source.dtype)
                desc = axes.describe(operand, dtype, source.device)
            elif isinstance(entry, Stage):
                if not self.takes_stage:
                    raise misplaced(entry)
                shape = entry.result_shape(shape)
            chain.append(described(entry, desc))
        return tuple(chain), shape

    def attributes(self, operands: Sequence[Array], shape: Dims, source: MemoryDesc, axes: Axes) -> Attributes:
        """The options for a result of this shape, in a primitive that has no pre-ops and no Stage entry."""
        return self.options.attributes((), self.describe_chain("post_ops", iter(operands), shape, source, axes)[0])

    def describe_result(self, out: Array | None, like: MemoryDesc, shape: Dims, dtype: DType, axes: Axes) -> MemoryDesc:
        """``out``, or else an array in the memory order of ``like``, of this type unless the options name another."""
        asked = self.options.dtype
        if out is None:
            return dense(like, shape, dtype if asked is None else asked)
        if out.shape != axes.outward_shape(shape):
            raise InvalidArgument(f"out has shape {out.shape}, and this call gives {axes.outward_shape(shape)}")
        if asked is not None and name_of(asked) != name_of(out.dtype):
            raise InvalidArgument(f"out is {out.dtype}, and dtype asks for {asked}")
        return axes.describe(out, out.dtype, like.device)

    # Plans

    def taken_in(self, names: Mapping[str, str], values: Arrays) -> list[Any]:
        """Inputs or parameters as arrays."""
        return [
            None if value is None and name in self.optional_names else as_data(value, label)
            for (name, label), value in zip(names.items(), values, strict=True)
        ]

    def with_options(self, options: Options) -> Self:
        """The operation with other checked options. It shares the packed weights."""
        changed = copy.copy(self)
        vars(changed).update(options=options, _packings=self._packings, _latest_constants=(None, None))
        return changed

    def share(self, packings: caches.Cache[Constants], read_weights: Callable[[], Array] | None) -> None:
        """Keep packed weights together with other operations that have the same parameters.

        With ``read_weights``, the operation's own weights are only a stand-in of the right shape and type. The real
        ones are read for each packing, and are not kept beside a built-in implementation's packed form.
        """
        vars(self).update(_packings=packings, _read_weights=read_weights)

    def plan(self, *arrays: Array | None) -> Plan:
        """A plan that holds the parameters, packed once, and the operands that the options have.

        ``arrays`` are the inputs, the other operands, and the outputs, with None for one to allocate. The plan
        takes any arrays of the same shapes, types and strides, in the same order.
        """
        count, held = len(self.input_names), self.options.operands()
        inputs, outs = arrays[:count], arrays[len(arrays) - len(self.output_labels) :]
        passed = iter(arrays[count:])
        operands: list[Any] = [next(passed) if operand is None else operand for operand in held]
        route = self._checked_route(inputs, operands, outs, reuses_weights=True)
        ports = self._input_ports(route, inputs) + self._other_ports(route, held)
        repacks = "weights" in self.input_names
        return Plan(
            route.descriptor, ports, arrays, None if repacks else self._constants(route.descriptor), route.prepare
        )

    def plan_like(self, plan: Plan) -> Plan:
        """The same, from the plan of an operation that differs only in the values of its parameters and scales.

        Neither may hold operands, or have a Stage entry.
        """
        if "weights" in self.input_names or not (self.parameters or self.options.scales or self.options.zero_points):
            return plan
        descriptor, (latest_key, constants) = plan.descriptor, self._latest_constants
        key = caches.generation, self.packing_key(descriptor), *map(descriptor.inputs.get, self.parameters)
        if key != latest_key:
            constants = self._constants(descriptor)
            self._latest_constants = key, constants
        return plan.with_constants(constants)

    def plan_once(self, inputs: Arrays, operands: Sequence[Array], outs: Arrays) -> Plan:
        """A plan that holds nothing. It takes the inputs, the parameters, every operand, and the outputs."""
        route = self._checked_route(inputs, operands, outs, reuses_weights=False)
        descs = route.descriptor.inputs
        ports = self._input_ports(route, inputs)
        for name, label in self.parameter_names.items():
            ports.append(None if self.parameters[name] is None else Port(name, label, descs[name]))
        ports += self._other_ports(route, [None] * len(operands))
        constants = None if any(name in descs for name in CONSTANT_INPUTS) else NO_CONSTANTS
        arrays = *inputs, *self.parameters.values(), *operands, *outs
        return Plan(route.descriptor, ports, arrays, constants, route.prepare)

    def other_arrays(self) -> dict[str, Array]:
        """The arrays of a Stage entry, which reach a descriptor by no port."""
        stage = self.options.stage
        return {} if stage is None else stage.arrays()

    def _checked_route(self, inputs: Arrays, operands: Sequence[Array], outs: Arrays, reuses_weights: bool) -> Route:
        arrays = *inputs, *self.parameters.values(), *outs, *operands
        if self.options.stage or {array.device for array in arrays if array is not None} != {"cpu"}:
            labels = *self.input_names.values(), *self.parameter_names.values(), *self.output_labels
            named = dict(zip(labels, arrays, strict=False)) | self.other_arrays()
            # An operand with no axes is a number, which goes wherever it is needed.
            check_one_device(named | {f"operand {index}": each for index, each in enumerate(operands) if each.ndim})
        route = self.route(inputs, operands, outs, reuses_weights)
        if outs[0] is None and route.descriptor.attr.reads_result:
            raise InvalidArgument("the Sum post-op reads out, which is missing")
        return route

    def _input_ports(self, route: Route, inputs: Arrays) -> list[Port | None]:
        ports: list[Port | None] = []
        for (name, label), array in zip(self.input_names.items(), inputs, strict=True):
            is_prepared = route.prepare is not None and not ports
            desc = None if array is None or is_prepared else route.descriptor.inputs[name]
            ports.append(None if array is None else Port(name, label if inputs[1:] else "the input", desc, route.axes))
        return ports

    def _other_ports(self, route: Route, held: Sequence[Array | None]) -> list[Port | None]:
        """Those of the operands and the outputs."""
        ports: list[Port | None] = []
        for index, desc in enumerate((route.attr or route.descriptor.attr).operands):
            ports.append(Port(index, f"operand {index}", desc, route.axes, held[index]))
        axes = route.axes if self.outputs_follow_axes else None
        for (name, desc), label in zip(route.descriptor.outputs.items(), self.output_labels, strict=True):
            ports.append(Port(name, label, desc, axes))
        return ports

    @Lazy
    def _packings(self) -> caches.Cache[Constants]:
        return caches.Cache(REMEMBERED_PACKINGS)

    def _constants(self, descriptor: Description) -> Constants:
        """The parameters in the descriptor's form. Input sizes share that, and the packed weights, where they can."""
        generation, key = caches.generation, self.packing_key(descriptor)
        known = self._packings.get(key)
        arrays = {}
        for name, array in self.parameters.items():
            if known is not None and name == "weights" and name in known.arrays:
                arrays[name] = known.arrays[name]
            elif array is not None:
                real = self._read_weights() if name == "weights" and self._read_weights else array
                arrays[name] = _as_parameter(descriptor, name, converted_input(descriptor, name, real))
        constants = bind_constants(descriptor, arrays, self.options.values(), None if known is None else known.packed)
        if self._read_weights and isinstance(constants.packed, PackedWeights) and is_built_in(type(descriptor)):
            constants = constants._replace(arrays=arrays | {"weights": self.parameters["weights"]})
        elif len(arrays) > len(constants.arrays):
            constants = constants._replace(arrays=arrays)
        return self._packings.put(key, constants, generation) if known is None else constants


def _as_parameter(descriptor: Description, name: str, array: Array) -> Array:
    """Weights may be a view, such as a transpose, for an implementation that takes any strides."""
    desc = descriptor.inputs[name]
    is_usable = name == "weights" and array.dtype == desc.dtype and array.flags.aligned
    return array if is_usable and "strided_views" in descriptor.supports else conformed(array, desc)
