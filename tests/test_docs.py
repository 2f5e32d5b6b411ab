"""The manual's code runs, its links lead somewhere, and its API page leaves nothing out."""

import ast
import re
from pathlib import Path

import pytest

from pdkit.post_ops import BINARY, ELTWISE
from tests.support import PACKAGE

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PUBLIC_MODULES = [
    "",
    ".broadcast",
    ".post_ops",
    ".scales",
    ".rnn",
    ".testing",
    ".gpu",
    ".interop.onnx",
    ".interop.torch",
    ".interop.dask",
    ".interop.scipy",
    ".interop.scipy.ndimage",
    ".interop.scipy.signal",
]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
HEAVY_IMPORT = re.compile(r"^(from|import) (torch|triton|dask|scipy|onnx|pdkit\.gpu|pdkit\.interop)", re.MULTILINE)


def read(path):
    return path.read_text(encoding="utf-8")


def python_blocks(page):
    """Each block, after enough blank lines that a traceback gives the page's own line numbers."""
    text = read(page)
    return [
        "\n" * text.count("\n", 0, block.start(2)) + block[2] for block in BLOCK.finditer(text) if block[1] == "python"
    ]


def prose(page):
    return BLOCK.sub("", read(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def pages_with_code():
    for page in PAGES:
        if code := "".join(python_blocks(page)):
            yield pytest.param(page, id=page.name, marks=[pytest.mark.peers] if HEAVY_IMPORT.search(code) else [])


def exported_by(module):
    """``__all__``, read from the source, since some modules need heavy packages."""
    path = PACKAGE.parent.joinpath(*module.split("."))
    source = read(path / "__init__.py" if path.is_dir() else path.with_suffix(".py"))
    return set(ast.literal_eval(re.search(r"^__all__ = (\[.*?\])", source, re.MULTILINE | re.DOTALL)[1]))


def documented_in(module):
    """The names that begin a piece of code in a module's section of the API page."""
    section = prose(ROOT / "docs/api.md").partition(f"\n## `{module}`\n")[2].partition("\n## ")[0]
    return set(re.findall(r"`(\w*)[^`]*`", section))


@pytest.mark.parametrize("page", list(pages_with_code()))
@pytest.mark.usefixtures("own_process_state")
def test_the_code_runs(page):
    namespace = {"__name__": "__main__"}
    for block in python_blocks(page):
        exec(compile(block, page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_links_to_every_page():
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name})" not in read(ROOT / "README.md")
    ] == []


@pytest.mark.parametrize("module", [f"pdkit{suffix}" for suffix in PUBLIC_MODULES])
def test_the_api_page_names_everything_public(module):
    assert exported_by(module) - documented_in(module) == set()


def test_the_api_page_names_every_post_op_algorithm():
    assert {*ELTWISE, *BINARY} - documented_in("pdkit") == set()
