"""Blur a photo, then recover it by Richardson-Lucy deconvolution, and save before and after side by side.

It would run on SciPy with one import changed. Needs `pip install '.[examples]'`.
"""

import argparse
from pathlib import Path

import numpy as np
import skimage.data
from files import check_png_path, read_photo
from PIL import Image

from pdkit.interop.scipy import ndimage


def blur(image, sigma):
    """Each colour by itself. The edges are mirrored, which keeps them from ringing, and makes it its own adjoint."""
    return ndimage.gaussian_filter(image, sigma, output=np.float32, axes=(0, 1))


def as_photo(image):
    return image.round().clip(0, 255).astype(np.uint8)


def deconvolve(observed, sigma, iterations):
    estimate = observed.astype(np.float32)
    for _ in range(iterations):
        estimate *= blur(observed / np.maximum(blur(estimate, sigma), 1e-3), sigma)
    return as_photo(estimate)


def rms_error(image, original):
    return np.sqrt(np.mean((image.astype(np.float64) - original) ** 2))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="an image file (default: scikit-image's astronaut)")
    parser.add_argument("--blurred", action="store_true", help="the photo is blurred already, so only recover it")
    parser.add_argument("--sigma", type=float, default=2, help="the Gaussian blur, in pixels (default: %(default)s)")
    parser.add_argument("--iterations", type=int, default=50, help="more is sharper and noisier (default: %(default)s)")
    parser.add_argument("--output", type=Path, default="deblur.png", help="the two pictures (default: %(default)s)")
    arguments = parser.parse_args(argv)
    photo = np.asarray(read_photo(arguments.photo) if arguments.photo else skimage.data.astronaut())
    if not 0 < arguments.sigma <= min(photo.shape[:2]) / 3:
        parser.error(f"--sigma must be above 0 and at most a third of the photo's shorter side, {min(photo.shape[:2])}")
    if arguments.iterations < 1:
        parser.error(f"--iterations must be at least 1, not {arguments.iterations}")
    check_png_path(arguments.output)
    if arguments.photo and arguments.output.exists() and arguments.output.samefile(arguments.photo):
        parser.error(f"--output {arguments.output} would overwrite the photo")

    before = photo if arguments.blurred else as_photo(blur(photo, arguments.sigma))
    after = deconvolve(before, arguments.sigma, arguments.iterations)
    if not arguments.blurred:
        print(f"RMS error out of 255: {rms_error(before, photo):.2f} before, {rms_error(after, photo):.2f} after")
    Image.fromarray(np.hstack([before, after])).save(arguments.output)
    print(f"Saved {arguments.output}")


if __name__ == "__main__":
    main()
