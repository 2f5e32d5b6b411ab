from typing import final

from typing_extensions import disjoint_base

from pdkit.cpu.convolution._gradient_driver import GradientDriver

# Added by Cython.
__test__: dict[str, str]

@disjoint_base
class PatchDriver(GradientDriver): ...

@final
class TileGradientDriver(PatchDriver): ...

@final
class PlanarGradientDriver(PatchDriver): ...

@final
class DepthwiseGradientDriver(GradientDriver): ...
