"""PyTorch in inference mode: eager in each memory format, or compiled."""

from functools import partial

import torch
from torch import nn

import pdkit
from benchmarks import graphs
from pdkit.interop.torch import convert

torch.set_num_threads(pdkit.get_num_threads())
_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def _formats(x):
    return {"first": torch.contiguous_format} | ({"last": _LAST[x.ndim]} if x.ndim in _LAST else {})


def _tensor(array, memory_format=torch.contiguous_format):
    return torch.from_numpy(array).clone(memory_format=memory_format)


def _geometry(step):
    return {**step.geometry, "padding": [before for before, _ in step.geometry["padding"]]}


def _module(step, memory_format):
    outputs, inputs, *kernel = step.weights.shape
    if step.kind == "enlarge":
        module = nn.ConvTranspose2d(outputs, inputs, kernel, **_geometry(step))
    else:
        kind = getattr(nn, f"Conv{len(kernel)}d")
        module = kind(inputs * step.geometry["groups"], outputs, kernel, **_geometry(step))
    module.weight = nn.Parameter(_tensor(step.weights, memory_format))
    module.bias = None if step.bias is None else nn.Parameter(_tensor(step.bias))
    return module.eval()


def _build(memory_format, change, step):
    if step.kind == "pool":
        return nn.MaxPool2d(step.geometry["size"], 2, step.geometry["padding"])
    if step.kind == "join":
        return lambda *parts: torch.cat(parts, 1)
    if step.kind == "mean":
        return nn.AdaptiveAvgPool2d(1)
    module = change(_module(step, memory_format))

    def run(x, residual=None):
        y = module(x) if residual is None else module(x).add_(residual)
        return y.relu_() if step.relu else y

    return run


def _fused(x, step):
    """What torch.compile calls for a frozen layer: packed weights, and the ReLU inside."""
    geometry, last = _geometry(step), _LAST[x.ndim]
    window = [geometry[name] for name in ("padding", "stride", "dilation", "groups")]
    packed = torch.ops.mkldnn._reorder_convolution_weight(_tensor(step.weights), *window, list(x.shape))
    arguments = _tensor(x, last), packed, None if step.bias is None else _tensor(step.bias), *window
    return partial(torch.ops.mkldnn._convolution_pointwise, *arguments, "relu" if step.relu else "none", [], "")


def layer(problem, dtype):
    if any(before != after for before, after in problem.padding):
        return {}
    x, step = graphs.layer(problem, dtype)
    ways = {name: partial(_build(form, _same, step), _tensor(x, form)) for name, form in _formats(x).items()}
    if dtype == "float32" and x.ndim in _LAST and torch.backends.mkldnn.is_available():
        ways["fused"] = _fused(x, step)
    return ways


def _same(module):
    return module


def network(name, quick, change=_same):
    x, steps = graphs.image(name, quick), graphs.steps_of(name)

    def way(memory_format):
        evaluate = graphs.evaluator(steps, partial(_build, memory_format, change))
        return lambda: evaluate(torch.from_numpy(x).to(memory_format=memory_format)).numpy()

    return {label: way(memory_format) for label, memory_format in _formats(x).items()}


converted_network = partial(network, change=convert)


def compiled_network(name, quick, backend="pdkit"):
    x = graphs.image(name, quick)
    with torch.inference_mode(False):  # as when a model is loaded first, so that its weights have version counters
        evaluate = graphs.evaluator(graphs.steps_of(name), partial(_build, torch.contiguous_format, _same))
    compiled = torch.compile(evaluate, backend=backend, fullgraph=True, dynamic=False)
    return {backend: lambda: compiled(torch.from_numpy(x)).numpy()}


def inductor_network(name, quick):
    """With frozen weights, which it packs once, and never looks at again."""
    from torch._inductor import config

    config.freezing = True
    return compiled_network(name, quick, "inductor")


def call(x, w):
    return {"function": partial(nn.functional.conv2d, _tensor(x), _tensor(w), padding=1)}


# This module has its process to itself, so the mode is never left.
_mode = torch.inference_mode()
_mode.__enter__()
