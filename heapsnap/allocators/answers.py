"""Answers the core's question about a module: in the supervisor, or as the program that the API's core runs."""

import os
import struct
import sys
from collections.abc import Sequence

from heapsnap.allocators.planner import plan
from heapsnap.symbols.cache import Cache
from heapsnap.symbols.elf import DamagedError, Elf, ElfFile
from heapsnap.symbols.module_files import Module, open_module

_IDENTITY = struct.Struct("=QQ")  # the file's size and time; its path follows


def answer(question: bytes, pid: int, named_allocators: Sequence[str]) -> bytes | None:
    try:
        module = Module(os.fsdecode(question[_IDENTITY.size :]), b"", *_IDENTITY.unpack_from(question))
        with open_module(module, pid) as elf:
            return _packed_plan(elf, named_allocators)
    except (OSError, DamagedError, struct.error):
        return None


def _packed_plan(elf: Elf, named_allocators: Sequence[str]) -> bytes:
    Cache()  # makes the folder in which the core keeps the answer
    return plan(elf, named_allocators).pack()


if __name__ == "__main__":
    sys.stdout.buffer.write(_packed_plan(ElfFile("", sys.stdin.fileno()), sys.argv[1].splitlines()))
