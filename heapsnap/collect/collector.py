"""Follows a run's state folder and makes profiles of it: for the supervisor, a live reader and `recover` alike."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from heapsnap.collect import proc, process_tree, unrecordable
from heapsnap.collect.archive import Archive, Entry, Omitted
from heapsnap.collect.footprint.watcher import Watcher
from heapsnap.collect.liveness import Liveness
from heapsnap.collect.out_of_memory import KillCounter
from heapsnap.collect.process_tree import Image, Reaped
from heapsnap.collect.state_folder import ARCHIVE_FILE, Run, StateFolder, is_locked, pid_of_state
from heapsnap.collect.state_reader import Followed, StateReader
from heapsnap.model import Caveat, CaveatKind, Profile
from heapsnap.text import format_bytes
from heapsnap_ext.collect import state_file
from heapsnap_ext.collect.live_copy import copy_running_state
from heapsnap_ext.collect.state_file import DamagedStateError

if TYPE_CHECKING:
    from heapsnap.collect.answers import Asker
    from heapsnap_ext.collect.state_file import Header, StateCopy

# Past either limit on ended processes, the smallest go until a fifth of it is free.
MOST_ENDED, MOST_ARCHIVE_BYTES, _KEPT_SHARE = 12_500, 320 << 20, 0.8
_REST_PER_MEASURING = 30
_SETTING_UP_S = 2


class Collector:
    def __init__(
        self, folder: StateFolder, run: Run, oom_kills: KillCounter | None = None, watcher: Watcher | None = None
    ) -> None:
        self._folder = folder
        self._run = run
        self._oom_kills = oom_kills or KillCounter()
        self._watcher = watcher or Watcher(folder, run)
        self._reader = StateReader(run, self._watcher)
        self._archive = Archive(folder.file(ARCHIVE_FILE))
        self._followed: dict[str, Followed] = {}
        self._ended: dict[str, Image] = {}
        self._damaged: set[str] = set()
        self._unborn = 0  # processes that found no room, and whose files are gone
        self._next_measuring_ns = 0
        self._liveness = Liveness(run)
        self._lock = threading.Lock()  # the supervisor answers questions on another thread

    def keep_up(self, is_over: Callable[[], bool]) -> None:
        """The supervisor's chores: measurements, and the symbols and ended processes that need not wait."""
        if not self._next_measuring_ns:
            with self._lock:
                self._read_archive()  # an earlier collector's, which is not to be overwritten
        self._oom_kills.poll()
        is_measuring, measuring_ns = time.monotonic_ns() >= self._next_measuring_ns, 0
        names = self._open_names()
        self._liveness.keep_only(names)
        for name in names:
            if is_over():
                return
            with self._lock, self._opened(name) as file:
                if file is None:
                    continue
                if not (header := state_file.read_header(file)):
                    self._sweep(name, file)
                elif self._liveness.is_running(name, file, header):
                    measuring_ns += self._measure(self._follow(name, header), file, header) if is_measuring else 0
                    self._reader.keep_up(self._follow(name, header), file, header)
                else:
                    self._retire(name, file, header)
        if is_measuring:
            self._next_measuring_ns = time.monotonic_ns() + measuring_ns * _REST_PER_MEASURING
        if len(self._ended) > MOST_ENDED or self._archive.size_bytes > MOST_ARCHIVE_BYTES:
            self._omit_smallest()

    def profile(self, reaped: Iterable[Reaped] = ()) -> Profile | None:
        """The run as of now, or None if no process has recorded anything."""
        with self._lock:
            return self._profile(list(reaped))

    def running_profile(self) -> Profile | None:
        """Of only the processes that are alive, so that its end is what the job holds now."""
        running = []
        for name in self._open_names():
            with self._opened(name) as file:
                if file is not None and (header := self._header_if_running(name, file)):
                    running.append(self._running_image(name, file, header))
        return self._assemble(running, [], 0) if running else None

    def running_files(self) -> Iterator[tuple[str, int, int]]:
        """The name, the open state file and our pid of each process that is alive and still records."""
        for name in self._open_names():
            with self._opened(name) as file:
                if file is not None and (header := self._header_if_running(name, file)) and not header["stop_reason"]:
                    yield name, file, self._follow(name, header).pid

    def _header_if_running(self, name: str, file: int) -> Header | None:
        header = state_file.read_header(file)
        return header if header and self._liveness.is_running(name, file, header) else None

    def _profile(self, reaped: list[Reaped]) -> Profile | None:
        reaped_ns = {child.pid: child.clock_ns for child in reaped}
        running, unborn = {}, self._unborn
        self._watcher.survey_for_reader()
        for name in self._open_names():
            with self._opened(name) as file:
                if file is not None and (header := state_file.read_header(file)):
                    # A reader of /proc may keep a dead process's lock for a moment.
                    is_reaped = reaped_ns.get(header["pid"], 0) >= header["start_ns"]
                    if not is_reaped and self._liveness.is_running(name, file, header):
                        running[name] = self._running_image(name, file, header)
                    else:
                        followed = self._follow(name)
                        followed.last_seen_ns = max(followed.last_seen_ns, reaped_ns.get(header["pid"], 0))
                        state = state_file.copy_state(file)
                        followed.read_definitions(file)
                        self._finish(name, state)
                elif file is not None:
                    unborn += self._found_no_room(name, file)
        self._read_archive()  # after the files, as the supervisor may have moved one there meanwhile
        self._oom_kills.poll()
        images = [*(running | self._ended).values()]
        return self._assemble(images, reaped, unborn) if images else None

    def _read_archive(self) -> None:
        omitted = self._archive.omitted
        for entry in self._archive.new_entries():
            if entry.name not in self._ended:
                self._followed[entry.name] = self._reader.follow(entry.name)
                self._followed[entry.name].last_seen_ns = entry.last_seen_ns
                with self._minding_damage(entry.name):
                    self._followed[entry.name].known.feed(entry.definitions)
                    self._finish(entry.name, entry.state)
        self._damaged |= self._archive.damaged_names
        if self._archive.omitted != omitted:
            kept = {*self._archive.sizes_bytes, *self._folder.state_names()}
            self._ended = {name: image for name, image in self._ended.items() if name in kept}
            self._followed = {name: followed for name, followed in self._followed.items() if name in kept}

    def _assemble(self, images: list[Image], reaped: list[Reaped], unborn: int) -> Profile:
        processes = process_tree.link(images, reaped, self._oom_kills.windows, self._run.host, self._run.rank)
        return self._reader.profile_of(processes, self._missing_processes(unborn))

    def _missing_processes(self, unborn: int) -> Iterator[Caveat]:
        yield from unrecordable.caveats(self._folder.noted_unrecordable())
        if unborn:
            yield Caveat(CaveatKind.NO_ROOM_FOR_PROCESSES, amount=unborn)
        if self._damaged:
            yield Caveat(CaveatKind.DAMAGED_PROCESSES, amount=len(self._damaged))
        if (omitted := self._archive.omitted).processes:
            yield Caveat(CaveatKind.OMITTED_PROCESSES, "", omitted.processes, format_bytes(omitted.highest_peak_bytes))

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
        with self._folder.opened_state(name) as file, self._minding_damage(name):
            yield file

    def _follow(self, name: str, header: Header | None = None) -> Followed:
        """`header` is that of a process that lives."""
        if name not in self._followed:
            self._followed[name] = self._reader.follow(name, self._liveness.pid_of(name, header) if header else 0)
        return self._followed[name]

    def _running_image(self, name: str, file: int, header: Header) -> Image:
        self._measure(followed := self._follow(name, header), file, header)
        followed.last_seen_ns = time.monotonic_ns()
        state = copy_running_state(file)
        followed.read_definitions(file)  # afterwards, so that they cover all of the copy's stacks
        return self._reader.image_of(followed, state, ended_count=len(self._ended), is_running=True)

    def _measure(self, followed: Followed, file: int, header: Header) -> int:
        """What a process that is killed cannot note for itself. Returns the nanoseconds taken."""
        start_ns = time.thread_time_ns()
        pid = followed.pid
        if pid and not header["ending"]:
            self._oom_kills.include(pid)
            rss_bytes, peak_rss_bytes = proc.rss_and_peak_bytes(pid)
            if rss_bytes and self._liveness.is_running(followed.name, file, header):  # they are not a later image's
                state_file.raise_peak_rss(file, peak_rss_bytes)
        return time.thread_time_ns() - start_ns

    def answer_about_frame(self, asker: Asker, question: bytes) -> bytes | None:
        """Whether --ignore-fn covers it."""
        with self._lock, self._minding_damage(asker.name):
            (followed := self._follow(asker.name, asker.header)).read_definitions(asker.file)
            return self._reader.ignore_fn_answer(followed, int.from_bytes(question, sys.byteorder))
        return None

    def _is_given_up(self, name: str, file: int) -> bool:
        """A file with no header may also be one that is being set up this moment."""
        is_old = time.time() - os.fstat(file).st_mtime > _SETTING_UP_S
        is_gone = not os.path.exists(f"/proc/{pid_of_state(name)}")
        return (is_old or is_gone) and not is_locked(file) and not state_file.read_header(file)

    def _found_no_room(self, name: str, file: int) -> bool:
        return self._is_given_up(name, file) and not os.fstat(file).st_size

    def _sweep(self, name: str, file: int) -> None:
        if time.time() - os.fstat(file).st_mtime > _SETTING_UP_S and self._is_given_up(name, file):
            self._unborn += not os.fstat(file).st_size
            self._folder.remove_state(name)

    def _retire(self, name: str, file: int, header: Header) -> None:
        if header["pid"] == self._run.root_pid and header["ending"] not in (state_file.EXECED, state_file.DETACHED):
            return  # the supervisor is about to learn when and how it ended
        followed = self._follow(name)
        state, definitions = state_file.copy_state(file), state_file.read_definitions(file, 0)
        if self._archive.append(Entry(name, followed.last_seen_ns, definitions, state)):
            self._folder.remove_state(name)
        followed.known.feed(definitions[followed.known.size_bytes :])
        self._finish(name, state)

    def _finish(self, name: str, state: StateCopy) -> None:
        followed = self._followed.pop(name)
        self._ended[name] = self._reader.image_of(followed, state, ended_count=len(self._ended), is_running=False)

    def _omit_smallest(self) -> None:
        peaks = {name: image.process.peak.total_bytes for name, image in self._ended.items()}
        excess_count = len(peaks) - MOST_ENDED * _KEPT_SHARE
        excess_bytes = self._archive.size_bytes - MOST_ARCHIVE_BYTES * _KEPT_SHARE
        count, highest_peak_bytes = self._archive.omitted
        names: set[str] = set()
        first = min(self._ended, key=lambda name: self._ended[name].start_ns)  # the program, if it has called exec
        for name in sorted(peaks, key=peaks.__getitem__):
            if (len(names) < excess_count or excess_bytes > 0) and name != first:
                names.add(name)
                excess_bytes -= self._archive.sizes_bytes.get(name, 0)
                highest_peak_bytes = max(highest_peak_bytes, peaks[name])
        if names and self._archive.omit(names, Omitted(count + len(names), highest_peak_bytes)):
            for name in names:
                self._folder.remove_state(name)
                del self._ended[name]
