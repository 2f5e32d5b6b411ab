"""Published models from Hugging Face, a U-Net, and inputs for them and for other ONNX files."""

import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
VOICES, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# The lengths of a spoken sentence, and of a written paragraph.
PHONEMES, TOKENS = 100, 64


def _download(repository, name):
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, name))


def piper():
    return _download(VOICES, VOICE)


def minilm():
    return _download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def _exported(name):
    """Once, by a process that takes PyTorch's threads with it when it ends."""
    path = ROOT / "build" / f"{name}.onnx"
    if not path.exists():
        subprocess.run([sys.executable, "-W", "ignore", "-m", __name__, path], cwd=ROOT, check=True)
    return path


def resnet50():
    return _exported("resnet-50")


def unet():
    """That of examples/torch_unet.py, with random weights."""
    return _exported("unet")


def _export(path):
    import torch

    if path.stem == "unet":
        from examples.torch_unet import UNet

        torch.manual_seed(0)
        model, feed = UNet(), scan()
    else:
        from transformers import ResNetForImageClassification

        model, feed = ResNetForImageClassification.from_pretrained("microsoft/resnet-50"), photo()
    partial, inputs = path.with_suffix(".partial"), tuple(map(torch.from_numpy, feed.values()))
    partial.parent.mkdir(exist_ok=True)
    torch.onnx.export(model.eval(), inputs, partial, input_names=list(feed), dynamo=False)
    partial.replace(path)


def photo():
    return {"pixel_values": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}


def scan():
    return {"image": np.random.default_rng(0).standard_normal((1, 1, 256, 256), np.float32)}


def sentence():
    ids = np.random.default_rng(0).integers(1000, 20_000, (1, TOKENS))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def speech(number):
    """Two feeds for round ``number``, whose lengths no other round has. Every round has the same total."""
    ids = np.random.default_rng(0).integers(3, 130, (1, 2 * PHONEMES))
    without_noise = np.float32([0, 1, 0])  # so that the engines can be compared
    lengths = PHONEMES + number + 1, PHONEMES - number - 1
    return [{"input": ids[:, :n], "input_lengths": np.int64([n]), "scales": without_noise} for n in lengths]


def feed_beside(path):
    """The arrays of NAME.npz or the one of NAME.npy, for NAME.onnx or NAME.int8.onnx. Others are made up."""
    from pdkit.cli.models import make_feed

    stem = path.name.partition(".")[0]
    files = [path.with_name(stem + suffix) for suffix in (".npz", ".npy")]
    return make_feed(str(path), [str(file) for file in files if file.exists()][:1], [])[0]


if __name__ == "__main__":
    _export(Path(sys.argv[1]))
