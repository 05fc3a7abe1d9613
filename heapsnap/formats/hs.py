"""heapsnap's own file: a Profile as one JSON document and a few columns. docs/file-format.md describes it.

Reading checks every type and index, so no report can fail on a file that loads.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any, BinaryIO, get_args

from heapsnap.errors import HeapsnapError
from heapsnap.formats.files import Path, check_destination, replace_atomically
from heapsnap.formats.hs_archive import DAMAGE, Archive, write_archive
from heapsnap.model import (
    Ending,
    EndingKind,
    FailedAllocation,
    Frame,
    FrameKind,
    MappedSite,
    Process,
    Profile,
    Snapshot,
    StackTable,
    Usage,
)
from heapsnap.model.profile import TimeUnit
from heapsnap.model.stacks import MAX_DEPTH
from heapsnap_ext.formats.columns import pack_frames, unpack_frames
from heapsnap_ext.model.call_tree import deepest

# The fields that JSON holds as they are, with their types. A list is one of strings.
_PROFILE_FIELDS = {
    "time_unit": str,
    "options": list,
    "directory": str,
    "started_unix_ns": int,
    "pages_as_heap": bool,
    "sample_bytes": int,
}
_PROCESS_FIELDS = {
    "pid": int,
    "command": list,
    "host": str,
    "start_ns": int,
    "peak_rss_bytes": int,
    "peak_is_sampled": bool,
    "notes": list,
}
_ROW_COLUMNS = ("row-stacks.steps", "row-bytes.i64", "row-blocks.i64")
_SNAPSHOT_WIDTH = 9  # time, elapsed_ns, heap, extra, stack, mapped and RSS bytes, base, rows
_NONE = -1  # in place of a wall time, a base, or the rows of a tree


def save(profile: Profile, path: Path) -> None:
    """Writes atomically, and replaces only another profile."""
    check_destination(path)
    with replace_atomically(path) as file:
        write(profile, file)


def write(profile: Profile, file: BinaryIO) -> None:
    snapshots = array("q")
    usages: list[Usage] = []
    texts, frames = pack_frames(profile.stacks.frames)
    document = {name: getattr(profile, name) for name in _PROFILE_FIELDS} | {
        "texts": texts,
        "sources": [[file, line, text] for (file, line), text in profile.sources.items()],
        "processes": [_encode_process(process, snapshots, usages) for process in profile.processes],
    }
    columns = {
        "frames.i64": [frames],
        "stack-parents.steps": [profile.stacks.parents],
        "stack-frames.u32": [profile.stacks.frame_ids],
        "snapshots.i64": [snapshots],
        "row-stacks.steps": [usage.stacks for usage in usages],
        "row-bytes.i64": [usage.sizes for usage in usages],
        "row-blocks.i64": [usage.counts for usage in usages],
    }
    write_archive(file, document, columns)


def _encode_process(process: Process, table: array[int], usages: list[Usage]) -> dict[str, object]:
    """Adds its snapshots to the table and its rows to the usages, and returns the rest."""
    numbers: dict[Snapshot | None, int] = {None: _NONE}
    for number, snapshot in enumerate(process.snapshots):
        changes = snapshot.changes
        if changes is not None:
            if snapshot.base not in numbers:
                changes = snapshot.usage
            usages.append(changes)
        row = [
            snapshot.time,
            _NONE if snapshot.elapsed_ns is None else snapshot.elapsed_ns,
            snapshot.heap_bytes,
            snapshot.extra_bytes,
            snapshot.stack_bytes,
            snapshot.mapped_bytes,
            snapshot.rss_bytes,
            numbers.get(snapshot.base, _NONE),
            _NONE if changes is None else len(changes),
        ]
        table.fromlist(row)
        numbers[snapshot] = number
    usages.append(process.allocated)
    return {name: getattr(process, name) for name in _PROCESS_FIELDS} | {
        "parent": process.parent,
        "rank": process.rank,
        "ending": process.ending,
        "snapshots": len(process.snapshots),
        "peak": numbers[process.peak],
        "labels": [[number, snapshot.label] for number, snapshot in enumerate(process.snapshots) if snapshot.label],
        "allocated_rows": len(process.allocated),
        "mapped": process.mapped,
        "failures": process.failures,
    }


def read(data: bytes, name: str) -> Profile:
    try:
        archive = Archive(data, name)
        document = archive.document()
        stacks = _decode_stacks(archive, document["texts"])
        if deepest(stacks.parents, stacks.frame_ids, len(stacks.frames)) > MAX_DEPTH:
            raise HeapsnapError(f"{name!r} has a stack deeper than the {MAX_DEPTH:,} frames that heapsnap reads.")
        _require(document["time_unit"] in get_args(TimeUnit))
        sources = _records(document["sources"], str, int, str)
        return Profile(
            stacks=stacks,
            processes=tuple(_decode_processes(archive, document["processes"], stacks)),
            sources={(file, line): text for file, line, text in sources},
            **_fields(document, _PROFILE_FIELDS),
        )
    except DAMAGE as error:
        raise HeapsnapError(f"{name!r} is damaged; copy it again or record a new profile.") from error


def _decode_stacks(archive: Archive, texts: Any) -> StackTable:
    frames = unpack_frames(_all(texts, str), archive.column("frames.i64"), Frame, list(FrameKind))
    return StackTable(frames, archive.column("stack-parents.steps"), archive.column("stack-frames.u32"))


def _decode_processes(archive: Archive, entries: Any, stacks: StackTable) -> Iterator[Process]:
    table = archive.column("snapshots.i64")
    counts = _all([entry["snapshots"] for entry in entries], int)
    _require(min(counts) > 0 and sum(counts) * _SNAPSHOT_WIDTH == len(table))
    row_counts = iter(table[_SNAPSHOT_WIDTH - 1 :: _SNAPSHOT_WIDTH])
    lengths = []
    for entry, count in zip(entries, counts, strict=True):
        lengths += [length for length in islice(row_counts, count) if length != _NONE]
        lengths.append(entry["allocated_rows"])
    parts = list(map(Usage, *(archive.parts(name, lengths) for name in _ROW_COLUMNS)))
    _require(max(map(attrgetter("stack_limit"), parts)) <= len(stacks))
    usages = iter(parts)
    records = zip(*[iter(table)] * _SNAPSHOT_WIDTH, strict=True)
    for index, (entry, count) in enumerate(zip(entries, counts, strict=True)):
        snapshots = _decode_snapshots(islice(records, count), dict(_records(entry["labels"], int, str)), usages, stacks)
        parent, rank = entry["parent"], entry["rank"]
        _all([value for value in (parent, rank) if value is not None], int)
        ((ending, code),) = _records([entry["ending"]], str, int)
        mapped = tuple(map(MappedSite._make, _records(entry["mapped"], int, int, int, int, int)))
        failures = tuple(map(FailedAllocation._make, _records(entry["failures"], int, int)))
        _require(parent is None or (0 <= parent < len(entries) and parent != index))
        _require(all(0 <= site[0] < len(stacks) for site in mapped + failures))
        yield Process(
            parent=parent,
            rank=rank,
            ending=Ending(EndingKind(ending), code),
            snapshots=snapshots,
            peak=snapshots[entry["peak"]],
            end=snapshots[-1],
            allocated=next(usages),
            mapped=mapped,
            failures=failures,
            **_fields(entry, _PROCESS_FIELDS),
        )


def _decode_snapshots(
    records: Iterator[tuple[int, ...]], labels: dict[int, str], usages: Iterator[Usage], stacks: StackTable
) -> tuple[Snapshot, ...]:
    snapshots: list[Snapshot] = []
    for time, elapsed_ns, heap, extra, stack, mapped, rss, base, rows in records:
        _require(time | heap | extra | stack | mapped | rss >= 0 and elapsed_ns >= _NONE)
        snapshot = Snapshot(
            time=time,
            elapsed_ns=None if elapsed_ns == _NONE else elapsed_ns,
            heap_bytes=heap,
            extra_bytes=extra,
            stack_bytes=stack,
            mapped_bytes=mapped,
            rss_bytes=rss,
            label=labels.get(len(snapshots), ""),
            stacks=stacks,
            changes=None if rows == _NONE else next(usages),
            base=None if base == _NONE else snapshots[base],
        )
        snapshots.append(snapshot)
    return tuple(snapshots)


def _fields(entry: Any, types: dict[str, type]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, kind in types.items():
        value = entry[name]
        _require(type(value) is kind and (not isinstance(value, int) or value.bit_length() <= 64))
        values[name] = tuple(_all(value, str)) if kind is list else value
    return values


def _records(records: Any, *types: type) -> Sequence[Any]:
    """Checks a list of lists that each have these types."""
    _require(type(records) is list)
    if records:
        for column, kind in zip(zip(*records, strict=True), types, strict=True):
            _all(list(column), kind)
    return records  # type: ignore[no-any-return]


def _all(values: Any, kind: type) -> list[Any]:
    _require(type(values) is list and set(map(type, values)) <= {kind})
    _require(kind is not int or max(map(int.bit_length, values), default=0) <= 64)
    return values  # type: ignore[no-any-return]


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("a value has the wrong type or is out of range")
