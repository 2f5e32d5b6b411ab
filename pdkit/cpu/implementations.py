"""The built-in implementations. Each kind of primitive takes the first of its own that accepts."""

from pdkit.cpu.convolution import depthwise, direct, fused, planar, subpixel, weight_gradient
from pdkit.cpu.convolution.contraction import descriptors as contraction
from pdkit.cpu.convolution.fft.descriptors import FftBackwardData, FftForward
from pdkit.cpu.convolution.winograd import gradient as winograd_gradient
from pdkit.cpu.convolution.winograd import implementation as winograd
from pdkit.cpu.elementwise import TiledElementwise
from pdkit.cpu.fibres.implementations import FibreNormalization, FibreReduction, FibreSoftmax
from pdkit.cpu.matmul.product import PackedMatMul, StagedMatMul
from pdkit.cpu.recurrent.implementation import TiledRecurrent
from pdkit.cpu.windows.implementations import SeparablePooling, SeparableResampling
from pdkit.primitives.convolution import reference
from pdkit.primitives.elementwise.reference import ReferenceElementwise
from pdkit.primitives.matmul.reference import ReferenceMatMul
from pdkit.primitives.normalization.reference import ReferenceNormalization
from pdkit.primitives.pooling.reference import ReferencePooling
from pdkit.primitives.recurrent.reference import ReferenceRecurrent
from pdkit.primitives.reduction.reference import ReferenceReduction
from pdkit.primitives.resampling.reference import ReferenceResampling
from pdkit.primitives.softmax.reference import ReferenceSoftmax

IN_ORDER: tuple[type, ...] = (
    FftForward,
    contraction.ContractionForward,
    depthwise.DepthwiseForward,
    planar.PlanarForward,
    winograd.WinogradForward,
    direct.DirectForward,
    fused.FusedDepthwiseForward,
    fused.TwoStepForward,
    reference.ReferenceForward,
    FftBackwardData,
    contraction.ContractionBackwardData,
    depthwise.DepthwiseBackwardData,
    subpixel.SubpixelBackwardData,
    planar.PlanarBackwardData,
    winograd.WinogradBackwardData,
    direct.DirectBackwardData,
    reference.ReferenceBackwardData,
    contraction.ContractionBackwardWeights,
    weight_gradient.DepthwiseBackwardWeights,
    weight_gradient.PlanarBackwardWeights,
    winograd_gradient.WinogradBackwardWeights,
    weight_gradient.DirectBackwardWeights,
    reference.ReferenceBackwardWeights,
    PackedMatMul,
    StagedMatMul,
    ReferenceMatMul,
    TiledElementwise,
    ReferenceElementwise,
    FibreNormalization,
    ReferenceNormalization,
    FibreSoftmax,
    ReferenceSoftmax,
    FibreReduction,
    ReferenceReduction,
    SeparablePooling,
    ReferencePooling,
    SeparableResampling,
    ReferenceResampling,
    TiledRecurrent,
    ReferenceRecurrent,
)
