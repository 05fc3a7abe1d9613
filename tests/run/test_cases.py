"""Runs the programs of programs/cases, which state their own truth in comment lines.

build: COMMAND      {src} is the case, {out} the program, {dir} the folder that it runs in
options: FLAGS      for `heapsnap run`
needs: PACKAGE      a Python package that it imports
status: N           its exit status; negative for a signal
end: BYTES f < g    bytes live at the end, in all processes, under stacks where g calls f, directly or not
peak: BYTES f < g   the same at the peak; BYTES may be LOW..HIGH
"""

import re
import shlex
import sys
from collections import defaultdict

import pytest
from recording import functions, record
from support import ROOT, missing, require, run

CASES = sorted(path for path in (ROOT / "tests/programs/cases").iterdir() if path.is_file())
PYTHON_CASES = [case for case in CASES if case.suffix == ".py"]
SINGLE_PROCESS = [case for case in PYTHON_CASES if "multiprocessing" not in case.read_text()]


def header_of(case):
    header = defaultdict(list)
    for key, value in re.findall(r"(?m)^(?://|#) (build|options|needs|status|end|peak): (.+)$", case.read_text()):
        header[key].append(value)
    return header


def bytes_under(profile, snapshot, names):
    def is_under(stack):
        callers = reversed(functions(profile, stack))
        return all(any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", caller) for caller in callers) for name in names)

    return sum(size_bytes for stack, size_bytes, _ in snapshot.usage if is_under(stack))


def check(case, folder, python):
    header = header_of(case)
    for package in header["needs"]:
        if run(python, "-c", f"import {package}", status=None).returncode:
            # The newest Python may have no wheels yet.
            (pytest.skip if python.endswith("3.15") else missing)(f"{package} for {python}")
    for line in header["build"]:
        compiler, *words = (word.format(src=case, out=folder / case.stem, dir=folder) for word in shlex.split(line))
        built = run(require(compiler), *words, status=None)
        if absent := re.search(r"cannot find -l(\S+?):? ", built.stderr):
            missing(absent[1])
        assert not built.returncode, built.stderr
    program = [python, case] if case.suffix == ".py" else [folder / case.stem]
    options = shlex.split(" ".join(header["options"]))
    profile = record(folder, "--depth=100", *options, *program, cwd=folder, status=int(header["status"][0]))
    assert header["peak"] or header["end"]
    for when in ("peak", "end"):
        for size, path in (line.split(" ", 1) for line in header[when]):
            low, _, high = size.partition("..")
            found = bytes_under(profile, profile.snapshot(when), path.split(" < "))
            assert int(low) <= found <= int(high or low), f"{when}: {found} bytes under {path}, not {size}"


@pytest.mark.parametrize("case", [case for case in CASES if case not in SINGLE_PROCESS], ids=lambda case: case.name)
def test_case(case, tmp_path):
    check(case, tmp_path, sys.executable)


@pytest.mark.parametrize("case", SINGLE_PROCESS, ids=lambda case: case.name)
def test_python_case_on_each_version(case, python, tmp_path):
    check(case, tmp_path, python)
