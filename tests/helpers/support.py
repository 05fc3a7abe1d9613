"""What many tests share: outside tools, the installed command, compilers and interpreters."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
HEAPSNAP = str(Path(sys.executable).with_name("heapsnap"))
PYTHON_VERSIONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
COMPILERS = {".c": "cc", ".cpp": "c++"}


def missing(what):
    """Skips the test, except in CI, which must have everything."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what} is missing, and .ci/run should have installed it", pytrace=False)
    pytest.skip(f"{what} is not installed")


def require(tool):
    """The path of a program on PATH."""
    return shutil.which(tool) or missing(tool)


def require_module(name):
    """Imports a Python package that only tests need."""
    return importlib.import_module(name) if importlib.util.find_spec(name) else missing(f"the {name} package")


def require_python(version):
    """The path of a CPython, such as "3.13": from the folders in HEAPSNAP_TEST_PYTHONS, else from PATH."""
    if version == "{}.{}".format(*sys.version_info) and "HEAPSNAP_TEST_PYTHONS" not in os.environ:
        return sys.executable
    found = shutil.which(f"python{version}", path=os.environ.get("HEAPSNAP_TEST_PYTHONS"))
    # Version managers put shims on PATH that fail for versions which are not selected.
    if found and run(found, "-S", "-c", "", status=None).returncode == 0:
        return found
    return missing(f"Python {version}")


def run(*command, status=0, env=None, timeout=120, **options):
    """Runs a command, with `env` added to the environment, and checks its exit status unless `status` is None."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    if options.setdefault("text", True):
        options.setdefault("errors", "surrogateescape")
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    environment = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    result = subprocess.run([str(word) for word in command], env=environment, timeout=timeout, **options)
    assert status in (None, result.returncode), f"{command} ended with {result.returncode}:\n{result.stderr}"
    return result


def heapsnap(*arguments, **options):
    """Runs the installed command, with the options of `run`. It must never show a traceback of its own."""
    result = run(HEAPSNAP, *arguments, **options)
    assert "heapsnap/cli/__init__.py" not in str(result.stderr), result.stderr
    return result


def pprof(*arguments):
    """Go builds the tool on first use. Its own cache keeps that to once for each machine."""
    home = {"XDG_CACHE_HOME": "", "GOTOOLCHAIN": "local"}
    return run(require("go"), "tool", "pprof", *arguments, env=home, timeout=400).stdout


def compile_program(source, output, *flags):
    """Builds a .c or .cpp file as users do, optimised and with debug information. Later flags override those."""
    run(require(COMPILERS[Path(source).suffix]), "-O2", "-g", "-pthread", source, "-o", output, *flags)
    return Path(output)


def compile_text(text, source, *flags):
    """Writes `text` to the file `source`, and builds it under that name without the suffix."""
    source.write_text(text)
    return compile_program(source, source.with_suffix(""), *flags)
