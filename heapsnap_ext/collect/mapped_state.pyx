"""Reads what a state file says of a process's memory beside its heap."""

from cpython.bytearray cimport PyByteArray_AS_STRING
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from heapsnap_ext.collect cimport mapped
from heapsnap_ext.collect cimport state as hs
from heapsnap_ext.collect.state_file cimport fetch_header, read_region, write_field

from collections import namedtuple

from heapsnap_ext.collect.state_file import DamagedStateError

MAPPED, MAPPED_SHARED, SHARED_OBJECT = mapped.HS_MAPPED, mapped.HS_MAPPED_SHARED, mapped.HS_SHARED_OBJECT
THREAD_STACK, ARENA, UNCOUNTED = mapped.HS_THREAD_STACK, mapped.HS_ARENA, mapped.HS_UNCOUNTED
LEAST_UNSEEN_BYTES = mapped.HS_LEAST_UNSEEN_BYTES

Resident = namedtuple("Resident", "anonymous_bytes file_bytes shared_bytes peak_bytes")
Site = namedtuple(
    "Site", "stack kind reserved_bytes peak_reserved_bytes resident_bytes peak_resident_bytes at_unseen_peak_bytes"
)
Range = namedtuple("Range", "start end site")
Memory = namedtuple(
    "Memory",
    "shadow_leaves hashed_blocks malloc_granule_bits is_glibc first_break glibc_break start_anonymous_bytes "
    "heap_bytes live_bytes peak_live_bytes peak_ns unseen_bytes unnamed_bytes peak_unseen_bytes "
    "peak_with_unseen_bytes shared_object_bytes end end_profiler_bytes has_ended starts_late",
)


cdef int64_t amount(int64_t size_bytes) except -1:
    if size_bytes >> 56:
        raise DamagedStateError
    return size_bytes


cdef describe(const hs.hs_header *header):
    cdef mapped.hs_memory memory = header.memory
    cdef hs.hs_totals now = header.ledger.totals, peak = header.ledger.peak.totals
    cdef mapped.hs_resident end = memory.end
    return Memory(
        memory.shadow_leaves, memory.hashed_blocks, memory.malloc_granule_bits & 7, memory.is_glibc,
        memory.first_break, memory.glibc_break, amount(memory.start_anonymous_bytes),
        now.heap_bytes, now.heap_bytes + now.extra_bytes, peak.heap_bytes + peak.extra_bytes,
        header.ledger.peak.readings.clock_ns,
        amount(memory.unseen_bytes), amount(memory.unnamed_bytes), amount(memory.peak_unseen_bytes),
        amount(memory.peak_with_unseen_bytes), amount(memory.shared_object_bytes),
        Resident(*map(amount, (end.anonymous_bytes, end.file_bytes, end.shared_bytes, end.peak_bytes))),
        amount(memory.end_profiler_bytes), memory.has_ended,
        bool(header.flags & hs.HS_FORKED or header.attached_rss_bytes),
    )


cdef fetch_or_raise(int file, hs.hs_header *header):
    if not fetch_header(file, header):
        raise DamagedStateError


def read_memory(int file):
    cdef hs.hs_header header
    fetch_or_raise(file, &header)
    return describe(&header)


def memory_of(state):
    cdef hs.hs_header header
    cdef bytes data = state.header
    memcpy(&header, <char *>data, min(<size_t>len(data), sizeof(header)))
    return describe(&header)


cdef list decode_sites(const unsigned char[::1] data):
    cdef mapped.hs_site site
    cdef size_t index
    sites = []
    for index in range(data.shape[0] // sizeof(site)):
        memcpy(&site, &data[index * sizeof(site)], sizeof(site))
        amounts = (
            site.reserved_bytes, site.peak_reserved_bytes, site.resident_bytes, site.peak_resident_bytes,
            site.at_unseen_peak_bytes,
        )
        sites.append(Site(site.stack, site.kind, *map(amount, amounts)))
    return sites


def sites_of(state):
    return decode_sites(state.sites)


def read_sites(int file):
    cdef hs.hs_header header
    fetch_or_raise(file, &header)
    return decode_sites(read_region(file, &header, hs.HS_SITES, 0, header.site_count * sizeof(mapped.hs_site)))


def read_ranges(int file, uint64_t site_count):
    cdef hs.hs_header header
    fetch_or_raise(file, &header)
    data = read_region(file, &header, hs.HS_RANGES, 0, header.range_count * sizeof(mapped.hs_range))
    cdef mapped.hs_range each
    cdef uint64_t last_end = 0
    ranges = []
    for each in (<mapped.hs_range *>PyByteArray_AS_STRING(data))[: header.range_count]:
        if each.site < site_count and last_end <= each.start < each.end and not each.end >> 62:
            ranges.append(Range(each.start, each.end, each.site))
            last_end = each.end
    return ranges


def write_unseen(int file, int64_t unseen_bytes, int64_t unnamed_bytes):
    cdef hs.hs_header header
    header.memory.unseen_bytes, header.memory.unnamed_bytes = unseen_bytes, unnamed_bytes
    write_field(file, &header, &header.memory.unseen_bytes, 2 * sizeof(int64_t))
