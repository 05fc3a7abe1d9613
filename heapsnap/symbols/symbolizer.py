"""Resolves addresses from memory, else from the cache, else from the module's files."""

from __future__ import annotations

import marshal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from heapsnap.model.frame import Frame, FrameKind
from heapsnap.symbols.cache import Cache
from heapsnap.symbols.debug_files import open_debug_file
from heapsnap.symbols.elf import DamagedError, ElfFile, open_elf

if TYPE_CHECKING:
    from heapsnap.symbols.dwarf import Place
    from heapsnap.symbols.resolver import Resolver

# Raise the first number whenever an address would resolve differently.
_ADDRESSES_SUFFIX = f".addresses3-{marshal.version}"
_NAMELESS = (("", "", 0),)
_KERNEL_MODULES = ("linux-vdso", "linux-gate", "[vdso]")  # have no file


class Module(NamedTuple):
    """An executable or library, as the traced process saw it. Size and time identify one that has no build id."""

    path: str
    build_id: bytes = b""
    size_bytes: int = 0
    mtime_ns: int = 0


class Symbolizer:
    """Safe to call from several threads."""

    def __init__(self, thread_count: int = 1) -> None:
        self._thread_count = thread_count
        self._lock = threading.Lock()
        self._cache = Cache()
        self._modules: dict[Module, _ModuleSymbols] = {}

    @property
    def notes(self) -> list[str]:
        """A sentence for each module that could not be read."""
        with self._lock:
            return list(dict.fromkeys(symbols.note for symbols in self._modules.values() if symbols.note))

    def resolve(self, module: Module, addresses: Iterable[int]) -> dict[int, tuple[Frame, ...]]:
        """The frames at each address, outermost first: the function that holds it, then the calls inlined there.

        An address is that of the call's last byte as the file numbers it: return address - 1 - load bias.
        """
        wanted = list(addresses)
        with self._lock:
            if module not in self._modules:
                self._modules[module] = _ModuleSymbols(module, self._cache, self._thread_count)
            return self._modules[module].resolve(wanted)

    def load(self, module: Module) -> None:
        """Reads the files of a module that only the cache has answered for so far, since a rebuild may replace them."""
        with self._lock:
            if module in self._modules:
                self._modules[module].load()


class _ReplacedError(Exception):
    """Another build now has the module's path."""


class _ModuleSymbols:
    def __init__(self, module: Module, cache: Cache, thread_count: int) -> None:
        self.note = ""
        self._thread_count = thread_count
        self._module = module
        self._cache = cache
        self._key = ""  # of the cache's entries; empty until the files have been looked at
        self._resolver: Resolver | None = None
        self._has_tried_loading = False
        self._chains: dict[int, tuple[Place, ...]] = {}
        self._frames: dict[int, tuple[Frame, ...]] = {}

    def resolve(self, addresses: list[int]) -> dict[int, tuple[Frame, ...]]:
        new = set(addresses).difference(self._frames)
        if not new.issubset(self._chains):
            self._learn(new)
        path, native, inlined = self._module.path, FrameKind.NATIVE, FrameKind.INLINED
        for address in new:
            chain = self._chains.get(address, _NAMELESS)
            self._frames[address] = tuple(
                [Frame(*place, path, address, inlined if depth else native) for depth, place in enumerate(chain)]
            )
        return {address: self._frames[address] for address in addresses}

    def load(self) -> None:
        if self._resolver is None and not self._has_tried_loading:
            self._has_tried_loading = True
            with suppress(OSError, DamagedError, _ReplacedError):  # which matters only if a new address comes
                self._open(None)

    def _learn(self, addresses: set[int]) -> None:
        if self._resolver is None and not self.note and not self._module.path.startswith(_KERNEL_MODULES):
            with self._noting_failure():
                self._open(addresses)
        if self._resolver is not None and (missing := sorted(addresses.difference(self._chains))):
            self._chains.update(chains := self._resolver.chains(missing))
            if self._resolver.dwarf_is_damaged:
                self.note = f"The debug information of {self._module.path} is damaged, so it has no lines."
            else:
                self._cache.append(self._key + _ADDRESSES_SUFFIX, marshal.dumps(chains))

    def _open(self, addresses: set[int] | None) -> None:
        """Reads the cached addresses, and makes the resolver unless those are enough."""
        with open_elf(self._module.path) as elf:
            self._check_identity(elf)
            with open_debug_file(self._module.path, elf) as debug:
                if self._key != (key := _cache_key(elf, debug)):
                    self._key = key
                    for record in self._cache.read(key + _ADDRESSES_SUFFIX):
                        self._chains.update(marshal.loads(record))
                if addresses is None or not addresses.issubset(self._chains):
                    from heapsnap.symbols.resolver import Resolver

                    self._resolver = Resolver(elf, debug, self._cache, key, self._thread_count)

    def _check_identity(self, elf: ElfFile) -> None:
        module = self._module
        if module.build_id:
            # A recorder may keep only the start of a very long id.
            is_same = elf.build_id.startswith(module.build_id)
        else:
            is_same = (elf.size_bytes, elf.status.st_mtime_ns) == (module.size_bytes, module.mtime_ns)
        if not is_same:
            raise _ReplacedError

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
            return
        except FileNotFoundError:
            cause = "was deleted before its symbols were read"
        except _ReplacedError:
            cause = "was replaced before its symbols were read"
        except DamagedError:
            cause = "is damaged"
        except OSError as error:
            cause = f"cannot be read ({error.strerror})"
        self.note = f"{self._module.path} {cause}, so its code is shown by offset."


def _cache_key(elf: ElfFile, debug: ElfFile) -> str:
    """Stripping keeps the build id and a debug file may be installed later, so both files' sizes count too."""
    status = elf.status
    identity = elf.build_id[:64].hex() or f"{status.st_dev:x}.{status.st_ino:x}.{status.st_ctime_ns:x}"
    return f"{identity}-{elf.size_bytes:x}-{debug.size_bytes:x}"
