"""The descriptor of nearest and linear resampling."""

from typing import Any

from pdkit._arguments import entries_of, is_one_of
from pdkit._arrays.dtypes import FLOAT32, FLOAT64
from pdkit._arrays.intake import Array
from pdkit.attributes import Attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import MemoryDesc
from pdkit.primitives.images import checked_image
from pdkit.primitives.one_source import OneSource
from pdkit.primitives.resampling.tables import checked_positions


def check_mode(mode: object) -> None:
    if not is_one_of(mode, ("nearest", "linear")):
        raise InvalidArgument(f"mode must be 'nearest' or 'linear', with any number of axes, not {mode!r}")


class Resampling(OneSource):
    """Reads ``src`` on a grid of positions, and takes the values through the post-ops into ``dst``.

    Parameters
    ----------
    src : MemoryDesc
        (N, C, *spatial), with 1 to 3 spatial axes.
    positions : list
        For each spatial axis, where each result lies in the source, from 0 to its size - 1 and in any order. None
        leaves an axis as it is.
    mode : {"nearest", "linear"}
        "nearest" takes whole positions only. "linear" blends the two values around any other.
    dst : MemoryDesc, optional
        By default it has the type and the memory order of ``src``.
    attr : Attributes, optional

    Attributes
    ----------
    src, dst : MemoryDesc
    mode : str
    positions : tuple
        An array for every spatial axis: of integers for "nearest", and of float64 for "linear".
    accumulator_dtype : dtype
        That of the values that ``ctx.finish`` takes.

    Examples
    --------
    >>> src = pdkit.MemoryDesc((1, 1, 3), "f4")
    >>> resampling = pdkit.Resampling.create(src=src, positions=[[2, 0.5]], mode="linear")
    >>> resampling(src=np.float32([[[10, 20, 40]]])).tolist()
    [[[40.0, 15.0]]]
    """

    mode: str
    positions: tuple[Array, ...]

    def describe(  # type: ignore[override]
        self,
        *,
        src: MemoryDesc,
        positions: Any,
        mode: str = "nearest",
        dst: MemoryDesc | None = None,
        attr: Attributes | None = None,
    ) -> None:
        """Check the problem and record it."""
        sizes, given = checked_image(src).shape[2:], entries_of(positions, "positions")
        check_mode(mode)
        if given is None or len(given) != len(sizes):
            raise InvalidArgument(f"positions needs a table or None for each of the spatial axes {sizes}")
        tables = [checked_positions(given[axis], size, mode, f"positions[{axis}]") for axis, size in enumerate(sizes)]
        self._record_arrays({"src": src}, dst, (*src.shape[:2], *map(len, tables)), attr)
        vars(self).update(mode=mode, positions=tuple(tables))
        if (keywords := self._constructor_arguments[1]).get("positions") is positions:
            keywords["positions"] = self.positions  # for pickles, since the caller's own tables may change
        self._record_epilogue(FLOAT64 if FLOAT64 in (src.dtype, self.dst.dtype) else FLOAT32)

    def _summary(self) -> list[str]:
        return [*super()._summary(), self.mode, f"size:{'x'.join(map(str, self.dst.shape[2:]))}"]
