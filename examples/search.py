"""Find the paragraphs that best answer a question, with a published ONNX sentence encoder.

Needs `pip install '.[onnx,examples]'`. The first run downloads about 90 MB from Hugging Face.
"""

import argparse
import re
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import pdkit.interop.onnx as onnxruntime  # the only line that differs from a program for ONNX Runtime

MODEL = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 256
MANUAL = Path(__file__).parents[1] / "docs" / "onnx.md"


class Encoder:
    """Turns a text into a unit vector. Texts that mean the same get vectors that point the same way."""

    def __init__(self):
        self.session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self.tokenizer.no_padding()  # the session takes a new length with every call
        self.tokenizer.enable_truncation(MOST_TOKENS)

    def __call__(self, text):
        ids = np.array([self.tokenizer.encode(text).ids])
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        (states,) = self.session.run(None, feed)
        mean = states[0].mean(axis=0)
        return mean / np.linalg.norm(mean)


def read_paragraphs(path):
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        sys.exit(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8 text')}")
    return [" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", text) if paragraph.strip()]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="What happens if a download is damaged?")
    parser.add_argument("files", nargs="*", type=Path, default=[MANUAL], help="text files (default: docs/onnx.md)")
    arguments = parser.parse_args(argv)

    paragraphs = [paragraph for path in arguments.files for paragraph in read_paragraphs(path)]
    encode = Encoder()
    start = time.perf_counter()
    question = encode(arguments.question)
    ranked = sorted(((encode(paragraph) @ question, paragraph) for paragraph in paragraphs), reverse=True)
    print(f"{arguments.question} ({len(paragraphs)} paragraphs in {time.perf_counter() - start:.2f} s)")
    for similarity, paragraph in ranked[:3]:
        print(f"{similarity:5.2f}  {textwrap.shorten(paragraph, 110)}")


if __name__ == "__main__":
    main()
