# distutils: sources = heapsnap_ext/core/state/ledger.c
"""Finishes a copy of a process's ledger with the core's own code, and turns it into snapshots."""

from cpython cimport array
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from heapsnap_ext.collect cimport state as hs
from heapsnap_ext.model.number_set cimport NumberSet, count_bits, lowest_bit, rank_in
from heapsnap_ext.model.usage cimport Usage, without_zeros

import array

from heapsnap_ext.collect.state_file import DamagedStateError

cdef extern from "<stdlib.h>":
    void *aligned_alloc(size_t alignment, size_t size_bytes)

cdef extern from "state/ledger.h":
    const uint32_t LEDGER_PACED_LABEL

cdef enum:
    # A gap in the timeline is filled if it takes so long, such a part of the run, and has so many paced snapshots.
    GAP_NS = 250_000_000
    GAPS_PER_RUN = 8
    GAP_SNAPSHOTS = 3

cdef array.array INDICES = array.array("I"), AMOUNTS = array.array("q")
cdef hs.hs_amount NOTHING = hs.hs_amount(0, 0)


cdef void *checked(void *memory) except NULL:
    if not memory:
        raise MemoryError
    return memory


cdef class Rows:
    """Sums amounts by node, in time that depends on the rows and hardly on the tree. Stacks may share a node."""

    cdef array.array ranks  # of each stack's node, among this process's nodes
    cdef array.array nodes  # by rank
    cdef hs.hs_amount *sums
    cdef uint64_t *touched
    cdef size_t word_count

    def __cinit__(self, array.array nodes, size_t count):
        self.ranks = nodes[:count]
        cdef NumberSet used = NumberSet([self.ranks])
        cdef size_t stack
        for stack in range(count):
            self.ranks.data.as_uints[stack] = rank_in(used.words, self.ranks.data.as_uints[stack])
        self.nodes, self.word_count = used.members, count // 64 + 1
        self.sums = <hs.hs_amount *>checked(calloc(count, sizeof(hs.hs_amount)))
        self.touched = <uint64_t *>checked(calloc(self.word_count, sizeof(uint64_t)))

    def __dealloc__(self):
        free(self.sums)
        free(self.touched)

    cdef inline void add(self, size_t stack, hs.hs_amount plus, hs.hs_amount minus) noexcept:
        cdef uint32_t rank
        if plus.size_bytes != minus.size_bytes or plus.blocks != minus.blocks:
            rank = self.ranks.data.as_uints[stack]
            self.sums[rank].size_bytes += plus.size_bytes - minus.size_bytes
            self.sums[rank].blocks += plus.blocks - minus.blocks
            self.touched[rank // 64] |= <uint64_t>1 << rank % 64

    cdef Usage take(self):
        cdef size_t word, rank, rows = 0
        for word in range(self.word_count):
            rows += count_bits(self.touched[word])
        cdef array.array stacks = array.clone(INDICES, rows, False)
        cdef array.array sizes = array.clone(AMOUNTS, rows, False), counts = array.clone(AMOUNTS, rows, False)
        rows = 0
        for word in range(self.word_count):
            while self.touched[word]:
                rank = 64 * word + lowest_bit(self.touched[word])
                self.touched[word] &= self.touched[word] - 1
                stacks.data.as_uints[rows] = self.nodes.data.as_uints[rank]
                sizes.data.as_longlongs[rows] = self.sums[rank].size_bytes
                counts.data.as_longlongs[rows] = self.sums[rank].blocks
                rows += 1
                self.sums[rank] = NOTHING
        return without_zeros(Usage(stacks, sizes, counts))


cdef tuple row_of(const hs.hs_snapshot *snapshot, Usage changes):
    cdef hs.hs_totals totals = snapshot.totals
    cdef hs.hs_readings readings = snapshot.readings
    return (
        totals.time, readings.clock_ns, totals.heap_bytes, totals.extra_bytes, totals.stack_bytes,
        readings.mapped_bytes, readings.rss_bytes, snapshot.label, changes,
    )


cdef void *with_room(bytearray data, size_t more_bytes) except NULL:
    PyByteArray_Resize(data, len(data) + more_bytes + 1)
    return PyByteArray_AS_STRING(data)


cdef class LedgerCopy:
    cdef hs.hs_header *header
    cdef hs.ledger_view view
    cdef bytearray counters, history, snapshots, sites
    cdef array.array nodes
    cdef Rows rows

    def __init__(self, state, array.array nodes not None, int64_t end_ns):
        cdef bytes header = state[0]
        self.counters, self.history, self.snapshots, self.sites = [
            part if type(part) is bytearray else bytearray(part) for part in state[1:5]
        ]
        self.nodes = nodes
        self.header = <hs.hs_header *>checked(aligned_alloc(64, sizeof(hs.hs_header)))
        memcpy(self.header, <char *>header, sizeof(hs.hs_header))
        if not hs.HS_FIRST_STACK <= self.header.stack_count <= len(nodes):
            raise DamagedStateError
        cdef size_t ring_count = len(state[5])
        cdef size_t ring_bytes = sizeof(hs.hs_ring) + 64 + sizeof(hs.ring_cursor)
        cdef hs.hs_ring *rings = <hs.hs_ring *>checked(aligned_alloc(64, (ring_count * ring_bytes | 63) + 1))
        try:
            self.catch_up(rings, state[5], state[6], end_ns)
        finally:
            free(rings)
        self.rows = Rows(nodes, self.header.stack_count)

    def __dealloc__(self):
        free(self.header)

    cdef int check(self, bint is_sound) except -1:
        if not is_sound:
            raise DamagedStateError
        return 0

    cdef int catch_up(self, hs.hs_ring *rings, list ring_copies, uint64_t last_stamp, int64_t end_ns) except -1:
        cdef hs.hs_ledger *ledger = &self.header.ledger
        cdef size_t index, count = len(ring_copies), event_count = 0, stack_count = self.header.stack_count
        cdef uint64_t position
        cdef hs.hs_ring **pointers = <hs.hs_ring **>(rings + count)
        cdef hs.ring_cursor *cursors = <hs.ring_cursor *>(pointers + count)
        cdef const unsigned char[::1] data
        for index, data in enumerate(ring_copies):
            pointers[index] = <hs.hs_ring *>memcpy(rings + index, &data[0], sizeof(hs.hs_ring))
            self.check(rings[index].head - rings[index].tail <= hs.HS_RING_EVENTS)
            for position in range(rings[index].tail, rings[index].head):
                self.check(rings[index].events[position % hs.HS_RING_EVENTS].stack < stack_count)
                event_count += 1
        self.check(ledger.interval > 0 and 0 < ledger.periodic_limit < 1 << 20 and ledger.undo.stack < stack_count)
        self.view.ledger = ledger
        self.view.counters = <hs.hs_counter *>PyByteArray_AS_STRING(self.counters)
        self.view.history = <hs.hs_history_entry *>with_room(self.history, event_count * sizeof(hs.hs_history_entry))
        self.view.snapshots = <hs.hs_snapshot *>with_room(
            self.snapshots, (ledger.periodic_limit + 2) * sizeof(hs.hs_snapshot)
        )
        for index in range(ledger.history_count):
            self.check(self.view.history[index].stack < stack_count)

        hs.ledger_recover(&self.view, pointers, count)
        hs.ledger_apply(&self.view, cursors, hs.ledger_open_cursors(pointers, count, cursors, &event_count), last_stamp)
        cdef hs.hs_readings readings = ledger.readings
        readings.clock_ns = max(readings.clock_ns, end_ns)
        readings.mapped_bytes = self.header.mapped_bytes
        if self.header.end_rss_bytes and not self.header.stop_reason:
            readings.rss_bytes = self.header.end_rss_bytes
        hs.ledger_set_readings(&self.view, readings)
        return 0

    @property
    def peak_total_bytes(self):
        cdef hs.hs_totals totals = self.header.ledger.peak.totals
        return totals.heap_bytes + totals.extra_bytes + totals.stack_bytes

    cdef list kept_snapshots(self, size_t stride):
        cdef hs.hs_ledger *ledger = self.view.ledger
        cdef hs.hs_snapshot *snapshot
        cdef size_t index
        named, periodic = [], []
        for index in range(ledger.snapshot_count):
            snapshot = self.view.snapshots + index
            repeats = not ledger.by_wall_time and snapshot.totals.time in (ledger.peak.totals.time, ledger.totals.time)
            if not snapshot.label and not repeats:
                periodic.append(index)
            elif snapshot.label and snapshot.label != LEDGER_PACED_LABEL:
                named.append(index)
        paced = self.snapshots_in_gaps()
        paced = paced[:: len(paced) // ((ledger.periodic_limit + 1) // 2) + 1]
        if len(periodic) + len(paced) > ledger.periodic_limit:
            periodic = periodic[1::2]
        return sorted(named + sorted(periodic + paced)[stride - 1 :: stride])

    cdef list snapshots_in_gaps(self):
        """Only where byte time left much of the run out, so that other timelines are the same in every run."""
        cdef hs.hs_ledger *ledger = self.view.ledger
        cdef hs.hs_snapshot *snapshot
        cdef int64_t clock_ns, since_ns = ledger.start_ns, time = 0
        cdef int64_t gap_ns = max(<int64_t>GAP_NS, (ledger.readings.clock_ns - ledger.start_ns) // GAPS_PER_RUN)
        cdef size_t index
        kept, inside = [], []
        for index in range(ledger.snapshot_count + 1):
            snapshot = self.view.snapshots + index if index < ledger.snapshot_count else NULL
            if not snapshot or not snapshot.label:
                clock_ns = snapshot.readings.clock_ns if snapshot else ledger.readings.clock_ns
                if clock_ns - since_ns >= gap_ns and len(inside) >= GAP_SNAPSHOTS:
                    kept += inside
                inside, since_ns = [], clock_ns
            elif snapshot.label == LEDGER_PACED_LABEL and time < snapshot.totals.time < ledger.totals.time:
                inside.append(index)
            time = snapshot.totals.time if snapshot else time
        return kept

    # It goes back from the end, undoing the history in the counters themselves.
    def timeline(self, size_t stride):
        cdef hs.hs_ledger *ledger = self.view.ledger
        cdef hs.hs_counter *counter
        cdef hs.hs_history_entry *entry = self.view.history + ledger.history_count
        cdef size_t stack, stack_count = self.header.stack_count
        cdef hs.hs_snapshot earlier, later, start
        cdef bint is_peak
        memset(&start, 0, sizeof(start))
        later = start
        later.totals, later.readings = ledger.totals, ledger.readings
        start.readings.clock_ns = ledger.start_ns
        for stack in range(stack_count):
            counter = self.view.counters + stack
            if counter.peak_epoch != ledger.peak_epoch:
                counter.at_peak = counter.live

        rows, peak = [], None
        for index in [*reversed(self.kept_snapshots(stride)), None]:
            earlier = start if index is None else self.view.snapshots[<size_t>index]
            is_peak = peak is None and earlier.segment <= ledger.peak.segment
            if is_peak:
                for stack in range(stack_count):
                    self.rows.add(stack, self.view.counters[stack].live, self.view.counters[stack].at_peak)
                rows.append(row_of(&later, self.rows.take()))
                later, peak = ledger.peak, len(rows)
            while index is not None and entry > self.view.history and (entry - 1).segment >= earlier.segment:
                entry -= 1
                if not is_peak:
                    self.rows.add(entry.stack, self.view.counters[entry.stack].live, entry.opening)
                self.view.counters[entry.stack].live = entry.opening
            if is_peak or index is None:
                for stack in range(stack_count):
                    counter = self.view.counters + stack
                    self.rows.add(
                        stack, counter.at_peak if is_peak else counter.live, NOTHING if index is None else counter.live
                    )
            rows.append(row_of(&later, self.rows.take()))
            later = earlier
        rows.append(row_of(&start, Usage()))
        return rows[::-1], len(rows) - 1 - peak

    def allocated(self):
        cdef size_t stack
        for stack in range(self.header.stack_count):
            self.rows.add(stack, self.view.counters[stack].allocated, NOTHING)
        return self.rows.take()

    cdef uint32_t node_of(self, uint64_t stack) except? 0:
        self.check(stack < <size_t>len(self.nodes))
        return self.nodes.data.as_uints[stack]

    def mapped(self):
        cdef hs.hs_site site
        cdef size_t index
        # A process that notes its own end measures for itself.
        cdef bint has_measured = self.header.ending or self.header.stop_reason
        sites = []
        for index in range(self.header.site_count):
            site = (<hs.hs_site *>PyByteArray_AS_STRING(self.sites))[index]
            if site.peak_seen_bytes and not has_measured:
                site.resident_bytes = min(site.seen_bytes, site.reserved_bytes)
            peaks = site.peak_reserved_bytes, max(site.peak_resident_bytes, site.peak_seen_bytes)
            sites.append((self.node_of(site.stack), *peaks, site.reserved_bytes, site.resident_bytes))
        return sites

    def failures(self):
        cdef uint64_t index, count = self.header.failure_count
        cdef hs.hs_failure failure
        failures = []
        for index in range(count - min(count, <uint64_t>hs.HS_KEPT_FAILURES), count):
            failure = self.header.failures[index % hs.HS_KEPT_FAILURES]
            if failure.size_bytes and failure.stack > hs.HS_STACK_IGNORED:
                failures.append((self.node_of(failure.stack), min(failure.size_bytes, <uint64_t>-1 >> 1)))
        return failures
