"""Copies the state of a running process, and stalls it for a few milliseconds at most.

The large regions are copied while the process runs on, and kept up to date from its journal (core/state/journal.h).
Only the last changes and the small regions are read while its batches are held back.
"""

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from posix.mman cimport MAP_FAILED, MAP_SHARED, PROT_READ, mmap, munmap

from heapsnap_ext.collect cimport state as hs
from heapsnap_ext.collect.state_file cimport (
    fetch_header, file_piece, find_piece, read_into, read_region, read_sites, read_snapshots, write_field,
)

import os
import time

from heapsnap_ext.collect.state_file import DamagedStateError, StateCopy, copy_state

cdef int64_t HOLD_NS = 6_000_000, JOURNAL_NS = 1_000_000_000
cdef int64_t BATCH_PATIENCE_NS = 200_000_000  # a batch that takes longer belongs to a process that is stopped
cdef int64_t PATIENCE_NS = 5_000_000_000  # after that the holds grow longer, so that a copy is made in any case
cdef uint64_t STEP_BYTES = 1 << 20, MOST_HELD_CHANGES = 20_000


cdef class Mirror:
    """The first `size_bytes` of a region, as they were when each was last read."""

    cdef bytearray data
    cdef int region
    cdef uint64_t size_bytes

    def __cinit__(self, int region):
        self.data, self.region = bytearray(), region

    # Returns how many bytes are still missing.
    cdef uint64_t extend(self, int file, const hs.hs_header *header, uint64_t wanted, uint64_t most) except? 0:
        if wanted >> 36:
            raise DamagedStateError
        if wanted > <size_t>len(self.data):
            PyByteArray_Resize(self.data, wanted + STEP_BYTES)
        self.size_bytes = min(self.size_bytes, wanted)
        cdef uint64_t count = min(wanted - self.size_bytes, most)
        cdef char *end = PyByteArray_AS_STRING(self.data) + self.size_bytes
        cdef uint64_t done = read_into(end, file, header, self.region, self.size_bytes, count)
        memset(end + done, 0, count - done)  # the newest stacks have no counters until the next batch
        self.size_bytes += count
        return wanted - self.size_bytes

    cdef void update(self, uint64_t index, const char *item, size_t item_bytes) noexcept:
        if (index + 1) * item_bytes <= self.size_bytes:
            memcpy(PyByteArray_AS_STRING(self.data) + index * item_bytes, item, item_bytes)

    cdef bytearray finish(self):
        del self.data[self.size_bytes :]
        return self.data


cdef class Copier:
    cdef int file
    cdef const char *mapping
    cdef size_t mapped_bytes
    cdef Mirror counters, churn, history
    cdef uint64_t journal_count, segment_start  # these and the next two as of the last catching up
    cdef uint32_t segment, thinning_mark

    def __cinit__(self, int file):
        self.file = file
        self.counters, self.churn, self.history = Mirror(hs.HS_COUNTERS), Mirror(hs.HS_CHURN), Mirror(hs.HS_HISTORY)

    def __dealloc__(self):
        if self.mapping:
            munmap(<void *>self.mapping, self.mapped_bytes)

    cdef map_file(self):
        cdef size_t size_bytes = os.fstat(self.file).st_size
        if size_bytes == self.mapped_bytes:
            return
        cdef void *mapping = mmap(NULL, size_bytes, PROT_READ, MAP_SHARED, self.file, 0)
        if mapping == MAP_FAILED:
            raise MemoryError
        if self.mapping:
            munmap(<void *>self.mapping, self.mapped_bytes)
        self.mapping, self.mapped_bytes = <const char *>mapping, size_bytes

    cdef const char *item(self, const hs.hs_header *header, int region, uint64_t index, size_t item_bytes) noexcept:
        cdef file_piece piece = find_piece(header, region, index * item_bytes)
        cdef bint is_there = piece.size_bytes >= item_bytes and piece.offset + item_bytes <= self.mapped_bytes
        return self.mapping + piece.offset if is_there else NULL

    # False if the journal no longer has them all. A batch that is under way may be overwriting half of it.
    cdef bint update_changed(self, const hs.hs_header *header) except -1:
        cdef hs.hs_header later
        cdef uint64_t position
        cdef const uint32_t *stack
        cdef const hs.hs_counter *counter
        cdef const char *churn
        cdef uint32_t churn_number
        if header.journal_count - self.journal_count > hs.HS_JOURNAL_ENTRIES // 2:
            return False
        self.map_file()
        for position in range(self.journal_count, header.journal_count):
            stack = <const uint32_t *>self.item(header, hs.HS_JOURNAL, position % hs.HS_JOURNAL_ENTRIES, 4)
            if not stack:
                return False
            counter = <const hs.hs_counter *>self.item(header, hs.HS_COUNTERS, stack[0], sizeof(hs.hs_counter))
            if not counter:
                return False
            self.counters.update(stack[0], <const char *>counter, sizeof(hs.hs_counter))
            churn_number = counter.churn
            if 0 < churn_number <= header.ledger.churn_count:
                churn = self.item(header, hs.HS_CHURN, churn_number - 1, sizeof(hs.hs_churn))
                if not churn:
                    return False
                self.churn.update(churn_number - 1, churn, sizeof(hs.hs_churn))
        return fetch_header(self.file, &later) and (
            later.journal_count - self.journal_count <= hs.HS_JOURNAL_ENTRIES // 2
        )

    # `header` is from between two batches. Returns how many bytes are still missing.
    cdef uint64_t catch_up(self, const hs.hs_header *header, uint64_t most_bytes) except? 0:
        cdef const hs.hs_ledger *ledger = &header.ledger
        if header.stack_count > 1 << hs.HS_STACK_BITS:
            raise DamagedStateError
        if self.counters.size_bytes and header.journal_count != self.journal_count and not self.update_changed(header):
            self.counters.size_bytes = self.churn.size_bytes = 0
        # The history only grows, but a snapshot rewrites the open segment, and thinning rewrites all.
        if ledger.thinning_mark != self.thinning_mark:
            self.history.size_bytes = 0
        elif ledger.segment != self.segment:
            self.history.size_bytes = min(self.history.size_bytes, self.segment_start * sizeof(hs.hs_history_entry))
        self.journal_count, self.thinning_mark = header.journal_count, ledger.thinning_mark
        self.segment, self.segment_start = ledger.segment, ledger.segment_start
        return (
            self.counters.extend(self.file, header, header.stack_count * sizeof(hs.hs_counter), most_bytes)
            + self.churn.extend(self.file, header, ledger.churn_count * sizeof(hs.hs_churn), most_bytes)
            + self.history.extend(self.file, header, ledger.history_count * sizeof(hs.hs_history_entry), most_bytes)
        )

    # False if a batch does not end.
    cdef bint fetch_between_batches(self, hs.hs_header *header) except -1:
        cdef int64_t start_ns = time.monotonic_ns()
        cdef uint64_t sequence = 1
        while fetch_header(self.file, header):
            if header.batch_sequence == sequence and not sequence % 2 and self.is_unchanged(header):
                return True
            if header.batch_sequence != sequence:
                sequence, start_ns = header.batch_sequence, time.monotonic_ns()
            elif time.monotonic_ns() - start_ns > BATCH_PATIENCE_NS:
                return False
            else:
                os.sched_yield()
        raise DamagedStateError

    cdef bint is_unchanged(self, const hs.hs_header *header) noexcept:
        cdef hs.hs_header later
        return fetch_header(self.file, &later) and later.batch_sequence == header.batch_sequence

    # Returns once what is left to read is little.
    cdef come_close(self, int64_t deadline_ns):
        cdef hs.hs_header header
        cdef uint64_t changes
        while time.monotonic_ns() < deadline_ns and self.fetch_between_batches(&header):
            if header.stack_count * sizeof(hs.hs_counter) > STEP_BYTES:
                header.journal_until_ns = time.monotonic_ns() + JOURNAL_NS
                write_field(self.file, &header, &header.journal_until_ns, sizeof(int64_t))
                changes = header.journal_count - self.journal_count
            else:
                changes = 0
            if not self.catch_up(&header, STEP_BYTES) and changes < MOST_HELD_CHANGES:
                return

    # None if the hold ran out first.
    cdef finish_while_held(self, int64_t hold_ns):
        cdef hs.hs_header header, later
        cdef uint64_t last_stamp
        self.hold_until(time.monotonic_ns() + hold_ns)
        try:
            if not self.fetch_between_batches(&header):
                # It reads like a dead one.
                state = copy_state(self.file)
                return state if self.is_unchanged(&header) else None
            # Threads go on publishing. What happened before an event that is there now is all in the rings afterwards.
            last_stamp = latest_stamp(self.file, &header)
            rings = read_waiting_events(self.file, &header)
            fetch_header(self.file, &later)
            header.stack_count = later.stack_count
            self.catch_up(&header, <uint64_t>-1)
            snapshots, sites = read_snapshots(self.file, &header), read_sites(self.file, &header)
            if not self.is_unchanged(&header):
                return None
        finally:
            self.hold_until(0)
        return StateCopy(
            header=(<char *>&header)[: sizeof(header)],
            counters=self.counters.finish(),
            history=self.history.finish(),
            snapshots=snapshots,
            sites=sites,
            churn=self.churn.finish(),
            rings=[ring.ljust(sizeof(hs.hs_ring), b"\0") for ring in rings],
            last_stamp=last_stamp,
        )

    cdef hold_until(self, int64_t clock_ns):
        cdef hs.hs_header header
        header.hold_until_ns = clock_ns
        write_field(self.file, &header, &header.hold_until_ns, sizeof(clock_ns))


# Only the ring's head and tail are read.
cdef size_t read_ends(int file, const hs.hs_header *header, size_t index, hs.hs_ring *ring) except 0:
    cdef size_t size_bytes = <char *>ring.events - <char *>ring
    if read_into(<char *>ring, file, header, hs.HS_RINGS, index * header.ring_stride_bytes, size_bytes) < size_bytes:
        raise DamagedStateError
    return size_bytes


cdef uint64_t latest_stamp(int file, const hs.hs_header *header) except? 0:
    cdef hs.hs_ring ring
    cdef hs.hs_event *last
    cdef uint64_t index, start, stamp = 0
    for index in range(header.ring_count):
        read_ends(file, header, index, &ring)
        if ring.head != ring.tail:
            last = &ring.events[(ring.head - 1) % hs.HS_RING_EVENTS]
            start = index * header.ring_stride_bytes + (<char *>last - <char *>&ring)
            read_into(<char *>last, file, header, hs.HS_RINGS, start, sizeof(hs.hs_event))
            stamp = max(stamp, last.stamp)
    return stamp


# An empty ring lacks its events.
cdef list read_waiting_events(int file, const hs.hs_header *header):
    cdef hs.hs_ring ring
    cdef size_t index, ends_bytes
    rings = []
    for index in range(header.ring_count):
        ends_bytes = read_ends(file, header, index, &ring)
        rings.append(bytearray((<char *>&ring)[:ends_bytes]))
        if ring.head != ring.tail:
            start = index * header.ring_stride_bytes + ends_bytes
            rings[index] += read_region(file, header, hs.HS_RINGS, start, sizeof(ring) - ends_bytes)
    return rings


def copy_running_state(int file):
    cdef Copier copier = Copier(file)
    cdef int64_t deadline_ns = time.monotonic_ns() + PATIENCE_NS, hold_ns = HOLD_NS
    while True:
        copier.come_close(deadline_ns)
        state = copier.finish_while_held(hold_ns)
        if state:
            return state
        if time.monotonic_ns() > deadline_ns:
            hold_ns *= 2
        else:
            time.sleep(hold_ns / 1e9)  # the process catches up
