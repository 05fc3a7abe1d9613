"""Reads a process's state file, and writes the few words that are not the core's."""

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset
from posix.unistd cimport pread

from heapsnap_ext.collect cimport state as hs

import os
from collections import namedtuple

STATE_VARIABLE = hs.HS_STATE_VARIABLE.decode()
CONFIG_FILE = hs.HS_CONFIG_FILE.decode()
MAGIC = hs.HS_MAGIC
MOST_STACKS = (1 << hs.HS_STACK_BITS) // 8 * 7  # the rest is for stacks that are cut shorter
MOST_SKIP_BYTES = hs.HS_SKIP_BYTES - 1
MOST_QUERY_BYTES = hs.HS_QUERY_BYTES - 2
EXITED, EXECED, DETACHED = hs.HS_EXITED, hs.HS_EXECED, hs.HS_DETACHED
STOP_NO_ROOM, STOP_STUCK, STOP_ABANDONED = hs.HS_STOP_NO_ROOM, hs.HS_STOP_STUCK, hs.HS_STOP_ABANDONED
COUNT, LOOK_AT_CALLER, IGNORE = hs.HS_COUNT_IT, hs.HS_ASK_ABOUT_CALLER, hs.HS_IGNORE_IT
UNSEEN_NAMESPACE = hs.HS_UNSEEN_NAMESPACE
UNKNOWN_PYTHON, TOO_MANY_STACKS = hs.HS_UNKNOWN_PYTHON, hs.HS_TOO_MANY_STACKS
UNANSWERED, FORKED, OPEN_FREE_LISTS = hs.HS_UNANSWERED, hs.HS_FORKED, hs.HS_OPEN_FREE_LISTS
TRACEMALLOC, TRACES_CLEARED, LOST_CHILDREN = hs.HS_TRACEMALLOC, hs.HS_TRACES_CLEARED, hs.HS_LOST_CHILDREN

StateCopy = namedtuple("StateCopy", "header counters history snapshots sites churn rings last_stamp")


class DamagedStateError(Exception):
    """The file is not as the core leaves it; the program may have written over it."""


def encode_config(
    *, sample_bytes, depth, max_snapshots, max_stacks, heap_admin_bytes, alignment_bytes, supervisor_pid, root_pid,
    by_wall_time, heap, stacks, pages_as_heap, native, trace_children, has_ignore_fns, beside_tracemalloc,
    cycles_are_synchronised, holders, bytes skip_patterns, bytes allocator_query,
):
    cdef hs.hs_config config
    memset(&config, 0, sizeof(config))
    config.magic, config.sample_bytes, config.depth = hs.HS_MAGIC, sample_bytes, depth
    config.max_snapshots, config.max_stacks = max_snapshots, max_stacks
    config.heap_admin_bytes, config.alignment_bytes = heap_admin_bytes, alignment_bytes
    config.supervisor_pid, config.root_pid = supervisor_pid, root_pid
    config.by_wall_time, config.heap, config.stacks, config.pages_as_heap = by_wall_time, heap, stacks, pages_as_heap
    config.native, config.trace_children, config.has_ignore_fns = native, trace_children, has_ignore_fns
    config.beside_tracemalloc, config.cycles_are_synchronised = beside_tracemalloc, cycles_are_synchronised
    config.holders = holders
    memcpy(config.skip_patterns, <char *>skip_patterns, min(len(skip_patterns), MOST_SKIP_BYTES))
    memcpy(config.allocator_query, <char *>allocator_query, min(len(allocator_query), MOST_QUERY_BYTES))
    return (<char *>&config)[: sizeof(config)]


def read_header(int file):
    cdef hs.hs_header header
    return describe(&header) if fetch_header(file, &header) else None


cdef dict describe(const hs.hs_header *header):
    return {
        "pid": header.pid,
        "parent_pid": header.parent_pid,
        "flags": header.flags,
        "ending": header.ending,
        "exit_status": header.exit_status,
        "stop_reason": header.stop_reason,
        "lost_blocks": header.lost_blocks,
        "named_allocators": header.named_allocators,
        "allocator_refusals": header.allocator_refusals[: hs.HS_REFUSAL_BYTES].partition(b"\0")[0],
        "start_ns": header.ledger.start_ns,
        "stop_ns": header.stop_ns,
        "end_ns": header.end_ns,
        "peak_rss_bytes": header.peak_rss_bytes,
        "attached_rss_bytes": header.attached_rss_bytes,
        "range_count": header.range_count,
    }


cdef bint fetch_header(int file, hs.hs_header *header) noexcept:
    return pread(file, header, sizeof(header[0]), 0) == sizeof(header[0]) and header.magic == hs.HS_MAGIC


# A running process may have added an extent since its header was fetched.
cdef inline file_piece locate(int file, const hs.hs_header *header, int region, uint64_t position) noexcept:
    cdef hs.hs_header later
    cdef file_piece piece = find_piece(header, region, position)
    return find_piece(&later, region, position) if not piece.size_bytes and fetch_header(file, &later) else piece


# Returns how many bytes the region has of those that are wanted.
cdef uint64_t read_into(
    char *target, int file, const hs.hs_header *header, int region, uint64_t start, uint64_t size_bytes
) noexcept:
    cdef uint64_t done = 0
    cdef Py_ssize_t count
    cdef file_piece piece
    while done < size_bytes:
        piece = locate(file, header, region, start + done)
        with nogil:
            count = pread(file, target + done, min(piece.size_bytes, size_bytes - done), piece.offset)
        if count <= 0:
            break
        done += count
    return done


cdef bytearray read_region(int file, const hs.hs_header *header, int region, uint64_t start, uint64_t size_bytes):
    if size_bytes >> 36 or (size_bytes and not locate(file, header, region, start + size_bytes - 1).size_bytes):
        raise DamagedStateError
    cdef bytearray data = PyByteArray_FromStringAndSize(NULL, size_bytes)
    if read_into(PyByteArray_AS_STRING(data), file, header, region, start, size_bytes) != size_bytes:
        raise DamagedStateError
    return data


cdef write_region(int file, const hs.hs_header *header, int region, uint64_t start, bytes data):
    cdef file_piece piece
    cdef uint64_t done = 0
    while done < <size_t>len(data):
        piece = locate(file, header, region, start + done)
        if not piece.size_bytes:
            raise DamagedStateError
        done += os.pwrite(file, data[done : done + piece.size_bytes], piece.offset)


def read_definitions(int file, uint64_t start_bytes, uint64_t most_bytes=<uint64_t>-1):
    cdef hs.hs_header header
    if not fetch_header(file, &header):
        raise DamagedStateError
    cdef uint64_t size_bytes = min(4 * header.definition_words - start_bytes, most_bytes)
    return read_region(file, &header, hs.HS_DEFINITIONS, start_bytes, size_bytes)


cdef list read_rings(int file, const hs.hs_header *header):
    return [
        read_region(file, header, hs.HS_RINGS, index * header.ring_stride_bytes, sizeof(hs.hs_ring))
        for index in range(header.ring_count)
    ]


cdef bytearray read_counters(int file, const hs.hs_header *header):
    if header.stack_count > 1 << hs.HS_STACK_BITS:
        raise DamagedStateError
    cdef uint64_t size_bytes = header.stack_count * sizeof(hs.hs_counter)
    cdef bytearray counters = PyByteArray_FromStringAndSize(NULL, size_bytes)
    cdef char *data = PyByteArray_AS_STRING(counters)
    cdef uint64_t done = read_into(data, file, header, hs.HS_COUNTERS, 0, size_bytes)
    memset(data + done, 0, size_bytes - done)  # the newest stacks have no counters until the next batch
    return counters


cdef bytearray read_snapshots(int file, const hs.hs_header *header):
    return read_region(file, header, hs.HS_SNAPSHOTS, 0, header.ledger.snapshot_count * sizeof(hs.hs_snapshot))


cdef bytearray read_sites(int file, const hs.hs_header *header):
    return read_region(file, header, hs.HS_SITES, 0, header.site_count * sizeof(hs.hs_site))


cdef write_field(int file, const hs.hs_header *header, const void *field, size_t size_bytes):
    os.pwrite(file, (<const char *>field)[:size_bytes], <const char *>field - <const char *>header)


def copy_state(int file):
    cdef hs.hs_header header
    if not fetch_header(file, &header):
        raise DamagedStateError
    return StateCopy(
        header=(<char *>&header)[: sizeof(header)],
        counters=read_counters(file, &header),
        history=read_region(file, &header, hs.HS_HISTORY, 0, header.ledger.history_count * sizeof(hs.hs_history_entry)),
        snapshots=read_snapshots(file, &header),
        sites=read_sites(file, &header),
        churn=read_region(file, &header, hs.HS_CHURN, 0, header.ledger.churn_count * sizeof(hs.hs_churn)),
        rings=read_rings(file, &header),
        last_stamp=<uint64_t>-1,
    )


def detach(int file):
    cdef hs.hs_header header
    if fetch_header(file, &header):
        header.detached = True
        write_field(file, &header, &header.detached, sizeof(header.detached))


def raise_peak_rss(int file, int64_t size_bytes):
    cdef hs.hs_header header
    if fetch_header(file, &header) and size_bytes > header.peak_rss_bytes:
        header.peak_rss_bytes = size_bytes
        write_field(file, &header, &header.peak_rss_bytes, sizeof(size_bytes))


def header_of(state):
    cdef hs.hs_header header
    cdef bytes data = state.header
    memcpy(&header, <char *>data, min(<size_t>len(data), sizeof(header)))
    return describe(&header)
