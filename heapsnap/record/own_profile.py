"""What a profile of the running interpreter says about that interpreter."""

from __future__ import annotations

import linecache
import os
import sys
from contextlib import suppress
from dataclasses import replace

from heapsnap.model import FrameKind, Process, Profile, StackTable
from heapsnap.model.origin import is_user_code


def own_profile(stacks: StackTable, process: Process, started_unix_ns: int) -> Profile:
    directory = ""
    with suppress(FileNotFoundError):
        directory = os.getcwd()
    # linecache also has the source of a notebook's cells.
    lines = {frame[1:3] for frame in stacks.frames if frame.kind == FrameKind.PYTHON and is_user_code(frame)}
    return Profile(
        stacks=stacks,
        processes=(replace(process, pid=os.getpid(), command=tuple(sys.orig_argv), host=os.uname().nodename),),
        directory=directory,
        started_unix_ns=started_unix_ns,
        sources={place: text for place in lines if (text := linecache.getline(*place).strip())},
    )
