"""Turns a process's scans into the measures of what is held and what is lost."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from heapsnap.analysis.blame import Blame, site_of
from heapsnap.collect.holder_paths import holders_of_paths
from heapsnap.model import Caveat, CaveatKind, Frame, FrameKind, Process, StackTableBuilder, Usage
from heapsnap.model.measures import HELD, HELD_AT_PEAK
from heapsnap.symbols import Module
from heapsnap_ext.collect.definitions import NativeModule
from heapsnap_ext.collect.scan_result import OLDER_STACK, SMALL_STACKS, Outcome, Path, Reason, Row, Scan, Step
from heapsnap_ext.collect.state_file import DamagedStateError

if TYPE_CHECKING:
    from heapsnap.collect.frames import FrameReader
    from heapsnap_ext.collect.definitions import Definitions

LOST_HOLDER = "nothing: it is lost"
_UNREACHED_HOLDER = "nothing that the scan found"
_MARKERS = {
    SMALL_STACKS: Frame("[many small lines]", kind=FrameKind.MARKER),
    OLDER_STACK: Frame("[before the recording]", kind=FrameKind.MARKER),
}
_FAILURES: dict[int, str] = {
    Outcome.FAILED: "the copy that scans was killed or got stuck",
    Outcome.TOO_LARGE: "its heap is above the limit, which --holders=always lifts",
    Outcome.NO_COPY: "the system refused it a child process",
    Outcome.NO_MEMORY: "there was not enough memory",
    Outcome.NO_PROC: "it could not read /proc",
}
_MOST_ROWS, _MINOR_DEPTHS = 5000, (12, 6, 2, 0)
_FRESH_NS = 1_000_000_000


class Holdings(NamedTuple):
    held: Usage  # over stacks with the labels "holder" and "type"
    lost: Usage | None  # None unless the scan could be sure


def read_scan(data: bytes, known: Definitions, reader: FrameReader) -> Holdings | None:
    """One of `known.scans`; None if it failed. The labelled stacks are added to the reader's table."""
    scan = Scan(data)
    return None if scan.outcome in _FAILURES else _ScanReader(scan, known, reader).holdings()


def with_holders(process: Process, known: Definitions, reader: FrameReader, end_ns: int) -> Process:
    """`end_ns` is when the process ended or was last seen, by the scans' clock."""
    name = os.path.basename(process.command[0]) or "A process"
    try:
        scans = [*map(Scan, known.scans)]
        measures, caveats = _measures(scans, known, reader, name, end_ns)
    except DamagedStateError:
        measures, caveats = {}, [Caveat(CaveatKind.NOT_SCANNED, name, detail="the result was overwritten")]
    return replace(process, measures={**process.measures, **measures}, caveats=(*process.caveats, *caveats))


def _measures(
    scans: list[Scan], known: Definitions, reader: FrameReader, name: str, end_ns: int
) -> tuple[dict[str, Usage], list[Caveat]]:
    caveats = []
    if cause := _FAILURES.get(scans[-1].outcome):
        caveats.append(Caveat(CaveatKind.NOT_SCANNED, name, detail=cause))
    done = [scan for scan in scans if scan.outcome not in _FAILURES]
    if not done:
        return {}, caveats
    last = done[-1]
    held, lost = _ScanReader(last, known, reader).holdings()
    measures = {HELD: held} if lost is None else {HELD: held, "lost": lost}
    if last.reason == Reason.AT_END and lost is None:
        caveats.append(Caveat(CaveatKind.PARTLY_SCANNED, name))
    elif last.reason == Reason.GROWN or (last.reason == Reason.ASKED and end_ns - last.clock_ns > _FRESH_NS):
        caveats.append(Caveat(CaveatKind.OLD_SCAN, name, max(end_ns - last.clock_ns, 0)))
    if any(scan.reason == Reason.GROWN for scan in done):
        largest = max(reversed(done), key=lambda scan: scan.heap_bytes)
        measures[HELD_AT_PEAK] = held if largest is last else _ScanReader(largest, known, reader).holdings().held
    return measures, caveats


class _ScanReader:
    def __init__(self, scan: Scan, known: Definitions, reader: FrameReader) -> None:
        self._scan, self._known, self._reader = scan, known, reader
        self._paths = scan.paths()
        self._is_sure = scan.reason == Reason.AT_END and scan.outcome == Outcome.WHOLE
        self._step_stacks = {path.place for path in self._paths if path.step == Step.BLOCK}
        scan.check_rows(len(known.nodes))
        if max(self._step_stacks, default=0) >= len(known.nodes):
            raise DamagedStateError
        self._least_bytes = scan.least_of_largest(_MOST_ROWS)
        self._rows = scan.rows(self._least_bytes)
        known.restore({row.stack for row in self._rows} - _MARKERS.keys() | self._step_stacks)
        self._stacks = known.nodes
        self._holders = holders_of_paths(self._paths, self._name_of)
        self._label_sets: dict[tuple[str, str, int], int] = {}

    def holdings(self) -> Holdings:
        builder = self._reader.builder
        markers = {
            stack: builder.add([_MARKERS[stack]]) for stack in _MARKERS.keys() & {row.stack for row in self._rows}
        }
        rows = [self._labelled(row, markers.get(row.stack) or self._stacks[row.stack]) for row in self._rows]
        held = Usage.from_rows([*rows, *self._minor_rows()])
        if not self._is_sure:
            return Holdings(held, None)
        unreached = next((index for index, path in enumerate(self._paths) if path.step == Step.UNREACHED), 0)
        lost = Usage.from_rows(
            labelled for labelled, row in zip(rows, self._rows, strict=True) if row.path == unreached
        )
        return Holdings(held, lost + self._scan.minor_usage(self._least_bytes, unreached).regroup(self._stacks))

    def _minor_rows(self) -> Iterator[tuple[int, int, int]]:
        """Each labelled stack costs memory and time in every report, so these keep only their innermost frames."""
        builder = self._reader.builder
        for depth in _MINOR_DEPTHS if self._least_bytes else ():
            rows = self._scan.minor_rows(
                self._least_bytes, self._stacks, builder.table, depth, _MOST_ROWS if depth else -1
            )
            if rows is not None:
                for row in rows:
                    frames = builder.table.traceback(self._stacks[row.stack])[-depth:] if depth else ()
                    yield self._labelled(row, builder.add([_MARKERS[SMALL_STACKS], *frames]))
                return

    def _labelled(self, row: Row, stack: int) -> tuple[int, int, int]:
        builder, holder = self._reader.builder, self._holders[row.path]
        key = holder, row.type, builder.table.twins.get(stack, 0)
        if key not in self._label_sets:
            labels = builder.table.labels_of(stack) | {"holder": holder}
            self._label_sets[key] = builder.label_set_id(labels | {"type": row.type} if row.type else labels)
        return builder.twin(stack, self._label_sets[key]), row.size_bytes, row.blocks

    def _name_of(self, path: Path) -> str:
        match path.step:
            case Step.UNREACHED:
                return LOST_HOLDER if self._is_sure else _UNREACHED_HOLDER
            case Step.MODULE:
                return self._script_name() if path.name == "__main__" else path.name
            case Step.FUNCTION:
                return f"running {path.name}"
            case Step.LIBRARY:
                return self._file_name(path)
            case Step.VARIABLE | Step.THREAD_LOCAL:
                return self._variable(path)
            case Step.BLOCK:
                return self._lines[path.place]
        return path.name if path.name.isidentifier() or path.step == Step.ITEM else "?"

    def _script_name(self) -> str:
        """The script is the first argument that is no option; with -m or -c, there is none."""
        for word in os.fsdecode(self._known.command).split("\0")[1:]:
            if word.endswith(".py"):
                return os.path.basename(word).removesuffix(".py")
            if not word.startswith("-") or word[:2] in ("-m", "-c"):
                break
        return "__main__"

    def _module(self, library: Path) -> NativeModule | None:
        known = self._known
        owner = known.owners[known.frames[library.place].owner] if library.place < len(known.frames) else None
        return owner if isinstance(owner, NativeModule) else None

    def _file_name(self, library: Path) -> str:
        module = self._module(library)
        return os.path.basename(os.fsdecode(module.path)) if module else "a library"

    def _variable(self, path: Path) -> str:
        library, is_thread_local = self._paths[path.parent], path.step == Step.THREAD_LOCAL
        if not (module := self._module(library)):
            return "a global"
        address = path.place if is_thread_local else module.first_address + path.place
        file = Module(os.fsdecode(module.path), module.build_id, module.size_bytes, module.mtime_ns)
        symbol = self._reader.symbolizer.variable(file, address, is_thread_local)
        return symbol.partition("[abi:")[0] or f"a global of {self._file_name(library)}"

    @cached_property
    def _lines(self) -> dict[int, str]:
        """The allocating line of each native step, by the core's stack. The whole table is too large to blame."""
        few, table = StackTableBuilder(), self._reader.builder.table
        stacks = {core_stack: few.add(table.traceback(self._stacks[core_stack])) for core_stack in self._step_stacks}
        blame = Blame(few.table)
        sites = {core_stack: site_of(blame.frame(stack)) for core_stack, stack in stacks.items()}
        return {
            core_stack: f"{os.path.basename(site.file)}:{site.line}" if site.line else site.function.partition("(")[0]
            for core_stack, site in sites.items()
        }
