from typing import final

from pdkit._native.table import Kernels
from pdkit.cpu.convolution._gradient_driver import GradientDriver
from pdkit.cpu.convolution.weight_gradient import Blocks
from pdkit.cpu.convolution.winograd.schemes import Scheme
from pdkit.cpu.engine.sweep import Sweep
from pdkit.primitives.convolution.backward import ConvolutionBackwardWeights

# Added by Cython.
__test__: dict[str, str]

@final
class WinogradGradientDriver(GradientDriver):
    def __init__(
        self,
        problem: ConvolutionBackwardWeights,
        sweep: Sweep,
        kernels: Kernels,
        plan: Blocks,
        splits: int,
        rounds: int,
        workers: int,
        scheme: Scheme,
        runs: tuple[int, int, int],
    ) -> None: ...
