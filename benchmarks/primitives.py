"""The primitives other than convolution."""

import math
import statistics
from functools import partial

import numpy as np

import pdkit
from benchmarks import report
from benchmarks.arena import arena, contest
from benchmarks.measure import Row, check, random, seconds
from benchmarks.workloads import WORKLOADS

MODULES = {"pdkit": "ours", "PyTorch": "pytorch", "ONNX Runtime": "onnx_runtime", "NumPy": "plain_numpy"}
FASTEST = "fastest peer"
GROUP = 128
# Seconds for the rounds of one row. A slow peer must not leave the close ones with too few to see through noise.
PATIENCE = 1


def _smallest_of_each_call(workloads):
    by_size = sorted(workloads, key=lambda workload: sum(map(math.prod, workload.shapes)), reverse=True)
    return list({workload.call: workload for workload in by_size}.values())


def primitives(options):
    """The other primitives beside PyTorch, ONNX Runtime and NumPy, on shapes from networks."""
    with arena({name: f"primitives.{module}:ways" for name, module in MODULES.items()}) as contestants:
        for primitive in [options.name] if options.name else WORKLOADS:
            workloads = [workload for workload in WORKLOADS[primitive] if options.match in workload.name]
            for workload in _smallest_of_each_call(workloads) if options.quick else workloads:
                row = contest(contestants, f"{primitive}: {workload.name}", (workload,), options.quick, PATIENCE)
                fastest = min(time for name, time in row.seconds.items() if name != "pdkit")
                yield row._replace(seconds=row.seconds | {FASTEST: fastest})


def means(rows):
    """Lines with the geometric mean of the ratios to the fastest peer, for each primitive and over all rows."""
    ratios = {}
    for row in rows:
        ratios.setdefault(row.name.partition(":")[0], []).append(report.ratios(row)[FASTEST])
    if len(ratios) > 1:
        ratios["all"] = [ratio for each in ratios.values() for ratio in each]
    for name, each in ratios.items():
        mean = statistics.geometric_mean(each)
        yield f"{name}, {FASTEST}: geomean x{mean:.2f}, worst x{min(each):.2f}, over {len(each)} rows"


def grouped_weights(options):
    """One row by int8 weights with a scale for each 128 inputs, against the same weights in float32."""
    rng, size = np.random.default_rng(0), 512 if options.quick else 4096
    x, codes = random(rng, (1, size)), random(rng, (size, size), np.int8)
    scales = rng.uniform(0.01, 0.02, (size, size // GROUP)).astype(np.float32)
    weights = codes * scales.repeat(GROUP, axis=1)
    layers = {"int8": pdkit.Linear(codes, scales={"weights": scales}), "float32": pdkit.Linear(weights)}
    for name, layer in layers.items():
        check(name, layer(x), x @ weights.T)
    runs = {name: partial(layer, x) for name, layer in layers.items()}
    yield Row(f"1x{size}->{size}", seconds(runs, options.quick))
