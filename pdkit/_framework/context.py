"""What one call hands to an implementation."""

from typing import Any

from pdkit._arrays.intake import Array
from pdkit._framework.constants import Constants
from pdkit._framework.scratchpad import Grantor
from pdkit.errors import InvalidArgument


class Context:
    """The arguments of one call, as ``execute`` gets them. ``ctx[name]`` is an array as it was described.

    Attributes
    ----------
    packed : object
        What ``pack`` returned.
    scales, zero_points : dict
        A 1-D float32 or int32 array for each key that the attributes name.
    operands : tuple
        An array for each Binary and PRelu entry, those of the pre-ops first.
    scratchpad : object
        ``ctx.scratchpad[name]`` is a region that ``configure`` booked.

    Examples
    --------
    >>> class Ones(pdkit.ConvolutionForward):
    ...     def execute(self, ctx):
    ...         ctx["dst"][...] = 1
    >>> pdkit.conv(np.zeros((1, 3), "f4"), np.zeros((1, 1, 2), "f4"), implementation=Ones).tolist()
    [[1.0, 1.0]]
    """

    __slots__ = ("arrays", "descriptor", "operands", "packed", "scales", "scratchpad", "stages", "zero_points")

    def __init__(
        self,
        descriptor: Any,
        constants: Constants,
        arrays: dict[str, Array],
        operands: tuple[Array, ...],
        scratchpad: Grantor,
    ) -> None:
        self.descriptor = descriptor
        _, self.scales, self.zero_points, self.packed, self.stages = constants
        self.arrays = arrays
        self.operands = operands
        self.scratchpad = scratchpad

    def __getitem__(self, name: str) -> Array:
        try:
            return self.arrays[name]
        except KeyError:
            raise InvalidArgument(f"this call has no {name!r}; it has {', '.join(self.arrays)}") from None

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def get(self, name: str) -> Array | None:
        """The array of this name, or None if the call has none."""
        return self.arrays.get(name)

    def finish(self, sums: Array, *, bias_added: bool = False) -> None:
        """Turn a primitive's plain values into its result: scales, bias, post-ops, saturation, and the store.

        Parameters
        ----------
        sums : ndarray
            Of the result's shape, in any layout. For a convolution, its sums of products.
        bias_added : bool
            Whether they include the bias already.

        Examples
        --------
        >>> class Negated(pdkit.PrimitiveDescriptor):
        ...     supports = {"post_ops"}
        ...     def execute(self, ctx):
        ...         ctx.finish(-ctx["src"])
        >>> desc, attr = pdkit.MemoryDesc((2,), "f4"), pdkit.Attributes(post_ops=[pdkit.Eltwise("relu")])
        >>> Negated(inputs={"src": desc}, outputs={"dst": desc}, attr=attr)(src=np.float32([1, -2])).tolist()
        [0.0, 2.0]
        """
        self.descriptor._finish(self, sums, bias_added)
