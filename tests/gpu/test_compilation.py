"""The kernels, compiled ahead of time to machine code. Nothing here runs them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gpu.compile_kernels import CASES

pytestmark = pytest.mark.peers

# The least that a GPU of compute capability 8.0 or later gives a block.
SHARED_BYTES = 99 << 10


def compile_for(capability, cases):
    pytest.importorskip("triton")
    command = [sys.executable, "-m", "tests.gpu.compile_kernels", str(capability), *cases]
    environment = {**os.environ, "TRITON_INTERPRET": "0"}
    return json.loads(subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[2]))


@pytest.fixture(scope="module", params=[80, 90], ids="sm_{}".format)
def compiled(request):
    kernels = compile_for(request.param, CASES)
    assert all(f".target sm_{request.param}" in launches[0]["ptx"] for launches in kernels.values())
    return kernels


def test_an_older_gpu_gets_every_kernel_but_the_integer_matrix_product():
    # Backward data launches the forward kernels, which are slow to compile without tensor cores.
    kernels = compile_for(75, [case for case in CASES if not re.search("BackwardData b?float", case)])
    for case in "gemm Forward uint8", "gemm BackwardData uint8", "exact", "int32 3-D", "empty phase":
        assert "from compute capability 8.0 on, and this GPU has 7.5" in kernels.pop(case)
    for launches in kernels.values():
        assert ".target sm_75" in launches[0]["ptx"]
        assert launches[0]["shared"] <= 64 << 10


@pytest.mark.parametrize("case", [case for case in CASES if case.startswith("gemm")] + ["tf32"])
def test_tensor_cores_serve_every_type_but_float32(compiled, case):
    wanted = {"float32": None, "float16": "f16", "bfloat16": "bf16", "uint8": "s8", "tf32": "tf32"}[case.split()[-1]]
    for launch in compiled[case]:
        types = set(re.findall(r"mma[\w.]*\.[fs]32\.(\w+)\.\1\b", launch["ptx"]))
        assert types == {wanted} - {None}


def test_shared_memory_suffices(compiled):
    assert 0 < max(launch["shared"] for launches in compiled.values() for launch in launches) <= SHARED_BYTES


def test_the_integer_epilogue_rounds_at_every_step(compiled):
    ptx = compiled["exact"][0]["ptx"]
    # ptxas may fuse a mul or add that does not name its rounding.
    assert set(re.findall(r"\b(?:mul|add|sub|fma|div|sqrt)\.[\w.]*f32", ptx)) == {
        f"{operation}.rn.f32" for operation in ("mul", "add", "sub", "div", "sqrt")
    }


def test_weight_gradients_use_no_atomics(compiled):
    for case in CASES:
        if "BackwardWeights" in case:
            assert not re.search(r"\b(atom|red)\.", compiled[case][0]["ptx"])
