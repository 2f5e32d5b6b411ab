"""What the three convolution descriptors share."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from pdkit._arguments import is_one_of
from pdkit._arrays.dtypes import DType, name_of
from pdkit._arrays.intake import check_one_device
from pdkit._framework import verbose
from pdkit._framework.descriptor import PrimitiveDescriptor
from pdkit.attributes import Attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, dense, dense_desc
from pdkit.primitives.convolution.geometry import Pairs, Window

ALGORITHMS = ("auto", "direct", "winograd", "fft")
_INVARIANTS = ("invariant_src", "invariant_weights", "invariant_bias", "invariant_dst")


class Convolution(PrimitiveDescriptor):
    """The geometry of a convolution, in any direction.

    The ``invariant_`` descriptions name the tensors by their part in the forward convolution, whether this
    direction reads them, writes them or deals with their gradients. Shapes are (N, C, *spatial).

    Examples
    --------
    >>> src, weights = pdkit.MemoryDesc((1, 2, 5), "f4"), pdkit.MemoryDesc((4, 2, 3), "f4")
    >>> pd = pdkit.ConvolutionForward.create(src=src, weights=weights, padding="same")
    >>> isinstance(pd, pdkit.Convolution), pd.kernel, pd.padding, pd.invariant_dst.shape
    (True, (3,), ((1, 1),), (1, 4, 5))
    """

    direction: ClassVar[str]
    # This direction's names for the invariant src, weights, bias and dst.
    _names: ClassVar[tuple[str, str, str, str]]

    invariant_src: MemoryDesc
    invariant_weights: MemoryDesc
    invariant_bias: MemoryDesc | None
    invariant_dst: MemoryDesc
    kernel: Dims
    stride: Dims
    dilation: Dims
    padding: Pairs
    groups: int
    algorithm: str
    accumulator_dtype: DType
    # With a Depthwise entry: the two convolutions.
    _described_stages: tuple[Any, ...] = ()

    def _refuse_unknown(self, arguments: Collection[str]) -> None:
        for name in arguments:
            raise InvalidArgument(f"{self.name} has no argument {name!r}; its tensors are {', '.join(self._names)}")

    def _record_geometry(self, window: Window, src: MemoryDesc, weights: MemoryDesc, algorithm: str) -> Dims:
        """Check src against the weights, and return the shape of dst."""
        name, weights_name = self._names[:2]
        if src.ndim != weights.ndim:
            raise InvalidArgument(
                f"{name} {src.shape} must have the {weights.ndim} axes of {weights_name} {weights.shape}"
            )
        if src.shape[1] != weights.shape[1] * window.groups:
            raise InvalidArgument(
                f"{name} {src.shape} has {src.shape[1]} channels, and {weights_name} {weights.shape} "
                f"with groups={window.groups} need {weights.shape[1] * window.groups}"
            )
        if not is_one_of(algorithm, ALGORITHMS):
            raise InvalidArgument(f"algorithm must be one of {ALGORITHMS}, not {algorithm!r}")
        sizes = src.shape[2:]
        fields = self.__dict__
        fields["kernel"], fields["stride"], fields["dilation"], _, fields["groups"] = window
        fields["padding"], fields["algorithm"] = window.padding_for(sizes), algorithm
        return (src.shape[0], weights.shape[0], *window.output_sizes(sizes))

    def _record_tensors(self, tensors: tuple[Any, ...], written: Collection[str], attr: Attributes) -> None:
        """Record the invariant src, weights, bias and dst, of which this direction writes some."""
        src, weights, bias, dst = tensors
        src, weights, dst = dense(src), dense_desc(weights.shape, weights.dtype, weights.device), dense(dst)
        inputs: dict[str, MemoryDesc] = {}
        outputs: dict[str, MemoryDesc] = {}
        fields = self.__dict__
        for name, role, desc in zip(self._names, _INVARIANTS, (src, weights, bias, dst), strict=True):
            fields[name] = fields[role] = desc
            if desc is not None:
                (outputs if name in written else inputs)[name] = desc
                if desc.device != src.device:
                    check_one_device({self._names[0]: src, name: desc})
        fields["inputs"], fields["outputs"], fields["attr"] = inputs, outputs, attr

    def _configure(self) -> None:
        self.configure()
        if self.algorithm == "auto":  # an implementation that chose otherwise has said so
            vars(self)["algorithm"] = "direct"

    def _features(self) -> frozenset[str]:
        return self.attr.features if self.algorithm in ("auto", "direct") else self.attr.features | {self.algorithm}

    def _typed_inputs(self) -> Mapping[str, MemoryDesc]:
        typed = dict(self.inputs)
        typed.pop("bias", None)
        return typed

    def _summary(self) -> list[str]:
        src, dst = self.invariant_src, self.invariant_dst
        # A problem string describes one convolution: the one before any Depthwise entry.
        shape = convolutions_of(self)[0].invariant_dst.shape
        problem = f"g{self.groups}" * (self.groups > 1) + f"mb{src.shape[0]}_ic{src.shape[1]}oc{shape[1]}"
        for index, axis in enumerate("dhw"[-len(self.kernel) :]):
            before = self.padding[index][0]  # problem strings crop by stating a smaller input
            sizes = max(src.shape[2 + index] + min(before, 0), 0), shape[2 + index], self.kernel[index]
            values = *sizes, self.stride[index], self.dilation[index] - 1, max(before, 0)
            problem += "_" + "".join(f"{key}{axis}{value}" for key, value in zip("ioksdp", values, strict=True))
        types = ":".join(name_of(desc.dtype) for desc in (src, self.invariant_weights, dst))
        layouts = dict.fromkeys("channels_last" if desc.channels_last else "channels_first" for desc in (src, dst))
        attributes = verbose.attributes_field(self.attr, self.invariant_bias)
        return [self.direction, types, ":".join(layouts), attributes, problem]


def convolutions_of(problem: Convolution) -> tuple[Any, ...]:
    """The problem itself, or the two convolutions that a Depthwise entry splits it into."""
    return problem._described_stages or (problem,)
