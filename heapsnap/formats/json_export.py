"""JSON for scripts: every process's timeline, and one snapshot's stacks. docs/charts-and-exports.md has the fields."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO

from heapsnap.model import Frame, Hides, Process, Profile, Snapshot, StackTable, Usage
from heapsnap.model.footprint import Footprint
from heapsnap.model.frame import UNKNOWN_FRAME
from heapsnap.model.measures import HELD, MEASURES
from heapsnap.text import valid_unicode
from heapsnap_ext.formats.encoding import spell_stacks

_AMOUNTS = (
    "time",
    "elapsed_ns",
    "heap_bytes",
    "extra_bytes",
    "stack_bytes",
    "mapped_bytes",
    "rss_bytes",
    "unseen_bytes",
)


def write(profile: Profile, process: Process, snapshot: Snapshot, file: BinaryIO) -> None:
    head = {
        "format": "heapsnap",
        "version": 1,
        "time_unit": profile.time_unit,
        "sample_bytes": profile.sample_bytes,
        "pages_as_heap": profile.pages_as_heap,
        "processes": [_process(each) for each in profile.processes],
        "process": profile.processes.index(process) if process in profile.processes else None,
        "timeline": [_snapshot(each) for each in process.snapshots],
        "snapshot": _snapshot(snapshot),
        "footprint": profile.footprint and _footprint(profile.footprint),
        "holders": _holders(profile.stacks, process.measures.get(HELD, Usage())),
        "label_sets": [{name: valid_unicode(value) for name, value in each} for each in profile.stacks.label_sets],
        "frames": [_frame(frame) for frame in (*profile.stacks.frames, UNKNOWN_FRAME)],
    }
    usage = snapshot.usage
    label_set_ids = (profile.stacks.twins.get(stack, 0) for stack in usage.stacks)
    rows = zip(frame_lists(profile.stacks, usage), usage.sizes, usage.counts, label_set_ids, strict=True)
    file.write(json.dumps(head).encode()[:-1] + b', "stacks": ')
    write_array((b'{"frames": %s, "size_bytes": %d, "blocks": %d, "label_set": %d}' % row for row in rows), file)
    file.write(b"}\n")


def frame_lists(stacks: StackTable, usage: Usage) -> Iterator[bytes]:
    """Each row's frame ids as a JSON array, outermost first. The empty stack has the id after the last frame's."""
    words = [b"%d" % frame_id for frame_id in range(len(stacks.frames) + 1)]
    return (b"[%s]" % path for path in spell_stacks(stacks.parents, stacks.frame_ids, words, b",", usage.stacks))


def write_array(items: Iterable[bytes], file: BinaryIO) -> None:
    """In pieces, as all the stacks of a profile, spelled out, can be many times its size."""
    remaining, separator = iter(items), b""
    file.write(b"[")
    while piece := b",\n".join(islice(remaining, 4096)):
        file.write(separator + piece)
        separator = b",\n"
    file.write(b"]")


def _process(process: Process) -> dict[str, object]:
    return {
        "pid": process.pid,
        "parent": process.parent,
        "command": [valid_unicode(word) for word in process.command],
        "host": valid_unicode(process.host),
        "rank": process.rank,
        "ending": process.ending._asdict(),
        "peak": _snapshot(process.peak),
        "peak_is_sampled": process.peak_is_sampled,
        "peak_rss_bytes": process.peak_rss_bytes,
        "allocated_bytes": process.allocated.total_bytes,
        "allocations": process.allocated.total_count,
        "peak_unseen_bytes": process.peak_unseen_bytes,
        "measures": {
            field: total
            for measure in MEASURES.values()
            if (usage := process.measures.get(measure.key)) is not None
            for field, total in ((measure.bytes_field, usage.total_bytes), (measure.count_field, usage.total_count))
        },
        "is_complete": not process.caveats_hiding(Hides.ALL),
        "caveats": [caveat.kind.name.lower() for caveat in process.caveats],
        "notes": [valid_unicode(note) for note in process.notes],
        "timeline": [_snapshot(snapshot) for snapshot in process.snapshots],
    }


def _footprint(footprint: Footprint) -> dict[str, object]:
    return {
        "peak_bytes": footprint.peak.total_bytes,
        **footprint.peak._asdict(),
        "elapsed_ns": footprint.peak_elapsed_ns,
        "end": {"total_bytes": footprint.end.total_bytes, **footprint.end._asdict()},
        "timeline": [reading._asdict() for reading in footprint.timeline],
    }


def _holders(stacks: StackTable, held: Usage) -> list[dict[str, object]]:
    """By holder and type, largest first."""
    sums: defaultdict[tuple[str | None, ...], list[int]] = defaultdict(lambda: [0, 0])
    for stack, size_bytes, count in held:
        labels = stacks.labels_of(stack)
        total = sums[tuple(labels.get(name) and valid_unicode(labels[name]) for name in ("holder", "type"))]
        total[:] = total[0] + size_bytes, total[1] + count
    rows = sorted(sums.items(), key=lambda row: row[1], reverse=True)
    return [dict(zip(("holder", "type", "size_bytes", "blocks"), (*key, *total), strict=True)) for key, total in rows]


def _snapshot(snapshot: Snapshot) -> dict[str, object]:
    return {name: getattr(snapshot, name) for name in _AMOUNTS} | {"label": valid_unicode(snapshot.label)}


def _frame(frame: Frame) -> dict[str, object]:
    return {
        "function": valid_unicode(frame.function),
        "file": valid_unicode(frame.file),
        "line": frame.line,
        "module": valid_unicode(frame.module),
        "address": frame.address,
        "kind": frame.kind.name.lower(),
    }
