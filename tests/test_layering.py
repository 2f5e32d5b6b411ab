"""Imports point one way, and importing pdkit is light and explains its failures."""

import graphlib
import re
import shutil
import sys

from tests.support import PACKAGE, run_python

# Each may import only from those before it.
LAYERS = [
    "errors", "_arguments", "_native", "_core", "_runtime", "_arrays", "memory", "broadcast", "post_ops", "attributes",
    "rnn", "_framework", "scales", "primitives", "cpu", "gpu", "_old_paths", "_graph", "interop", "testing", "cli",
    "__main__",
]  # fmt: skip
SOURCES = [path for suffix in ("py", "pyx", "pxd") for path in PACKAGE.rglob(f"*.{suffix}")]
# A pattern, since Cython's sources count too.
IMPORT = re.compile(r"^\s*(?:from (pdkit[\w.]*|\.[\w.]*) c?import (\([^)]*|.*)|c?import (pdkit[\w.]*))", re.MULTILINE)


def module_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def import_graph():
    """The modules that each module imports, wherever in its file it does so."""
    graph = {module_of(path): set() for path in SOURCES}
    for path in SOURCES:
        for source, names, whole in IMPORT.findall(path.read_text()):
            assert not source.startswith("."), f"{path} has a relative import"
            listed = re.findall(r"(\w+)(?: as \w+)?", names.partition("#")[0])
            candidates = [f"{source}.{name}" for name in listed] or [whole]
            graph[module_of(path)] |= {name if name in graph else source for name in candidates} - {module_of(path)}
    return graph


def test_imports_point_one_way():
    def layer(module):
        return len(LAYERS) if module == "pdkit" else LAYERS.index(module.split(".")[1])

    edges = [(module, imported) for module, imports in import_graph().items() for imported in imports]
    assert ("pdkit.cpu.convolution.base", "pdkit._native.table") in edges
    assert [edge for edge in edges if layer(edge[1]) > layer(edge[0])] == []


def test_no_imports_go_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(import_graph()).static_order())) > 100


def test_implementations_use_none_of_the_private_members_of_a_descriptor():
    def private_names(folders, pattern):
        texts = [path.read_text() for path in SOURCES if path.relative_to(PACKAGE).parts[0] in folders]
        return {name for text in texts for name in re.findall(pattern, text)}

    members = private_names(("_framework", "primitives"), r"\n    (?:def )?(_[a-z]\w*)")
    assert {"_bind", "_described_epilogue"} <= members
    assert members & private_names(("cpu", "gpu"), r"\.(_[a-z]\w*)") == set()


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


def test_no_message_recommends_installing_pdkit_by_name():
    """It is not on PyPI, where the name could come to mean someone else's package."""
    sources = {path: path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}
    assert [path for path, text in sources.items() if re.search(r"pip install .?pdkit", text)] == []
