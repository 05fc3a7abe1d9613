"""The core, linked into the interpreter. There is one session at a time; see core/hosts/embedded/tracing.h."""

from cpython cimport array
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy

from heapsnap_ext.collect cimport state as hs
from heapsnap_ext.base.unrecorded cimport set_pause_function

import array

from heapsnap_ext.model.usage import Usage


cdef extern from "hosts/embedded/tracing.h":
    enum:
        TRACING_STARTED, TRACING_UNKNOWN_PYTHON, TRACING_NO_ROOM, TRACING_NOT_PATCHED
    enum tracing_scope:
        TRACING_ALL_THREADS, TRACING_ONE_THREAD, TRACING_COUNTS_ONLY

    struct tracing_tally:
        hs.hs_totals totals, peak
        hs.hs_readings readings
        hs.hs_amount live, allocated
        int64_t start_ns
        bint is_copied, has_lost_blocks, has_caveats
        size_t row_count

    struct tracing_wishes:
        const char *label
        size_t label_bytes
        uint32_t *stacks
        long long *sizes
        long long *counts
        size_t row_limit
        int copy_file

    int tracing_new_file()
    int tracing_start(const hs.hs_config *config, int file, tracing_scope scope)
    void tracing_stop(bint is_forked)
    void tracing_count_only()
    void tracing_pause_thread(int step) noexcept nogil
    bint tracing_take_tally(tracing_tally *tally, const tracing_wishes *wishes)
    uint32_t tracing_stack_count()
    bint tracing_reset_peak()
    void tracing_scan()

STARTED, UNKNOWN_PYTHON = TRACING_STARTED, TRACING_UNKNOWN_PYTHON
NO_ROOM, NOT_PATCHED = TRACING_NO_ROOM, TRACING_NOT_PATCHED
ALL_THREADS, ONE_THREAD, COUNTS_ONLY = TRACING_ALL_THREADS, TRACING_ONE_THREAD, TRACING_COUNTS_ONLY
cdef size_t SPARE_ROWS = 1024  # threads without the GIL go on making stacks
set_pause_function(tracing_pause_thread)


def new_file():
    return tracing_new_file()


def start(bytes config not None, int file, tracing_scope scope):
    cdef hs.hs_config decoded
    if len(config) != sizeof(decoded):
        raise ValueError("this is not an hs_config")
    memcpy(&decoded, <char *>config, sizeof(decoded))
    return tracing_start(&decoded, file, scope)


def stop(bint is_forked=False):
    tracing_stop(is_forked)


def count_only():
    tracing_count_only()


def reset_peak():
    return tracing_reset_peak()


def scan():
    tracing_scan()


cdef class Tally:
    cdef readonly int64_t time, elapsed_ns, heap_bytes, extra_bytes, mapped_bytes, unseen_bytes, rss_bytes, peak_bytes
    cdef readonly int64_t live_blocks, allocated_bytes, allocated_blocks
    cdef readonly bint has_lost_blocks, has_caveats
    cdef readonly object usage


def tally(bytes label=None, bint wants_usage=False, int copy_file=-1):
    cdef tracing_tally seen
    cdef Tally result = Tally()
    cdef tracing_wishes wishes = tracing_wishes(NULL, 0, NULL, NULL, NULL, 0, copy_file)
    cdef array.array stacks = array.array("I"), sizes = array.array("q"), counts = array.array("q")
    if label:
        wishes.label, wishes.label_bytes = label, len(label)
    while True:
        if wants_usage:
            wishes.row_limit = tracing_stack_count() + SPARE_ROWS
            resize((stacks, sizes, counts), wishes.row_limit)
            wishes.stacks, wishes.sizes = stacks.data.as_uints, sizes.data.as_longlongs
            wishes.counts = counts.data.as_longlongs
        if not tracing_take_tally(&seen, &wishes):
            return None
        if not wants_usage or seen.row_count <= wishes.row_limit:
            break
        wishes.label = NULL  # it has been taken
    if copy_file >= 0 and not seen.is_copied:
        raise MemoryError
    if wants_usage:
        resize((stacks, sizes, counts), seen.row_count)
        result.usage = Usage(stacks, sizes, counts)
    result.time, result.elapsed_ns = seen.totals.time, seen.readings.clock_ns - seen.start_ns
    result.heap_bytes, result.extra_bytes = seen.totals.heap_bytes, seen.totals.extra_bytes
    result.mapped_bytes, result.rss_bytes = seen.readings.mapped_bytes, seen.readings.rss_bytes
    result.unseen_bytes = seen.readings.unseen_bytes
    result.peak_bytes, result.live_blocks = seen.peak.heap_bytes, seen.live.blocks
    result.allocated_bytes, result.allocated_blocks = seen.allocated.size_bytes, seen.allocated.blocks
    result.has_lost_blocks, result.has_caveats = seen.has_lost_blocks, seen.has_caveats
    return result


cdef resize(tuple columns, size_t rows):
    for column in columns:
        array.resize(column, rows)
