from typing import Any, final

from pdkit._arrays.dtypes import DType

# Added by Cython.
__test__: dict[str, str]
__pyx_capi__: dict[str, Any]

@final
class Swept:
    outputs: float
    taps: float
    phases: float
    stride: float
    dilation: float
    size: float

@final
class Counts:
    problem: Any
    source_type: DType
    slice: Swept
    line: Swept
    column: Swept
    lanes: float
    batch: float
    groups: float
    inputs: float
    outputs: float
    taps: float
    phases: float
    slices: float
    lines: float
    pixels: float
    products: float
    pairs: float
    source_lines: float
    window_lines: float
    source_width: float
    channels_last: bool
    is_integer: bool
    packs_weights: bool
    keeps_bits: bool
    masks_lanes: bool
    packed_taps: float
    patch_pixels: float
    def __init__(self, problem: Any) -> None: ...
    def with_phases_as_channels(self) -> Counts: ...
    def vectors(self, numbers: float) -> float: ...
    def transposing_cycles(self, result_vectors: float) -> float: ...
