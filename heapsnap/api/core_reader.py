"""Turns what the embedded core recorded into snapshots and profiles. It is imported when one is first wanted."""

from __future__ import annotations

from dataclasses import replace

from heapsnap.api.cells import CellNames
from heapsnap.api.deferred import DeferredSnapshot, Namer, TableCopier
from heapsnap.api.own_profile import own_profile
from heapsnap.api.own_session import IncompleteError
from heapsnap.api.results import Profile, Snapshot
from heapsnap.collect.frames import FrameReader
from heapsnap.collect.process_state import read_process
from heapsnap.collect.settings import Settings
from heapsnap.errors import HeapsnapError
from heapsnap.model import Hides, StackTable, Usage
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
        return self._copier.copy(), usage.regroup(self._known.nodes)

    def profile(self, state: StateCopy, started_unix_ns: int) -> Profile:
        stacks, header = self._copier.copy(), state_file.header_of(state)
        # Reading changes the arrays, and may have to be done again.
        state = state._replace(**{name: part[:] for name, part in state._asdict().items() if type(part) is bytearray})
        process = read_process(
            state, self._known, stacks, self._settings, origin_ns=header["start_ns"], last_seen_ns=header["stop_ns"]
        )
        process = replace(process, caveats=(*process.caveats, *map(note, self._reader.symbolizer.notes)))
        return own_profile(stacks, process, started_unix_ns, self._cells, self._reader.symbolizer.build_ids)


def snapshot_of(tally: Tally, namer: Namer, label: str) -> Snapshot:
    amounts = ("time", "elapsed_ns", "heap_bytes", "extra_bytes", "mapped_bytes", "rss_bytes")
    return DeferredSnapshot.of(tally.usage, namer, label=label, **{name: getattr(tally, name) for name in amounts})


def check_complete(profile: Profile) -> None:
    """A bare number cannot carry a caveat, so none is given that may be too low."""
    if caveats := profile.combined.caveats_hiding(Hides.HEAP):
        raise IncompleteError(f"{str(caveats[0]).rstrip('.')}; `tracer.profile` has what was recorded.")
