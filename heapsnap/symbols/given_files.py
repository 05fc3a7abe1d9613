"""Finds binaries and debug files by build id among the files and folders that a user names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from heapsnap.errors import HeapsnapError
from heapsnap.symbols.elf import DamagedError, open_elf

_ET_REL = 1  # the type of .dwo files and of dwz's shared one, which belong to no module by themselves


class GivenFiles:
    def __init__(self, paths: Iterable[str], build_ids: Mapping[str, str]) -> None:
        """`build_ids` are the profile's. A file that is named, and is another build of a module, is refused."""
        self.mismatches: list[str] = []  # a sentence for each such file that was only in a folder
        self._files: defaultdict[bytes, list[tuple[bool, str]]] = defaultdict(list)
        self._ids_by_name = {os.path.basename(path): digits for path, digits in build_ids.items()}
        self._wanted = set(build_ids.values())
        for path in paths:
            if os.path.isdir(path):
                self._add_folder(path)
            else:
                self._add_named(path)

    def with_build_id(self, build_id: bytes) -> Iterator[str]:
        """Those with debug information come first."""
        return (path for _, path in sorted(self._files[build_id]))

    def _add_folder(self, folder: str) -> None:
        for parent, _, names in os.walk(folder):
            for path in filter(os.path.isfile, (os.path.join(parent, name) for name in sorted(names))):
                with suppress(OSError, DamagedError):
                    self.mismatches += filter(None, [self._add(path)])

    def _add_named(self, path: str) -> None:
        try:
            mismatch = self._add(path)
        except OSError as error:
            raise HeapsnapError(f"Cannot read {path!r}: {str(error.strerror).lower()}.") from error
        except DamagedError:
            raise HeapsnapError(f"{path!r} is no 64-bit ELF file; name a binary, a debug file or a folder.") from None
        if mismatch:
            raise HeapsnapError(mismatch)

    def _add(self, path: str) -> str:
        """Returns a sentence if the file has a module's name and is another build."""
        with open_elf(path) as elf:
            build_id = elf.build_id
            self._files[build_id].append((not elf.has_dwarf, os.path.abspath(path)))
            if elf.header.kind == _ET_REL or build_id.hex() in self._wanted:
                return ""
        name = os.path.basename(path)
        if expected := self._ids_by_name.get(name) or self._ids_by_name.get(os.path.splitext(name)[0]):
            found = f"its build id is {build_id.hex()}" if build_id else "it has no build id"
            return f"{path!r} is not the build that was recorded: {found}, and the profile needs {expected}."
        return ""
