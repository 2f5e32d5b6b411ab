import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import conditions, models, report
from benchmarks.__main__ import EVERYTHING, PARTS, make_parser
from benchmarks.measure import ROUNDS, Row, check
from benchmarks.workloads import GROWING, WORKLOADS

pytestmark = pytest.mark.peers
ROOT = Path(__file__).parents[1]


def run(*arguments, **environment):
    command = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)


def quick(folder, line, **environment):
    """The output and the saved record of a quick run."""
    done = run(*line.split(), "--quick", "--results", folder, **environment)
    assert done.returncode == 0, done.stderr
    if "skipped oneDNN" in done.stdout:
        pytest.skip("oneDNN is not on LD_LIBRARY_PATH")
    [path] = folder.glob("*.json")
    return done.stdout, json.loads(path.read_text())


@pytest.mark.parametrize(
    ("line", "others"),
    [
        *((f"race resnet50 --mode {mode}", ["oneDNN"]) for mode in ("int8", "backward-data", "backward-weights")),
        ("race mobilenet_v2 --layout first --batch 2", ["oneDNN"]),
        ("peers filters", ["PyTorch", "ONNX Runtime", "SciPy", "OpenCV"]),
        ("peers resnet50 --dtype float64", ["PyTorch"]),
        ("compiled", ["PyTorch"]),
        ("converted", ["PyTorch"]),
        ("threads varied", ["1 thread"]),
        ("bfloat16 resnet50", ["float32"]),
        ("overhead", ["Conv", "channel_axis=-1", "conv", "new weights"]),
        ("istft", ["NumPy"]),
        ("cliffs", ["post-ops", "int8", "PyTorch"]),
        ("sweep --seed 3 --only 9 10 11", ["PyTorch"]),
        ("filters", ["SciPy", "OpenCV", "fastest peer"]),
        ("fused", ["two calls"]),
        ("core", ["NumPy"]),
        ("new-size", ["first"]),
        ("scaling convolution", ["10x"]),
        ("grouped-weights", ["float32"]),
        ("busy", ["busy"]),
    ],
)
def test_each_part_runs(tmp_path, line, others):
    assert list(quick(tmp_path, line)[1]["summary"]) == others


def test_the_rule_meets_implementations_that_it_passed_over(tmp_path):
    output, record = quick(tmp_path, "choice")
    assert {"Direct", "Winograd", "Contraction"} <= set(record["summary"])
    assert re.search(r"^\d of 6 choices are within 15% of the best", output, re.MULTILINE)


def test_each_primitive_meets_its_peers(tmp_path):
    output, record = quick(tmp_path, "primitives")
    assert set(record["summary"]) == {"PyTorch", "ONNX Runtime", "NumPy", "fastest peer"}
    assert re.findall(r"^(\w+), fastest peer: geomean", output, re.MULTILINE) == [*WORKLOADS, "all"]
    for row in record["rows"]:
        _, *peers, fastest = row["seconds"].values()
        assert fastest == min(peers)


def test_each_primitive_can_grow():
    assert GROWING.keys() == WORKLOADS.keys()
    for name in GROWING:
        layer, x, verify = conditions._longer(name, 10, quick=True)
        assert len(x) == 20
        verify(layer(x))


def test_a_missing_peer_is_reported_and_the_rest_runs(tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(\"No module named 'torch'\")")
    output, record = quick(tmp_path, "peers varied", PYTHONPATH=str(tmp_path))
    assert "skipped PyTorch: No module named 'torch'" in output
    assert list(record["summary"]) == ["ONNX Runtime"]


def test_a_model_file_runs_on_the_input_beside_it(tmp_path):
    from tests.interop.onnx.models import feed, network, onnx

    onnx.save(network(), tmp_path / "small.onnx")
    np.savez(tmp_path / "small.npz", **feed())
    output, record = quick(tmp_path, f"networks {tmp_path / 'small.onnx'}")
    assert list(record["rows"][0]["seconds"])[:2] == ["pdkit", "ONNX Runtime"]
    assert re.search(r"small .* load and first run [\d.]+ \| .* s, peak \d+ \| .* MB", output)
    assert run("chart", "--results", tmp_path, "--output", tmp_path / "chart.svg").returncode == 0
    assert f">{record['summary']['ONNX Runtime']['total']:.2f}<" in (tmp_path / "chart.svg").read_text()

    done = run("networks", tmp_path / "small.onnx", "--quick", "--tolerance", 0)
    assert (done.returncode, done.stderr[:32]) == (1, "small: pdkit and ONNX Runtime di")


def test_no_length_is_spoken_twice():
    rounds = [[feed["input"].size for feed in models.speech(number)] for number in range(ROUNDS + 1)]
    assert len({sum(lengths) for lengths in rounds}) == 1
    assert len(set(np.ravel(rounds))) == np.size(rounds)


def test_the_full_run_covers_every_part():
    assert {make_parser().parse_args(line.split()).part for line in EVERYTHING} == set(PARTS)


def test_a_missing_suite_is_named():
    done = run("peers", "absent.txt")
    assert (done.returncode, done.stderr) == (1, "absent.txt: No such file or directory\n")


@pytest.mark.parametrize("wrong", [[1.0, 2.01], [1.0, np.nan], [[1.0, 2.0]], [1, 4]])
def test_wrong_results_stop_the_run(wrong):
    with pytest.raises(SystemExit, match="layer"):
        check("layer", np.array(wrong), np.array([1.0, 2.0]))


def test_the_total_counts_repeats():
    rows = [Row("a", {"ours": 1, "peer": 4}, repeats=3), Row("b", {"ours": 2, "peer": 2}), Row("c", {"ours": 9})]
    wanted = {"total": pytest.approx(14 / 5), "geomean": pytest.approx(2), "worst": 1, "worst_row": "b", "rows": 2}
    assert report.summary(rows) == {"peer": wanted}
