"""Calls of the primitives other than convolution, with the shapes that well-known networks give them."""

from typing import NamedTuple

import numpy as np

from benchmarks.measure import random


class Workload(NamedTuple):
    """One call. Each contestant has a function named ``call``, which takes the arrays and the settings."""

    name: str
    call: str
    shapes: tuple[tuple[int, ...], ...]
    settings: dict
    channels_last: bool = False

    def arrays(self):
        """The same random arrays in every process: the source, and then the weights or operands."""
        rng = np.random.default_rng(0)
        x = random(rng, self.shapes[0], channels_last=self.channels_last)
        others = [
            random(rng, shape, channels_last=self.channels_last and shape == x.shape) for shape in self.shapes[1:]
        ]
        if self.call in ("lstm", "gru"):  # as they are initialised: larger weights would make the states chaotic
            others = [array / np.float32(array.shape[-1] ** 0.5) for array in others]
        return [x, *others]


def _one(name, call, *shapes, **settings):
    return Workload(name, call, shapes, settings)


def _both_layouts(name, call, *shapes, **settings):
    return [Workload(f"{name}, {side}", call, shapes, settings, side == "last") for side in ("first", "last")]


def _linear(name, rows, inputs, outputs):
    return _one(f"{name} {rows}x{inputs}->{outputs}", "linear", (rows, inputs), (outputs, inputs), (outputs,))


def _attention(name, heads, queries, keys, width):
    """The scores, whose keys are a transposed view, and their product with the values."""
    rows = (1, heads, keys, width)
    return [
        _one(f"{name} scores", "matmul", (1, heads, queries, width), rows, transposed=True),
        _one(f"{name} mixing", "matmul", (1, heads, queries, keys), rows, transposed=False),
    ]


def _recurrent(call, steps, batch, inputs, units):
    gates = units * {"lstm": 4, "gru": 3}[call]
    shapes = (steps, batch, inputs), (gates, inputs), (gates, units), (gates,), (gates,)
    return _one(f"{call.upper()} {units}, {steps} steps, batch {batch}", call, *shapes)


WORKLOADS = {
    "matmul": [
        _linear("ResNet-50", 1, 2048, 1000),
        _linear("GPT-2", 1, 768, 3072),
        _linear("Llama", 1, 4096, 4096),
        _linear("GPT-2", 16, 768, 3072),
        _linear("GPT-2", 16, 3072, 768),
        _linear("BERT", 128, 768, 768),
        _linear("BERT", 128, 3072, 768),
        _linear("Whisper", 1500, 384, 384),
        _linear("Whisper", 1500, 384, 1536),
        *_attention("BERT", 12, 128, 128, 64),
        *_attention("ViT", 12, 197, 197, 64),
        *_attention("Whisper", 6, 1500, 1500, 64),
        *_attention("GPT-2 decoding", 12, 1, 512, 64),
    ],
    "pooling": [
        *_both_layouts("ResNet max 3x3/2", "max_pool", (1, 64, 112, 112), kernel=3, stride=2, padding=1),
        *_both_layouts("VGG max 2x2/2", "max_pool", (1, 256, 56, 56), kernel=2, stride=2, padding=0),
        *_both_layouts("YOLO max 5x5", "max_pool", (1, 256, 20, 20), kernel=5, stride=1, padding=2),
        *_both_layouts("3-D U-Net max 2x2x2/2", "max_pool", (1, 32, 32, 64, 64), kernel=2, stride=2, padding=0),
        *_both_layouts("Inception average 3x3", "avg_pool", (1, 256, 35, 35), kernel=3, stride=1, padding=1),
        *_both_layouts("DenseNet average 2x2/2", "avg_pool", (1, 128, 56, 56), kernel=2, stride=2, padding=0),
    ],
    "resampling": [
        *_both_layouts("YOLO nearest x2", "resize", (1, 128, 40, 40), size=(80, 80), mode="nearest"),
        *_both_layouts("ESRGAN nearest x2", "resize", (1, 64, 128, 128), size=(256, 256), mode="nearest"),
        *_both_layouts("U-Net linear x2", "resize", (1, 128, 64, 64), size=(128, 128), mode="linear"),
        *_both_layouts("DeepLab linear x8", "resize", (1, 21, 65, 65), size=(520, 520), mode="linear"),
        *_both_layouts("photograph linear to 224", "resize", (1, 3, 480, 640), size=(224, 224), mode="linear"),
    ],
    "normalization": [
        _one("GPT-2 layer 1x768", "layer_norm", (1, 1, 768), (768,), (768,)),
        _one("BERT layer 128x768", "layer_norm", (1, 128, 768), (768,), (768,)),
        _one("Whisper layer 1500x384", "layer_norm", (1, 1500, 384), (384,), (384,)),
        _one("ConvNeXt layer 3136x96", "layer_norm", (1, 56, 56, 96), (96,), (96,)),
        _one("Llama RMS 128x4096", "rms_norm", (1, 128, 4096), (4096,)),
        *_both_layouts("diffusion group 320@64", "group_norm", (1, 320, 64, 64), (320,), (320,), groups=32),
        *_both_layouts("diffusion group 1280@16", "group_norm", (1, 1280, 16, 16), (1280,), (1280,), groups=32),
        *_both_layouts("style instance 64@128", "group_norm", (1, 64, 128, 128), (64,), (64,), groups=64),
    ],
    "softmax": [
        _one("ResNet classes 1x1000", "softmax", (1, 1000), axis=-1, log=False),
        _one("BERT scores 1536x128", "softmax", (1, 12, 128, 128), axis=-1, log=False),
        _one("ViT scores 2364x197", "softmax", (1, 12, 197, 197), axis=-1, log=False),
        _one("Whisper scores 9000x1500", "softmax", (1, 6, 1500, 1500), axis=-1, log=False),
        _one("GPT-2 words, log 16x50257", "softmax", (16, 50257), axis=-1, log=True),
        *_both_layouts("DeepLab classes 21@260", "softmax", (1, 21, 260, 260), axis=1, log=False),
    ],
    "reduction": [
        *_both_layouts("ResNet mean 2048@7", "reduce", (1, 2048, 7, 7), how="mean", axis=(2, 3)),
        *_both_layouts("EfficientNet mean 144@56", "reduce", (1, 144, 56, 56), how="mean", axis=(2, 3)),
        *_both_layouts("CBAM max over 256 channels", "reduce", (1, 256, 56, 56), how="max", axis=(1,)),
        _one("BERT sum over 128 tokens", "reduce", (8, 128, 768), how="sum", axis=(1,)),
        _one("Whisper mean over 384 features", "reduce", (1, 1500, 384), how="mean", axis=(2,)),
        _one("PointNet max over 1024 points", "reduce", (1, 1024, 1024), how="max", axis=(2,)),
    ],
    "elementwise": [
        _one("BERT GELU 128x3072", "activation", (1, 128, 3072), function="gelu_erf"),
        _one("YOLO SiLU 64@160", "activation", (1, 64, 160, 160), function="swish"),
        _one("HiFi-GAN leaky ReLU 128x8192", "activation", (1, 128, 8192), function="leaky_relu"),
        _one("WaveNet tanh 64x16000", "activation", (1, 64, 16000), function="tanh"),
        _one("ResNet add, ReLU 256@56", "add_relu", (1, 256, 56, 56), (1, 256, 56, 56)),
        *_both_layouts("EfficientNet gate 144@56", "multiply", (1, 144, 56, 56), (1, 144, 1, 1)),
    ],
    "recurrent": [
        _recurrent("lstm", 100, 1, 256, 256),
        _recurrent("lstm", 1, 1, 128, 128),
        _recurrent("lstm", 50, 16, 512, 512),
        _recurrent("gru", 100, 1, 256, 256),
        _recurrent("gru", 50, 16, 128, 128),
    ],
}

# For each primitive, a call whose source can grow along its first axis.
GROWING = {
    "matmul": _linear("matmul", 1500, 384, 384),
    "pooling": Workload("pooling", "max_pool", ((2, 64, 112, 112),), {"kernel": 3, "stride": 2, "padding": 1}, True),
    "resampling": _one("resampling", "resize", (2, 32, 64, 64), size=(128, 128), mode="linear"),
    "normalization": _one("normalization", "layer_norm", (4096, 384), (384,), (384,)),
    "softmax": _one("softmax", "softmax", (1500, 1500), axis=-1, log=False),
    "reduction": _one("reduction", "reduce", (8, 144, 56, 56), how="mean", axis=(2, 3)),
    "elementwise": _one("elementwise", "activation", (512, 3072), function="swish"),
    "recurrent": _recurrent("lstm", 500, 1, 256, 256),
}
