"""Forward and backward data: one launch for each phase, with the whole epilogue fused."""

# mypy: disable-error-code="import-untyped"

from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from triton import cdiv

from pdkit._arrays.dtypes import BYTES, FLOAT32, INT32, name_of
from pdkit._arrays.intake import Array
from pdkit._framework.context import Context
from pdkit._framework.packed import PackedWeights, checked_weights, checked_weights_zero_points, own_packed
from pdkit._runtime.lazy import Lazy
from pdkit.gpu.arrays import as_tensor, constant, entered
from pdkit.gpu.descriptors import GpuConvolution, GpuConvolutionBackwardData, GpuConvolutionForward
from pdkit.gpu.kernels import correlation
from pdkit.gpu.walk import Phase, block, element_steps, make_phases, require_indexable, with_three_axes
from pdkit.post_ops import Binary, Eltwise, PostOp, Sum
from pdkit.primitives.convolution.data_directions import DATA_NAMES, DataConvolution

# Tensor cores saturate, which sums of fewer int8 products cannot reach.
MAX_INTEGER_DEPTH = 2**17 - 1


def _shift(dtype: np.dtype[Any]) -> int:
    """Tensor cores multiply int8, so uint8 values and their zero points are lowered by this."""
    return 128 if name_of(dtype) == "uint8" else 0


class Packed(PackedWeights):
    """For each phase, weights as (groups, result channels, taps, source channels).

    Integers are int8, and ``zero_point`` has been shifted with them. ``reused`` ones may serve any stream next.
    """

    def __init__(self, key: Hashable, phases: list[torch.Tensor], zero_point: int, device: str, reused: bool) -> None:
        super().__init__(key, phases)
        self.phases, self.zero_point = phases, zero_point
        self._device, self._reused = device, reused
        self._offsets: tuple[bytes, list[torch.Tensor]] = b"", []
        self._wait_if_reused()

    def _wait_if_reused(self) -> None:
        """Wait for what is about to be kept, since a call on another stream would not."""
        if self._reused:
            with entered(self._device) as stream:
                if stream is not None:
                    stream.synchronize()

    def _centered(self) -> list[torch.Tensor]:
        return [weights.int() - self.zero_point for weights in self.phases]

    @Lazy
    def magnitudes(self) -> Array:
        sums = [weights.abs().sum((2, 3)).flatten() for weights in self._centered()]
        return torch.stack(sums).amax(0).cpu().numpy()

    def offsets(self, zero_points: Array) -> list[torch.Tensor]:
        """For each phase and result channel, what the source's zero points add to a sum. The latest are kept."""
        key, offsets = self._offsets
        if key != zero_points.tobytes():
            by_channel = constant(zero_points, self._device).view(self.phases[0].shape[0], 1, 1, -1)
            offsets = [(weights * by_channel).sum((2, 3)).int() for weights in self._centered()]
            self._wait_if_reused()
            self._offsets = zero_points.tobytes(), offsets
        return offsets


def _step(entry: PostOp) -> tuple[str, float, float]:
    """A post-op as the epilogue takes it: a name and two numbers."""
    if isinstance(entry, Eltwise):
        return "leaky_relu" if entry.name == "relu" and entry.alpha else entry.name, entry.alpha, entry.beta
    if isinstance(entry, Sum | Binary):
        return entry.name if isinstance(entry, Binary) else "add", entry.scale, entry.zero_point
    return "prelu", 1, 0


class GpuData(GpuConvolution, DataConvolution):
    """What the two kernels share. A subclass supplies ``run_phase``."""

    supports = frozenset({"scales", "zero_points", "post_ops", "tf32"})
    dtypes = ("float32", "float16", "bfloat16", *BYTES)

    def configure(self) -> None:
        super().configure()
        require_indexable(self)
        self.channels = self.source.shape[1] // self.groups, self.result.shape[1] // self.groups
        self.source_name, self.result_name = DATA_NAMES[self.direction]
        self.phases = make_phases(self)
        self.pack_key = self.direction, self.weights.shape, self.groups, *(phase.taps for phase in self.phases)
        steps = [_step(entry) for entry in self.attr.post_ops]
        with np.errstate(over="ignore"):
            self._numbers = tuple(tuple(np.array(numbers, FLOAT32).tolist()) for _, *numbers in steps)
        self._chain = tuple(name for name, *_ in steps)

    def pack(self, weights: Array, zero_points: Array | None) -> Packed:
        tensor, zero_point = as_tensor(checked_weights(self, weights)), 0
        if self.accumulator_dtype == INT32:
            checked, shift = checked_weights_zero_points(self, zero_points), _shift(self.weights.dtype)
            zero_point = (0 if checked is None else checked.item()) - shift
            tensor = (tensor ^ 128).view(torch.int8) if shift else tensor
        grouped = tensor.reshape(self.groups, -1, *with_three_axes(self.weights.shape)[1:])
        grouped = (grouped if self.direction == "forward" else grouped.transpose(1, 2)).movedim(2, -1)
        chosen = (grouped[:, :, *(slice(t.start, t.stop, t.step) for t in phase.taps)] for phase in self.phases)
        phases = [part.clone(memory_format=torch.contiguous_format).flatten(2, 4) for part in chosen]
        return Packed(self.pack_key, phases, zero_point, self.source.device, self.reuses_weights)

    def execute(self, ctx: Context) -> None:
        if not self.result.size:
            return
        packed = own_packed(self, ctx.packed, (self.pack_key,))
        source = as_tensor(ctx[self.source_name])
        epilogue = self._finish_arguments(ctx)
        for index, phase in enumerate(self.phases):
            arguments = {"weights": packed.phases[index], **phase.arguments(source), **epilogue}
            arguments.update(placement=(phase.start, phase.step), CHANNELS=(self.groups, *self.channels))
            # A fused multiply-add would round once where the CPU rounds twice.
            self.run_phase(ctx, index, phase, {**arguments, "enable_fp_fusion": self.accumulator_dtype != INT32})

    def run_phase(self, ctx: Context, index: int, phase: Phase, arguments: dict[str, Any]) -> None:
        raise NotImplementedError

    def source_zero_points(self, ctx: Context) -> Array:
        return np.broadcast_to(ctx.zero_points.get("src", np.int32(0)), self.source.shape[1])

    def _finish_arguments(self, ctx: Context) -> dict[str, Any]:
        """The arguments of ``kernels.epilogue.finish``."""
        result, scales, one = as_tensor(ctx[self.result_name]), ctx.scales, np.float32(1)
        with np.errstate(over="ignore"):
            vectors = {
                "multipliers": scales.get("src", one) * scales.get("weights", one) if scales.keys() - {"dst"} else None,
                "inverses": one / scales["dst"] if "dst" in scales else None,
                "shifts": ctx.zero_points.get("dst"),
            }
        arguments: dict[str, Any] = dict.fromkeys(vectors)
        for name, values in vectors.items():
            if values is not None:
                arguments[name] = constant(np.broadcast_to(values, self.result.shape[1]), self.result.device)
        # Every step gets an operand: Sum's is the result, and an Eltwise never reads its own.
        passed = map(as_tensor, ctx.operands)
        tensors = [result if isinstance(entry, Eltwise | Sum) else next(passed) for entry in self.attr.post_ops]
        arguments["steps"] = tuple(
            (tensor, element_steps(tensor), *numbers) for tensor, numbers in zip(tensors, self._numbers, strict=True)
        )
        arguments["bias"] = as_tensor(ctx["bias"]) if "bias" in ctx else None
        return {**arguments, "result": result, "result_steps": element_steps(result), "CHAIN": self._chain}


class GpuGemm(GpuData):
    """An implicit matrix product: pixels by (taps, source channels), times that by result channels."""

    def configure(self) -> None:
        super().configure()
        depth = self.channels[0] * max((phase.tap_count for phase in self.phases), default=0)
        self.require(
            self.accumulator_dtype != INT32 or depth <= MAX_INTEGER_DEPTH,
            f"{depth} products in an integer sum are over the limit of {MAX_INTEGER_DEPTH}",
        )
        if self.accumulator_dtype == INT32 and (capability := self._capability()):
            self.require(
                capability >= 80,
                f"Triton multiplies 8-bit matrices from compute capability 8.0 on, and this GPU has {capability / 10}",
            )

    def run_phase(self, ctx: Context, index: int, phase: Phase, arguments: dict[str, Any]) -> None:
        itemsize, (inputs, outputs), packed = self.source.dtype.itemsize, self.channels, ctx.packed
        rows, columns = 128 if itemsize < 4 else 64, block(outputs, 16, 128 if itemsize < 4 else 64)
        depth = block(inputs * phase.tap_count, 32 if itemsize == 1 else 16, 128 // itemsize)
        arguments.update(offsets=None, padding=None, weights_zero_point=packed.zero_point or None)
        if "src" in ctx.zero_points or _shift(self.source.dtype):
            zero_points = self.source_zero_points(ctx) - _shift(self.source.dtype)
            arguments["offsets"] = packed.offsets(zero_points)[index]
            if "src" in ctx.zero_points:
                arguments["padding"] = constant(zero_points.astype(np.int8), self.source.device)
        programs = cdiv(arguments["pixels"], rows) * self.groups * cdiv(outputs, columns)
        precision = "tf32" if self.attr.extras.get("tf32") else "ieee"
        self.launch(
            correlation.gemm,
            programs,
            **arguments,
            TILE=(rows, columns, depth),
            PRECISION=precision,
            num_warps=8 if columns == 128 else 4,
            num_stages=3,
        )


class GpuDepthwise(GpuData):
    """One source channel to a group, where a matrix product would be almost all padding."""

    def configure(self) -> None:
        self.require(self.source.shape[1] == self.groups > 1, "is for several groups of one source channel each")
        super().configure()

    def run_phase(self, ctx: Context, index: int, phase: Phase, arguments: dict[str, Any]) -> None:
        channels = self.result.shape[1]
        columns = block(channels, 1, 64 if self.result.channels_last else 8)
        rows, zero_points = 2048 // columns, None
        if "src" in ctx.zero_points:
            zero_points = constant(self.source_zero_points(ctx), self.source.device)
        arguments.update(zero_points=zero_points, weights_zero_point=ctx.packed.zero_point or None)
        programs = cdiv(arguments["pixels"], rows) * cdiv(channels, columns)
        self.launch(correlation.depthwise, programs, **arguments, TILE=(rows, columns))


class GpuGemmForward(GpuGemm, GpuConvolutionForward):
    pass


class GpuGemmBackwardData(GpuGemm, GpuConvolutionBackwardData):
    pass


class GpuDepthwiseForward(GpuDepthwise, GpuConvolutionForward):
    pass


class GpuDepthwiseBackwardData(GpuDepthwise, GpuConvolutionBackwardData):
    pass
