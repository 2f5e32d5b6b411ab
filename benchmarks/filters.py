"""``pdkit.interop.scipy`` beside the quickest way that SciPy or OpenCV has to the same result."""

import importlib
import time
from functools import partial

import numpy as np

import pdkit
from benchmarks.measure import Row, best_of_rounds, check, one_round
from pdkit.interop.scipy import ndimage, signal

FASTEST = "fastest peer"
# SciPy's and NumPy's direct methods take time for each tap, so they sit out longer kernels.
MOST_DIRECT_TAPS = 128
# The last contestant's threads spin for a while after its call.
PAUSE = 0.02


def _optional(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        print(f"skipped {name}, which is not installed")
        return None


def _separable(scipy, cv2, data):
    for dtype, sigma in ("f4", 1), ("f4", 4), ("f4", 16), ("u1", 2), ("u2", 2), ("f8", 2):
        x, taps = data((2048, 2048), dtype), 8 * sigma + 1
        ours, theirs = (partial(side.gaussian_filter, x, sigma) for side in (ndimage, scipy.ndimage))
        opencv = cv2 and partial(cv2.GaussianBlur, x, (taps, taps), sigma, borderType=cv2.BORDER_REFLECT)
        yield f"gaussian_filter, sigma {sigma}, {x.dtype}", ours, [theirs], opencv
    x = np.stack([data((1080, 1920), "f4")] * 3, -1)
    ours, theirs = (partial(side.gaussian_filter, x, 2, axes=(0, 1)) for side in (ndimage, scipy.ndimage))
    opencv = cv2 and partial(cv2.GaussianBlur, x, (17, 17), 2, borderType=cv2.BORDER_REFLECT)
    yield "gaussian_filter, colour", ours, [theirs], opencv
    x = data((96, 256, 256), "f4")
    ours, theirs = (partial(side.gaussian_filter, x, 2) for side in (ndimage, scipy.ndimage))
    yield "gaussian_filter, volume", ours, [theirs], None
    x = data((2048, 2048), "f4")
    for size in (15, 101):
        ours, theirs = (partial(side.uniform_filter, x, size) for side in (ndimage, scipy.ndimage))
        opencv = cv2 and partial(cv2.blur, x, (size, size), borderType=cv2.BORDER_REFLECT)
        yield f"uniform_filter, {size}", ours, [theirs], opencv
    opencv = cv2 and partial(cv2.Sobel, x, -1, 1, 0, borderType=cv2.BORDER_REFLECT)
    yield "sobel", partial(ndimage.sobel, x), [partial(scipy.ndimage.sobel, x)], opencv


def _convolutions(scipy, cv2, data):
    def ways(x, kernel, mode):
        return [partial(each, x, kernel, mode) for each in (scipy.signal.fftconvolve, scipy.signal.oaconvolve)]

    for size in (3, 7, 15, 63, 201):
        x, kernel = data((1024, 1024), "f4"), data((size, size), "f4", shrinks=False)
        ours, direct = (partial(side.convolve, x, kernel, mode="constant") for side in (ndimage, scipy.ndimage))
        opencv = cv2 and partial(cv2.filter2D, x, -1, np.flip(kernel).copy(), borderType=cv2.BORDER_CONSTANT)
        theirs = ways(x, kernel, "same") + [direct] * (kernel.size <= MOST_DIRECT_TAPS)
        yield f"ndimage.convolve, {size}x{size}", ours, theirs, opencv
    x, kernel = data((64, 128, 128), "f4"), data((31, 31, 31), "f4")
    yield "convolve, 31x31x31", partial(signal.convolve, x, kernel, "same"), ways(x, kernel, "same"), None
    for dtype, samples, taps in ("f4", 2_880_000, 63), ("f8", 2_880_000, 1023), ("f4", 480_000, 192_000):
        x, kernel = data((samples,), dtype), data((taps,), dtype)
        theirs = ways(x, kernel, "full") + [partial(np.convolve, x, kernel)] * (taps <= MOST_DIRECT_TAPS)
        yield f"convolve, {taps} taps, {x.dtype}", partial(signal.convolve, x, kernel), theirs, None
    x, kernel = data((1_323_000,), "f8"), scipy.signal.firwin(3201, 1 / 160)
    ours, theirs = (partial(side.upfirdn, kernel, x, 160, 147) for side in (signal, scipy.signal))
    yield "upfirdn, 160/147", ours, [theirs], None


def filters(options):
    """SciPy's functions as pdkit has them, beside SciPy and OpenCV. Each call allocates its result."""
    scipy, cv2, rng = _optional("scipy"), _optional("cv2"), np.random.default_rng(0)
    if scipy is None:
        return

    def data(shape, dtype, shrinks=True):
        return (rng.random([size // 8 if options.quick and shrinks else size for size in shape]) * 250).astype(dtype)

    def after_pause(run):
        time.sleep(0 if options.quick else PAUSE)
        return one_round(run)

    for name, ours, theirs, opencv in (job for jobs in (_separable, _convolutions) for job in jobs(scipy, cv2, data)):
        got, wanted = ours(), theirs[0]()
        # Integers may differ by one for each of the two passes.
        check(name, got.astype(float), wanted, 2 / wanted.max() if wanted.dtype.kind == "u" else 1e-4)
        runs = {"pdkit": ours, **dict(enumerate(theirs)), **({"OpenCV": opencv} if opencv else {})}
        with scipy.fft.set_workers(pdkit.get_num_threads()):
            times = best_of_rounds(
                lambda runs=runs: {key: after_pause(run) for key, run in runs.items()}, options.quick
            )
        peers = {"SciPy": min(times.pop(number) for number in range(len(theirs)))}
        peers |= {"OpenCV": times["OpenCV"]} if opencv else {}
        yield Row(name, {"pdkit": times["pdkit"], **peers, FASTEST: min(peers.values())})
