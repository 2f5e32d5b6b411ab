"""Builds the Cython modules, and the C kernels once for each instruction set and arithmetic.

PDKIT_OPENMP=require fails without OpenMP, as release builds should; PDKIT_OPENMP=off builds a serial library.
PDKIT_CFLAGS adds compiler flags that override the ones here.
"""

import os
import subprocess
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


class Target(NamedTuple):
    """A machine to compile for. ``arch`` is Apple's name for it, if the compiler has several targets at once."""

    machine: str
    compiler: list[str]
    arch: str


class Build(NamedTuple):
    """One compilation of a source of kernels."""

    source: Path
    isa: str
    arithmetic: str
    flags: list[str]


def find_targets(compiler: list[str]) -> list[Target]:
    """What a compiler's command produces code for: one machine, or for a universal binary one for each ``-arch``."""
    common, arches, words = [], set(), iter(compiler)
    for word in words:
        if word == "-arch":
            arches.add(next(words))
        else:
            common.append(word)
    if len(arches) < 2:
        return [Target(machine_of(compiler), compiler, "")]
    commands = {arch: [*common, "-arch", arch] for arch in sorted(arches)}
    return [Target(machine_of(command), command, arch) for arch, command in commands.items()]


def machine_of(compiler: list[str]) -> str:
    """The machine's name in builds.txt, from the same macros that table.c goes by."""
    macros = subprocess.check_output([*compiler, "-dM", "-E", "-x", "c", os.devnull], text=True).split()
    return next((machine for machine in ("x86_64", "aarch64") if f"__{machine}__" in macros), "other")


def kernel_builds(machine: str) -> list[Build]:
    """The shared kernels in each build of builds.txt, and each family in the f32 and f64 ones."""
    lines = [line.split() for line in (KERNELS / "builds.txt").read_text().splitlines() if not line.startswith("#")]
    return [
        Build(source, isa, arithmetic, flags)
        for needed, isa, arithmetics, *flags in lines
        if needed in ("any", machine)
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
    def run(self) -> None:
        super().run()
        if self.inplace:  # so that PyTorch finds the entry point in a checkout that is only on the path
            self.get_finalized_command("egg_info").find_sources = lambda: None  # only an sdist needs that list
            self.run_command("egg_info")

    def build_extensions(self) -> None:
        self.parallel = os.cpu_count()
        openmp = self.openmp_flags()
        for extension in self.extensions:
            if extension.name in THREADED:
                extension.extra_compile_args = [*extension.extra_compile_args, *openmp]
                extension.extra_link_args = openmp
            if extension.name == "pdkit._native.table":
                for target in find_targets([*self.compiler.compiler_so, *FLAGS]):
                    self.add_kernels(extension, target)
        super().build_extensions()

    def add_kernels(self, table: Extension, target: Target) -> None:
        builds = kernel_builds(target.machine)
        with ThreadPoolExecutor(self.parallel) as pool:
            objects = list(pool.map(lambda build: self.compile_kernels(build, target), builds))
        # Apple's linker takes, for each half of a universal binary, only the objects that were built for it.
        table.extra_objects = [*table.extra_objects, *objects]
        table.depends = [*table.depends, *objects]
        linked = [f"X({each.source.stem},{each.isa},{each.arithmetic})" for each in builds]
        this_half = [f"-Xarch_{target.arch}"] if target.arch else []
        table.extra_compile_args = [*table.extra_compile_args, *this_half, f"-DLINKED_BUILDS={' '.join(linked)}"]

    def compile_kernels(self, build: Build, target: Target) -> str:
        output = Path(self.build_temp, target.arch, f"{build.source.stem}_{build.isa}_{build.arithmetic}.o")
        if self.force or is_stale(output):
            output.parent.mkdir(parents=True, exist_ok=True)
            choice = [f"-DISA={build.isa}", f"-DARITHMETIC={build.arithmetic}", *build.flags]
            subprocess.run([*target.compiler, *choice, "-MMD", "-c", build.source, "-o", output], check=True)
        return str(output)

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
if __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            [extension(source) for source in sorted(Path("pdkit").rglob("*.pyx"))],
            build_dir="build/cython",
            compiler_directives=DIRECTIVES,
        ),
        cmdclass={"build_ext": BuildExtensions},
    )
