"""Imports point one way, and importing pdkit is light and explains its failures."""

import re
import shutil
import sys

from tests.support import PACKAGE, run_python

# Everything else is at level 0.
LEVELS = {"primitives": 1, "cpu": 2, "gpu": 2, "_graph": 3, "interop": 4, "testing": 4, "cli": 4, "__main__": 4}
# A pattern, since Cython's sources count too.
IMPORT = re.compile(r"^\s*(?:from (pdkit[\w.]*|\.[\w.]*) c?import (\([^)]*|.*)|c?import (pdkit[\w.]*))", re.MULTILINE)


def parts_imported_by(path):
    """The names directly under pdkit that a file imports."""
    for source, names, whole in IMPORT.findall(path.read_text()):
        assert not source.startswith("."), f"{path} has a relative import"
        yield from re.findall(r"\w+", names) if source == "pdkit" else (source or whole).split(".")[1:2]


def test_imports_point_one_way():
    sources = [path for pattern in ("*.py", "*.pyx", "*.pxd", "*.pyi") for path in PACKAGE.rglob(pattern)]
    edges = [
        (path, path.relative_to(PACKAGE).parts[0].partition(".")[0], part)
        for path in sources
        if path != PACKAGE / "__init__.py"
        for part in parts_imported_by(path)
    ]
    assert ("cpu", "primitives") in [edge[1:] for edge in edges]
    assert [edge for edge in edges if LEVELS.get(edge[2], 0) > LEVELS.get(edge[1], 0)] == []


def test_importing_pdkit_loads_nothing_heavier_than_numpy():
    code = "import sys, numpy; before = set(sys.modules); import pdkit; print(*sys.modules.keys() - before)"
    packages = {name.partition(".")[0] for name in run_python(code).stdout.split()} - sys.stdlib_module_names
    assert {name for name in packages - {"numpy"} if "cython" not in name} == {"pdkit"}


def test_pdkit_works_without_ml_dtypes():
    code = "import sys; sys.modules['ml_dtypes'] = None; import pdkit; print(pdkit.conv([[1., 2]], [[[3., 4]]]))"
    assert run_python(code).stdout == "[[11.]]\n"


def test_an_unbuilt_checkout_says_how_to_build(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "pdkit", ignore=shutil.ignore_patterns("*.so", "*.c", "__pycache__"))
    assert re.search(r"ImportError: .*not built.*make build", run_python("import pdkit", tmp_path).stderr)


def test_a_misspelt_instruction_set_is_an_error_that_lists_the_names():
    finished = run_python("import pdkit", PDKIT_MAX_ISA="avx-2")
    assert re.search(r"InvalidArgument: PDKIT_MAX_ISA is 'avx-2'.*generic", finished.stderr)


def test_the_instruction_set_can_be_capped():
    report = run_python("import pdkit; pdkit.show_config()", PDKIT_MAX_ISA="generic").stdout
    assert re.search(r"^instruction set +generic$", report, re.MULTILINE)
    assert re.search(r"^kernels( +\w+_generic)+$", report, re.MULTILINE)
