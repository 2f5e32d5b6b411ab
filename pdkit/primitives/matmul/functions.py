"""The matrix product in one call, and as a layer that owns its weights."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from pdkit._arrays.intake import as_data
from pdkit._framework.functions import call
from pdkit._framework.layer import Argument, Layer, option_keywords
from pdkit._framework.options import Options
from pdkit.errors import InvalidArgument
from pdkit.post_ops import PostOp
from pdkit.primitives.matmul.operations import LinearOperation, MatMulOperation


def matmul(
    a: ArrayLike,
    b: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    scales: Mapping[str, ArrayLike] | None = None,
    zero_points: Mapping[str, ArrayLike] | None = None,
    post_ops: Iterable[PostOp] = (),
    dtype: DTypeLike | None = None,
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """``a @ b + bias``, with NumPy's rules for vectors and stacks. To multiply by one ``b`` many times, use ``Linear``.

    Parameters
    ----------
    a : array_like
        (..., rows, depth), or a vector. It may be any view, as may ``b``.
    b : array_like
        (..., depth, columns), or a vector.
    bias : array_like, optional
        One value for each column.
    scales, zero_points : dict, optional
        If both are 8-bit, as in ``conv``: "src" is ``a``, "weights" is ``b``, and a channel is a column. For
        floating-point ``a`` and 8-bit ``b``, only "weights", whose scales may also be (columns, depth / group).
    post_ops : list of Eltwise, Binary, PRelu and Sum
        Applied in order, after the bias.
    dtype : dtype, optional
        The result's type.
    implementation : type, optional
        Use this subclass of ``MatMul``, with no fallback.
    extras : dict, optional
        Attributes for an implementation of your own.
    out : array, optional
        Where to write the result. It may be any view.

    Returns
    -------
    ndarray
        ``out``, or a new array in C order.

    Examples
    --------
    >>> a, b = np.float32([[1, 2], [3, 4]]), np.float32([[1, 0], [1, -1]])
    >>> pdkit.matmul(a, b, post_ops=[pdkit.Eltwise("relu")]).tolist()
    [[3.0, 0.0], [7.0, 0.0]]
    """
    options = Options(post_ops, dtype, implementation, extras, scales, zero_points)
    return call(MatMulOperation, (), options, (a, b, bias), (), (out,))


class Linear(Layer):
    """``x @ w.T + bias``, with its own packed copy of the weights. It pickles, and threads may share it.

    Call it as ``layer(x, *operands, scales=None, zero_points=None, out=None)``, on ``x`` of shape (..., in). Each
    argument below is also a read-only attribute, with ``w`` as ``weights``.

    Parameters
    ----------
    w : array_like
        (out, in). 8-bit weights stay so in memory, even for floating-point data.
    bias : array_like, optional
        (out,).
    scales, zero_points, post_ops, dtype, implementation, extras
        As in ``matmul``. An operand that a Binary or PRelu entry lacks comes with each call.

    Examples
    --------
    >>> layer = pdkit.Linear(np.int8([[1, 2, 3, 4]]), scales={"weights": [[0.5, 10]]})
    >>> layer(np.float32([1, 1, 1, 1])).tolist()
    [71.5]
    """

    weights = Argument("w")
    bias = Argument()
    scales = Argument()
    zero_points = Argument()
    post_ops = Argument()
    dtype = Argument()
    implementation = Argument()
    extras = Argument()

    def __init__(
        self,
        w: ArrayLike,
        bias: ArrayLike | None = None,
        *,
        scales: Mapping[str, ArrayLike] | None = None,
        zero_points: Mapping[str, ArrayLike] | None = None,
        post_ops: Iterable[PostOp] = (),
        dtype: DTypeLike | None = None,
        implementation: type | None = None,
        extras: Mapping[str, Hashable] | None = None,
    ) -> None:
        weights = as_data(w, "w")
        if weights.ndim != 2:
            raise InvalidArgument(f"w must be (out, in), not {weights.shape}")
        options = Options(post_ops, dtype, implementation, extras, scales, zero_points)
        operation = LinearOperation((), options, (weights, bias))
        self._own(operation)
        # Turning the layer's own copy is free, where copying a transpose would be slow.
        operation.parameters["weights"] = operation.parameters["weights"].transpose((1, 0))
        operation.check_parameters()

    def _constructor_keywords(self) -> dict[str, Any]:
        parameters, options = self._operation.parameters, option_keywords(self._operation.options)
        del options["pre_ops"]
        return {"w": parameters["weights"].transpose((1, 0)), "bias": parameters["bias"], **options}

    def __repr__(self) -> str:
        weights = self._constructor_keywords()["w"]
        return f"<pdkit.{type(self).__name__} {weights.dtype} weights {weights.shape}>"
