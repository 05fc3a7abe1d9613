"""Finds what -gsplit-dwarf keeps outside a module: in a .dwo file for each unit, or in one .dwp package."""

from __future__ import annotations

import os
import struct
from collections import defaultdict
from contextlib import suppress

from heapsnap.symbols.elf import DamagedError, Elf, open_elf
from heapsnap_ext.symbols.units import Sections, Unit

_SECTIONS = ("info", "abbrev", "str", "str_offsets", "rnglists")
_INDEX_HEADER = struct.Struct("=H2xIII")  # version, and the numbers of columns, rows and slots
# The sections that a package's columns stand for (DW_SECT_*). GNU's version 2 has no range lists.
_COLUMNS = {1: "info", 3: "abbrev", 6: "str_offsets"}
_COLUMNS_FROM_VERSION_5 = _COLUMNS | {8: "rnglists"}


class SplitUnits:
    def __init__(self, debug_path: str) -> None:
        self._debug_path = debug_path
        self._package: _Package | None = None
        for path in dict.fromkeys([debug_path, debug_path.removesuffix(".debug")]):
            with suppress(OSError, DamagedError, struct.error), open_elf(f"{path}.dwp") as file:
                self._package = _Package(file)

    def find(self, skeleton: Unit) -> Unit | None:
        """A unit's id is a hash of its contents, so the file of another build is never taken."""
        with suppress(ValueError):
            if self._package and (unit := Sections(self._package.part(skeleton.split_id)).split_unit(skeleton)):
                return unit
        folder, name = os.path.dirname(self._debug_path), skeleton.split_name
        for path in os.path.join(skeleton.directory, name), os.path.join(folder, name), _beside(folder, name):
            with suppress(OSError, ValueError), open_elf(path) as file:
                if unit := Sections(_read_sections(file)).split_unit(skeleton):
                    return unit
        return None


class _Package:
    """DWARF 5, section 7.3.5."""

    def __init__(self, file: Elf) -> None:
        self._contents, index = _read_sections(file), file.dwarf("cu_index")
        version, column_count, row_count, slot_count = _INDEX_HEADER.unpack_from(index)
        cell_count = row_count * column_count
        ids = struct.unpack_from(f"={slot_count}Q", index, _INDEX_HEADER.size)
        rows = struct.unpack_from(f"={slot_count}I", index, _INDEX_HEADER.size + 8 * slot_count)
        cells = struct.unpack_from(f"={column_count + 2 * cell_count}I", index, _INDEX_HEADER.size + 12 * slot_count)
        names = _COLUMNS_FROM_VERSION_5 if version >= 5 else _COLUMNS
        # The cells are a row of column kinds, then the rows of offsets from 1 on, then the rows of sizes.
        self._parts = {
            unit_id: {
                names[kind]: (cells[at], cells[at + cell_count])
                for at, kind in enumerate(cells[:column_count], row * column_count)
                if kind in names
            }
            for unit_id, row in zip(ids, rows, strict=True)
            if 0 < row <= row_count
        }

    def part(self, unit_id: int) -> dict[str, bytes]:
        """The sections that one unit's .dwo file had."""
        contents = defaultdict(bytes, {"str": self._contents["str"]})
        for name, (offset, size_bytes) in self._parts.get(unit_id, {}).items():
            contents[name] = self._contents[name][offset : offset + size_bytes]
        return contents


def _beside(folder: str, path: str) -> str:
    return os.path.join(folder, os.path.basename(path))


def _read_sections(file: Elf) -> dict[str, bytes]:
    return defaultdict(bytes, {name: file.dwarf(f"{name}.dwo") for name in _SECTIONS})
