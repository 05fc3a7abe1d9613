"""speedscope's JSON: a "sampled" profile in which each stack is one sample, weighed by its live bytes."""

import json
from typing import BinaryIO

from heapsnap.formats.json_export import frame_lists, write_array
from heapsnap.model import Frame, Process, Profile, Snapshot, StackTableBuilder
from heapsnap.model.frame import UNKNOWN_FRAME
from heapsnap.text import printable


def write(profile: Profile, process: Process, snapshot: Snapshot, file: BinaryIO) -> None:
    # speedscope tells frames apart by their index, so those that read the same must become one.
    plain = StackTableBuilder()
    alike = ([Frame(frame.name, frame.file or frame.module, frame.line)] for frame in snapshot.stacks.frames)
    usage = snapshot.usage.regroup(plain.add_table(snapshot.stacks, alike))
    name = printable(" ".join(process.command or profile.processes[0].command))
    head = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": "heapsnap",
        "name": name,
        "shared": {"frames": [_frame(frame) for frame in (*plain.table.frames, UNKNOWN_FRAME)]},
    }
    samples_head = {
        "type": "sampled",
        "name": name,
        "unit": "bytes",
        "startValue": 0,
        "endValue": usage.total_bytes,
        "weights": usage.sizes.tolist(),
    }
    file.write(f'{json.dumps(head)[:-1]}, "profiles": [{json.dumps(samples_head)[:-1]}, "samples": '.encode())
    write_array(frame_lists(plain.table, usage), file)
    file.write(b"}]}\n")


def _frame(frame: Frame) -> dict[str, object]:
    fields = {"name": printable(frame.name), "file": printable(frame.file), "line": frame.line}
    return {name: value for name, value in fields.items() if value}
