"""What a profile of the running interpreter says about that interpreter."""

from __future__ import annotations

import linecache
import os
import sys
from contextlib import suppress
from dataclasses import replace

from heapsnap.analysis.code_kinds import is_user_code
from heapsnap.collect.sources import source_lines
from heapsnap.model import Process, Profile, StackTable


def own_profile(stacks: StackTable, process: Process, started_unix_ns: int) -> Profile:
    directory = ""
    with suppress(FileNotFoundError):
        directory = os.getcwd()
    sources = source_lines(stacks.frames, directory)
    for frame in stacks.frames:
        # A notebook's cells have no files.
        if frame.file in linecache.cache and frame[1:3] not in sources and is_user_code(frame):
            sources[frame.file, frame.line] = linecache.getline(frame.file, frame.line).strip()
    return Profile(
        stacks=stacks,
        processes=(replace(process, pid=os.getpid(), command=tuple(sys.orig_argv), host=os.uname().nodename),),
        directory=directory,
        started_unix_ns=started_unix_ns,
        sources=sources,
    )
