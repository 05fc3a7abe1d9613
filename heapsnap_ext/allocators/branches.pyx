"""Finds the direct calls and jumps to given addresses in a whole section, which is too long to decode."""

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy


def x86_64_branches_to(const unsigned char[::1] code not None, int64_t address, set targets not None):
    """The addresses that branch to a target. Other bytes look like such a branch once in billions."""
    cdef int64_t low = min(targets), high = max(targets), target
    cdef int32_t distance
    cdef Py_ssize_t at
    sources = []
    for at in range(1, code.shape[0] - 4):
        if code[at] & 0xfe == 0xe8 or (code[at] & 0xf0 == 0x80 and code[at - 1] == 0x0f):
            memcpy(&distance, &code[at + 1], 4)
            target = address + at + 5 + distance
            if low <= target <= high and target in targets:
                sources.append(address + at)
    return sources


def aarch64_branches_to(const unsigned char[::1] code not None, int64_t address, set targets not None):
    cdef int64_t low = min(targets), high = max(targets), target
    cdef uint32_t word
    cdef Py_ssize_t at
    sources = []
    for at in range(0, code.shape[0] - 3, 4):
        memcpy(&word, &code[at], 4)
        if word & 0x7c000000 == 0x14000000:  # b or bl
            target = address + at + (<int32_t>(word << 6) >> 4)
            if low <= target <= high and target in targets:
                sources.append(address + at)
    return sources
