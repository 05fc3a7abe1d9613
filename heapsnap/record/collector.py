"""Follows a run's state folder and makes profiles of it: for the supervisor, a live reader and `recover` alike."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from heapsnap.model import Profile
from heapsnap.record import family, proc
from heapsnap.record.archive import Archive, Entry
from heapsnap.record.family import Image, Reaped
from heapsnap.record.frames import FrameReader
from heapsnap.record.image import read_process
from heapsnap.record.sources import source_lines
from heapsnap.record.state_folder import ARCHIVE_FILE, Run, StateFolder, is_locked
from heapsnap.record.untraceable import untraced_programs
from heapsnap.text import plural
from heapsnap_ext import state_file
from heapsnap_ext.state_file import DamagedStateError

if TYPE_CHECKING:
    from heapsnap_ext.definitions import Definitions
    from heapsnap_ext.state_file import Header, StateCopy

# Children keep fewer periodic snapshots when they are tiny, and when there are many.
_TINY_BYTES, _MANY_PROCESSES, _STRIDE_AMONG_MANY = 1 << 20, 100, 10
_NO_PERIODIC_SNAPSHOTS = 1 << 20


@dataclass
class _Followed:
    known: Definitions
    last_seen_ns: int = 0


class Collector:
    def __init__(self, folder: StateFolder, run: Run) -> None:
        self._folder = folder
        self._run = run
        self._frames = FrameReader(run.settings)
        self._archive = Archive(folder.file(ARCHIVE_FILE))
        self._followed: dict[str, _Followed] = {}
        self._ended: dict[str, Image] = {}
        self._damaged: set[str] = set()
        self._highest_peak_bytes = 0

    def keep_up(self, is_over: Callable[[], bool]) -> None:
        """The supervisor's chores, which spare the program's end the work: symbols, verdicts and ended processes."""
        for name in self._open_names():
            if is_over():
                return
            with self._opened(name) as file:
                if file is not None and (header := state_file.read_header(file)):
                    if is_locked(file):
                        self._attend(name, file, header)
                    else:
                        self._retire(name, file)

    def profile(self, reaped: Iterable[Reaped] = (), oom_kills: int = 0) -> Profile | None:
        """The run as of now, or None if no process has recorded anything."""
        reaped = list(reaped)
        reaped_ns = {child.pid: child.clock_ns for child in reaped}
        running, unborn = {}, 0
        for name in self._open_names():
            with self._opened(name) as file:
                if file is not None and (header := state_file.read_header(file)):
                    is_running = is_locked(file) and header["pid"] not in reaped_ns
                    followed = self._follow(name)
                    seen_ns = time.monotonic_ns() if is_running else reaped_ns.get(header["pid"], 0)
                    followed.last_seen_ns = max(followed.last_seen_ns, seen_ns)
                    state = state_file.copy_state(file, is_running)
                    followed.known.feed(state_file.read_definitions(file, followed.known.size_bytes))
                    if is_running:
                        running[name] = self._image(followed, state, is_running=True)
                    else:
                        self._finish(name, state)
                elif file is not None:
                    unborn += not is_locked(file)
        # After the files, as the supervisor may have moved one here meanwhile.
        for entry in self._archive.new_entries():
            if entry.name not in self._ended:
                self._followed[entry.name] = _Followed(self._frames.new_definitions(), entry.last_seen_ns)
                with self._minding_damage(entry.name):
                    self._followed[entry.name].known.feed(entry.definitions)
                    self._finish(entry.name, entry.state)
        images = [*(running | self._ended).values()]
        return self._assemble(images, reaped, oom_kills, unborn) if images else None

    def _assemble(self, images: list[Image], reaped: list[Reaped], oom_kills: int, unborn: int) -> Profile:
        run, stacks = self._run, self._frames.builder.table
        processes = family.link(images, reaped, oom_kills, run.host, run.rank)
        notes = [*processes[0].notes, *self._frames.symbolizer.notes]
        if run.settings.trace_children:
            notes += untraced_programs(self._folder, run)
        if unborn:
            notes.append(f"The profile lacks {plural(unborn, 'process')} that found no room for heapsnap's state.")
        if self._damaged:
            notes.append(f"The profile lacks {plural(len(self._damaged), 'process')} whose state was overwritten.")
        processes[0] = replace(processes[0], start_ns=0, notes=tuple(notes))
        return Profile(
            stacks=stacks,
            processes=tuple(processes),
            time_unit=run.settings.time_unit,
            options=run.options,
            directory=run.directory,
            started_unix_ns=run.started_unix_ns,
            pages_as_heap=run.settings.pages_as_heap,
            sample_bytes=run.settings.sample_bytes,
            sources=source_lines(stacks.frames, run.directory),
        )

    def _open_names(self) -> list[str]:
        return [name for name in self._folder.state_names() if name not in self._ended and name not in self._damaged]

    @contextmanager
    def _minding_damage(self, name: str) -> Iterator[None]:
        try:
            yield
        except (DamagedStateError, UnicodeDecodeError):
            self._damaged.add(name)

    @contextmanager
    def _opened(self, name: str) -> Iterator[int | None]:
        try:
            file = os.open(self._folder.file(name), os.O_RDWR | os.O_NOFOLLOW)
        except FileNotFoundError:
            yield None
            return
        try:
            with self._minding_damage(name):
                yield file
        finally:
            os.close(file)

    def _follow(self, name: str) -> _Followed:
        if name not in self._followed:
            self._followed[name] = _Followed(self._frames.new_definitions())
        return self._followed[name]

    def _attend(self, name: str, file: int, header: Header) -> None:
        followed = self._follow(name)
        followed.last_seen_ns = time.monotonic_ns()
        state_file.raise_peak_rss(file, proc.peak_rss_bytes(header["pid"]))
        followed.known.feed(state_file.read_definitions(file, followed.known.size_bytes))
        if 0 < header["question"] < len(followed.known.frames):
            state_file.answer(file, header["question"], self._frames.verdict(followed.known, header["question"]))

    def _retire(self, name: str, file: int) -> None:
        followed = self._follow(name)
        state, definitions = state_file.copy_state(file, False), state_file.read_definitions(file, 0)
        header = state_file.header_of(state)
        if header["pid"] == self._run.root_pid and header["ending"] != state_file.EXECED:
            return  # the supervisor is about to learn when and how it ended
        if self._archive.append(Entry(name, followed.last_seen_ns, definitions, state)):
            with suppress(OSError):
                os.unlink(self._folder.file(name))
        followed.known.feed(definitions[followed.known.size_bytes :])
        self._finish(name, state)

    def _finish(self, name: str, state: StateCopy) -> None:
        self._ended[name] = self._image(self._followed.pop(name), state, is_running=False)

    def _image(self, followed: _Followed, state: StateCopy, *, is_running: bool) -> Image:
        header = state_file.header_of(state)

        def stride_for(peak_bytes: int) -> int:
            if header["pid"] == self._run.root_pid:
                return 1
            if peak_bytes < _TINY_BYTES:
                return _NO_PERIODIC_SNAPSHOTS
            is_minor = len(self._ended) > _MANY_PROCESSES and peak_bytes <= self._highest_peak_bytes
            self._highest_peak_bytes = max(self._highest_peak_bytes, peak_bytes)
            return _STRIDE_AMONG_MANY if is_minor else 1

        process = read_process(
            state,
            followed.known,
            self._frames.builder.table,
            self._run.settings,
            origin_ns=self._run.started_ns,
            last_seen_ns=followed.last_seen_ns,
            stride_for=stride_for,
        )
        is_forked = bool(header["flags"] & state_file.FORKED)
        reaped = [*map(Reaped._make, followed.known.children)]
        return Image(process, header["start_ns"], header["parent_pid"], is_forked, is_running, reaped)
