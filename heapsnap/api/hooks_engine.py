"""Traces through the core that `heapsnap run` preloads, here linked into the interpreter."""

from __future__ import annotations

import time
from io import FileIO
from typing import TYPE_CHECKING, NamedTuple

from heapsnap.api.named_snapshots import encode_label
from heapsnap.api.own_session import LOST, new_file, shared
from heapsnap.collect.settings import Settings
from heapsnap.errors import HeapsnapError
from heapsnap_ext.api import embedded_core
from heapsnap_ext.collect import state_file

if TYPE_CHECKING:  # the model takes longer to import than a start and a stop do
    from heapsnap.api.deferred import TableCopier
    from heapsnap.collect.frames import FrameReader
    from heapsnap.model import Profile, Snapshot, StackTable, Usage
    from heapsnap_ext.collect.definitions import Definitions
    from heapsnap_ext.collect.state_file import StateCopy


class _Names:
    """The session's definitions, which get their frames as late as possible. Snapshots keep it alive."""

    def __init__(self, settings: Settings, file: FileIO) -> None:
        self._settings, self._file = settings, file
        self._waiting: list[bytearray] = []
        self._fetched_bytes = 0
        self._reading: tuple[FrameReader, Definitions, TableCopier] | None = None

    def fetch(self) -> None:
        """Under the session's lock. It must come once more before the file is closed."""
        if not self._file.closed and (data := state_file.read_definitions(self._file.fileno(), self._fetched_bytes)):
            self._waiting.append(data)
            self._fetched_bytes += len(data)

    def read(self) -> tuple[FrameReader, Definitions, StackTable]:
        with shared.lock:
            if self._reading is None:
                from heapsnap.api.deferred import TableCopier
                from heapsnap.collect.frames import FrameReader

                reader = FrameReader(self._settings)
                self._reading = reader, reader.new_definitions(), TableCopier(reader.builder.table)
            reader, known, copier = self._reading
            self.fetch()
            while self._waiting:
                known.feed(self._waiting.pop(0))
            return reader, known, copier.copy()

    def name(self, usage: Usage) -> tuple[StackTable, Usage]:
        with shared.lock:
            _, known, stacks = self.read()
            if usage.stack_limit > len(known.nodes):
                raise HeapsnapError("This snapshot belongs to the parent process; use it there, or before the fork.")
            return stacks, usage.regroup(known.nodes)


class _Capture(NamedTuple):
    state: StateCopy
    look: embedded_core.Look | None  # None if the session had stopped by itself


class HooksEngine:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._started_unix_ns = time.time_ns()
        self._final: _Capture | None = None
        self._final_profile: Profile | None = None
        with shared.changing():
            if shared.tracer:
                raise HeapsnapError("Another tracer is already running in this process; stop it, or share it.")
            self._file = shared.begin(settings, counts_only=False)
            self._names = _Names(settings, self._file)
            shared.tracer = self

    @property
    def is_tracing(self) -> bool:
        return shared.tracer is self

    def snapshot(self, label: str) -> Snapshot:
        from heapsnap.api.deferred import DeferredSnapshot

        with shared.lock:
            look = self._look(encode_label(label), wants_usage=True)
        amounts = ("time", "elapsed_ns", "heap_bytes", "extra_bytes", "mapped_bytes", "rss_bytes")
        totals = {name: getattr(look, name) for name in amounts}
        return DeferredSnapshot.of(look.usage, self._names.name, label=label, **totals)

    def sizes(self) -> tuple[int, int]:
        with shared.lock:
            look = embedded_core.look() if self.is_tracing else self._final and self._final.look
        if look:
            return look.heap_bytes, look.peak_bytes
        profile = self.profile()
        return profile.end.heap_bytes, profile.peak.heap_bytes

    def reset_peak(self) -> None:
        with shared.lock:
            self._look()
            embedded_core.reset_peak()

    def stop(self) -> None:
        with shared.changing():
            if self.is_tracing:
                try:
                    self._final = self._capture()
                finally:
                    shared.tracer = None
                    embedded_core.stop_walking_stacks()

    def profile(self) -> Profile:
        with shared.lock:
            if self.is_tracing:
                return self._read(self._capture().state)
            if self._final is None:
                raise HeapsnapError("This tracer belongs to the parent process; start a new one after a fork.")
            if self._final_profile is None:
                self._final_profile = self._read(self._final.state)
            return self._final_profile

    def _look(self, label: bytes = b"", *, wants_usage: bool = False) -> embedded_core.Look:
        if not self.is_tracing:
            raise HeapsnapError("Another thread has just stopped this tracer.")
        if look := embedded_core.look(label, wants_usage):
            return look
        if embedded_core.look():
            raise HeapsnapError("The profile has no room for more named snapshots; take them without a label.")
        raise HeapsnapError(LOST)

    def _capture(self) -> _Capture:
        with new_file() as copy:
            look = embedded_core.look(copy_file=copy.fileno())
            state = state_file.copy_state((copy if look else self._file).fileno(), False)
        self._names.fetch()
        return _Capture(state, look)

    def _read(self, state: StateCopy) -> Profile:
        from dataclasses import replace

        from heapsnap.api.own_profile import own_profile
        from heapsnap.collect.process_state import read_process
        from heapsnap.model.caveats import note

        reader, known, stacks = self._names.read()
        header = state_file.header_of(state)
        process = read_process(
            state, known, stacks, self._settings, origin_ns=header["start_ns"], last_seen_ns=header["stop_ns"]
        )
        process = replace(process, caveats=(*process.caveats, *map(note, reader.symbolizer.notes)))
        return own_profile(stacks, process, self._started_unix_ns)
