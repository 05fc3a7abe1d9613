"""Traces through the core that `heapsnap run` preloads, here linked into the interpreter.

It reads the core in two ways. A profile comes from a copy of the whole state, by the code that `heapsnap run` uses.
That rebuilds every snapshot of the timeline, so a single snapshot or figure is tallied from the live counters instead.
"""

from __future__ import annotations

import atexit
import time
from collections.abc import Callable
from functools import cache
from io import FileIO
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from heapsnap.api.calls import LateModule
from heapsnap.api.named_snapshots import encode_label
from heapsnap.api.own_session import new_file, shared
from heapsnap.collect.footprint import own_process
from heapsnap.collect.settings import Settings
from heapsnap.errors import HeapsnapError
from heapsnap_ext.api import embedded_core
from heapsnap_ext.collect import state_file

if TYPE_CHECKING:
    from heapsnap.api import core_reader
    from heapsnap.api.results import Profile, Snapshot
    from heapsnap.model import StackTable, Usage
    from heapsnap_ext.collect.state_file import StateCopy
else:
    core_reader = LateModule("heapsnap.api.core_reader")  # it takes longer to import than a start and a stop do

PARENTS_TRACER = "This tracer belongs to the parent process; start a new one after a fork."
_Result = TypeVar("_Result")


class _Log:
    """The session's definitions, whose stacks get their names as late as possible. Snapshots keep it alive."""

    def __init__(self, settings: Settings, file: FileIO) -> None:
        self._settings, self._file = settings, file
        self._data = bytearray()
        self._named: core_reader.NamedStacks | None = None
        _import_before_shutdown()

    def fetch(self) -> None:
        """It must come once more before the file is closed."""
        if not self._file.closed:
            self._data += state_file.read_definitions(self._file.fileno(), len(self._data))

    def use(self, action: Callable[[core_reader.NamedStacks], _Result]) -> _Result:
        """The names are put back only when whole. After an interrupt, or from a finaliser, reading starts afresh."""
        self.fetch()
        named, self._named = self._named, None
        named = named or core_reader.NamedStacks(self._settings)
        named.catch_up(self._data)
        result = action(named)
        self._named = named
        return result

    def name(self, usage: Usage) -> tuple[StackTable, Usage]:
        return self.use(lambda named: named.name(usage))


@cache
def _import_before_shutdown() -> None:
    """A finaliser may still read a tracer when Python has stopped importing."""
    atexit.register(lambda: core_reader.NamedStacks)


class _Capture(NamedTuple):
    state: StateCopy
    tally: embedded_core.Tally | None  # None if the session had stopped by itself


class HooksEngine:
    """Its callers hold the API's lock."""

    def __init__(self, settings: Settings, *, current_thread_only: bool) -> None:
        self._settings, self._current_thread_only = settings, current_thread_only
        self._started_unix_ns = time.time_ns()
        self._file = new_file()
        self._log = _Log(settings, self._file)
        self._final: _Capture | None = None
        self._final_profile: Profile | None = None

    @property
    def is_tracing(self) -> bool:
        return shared.file is self._file and shared.has_tracer

    def start(self) -> None:
        shared.start_tracer(self._settings, self._file, current_thread_only=self._current_thread_only)

    def stop(self) -> None:
        if self.is_tracing:
            try:
                self._final = self._capture()
            except Exception:  # after an interrupt, the next call tries again
                shared.stop_tracer()
                raise
            shared.stop_tracer()
        shared.settle()

    def snapshot(self, label: str, holders: bool) -> Snapshot:
        if holders:
            embedded_core.scan()
        tally = self._complete(embedded_core.tally(encode_label(label), wants_usage=True))
        if not tally:
            raise HeapsnapError("The profile has no room for more named snapshots; take them without a label.")
        if not holders:
            return core_reader.snapshot_of(tally, self._log.name, label)
        held = self._log.use(core_reader.NamedStacks.latest_holdings)
        return core_reader.snapshot_of(tally, lambda usage: held, label)

    def sizes(self) -> tuple[int, int]:
        tally = self._complete(embedded_core.tally() if self.is_tracing else self._stopped().tally)
        if tally:
            return tally.heap_bytes, tally.peak_bytes
        profile = self.profile()  # the session ended with the interpreter
        return profile.end.heap_bytes, profile.peak.heap_bytes

    def reset_peak(self) -> None:
        self._complete(embedded_core.tally())
        embedded_core.reset_peak()

    def profile(self) -> Profile:
        if self.is_tracing:
            return self._read(self._capture().state)
        self._final_profile = self._final_profile or self._read(self._stopped().state)
        return self._final_profile

    def _stopped(self) -> _Capture:
        if self._final is None:
            raise HeapsnapError(PARENTS_TRACER)
        return self._final

    def _complete(self, tally: embedded_core.Tally | None) -> embedded_core.Tally | None:
        if not tally or tally.has_caveats:
            core_reader.check_complete(self.profile())
        return tally

    def _capture(self) -> _Capture:
        own_process.note_unnamed_memory(self._file.fileno())
        with new_file() as copy:
            tally = embedded_core.tally(copy_file=copy.fileno())
            state = state_file.copy_state((copy if tally else self._file).fileno())
        self._log.fetch()
        return _Capture(state, tally)

    def _read(self, state: StateCopy) -> Profile:
        return self._log.use(lambda named: named.profile(state, self._started_unix_ns))
