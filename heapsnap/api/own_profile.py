"""What a profile of the running interpreter says about that interpreter."""

from __future__ import annotations

import linecache
import os
import sys
from contextlib import suppress
from dataclasses import replace

from heapsnap.collect.sources import with_sources
from heapsnap.model import Process, Profile, StackTable


def own_profile(stacks: StackTable, process: Process, started_unix_ns: int) -> Profile:
    directory = ""
    with suppress(FileNotFoundError):
        directory = os.getcwd()
    profile = Profile(
        stacks=stacks,
        processes=(replace(process, pid=os.getpid(), command=tuple(sys.orig_argv), host=os.uname().nodename),),
        directory=directory,
        started_unix_ns=started_unix_ns,
    )
    return with_sources(profile, line_without_file=_cached_line)


def _cached_line(file: str, line: int) -> str:
    """A notebook's cells have no files."""
    return linecache.getline(file, line) if file in linecache.cache else ""
