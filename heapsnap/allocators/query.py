"""Tells the core which names reveal an allocator, so that it asks only about modules that have one."""

import os
import sys

from heapsnap.allocators.table import ALLOCATORS


def core_query(named_allocators: tuple[str, ...]) -> bytes:
    """`allocator_query` of the core's configuration; allocators/search.c describes it."""
    terms = []
    for number, allocator in enumerate(ALLOCATORS):
        row = chr(ord("a") + number)
        terms += [row + (mark if mark.startswith("*") else "=" + mark) for mark in allocator.marks]
        terms += [f"{row}!{name}" for name in allocator.unless]
    if named_allocators:
        from heapsnap.allocators.signatures import parse

        names = [signature.name for text in named_allocators for signature in parse(text)]
        terms += ["z~" + name.rpartition("::")[2] for name in names]
    # Another release, or other signatures, would make other plans.
    with os.scandir(os.path.dirname(__file__)) as files:
        release = max(file.stat().st_mtime_ns for file in files if file.is_file())
    strings = [_cache_folder(), _python(), str(release), "\n".join(named_allocators), *terms]
    return b"".join(os.fsencode(string) + b"\0" for string in strings)


def _cache_folder() -> str:
    """That of symbols, which heapsnap.symbols.cache creates and trims. Importing it would delay every run."""
    home = os.environ.get("XDG_CACHE_HOME", "")
    return f"{home if os.path.isabs(home) else os.path.expanduser('~/.cache')}/heapsnap/symbols"


def _python() -> str:
    """The interpreter that can run the planner for the API's core. An application that embeds Python has none."""
    is_python = os.path.basename(sys.executable or "").startswith("python") and not hasattr(sys, "frozen")
    return sys.executable if is_python else ""
