# What Cython needs of core/state/mapped.h.

from libc.stdint cimport int64_t, uint32_t, uint64_t


cdef extern from "state/mapped.h" nogil:
    enum:
        HS_MAPPED, HS_MAPPED_SHARED, HS_SHARED_OBJECT, HS_THREAD_STACK, HS_ARENA, HS_UNCOUNTED, HS_LEAST_UNSEEN_BYTES

    struct hs_range:
        uint64_t start, end, site

    struct hs_site:
        uint32_t stack, kind
        int64_t reserved_bytes, peak_reserved_bytes, resident_bytes, peak_resident_bytes, at_unseen_peak_bytes

    struct hs_resident:
        int64_t anonymous_bytes, file_bytes, shared_bytes, peak_bytes

    struct hs_memory:
        uint64_t shadow_leaves, hashed_blocks, first_break, glibc_break
        uint32_t malloc_granule_bits
        bint is_glibc, has_ended
        int64_t start_anonymous_bytes, peak_unseen_bytes, peak_with_unseen_bytes, shared_object_bytes
        int64_t unseen_bytes, unnamed_bytes, end_profiler_bytes
        hs_resident end

    int64_t total_unseen_bytes(const hs_memory *memory)
