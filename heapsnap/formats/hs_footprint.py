"""The footprint in a .hs file's JSON."""

from typing import Any

from heapsnap.formats.hs_checks import fields, list_of, records, require
from heapsnap.model.footprint import Footprint, FootprintParts, FootprintReading


def encode_footprint(footprint: Footprint) -> dict[str, object]:
    return footprint._asdict() | {"peak": footprint.peak._asdict(), "end": footprint.end._asdict()}


def decode_footprint(entry: Any) -> Footprint:
    return Footprint(
        timeline=tuple(map(FootprintReading._make, records(entry["timeline"], int, int))),
        peak=_parts(entry["peak"]),
        end=_parts(entry["end"]),
        **fields(entry, {"peak_elapsed_ns": int}),
    )


def _parts(entry: Any) -> FootprintParts:
    parts = FootprintParts._make(entry[name] for name in FootprintParts._fields)
    require(min(list_of([part for part in parts if part is not None], int), default=0) >= 0)
    return parts
