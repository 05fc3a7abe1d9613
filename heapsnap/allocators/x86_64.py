"""Reads x86-64 code, and moves the instructions that a five-byte jump replaces."""

import re
import struct
from collections.abc import Iterator

import capstone
from capstone import x86

from heapsnap.allocators.stubs import HOOK_AT, SELF_AT, Fixup, RefusedError, Stub
from heapsnap_ext.allocators.branches import x86_64_branches_to as branches_to

__all__ = ["branch_targets", "branches_to", "make_stub", "references"]

_JUMP_BYTES = 5
_LANDING_PAD = b"\xf3\x0f\x1e\xfa"  # endbr64
_SHORT_PUSHES = re.compile(rb"[\x50-\x53\x55-\x57]*")
_RIP_RELATIVE = re.compile(r"\[rip ([+-]) (\w+)\]")

_decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
_decoder.skipdata = True
_detailed_decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
_detailed_decoder.detail = True


def _target(mnemonic: str, operands: str) -> int | None:
    is_branch = mnemonic.removeprefix("bnd ").startswith(("j", "call", "loop"))
    return int(operands, 0) if is_branch and operands[:1].isdecimal() else None


def branch_targets(code: bytes, address: int) -> Iterator[int]:
    for _, _, mnemonic, operands in _decoder.disasm_lite(code, address):
        if (target := _target(mnemonic, operands)) is not None:
            yield target


def references(code: bytes, address: int) -> Iterator[int]:
    """Where it branches to, and the words that it loads, which may be slots that hold a function's address."""
    for start, size_bytes, mnemonic, operands in _decoder.disasm_lite(code, address):
        if (target := _target(mnemonic, operands)) is not None:
            yield target
        elif (found := _RIP_RELATIVE.search(operands)) and mnemonic != "lea":
            yield start + size_bytes + int(found[1] + found[2], 0)


def make_stub(code: bytes, address: int, size_bytes: int) -> Stub:
    """`code` starts a function of `size_bytes`, and goes on into its padding.

    While the core patches, it holds threads back with a two-byte jump, which may replace only one instruction. So the
    jump goes in after any one-byte pushes, and the stub undoes them.
    """
    pushes_at = len(_LANDING_PAD) * code.startswith(_LANDING_PAD)
    pushes = found[0] if (found := _SHORT_PUSHES.match(code, pushes_at, size_bytes)) else b""
    site_at = pushes_at + len(pushes)
    stub = Stub(address + site_at, site_at)
    if pushes:
        stub.code += b"\x48\x8d\x64\x24" + bytes([8 * len(pushes)])  # lea rsp, [rsp + N]
    stub.hook_at = len(stub.code)
    stub.code += b"\xff\x35" + struct.pack("=i", SELF_AT - stub.here - 6)  # push [self]
    stub.code += b"\xff\x25" + struct.pack("=i", HOOK_AT - stub.here - 6)  # jmp [hook]
    stub.original_at = len(stub.code)
    stub.code += pushes
    for instruction in _detailed_decoder.disasm(code[site_at:], stub.site):
        is_padding = instruction.address >= address + size_bytes
        if is_padding and instruction.mnemonic not in ("nop", "int3"):
            break
        if not stub.replaced and instruction.size == 1 and instruction.mnemonic != "ret":
            raise RefusedError("starts with an instruction of one byte")
        stub.replaced += instruction.bytes
        if not is_padding:
            _move(instruction, stub)
        if len(stub.replaced) >= _JUMP_BYTES:
            _add_relative(stub, b"\xe9", stub.site + len(stub.replaced))
            return stub
    raise RefusedError("is shorter than a jump")


def _add_relative(stub: Stub, before: bytes, target: int, after: bytes = b"") -> None:
    """Adds an instruction that has the distance to `target` in its middle."""
    stub.code += before
    stub.add_fixed_up(Fixup.RELATIVE_32, struct.pack("=I", (target - stub.here - 4 - len(after)) % 2**32))
    stub.code += after


def _move(instruction: capstone.CsInsn, stub: Stub) -> None:
    data, end = bytes(instruction.bytes), instruction.address + instruction.size
    target = _target(instruction.mnemonic, instruction.op_str)
    opcode = instruction.opcode[1] if instruction.opcode[0] == 0x0F else instruction.opcode[0]
    if instruction.id == x86.X86_INS_CALL and target is not None:
        # The callee must return into the function, where unwinders find its frame.
        _add_relative(stub, b"\x4c\x8d\x1d", end)  # lea r11, [end]
        _add_relative(stub, b"\x41\x53\xe9", target)  # push r11; jmp
    elif instruction.id == x86.X86_INS_JMP and target is not None:
        _add_relative(stub, b"\xe9", target)
    elif target is not None and opcode & 0xF0 in (0x70, 0x80):
        _add_relative(stub, bytes([0x0F, 0x80 | opcode & 0x0F]), target)
    elif target is not None or instruction.id in (x86.X86_INS_CALL, x86.X86_INS_SYSCALL):
        raise RefusedError(f"starts with a {instruction.mnemonic} that cannot be moved")
    elif any(each.type == x86.X86_OP_MEM and each.mem.base == x86.X86_REG_RIP for each in instruction.operands):
        at = instruction.modrm_offset + 1
        if data[at : at + 4] != struct.pack("=i", instruction.disp):
            raise RefusedError("starts with an address that cannot be moved")
        _add_relative(stub, data[:at], end + instruction.disp, data[at + 4 :])
    else:
        stub.code += data
