import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

import pdkit
from pdkit.cli import main, progress
from pdkit.primitives.convolution.reference import ReferenceForward

LOGS = Path(__file__).parent / "logs"
SMALL = "mb1ic3ih6oc4kh3"
USER_MODULE = """
import pdkit
from pdkit.primitives.convolution.reference import ReferenceForward

class Right(ReferenceForward):
    supports, dtypes = set(), ("float32",)

    def configure(self):
        super().configure()
        self.require(self.groups == 1, "there are groups")

class Wrong(Right):
    def execute(self, ctx):
        super().execute(ctx)
        ctx["dst"][..., -1] += self.stride[-1] - 1

class Talks(Right):
    def configure(self):
        print("configuring")
        super().configure()

class BadChoice(Right):
    def configure(self):
        1 / 0

class BadSums(Right):
    def execute(self, ctx):
        ctx.finish(ctx["src"])

class DeclinesLate(Right):
    def execute(self, ctx):
        self.require(False, "too late")
"""


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command in a folder that has the user's module, and returns its status and output."""
    (tmp_path / "mine.py").write_text(USER_MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in arguments else out + err

    yield run
    sys.modules.pop("mine", None)
    pdkit.set_num_threads(None)


def test_info(run):
    assert run("info", "--json")[1]["pdkit"] == pdkit.__version__
    assert "instruction set" in run("info")[1]


def test_explain_names_the_choice_and_the_reasons(run):
    status, text = run("explain", "mb1ic64ih56oc64kh1sh2")
    lines = {line.split()[0]: line for line in text.splitlines()}
    assert status == 0
    assert "CHOSEN" in lines["DirectForward"]
    assert "declines: a kernel of one tap has no" in lines["WinogradForward"]
    assert lines["ReferenceForward"].endswith("accepts")


def test_options_shape_the_problem(run):
    options = "--direction backward_data --dtype u8 --layout channels_first --bias --post-ops sum+clip:0:6 --threads 1"
    status, result = run("check", SMALL, *options.split(), "--batch-size", 3, SMALL, "--json")
    (row,) = result["layers"]
    assert (status, row["status"], row["count"], row["problem"]) == (0, "passed", 2, "mb3ic3ih6oc4oh4kh3ph0")
    assert (row["dtypes"], row["layouts"], row["bias"]) == (
        ["int32", "int8", "uint8"],
        ["channels_first"] * 2,
        "float32",
    )
    assert (row["attributes"], result["configuration"]["threads"]) == ("attr-post-ops:sum:1:0+eltwise_clip:0:6", 1)


@pytest.mark.parametrize(("name", "count"), [("pytorch.txt", 14), ("onednn.txt", 7)])
def test_check_and_bench_a_real_log(run, name, count):
    status, text = run("check", LOGS / name)
    assert (status, text.splitlines()[-1]) == (0, f"{count} passed")
    status, text = run("bench", LOGS / name, "--seconds", 0)
    assert status == 0
    assert text.splitlines()[0].endswith("logged ms")


def test_bench_totals_by_count(run):
    Path("net.txt").write_text(f'{SMALL}n"stem*3"\nic2iw9oc2kw3\n')
    status, result = run("bench", "net.txt", "--seconds", 0, "--pack-each-call", "--json")
    stem, other = result["layers"]
    assert (status, stem["name"], other["place"]) == (0, "stem", "net.txt:2")
    assert result["total_ms"] == pytest.approx(3 * stem["ms"] + other["ms"])
    assert stem["gflops"] == pytest.approx(2 * 4 * 16 * 27 / stem["ms"] / 1e6)


def test_users_class(run):
    assert run("check", "--impl", "mine:Right", SMALL, "g2ic2iw4oc2kw1")[0] == 0
    status, text = run("check", "--impl", "mine:Wrong", SMALL + "sh2")
    assert status == 1
    assert "from mine import Wrong" in text
    (row,) = run("bench", "--impl", "mine:Right", SMALL, "--seconds", 0, "--json")[1]["layers"]
    assert (row["implementation"], row["default_ms"] > 0) == ("Right", True)


@pytest.mark.parametrize("command", ["explain", "check", "bench"])
def test_status_when_nothing_runs(run, command):
    status, text = run(command, "--impl", "mine:Right", "g2ic2iw4oc2kw1")
    assert status == 3
    assert "there are groups" in text
    status, text = run(command, "--impl", "mine:Right", SMALL, "--direction", "backward_data")
    assert status == 3
    assert "Right is for forward" in text


@pytest.mark.parametrize(
    ("command", "name", "reason"),
    [
        ("explain", "BadChoice", "ZeroDivisionError in configure() at mine.py"),
        ("bench", "BadSums", "InvalidArgument in execute() at mine.py"),
        ("bench", "DeclinesLate", "too late"),
    ],
)
def test_an_error_in_the_users_class_is_a_failure(run, command, name, reason):
    status, text = run(command, "--impl", f"mine:{name}", SMALL)
    assert status == 1
    assert "failed" in text
    assert reason in text


def test_a_class_given_by_path_may_print(run, tmp_path):
    (tmp_path / "my kernels").mkdir()
    (tmp_path / "my kernels" / "talks.py").write_text(USER_MODULE + "print('imported')")
    status, result = run("check", "--impl", "my kernels/talks.py:Talks", SMALL, "--json")
    assert (status, result["layers"][0]["implementation"]) == (0, "Talks")


def test_joined_files_and_a_file_of_one_line(run, tmp_path):
    (tmp_path / "joined.txt").write_bytes(f"{SMALL}\r\n".encode("utf-8-sig") * 2)
    assert run("explain", "joined.txt", "--json")[1]["layers"][0]["count"] == 2
    (tmp_path / "one.txt").write_text("ic3kq3")
    assert "one.txt:1: unknown key 'kq'" in run("explain", "one.txt")[1]


def test_lists_of_files_are_followed_from_their_own_folder(run):
    Path("conv/nets").mkdir(parents=True)
    Path("conv/set_all").write_text("--batch=nets/set_small # some\nic1iw2oc1kw1\n--batch=nets/shapes_a\n")
    Path("conv/nets/set_small").write_text("--batch=shapes_a")
    Path("conv/nets/shapes_a").write_text(f"\n{SMALL}")
    for argument in "conv/set_all", "--batch=conv/set_all":
        rows = run("explain", argument, "--json")[1]["layers"]
        assert [(row["place"], row["count"]) for row in rows] == [("conv/nets/shapes_a:2", 2), ("conv/set_all:2", 1)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a": "--batch=b", "b": "\n--batch=c"}, "b:2: c: No such file"),
        ({"a": "--batch=b", "b": "--batch=a"}, "nested over 16 deep"),
        ({"a": "--batch=b " * 40, "b": "--batch=c " * 40, "c": ""}, "over 1000 files"),
    ],
)
def test_bad_lists(run, files, message):
    for name, text in files.items():
        Path(name).write_text(text)
    status, text = run("explain", "a")
    assert status == 2
    assert message in text


def test_names_are_escaped_where_the_locale_lacks_their_letters(tmp_path):
    (tmp_path / "set").write_bytes("--batch=größe".encode())
    (tmp_path / os.fsdecode("größe".encode())).write_bytes(f"{SMALL}ngröße".encode())
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": ""}
    command = [sys.executable, "-m", "pdkit", "check", tmp_path / "set", "ic1iw1oc1kw1ngröße".encode()]
    assert subprocess.check_output(command, env=ascii_only).count(rb"gr\xf6\xdfe") == 2


def test_a_class_of_another_primitive_meets_the_kit_and_no_convolution(run):
    Path("soft.py").write_text("import pdkit\nclass Idle(pdkit.Softmax):\n    def execute(self, ctx): pass")
    status, text = run("check", "--impl", "soft:Idle")
    assert (status, "PrimitiveCase(pdkit.Softmax" in text) == (1, True)
    status, text = run("bench", "--impl", "soft:Idle", SMALL)
    assert (status, "problems are convolutions, and Idle is not" in text) == (2, True)


def test_check_without_problems_runs_the_kit(run):
    status, text = run("check", "--impl", "mine:Right")
    assert status == 0
    assert "0 failed" in text
    status, result = run("check", "--impl", "mine:Wrong", "--json")
    assert status == 1
    assert "stride=(2,)" in result["cases"][0]["reproducer"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check", "needs a problem"),
        ("check ic3ih8oc3kx3", "ic3ih8oc3kx3: unknown key 'kx'"),
        ("check resnet50.txt", "resnet50.txt: No such file"),
        ("check .", "Is a directory"),
        ("check empty.txt", "empty.txt: there is no convolution"),
        ("check options.txt", "options.txt:2: --dir is a benchdnn option"),
        (f"bench --dir=BWD_D {SMALL}", "no option --dir"),
        (f"bench --seconds nan {SMALL}", "must be from 0"),
        (f"check --dtype f8 {SMALL}", "no type 'f8'"),
        (f"check --dtype f32:s8:f32 {SMALL}", "must both be 8-bit"),
        (f"check --post-ops rellu {SMALL}", "post-op rellu"),
        (f"check --threads 0 {SMALL}", "thread count"),
        ("check --impl mine:Right --algorithm direct", "need a problem"),
        ("check --impl mine", "module:Class"),
        (f"check --impl= {SMALL}", "module:Class"),
        ("check --impl absent:Right", "No module named 'absent'"),
        ("check --impl unfinished:Right", "unfinished.py, line 1"),
        ("check --impl mine:Absent", "no attribute 'Absent'"),
        ("check --impl pdkit:Conv", "expected a subclass"),
        ("explain ic9999ih40000oc1kh1", "too large to explain"),
        ("bench mb1ic1iw20000000oc1kw10000000", "operations, over the limit"),
        ("check mb1ic1iw20000000oc1kw20000000", "too large to check"),
    ],
)
def test_bad_input(run, arguments, message):
    Path("empty.txt").write_text("# nothing\n")
    Path("unfinished.py").write_text("class Right(\n")
    Path("options.txt").write_text(f"{SMALL}\n--dir=BWD_D\n")
    status, text = run(*arguments.split())
    assert status == 2
    assert message in text


@pytest.mark.parametrize("on_terminal", [False, True])
@pytest.mark.parametrize(("problems", "shown"), [([SMALL], "0/1 problems"), ([], r"\d+/\d+ topics")])
def test_a_long_run_shows_progress_beside_its_json(run, capsys, monkeypatch, problems, shown, on_terminal):
    # The class waits for the first report, so the run is long on any machine.
    reported, write = threading.Event(), progress._write
    monkeypatch.setattr(progress, "_write", lambda text: (write(text), reported.set()))
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)

    class Slow(ReferenceForward):
        def configure(self):
            assert reported.wait(60)
            self.require(False, "it has waited")

    monkeypatch.setitem(sys.modules, "slow", SimpleNamespace(Slow=Slow))
    assert main(["check", "--impl", "slow:Slow", "--json", *problems]) == 3
    out, err = capsys.readouterr()
    assert "configuration" in json.loads(out)
    assert re.match(rf"\r\[#* *\] {shown}.*\r\033\[K$" if on_terminal else rf"pdkit: {shown}, \d+ s\n", err)


def test_a_short_run_shows_no_progress(capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 600)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["check", SMALL, "ic1iw1oc1kw1"]) == 0
    assert capsys.readouterr().err == ""


def test_module_reads_a_pipe_with_numpy_alone():
    script = "import runpy, sys; sys.modules.update(ml_dtypes=None, pytest=None); runpy.run_module('pdkit')"
    log = (LOGS / "pytorch.txt").read_text()
    text = subprocess.check_output([sys.executable, "-c", script, "check", "-"], input=log, text=True)
    assert "pip install ml_dtypes" in text
    assert text.endswith("13 passed, 1 skipped\n")
