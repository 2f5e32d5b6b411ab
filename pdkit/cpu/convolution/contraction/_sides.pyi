from typing import final

from pdkit._arrays.dtypes import DType
from pdkit._arrays.intake import Array
from pdkit._native.table import Kernels
from pdkit.cpu.convolution.contraction._terms import Role
from pdkit.memory import Dims

# Added by Cython.
__test__: dict[str, str]

@final
class Side:
    is_staged: bool
    nbytes: int
    def __init__(
        self,
        kernels: Kernels,
        shape: Dims,
        strides: Dims,
        dtype: DType,
        groups: int,
        grouped_axis: int,
        depth_axis: int,
        lanes: Role | None,
        must_stage: bool = False,
        shifts_by_channel: bool = False,
    ) -> None: ...
    def pack(self, packed: Array, weights: Array) -> None: ...
