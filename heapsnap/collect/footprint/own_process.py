"""For the API, which has no supervisor: finds the memory that this process has mapped by raw system calls."""

from __future__ import annotations

import os
from contextlib import suppress

from heapsnap.collect import proc
from heapsnap_ext.collect import mapped_state

_LEAST_UNEXPLAINED_BYTES = 8 << 20
_TABLES_PER_BYTE = 0.25


def note_unnamed_memory(file: int) -> None:
    """Writes it to the session's state file. It surveys only if the process has grown by more than is known."""
    memory = mapped_state.read_memory(file)
    known_bytes = memory.start_anonymous_bytes + memory.unseen_bytes + memory.peak_live_bytes * (1 + _TABLES_PER_BYTE)
    (anonymous_kib,) = proc.status_fields(os.getpid(), b"RssAnon")
    if memory.unnamed_bytes or (int(anonymous_kib or 0) << 10) - known_bytes >= _LEAST_UNEXPLAINED_BYTES:
        from heapsnap.collect.footprint.survey import Survey

        with suppress(OSError):
            unnamed_bytes = Survey(os.getpid(), file).unnamed_unseen_bytes(starts_late=True)
            mapped_state.write_unseen(file, memory.unseen_bytes, unnamed_bytes)
