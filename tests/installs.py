"""Installs heapsnap as users do, and runs it outside the checkout.

Each test compiles everything and needs the package index, so they run with `make test-install`, not `make test`.
"""

import shutil
import sys
import tomllib

import pytest
from support import PYTHON_VERSIONS, ROOT, compile_text, require, require_python, run

PROGRAM = "#include <stdlib.h>\nvoid *volatile kept;\nint main(void) { kept = malloc(123456); return 0; }\n"
CXX_PROGRAM = (
    "namespace shop { char *volatile kept; void keep(int n) { kept = new char[n]; } }\nint main() { shop::keep(99); }\n"
)
SLOW_S = 900
pytestmark = pytest.mark.timeout(SLOW_S)


@pytest.fixture
def checkout(tmp_path):
    """A repository of the files that git tracks, as they are now, and so with nothing built."""
    folder = tmp_path / "checkout"
    for name in run(require("git"), "ls-files", "-z", cwd=ROOT).stdout.split("\0")[:-1]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in ["init"], ["add", "."], [*identity, "commit", "--message=test"]:
        run("git", *arguments, cwd=folder)
    return folder


def source_distribution(checkout):
    """pip builds the wheel from it, so a file that it lacks is missed."""
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", checkout, timeout=SLOW_S)
    (archive,) = checkout.glob("dist/*.tar.gz")
    return archive


def git_url(checkout):
    return f"git+{checkout.as_uri()}"


def oldest_dependencies():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return [requirement.replace(">=", "==") for requirement in declared]


def install(python, checkout, source, *others):
    """The folder of a new environment's scripts."""
    scripts = checkout.parent / "venv/bin"
    run(python, "-m", "venv", scripts.parent)
    run(scripts / "pip", "install", source, *others, env={"CFLAGS": "-O0"}, timeout=SLOW_S)  # to build sooner
    return scripts


@pytest.mark.parametrize("version", [PYTHON_VERSIONS[-1], "3.14t"])
def test_the_api_passes_its_tests_on_the_newest_pythons(version, checkout):
    scripts = install(require_python(version), checkout, git_url(checkout), "pytest", "pytest-timeout", "pytest-xdist")
    (checkout / "heapsnap/__init__.py").unlink()  # so that the installed packages are imported instead
    (checkout / "heapsnap_ext/__init__.py").unlink()
    tests = "tests/api", "tests/integrations/test_pytest_plugin.py"
    result = run(scripts / "pytest", "-q", *tests, cwd=checkout, env={"CI": ""}, status=None, timeout=SLOW_S)
    assert result.returncode == 0, result.stdout


def test_heapsnap_records_and_reports_with_its_oldest_dependencies(checkout, tmp_path):
    scripts = install(sys.executable, checkout, source_distribution(checkout), *oldest_dependencies())
    shutil.rmtree(checkout)

    def installed(*arguments):
        return run(scripts / "heapsnap", *arguments, cwd=tmp_path).stdout

    installed("run", compile_text(PROGRAM, tmp_path / "keep.c"))
    assert installed("export").endswith("keep.c:3) 123456\n")
    assert "keep.c:3" in installed("print")
    assert installed("check", "--max-peak=1M") and installed("diff", "out.hs", "out.hs") and installed("top", "--help")
    assert "<script" in installed("html", "-o", "-")
    installed("plot", "-o", "heap.svg")
    assert "<svg" in (tmp_path / "heap.svg").read_text()
    assert (tmp_path / installed("--include-dir").strip() / "heapsnap.h").is_file()

    installed("run", compile_text(CXX_PROGRAM, tmp_path / "keep.cpp", "-O0"))
    assert "shop::keep(int)" in installed("export")

    (tmp_path / "keep.py").write_text("kept = bytearray(50 << 20)\n")
    for tracer in [], ["--tracer=tracemalloc"]:
        installed("run", *tracer, scripts / "python", "keep.py")
        assert "keep.py:1" in installed("top", "--limit=1")
