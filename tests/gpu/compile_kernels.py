"""Compile what each problem would launch, for a GPU that need not exist, and print the PTX as JSON.

A problem that is declined gives the message instead.

Run as ``TRITON_INTERPRET=0 python -m tests.gpu.compile_kernels CAPABILITY CASE...``.
"""

import json
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np

import pdkit
from pdkit.post_ops import BINARY, ELTWISE
from tests.support import BFLOAT16, channels_last


def convolve(direction, dtype, groups, /, size=(12, 12), channels=128, **keywords):
    from pdkit.gpu import back_end

    kind = "Gemm" if groups == 1 else "Depthwise"
    (keywords["implementation"],) = (cls for cls in back_end.IMPLEMENTATIONS if cls.__name__ == f"Gpu{kind}{direction}")
    keywords.update(padding=1, groups=groups)
    x = channels_last(np.ones((len(size), channels, *size), dtype))
    w = np.ones((channels, channels // groups, *(3 for _ in size)), np.int8 if dtype == np.uint8 else dtype)
    if direction == "Forward":
        pdkit.conv(x, w, np.ones(channels, np.int32), **keywords)
    elif direction == "BackwardData":
        pdkit.conv_transpose(x, w, **keywords)
    else:
        pdkit.conv_backward_weights(x, x, w.shape, **keywords)


QUANTIZED = {"scales": {"src": 0.5, "dst": 0.3}, "zero_points": {"src": 3, "dst": 4}}
CASES = {
    f"{kind} {direction} {np.dtype(dtype)}": (direction, dtype, groups, QUANTIZED if dtype == np.uint8 else {})
    for kind, groups in (("gemm", 1), ("depthwise", 128))
    for direction in ("Forward", "BackwardData", "BackwardWeights")
    for dtype in (np.float32, np.float16, BFLOAT16, np.uint8)
    if (direction, dtype) != ("BackwardWeights", np.uint8)
}
_SMALL, _OPERAND = {"size": (5,), "channels": 3}, np.ones(5, np.float16)
_EXACT = [pdkit.Eltwise("linear", 2, 3), pdkit.Binary("div", _OPERAND, scale=2), pdkit.Eltwise("sqrt")]
CASES |= {
    "tf32": ("Forward", np.float32, 1, {"extras": {"tf32": True}}),
    "exact": ("Forward", np.uint8, 1, {**QUANTIZED, "post_ops": _EXACT, **_SMALL}),
    "int32 3-D": ("Forward", np.int8, 1, {"zero_points": {"weights": 3, "dst": 1}, "size": (3, 4, 5), "channels": 3}),
    "one element": ("Forward", np.float16, 1, {"size": (1,), "channels": 1, "dtype": np.uint16}),
    "one element BackwardWeights": ("BackwardWeights", np.float16, 1, {"size": (1,), "channels": 1}),
    "empty phase": ("BackwardData", np.int8, 1, {"stride": 4, **_SMALL}),
    "eltwise": ("Forward", np.float32, 1, {"post_ops": [*map(pdkit.Eltwise, ELTWISE)], **_SMALL}),
    "binary": (
        "Forward",
        np.float32,
        1,
        {"post_ops": [*(pdkit.Binary(name, _OPERAND) for name in BINARY), pdkit.PRelu(0.1)], **_SMALL},
    ),
}


def main(capability, *names):
    import triton
    from triton.backends.compiler import GPUTarget

    from pdkit.gpu.descriptors import GpuConvolution

    # Triton's own launch path then binds and specialises the arguments, and `warmup` stops it short of running.
    target = GPUTarget("cuda", int(capability), 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_target=lambda: target, get_current_device=lambda: 0, get_current_stream=lambda _: 0)
    )
    compiled = {name: [] for name in names}

    def launch(_, kernel, programs, **arguments):
        binary = kernel.warmup(grid=(programs,), **arguments)
        assert binary.asm["cubin"]
        compiled[name].append({"ptx": binary.asm["ptx"], "shared": binary.metadata.shared})

    with mock.patch.multiple(GpuConvolution, launch=launch, devices=("cpu",)):
        for name in names:
            *arguments, keywords = CASES[name]
            try:
                convolve(*arguments, **keywords)
            except pdkit.Unimplemented as error:
                compiled[name] = str(error)
    json.dump(compiled, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
