"""The primitives that the kit has cases for."""

from typing import Any

from pdkit.errors import InvalidArgument
from pdkit.testing.kinds.along_axes import NormalizationKind, ReductionKind, SoftmaxKind
from pdkit.testing.kinds.convolution.directions import BackwardData, BackwardWeights, Forward
from pdkit.testing.kinds.elementwise import ElementwiseKind
from pdkit.testing.kinds.images import PoolingKind, ResamplingKind
from pdkit.testing.kinds.kind import Kind
from pdkit.testing.kinds.matmul import MatMulKind
from pdkit.testing.kinds.recurrent import RecurrentKind

KINDS: tuple[Kind, ...] = (
    Forward(),
    BackwardData(),
    BackwardWeights(),
    MatMulKind(),
    PoolingKind(),
    ResamplingKind(),
    NormalizationKind(),
    SoftmaxKind(),
    ReductionKind(),
    ElementwiseKind(),
    RecurrentKind(),
)


def kind_of(descriptor_class: Any) -> Kind:
    for kind in KINDS:
        if isinstance(descriptor_class, type) and issubclass(descriptor_class, kind.base):
            return kind
    *others, last = (kind.base.__name__ for kind in KINDS)
    raise InvalidArgument(f"expected a subclass of {', '.join(others)} or {last}, not {descriptor_class!r}")
