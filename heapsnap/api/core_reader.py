"""Turns what the embedded core recorded into snapshots and profiles. It is imported when one is first wanted."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from heapsnap.api.cells import CellNames
from heapsnap.api.deferred import DeferredSnapshot, Namer, TableCopier
from heapsnap.api.own_profile import own_profile
from heapsnap.api.own_session import IncompleteError
from heapsnap.api.results import Profile, Snapshot
from heapsnap.collect.frames import FrameReader
from heapsnap.collect.process_state import read_process
from heapsnap.collect.settings import Settings
from heapsnap.errors import HeapsnapError
from heapsnap.model import Hides, Process, StackTable, Usage
from heapsnap.model.caveats import note
from heapsnap_ext.api.embedded_core import Tally
from heapsnap_ext.collect import state_file
from heapsnap_ext.collect.state_file import StateCopy


class NamedStacks:
    """The stacks of a session's log of definitions, as far as it has been read."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._reader = FrameReader(settings)
        self._known = self._reader.new_definitions()
        self._cells = CellNames()
        self._copier = TableCopier(self._reader.builder.table, self._cells)
        self._read_bytes = 0

    def catch_up(self, log: bytearray) -> None:
        unread, self._read_bytes = log[self._read_bytes :], len(log)
        self._known.feed(unread)

    def name(self, usage: Usage) -> tuple[StackTable, Usage]:
        if usage.stack_limit > len(self._known.nodes):
            raise HeapsnapError("This snapshot belongs to the parent process; use it there, or before the fork.")
        self._known.restore(usage.stacks)
        return self._copier.copy(), usage.regroup(self._known.nodes)

    def latest_holdings(self) -> tuple[StackTable, Usage]:
        """The live blocks of the latest scan, on stacks that are labelled with their holders and types."""
        from heapsnap.collect.holders import read_scan

        scans = self._known.scans
        holdings = read_scan(scans[-1], self._known, self._reader) if scans else None
        if holdings is None:
            raise HeapsnapError("The scan for holders failed; it needs /proc, a child process and some free memory.")
        return self._copier.copy(), holdings.held

    def profile(self, state: StateCopy, started_unix_ns: int) -> Profile:
        process = self._read(state)
        if len(process.end.stacks) != len(self._reader.builder.table):  # reading has restored shortened stacks
            process = self._read(state)
        symbolizer = self._reader.symbolizer
        process = replace(process, caveats=(*process.caveats, *map(note, symbolizer.notes)))
        return own_profile(process.end.stacks, process, started_unix_ns, self._cells, symbolizer.build_ids)

    def _read(self, state: StateCopy) -> Process:
        stacks, header = self._copier.copy(), state_file.header_of(state)
        # Reading changes the arrays, and may have to be done again.
        arrays: dict[str, Any] = {name: part[:] for name, part in state._asdict().items() if type(part) is bytearray}
        state = state._replace(**arrays)
        return read_process(
            state, self._known, stacks, self._settings, origin_ns=header["start_ns"], last_seen_ns=header["stop_ns"]
        )


def snapshot_of(tally: Tally, namer: Namer, label: str) -> Snapshot:
    amounts = ("time", "elapsed_ns", "heap_bytes", "extra_bytes", "mapped_bytes", "unseen_bytes", "rss_bytes")
    return DeferredSnapshot.of(tally.usage, namer, label=label, **{name: getattr(tally, name) for name in amounts})


def check_complete(profile: Profile) -> None:
    """A bare number cannot carry a caveat, so none is given that may be too low."""
    if caveats := profile.combined.caveats_hiding(Hides.HEAP):
        raise IncompleteError(f"{str(caveats[0]).rstrip('.')}; `tracer.profile` has what was recorded.")
