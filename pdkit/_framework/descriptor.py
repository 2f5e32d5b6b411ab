"""The base of every primitive: attributes, scratchpad, dispatch and argument checks."""

import functools
import time
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from pdkit._arrays.dtypes import FLOAT32, INT32, DType, name_of, type_names
from pdkit._arrays.intake import Array, as_array, as_data, as_output, returned
from pdkit._arrays.overlap import check_disjoint
from pdkit._arrays.parameters import checked_scales, checked_zero_points
from pdkit._framework import dispatch, verbose
from pdkit._framework.context import Context, Values
from pdkit._framework.layouts import allocate, conformed, conforms, copy_as, described_as
from pdkit._framework.scratchpad import Grantor, Scratchpad, borrow, give_back
from pdkit._runtime import caches
from pdkit.attributes import NO_ATTRIBUTES, Attributes, keyed_by_argument
from pdkit.errors import InvalidArgument, Unimplemented
from pdkit.memory import MemoryDesc, dense
from pdkit.post_ops import Binary, PRelu, Sum, frozen

# What an implementation must declare: features, and each input's type and device, after its name.
_Needs = tuple[frozenset[str], tuple[tuple[str, str, str], ...]]

_chosen: caches.Cache[Any] = caches.Cache(1024)


class Verdict(NamedTuple):
    """What one candidate said to a problem."""

    implementation: type
    name: str
    accepted: bool
    reason: str | None


class PrimitiveDescriptor:
    """A problem, together with one way to run it.

    A kind of primitive overrides ``describe``. An implementation of it overrides ``configure``, ``execute`` and
    perhaps ``pack``, and gets only the ``dtypes`` and the attributes (``supports``) that it declares.
    """

    supports: ClassVar[Collection[str]] = frozenset()
    dtypes: ClassVar[Collection[Any]] = ("float32",)
    devices: ClassVar[Collection[str]] = ("cpu",)

    inputs: Mapping[str, MemoryDesc]
    outputs: Mapping[str, MemoryDesc]
    attr: Attributes
    scratchpad: Scratchpad
    # Layers share packed weights among descriptors of one class whose keys are equal.
    pack_key: Hashable = None
    _frozen = False

    def __init__(self, **problem: Any) -> None:
        self.describe(**problem)
        self._settle()

    def describe(self, **problem: Any) -> None:
        """Check a problem and record it. An override ends by passing ``inputs``, ``outputs`` and ``attr`` here."""
        if not {"inputs", "outputs"} <= problem.keys() <= {"inputs", "outputs", "attr"}:
            raise InvalidArgument(
                f"{self.name} takes inputs, outputs and attr, not {sorted(problem)}; "
                f"use a kind of primitive that overrides describe(), such as ConvolutionForward"
            )
        self._record(**problem)

    def configure(self) -> None:
        """Accept or decline (with ``require``), make choices and book scratch memory. Runs once."""

    def pack(self, weights: Array, zero_points: Array | None) -> Any:
        """The weights in the form that ``execute`` wants, which finds it as ``ctx.packed``."""
        return weights

    def execute(self, ctx: Context) -> None:
        """Write the outputs. Many threads may call this at once."""
        raise NotImplementedError(f"{self.name} does not define execute()")

    def require(self, condition: object, reason: str) -> None:
        """Decline the problem, for this reason, unless the condition holds."""
        if not condition:
            raise Unimplemented(reason)

    @property
    def name(self) -> str:
        return type(self).__name__

    @classmethod
    def create(cls, *, implementation: type | None = None, **problem: Any) -> Self:
        """An instance of the first registered subclass that accepts the problem, or else of ``implementation``."""
        plain = dispatch.is_plain(problem.values())
        try:
            key = cls, implementation, frozenset(problem.items()) if plain else frozen(problem)
            chosen: Self | None = _chosen.get(key)
        except TypeError:
            cls._described(**problem)  # most likely it can say which argument is wrong
            raise InvalidArgument("a problem is made of MemoryDescs, Attributes and other hashable values") from None
        if chosen is not None:
            if not plain:
                cls._described(**problem)
            return chosen
        generation, reasons = caches.generation, []
        for candidate, outcome in cls._attempts(implementation, problem):
            if not isinstance(outcome, str):
                if verbose.enabled:
                    verbose.log("create", outcome.name, *outcome._summary())
                chosen = _chosen.put(key, outcome, generation)
                return outcome
            reasons.append(f"\n  {candidate.__name__}: {outcome}")
        raise Unimplemented(f"no implementation of {cls.__name__} accepts this problem:{''.join(reasons)}")

    @classmethod
    def explain(cls, *, implementation: type | None = None, **problem: Any) -> list[Verdict]:
        """Every candidate's verdict, in order. ``create`` takes the first that accepts."""
        return [
            Verdict(candidate, candidate.__name__, *((False, outcome) if isinstance(outcome, str) else (True, None)))
            for candidate, outcome in cls._attempts(implementation, problem)
        ]

    def __call__(
        self,
        *,
        packed: Any = None,
        scales: Mapping[str, Any] | None = None,
        zero_points: Mapping[str, Any] | None = None,
        operands: Sequence[Any] = (),
        depthwise: Any = None,
        scratchpad: Array | None = None,
        **arrays: Any,
    ) -> Any:
        """Run on arrays named as in the description, and return the output, or a tuple of several.

        Outputs left out are allocated. ``packed``, from ``pack``, stands in for the weights.
        """
        arrays = {name: array for name, array in arrays.items() if array is not None}
        if packed is not None and "weights" in self.inputs and type(self).pack is PrimitiveDescriptor.pack:
            arrays.setdefault("weights", packed)  # they are the weights themselves, so they get the same checks
        for name in arrays.keys() - self.inputs.keys() - self.outputs.keys():
            expected = ", ".join((*self.inputs, *self.outputs))
            raise InvalidArgument(f"{self.name} has no argument {name!r}; its arrays are {expected}")
        in_use = {
            name: as_data(arrays.get(name), name)
            for name in self.inputs
            if name in arrays or name != "weights" or packed is None
        }
        inputs = {name: self._input(name, array, self.inputs[name]) for name, array in in_use.items()}
        checked_operands = self._operands(operands)
        values = self._bind(inputs, scales, zero_points, depthwise)

        in_use |= {f"operands[{i}]": as_data(operand, "an operand") for i, operand in enumerate(operands)}
        given = {}
        for name, desc in self.outputs.items():
            if name in arrays:
                given[name] = self._matching(name, as_output(arrays[name], name), desc)
                check_disjoint(given[name], name, in_use)
                in_use[name] = given[name]
            elif self._reads_output():
                raise InvalidArgument(f"the Sum post-op reads {name}, which is missing")
        grantor = None if scratchpad is None else self.scratchpad.grant(scratchpad)
        if scratchpad is not None:
            check_disjoint(scratchpad, "scratchpad", in_use)

        outputs = {name: self._writable(given.get(name), desc) for name, desc in self.outputs.items()}
        self._run(values, self._pack(values) if packed is None else packed, dict(outputs), checked_operands, grantor)
        for name, array in given.items():
            if outputs[name] is not array:
                array[...] = outputs[name]
        like = next(iter(in_use.values()), None)
        exported = {name: returned(output, like) for name, output in outputs.items()}
        results = tuple(arrays.get(name, output) for name, output in exported.items())
        return results[0] if len(results) == 1 else results

    def __setattr__(self, name: str, value: object) -> None:
        if self._frozen:
            raise AttributeError(f"cannot set {name}: a descriptor is immutable once configure() has run")
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        if self._frozen:
            raise AttributeError(f"cannot delete {name}: a descriptor is immutable once configure() has run")
        object.__delattr__(self, name)

    def __repr__(self) -> str:
        return f"<{self.name} {' '.join(filter(None, self._summary()))}>"

    # Building

    def _record(
        self, *, inputs: Mapping[str, MemoryDesc], outputs: Mapping[str, MemoryDesc], attr: Attributes | None = None
    ) -> None:
        # Implementations see two layouts only. Calls copy any other view.
        inputs = {name: dense(checked_desc(desc, name)) for name, desc in inputs.items()}
        outputs = {name: dense(checked_desc(desc, name)) for name, desc in outputs.items()}
        vars(self).update(inputs=inputs, outputs=outputs, attr=checked_attributes(attr))

    @classmethod
    def _described(cls, **problem: Any) -> Self:
        """The checked problem, with no implementation behind it."""
        described = cls.__new__(cls)
        described.describe(**problem)
        return described

    @classmethod
    def _is_implementation(cls) -> bool:
        return cls.execute is not PrimitiveDescriptor.execute

    @classmethod
    def _attempts(cls, implementation: Any, problem: dict[str, Any]) -> Iterator[tuple[type, Self | str]]:
        """Each candidate with its instance, or with its reason for declining."""
        if implementation is None:
            devices = {value.device for value in problem.values() if type(value) is MemoryDesc}
            candidates = dispatch.candidates(cls, devices.union(cls.devices))
            if cls._is_implementation() and cls not in candidates:
                candidates.append(cls)
        elif isinstance(implementation, type) and issubclass(implementation, cls):
            candidates = [implementation]
        else:
            raise InvalidArgument(f"implementation must be a subclass of {cls.__name__}, not {implementation!r}")
        # Checking a problem costs more than most verdicts, so the candidates share one check where they can.
        shared = cls._described(**problem) if cls.__init__ is PrimitiveDescriptor.__init__ else None
        needs = None if shared is None else shared._needs()
        for candidate in candidates:
            try:
                if needs and candidate.__init__ is cls.__init__ and candidate.describe is cls.describe:
                    instance = candidate.__new__(candidate)
                    object.__setattr__(instance, "__dict__", shared.__dict__.copy())
                    instance._settle(needs)
                else:
                    instance = candidate(**problem)
            except Unimplemented as refusal:
                instance = str(refusal)
            yield candidate, instance

    def _settle(self, needs: _Needs | None = None) -> None:
        if not self._is_implementation():
            raise InvalidArgument(f"{self.name} does not define execute(); {self.name}.create(...) finds one that does")
        if isinstance(self.supports, str):
            raise InvalidArgument(f"{self.name}.supports must be a set of names, such as {{{self.supports!r}}}")
        if isinstance(self.dtypes, str | type):
            raise InvalidArgument(f"{self.name}.dtypes must be a collection of types, such as ({self.dtypes!r},)")
        declared = frozenset(self.supports), tuple(self.dtypes), tuple(self.devices)
        if reason := _refusal(needs or self._needs(), *declared):
            raise Unimplemented(reason)
        fields = self.__dict__
        scratchpad = fields["scratchpad"] = Scratchpad()
        self._configure()
        try:
            hash(self.pack_key)
        except TypeError:
            raise InvalidArgument(f"{self.name}.pack_key must be hashable, not {self.pack_key!r}") from None
        scratchpad._closed = fields["_frozen"] = True

    def _needs(self) -> _Needs:
        inputs = self._typed_inputs().items()
        return self._features(), tuple([(name, name_of(desc.dtype), desc.device) for name, desc in inputs])

    def _configure(self) -> None:
        self.configure()

    def _features(self) -> frozenset[str]:
        """What ``supports`` must name."""
        return self.attr._features

    def _typed_inputs(self) -> Mapping[str, MemoryDesc]:
        """The inputs whose types ``dtypes`` must list."""
        return self.inputs

    def _summary(self) -> list[str]:
        """The problem, as fields of a log line."""
        return [f"{name}:{desc.dtype}:{'x'.join(map(str, desc.shape))}" for name, desc in self.inputs.items()]

    # Calling

    def _matching(self, name: str, array: Array, desc: MemoryDesc) -> Array:
        return described_as(array, desc, name)

    def _input(self, name: str, value: Any, desc: MemoryDesc) -> Array:
        return conformed(self._matching(name, as_data(value, name), desc), desc)

    def _operand_descs(self) -> list[MemoryDesc]:
        return [dense(entry.operand) for entry in self.attr.post_ops if isinstance(entry, Binary | PRelu)]

    def _operands(self, operands: Sequence[Any]) -> tuple[Array, ...]:
        descs = self._operand_descs()
        if not isinstance(operands, list | tuple) or len(operands) != len(descs):
            raise InvalidArgument(f"operands must be a list of {len(descs)}: an array for each Binary and PRelu entry")
        return tuple(self._input(f"operands[{i}]", operands[i], desc) for i, desc in enumerate(descs))

    def _reads_output(self) -> bool:
        return any(isinstance(entry, Sum) for entry in self.attr.post_ops)

    def _writable(self, output: Array | None, desc: MemoryDesc) -> Array:
        """``output`` if it has the described layout, else an array that stands in for it."""
        if output is not None and conforms(output, desc):
            return output
        return copy_as(output, desc) if output is not None and self._reads_output() else allocate(desc)

    def _quantized(self, argument: str) -> tuple[int | None, DType]:
        """How many per-channel values an argument takes, if that is known, and the range of its zero points."""
        return None, INT32

    def _bind(self, arrays: Mapping[str, Array], scales: Any, zero_points: Any, depthwise: Any) -> Values:
        """Check a call's values against the attributes."""
        if depthwise is not None and "depthwise" not in self.attr._features:
            raise InvalidArgument("depthwise was passed, and the post-ops have no Depthwise entry")
        scales, zero_points = keyed_by_argument(scales, "scales"), keyed_by_argument(zero_points, "zero_points")
        for name, values, described in (
            ("scales", scales, self.attr.scales),
            ("zero_points", zero_points, self.attr.zero_points),
        ):
            if values.keys() != described.keys():
                raise InvalidArgument(f"{name} has the keys {sorted(values)}, and the attributes {sorted(described)}")
        for key, scale in self.attr.scales.items():
            name, count = f"scales[{key!r}]", self._quantized(key)[0] if scale.per_channel else 1
            value = scales[key] if scale.dtype == FLOAT32 else as_array(scales[key], name).astype(scale.dtype)
            scales[key] = _filled(checked_scales(value, name, count), count)
        for key, zero_point in self.attr.zero_points.items():
            channels, dtype = self._quantized(key)
            count = channels if zero_point.per_channel else 1
            zero_points[key] = _filled(
                checked_zero_points(zero_points[key], f"zero_points[{key!r}]", count, dtype), count
            )
        return Values(arrays, scales, zero_points)

    def _pack(self, values: Values) -> Any:
        weights = values.arrays.get("weights")
        return None if weights is None else self.pack(weights, values.zero_points.get("weights"))

    def _run(
        self,
        values: Values,
        packed: Any,
        arrays: dict[str, Array],
        operands: tuple[Array, ...],
        grantor: Grantor | None = None,
    ) -> None:
        """Execute on arguments that already conform."""
        started = time.perf_counter() if verbose.enabled else 0
        if grantor is None:
            buffer = borrow(self.scratchpad._nbytes)
            self.execute(Context(self, values, packed, arrays, operands, Grantor(self.scratchpad, buffer)))
            give_back(buffer)
        else:
            self.execute(Context(self, values, packed, arrays, operands, grantor))
        if started:
            verbose.log("exec", self.name, *self._summary(), f"{(time.perf_counter() - started) * 1e3:g}")

    def _finish(self, ctx: Context, sums: Array, bias_added: bool) -> None:
        raise InvalidArgument(f"{self.name} has no epilogue for ctx.finish; write its outputs directly")


@functools.lru_cache(256)
def _refusal(needs: _Needs, supports: frozenset[str], dtypes: tuple[Any, ...], devices: tuple[str, ...]) -> str | None:
    """Why a class with these declarations declines, if it does."""
    features, inputs = needs
    if undeclared := features - supports:
        return f"does not support {', '.join(sorted(undeclared))}"
    for name, dtype, device in inputs:
        if device not in devices and device.partition(":")[0] not in devices:
            return f"{name} is on {device}, not {' or '.join(devices)}"
        if dtype not in type_names(dtypes):
            return f"{name} is {dtype}, not {' or '.join(type_names(dtypes))}"
    return None


def checked_desc(desc: object, name: str) -> MemoryDesc:
    if not isinstance(desc, MemoryDesc):
        found = "is missing" if desc is None else f"is a {type(desc).__name__}"
        raise InvalidArgument(f"{name} {found}; a descriptor takes pdkit.MemoryDesc.of(array)")
    return desc


def checked_attributes(attr: object) -> Attributes:
    if attr is not None and not isinstance(attr, Attributes):
        raise InvalidArgument(f"attr must be a pdkit.Attributes, not a {type(attr).__name__}")
    return attr or NO_ATTRIBUTES


def _filled(values: Array, count: int | None) -> Array:
    """``count`` values, read-only, from either that many or one."""
    values = values if count in (None, values.size) else np.repeat(values, count or 0)
    values.flags.writeable = False
    return values
