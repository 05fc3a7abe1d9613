"""A plan as the core reads it; see the core's allocators/plan.h."""

import struct
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag
from typing import NamedTuple

from heapsnap.allocators.signatures import PARAMETERS, Role, Signature

_ENTRY = struct.Struct("=32xQ5B8B8s27s96sQ")
_HEADER = struct.Struct("=8xII496s")
CODE_AT, HOOK_AT, SELF_AT = 88, 8, 16  # offsets in an entry
_ABSENT, _MOST_FIXUPS, _CODE_BYTES, _REFUSAL_BYTES = 255, 4, 96, 495


class RefusedError(Exception):
    """A function cannot be patched safely. The message says why."""


class Fixup(IntEnum):
    RELATIVE_32 = 1
    RELATIVE_26 = 2
    ABSOLUTE_64 = 3


class Trait(IntFlag):
    KEEPS_REGISTERS = 1
    IS_POOL = 2
    IS_STANDARD = 4


class Shared(NamedTuple):
    """What all entries of one allocator have."""

    traits: Trait
    number: int = 0  # of its --allocator
    visitor: int = 0  # the address of its function that goes through a heap's blocks


@dataclass
class Stub:
    """The code that a patched function jumps to. It is written as if the entry lay at the module's address 0."""

    site: int  # where the jump goes in
    site_at: int  # the same, from the start of the function
    replaced: bytes = b""
    code: bytearray = field(default_factory=bytearray)
    hook_at: int = 0  # the offset in `code` that enters the hook, with the registers as at the function's start
    original_at: int = 0  # the offset that does what the function did
    fixups: list[tuple[Fixup, int]] = field(default_factory=list)

    @property
    def here(self) -> int:
        return CODE_AT + len(self.code)

    def add_fixed_up(self, kind: Fixup, data: bytes) -> None:
        self.fixups.append((kind, len(self.code)))
        self.code += data

    def pack(self, signature: Signature, shared: Shared) -> bytes:
        if len(self.fixups) > _MOST_FIXUPS or len(self.code) > _CODE_BYTES:
            raise RefusedError("starts with too many branches")
        positions = [_ABSENT if (at := signature.position(name)) is None else at for name in PARAMETERS]
        offsets = len(self.replaced), self.hook_at, self.original_at, self.site_at
        numbers = signature.role, shared.traits, shared.number, 0, *offsets
        fixups = bytes(byte for fixup in self.fixups for byte in fixup)
        return _ENTRY.pack(self.site, *positions, *numbers, fixups, self.replaced, bytes(self.code), shared.visitor)


@dataclass
class Plan:
    entries: dict[int, tuple[Role, bytes]] = field(default_factory=dict)  # packed, by their functions' addresses
    named_allocators: int = 0  # a bit for each --allocator that the module has
    refusals: list[str] = field(default_factory=list)

    def pack(self) -> bytes:
        refusals = "; ".join(self.refusals).encode(errors="replace")[:_REFUSAL_BYTES]
        header = _HEADER.pack(len(self.entries), self.named_allocators, refusals)
        return header + b"".join(entry for _, entry in sorted(self.entries.values()))
