"""Tunes malloc for a short command of ours, where page faults would be a third of the work on a large profile."""

from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc
from posix.mman cimport MADV_HUGEPAGE, madvise


cdef extern from "<malloc.h>":
    enum:
        M_MMAP_THRESHOLD
        M_TRIM_THRESHOLD
    int mallopt(int parameter, int value)

cdef enum:
    HUGE_PAGE_BYTES = 2 << 20
    BLOCK_BYTES = 30 << 20  # M_MMAP_THRESHOLD goes no higher than 32 MiB
    BLOCKS = 2


def expect_large_arrays():
    cdef void *blocks[BLOCKS]
    cdef uintptr_t start
    mallopt(M_MMAP_THRESHOLD, BLOCK_BYTES + HUGE_PAGE_BYTES)
    mallopt(M_TRIM_THRESHOLD, 4 * BLOCKS * BLOCK_BYTES)
    for index in range(BLOCKS):
        blocks[index] = malloc(BLOCK_BYTES)
        if blocks[index]:
            start = (<uintptr_t>blocks[index] | (HUGE_PAGE_BYTES - 1)) + 1
            madvise(<void *>start, BLOCK_BYTES - HUGE_PAGE_BYTES, MADV_HUGEPAGE)
    for index in range(BLOCKS):
        free(blocks[index])
