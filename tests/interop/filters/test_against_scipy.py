"""Random calls, right and wrong, give what SciPy gives: the same type, shape and values, or the same class of error."""

import inspect
import warnings

import numpy as np
import pytest

from pdkit.interop.scipy import ndimage, signal

pytestmark = pytest.mark.peers

MODES = ["reflect", "constant", "nearest", "mirror", "wrap", "grid-mirror"]
IMAGE_TYPES = ["f4", "f4", "f8", "f8", "u1", "i1", "u2", "i2", "i4", "u4", "i8", "c8", "c16", ">f4", ">u2"]
SIGNAL_TYPES = ["f4", "f4", "f8", "f8", "u1", "i2", "i4", "i8", "u8", "c8", "c16", "g"]
WRONG = [None, -1, 0, 1.5, 9, "spam", (), (0, 0), (0, 9), (1, 1, 1), 1j]


class Draws:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def shape(self, rank, sizes):
        return [self.pick(sizes) for _ in range(rank)]

    def array(self, shape, dtype, largest=100):
        values = self.rng.uniform(0 if np.dtype(dtype).kind == "u" else -largest, largest, shape)
        if np.dtype(dtype).kind == "c":
            values = values + 1j * self.rng.uniform(-largest, largest, shape)
        values = np.asarray(values).astype(dtype)
        layout = self.pick(["dense", "dense", "dense", "transposed", "gaps"]) if values.ndim else "dense"
        if layout == "gaps":
            return np.repeat(values[..., ::-1], 2, -1)[..., ::-2]
        return np.asfortranarray(values) if layout == "transposed" else values

    def each(self, count, choices):
        """One value, or one for each axis."""
        return self.pick([self.pick(choices), [self.pick(choices) for _ in range(count)]])


def image_call(draws, name):
    rank = draws.pick([1, 2, 2, 3, 3, 4])
    x = draws.array(draws.shape(rank, [1, 2, 3, 7, 12, 70][: 7 - rank // 2 - rank // 3]), draws.pick(IMAGE_TYPES))
    axes = draws.pick([None, draws.rng.permutation(rank)[: draws.rng.integers(1, rank + 1)].tolist()])
    count, axis = rank if axes is None else len(axes), int(draws.rng.integers(-rank, rank))
    keywords = {"mode": draws.pick(MODES), "cval": draws.pick([0, 0, 3, 2 + 1j if x.dtype.kind == "c" else 2])}
    if x.dtype.kind != "c":
        keywords["output"] = draws.pick([None, None, None, np.float32, "f8", np.zeros(x.shape[::-1], x.dtype).T])
    weights_type = draws.pick(["i8", "i8", "c16"] if x.dtype.kind in "iu" else ["f4", "f8", "i8", "c8"])
    if weights_type[0] == "c":
        keywords["output"] = None
    if name in ("correlate", "convolve"):
        shape = draws.shape(count, [1, 2, 3, 4, 9])
        shape[int(np.argmin(shape))] = 1 if count > 3 else min(shape)
        shape = [min(taps, 2 * min(x.shape) + 1) for taps in shape]  # beyond that, SciPy reflects wrongly
        origin = [int(draws.rng.integers(-(taps // 2), (taps + 1) // 2)) * (axes is None) for taps in shape]
        return (x, draws.array(shape, weights_type, 3)), keywords | {"axes": axes, "origin": origin}
    if name.endswith("1d"):
        size = draws.pick([1, 2, 5, 16, 33, 350])
        origin = int(draws.rng.integers(-(size // 2), (size + 1) // 2))
        if name == "gaussian_filter1d":
            order = draws.pick([0, 1, 2, 3]) * (x.dtype.kind != "u")
            return (x, draws.pick([0.4, 2, 50])), keywords | {"axis": axis, "order": order}
        second = size if name == "uniform_filter1d" else draws.array(size, weights_type, 3)
        return (x, second), keywords | {"axis": axis, "origin": origin}
    if name == "sobel":
        return (x, axis), keywords | {"mode": draws.each(rank, MODES)}
    keywords |= {"mode": draws.each(count, MODES), "axes": axes}
    if name == "uniform_filter":
        return (x, draws.each(count, [1, 2, 3, 8])), keywords | {"origin": draws.each(count, [0, -1])}
    if name == "gaussian_filter":
        keywords |= {"order": draws.each(count, [0, 0, 1, 2] if x.dtype.kind in "fc" else [0])}
        keywords |= {"radius": draws.each(count, [None, None, 0, 3])}
    if name == "gaussian_laplace" and x.dtype.kind in "iu":  # whether a small negative wraps hangs on a rounding
        keywords["output"] = np.float64
    return (x, *[draws.each(count, [0, 0.7, 1.5])] * (name != "laplace")), keywords


def signal_call(draws, name):
    rank = 2 if name.endswith("2d") else draws.pick([1, 1, 2, 3])
    sizes = [[1, 2, 5, 40, 700], [1, 2, 3, 8, 25], [1, 2, 3, 6]][rank - 1]
    a, b = (draws.array(draws.shape(rank, sizes), draws.pick(SIGNAL_TYPES)) for _ in range(2))
    if name == "upfirdn":
        h = draws.array(draws.pick([1, 3, 20, 101]), draws.pick(SIGNAL_TYPES[:-1]))
        axis, rates = int(draws.rng.integers(-rank, rank)), draws.shape(2, [1, 1, 2, 3, 6, 49, 80])
        modes = ["constant", "edge", "wrap", "symmetric", "antisymmetric", "reflect", "antireflect", "smooth", "line"]
        mode = draws.pick(modes if a.shape[axis] > 1 else modes[:5])
        return (h, a, *rates), {"axis": axis, "mode": mode, "cval": draws.pick([0, 2])}
    keywords = {"mode": draws.pick(["full", "same", "valid"])}
    if name.endswith("2d"):
        return (a, b), keywords | {"boundary": draws.pick(["fill", "wrap", "symm"]), "fillvalue": draws.pick([0, 3])}
    if name in ("fftconvolve", "oaconvolve"):
        axes = draws.pick([None, draws.rng.permutation(rank)[: draws.rng.integers(1, rank + 1)].tolist()])
        return (a, b), keywords | {"axes": axes}
    return (a, b), keywords | {"method": draws.pick(["auto", "direct", "fft"])}


def outcome(function, arguments, keywords):
    keywords = {key: value.copy("K") if isinstance(value, np.ndarray) else value for key, value in keywords.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            return error


def difference(ours, name, arguments, keywords):
    import scipy.ndimage
    import scipy.signal

    theirs = scipy.ndimage if ours is ndimage else scipy.signal
    got, wanted = (outcome(getattr(side, name), arguments, keywords) for side in (ours, theirs))
    if isinstance(got, Exception) or isinstance(wanted, Exception):
        is_alike = isinstance(got, Exception) and isinstance(got, type(wanted))
        return None if is_alike else f"{got!r:.150} and not {wanted!r:.150}"
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return f"{got.dtype}{got.shape} and not {wanted.dtype}{wanted.shape}"
    if wanted.dtype.kind in "biu":
        error, allowed = np.abs(got.astype(object) - wanted.astype(object)), wanted.ndim * name.startswith("gaussian")
    else:
        # SciPy's transforms work in the type of each argument, and weights may cancel.
        types = [np.asarray(each).dtype for each in (wanted, *arguments[:2], *map(keywords.get, ("in1", "in2")))]
        rounding = max(np.finfo(dtype if dtype.kind in "fc" else float).eps for dtype in types)
        got, wanted = (np.nan_to_num(each, nan=-1e6) for each in (got, wanted))
        error, allowed = np.abs(got - wanted), 50 * rounding * np.abs(wanted[wanted != -1e6]).max(initial=1000)
    return None if np.all(error <= allowed) else f"an error of {np.max(error)}"


CALLS = [(module, name) for module in (ndimage, signal) for name in module.__all__]
calls = pytest.mark.parametrize(("module", "name"), CALLS, ids=[f"{m.__name__[20:]}.{name}" for m, name in CALLS])


def described(arguments, keywords):
    named = dict(enumerate(arguments)) | keywords
    return {key: f"{each.dtype}{each.shape}" if isinstance(each, np.ndarray) else each for key, each in named.items()}


@calls
def test_random_calls(module, name):
    failures = []
    for seed in range(100):
        arguments, keywords = (image_call if module is ndimage else signal_call)(Draws(seed), name)
        if found := difference(module, name, arguments, keywords):
            failures.append(f"seed {seed}: {found} for {described(arguments, keywords)}")
    assert not failures, "\n".join(failures[:8])


def plain_call(module, name):
    x = np.arange(20.0).reshape(4, 5)
    if module is signal:
        return {"h": [1.0, 2.0], "x": x} if name == "upfirdn" else {"in1": x, "in2": x[:2, :3]}
    if name.startswith(("correlate", "convolve")):
        return {"input": x, "weights": [1.0, 2.0, 3.0] if name.endswith("1d") else x[:3, :3]}
    return {"input": x} | ({"sigma": 1} if "gaussian" in name else {"size": 3} if "uniform" in name else {})


@calls
def test_each_argument_wrong_in_turn(module, name):
    arrays = [np.ones(0), np.ones((0, 5)), np.ones(()), np.ones((4, 5), "f2"), np.ones((4, 5), bool), np.ones((5, 1))]
    failures = []
    for parameter in inspect.signature(getattr(module, name)).parameters:
        is_array = parameter in ("input", "weights", "output", "in1", "in2", "h", "x")
        wrong = [each for each in WRONG if (parameter, each) != ("axes", 9)]  # that makes the weights wrong too
        for value in arrays if is_array else [*wrong, "grid-wrap", "grid-constant", "pad", "EDGE"]:
            if found := difference(module, name, (), plain_call(module, name) | {parameter: value}):
                failures.append(f"{described((), {parameter: value})}: {found}")
    assert not failures, "\n".join(failures)
