"""Builds the Cython modules, and the library that `heapsnap run` preloads."""

import os
import re
import threading
from collections import defaultdict
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

DIRECTIVES = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True}
DIRECTIVES["freethreading_compatible"] = True  # or importing a module would turn the GIL on; the API has a lock
CORE = Path("heapsnap_ext/core")
EMBEDDED = "heapsnap_ext.api.embedded_core"  # the module that has the core linked in, for the Python API
SHARED = "heapsnap_ext._cython"  # Cython's own support code, once instead of in every module
# Cython's own output has unused helpers and temporaries.
CYTHON_FLAGS = ["-g0", "-fno-strict-aliasing", "-Wall", "-Wsign-compare", "-Wno-unused"]
if "-O" not in os.environ.get("CFLAGS", ""):
    CYTHON_FLAGS += ["-O2", "-ftree-vectorize"]
CORE_FLAGS = [
    *("-std=gnu11", "-D_GNU_SOURCE", "-O2", "-g", "-fPIC", "-fvisibility=hidden", "-fno-plt", "-fno-strict-aliasing"),
    *("-fasynchronous-unwind-tables", "-fno-builtin-malloc", "-Wall", "-Wextra", "-Wno-unused-parameter"),
    f"-iquote{CORE}",
]
# Its own libgcc keeps the core's unwinding apart from the program's exceptions. Lazy binding would need much stack.
CORE_LINK_FLAGS = ["-shared", "-static-libgcc", "-pthread", "-Wl,-z,now,--hash-style=both", "-ldl"]


def core_sources(*own_folders: str) -> list[str]:
    """All of the core, less the folders of the other hosts."""
    hosts = CORE / "hosts"
    return sorted(
        str(path) for path in CORE.rglob("*.c") if path.parent.parent != hosts or path.parent.name in own_folders
    )


def with_headers(*sources: str) -> list[str]:
    """These C, Cython or declaration files, and all of the core's headers that they include."""
    paths = list(sources)
    for path in paths:
        named = re.findall(r'(?:#include|extern from) "([^"]+)"', Path(path).read_text())
        paths += {str(CORE / name) for name in named if (CORE / name).exists()}.difference(paths)
    return paths


class Library(Extension):
    """A shared library that is not a Python module, and so must not be built with Python's flags."""


class Build(build_ext):
    def initialize_options(self) -> None:
        super().initialize_options()
        self.parallel = os.cpu_count()
        self.locks: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)  # the hosts share objects

    def get_ext_filename(self, fullname: str) -> str:
        is_library = isinstance(self.ext_map.get(fullname), Library)
        return fullname.replace(".", "/") + ".so" if is_library else super().get_ext_filename(fullname)

    def build_extension(self, ext: Extension) -> None:
        if isinstance(ext, Library):
            objects = self.compile_core(ext.sources)
            return self.make(Path(self.get_ext_fullpath(ext.name)), objects, [*objects, *ext.extra_link_args])
        if ext.name == EMBEDDED:
            ext.extra_objects = self.compile_core(core_sources("embedded", "redirecting"))
            ext.depends = [*ext.depends, *ext.extra_objects]
        return super().build_extension(ext)

    def compile_core(self, sources: list[str]) -> list[str]:
        objects = [Path(self.build_temp, "core", source).with_suffix(".o") for source in sources]
        for source, output in zip(sources, objects, strict=True):
            self.make(output, with_headers(source), ["-c", source])
        return list(map(str, objects))

    def make(self, output: Path, inputs: list[str], arguments: list[str]) -> None:
        with self.locks[output]:
            newest_ns = max(os.stat(path).st_mtime_ns for path in inputs)
            if self.force or not output.exists() or output.stat().st_mtime_ns < newest_ns:
                output.parent.mkdir(parents=True, exist_ok=True)
                compiler, flags = os.environ.get("CC", "cc").split(), os.environ.get("CFLAGS", "").split()
                self.spawn([*compiler, *flags, *CORE_FLAGS, "-o", str(output), *arguments])


def cython_module(path: Path) -> Extension:
    name, text = ".".join(path.with_suffix("").parts), path.read_text()
    module = Extension(name, [str(path)], include_dirs=[str(CORE)], extra_compile_args=CYTHON_FLAGS)
    module.depends = with_headers(str(path), *["heapsnap_ext/collect/state.pxd"] * ("cimport state" in text))
    if name == EMBEDDED:
        module.extra_link_args = [*CORE_LINK_FLAGS, f"-Wl,--version-script={CORE}/hosts/embedded/exports.map"]
    return module


modules = [cython_module(path) for path in sorted(Path("heapsnap_ext").glob("*/*.pyx"))]
preloaded = Library(
    "heapsnap_ext.libheapsnap", core_sources("preloaded"), extra_link_args=[*CORE_LINK_FLAGS, "-Wl,-z,defs"]
)
attached = Library(
    "heapsnap_ext.libheapsnap_attached",
    core_sources("attached", "redirecting"),
    extra_link_args=[*CORE_LINK_FLAGS, "-Wl,-z,defs", f"-Wl,--version-script={CORE}/hosts/attached/exports.map"],
)
compiled = cythonize(
    [*modules, Extension(SHARED, [], extra_compile_args=CYTHON_FLAGS)],
    build_dir="build/cython",
    compiler_directives=DIRECTIVES,
    shared_utility_qualified_name=SHARED,
)
setup(cmdclass={"build_ext": Build}, ext_modules=[preloaded, attached, *compiled])
