"""Finds the compilation unit that describes an address, without reading the units. A unit is known by its offset."""

import struct
import sys
from bisect import bisect_right
from collections.abc import Iterator

LENGTH_BYTES = 4
_RANGES_HEADER, _ADDRESSES_HEADER = struct.Struct("=4xHIBB4x"), struct.Struct("=4xHBB")
_ROOT_ENTRY = slice(12, 76)  # of a DWARF 5 unit, as far as Clang's reaches


class UnitIndex:
    """It may name a wrong unit for code whose own is not among `units`, so those have to be in every excerpt."""

    def __init__(self, info: bytes, ranges: bytes, addresses: bytes) -> None:
        listed = list(_listed_starts(ranges))
        self.units = {unit for unit, _ in listed}
        indexed = [(unit, starts) for unit, starts in _indexed_starts(info, addresses) if unit not in self.units]
        self.uncertain = {unit for unit, _ in indexed}  # they also have the addresses of functions that they only name
        self.units |= self.uncertain
        self._owners: dict[int, int] = {}  # by the address at which some of its code begins
        for unit, starts in listed + indexed:
            # Of several copies of an inline function, the linker keeps the first.
            self._owners |= dict.fromkeys([start for start in starts if start not in self._owners], unit)
        self._starts = sorted(self._owners)
        self.covered_bytes = sum(end_of(info, unit) - unit for unit in set(self._owners.values()))

    def unit_at(self, address: int) -> int:
        return self._owners[self._starts[max(bisect_right(self._starts, address) - 1, 0)]]


def end_of(section: bytes, start: int) -> int:
    """Of the unit or table that starts there. In 64-bit DWARF it is past the section's end."""
    return start + LENGTH_BYTES + int.from_bytes(section[start : start + LENGTH_BYTES], sys.byteorder)


def _parts(section: bytes, header_bytes: int) -> Iterator[tuple[int, memoryview]]:
    start = 0
    while start + header_bytes <= (end := end_of(section, start)) <= len(section):
        yield start, memoryview(section)[start:end]
        start = end


def _listed_starts(ranges: bytes) -> Iterator[tuple[int, list[int]]]:
    """From .debug_aranges, which GCC and rustc write."""
    for _, table in _parts(ranges, _RANGES_HEADER.size):
        version, unit, *sizes = _RANGES_HEADER.unpack_from(table)
        if (version, *sizes, len(table) % 16) == (2, 8, 0, 0):
            yield unit, [start for start, size in struct.iter_unpack("=QQ", table[_RANGES_HEADER.size :]) if size]


def _indexed_starts(info: bytes, addresses: bytes) -> Iterator[tuple[int, list[int]]]:
    """From .debug_addr, where Clang puts each function's start. The tables are in their units' order, and a unit's
    root entry has the offset of its table's first address.
    """
    units = _parts(info, _ROOT_ENTRY.start)
    for offset, table in _parts(addresses, _ADDRESSES_HEADER.size):
        base = (offset + _ADDRESSES_HEADER.size).to_bytes(LENGTH_BYTES, sys.byteorder)
        unit = next((start for start, unit in units if base in bytes(unit[_ROOT_ENTRY])), None)
        if unit is not None and (*_ADDRESSES_HEADER.unpack_from(table), len(table) % 8) == (5, 8, 0, 0):
            yield unit, table[_ADDRESSES_HEADER.size :].cast("Q").tolist()
