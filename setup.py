"""Builds the Cython modules."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

DIRECTIVES = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True}

modules = [
    Extension(f"heapsnap_ext.{path.stem}", [str(path)], extra_compile_args=["-O2", "-g0"])
    for path in sorted(Path("heapsnap_ext").glob("*.pyx"))
]
setup(ext_modules=cythonize(modules, build_dir="build/cython", compiler_directives=DIRECTIVES))
