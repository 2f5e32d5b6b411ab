"""Whole ONNX models beside the other engines. Every model gets new processes, so loading and memory are its own."""

import itertools
import statistics
from pathlib import Path

import pdkit
from benchmarks import models
from benchmarks.arena import arena
from benchmarks.engines import MODULES, Engine
from benchmarks.measure import Row, best_of_rounds
from pdkit.cli.comparison import difference, tolerance_for

# Each has a feed, or else a function that gives a round's feeds, which are all new.
MODELS = {
    "unet": (models.unet, models.scan()),
    "resnet50": (models.resnet50, models.photo()),
    "piper": (models.piper, models.speech),
    "minilm": (models.minilm, models.sentence()),
}
MODELS_HELP = f"{', '.join(MODELS)}, or NAME.onnx with its inputs in NAME.npz or NAME.npy; default: those four"
ROUND_SECONDS, PATIENCE = 0.1, 3


def networks(options):
    """Whole ONNX models beside ONNX Runtime and OpenVINO: a run, loading with the first run, and peak memory."""
    for model in options.models or MODELS:
        if model in MODELS:
            find, feeds = MODELS[model]
            yield _contest(model, find(), feeds, options)
        else:
            path = Path(model)
            yield _contest(path.stem, path, models.feed_beside(path), options)


def _contest(name, path, feeds, options):
    with arena(MODULES, Engine) as engines:
        loading = _loaded(engines, name, path, feeds(0)[0] if callable(feeds) else feeds, options.tolerance)
        numbers, time_round = itertools.count(1), _on_new_feeds if callable(feeds) else _on_one_feed

        def time_each():
            number = next(numbers)
            return {each.name: time_round(each, feeds, number) for each in loading}

        seconds = best_of_rounds(time_each, options.quick, PATIENCE)
        peaks = " | ".join(f"{each.ask('peak'):.0f}" for each in loading)
    loads = " | ".join(f"{time:.2f}" for time in loading.values())
    return Row(name, seconds, f"load and first run {loads} s, peak {peaks} MB")


def _on_new_feeds(engine, feeds, number):
    return statistics.fmean(engine.ask("times", feeds(number)))


def _on_one_feed(engine, feed, number):
    [warming] = engine.ask("times", [feed])
    return statistics.median(engine.ask("times", [feed] * max(2, int(ROUND_SECONDS / warming))))


def _loaded(engines, name, path, feed, tolerance):
    """Each engine's seconds to its first results. pdkit must agree with the first peer; other peers may drop out."""
    loading, ours = {}, None
    path.read_bytes()  # so that the first engine does not pay for the disk
    for each in engines:
        seconds, results = each.ask("load", str(path), pdkit.get_num_threads(), feed)
        if seconds is None and ours is None:
            raise SystemExit(f"{name}: {results}")
        if seconds is None:
            print(f"skipped {each.name} on {name}: {results}")
            continue
        if ours is None:
            ours = results
            tolerance = tolerance_for(_op_types(path), [*feed.values(), *ours]) if tolerance is None else tolerance
        error = max(difference(*pair) for pair in zip(ours, results, strict=True))
        complaint = f"{name}: pdkit and {each.name} differ by {error:.3g}, allowed {tolerance:g}"
        if error <= tolerance:
            loading[each] = seconds
        elif len(loading) == 1:
            raise SystemExit(complaint)
        else:
            print(f"skipped {complaint}")
    return loading


def _op_types(path):
    from pdkit.interop.onnx.files import ModelFiles

    return {node.op_type for node in ModelFiles(path).outline().graph.node}
