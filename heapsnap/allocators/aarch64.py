"""Reads 64-bit Arm code, and moves the one instruction that a branch replaces."""

import re
import struct
from collections.abc import Iterator

import capstone

from heapsnap.allocators.stubs import HOOK_AT, Fixup, RefusedError, Stub
from heapsnap_ext.allocators.branches import aarch64_branches_to as branches_to

__all__ = ["branch_targets", "branches_to", "make_stub", "references"]

_WORD = struct.Struct("=I")
_BRANCH, _LOAD_LITERAL, _ADR_X16, _BR_X17 = 0x14000000, 0x58000000, 0x10000010, 0xD61F0220
# A function's first instruction may have to stay, as the landing pad of indirect calls. This is what undoes each.
_LANDING_PADS = {0xD503245F: None, 0xD50324DF: None, 0xD503233F: 0xD50323BF, 0xD503237F: 0xD50323FF}  # bti, paci?sp
_OFFSET_BITS = {"cbz": 19, "cbnz": 19, "b.": 19, "tbz": 14, "tbnz": 14}
_LOAD = re.compile(r"x\d+, \[(x\d+)(?:, #(\w+))?\]$")

_decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
_decoder.skipdata = True


def _last_number(operands: str) -> int:
    return int(operands.rpartition("#")[2], 0) % 2**64


def _is_branch(mnemonic: str) -> bool:
    return mnemonic in ("b", "bl") or mnemonic.startswith(tuple(_OFFSET_BITS))


def branch_targets(code: bytes, address: int) -> Iterator[int]:
    for _, _, mnemonic, operands in _decoder.disasm_lite(code, address):
        if _is_branch(mnemonic):
            yield _last_number(operands)


def references(code: bytes, address: int) -> Iterator[int]:
    """Where it branches to, and the words that it loads, which may be slots that hold a function's address."""
    pages: dict[str, int] = {}
    for _, _, mnemonic, operands in _decoder.disasm_lite(code, address):
        if _is_branch(mnemonic):
            yield _last_number(operands)
        elif mnemonic == "adrp":
            pages[operands.partition(",")[0]] = _last_number(operands)
        elif mnemonic == "ldr" and (load := _LOAD.match(operands)) and load[1] in pages:
            yield pages[load[1]] + int(load[2] or "0", 0)


def make_stub(code: bytes, address: int, size_bytes: int) -> Stub:
    (first,) = _WORD.unpack_from(code)
    site_at, undoing = _WORD.size * (first in _LANDING_PADS), _LANDING_PADS.get(first)
    if site_at >= size_bytes:
        raise RefusedError("is shorter than a jump")
    stub = Stub(address + site_at, site_at, code[site_at : site_at + _WORD.size])
    if undoing:
        _add(stub, undoing)
    stub.hook_at = len(stub.code)
    _add(stub, _ADR_X16 | _offset(-stub.here, 19))
    _add(stub, _LOAD_LITERAL | 17 | _offset(HOOK_AT - stub.here, 19))
    _add(stub, _BR_X17)
    stub.original_at = len(stub.code)
    if undoing:
        _add(stub, first)
    _move(stub)
    return stub


def _add(stub: Stub, word: int) -> None:
    stub.code += _WORD.pack(word)


def _offset(distance_bytes: int, bits: int) -> int:
    return distance_bytes // 4 % (1 << bits) << 5


def _add_branch(stub: Stub, target: int) -> None:
    stub.add_fixed_up(Fixup.RELATIVE_26, _WORD.pack(_BRANCH | (target - stub.here) // 4 % 2**26))


def _move(stub: Stub) -> None:
    (word,), after = _WORD.unpack(stub.replaced), stub.site + _WORD.size
    _, _, mnemonic, operands = next(_decoder.disasm_lite(stub.replaced, stub.site))
    is_literal_load = mnemonic.startswith(("ldr", "prfm")) and "[" not in operands
    if mnemonic in ("bl", "blr", ".byte") or is_literal_load:
        raise RefusedError(f"starts with a {mnemonic} that cannot be moved")
    if mnemonic == "b":
        _add_branch(stub, _last_number(operands))
    elif _is_branch(mnemonic):
        bits = _OFFSET_BITS.get(mnemonic, _OFFSET_BITS["b."])
        _add(stub, word & ~_offset(-4, bits) | _offset(8, bits))
        _add_branch(stub, after)
        _add_branch(stub, _last_number(operands))
    elif mnemonic in ("adr", "adrp"):
        _add(stub, _LOAD_LITERAL | word & 31 | _offset(8, 19))
        _add_branch(stub, after)
        stub.add_fixed_up(Fixup.ABSOLUTE_64, struct.pack("=Q", _last_number(operands)))
    else:
        _add(stub, word)
        _add_branch(stub, after)
