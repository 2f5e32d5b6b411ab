import dataclasses
import logging
import os
import subprocess
import sys

import numpy as np
import pytest

import pdkit
from pdkit._framework import verbose
from pdkit.cli import log_attributes
from pdkit.cli.inputs import Overrides, layers_in
from pdkit.primitives.convolution.reference import ReferenceBackwardData, ReferenceBackwardWeights, ReferenceForward
from pdkit.testing import Case
from pdkit.testing.case import with_post_ops
from pdkit.testing.catalogue import topics
from pdkit.testing.kinds.convolution.arguments import make_arguments
from pdkit.testing.kinds.convolution.geometries import GEOMETRIES

SCRIPT = "import numpy as np, pdkit; pdkit.conv(np.ones((1, 2, 9), 'f'), np.ones((3, 2, 4), 'f'), stride=2)"


@pytest.fixture
def log(monkeypatch, caplog):
    monkeypatch.setattr(verbose, "enabled", True)
    caplog.set_level(logging.INFO, "pdkit")
    return caplog


@pytest.mark.parametrize(("value", "kinds"), [("1", ["create", "exec"]), ("0", []), ("", [])])
def test_environment_turns_it_on(value, kinds):
    environment = {**os.environ, "PDKIT_VERBOSE": value}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True, check=True)
    assert [line.split(",")[1] for line in done.stderr.splitlines()] == kinds


def test_log_reads_back_with_its_counts(log):
    layer = pdkit.Conv(np.ones((3, 2, 4), np.uint8), stride=2, channel_axis=-1)
    for _ in range(3):
        layer(np.ones((1, 11, 2), np.int8))
    layers = list(layers_in(log.text.splitlines(), "log", Overrides()))
    (case,) = {layer.case for layer in layers}
    assert (case.src, case.weights, case.stride) == ((1, 2, 11), (3, 2, 4), (2,))
    assert (case.dtypes, case.channels_last) == (("int8", "uint8", "int32"), (True, True))
    assert sum(layer.count for layer in layers) == 3


@pytest.mark.parametrize("implementation", [ReferenceForward, ReferenceBackwardData, ReferenceBackwardWeights])
def test_every_geometry_reads_back(log, implementation):
    for geometry in GEOMETRIES:
        descriptor = implementation(**dataclasses.replace(geometry, direction=implementation.direction).problem())
        descriptor(**make_arguments(descriptor, 0))
        (layer,) = layers_in(log.messages[-1:], "log", Overrides())
        read = implementation(**layer.case.problem())
        assert read.invariant_dst.shape == descriptor.invariant_dst.shape
        assert (read.invariant_weights, read.stride) == (descriptor.invariant_weights, descriptor.stride)
        assert (read.dilation, read.groups) == (descriptor.dilation, descriptor.groups)


def test_attributes_read_back():
    uneven = pdkit.Depthwise(pdkit.MemoryDesc((8, 1, 3, 2), "float32"), stride=(2, 1), padding=((1, 2), 0))
    cases = [with_post_ops(Case("forward", (1, 2, 6, 6), (4, 2, 1, 1)), [pdkit.Eltwise("clip", 0, 1e9), uneven])]
    cases += [next(topic.cases()) for topic in topics(ReferenceForward)]
    for case in [case for case in cases if not case.attr.pre_ops]:  # those are left out, with a note
        field, notes = verbose.attributes_field(case.attr, case.problem().get("bias")), []
        read = log_attributes.apply(dataclasses.replace(case, attr=pdkit.Attributes(), bias=None), field, notes)
        assert (read.bias, notes) == (case.bias, [])
        assert (read.attr.scales, read.attr.zero_points) == (case.attr.scales, case.attr.zero_points)
        for got, wanted in zip(read.attr.post_ops, case.attr.post_ops, strict=True):
            if isinstance(wanted, pdkit.Binary | pdkit.PRelu):  # the strides of a size-1 axis may differ
                assert (got.operand.shape, got.operand.dtype) == (wanted.operand.shape, wanted.operand.dtype)
                got = pdkit.post_ops.with_operand(got, wanted.operand)
            assert got == wanted


def test_a_line_keeps_the_bias_and_post_ops(log):
    chain = [pdkit.Eltwise("relu"), pdkit.Depthwise(np.ones((3, 1, 3), "f"), stride=2)]
    x, w, bias = np.ones((1, 2, 9), "f"), np.ones((3, 2, 1), "f"), np.ones(3, "f")
    result = pdkit.conv(x, w, bias, post_ops=chain, implementation=ReferenceForward)
    (layer,) = layers_in(log.messages[-1:], "log", Overrides())
    assert (layer.notes, layer.case.bias, layer.case.attr.post_ops[0]) == ([], "float32", chain[0])
    assert layer.case.problem()["dst"].shape == result.shape


def test_cropping_away_the_whole_input_reads_back(log):
    result = pdkit.conv(np.ones((1, 1, 2), "f"), np.ones((1, 1, 1), "f"), padding=((-3, 4),))
    (layer,) = layers_in(log.messages[-1:], "log", Overrides())
    assert layer.problem.dst_shape == result.shape
