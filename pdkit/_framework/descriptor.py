"""The base of every primitive: a problem, together with the implementation that was chosen for it."""

from __future__ import annotations

import contextlib
import copyreg
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, SupportsIndex, TypeVar

from pdkit._arrays.dtypes import name_of
from pdkit._arrays.intake import Array
from pdkit._framework import dispatch, verbose
from pdkit._framework.calls import Call
from pdkit._framework.constants import Values
from pdkit._framework.declarations import Needs, drop_copy_savers, refusal
from pdkit._framework.description import Description, log_choice
from pdkit._framework.scratchpad import Scratchpad
from pdkit._native.keys import is_plain
from pdkit._runtime import caches
from pdkit._runtime.pickles import unversioned
from pdkit.errors import InvalidArgument, Unimplemented
from pdkit.memory import MemoryDesc
from pdkit.post_ops import frozen

STATE_VERSION = 1


_chosen: caches.Cache[Any] = caches.Cache(1024)


class Verdict(NamedTuple):
    """What one candidate said to a problem."""

    implementation: type
    name: str
    accepted: bool
    reason: str | None


class PrimitiveDescriptor(Description):
    """A problem, together with one way to run it. It holds no arrays, so it serves many calls and threads.

    A kind of primitive overrides ``describe``. An implementation of it overrides ``configure``, ``execute`` and
    perhaps ``pack``, and gets only the ``dtypes`` and the attributes (``supports``) that it declares.

    Parameters
    ----------
    **problem
        The arguments of ``describe``.

    Examples
    --------
    >>> class Doubling(pdkit.PrimitiveDescriptor):
    ...     def describe(self, *, src):
    ...         super().describe(inputs={"src": src}, outputs={"dst": src})
    ...     def execute(self, ctx):
    ...         ctx["dst"][...] = 2 * ctx["src"]
    >>> Doubling(src=pdkit.MemoryDesc((2,), "f4"))(src=np.float32([1, 2])).tolist()
    [2.0, 4.0]
    """

    _frozen = False
    # Whether dispatch will go on to others. If not, a built-in implementation declines nothing for its cost.
    has_rivals = False

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        drop_copy_savers(cls)

    def __init__(self, **problem: Any) -> None:
        self.describe(**problem)
        self._settle()

    @classmethod
    def create(cls, *, implementation: type | None = None, **problem: Any) -> Self:
        """An instance of the first registered subclass that accepts a problem. It is cached.

        Parameters
        ----------
        implementation : type, optional
            Use this class, registered or not, with no fallback.
        **problem
            The arguments of ``describe``.

        Examples
        --------
        >>> src, weights = pdkit.MemoryDesc((1, 2, 5), "f4"), pdkit.MemoryDesc((4, 2, 3), "f4")
        >>> pdkit.ConvolutionForward.create(src=src, weights=weights).dst.shape
        (1, 4, 3)
        """
        plain = is_plain(problem.values())
        try:
            key = cls, implementation, frozenset(problem.items()) if plain else frozen(problem, "an argument")
            chosen: Self | None = _chosen.get(key)
        except (TypeError, ValueError):
            described(cls, problem)  # most likely it can say which argument is wrong
            raise InvalidArgument("a problem is made of MemoryDescs, Attributes and other hashable values") from None
        if chosen is not None:
            if not plain:
                described(cls, problem)
            return chosen
        generation = caches.generation
        attempts = cls._attempts(implementation, problem, stops=True)
        if attempts and not isinstance(accepted := attempts[-1][1], str):
            if verbose.enabled:
                log_choice(accepted)
            _chosen.put(key, accepted, generation)
            return accepted
        listed = "".join(f"\n  {candidate.__name__}: {reason}" for candidate, reason in attempts)
        raise Unimplemented(f"no implementation of {cls.__name__} accepts this problem:{listed}")

    @classmethod
    def explain(cls, *, implementation: type | None = None, **problem: Any) -> list[Verdict]:
        """Every candidate's verdict, in order: its ``implementation``, ``name``, ``accepted`` and ``reason``.

        Parameters
        ----------
        implementation : type, optional
            Ask only this class.
        **problem
            As for ``create``, which takes the first that accepts.

        Examples
        --------
        >>> src, weights = pdkit.MemoryDesc((1, 2, 5), "f4"), pdkit.MemoryDesc((4, 2, 3), "f4")
        >>> pdkit.ConvolutionForward.explain(src=src, weights=weights)[-1].name
        'ReferenceForward'
        """
        return [
            Verdict(candidate, candidate.__name__, *((False, outcome) if isinstance(outcome, str) else (True, None)))
            for candidate, outcome in cls._attempts(implementation, problem, stops=False)
        ]

    def __call__(
        self,
        *,
        packed: Any = None,
        scales: Mapping[str, Any] | None = None,
        zero_points: Mapping[str, Any] | None = None,
        operands: Sequence[Any] = (),
        scratchpad: Array | None = None,
        **arrays: Any,
    ) -> Any:
        """Run, and return the output or a tuple of several.

        Parameters
        ----------
        packed : optional
            From ``pack``, in place of the weights.
        scales, zero_points : dict, optional
            The values that the attributes describe.
        operands : list of arrays
            One for each Binary and PRelu entry, those of the pre-ops first.
        scratchpad : ndarray, optional
            ``scratchpad.nbytes`` of uint8, in place of pdkit's own memory.
        **arrays
            Named as in the description. Outputs that are left out are allocated.
        """
        arrays.update(packed=packed, scales=scales, zero_points=zero_points, operands=operands)
        return checked_call(self, arrays).results(scratchpad)

    def __setattr__(self, name: str, value: object) -> None:
        if self._frozen:
            raise AttributeError(f"cannot set {name}: a descriptor is immutable once configure() has run")
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        if self._frozen:
            raise AttributeError(f"cannot delete {name}: a descriptor is immutable once configure() has run")
        object.__delattr__(self, name)

    # A pickle holds the problem, and loading it configures again, for the CPU that it is on.

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        cls = type(self)
        if dispatch.is_built_in(cls) and self._constructor_arguments is not None:
            cls = next(base for base in cls.__mro__ if base.__module__ == "pdkit")
        return copyreg._reconstructor, (cls, object, None), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        cls, base = type(self), PrimitiveDescriptor
        has_own_hooks = cls.__getstate__ is not base.__getstate__ or cls.__setstate__ is not base.__setstate__
        if has_own_hooks or not self._frozen or self._constructor_arguments is None:
            return vars(self).copy()  # the attributes, as for any object
        built_in = self.name if dispatch.is_built_in(type(self)) else None
        return {"version": STATE_VERSION, "built_in": built_in, "constructor_arguments": self._constructor_arguments}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "constructor_arguments" not in state:
            vars(self).update({"_constructor_arguments": None} | state)
            self._complete_attributes()
            return
        state = unversioned(state, "this descriptor was", STATE_VERSION)
        positional, keywords = vars(self)["_constructor_arguments"] = state["constructor_arguments"]
        if state["built_in"] is None:
            type(self).__init__(self, *positional, **keywords)
            return
        chosen = None
        with contextlib.suppress(Unimplemented):
            chosen = dispatch.built_in_named(state["built_in"])(**keywords)
        chosen = chosen or type(self).create(**keywords)
        self.__class__ = type(chosen)
        vars(self).update(vars(chosen))

    # Choosing

    @classmethod
    def _is_implementation(cls) -> bool:
        return cls.execute is not Description.execute

    @classmethod
    def _attempts(cls, implementation: Any, problem: dict[str, Any], stops: bool) -> list[tuple[type, Self | str]]:
        """Each candidate with its instance or its reason for declining, up to the first to accept if it ``stops``."""
        candidates, attempts = _candidates(cls, implementation, problem), []
        # Checking a problem costs more than most verdicts, so the candidates share one check where they can.
        shared = described(cls, problem) if cls.__init__ is PrimitiveDescriptor.__init__ else None
        needs = None if shared is None else shared._needs()
        if shared is not None:
            vars(shared)["has_rivals"] = implementation is None
        for candidate in candidates:
            try:
                if needs and candidate.__init__ is cls.__init__ and candidate.describe is cls.describe:
                    outcome = object.__new__(candidate)
                    object.__setattr__(outcome, "__dict__", shared.__dict__.copy())
                    outcome._settle(needs)
                else:
                    outcome = candidate.__new__(candidate, **problem)
                    vars(outcome)["has_rivals"] = implementation is None
                    outcome.__init__(**problem)
            except Unimplemented as declined:
                outcome = str(declined)
            attempts.append((candidate, outcome))
            if stops and type(outcome) is not str:
                break
        return attempts

    def _settle(self, needs: Needs | None = None) -> None:
        if type(self).execute is Description.execute:
            raise InvalidArgument(f"{self.name} does not define execute(); {self.name}.create(...) finds one that does")
        if reason := refusal(self, needs or self._needs()):
            raise Unimplemented(reason)
        fields = self.__dict__
        scratchpad = fields["scratchpad"] = Scratchpad()
        self._configure()
        try:
            hash(self.pack_key)
        except TypeError:
            raise InvalidArgument(f"{self.name}.pack_key must be hashable, not {self.pack_key!r}") from None
        scratchpad._closed = fields["_frozen"] = True

    def _needs(self) -> Needs:
        inputs = self._typed_inputs().items()
        return self._features(), tuple([(name, name_of(desc.dtype), desc.device) for name, desc in inputs])

    def _configure(self) -> None:
        self.configure()

    def _complete_attributes(self) -> None:
        """For a kind that release 0.1.0 had: add what the attributes in its pickles lack."""

    def _taken_stage(self, arrays: dict[str, Any]) -> Any:
        """For a kind that has a ``Stage`` entry: take its values out of a call's keywords."""
        return None


def _candidates(cls: Any, implementation: Any, problem: dict[str, Any]) -> Sequence[Any]:
    if implementation is not None:
        if not (isinstance(implementation, type) and issubclass(implementation, cls)):
            raise InvalidArgument(f"implementation must be a subclass of {cls.__name__}, not {implementation!r}")
        return [implementation]
    devices = [value.device for value in problem.values() if type(value) is MemoryDesc]
    candidates = dispatch.candidates(cls, [*devices, *cls.devices])
    if cls.execute is not Description.execute and cls not in candidates:
        candidates.append(cls)
    return candidates


Kind = TypeVar("Kind", bound=PrimitiveDescriptor)


def described(kind: type[Kind], problem: dict[str, Any]) -> Kind:
    """A checked problem, with no implementation behind it."""
    descriptor = object.__new__(kind)
    descriptor.__dict__["_constructor_arguments"] = (), problem
    descriptor.describe(**problem)
    return descriptor


def checked_call(descriptor: PrimitiveDescriptor, keywords: Mapping[str, Any], repacks: bool = False) -> Call:
    """A call of a descriptor with these keywords, ready to run any number of times."""
    arrays = dict(keywords)
    packed, operands = arrays.pop("packed", None), arrays.pop("operands", ())
    values = Values(arrays.pop("scales", None), arrays.pop("zero_points", None), descriptor._taken_stage(arrays))
    return Call(descriptor, arrays, operands, values, packed, repacks)
