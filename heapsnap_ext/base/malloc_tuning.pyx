"""Tunes malloc for a command of ours, where page faults would be a third of the work on a large profile."""

cdef extern from "<malloc.h>":
    enum:
        M_MMAP_MAX
        M_TRIM_THRESHOLD
    int mallopt(int parameter, int value)


# Not huge pages: a virtual machine that hands free memory back to its host is slower to provide those.
def expect_large_arrays():
    mallopt(M_MMAP_MAX, 0)
    mallopt(M_TRIM_THRESHOLD, 256 << 20)
