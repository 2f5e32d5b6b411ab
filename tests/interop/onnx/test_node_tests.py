"""ONNX's own tests of each operator. ``pytest -s`` prints the counts."""

import re

import numpy as np
import pytest

from tests.interop.onnx.models import onnx, runtime

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore")]
# Why a test may fail. A newer onnx package brings tests of its own, so only those that ONNX Runtime passes count.
EXCUSED = {
    "random": r"test_bernoulli|test_training_dropout",
    # ONNX Runtime keeps float32 between float16 operators, where the file asks for rounding after each.
    "wider intermediates": r"(float|fp)16.*_expanded",
}


def as_arrays(value):
    if isinstance(value, list | tuple):
        return [as_arrays(item) for item in value]
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def matches(got, wanted, case):
    if wanted is None or got is None:
        return got is wanted
    if isinstance(wanted, list):
        return len(got) == len(wanted) and all(matches(*pair, case) for pair in zip(got, wanted, strict=True))
    if wanted.dtype.kind in "OU":
        return got.tolist() == wanted.tolist()
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype) or wanted.dtype.kind in "biu":
        return got.dtype == wanted.dtype and np.array_equal(got, wanted)
    rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol  # as ONNX's own runner allows
    return np.allclose(got.astype(complex), wanted.astype(complex), rtol, case.atol, equal_nan=True)


def passing(cases, module):
    """The session and a feed for each test that passes, by name."""
    options = module.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    for case in cases:
        try:
            session = module.InferenceSession(case.model.SerializeToString(), options)
            names = [value.name for value in session.get_inputs()]
            feeds = [dict(zip(names, as_arrays(inputs), strict=False)) for inputs, _ in case.data_sets]
            results = [session.run(None, feed) for feed in feeds]
        except Exception:
            continue
        if matches(results, [as_arrays(outputs) for _, outputs in case.data_sets], case):
            yield case.name, session, feeds[0]


def test_at_least_as_many_pass_as_with_onnx_runtime():
    import onnxruntime
    from onnx.backend.test.case.node import collect_testcases

    cases = collect_testcases(None)
    theirs = {name for name, _, _ in passing(cases, onnxruntime)}
    ours = {name: any(s.fallback for s in session.explain(feed)) for name, session, feed in passing(cases, runtime)}
    fallbacks = sum(ours.values())
    print(f"\nof {len(cases)}: pdkit {len(ours)}, {fallbacks} with the fallback; ONNX Runtime {len(theirs)}")
    assert len(ours) >= len(theirs) > len(cases) / 2
    assert fallbacks < len(ours) / 4
    assert sorted(name for name in theirs - ours.keys() if not re.search("|".join(EXCUSED.values()), name)) == []
