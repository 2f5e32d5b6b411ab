"""The build chooses its kernels by what the compiler targets, whatever the system calls itself."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parent.parent
# Like Apple's, it preprocesses for one -arch at a time. Its objects hold the command that made them.
COMPILER = """#!/bin/sh
case "$*" in
    *-arch*-arch*) exit 1 ;;
    *" -o "*) for output; do :; done; echo "$*" >"$output" ;;
    *arm64*) echo "#define __aarch64__ 1" ;;
    *-m32*) echo "#define __i386__ 1" ;;
    *) echo "#define __x86_64__ 1" ;;
esac
"""


@pytest.fixture
def compile_kernels(tmp_path, monkeypatch):
    """A function from a compiler's flags to the commands that built the kernels, and the table's own flags."""
    setuptools = pytest.importorskip("setuptools")
    pytest.importorskip("Cython")
    monkeypatch.chdir(ROOT)
    script = SimpleNamespace(**runpy.run_path("setup.py"))
    (tmp_path / "cc").write_text(COMPILER)

    def compile_kernels(flags):
        command, table = script.BuildExtensions(setuptools.Distribution()), setuptools.Extension("table", [])
        command.build_temp = tmp_path
        for target in script.find_targets(["sh", str(tmp_path / "cc"), *flags.split()]):
            command.add_kernels(table, target)
        return [Path(path).read_text().split() for path in table.extra_objects], table.extra_compile_args

    return compile_kernels


def instruction_sets(commands):
    return {word.removeprefix("-DISA=") for command in commands for word in command if word.startswith("-DISA=")}


X86 = {"generic", "avx2", "avx2_vnni", "avx512", "avx512_vnni", "avx512_bf16"}
ARM = {"generic", "neon", "neon_dot"}


@pytest.mark.parametrize(("flags", "wanted"), [("", X86), ("-arch arm64", ARM), ("-m32", {"generic"})])
def test_one_target(compile_kernels, flags, wanted):
    assert instruction_sets(compile_kernels(flags)[0]) == wanted


def test_each_half_of_a_universal_binary_gets_its_own_kernels(compile_kernels):
    commands, table_flags = compile_kernels("-arch arm64 -O2 -arch x86_64")
    assert instruction_sets(command for command in commands if "arm64" in command) == ARM
    assert instruction_sets(command for command in commands if "x86_64" in command) == X86
    assert table_flags[::2] == ["-Xarch_arm64", "-Xarch_x86_64"]
