"""The footprint, and the history of mapped memory, in a .hs file's JSON."""

from typing import Any

from heapsnap.formats.hs_checks import fields, list_of, records, require
from heapsnap.model.footprint import Footprint, FootprintParts, FootprintReading, Keeper, MappedReading
from heapsnap_ext.model.usage import Usage


def encode_footprint(footprint: Footprint) -> dict[str, object]:
    return footprint._asdict() | {"peak": footprint.peak._asdict(), "end": footprint.end._asdict()}


def decode_footprint(entry: Any) -> Footprint:
    return Footprint(
        timeline=tuple(map(FootprintReading._make, records(entry["timeline"], int, int))),
        peak=_parts(entry["peak"]),
        end=_parts(entry["end"]),
        keeper=Keeper(entry["keeper"]),
        **fields(entry, {"peak_elapsed_ns": int}),
    )


def _parts(entry: Any) -> FootprintParts:
    parts = FootprintParts._make(entry[name] for name in FootprintParts._fields)
    require(min(list_of([part for part in parts if part is not None], int), default=0) >= 0)
    return parts


def encode_history(history: tuple[MappedReading, ...]) -> list[object]:
    return [[elapsed_ns, [row[:2] for row in changes]] for elapsed_ns, changes in history]


def decode_history(entry: Any, stack_count: int) -> tuple[MappedReading, ...]:
    history = []
    for elapsed_ns, rows in records(entry, int, list):
        require(elapsed_ns >= 0 and all(0 <= stack < stack_count for stack, _ in records(rows, int, int)))
        history.append(MappedReading(elapsed_ns, Usage.from_rows((stack, size, 0) for stack, size in rows)))
    return tuple(history)
