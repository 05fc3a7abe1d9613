"""Opens the very file that a process has loaded, also after another has taken its path."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from heapsnap.symbols.elf import DamagedError, ElfFile, open_elf


class Module(NamedTuple):
    """An executable or library, as the traced process saw it. Size and time identify one that has no build id."""

    path: str
    build_id: bytes = b""
    size_bytes: int = 0
    mtime_ns: int = 0


class ReplacedError(OSError):
    """Another build now has the module's path."""


@contextmanager
def open_module(module: Module, pid: int = 0) -> Iterator[ElfFile]:
    """`pid` is that of a process which may still have it loaded. Raises what is wrong with the module's own path."""
    errors = []
    for path in _paths(module, pid):
        with ExitStack() as stack:
            try:
                elf = stack.enter_context(open_elf(path))
                _check_identity(elf, module)
            except (OSError, DamagedError) as error:
                errors.append(error)
                continue
            if not path.endswith(module.path):
                elf.path = module.path  # its debug files are beside that path, not in /proc
            yield elf
            return
    raise errors[0]


def _paths(module: Module, pid: int) -> Iterator[str]:
    yield module.path
    if pid:
        yield f"/proc/{pid}/root{module.path}"  # in a container
        yield f"/proc/{pid}/exe"
        yield from _mapped_files(pid, module.path)[:1]


def _mapped_files(pid: int, path: str) -> list[str]:
    """Only a privileged user may open these."""
    with suppress(OSError), os.scandir(f"/proc/{pid}/map_files") as links:
        names = path, os.path.realpath(path)
        return [link.path for link in links if os.readlink(link).removesuffix(" (deleted)") in names]
    return []


def _check_identity(elf: ElfFile, module: Module) -> None:
    if module.build_id:
        is_same = elf.build_id.startswith(module.build_id)  # the core keeps only the start of a very long id
    else:
        is_same = (elf.size_bytes, elf.status.st_mtime_ns) == (module.size_bytes, module.mtime_ns)
    if not is_same:
        raise ReplacedError
