"""Builds the Cython modules, and the library that `heapsnap run` preloads."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

DIRECTIVES = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True}
CORE = Path("heapsnap_ext/core")
HEADERS = sorted(map(str, CORE.parent.rglob("*.h")))
EMBEDDED = "heapsnap_ext.embedded_core"  # the module that has the core linked in, for the Python API
SHARED = "heapsnap_ext._cython"  # Cython's own support code, once instead of in every module
CYTHON_FLAGS = ["-O2", "-ftree-vectorize", "-g0"]
CORE_FLAGS = [
    *("-std=gnu11", "-D_GNU_SOURCE", "-O2", "-g", "-fPIC", "-fvisibility=hidden", "-fno-plt", "-fno-strict-aliasing"),
    *("-fasynchronous-unwind-tables", "-fno-builtin-malloc", "-Wall", "-Wextra", "-Wno-unused-parameter"),
]
# Its own libgcc keeps the core's unwinding apart from the program's exceptions. Lazy binding would need much stack.
CORE_LINK_FLAGS = ["-shared", "-static-libgcc", "-pthread", "-Wl,-z,now,--hash-style=both", "-ldl"]


def core_sources(host: str) -> list[str]:
    return sorted(str(path) for folder in ("", "hooks", "cpython", host) for path in (CORE / folder).glob("*.c"))


class Library(Extension):
    """A shared library that is not a Python module, and so must not be built with Python's flags."""


class Build(build_ext):
    def initialize_options(self) -> None:
        super().initialize_options()
        self.parallel = os.cpu_count()

    def get_ext_filename(self, fullname: str) -> str:
        is_library = isinstance(self.ext_map.get(fullname), Library)
        return fullname.replace(".", "/") + ".so" if is_library else super().get_ext_filename(fullname)

    def build_extension(self, ext: Extension) -> None:
        if isinstance(ext, Library):
            return self.compile_core(ext.sources, Path(self.get_ext_fullpath(ext.name)), ext.extra_link_args)
        if ext.name == EMBEDDED:
            ext.extra_objects = [os.path.join(self.build_temp, "embedded_core.o")]
            self.compile_core(core_sources("embedded"), Path(ext.extra_objects[0]), ["-r", "-nostdlib"])
        return super().build_extension(ext)

    def compile_core(self, sources: list[str], output: Path, link_flags: list[str]) -> None:
        newest_ns = max(os.stat(path).st_mtime_ns for path in (*sources, *HEADERS))
        if self.force or not output.exists() or output.stat().st_mtime_ns < newest_ns:
            output.parent.mkdir(parents=True, exist_ok=True)
            compiler, flags = os.environ.get("CC", "cc").split(), os.environ.get("CFLAGS", "").split()
            self.spawn([*compiler, *flags, *CORE_FLAGS, *sources, "-o", str(output), *link_flags])


def cython_module(path: Path) -> Extension:
    sources = [str(path), *([str(CORE / "ledger.c")] if path.stem == "ledger_copy" else [])]
    module = Extension(f"heapsnap_ext.{path.stem}", sources, include_dirs=[str(CORE)], extra_compile_args=CYTHON_FLAGS)
    if "cimport state" in path.read_text():
        module.depends = [str(CORE / "state.h")]
    if module.name == EMBEDDED:
        module.depends = [*core_sources("embedded"), *HEADERS]
        module.extra_link_args = [*CORE_LINK_FLAGS, f"-Wl,--version-script={CORE}/embedded/exports.map"]
    return module


modules = [cython_module(path) for path in sorted(Path("heapsnap_ext").glob("*.pyx"))]
preloaded = Library(
    "heapsnap_ext.libheapsnap",
    core_sources("preload"),
    depends=HEADERS,
    extra_link_args=[*CORE_LINK_FLAGS, "-Wl,-z,defs"],
)
compiled = cythonize(
    [*modules, Extension(SHARED, [], extra_compile_args=CYTHON_FLAGS)],
    build_dir="build/cython",
    compiler_directives=DIRECTIVES,
    shared_utility_qualified_name=SHARED,
)
setup(cmdclass={"build_ext": Build}, ext_modules=[preloaded, *compiled])
