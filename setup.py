"""Builds the Cython modules, and the C kernels once for each instruction set and arithmetic.

PDKIT_OPENMP=require fails without OpenMP, as release builds should; PDKIT_OPENMP=off builds a serial library.
PDKIT_CFLAGS adds compiler flags that override the ones here.
"""

import os
import subprocess
import sysconfig
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

KERNELS = Path("pdkit/_native/kernels")
SHARED_KERNELS, FAMILIES = KERNELS / "kernels.c", sorted(KERNELS.glob("families/*.c"))
THREADED = {"pdkit._core", "pdkit._native.parallel"}
# These turn contraction off: it would fuse the epilogue's steps on some CPUs, and results would differ between them.
FLAGS = [*(KERNELS / "flags.txt").read_text().split(), *os.environ.get("PDKIT_CFLAGS", "").split()]


class Build(NamedTuple):
    """One compilation of a source of kernels."""

    source: Path
    isa: str
    arithmetic: str
    flags: list[str]


def kernel_builds() -> list[Build]:
    """The shared kernels in each build of builds.txt, and each family in the f32 and f64 ones."""
    machine = "aarch64" if sysconfig.get_platform().endswith("arm64") else sysconfig.get_platform().split("-")[-1]
    lines = [line.split() for line in (KERNELS / "builds.txt").read_text().splitlines() if not line.startswith("#")]
    return [
        Build(source, isa, arithmetic, flags)
        for target, isa, arithmetics, *flags in lines
        if target in ("any", machine)
        for arithmetic in arithmetics.split(",")
        for source in [SHARED_KERNELS, *FAMILIES * (arithmetic in ("f32", "f64"))]
    ]


def is_stale(target: Path) -> bool:
    """Whether an object is missing, or older than a file that the compiler listed as going into it."""
    if not target.exists() or not target.with_suffix(".d").exists():
        return True
    listed = target.with_suffix(".d").read_text().partition(":")[2].replace("\\", " ").split()
    sources = [*map(Path, listed), *KERNELS.glob("*.txt")]
    return any(not source.exists() or source.stat().st_mtime > target.stat().st_mtime for source in sources)


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        self.parallel = os.cpu_count()
        openmp = self.openmp_flags()
        for extension in self.extensions:
            if extension.name in THREADED:
                extension.extra_compile_args = [*extension.extra_compile_args, *openmp]
                extension.extra_link_args = openmp
            if extension.name == "pdkit._native.table":
                self.add_kernels(extension, kernel_builds())
        super().build_extensions()

    def add_kernels(self, table: Extension, builds: list[Build]) -> None:
        with ThreadPoolExecutor(self.parallel) as pool:
            table.extra_objects = list(pool.map(self.compile_kernels, builds))
        families = [f"X({each.source.stem},{each.isa},{each.arithmetic})" for each in builds if each.source in FAMILIES]
        table.define_macros = [*table.define_macros, ("FAMILY_BUILDS", " ".join(families))]
        table.depends = [*table.depends, *table.extra_objects]

    def compile_kernels(self, build: Build) -> str:
        target = Path(self.build_temp, f"{build.source.stem}_{build.isa}_{build.arithmetic}.o")
        if self.force or is_stale(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            choice = [f"-DISA={build.isa}", f"-DARITHMETIC={build.arithmetic}", *build.flags]
            files = ["-MMD", "-c", build.source, "-o", target]
            subprocess.run([*self.compiler.compiler_so, *FLAGS, *choice, *files], check=True)
        return str(target)

    def openmp_flags(self) -> list[str]:
        wish = os.environ.get("PDKIT_OPENMP")
        if wish == "off":
            return []
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=["-fopenmp"])
            except (CompileError, LinkError):
                if wish == "require":
                    raise
                warnings.warn("this compiler has no OpenMP: pdkit will run on one thread", stacklevel=1)
                return []
        return ["-fopenmp"]


def extension(source: Path) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts),
        [str(source), *[str(KERNELS / "table.c"), str(KERNELS / "family.c")] * (source.stem == "table")],
        include_dirs=["pdkit/_native", numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        depends=[str(path) for path in (*Path("pdkit/_native").glob("*.h"), *KERNELS.glob("api.h"))],
        extra_compile_args=FLAGS,
    )


# Bounds checks stay on. Hot loops use pointers, so they cost only a look at the tuples and lists that callers pass.
DIRECTIVES = {"language_level": 3, "cdivision": True}
setup(
    ext_modules=cythonize(
        [extension(source) for source in sorted(Path("pdkit").rglob("*.pyx"))],
        build_dir="build/cython",
        compiler_directives=DIRECTIVES,
    ),
    cmdclass={"build_ext": BuildExtensions},
)
