"""The parts whose contestants each have their own process. A row's note names each one's fastest way."""

import numpy as np

from benchmarks import graphs
from benchmarks.arena import arena, contest
from benchmarks.measure import random
from benchmarks.problems import select


def _over_suite(targets, problems, quick, *arguments):
    with arena(targets) as contestants:
        for problem in problems:
            yield contest(contestants, problem.name, (problem, *arguments), quick)._replace(repeats=problem.repeats)


def peers(options):
    """A suite's layers beside PyTorch, ONNX Runtime and, for one channel, SciPy and OpenCV."""
    problems = select(options)
    modules = {"pdkit": "ours", "PyTorch": "pytorch", "ONNX Runtime": "onnx_runtime"}
    if any(map(graphs.is_filter, problems)):
        modules |= {"SciPy": "scipy_filters", "OpenCV": "opencv"}
    targets = {name: f"{module}:layer" for name, module in modules.items()}
    return _over_suite(targets, problems, options.quick, options.dtype)


def threads(options):
    """A suite's layers on two threads against one."""
    targets = {"2 threads": "ours:layer_on_two", "1 thread": "ours:layer_on_one"}
    return _over_suite(targets, select(options), options.quick)


def compiled(options):
    """ResNet-50 and U-Net through torch.compile, beside eager PyTorch and, unless --quick, Inductor."""
    targets = {"pdkit": "pytorch:compiled_network", "PyTorch": "pytorch:network"}
    return _over_networks(targets | ({} if options.quick else {"Inductor": "pytorch:inductor_network"}), options)


def converted(options):
    """ResNet-50 and U-Net as PyTorch modules, converted to run on pdkit and as they are."""
    return _over_networks({"converted": "pytorch:converted_network", "PyTorch": "pytorch:network"}, options)


def _over_networks(targets, options):
    with arena(targets) as contestants:
        for name in graphs.NETWORKS:
            yield contest(contestants, name, (name, options.quick), options.quick, patience=3)


def overhead(options):
    """PyTorch's conv2d on a tiny problem, beside a layer with each channel_axis and beside the function."""
    rng = np.random.default_rng(0)
    layers = {"Conv": "ours:kept_call", "channel_axis=-1": "ours:kept_call_last"}
    functions = {"conv": "ours:plain_call", "new weights": "ours:plain_call_anew"}
    with arena({"PyTorch": "pytorch:call"} | layers | functions) as contestants:
        for channels, size in [(1, 4), (8, 8)]:
            arrays = random(rng, (1, channels, size, size)), random(rng, (channels, channels, 3, 3))
            yield contest(contestants, f"{channels} channels, {size}x{size}", arrays, options.quick)


def istft(options):
    """An inverse STFT by a transposed convolution, beside its matrix product alone."""
    with arena({"pdkit": "ours:inverse_stft", "NumPy": "matrix_product:inverse_stft"}) as contestants:
        for size, hop in [(512, 128), (1024, 256), (2048, 512)][: 1 if options.quick else None]:
            arguments = *graphs.spectrogram(size, 20 if options.quick else 500), hop
            yield contest(contestants, f"window {size}, hop {hop}", arguments, options.quick)
