"""The descriptors of the two gradients."""

from typing import Any

from pdkit._arrays.dtypes import FLOATS, name_of, real_for
from pdkit._framework.epilogue import described_bias
from pdkit.attributes import Attributes, checked_attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import MemoryDesc, checked_desc, dense
from pdkit.post_ops import Eltwise, Sum
from pdkit.primitives.convolution.base import Convolution
from pdkit.primitives.convolution.data_directions import DataConvolution
from pdkit.primitives.convolution.geometry import check_shape, make_window


class ConvolutionBackwardData(DataConvolution):
    """diff_src from diff_dst and weights. With a bias and post-ops, this is transposed convolution.

    Parameters
    ----------
    diff_src, weights, diff_dst : MemoryDesc
        Shaped as the forward convolution's src, weights and dst.
    bias : MemoryDesc, optional
        One value for each channel of diff_src.
    stride, padding, dilation, groups, algorithm, reuses_weights, attr
        As in ``ConvolutionForward``.

    Examples
    --------
    >>> two, three = pdkit.MemoryDesc((1, 1, 2), "f4"), pdkit.MemoryDesc((1, 1, 3), "f4")
    >>> pd = pdkit.ConvolutionBackwardData.create(diff_src=three, weights=two, diff_dst=two)
    >>> pd(diff_dst=np.float32([[[1, 1]]]), weights=np.float32([[[1, 2]]])).tolist()
    [[[1.0, 3.0, 2.0]]]
    """

    direction = "backward_data"
    _names = ("diff_src", "weights", "bias", "diff_dst")

    diff_src: MemoryDesc
    diff_dst: MemoryDesc

    def describe(
        self,
        *,
        diff_src: MemoryDesc | None = None,
        weights: MemoryDesc | None = None,
        bias: MemoryDesc | None = None,
        diff_dst: MemoryDesc | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        algorithm: str = "auto",
        reuses_weights: bool = False,
        attr: Attributes | None = None,
        **unknown: Any,
    ) -> None:
        self._refuse_unknown(unknown)
        diff_src, diff_dst = checked_desc(diff_src, "diff_src"), checked_desc(diff_dst, "diff_dst")
        weights, attr = checked_desc(weights, "weights"), checked_attributes(attr)
        window = make_window(weights.shape, stride, padding, dilation, groups)
        check_shape("diff_dst", diff_dst.shape, self._record_geometry(window, diff_src, weights, algorithm))
        self._record_types(diff_dst, weights, attr)
        bias = described_bias(bias, diff_src.shape[1], self.accumulator_dtype)
        self._record_tensors((diff_src, weights, bias, diff_dst), ("diff_src",), attr)
        self._record_flow(diff_src.shape, reuses_weights)

    def post_ops_ok(self) -> bool:
        """Whether the chain is at most a Sum with no zero point, then an Eltwise."""
        chain = self.attr.post_ops
        if chain and isinstance(chain[0], Sum) and chain[0].zero_point == 0:
            chain = chain[1:]
        return len(chain) <= 1 and all(isinstance(entry, Eltwise) for entry in chain)


class ConvolutionBackwardWeights(Convolution):
    """diff_weights, and diff_bias if it is described, from src and diff_dst.

    Parameters
    ----------
    src, diff_weights, diff_dst : MemoryDesc
        Floating point, and shaped as the forward convolution's src, weights and dst.
    diff_bias : MemoryDesc, optional
    stride, padding, dilation, groups, algorithm
        As in ``ConvolutionForward``.
    attr : Attributes, optional
        With nothing but extras.

    Examples
    --------
    >>> two, three = pdkit.MemoryDesc((1, 1, 2), "f4"), pdkit.MemoryDesc((1, 1, 3), "f4")
    >>> pd = pdkit.ConvolutionBackwardWeights.create(src=three, diff_weights=two, diff_dst=two)
    >>> pd(src=np.float32([[[1, 2, 3]]]), diff_dst=np.float32([[[1, 1]]])).tolist()
    [[[3.0, 5.0]]]
    """

    direction = "backward_weights"
    _names = ("src", "diff_weights", "diff_bias", "diff_dst")

    src: MemoryDesc
    diff_weights: MemoryDesc
    diff_bias: MemoryDesc | None
    diff_dst: MemoryDesc

    def describe(
        self,
        *,
        src: MemoryDesc | None = None,
        diff_weights: MemoryDesc | None = None,
        diff_bias: MemoryDesc | None = None,
        diff_dst: MemoryDesc | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        algorithm: str = "auto",
        attr: Attributes | None = None,
        **unknown: Any,
    ) -> None:
        self._refuse_unknown(unknown)
        src, diff_dst = checked_desc(src, "src"), checked_desc(diff_dst, "diff_dst")
        diff_weights, attr = checked_desc(diff_weights, "diff_weights"), checked_attributes(attr)
        window = make_window(diff_weights.shape, stride, padding, dilation, groups)
        check_shape("diff_dst", diff_dst.shape, self._record_geometry(window, src, diff_weights, algorithm))
        if src.dtype != diff_dst.dtype:
            raise InvalidArgument(f"src ({src.dtype}) and diff_dst ({diff_dst.dtype}) must have the same type")
        if diff_bias is not None:
            diff_bias = dense(checked_desc(diff_bias, "diff_bias"))
            check_shape("diff_bias", diff_bias.shape, diff_weights.shape[:1])
        for name, desc in ("src", src), ("diff_weights", diff_weights), ("diff_bias", diff_bias):
            if desc is not None and name_of(desc.dtype) not in FLOATS:
                raise InvalidArgument(f"{name} must be floating point for a weight gradient, not {desc.dtype}")
        if unused := attr.features - attr.extras.keys():
            raise InvalidArgument(f"a weight gradient takes no {', '.join(sorted(unused))}")
        vars(self)["accumulator_dtype"] = real_for(src.dtype)
        self._record_tensors((src, diff_weights, diff_bias, diff_dst), ("diff_weights", "diff_bias"), attr)
