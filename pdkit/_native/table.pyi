from typing_extensions import disjoint_base

# Added by Cython.
__test__: dict[str, str]

ISAS: tuple[str, ...]
SUPPORTED: tuple[str, ...]

@disjoint_base
class Kernels:
    isa: str
    arithmetic: str
    lanes: int
    unit_size: int
    max_vectors: int
    per_unit: int
    masks_lanes: bool
    has_weight_sums: bool
    max_rows: tuple[int, ...]
    def __init__(self, *args: object, **kwargs: object) -> None: ...

def kernels(arithmetic: str) -> Kernels | None: ...
def active_isa() -> str: ...
def use_isa(cap: str) -> None: ...
