"""Turns the state of a run's processes into images, and those into a profile. All share one table of stacks."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from heapsnap.collect.footprint.watcher import Watcher
from heapsnap.collect.frames import FrameReader
from heapsnap.collect.process_state import read_process
from heapsnap.collect.process_tree import Image, Reaped
from heapsnap.collect.sources import with_sources
from heapsnap.collect.state_folder import Run
from heapsnap.model import Caveat, CaveatKind, Process, Profile
from heapsnap.model.caveats import note
from heapsnap_ext.collect import state_file

if TYPE_CHECKING:
    from heapsnap_ext.collect.definitions import Definitions
    from heapsnap_ext.collect.state_file import Header, StateCopy

# Children keep fewer periodic snapshots when they are tiny, and when there are many.
_TINY_BYTES, _MANY_PROCESSES, _STRIDE_AMONG_MANY = 1 << 20, 100, 10
_NO_PERIODIC_SNAPSHOTS = 1 << 20
_MOST_THREADS = 8
_LOG_PIECE_BYTES = 2 << 20
_LOADING_INTERVAL_NS = 3_000_000_000


@dataclass
class Followed:
    """A process whose state has been read in part."""

    name: str  # of its state file
    pid: int  # in this PID namespace; 0 if it was not found alive
    known: Definitions
    last_seen_ns: int = 0
    loaded_ns: int = 0  # when its modules' symbols were last loaded

    def read_definitions(self, file: int) -> None:
        """The new ones. In pieces, as the log can be far larger than what is kept of it."""
        piece_bytes = _LOG_PIECE_BYTES
        while piece_bytes == _LOG_PIECE_BYTES:
            self.known.feed(piece := state_file.read_definitions(file, self.known.size_bytes, _LOG_PIECE_BYTES))
            piece_bytes = len(piece)


class StateReader:
    def __init__(self, run: Run, watcher: Watcher) -> None:
        self._run, self._watcher = run, watcher
        self._frames = FrameReader(run.settings, min(len(os.sched_getaffinity(0)), _MOST_THREADS))
        self._named_allocators = 0  # a bit for each --allocator that some process found
        self._highest_peak_bytes = 0

    def follow(self, name: str, pid: int = 0) -> Followed:
        return Followed(name, pid, self._frames.new_definitions(pid))

    def keep_up(self, followed: Followed, file: int, header: Header) -> None:
        """With a process that runs, so that little is left for its end."""
        followed.last_seen_ns = time.monotonic_ns()
        followed.read_definitions(file)
        if followed.last_seen_ns > max(followed.loaded_ns, header["start_ns"]) + _LOADING_INTERVAL_NS:
            followed.loaded_ns = followed.last_seen_ns
            self._frames.load_symbols(followed.known)

    def ignore_fn_answer(self, followed: Followed, frame: int) -> bytes | None:
        is_known = frame < len(followed.known.frames)
        return bytes([self._frames.ignore_fn_answer(followed.known, frame)]) if is_known else None

    def image_of(self, followed: Followed, state: StateCopy, *, ended_count: int, is_running: bool) -> Image:
        """Its definitions have been read since the copy was made."""
        header = state_file.header_of(state)
        process = read_process(
            state,
            followed.known,
            self._frames.builder.table,
            self._run.settings,
            origin_ns=self._run.started_ns,
            last_seen_ns=followed.last_seen_ns,
            stride_for=partial(self._snapshot_stride, header["pid"], ended_count),
        )
        process = self._watcher.complete(followed.name, process, state, followed.known.nodes, self._frames.builder)
        self._named_allocators |= header["named_allocators"]
        if followed.known.scans:
            from heapsnap.collect.holders import with_holders

            process = with_holders(process, followed.known, self._frames, header["end_ns"] or followed.last_seen_ns)
        return Image(
            process=process,
            start_ns=header["start_ns"],
            last_seen_ns=self._run.started_ns + (process.end.elapsed_ns or 0),
            parent_pid=header["parent_pid"],
            is_forked=bool(header["flags"] & state_file.FORKED),
            is_running=is_running or header["ending"] == state_file.DETACHED,
            reaped=[Reaped(*child) for child in followed.known.children],
        )

    def _snapshot_stride(self, pid: int, ended_count: int, peak_bytes: int) -> int:
        if pid == self._run.root_pid:
            return 1
        if peak_bytes < _TINY_BYTES:
            return _NO_PERIODIC_SNAPSHOTS
        is_minor = ended_count > _MANY_PROCESSES and peak_bytes <= self._highest_peak_bytes
        self._highest_peak_bytes = max(self._highest_peak_bytes, peak_bytes)
        return _STRIDE_AMONG_MANY if is_minor else 1

    def profile_of(self, processes: list[Process], caveats: Iterable[Caveat]) -> Profile:
        """The first process gets the caveats about the whole run."""
        run, (first, *others) = self._run, processes
        first = replace(first, start_ns=0, caveats=(*first.caveats, *self._own_caveats(), *caveats))
        profile = Profile(
            stacks=self._frames.builder.table,
            processes=(first, *map(_without_own_attachment, others)),
            time_unit="B" if run.settings.time_unit == "B" else "ms",  # only the supervisor counts instructions
            options=run.options,
            directory=run.directory,
            started_unix_ns=run.started_unix_ns,
            pages_as_heap=run.settings.pages_as_heap,
            sample_bytes=run.settings.sample_bytes,
            footprint=self._watcher.footprint(),
            build_ids=self._frames.symbolizer.build_ids,
        )
        return with_sources(profile, keeps_source=not run.settings.no_source)

    def _own_caveats(self) -> Iterator[Caveat]:
        yield from map(note, self._frames.symbolizer.notes)
        for number, functions in enumerate(self._run.settings.allocators):
            if not self._named_allocators >> number & 1:
                yield Caveat(CaveatKind.ABSENT_ALLOCATOR, detail=" ".join(functions.split()))


def _without_own_attachment(process: Process) -> Process:
    """So that a sum of many workers has one sentence for all of them."""
    kept = tuple(caveat for caveat in process.caveats if caveat.kind != CaveatKind.ATTACHED)
    return process if kept == process.caveats else replace(process, caveats=(*kept, Caveat(CaveatKind.ATTACHED_CHILD)))
