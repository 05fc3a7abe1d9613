# distutils: sources = heapsnap_ext/core/state/ledger.c heapsnap_ext/core/state/timeline.c
"""Finishes a copy of a process's ledger with the core's own code, and turns it into snapshots and measures."""

cimport cython
from cpython cimport array
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.stdint cimport INT64_MAX, int64_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from heapsnap_ext.collect cimport state as hs
from heapsnap_ext.model.number_set cimport NumberSet, count_bits, lowest_bit, rank_in
from heapsnap_ext.model.usage cimport Usage, without_zeros

import array
from collections import namedtuple

from heapsnap.model.process import FailedAllocation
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
    WEIGHTY_SHARE = 2000  # so that the weighty stacks of all figures together are at most 8,000

Moment = namedtuple(
    "Moment", "time clock_ns heap_bytes extra_bytes stack_bytes mapped_bytes rss_bytes unseen_bytes label changes"
)
Timeline = namedtuple("Timeline", "moments peak_index")

cdef array.array INDICES = array.array("I"), AMOUNTS = array.array("q")
cdef hs.hs_amount NOTHING = hs.hs_amount(0, 0)
cdef hs.hs_churn NO_CHURN = hs.hs_churn(NOTHING, NOTHING, 0, 0, 0, 0)
cdef double MOST_LIVED_NS = 2.0**52  # leaves room in 64 bits to add up the processes of a run


cdef void *checked(void *memory) except NULL:
    if not memory:
        raise MemoryError
    return memory


cdef int require(bint is_sound) except -1:
    if not is_sound:
        raise DamagedStateError
    return 0


@cython.final
cdef class NodeSums:
    """Adds up the core's stacks by their nodes, which several may share. Its size follows the stacks, not the tree."""

    cdef array.array ranks  # of each stack's node, among this process's nodes
    cdef array.array nodes  # by rank
    cdef hs.hs_amount *sums
    cdef uint64_t *touched  # a bit for each rank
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
        """The sums so far, which then start from nothing again."""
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


cdef moment_of(const hs.hs_snapshot *snapshot, Usage changes):
    cdef hs.hs_totals totals = snapshot.totals
    cdef hs.hs_readings readings = snapshot.readings
    return Moment(
        totals.time, readings.clock_ns, totals.heap_bytes, totals.extra_bytes, totals.stack_bytes,
        readings.mapped_bytes, readings.rss_bytes, readings.unseen_bytes, snapshot.label, changes,
    )


cdef void *with_room(bytearray data, size_t more_bytes) except NULL:
    cdef size_t size_bytes = len(data)
    PyByteArray_Resize(data, size_bytes + more_bytes + 1)
    memset(PyByteArray_AS_STRING(data) + size_bytes, 0, more_bytes)
    return PyByteArray_AS_STRING(data)


cdef bytearray writable(part):
    return part if type(part) is bytearray else bytearray(part)


@cython.final
cdef class LedgerCopy:
    cdef hs.hs_header *header
    cdef hs.ledger_view view
    cdef bytearray counters, history, snapshots, churn
    cdef array.array nodes
    cdef NodeSums node_sums

    def __init__(self, state, array.array nodes not None, int64_t end_ns):
        self.counters, self.history, self.nodes = writable(state.counters), writable(state.history), nodes
        self.snapshots, self.churn = writable(state.snapshots), writable(state.churn)
        self.header = <hs.hs_header *>checked(aligned_alloc(64, sizeof(hs.hs_header)))
        memcpy(self.header, <char *><bytes?>state.header, sizeof(hs.hs_header))
        require(hs.HS_FIRST_STACK <= self.header.stack_count <= len(nodes))
        # One allocation holds the rings, a pointer to each, and a cursor for each.
        cdef size_t ring_bytes = sizeof(hs.hs_ring) + sizeof(void *) + sizeof(hs.ring_cursor)
        cdef hs.hs_ring *rings = <hs.hs_ring *>checked(aligned_alloc(64, (len(state.rings) * ring_bytes | 63) + 1))
        try:
            self.open_view(self.load_rings(rings, state.rings))
            self.apply_waiting_events(rings, len(state.rings), state.last_stamp)
        finally:
            free(rings)
        self.close_timeline(end_ns)

    def __dealloc__(self):
        free(self.header)

    cdef Py_ssize_t load_rings(self, hs.hs_ring *rings, list copies) except -1:
        """Returns the number of events that wait in them."""
        cdef const unsigned char[::1] data
        cdef uint64_t position
        cdef Py_ssize_t index, event_count = 0
        for index, data in enumerate(copies):
            memcpy(rings + index, &data[0], sizeof(hs.hs_ring))
            require(rings[index].head - rings[index].tail <= hs.HS_RING_EVENTS)
            for position in range(rings[index].tail, rings[index].head):
                require(rings[index].events[position % hs.HS_RING_EVENTS].stack < self.header.stack_count)
                event_count += 1
        return event_count

    cdef int open_view(self, size_t event_count) except -1:
        """Checks every index that the core's code will follow, and gives it the room that ledger.h asks for."""
        cdef hs.hs_ledger *ledger = &self.header.ledger
        cdef size_t index, stack_count = self.header.stack_count
        require(ledger.interval > 0 and 0 < ledger.periodic_limit < 1 << 20 and ledger.undo.stack < stack_count)
        self.view.ledger = ledger
        self.view.counters = <hs.hs_counter *>PyByteArray_AS_STRING(self.counters)
        self.view.history = <hs.hs_history_entry *>with_room(self.history, event_count * sizeof(hs.hs_history_entry))
        self.view.churn = <hs.hs_churn *>with_room(self.churn, event_count * sizeof(hs.hs_churn))
        self.view.snapshots = <hs.hs_snapshot *>with_room(
            self.snapshots, (ledger.periodic_limit + 2) * sizeof(hs.hs_snapshot)
        )
        for index in range(ledger.history_count):
            require(self.view.history[index].stack < stack_count)
        for index in range(stack_count):
            require(self.view.counters[index].churn <= ledger.churn_count)
        return 0

    cdef void apply_waiting_events(self, hs.hs_ring *rings, size_t ring_count, uint64_t last_stamp) noexcept:
        cdef hs.hs_ring **pointers = <hs.hs_ring **>(rings + ring_count)
        cdef hs.ring_cursor *cursors = <hs.ring_cursor *>(pointers + ring_count)
        cdef size_t index, event_count
        for index in range(ring_count):
            pointers[index] = rings + index
        hs.ledger_recover(&self.view, pointers, ring_count)
        cdef size_t cursor_count = hs.ledger_open_cursors(pointers, ring_count, cursors, &event_count)
        hs.ledger_apply(&self.view, cursors, cursor_count, last_stamp)

    cdef void close_timeline(self, int64_t end_ns) noexcept:
        """Takes the last readings, and makes every counter's `at_peak` valid."""
        cdef hs.hs_readings readings = self.view.ledger.readings
        readings.clock_ns = max(readings.clock_ns, end_ns)
        readings.mapped_bytes = self.header.mapped_bytes
        readings.unseen_bytes = max(hs.total_unseen_bytes(&self.header.memory), 0)
        if self.header.end_rss_bytes and not self.header.stop_reason:
            readings.rss_bytes = self.header.end_rss_bytes
        hs.ledger_set_readings(&self.view, readings)
        cdef size_t stack
        for stack in range(self.header.stack_count):
            if self.view.counters[stack].peak_epoch != self.view.ledger.peak_epoch:
                self.view.counters[stack].at_peak = self.view.counters[stack].live

    cdef NodeSums sums(self):
        """Made at the first use, as `nodes` may change until then."""
        if self.node_sums is None:
            self.node_sums = NodeSums(self.nodes, self.header.stack_count)
        return self.node_sums

    @property
    def peak_total_bytes(self):
        cdef hs.hs_totals totals = self.header.ledger.peak.totals
        return totals.heap_bytes + totals.extra_bytes + totals.stack_bytes

    def weighty_stacks(self):
        cdef hs.hs_amount allocated = NOTHING
        cdef hs.hs_counter *counter
        cdef size_t stack
        for stack in range(self.header.stack_count):
            allocated.size_bytes += self.view.counters[stack].allocated.size_bytes
            allocated.blocks += self.view.counters[stack].allocated.blocks
        stacks = []
        for stack in range(self.header.stack_count):
            counter = self.view.counters + stack
            if (
                counter.at_peak.size_bytes > self.view.ledger.peak.totals.heap_bytes // WEIGHTY_SHARE
                or counter.live.size_bytes > self.view.ledger.totals.heap_bytes // WEIGHTY_SHARE
                or counter.allocated.size_bytes > allocated.size_bytes // WEIGHTY_SHARE
                or counter.allocated.blocks > allocated.blocks // WEIGHTY_SHARE
            ):
                stacks.append(stack)
        return stacks

    def measures(self):
        cdef NodeSums sums = self.sums()
        cdef size_t stack
        if not self.view.churn:
            raise RuntimeError("the measures have been taken")
        for stack in range(self.header.stack_count):
            sums.add(stack, self.view.counters[stack].allocated, NOTHING)
        allocated = sums.take()
        for stack in range(self.header.stack_count):
            sums.add(stack, self.churn_of(stack).temporary, NOTHING)
        temporary = sums.take()
        for stack in range(self.header.stack_count):
            sums.add(stack, self.churn_of(stack).regrown, NOTHING)
        regrown = sums.take()
        lifetime = self.lifetimes()
        self.churn.clear()  # with millions of stacks, this lowers the supervisor's peak
        self.view.churn = NULL
        return dict(allocated=allocated, temporary=temporary, regrown=regrown, lifetime=lifetime)

    cdef inline const hs.hs_churn *churn_of(self, size_t stack) noexcept:
        return self.view.churn + self.view.counters[stack].churn - 1 if self.view.counters[stack].churn else &NO_CHURN

    cdef double lived_ns(self, const hs.hs_churn *churn) noexcept:
        """As in DHAT, a block that is never freed lives until the end."""
        cdef double since_ns = <double>self.view.ledger.readings.clock_ns - churn.clock_ns
        cdef double lived_ns = churn.lived_ns + churn.live_timed_blocks * max(since_ns, 0.0)
        return lived_ns if lived_ns > 0 else 0

    cdef Usage lifetimes(self):
        """A stack whose sum would be too large counts fewer blocks, of the same mean lifetime."""
        cdef NodeSums sums = self.sums()
        cdef size_t stack
        cdef int64_t blocks
        cdef double mean_ns
        for stack in range(self.header.stack_count):
            blocks = self.churn_of(stack).timed_blocks
            if blocks > 0:
                mean_ns = min(self.lived_ns(self.churn_of(stack)) / blocks, MOST_LIVED_NS)
                if mean_ns * blocks > MOST_LIVED_NS:
                    blocks = <int64_t>(MOST_LIVED_NS / mean_ns)
                sums.add(stack, hs.hs_amount(<int64_t>(mean_ns * blocks), blocks), NOTHING)
        return sums.take()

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
        for index in range(<size_t>ledger.snapshot_count + 1):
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

    def timeline(self, size_t stride):
        """It starts from the end and undoes the history, since only the end has every stack's amount."""
        cdef hs.hs_ledger *ledger = self.view.ledger
        cdef NodeSums sums = self.sums()
        cdef hs.hs_snapshot start, earlier, later
        cdef size_t stack
        memset(&start, 0, sizeof(start))
        start.readings.clock_ns = ledger.start_ns
        later = start
        later.totals, later.readings = ledger.totals, ledger.readings

        moments, moments_after_peak = [], 0
        for index in [*reversed(self.kept_snapshots(stride)), None]:
            earlier = start if index is None else self.view.snapshots[<size_t>index]
            if not moments_after_peak and earlier.segment <= ledger.peak.segment:
                # The peak lies in between. The counters stay at `later`, so the way to the peak is then taken back.
                for stack in range(self.header.stack_count):
                    sums.add(stack, self.view.counters[stack].live, self.view.counters[stack].at_peak)
                moments.append(moment_of(&later, sums.take()))
                for stack in range(self.header.stack_count):
                    sums.add(stack, self.view.counters[stack].at_peak, self.view.counters[stack].live)
                later, moments_after_peak = ledger.peak, len(moments)
            self.rewind(sums, earlier.segment)
            moments.append(moment_of(&later, sums.take()))
            later = earlier
        moments.append(moment_of(&start, Usage()))
        self.release_counters()
        return Timeline(moments[::-1], len(moments) - 1 - moments_after_peak)

    cdef int release_counters(self) except -1:
        """The caller still holds the state, whose memory the reports can use better."""
        self.counters.clear()
        self.history.clear()
        self.node_sums, self.header.stack_count, self.view.ledger.history_count = None, 0, 0
        return 0

    cdef void rewind(self, NodeSums sums, uint32_t segment) noexcept:
        """Takes the live amounts back to where a segment began, and adds up what has changed since then."""
        cdef hs.hs_ledger *ledger = self.view.ledger
        cdef hs.hs_history_entry *entry
        cdef size_t stack
        if not segment:  # the first has no history, as it began with nothing
            for stack in range(self.header.stack_count):
                sums.add(stack, self.view.counters[stack].live, NOTHING)
            return
        while ledger.history_count and self.view.history[ledger.history_count - 1].segment >= segment:
            ledger.history_count -= 1
            entry = self.view.history + ledger.history_count
            sums.add(entry.stack, self.view.counters[entry.stack].live, entry.opening)
            self.view.counters[entry.stack].live = entry.opening

    cdef uint32_t node_of(self, uint64_t stack) except? 0:
        require(stack < <size_t>len(self.nodes))
        return self.nodes.data.as_uints[stack]

    def failures(self):
        cdef uint64_t index, count = self.header.failure_count
        cdef hs.hs_failure failure
        failures = []
        for index in range(count - min(count, <uint64_t>hs.HS_KEPT_FAILURES), count):
            failure = self.header.failures[index % hs.HS_KEPT_FAILURES]
            if failure.size_bytes and failure.stack > hs.HS_STACK_IGNORED:
                size_bytes = min(failure.size_bytes, <uint64_t>INT64_MAX)
                failures.append(FailedAllocation(self.node_of(failure.stack), size_bytes))
        return failures
