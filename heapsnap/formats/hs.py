"""heapsnap's own file: a Profile as one JSON document and a few columns. docs/file-format.md describes it.

Reading checks every type and index, so no report can fail on a file that loads.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from itertools import chain, islice, starmap
from operator import attrgetter
from typing import Any, BinaryIO, get_args

from heapsnap.errors import HeapsnapError
from heapsnap.formats.files import Path, check_destination, replace_atomically
from heapsnap.formats.hs_archive import DAMAGE, Archive, write_archive
from heapsnap.formats.hs_checks import fields, list_of, records, require
from heapsnap.formats.hs_footprint import decode_footprint, decode_history, encode_footprint, encode_history
from heapsnap.model import (
    Caveat,
    CaveatKind,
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
from heapsnap_ext.analysis.attribution import translate
from heapsnap_ext.formats.columns import pack_frames
from heapsnap_ext.formats.frame_pool import FramePool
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
    "exit_ns": int,
    "peak_rss_bytes": int,
    "peak_is_sampled": bool,
    "peak_unseen_bytes": int,
    "highest_with_unseen_bytes": int,
}
_ROW_COLUMNS = ("row-stacks.steps", "row-bytes.i64", "row-blocks.i64")
_SNAPSHOT_WIDTH = 10  # time, elapsed_ns, heap, extra, stack, mapped and RSS bytes, base, rows, unseen bytes
_ROWS_PLACE = 8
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
        "label_sets": profile.stacks.label_sets,
        "build_ids": [*profile.build_ids.items()],
        "footprint": profile.footprint and encode_footprint(profile.footprint),
        "sources": [[file, line, text] for (file, line), text in profile.sources.items()],
        "processes": [_encode_process(process, snapshots, usages) for process in profile.processes],
    }
    columns = {
        "frames.i64": [frames],
        "stack-parents.steps": [profile.stacks.parents],
        "stack-frames.u32": [profile.stacks.frame_ids],
        "twin-stacks.steps": [array("I", profile.stacks.twins)],
        "twin-labels.u32": [array("I", profile.stacks.twins.values())],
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
            snapshot.unseen_bytes,
        ]
        table.fromlist(row)
        numbers[snapshot] = number
    usages += process.measures.values()
    return {name: getattr(process, name) for name in _PROCESS_FIELDS} | {
        "parent": process.parent,
        "rank": process.rank,
        "ending": process.ending,
        "snapshots": len(process.snapshots),
        "peak": numbers[process.peak],
        "labels": [[number, snapshot.label] for number, snapshot in enumerate(process.snapshots) if snapshot.label],
        "measures": [[key, len(usage)] for key, usage in process.measures.items()],
        "caveats": [[each.kind.name, *each[1:], each.kind.hides.value, str(each)] for each in process.caveats],
        "mapped": process.mapped,
        "mapped_history": encode_history(process.mapped_history),
        "failures": process.failures,
    }


def new_frame_pool() -> FramePool:
    return FramePool(Frame, list(FrameKind))


def read(data: bytes, name: str, pool: FramePool | None = None) -> Profile:
    """Profiles that are read with one pool share one list of frames, which saves most of the time."""
    try:
        archive = Archive(data, name)
        document = archive.document()
        snapshots = archive.column("snapshots.i64")
        if archive.version == 1:
            from heapsnap.formats.hs_version_1 import upgrade_document, upgrade_snapshots

            upgrade_document(document)
            snapshots = upgrade_snapshots(snapshots)
        stacks = _decode_stacks(archive, document["texts"], document["label_sets"], pool or new_frame_pool())
        if deepest(stacks.parents, stacks.frame_ids, len(stacks.frames)) > MAX_DEPTH:
            raise HeapsnapError(f"{name!r} has a stack deeper than the {MAX_DEPTH:,} frames that heapsnap reads.")
        require(document["time_unit"] in get_args(TimeUnit))
        sources = records(document["sources"], str, int, str)
        return Profile(
            stacks=stacks,
            processes=tuple(_decode_processes(archive, document["processes"], snapshots, stacks)),
            build_ids=dict(records(document["build_ids"], str, str)),
            footprint=None if document["footprint"] is None else decode_footprint(document["footprint"]),
            sources={(file, line): text for file, line, text in sources},
            **fields(document, _PROFILE_FIELDS),
        )
    except DAMAGE as error:
        raise HeapsnapError(f"{name!r} is damaged; copy it again or record a new profile.") from error


def _decode_stacks(archive: Archive, texts: Any, label_sets: Any, pool: FramePool) -> StackTable:
    pooled = pool.add(list_of(texts, str), archive.column("frames.i64"))
    frame_ids = translate(archive.column("stack-frames.u32"), pooled or array("I", [0]))
    frame_ids[0] = 0
    stacks = StackTable(pool.frames, archive.column("stack-parents.steps"), frame_ids)
    records([*chain.from_iterable(list_of(label_sets, list))], str, str)
    stacks.label_sets = [tuple(map(tuple, labels)) for labels in label_sets]
    require(bool(stacks.label_sets))
    if len(stacks.label_sets) > 1:
        twins, label_set_ids = archive.column("twin-stacks.steps"), archive.column("twin-labels.u32")
        require(max(twins, default=0) < len(stacks) and max(label_set_ids, default=0) < len(stacks.label_sets))
        stacks.twins = dict(zip(twins, label_set_ids, strict=True))
    return stacks


def _decode_caveat(kind: str, subject: str, amount: int, detail: str, hides: int, sentence: str) -> Caveat:
    if kind in CaveatKind.__members__:
        return Caveat(CaveatKind[kind], subject, amount, detail)
    return Caveat(CaveatKind.INCOMPLETE if hides else CaveatKind.NOTE, detail=sentence)  # from another release


def _decode_processes(archive: Archive, entries: Any, table: array[int], stacks: StackTable) -> Iterator[Process]:
    counts = list_of([entry["snapshots"] for entry in entries], int)
    require(min(counts) > 0 and sum(counts) * _SNAPSHOT_WIDTH == len(table))
    row_counts = iter(table[_ROWS_PLACE::_SNAPSHOT_WIDTH])
    lengths = []
    for entry, count in zip(entries, counts, strict=True):
        lengths += [length for length in islice(row_counts, count) if length != _NONE]
        lengths += [length for _, length in records(entry["measures"], str, int)]
    parts = list(map(Usage, *(archive.parts(name, lengths) for name in _ROW_COLUMNS)))
    require(max(map(attrgetter("stack_limit"), parts), default=0) <= len(stacks))
    usages = iter(parts)
    rows = zip(*[iter(table)] * _SNAPSHOT_WIDTH, strict=True)
    for index, (entry, count) in enumerate(zip(entries, counts, strict=True)):
        snapshots = _decode_snapshots(islice(rows, count), dict(records(entry["labels"], int, str)), usages, stacks)
        parent, rank = entry["parent"], entry["rank"]
        list_of([value for value in (parent, rank) if value is not None], int)
        ((ending, code),) = records([entry["ending"]], str, int)
        mapped = tuple(map(MappedSite._make, records(entry["mapped"], int, int, int, int, int)))
        failures = tuple(map(FailedAllocation._make, records(entry["failures"], int, int)))
        require(parent is None or (0 <= parent < len(entries) and parent != index))
        require(all(0 <= site[0] < len(stacks) for site in mapped + failures))
        yield Process(
            parent=parent,
            rank=rank,
            ending=Ending(EndingKind(ending), code),
            snapshots=snapshots,
            peak=snapshots[entry["peak"]],
            end=snapshots[-1],
            measures={key: next(usages) for key, _ in entry["measures"]},
            caveats=tuple(starmap(_decode_caveat, records(entry["caveats"], str, str, int, str, int, str))),
            mapped=mapped,
            mapped_history=decode_history(entry["mapped_history"], len(stacks)),
            failures=failures,
            **fields(entry, _PROCESS_FIELDS),
        )


def _decode_snapshots(
    table: Iterator[tuple[int, ...]], labels: dict[int, str], usages: Iterator[Usage], stacks: StackTable
) -> tuple[Snapshot, ...]:
    snapshots: list[Snapshot] = []
    for time, elapsed_ns, heap, extra, stack, mapped, rss, base, rows, unseen in table:
        require(time | heap | extra | stack | mapped | rss | unseen >= 0 and elapsed_ns >= _NONE)
        snapshot = Snapshot(
            time=time,
            elapsed_ns=None if elapsed_ns == _NONE else elapsed_ns,
            heap_bytes=heap,
            extra_bytes=extra,
            stack_bytes=stack,
            mapped_bytes=mapped,
            rss_bytes=rss,
            unseen_bytes=unseen,
            label=labels.get(len(snapshots), ""),
            stacks=stacks,
            changes=None if rows == _NONE else next(usages),
            base=None if base == _NONE else snapshots[base],
        )
        snapshots.append(snapshot)
    return tuple(snapshots)
