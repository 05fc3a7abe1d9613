"""pprof's gzipped protocol buffer, with the four sample types of Go's heap profiles and two for each other measure.

The numbers below are the fields of `profile.proto`, in the pprof repository.
"""

import gzip
import io
from collections.abc import Iterator
from typing import BinaryIO

from heapsnap.model import Process, Profile, Snapshot, StackTable, Usage
from heapsnap.model.frame import UNKNOWN_FRAME
from heapsnap.model.measures import HELD, MEASURES
from heapsnap.text import printable
from heapsnap_ext.formats.encoding import protobuf_field, spell_stacks, varints

_SAMPLE_TYPE, _SAMPLE, _MAPPING, _LOCATION, _FUNCTION, _STRING = 1, 2, 3, 4, 5, 6
_TIME_NANOS, _DURATION_NANOS, _COMMENT, _DEFAULT_SAMPLE_TYPE = 9, 10, 13, 14
_SAMPLE_LOCATIONS, _SAMPLE_VALUES, _SAMPLE_LABEL, _LOCATION_LINE = 1, 2, 3, 4


def write(profile: Profile, process: Process, snapshot: Snapshot, file: BinaryIO) -> None:
    """In use are the blocks live in the snapshot; allocated are those of the process's whole life."""
    others = [*dict.fromkeys(measure.key for measure in MEASURES.values() if measure.key != "allocated"), HELD]
    usages = {"alloc": process.allocated, "inuse": snapshot.usage}
    usages |= {key: process.measures[key] for key in others if key in process.measures}
    # The labels' strings come first, so that they are numbered before the table of strings is written.
    texts = ["", *(text for labels in profile.stacks.label_sets for label in labels for text in label)]
    strings = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    with io.BufferedWriter(gzip.GzipFile("", "wb", 1, file, mtime=0), 1 << 20) as packed:
        packed.writelines(_description(profile, process, usages, strings))
        packed.writelines(_samples(profile.stacks, [*usages.values()], strings))


def _numbers(fields: dict[int, int]) -> bytes:
    return varints(*[part for number, value in fields.items() for part in (number << 3, value)])


def _mapping_ids(profile: Profile, program: str) -> dict[str, int]:
    """One for each module. pprof takes the first for the program."""
    modules = sorted({frame.module for _, frame in profile.stacks.native_frames()} - {""})
    first = next((path for path in modules if path.rpartition("/")[2] == program.rpartition("/")[2]), program)
    return {path: mapping for mapping, path in enumerate(dict.fromkeys([first, *modules]), 1)}


def _description(
    profile: Profile, process: Process, usages: dict[str, Usage], strings: dict[str, int]
) -> Iterator[bytes]:
    def string(text: str) -> int:
        return strings.setdefault(text, len(strings))

    for key in usages:
        for name, unit in (f"{key}_objects", "count"), (f"{key}_space", "bytes"):
            yield protobuf_field(_SAMPLE_TYPE, _numbers({1: string(name), 2: string(unit)}))
    command = process.command or profile.processes[0].command or ("",)
    mappings = _mapping_ids(profile, command[0])
    for path, mapping in mappings.items():
        # Without limits, addresses are the file's own. It has functions, files and lines, so pprof looks for no binary.
        names = {5: string(path), 6: string(profile.build_ids.get(path, ""))}
        yield protobuf_field(_MAPPING, _numbers({1: mapping, **names, 7: 1, 8: 1, 9: 1, 10: 1}))
    functions: dict[tuple[str, str], int] = {}
    for location, frame in enumerate([*profile.stacks.frames, UNKNOWN_FRAME], 1):
        function = functions.setdefault((frame.name, frame.file or frame.module), len(functions) + 1)
        line = protobuf_field(_LOCATION_LINE, varints(1 << 3, function, 2 << 3, frame.line))
        place = varints(1 << 3, location, 2 << 3, mappings.get(frame.module, 0), 3 << 3, frame.address)
        yield protobuf_field(_LOCATION, place + line)
    for (name, path), function in functions.items():
        yield protobuf_field(_FUNCTION, _numbers({1: function, 2: string(name), 4: string(path)}))
    yield _numbers({_TIME_NANOS: profile.started_unix_ns, _DURATION_NANOS: process.end.elapsed_ns or 0})
    yield _numbers({_DEFAULT_SAMPLE_TYPE: string("inuse_space")})
    yield from (_numbers({_COMMENT: string(note)}) for note in process.notes)
    yield from (protobuf_field(_STRING, printable(text).encode()) for text in strings)


def _samples(stacks: StackTable, usages: list[Usage], strings: dict[str, int]) -> Iterator[bytes]:
    """pprof sums the samples of one stack, so each measure's figures can stand apart."""
    # pprof wants the innermost frame first, so each stack is spelled backwards and then turned round.
    ids = [varints(location)[::-1] for location in range(1, len(stacks.frames) + 2)]
    labels = [
        b"".join(protobuf_field(_SAMPLE_LABEL, _numbers({1: strings[name], 2: strings[value]})) for name, value in each)
        for each in stacks.label_sets
    ]
    for place, usage in enumerate(usages):
        before, after = bytes(2 * place), bytes(2 * (len(usages) - place - 1))
        paths = spell_stacks(stacks.parents, stacks.frame_ids, ids, b"", usage.stacks)
        for path, (stack, size, count) in zip(paths, usage, strict=True):
            values = protobuf_field(_SAMPLE_VALUES, before + varints(count, size) + after)
            sample = protobuf_field(_SAMPLE_LOCATIONS, path[::-1]) + values + labels[stacks.twins.get(stack, 0)]
            yield protobuf_field(_SAMPLE, sample)
