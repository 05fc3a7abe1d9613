"""Records Python programs, and finds their bytes by function and by line."""

import sys
import textwrap
from collections import Counter
from pathlib import Path

from recording import functions, record
from support import ROOT, missing, require_python, run

PROGRAMS = ROOT / "tests/programs/python"
SCENES = PROGRAMS / "scenes.py"
BYTES_HEADER = 33  # what a bytes object takes besides its contents


def record_source(folder, python, source, *options, **keywords):
    (folder / "app.py").write_text(source)
    return record(folder, *options, python, folder / "app.py", **keywords)


def run_script(script, *arguments, **options):
    """In a fresh interpreter that has imported heapsnap and a few usual modules."""
    preamble = "import ctypes, gc, os, sys, threading, heapsnap\n"
    return run(sys.executable, "-c", preamble + textwrap.dedent(script), *arguments, **options)


def line_of(tag, path=SCENES):
    (number,) = (n for n, line in enumerate(path.read_text().splitlines(), 1) if line.endswith(f"# {tag}"))
    return number


def by_line(profile, usage, path=SCENES):
    """Bytes by the innermost frame's line, for frames in one file."""
    sizes = Counter()
    for stack, size_bytes, _ in usage:
        frame = profile.stacks.traceback(stack)[-1]
        if frame.file == str(path):
            sizes[frame.line] += size_bytes
    return sizes


def under(profile, usage, *names):
    """Bytes of the stacks that end with exactly these functions."""
    return sum(size for stack, size, _ in usage if functions(profile, stack)[-len(names) :] == names)


def stack_with(profile, usage, size_bytes, slack_bytes=900):
    """The frames of the one stack that holds about so many bytes, leaving out the imports'."""
    stacks = [stack for stack, size, _ in usage if size_bytes <= size <= size_bytes + slack_bytes]
    (stack,) = [stack for stack in stacks if "<import>" not in functions(profile, stack)] or stacks
    return profile.stacks.traceback(stack)


def names(frames):
    return [frame.name for frame in frames]


def ask(python, expression):
    return run(python, "-c", f"import sys, sysconfig; print({expression})").stdout.strip()


def shared_python(version):
    """A CPython's home folder and its shared library."""
    home = Path(ask(require_python(version), "sys.base_prefix"))
    return home, next(home.glob(f"lib/libpython{version}.so.1.0"), None) or missing(f"libpython{version}")
