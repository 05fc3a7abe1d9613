"""Says why a program cannot load the core."""

from __future__ import annotations

import os
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress

from heapsnap.record import proc
from heapsnap.record.state_folder import Run, StateFolder
from heapsnap_ext import state_file

_HEAD_BYTES = 4096
_PT_INTERP = 3
_MOST_NOTES = 3


def find_program(name: str) -> str | None:
    """As execvp would."""
    paths = [name] if "/" in name else [os.path.join(folder, name) for folder in os.get_exec_path()]
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)


def obstacle(path: str) -> str:
    """Words that follow the program's name, or nothing if none is known."""
    with suppress(OSError, struct.error):
        status = os.stat(path)
        if status.st_mode & stat.S_ISUID and status.st_uid != os.getuid():
            return "is setuid"
        if status.st_mode & stat.S_ISGID and status.st_gid != os.getgid():
            return "is setgid"
        if os.getuid() and "security.capability" in os.listxattr(path):
            return "has file capabilities"
        head, own = _head(path), _head(sys.executable)
        if not head.startswith(b"\x7fELF"):
            return ""
        if (head[4:6], head[18:20]) != (own[4:6], own[18:20]):
            return "is built for another kind of processor"
        (offset,), (entry_bytes, count) = struct.unpack_from("Q", head, 32), struct.unpack_from("HH", head, 54)
        kinds = [struct.unpack_from("I", head, offset + index * entry_bytes)[0] for index in range(count)]
        if _PT_INTERP not in kinds and not os.path.basename(path).startswith("ld-"):
            return "is statically linked"
    return ""


def untraced_programs(folder: StateFolder, run: Run) -> Iterator[str]:
    """A sentence for each of the first few programs that were started and cannot be traced."""
    started = os.fsdecode(proc.read(folder.file(state_file.EXECS_FILE))).split("\0")
    names = dict.fromkeys([run.command[0], *filter(None, started)])
    found = ((name, obstacle(path)) for name in names if (path := find_program(name)))
    for name, reason in [pair for pair in found if pair[1]][:_MOST_NOTES]:
        yield f"{name} {reason}, so its own memory is not in this profile."


def _head(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(_HEAD_BYTES)
