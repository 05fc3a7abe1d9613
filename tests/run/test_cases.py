"""Runs the programs of programs/cases, which state their own truth in comment lines.

build: COMMAND      {src} is the case, {out} the program, {dir} the folder that it runs in
options: FLAGS      for `heapsnap run`
needs: PACKAGE      a Python package that it imports
status: N           its exit status; negative for a signal
end: BYTES f < g    bytes live at the end, in all processes, under stacks where g calls f, directly or not
peak: BYTES f < g   the same at the peak; BYTES may be LOW..HIGH
rows: FLAGS => FIELD N TEXT    FIELD sums to N over the rows of `top --json FLAGS` that have TEXT in them
first: FLAGS => FIELD N TEXT   the same for the first row alone
footprint: N PART   `footprint.PART` of `export --format=json`
check: STATUS FLAGS the exit status of `heapsnap check FLAGS`
says: TEXT          the summary that ends the run has it
omits: TEXT         it does not
"""

import json
import re
import shlex
import sys
from collections import defaultdict

import pytest
from recording import functions
from support import ROOT, heapsnap, missing, require, run

from heapsnap import load

CASES = sorted(path for path in (ROOT / "tests/programs/cases").iterdir() if path.is_file())
CLAIMS = "end|peak|rows|first|footprint|check|says|omits"
PYTHON_CASES = [case for case in CASES if case.suffix == ".py"]
SINGLE_PROCESS = [case for case in PYTHON_CASES if "multiprocessing" not in case.read_text()]


def header_of(case):
    header = defaultdict(list)
    for key, value in re.findall(rf"(?m)^(?://|#) (build|options|needs|status|{CLAIMS}): (.+)$", case.read_text()):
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
    file, status = folder / "out.hs", int(header["status"][0])
    arguments = ("run", "--depth=100", "-o", file, *options, *program)
    summary = heapsnap(*arguments, cwd=folder, status=status, env={"COLUMNS": 200}).stderr
    check_stacks(header, load(file))
    check_commands(header, file)
    for text in header["says"] + header["omits"]:
        assert (text in summary) == (text in header["says"]), summary


def expect(found, wanted, what):
    low, _, high = wanted.partition("..")
    assert found is not None and int(low) <= found <= int(high or low), f"{what} is {found}, not {wanted}"


def check_stacks(header, profile):
    for when in ("peak", "end"):
        for size, path in (line.split(" ", 1) for line in header[when]):
            expect(bytes_under(profile, profile.snapshot(when), path.split(" < ")), size, f"the {when} under {path}")


def check_commands(header, file):
    for key, count in ("rows", None), ("first", 1):
        for flags, claim in (line.split(" => ") for line in header[key]):
            field, size, text = claim.split(" ", 2)
            rows = json.loads(heapsnap("top", "--json", *shlex.split(flags), file).stdout)["rows"][:count]
            found = sum(row[field] for row in rows if text in " ".join(map(str, row.values())))
            expect(found, size, f"{field} of {key} {flags} with {text}")
    for size, part in map(str.split, header["footprint"]):
        expect(json.loads(heapsnap("export", "--format=json", file).stdout)["footprint"][part], size, part)
    for status, *flags in map(shlex.split, header["check"]):
        expect(heapsnap("check", *flags, file, status=None).returncode, status, f"the status of check {flags}")


@pytest.mark.parametrize("case", [case for case in CASES if case not in SINGLE_PROCESS], ids=lambda case: case.name)
def test_case(case, tmp_path):
    check(case, tmp_path, sys.executable)


@pytest.mark.parametrize("case", SINGLE_PROCESS, ids=lambda case: case.name)
def test_python_case_on_each_version(case, python, tmp_path):
    check(case, tmp_path, python)
