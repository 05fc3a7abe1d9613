"""Tunes malloc for a short command of ours, where page faults would be a third of the work on a large profile."""

from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc
from posix.mman cimport MADV_HUGEPAGE, madvise


cdef extern from "<malloc.h>":
    enum:
        M_MMAP_MAX
        M_TRIM_THRESHOLD
    int mallopt(int parameter, int value)

cdef enum:
    HUGE_PAGE_BYTES = 2 << 20
    BLOCK_BYTES = 30 << 20  # two fit in the 64 MiB of a thread's heap
    BLOCKS = 2


def expect_large_arrays():
    cdef void *blocks[BLOCKS]
    cdef uintptr_t start
    mallopt(M_MMAP_MAX, 0)
    mallopt(M_TRIM_THRESHOLD, 4 * BLOCKS * BLOCK_BYTES)
    for index in range(BLOCKS):
        blocks[index] = malloc(BLOCK_BYTES)
        if blocks[index]:
            start = (<uintptr_t>blocks[index] | (HUGE_PAGE_BYTES - 1)) + 1
            madvise(<void *>start, BLOCK_BYTES - HUGE_PAGE_BYTES, MADV_HUGEPAGE)
    for index in range(BLOCKS):
        free(blocks[index])
