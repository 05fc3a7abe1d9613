"""Sums tracemalloc's traces by stack. It makes no object for a trace, since tracemalloc may be tracing this too."""

from cpython cimport array
from libc.stdint cimport uint32_t, uintptr_t

import array

from heapsnap_ext.model.usage import Usage

cdef enum:
    RECENT = 4096


def sum_traces(list traces not None, stack_of):
    cdef array.array stacks = array.clone(array.array("I"), len(traces), False)
    cdef array.array sizes = array.clone(array.array("q"), len(traces), False)
    cdef array.array counts = array.clone(sizes, len(traces), False)
    # tracemalloc shares equal tuples of places, which are slow to hash. Each slot has the last row of one of them.
    cdef uintptr_t[::1] recent_places = array.array("L", [0]) * RECENT
    cdef uint32_t[::1] recent_rows = array.array("I", [0]) * RECENT
    cdef uint32_t[::1] recent_domains = array.array("I", [0]) * RECENT
    cdef size_t slot, rows = 0
    for domain, size_bytes, places, depth in traces:
        slot = (<uintptr_t><void *>places >> 4) % RECENT
        if recent_places[slot] != <uintptr_t><void *>places or recent_domains[slot] != <uint32_t>domain:
            stack = stack_of(places, depth is not None and depth > len(places), domain)
            recent_places[slot], recent_domains[slot] = <uintptr_t><void *>places, domain
            recent_rows[slot] = 0 if stack is None else rows + 1
            if stack is not None:
                stacks.data.as_uints[rows] = stack
                sizes.data.as_longlongs[rows] = counts.data.as_longlongs[rows] = 0
                rows += 1
        if recent_rows[slot]:
            sizes.data.as_longlongs[recent_rows[slot] - 1] += <long long>size_bytes
            counts.data.as_longlongs[recent_rows[slot] - 1] += 1
    return Usage.sum([Usage(stacks[:rows], sizes[:rows], counts[:rows])])
