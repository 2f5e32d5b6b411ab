"""Whole networks agree with ONNX Runtime, with no fallback: published ones, and PyTorch's exports of many kinds."""

import io

import numpy as np
import pytest

from benchmarks import models as published
from tests.interop.onnx.models import assert_agrees, assert_results, ints, runtime, second_opinion

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore::DeprecationWarning")]
torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional


def assert_published_model_agrees(path, feeds, tolerance):
    session = runtime.InferenceSession(path)
    for feed in feeds:
        assert_results(session.run(None, feed), second_opinion(path, feed), tolerance)
    assert not any(step.fallback for step in session.explain(feeds[0]))


def test_a_piper_voice():
    path = published.piper()
    hello = ints(1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2)
    without_noise = np.float32([0, 1, 0])
    feeds = [
        {"input": ids[None], "input_lengths": ints(len(ids)), "scales": without_noise} for ids in (hello, hello[4:])
    ]
    assert_published_model_agrees(path, feeds, 1e-3)


def test_the_piper_package_speaks_with_only_the_import_replaced(monkeypatch):
    from huggingface_hub import hf_hub_download

    piper = pytest.importorskip("piper")
    settings = hf_hub_download(published.VOICES, f"{published.VOICE}.json")

    def spoken():
        voice = piper.PiperVoice.load(published.piper(), settings)
        sentences = voice.synthesize("Hello there. Goodbye.", piper.SynthesisConfig(noise_scale=0, noise_w_scale=0))
        return type(voice.session), [sentence.audio_float_array for sentence in sentences]

    _, wanted = spoken()
    monkeypatch.setattr(piper.voice, "onnxruntime", runtime)
    kind, got = spoken()
    assert (kind, len(got)) == (runtime.InferenceSession, 2)
    assert_results(got, wanted, 1e-3)


def test_minilm():
    ids = np.array([[101, 7592, 2088, 999, 102], [101, 4937, 102, 0, 0]])
    feed = {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64), "token_type_ids": 0 * ids}
    assert_published_model_agrees(published.minilm(), [feed], 2e-5)


def test_resnet50():
    assert_published_model_agrees(published.resnet50(), [published.photo()], 1e-4)


class Network(nn.Module):
    """A function of the input and some layers."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def classifier():
    def forward(x, stem, squeeze, depthwise, norm, expand, attention, head):
        x = stem(x)
        x = x * squeeze(x)
        x = x.unflatten(1, (2, 8)).transpose(1, 2).flatten(1, 2)  # a channel shuffle
        y = functional.gelu(expand(norm(depthwise(x).permute(0, 2, 3, 1))))
        y = y * torch.linalg.vector_norm(y, dim=(1, 2), keepdim=True).sigmoid()
        tokens = torch.roll(y, 1, 2).flatten(1, 2)
        return head(attention(tokens, tokens, tokens)[0].mean(1)).softmax(-1)

    stem = nn.Sequential(
        nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.Hardswish(), nn.MaxPool2d(3, 2, ceil_mode=True)
    )
    squeeze = nn.Sequential(
        nn.AdaptiveAvgPool2d(1), nn.Conv2d(16, 4, 1), nn.SiLU(), nn.Conv2d(4, 16, 1), nn.Hardsigmoid()
    )
    mixing = nn.Conv2d(16, 16, 7, 1, 3, groups=16), nn.LayerNorm(16), nn.Linear(16, 16)
    attention = nn.MultiheadAttention(16, 2, batch_first=True)
    return Network(forward, stem, squeeze, *mixing, attention, nn.Linear(16, 10)), (2, 3, 30, 30)


def text_detector():
    def forward(x, fine, coarse, head):
        first = fine(x)
        second = functional.interpolate(coarse(first), first.shape[2:])
        third = functional.interpolate(
            functional.avg_pool2d(first, 2), scale_factor=2, mode="bilinear", align_corners=True
        )
        return head(torch.cat([first + second, third], 1)).sigmoid()

    head = nn.Sequential(
        nn.ConvTranspose2d(16, 8, 2, 2), nn.BatchNorm2d(8), nn.PReLU(8), nn.ConvTranspose2d(8, 1, 2, 2)
    )
    fine = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU6())
    return Network(forward, fine, nn.Conv2d(8, 8, 3, 2, 2, dilation=2), head), (1, 3, 24, 32)


def text_recogniser():
    def forward(x, offsets, features, lstm, gru, head):
        x = functional.grid_sample(x, offsets(x).permute(0, 2, 3, 1).tanh(), align_corners=False)
        columns = features(x).amax(2).permute(2, 0, 1)
        scores = head(gru(lstm(columns)[0])[0]).log_softmax(-1)
        return scores, scores.argmax(-1)

    features = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2, (2, 1), (0, 1)))
    recurrent = nn.LSTM(8, 12, 2, bidirectional=True), nn.GRU(24, 12)
    return Network(forward, nn.Conv2d(1, 2, 1), features, *recurrent, nn.Linear(12, 30)), (1, 1, 8, 20)


def volume_segmenter():
    def forward(x, down, lower, up, head):
        x = down(x)
        coarse = lower(functional.max_pool3d(x, 2))
        smooth = functional.interpolate(coarse, scale_factor=2, mode="trilinear")
        return head(torch.cat([x, functional.pad(up(coarse), (0, 1) * 3)[..., 1:, 1:, 1:], smooth], 1)).softmax(1)

    down = nn.Sequential(nn.Conv3d(1, 8, 3, padding=1), nn.InstanceNorm3d(8, affine=True), nn.LeakyReLU())
    lower = nn.Sequential(nn.Conv3d(8, 8, (1, 3, 3), padding=(0, 1, 1)), nn.GroupNorm(2, 8), nn.Mish())
    up = nn.ConvTranspose3d(8, 8, 3, 2, 1, 1)
    return Network(forward, down, lower, up, nn.Conv3d(24, 3, 1)), (1, 1, 8, 8, 12)


def audio_codec():
    def forward(x, encode, lstm, codebook, decode):
        spectrum = torch.stft(x[:, 0], 16, 4, window=torch.hann_window(16), return_complex=False)
        x = encode(x)
        x = x + torch.sin(3 * x) ** 2 / 3  # the snake activation
        frames = functional.normalize(lstm(x.permute(2, 0, 1))[0], dim=-1)
        codes = (frames @ codebook.weight.T * 2 - codebook.weight.pow(2).sum(1)).argmax(-1)
        return decode(codebook(codes).permute(1, 2, 0))[..., 2:-2].clamp(-1, 1), codes, spectrum.square().sum(-1).sqrt()

    first = nn.utils.parametrizations.weight_norm(nn.Conv1d(1, 8, 7, padding=3, padding_mode="reflect"))
    encode = nn.Sequential(first, nn.ELU(), nn.Conv1d(8, 16, 8, 4), nn.GLU(1))
    decode = nn.Sequential(nn.ConvTranspose1d(8, 4, 8, 4), nn.Softplus(), nn.Conv1d(4, 1, 3, dilation=3), nn.Tanh())
    return Network(forward, encode, nn.LSTM(8, 8), nn.Embedding(32, 8), decode), (1, 1, 200)


def upscaler():
    def forward(x, first, last):
        pooled, places = functional.max_pool2d(first(x), 2, return_indices=True)
        y = functional.pixel_shuffle(last(pooled), 4)
        return y + functional.interpolate(x, scale_factor=2, mode="bicubic"), places

    return Network(forward, nn.Conv2d(3, 8, 3, padding="same"), nn.Conv2d(8, 48, 1)), (1, 3, 10, 12)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [classifier, text_detector, text_recogniser, volume_segmenter, audio_codec, upscaler])
@pytest.mark.parametrize("folded", [True, False])
def test_an_exported_network(make, folded):
    torch.manual_seed(0)
    network, shape = make()
    x, file = torch.randn(shape), io.BytesIO()
    settings = {"input_names": ["x"], "dynamic_axes": {"x": {len(shape) - 1: "width"}}, "opset_version": 17}
    torch.onnx.export(network.eval(), (x,), file, dynamo=False, do_constant_folding=folded, **settings)
    assert_agrees(file.getvalue(), {"x": x.numpy()}, 1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("make", "opset"), [(classifier, 23), (volume_segmenter, 21), (audio_codec, 18)])
def test_a_network_from_the_newer_exporter(make, opset):
    torch.manual_seed(0)
    network, shape = make()
    x = torch.randn(shape)
    exported = torch.onnx.export(network.eval(), (x,), input_names=["x"], opset_version=opset, dynamo=True)
    assert_agrees(exported.model_proto, {"x": x.numpy()}, 1e-4)
