"""The FFT as an implementation of forward and backward data."""

import math

import numpy as np

from pdkit._arrays.dtypes import FLOATS
from pdkit._arrays.intake import Array
from pdkit.cpu.convolution.base import CpuConvolution
from pdkit.cpu.convolution.contraction.choice import least_cycles
from pdkit.cpu.convolution.factoring import Factoring
from pdkit.cpu.convolution.fft._driver import SAFE, UNUSABLE, FftDriver
from pdkit.cpu.convolution.fft.blocks import choose_blocks, cycles_of, job_count
from pdkit.cpu.convolution.fft.roots import root_tables
from pdkit.cpu.engine.blocking import Blocking, workers_for
from pdkit.primitives.convolution.backward import ConvolutionBackwardData
from pdkit.primitives.convolution.forward import ConvolutionForward

# With fewer taps for each place in a stride, the transforms alone cost more than the direct algorithm.
FEWEST_TAPS = 50
# What planning and packing take beyond the direct algorithm's, in each call of a function.
SET_UP_CYCLES = 40_000


class Fft(CpuConvolution):
    supports = frozenset({"pre_ops", "post_ops", "fft", "channel_slices"})
    dtypes = FLOATS

    def configure(self) -> None:
        if self.algorithm not in ("auto", "fft"):
            self.require(False, f"the algorithm is {self.algorithm!r}")
        must_repay = self.algorithm == "auto" and self.has_rivals
        if must_repay and math.prod(self.kernel) < FEWEST_TAPS * math.prod(self.stride):
            self.require(False, f"kernel {self.kernel} is too short to repay the transforms")
        super().configure()
        sweep, kernels = self.sweep(may_flatten=False), self.lane_kernels
        choice = choose_blocks(self, sweep)
        self.require(choice is not None, "the spectra of the filters would take too much memory")
        assert choice is not None
        cycles, blocks = choice
        if must_repay:
            cycles += 0 if self.reuses_weights else SET_UP_CYCLES
            self.require(cycles < least_cycles(self), "another algorithm costs less here")
        self.algorithm = "fft"

        running, packing = cycles_of(self, sweep, blocks)
        workers = min(workers_for(running), max(job_count(self, sweep, blocks), 1))
        tables = root_tables(blocks.length, kernels.lanes, self.accumulator_dtype)
        self._driver = FftDriver(
            self, sweep, kernels, Blocking(blocks.box, self.groups, 1, True, workers), blocks, tables
        )
        self._packers = workers_for(packing)
        phases = [[phase[2:3] + phase[4:7] for phase in along] for along in sweep.phases]
        self._layout = self.add_driver(
            self._driver, kernels.isa, kernels.arithmetic, blocks.length, blocks.extents[1:], repr(phases)
        )

    def arrange(self, weights: Array) -> tuple[str, Array]:
        packed, driver = self.allocate_packed(self._layout), self._driver
        plain = packed[driver.plain_at : driver.exponents_at].view(self.accumulator_dtype).reshape(weights.shape)
        plain[...] = weights
        largest = np.abs(plain).max((2, 3)).ravel()
        exponents = np.frexp(largest)[1]
        exponents[np.abs(exponents) <= SAFE] = 0
        packed[driver.exponents_at :].view(np.intc)[...] = np.where(np.isfinite(largest), exponents, UNUSABLE)
        driver.transform(packed, self._packers)
        return self._layout, packed


class FftForward(Factoring, Fft, ConvolutionForward):
    supports = Fft.supports | {"padding_mode"}


class FftBackwardData(Fft, ConvolutionBackwardData):
    pass
