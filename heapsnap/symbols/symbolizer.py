"""Resolves addresses from memory, else from the cache, else from the module's files."""

from __future__ import annotations

import marshal
import os
import threading
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from heapsnap.model.frame import Frame, FrameKind
from heapsnap.symbols.cache import Cache
from heapsnap.symbols.debug_files import Search, installed_debug_files, open_debug_file
from heapsnap.symbols.elf import THREAD_LOCALS, VARIABLES, DamagedError, ElfFile
from heapsnap.symbols.module_files import Module, ReplacedError, open_module

if TYPE_CHECKING:
    from heapsnap.symbols.dwarf import Place
    from heapsnap.symbols.resolver import Resolver
    from heapsnap.symbols.symbol_table import SymbolTable

# Raise the first number whenever an address would resolve differently.
_ENTRY_SUFFIX = f".addresses5-{marshal.version}"
_NAMELESS = (("", "", 0),)
_KERNEL_MODULES = ("linux-vdso", "linux-gate", "[vdso]")  # have no file


class Symbolizer:
    """Safe to call from several threads. A `pid` is that of a process which may still have the module loaded."""

    def __init__(self, thread_count: int = 1, search: Search = installed_debug_files) -> None:
        self._thread_count, self._search = thread_count, search
        self._lock = threading.Lock()
        self._cache = Cache()
        self._modules: dict[Module, _ModuleSymbols] = {}

    @property
    def notes(self) -> list[str]:
        """A sentence for each module that could not be read whole."""
        with self._lock:
            return list(dict.fromkeys(symbols.note for symbols in self._modules.values() if symbols.note))

    @property
    def build_ids(self) -> dict[str, str]:
        """Of the modules so far, by path. A path at which two builds were loaded is left out."""
        ids: dict[str, set[bytes]] = {}
        with self._lock:
            for module in self._modules:
                ids.setdefault(module.path, set()).add(module.build_id)
        return {path: found.pop().hex() for path, found in ids.items() if len(found) == 1 and b"" not in found}

    def resolve(self, module: Module, addresses: Iterable[int], pid: int = 0) -> dict[int, tuple[Frame, ...]]:
        """The frames at each address, outermost first: the function that holds it, then the calls inlined there.

        An address is that of the call's last byte as the file numbers it: return address - 1 - load bias.
        """
        wanted = list(addresses)
        with self._lock:
            return self._symbols_of(module).resolve(wanted, pid)

    def variable(self, module: Module, address: int, is_thread_local: bool = False) -> str:
        """The global that covers the address, or the thread-local that covers the offset; empty if none is known."""
        with self._lock, suppress(OSError, DamagedError):
            return self._symbols_of(module).variable(address, THREAD_LOCALS if is_thread_local else VARIABLES)
        return ""

    def load(self, module: Module, pid: int = 0) -> None:
        """Reads the files of a module that only the cache has answered for so far, since a rebuild may replace them."""
        with self._lock:
            if module in self._modules:
                self._modules[module].load(pid)

    def _symbols_of(self, module: Module) -> _ModuleSymbols:
        if module not in self._modules:
            self._modules[module] = _ModuleSymbols(module, self._cache, self._search, self._thread_count)
        return self._modules[module]


class _ModuleSymbols:
    def __init__(self, module: Module, cache: Cache, search: Search, thread_count: int) -> None:
        self.note = ""
        self._module, self._cache, self._search, self._thread_count = module, cache, search, thread_count
        self._entry = ""  # in the cache; empty until the files have been opened
        self._resolver: Resolver | None = None
        self._has_tried_loading = False
        self._chains: dict[int, tuple[Place, ...]] = {}
        self._frames: dict[int, tuple[Frame, ...]] = {}
        self._variables_entry = ""
        self._variables: dict[tuple[tuple[int, ...], int], str] = {}
        self._variable_tables: dict[tuple[int, ...], SymbolTable] = {}

    def resolve(self, addresses: list[int], pid: int) -> dict[int, tuple[Frame, ...]]:
        new = set(addresses).difference(self._frames)
        if not new.issubset(self._chains) and not self._module.path.startswith(_KERNEL_MODULES):
            self._learn(new, pid)
        path, native, inlined = self._module.path, FrameKind.NATIVE, FrameKind.INLINED
        for address in new:
            chain = self._chains.get(address, _NAMELESS)
            self._frames[address] = tuple(
                [Frame(*place, path, address, inlined if depth else native) for depth, place in enumerate(chain)]
            )
        return {address: self._frames[address] for address in addresses}

    def variable(self, address: int, kinds: tuple[int, ...]) -> str:
        if not self._variables_entry:
            with open_module(self._module) as elf, open_debug_file(elf, self._search) as debug:
                self._variables_entry = f"{_entry_name(self._module, elf, debug)}.variables"
            known = map(marshal.loads, self._cache.read(self._variables_entry))
            self._variables = {(its_kinds, its_address): name for its_kinds, its_address, name in known}
        if (kinds, address) not in self._variables:
            from heapsnap.symbols.demangle import demangle
            from heapsnap.symbols.symbol_table import SymbolTable, symbols_of

            if kinds not in self._variable_tables:
                with open_module(self._module) as elf, open_debug_file(elf, self._search) as debug:
                    self._variable_tables[kinds] = SymbolTable(symbols_of(elf, debug, kinds))
            name = self._variables[kinds, address] = demangle(self._variable_tables[kinds].name(address))
            self._cache.append(self._variables_entry, marshal.dumps((kinds, address, name)))
        return self._variables[kinds, address]

    def load(self, pid: int) -> None:
        if self._resolver is None and not self._has_tried_loading:
            self._has_tried_loading = True
            with suppress(OSError, DamagedError):  # which matters only if a new address comes
                self._open(None, pid)

    def _learn(self, addresses: set[int], pid: int) -> None:
        if self._resolver is None and not self.note:
            try:
                self._open(addresses, pid)
            except (OSError, DamagedError) as error:
                # Whoever read this build while it was there, such as the run's supervisor, has left its answers.
                self._read_cache(self._cache.newest(_entry_prefix(self._module), _ENTRY_SUFFIX))
                if not addresses.issubset(self._chains):
                    self.note = f"{self._module.path} {_cause(error)}, so its code is shown by offset."
        if self._resolver is not None and (missing := sorted(addresses.difference(self._chains))):
            self._chains.update(chains := self._resolver.chains(missing))
            if defect := self._resolver.defect:
                self.note = f"The debug information of {self._module.path} {defect}."
            else:
                self._cache.append(self._entry, marshal.dumps(chains))

    def _open(self, addresses: set[int] | None, pid: int) -> None:
        """Reads the cached addresses, and makes the resolver unless those are enough."""
        with open_module(self._module, pid) as elf, open_debug_file(elf, self._search) as debug:
            if self._entry != (entry := _entry_name(self._module, elf, debug)):
                self._entry = entry
                self._read_cache(entry)
            if addresses is None or not addresses.issubset(self._chains):
                from heapsnap.symbols.resolver import Resolver

                self._resolver = Resolver(elf, debug, self._search, self._thread_count)

    def _read_cache(self, entry: str) -> None:
        for record in self._cache.read(entry) if entry else ():
            self._chains.update(marshal.loads(record))


def _cause(error: OSError | DamagedError) -> str:
    if isinstance(error, DamagedError):
        return "is damaged"
    if isinstance(error, FileNotFoundError | ReplacedError):
        return f"was {'replaced' if isinstance(error, ReplacedError) else 'deleted'} before its symbols were read"
    return f"cannot be read ({error.strerror})"


def _entry_prefix(module: Module) -> str:
    """What can be told without the files."""
    without_id = f"{zlib.crc32(os.fsencode(module.path)):x}.{module.size_bytes:x}.{module.mtime_ns:x}"
    return f"{module.build_id[:64].hex() or without_id}-"


def _entry_name(module: Module, elf: ElfFile, debug: ElfFile) -> str:
    """Stripping keeps the build id and a debug file may be installed later, so both files' sizes count too."""
    status = elf.status
    inode = "" if module.build_id else f"{status.st_dev:x}.{status.st_ino:x}.{status.st_ctime_ns:x}-"
    return f"{_entry_prefix(module)}{inode}{elf.size_bytes:x}-{debug.size_bytes:x}{_ENTRY_SUFFIX}"
