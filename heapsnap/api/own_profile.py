"""What a profile of the running interpreter says about that interpreter."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from dataclasses import replace

from heapsnap.api.cells import CellNames
from heapsnap.api.results import Profile, public_profile
from heapsnap.collect.sources import with_sources
from heapsnap.model import Process, StackTable


def own_profile(
    stacks: StackTable,
    process: Process,
    started_unix_ns: int,
    cells: CellNames,
    build_ids: dict[str, str] | None = None,
) -> Profile:
    directory = ""
    with suppress(FileNotFoundError):
        directory = os.getcwd()
    profile = Profile(
        stacks=stacks,
        processes=(replace(process, pid=os.getpid(), command=tuple(sys.orig_argv), host=os.uname().nodename),),
        directory=directory,
        started_unix_ns=started_unix_ns,
        build_ids=build_ids or {},
    )
    return public_profile(with_sources(profile, line_without_file=cells.source_line))
