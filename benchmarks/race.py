"""Layers beside oneDNN, in one process, since both use the same OpenMP threads.

Forward runs have a bias and a fused ReLU, with weights packed beforehand on both sides. pdkit is timed array to array
through its public calls. With channels last, oneDNN gets the better of that layout and the one it would choose,
conversions not counted; with channels first, its own internal conversions count. Backward runs include converting the
weights on both sides. Results are compared before timing, and again after it on changed input.
"""

import ctypes
from functools import partial

import numpy as np

import pdkit
from benchmarks.measure import Row, check, random, seconds
from benchmarks.problems import geometry, select
from pdkit._arrays.dtypes import bfloat16

MODES = ("f32", "bf16", "int8", "backward-data", "backward-weights")
ALL_FREE = ("src", "dst", "weights", "diff_src", "diff_dst", "diff_weights")


def quantization(rng, w):
    """Scales and zero points that spread the results of ``measure.random`` integers over uint8."""
    per_channel = rng.uniform(0.5, 1, len(w)) / (20 * np.sqrt(w[0].size))
    return {
        "scales": {"src": np.float32([0.1]), "weights": np.float32(per_channel), "dst": np.float32([0.1])},
        "zero_points": {"src": np.int32([60]), "dst": np.int32([3])},
    }


def contestants(onednn, problem, mode, last):
    """pdkit's call, oneDNN's variants, and a check that changes the input and compares them."""
    rng = np.random.default_rng(0)
    dtype = bfloat16() if mode == "bf16" else np.uint8 if mode == "int8" else np.float32
    x, y = random(rng, problem.src_shape, dtype, last), random(rng, problem.dst_shape, dtype, last)
    w = random(rng, problem.weights_shape, np.int8 if mode == "int8" else dtype)
    bias, options = random(rng, (problem.out_channels,)), {}

    if mode == "backward-data":
        arrays = {"diff_src": x, "weights": w, "diff_dst": y}
        out = random(rng, x.shape, dtype, last)
        ours = partial(pdkit.conv_backward_data, y, w, x.shape, out=out, **geometry(problem))
    elif mode == "backward-weights":
        arrays = {"src": x, "diff_weights": w, "diff_bias": bias, "diff_dst": y}
        ours = partial(pdkit.conv_backward_weights, x, y, w.shape, **geometry(problem))
    else:
        arrays = {"src": x, "weights": w, "bias": bias, "dst": y}
        options = quantization(rng, w) if mode == "int8" else {}
        layer = pdkit.Conv(w, bias, post_ops=[pdkit.Eltwise("relu")], **geometry(problem), **options)
        ours = partial(layer, x, out=random(rng, y.shape, dtype, last))
        options["relu"] = True

    theirs = [onednn.Convolution(problem, arrays, **options)]
    if last:
        theirs.append(onednn.Convolution(problem, arrays, free=ALL_FREE, **options))

    def compare():
        source = y if mode == "backward-data" else x
        source[...] = random(rng, source.shape, dtype)
        got, wanted = ours(), theirs[0].result()
        if mode == "backward-weights":
            got, diff_bias = got
            check(problem.name, diff_bias, y.sum((0, *range(2, y.ndim)), dtype=np.float64))
        check(problem.name, got, wanted, 2e-2 if mode == "bf16" else 1e-4)

    return ours, theirs, compare


def race(options):
    """A suite's layers beside oneDNN, which is found through LD_LIBRARY_PATH."""
    problems = select(options)
    try:
        from benchmarks import onednn
    except OSError as error:
        print(f"skipped oneDNN: {error}; benchmarks/onednn.py says how to get it")
        return
    threads = pdkit.get_num_threads(), ctypes.CDLL("libgomp.so.1").omp_get_max_threads()
    if threads[0] != threads[1]:
        raise SystemExit("pdkit has {} threads and oneDNN {}; set OMP_NUM_THREADS".format(*threads))

    for problem in problems:
        try:
            ours, theirs, compare = contestants(onednn, problem, options.mode, options.layout == "last")
        except onednn.Refused as error:
            print(f"skipped {problem.name}, which oneDNN refuses: {error}")
            continue
        runs = {peer: peer.training_step if options.mode.startswith("backward") else peer.run for peer in theirs}
        compare()
        times = seconds({"pdkit": ours, **runs}, options.quick)
        compare()
        best = min(theirs, key=times.get)
        note = f"{problem.operations / times['pdkit'] / 1e9:.0f} Gop/s, beside {best.implementation}"
        yield Row(problem.name, {"pdkit": times["pdkit"], "oneDNN": times[best]}, note, problem.repeats)
