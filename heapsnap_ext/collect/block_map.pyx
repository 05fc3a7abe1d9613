"""Reads a running process's block map from outside, and sets its live blocks against its resident pages."""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.stdlib cimport free, qsort, realloc

from heapsnap_ext.collect.address_space cimport PRESENT_BIT, AddressSpace


cdef extern from "heap/block_walk.h" nogil:
    enum:
        LEAF_SLOTS, GRANULE_BITS, HASHED_FROM_BYTES, DOMAIN_MALLOC, HS_STACK_IGNORED
    struct table_slot:
        uint64_t key, value
    struct live_block:
        uint64_t address, size_bytes
        uint32_t stack
    table_slot *table_slots(uint64_t slots_and_shift)
    size_t table_mask(uint64_t slots_and_shift)
    int leaf_domain(uint64_t key)
    uint64_t leaf_start(uint64_t key, unsigned granule)
    live_block block_in_slot(uint64_t address, uint32_t slot, uint32_t next_slot)
    live_block hashed_block(table_slot slot)

cdef enum:
    WINDOW_BYTES = 1 << 20  # of the program's addresses, read at a time
    WINDOW_SLOTS = (2 * WINDOW_BYTES >> 4) + 1  # with room for the blocks that reach into it
    WINDOW_PAGES = WINDOW_BYTES >> 12  # at most
    SPAN_BITS = 23  # the least that a leaf covers
    TABLE_PIECE_SLOTS = 4096
    MOST_TABLE_BITS = 26
    PROBES = 1024
    PROBE_PAGES = 16
    MOST_PADDING_BYTES = 48  # a header, alignment, and a granule's uncertainty


cdef class Blocks:
    cdef live_block *items
    cdef size_t count, room

    def __dealloc__(self):
        free(self.items)

    cdef int add(self, live_block block) except -1:
        cdef void *more
        if self.count == self.room:
            if not (more := realloc(self.items, (2 * self.room + 1024) * sizeof(block))):
                raise MemoryError
            self.items, self.room = <live_block *>more, 2 * self.room + 1024
        self.items[self.count] = block
        self.count += 1
        return 0

    cdef void sort(self) noexcept:
        cdef size_t index
        for index in range(1, self.count):
            if self.items[index].address < self.items[index - 1].address:
                qsort(self.items, self.count, sizeof(live_block), compare_blocks)
                return

    cdef size_t first_from(self, uint64_t address) noexcept:
        cdef size_t low = 0, high = self.count
        while low < high:
            if self.items[(low + high) // 2].address < address:
                low = (low + high) // 2 + 1
            else:
                high = (low + high) // 2
        return low


cdef int compare_blocks(const void *first, const void *second) noexcept nogil:
    cdef uint64_t left = (<live_block *>first).address, right = (<live_block *>second).address
    return (left > right) - (left < right)


cdef class Sums:
    """By stack. Neighbouring blocks often have the same one, so a run of them takes one look-up."""

    cdef dict rows
    cdef uint32_t stack
    cdef int64_t size_bytes, count

    def __cinit__(self):
        self.rows = {}

    cdef int add(self, uint32_t stack, int64_t size_bytes, int64_t count) except -1:
        if stack != self.stack:
            self.settle()
            self.stack = stack
        self.size_bytes += size_bytes
        self.count += count
        return 0

    cdef int settle(self) except -1:
        if self.size_bytes and self.stack > HS_STACK_IGNORED:
            row = self.rows.setdefault(self.stack, [self.stack, 0, 0])
            row[1] += self.size_bytes
            row[2] += self.count
        self.size_bytes = self.count = 0
        return 0

    cdef list take(self):
        self.settle()
        return list(map(tuple, self.rows.values()))


cdef class BlockMap:
    cdef AddressSpace space
    cdef uint64_t leaves_address
    cdef unsigned malloc_granule_bits
    cdef dict leaves  # by the number of each span: the (start, address, granule bits) of the leaves that cover it
    cdef Blocks hashed, large, window
    cdef uint32_t slots[WINDOW_SLOTS]
    cdef uint64_t pages[WINDOW_PAGES]

    def __init__(self, AddressSpace space not None, memory):
        self.space, self.leaves_address = space, memory.shadow_leaves
        self.malloc_granule_bits = max(memory.malloc_granule_bits, GRANULE_BITS)
        self.hashed, self.large, self.window = Blocks(), Blocks(), Blocks()
        cdef live_block block
        self.read_table(memory.hashed_blocks, True)
        self.hashed.sort()
        for block in self.hashed.items[: self.hashed.count]:
            if block.size_bytes >= HASHED_FROM_BYTES:
                self.large.add(block)

    cdef int read_table(self, uint64_t address, bint has_blocks) except -1:
        cdef table_slot piece[TABLE_PIECE_SLOTS]
        cdef table_slot slot
        cdef uint64_t word = self.space.word_at(address), first, count
        if not word or table_mask(word) >> MOST_TABLE_BITS:
            return 0
        for first in range(0, table_mask(word) + 1, TABLE_PIECE_SLOTS):
            count = min(table_mask(word) + 1 - first, <uint64_t>TABLE_PIECE_SLOTS)
            self.space.read_into(piece, <uint64_t>(table_slots(word) + first), count * sizeof(slot))
            for slot in piece[:count]:
                if slot.key and slot.value:
                    self.hashed.add(hashed_block(slot)) if has_blocks else self.add_leaf(slot)
        return 0

    cdef int add_leaf(self, table_slot slot) except -1:
        cdef unsigned bits = self.malloc_granule_bits if leaf_domain(slot.key) == DOMAIN_MALLOC else GRANULE_BITS
        cdef uint64_t start = leaf_start(slot.key, bits), span
        for span in range(start >> SPAN_BITS, start + (<uint64_t>LEAF_SLOTS << bits) >> SPAN_BITS):
            self.leaves.setdefault(span, []).append((start, slot.value, bits))
        return 0

    # Adds the shadowed blocks that start between two addresses of one span.
    cdef int add_shadowed(self, uint64_t start, uint64_t end) except -1:
        cdef uint64_t first_address, leaf, first, count, index, more
        cdef unsigned bits
        cdef live_block block
        for first_address, leaf, bits in self.leaves.get(start >> SPAN_BITS, ()):
            first, count = start - (first_address & ~15ULL) >> bits, end - start >> bits
            more = first + count < LEAF_SLOTS
            self.slots[count] = 0
            with nogil:
                self.space.read_into(self.slots, leaf + 4 * first, 4 * (count + more))
            for index in range(count):
                if self.slots[index]:
                    block = block_in_slot(
                        first_address + (first + index << bits), self.slots[index], self.slots[index + 1]
                    )
                    if block.stack:
                        self.window.add(block)
        return 0

    # Fills `window` with the blocks that start in a span of at most its size, and perhaps those that reach into it.
    cdef int read_window(self, uint64_t start, uint64_t end, bint with_earlier) except -1:
        if self.leaves is None:
            self.leaves = {}
            self.read_table(self.leaves_address, False)
        self.window.count = 0
        cdef uint64_t first = start - HASHED_FROM_BYTES * with_earlier, boundary = end - 1 >> SPAN_BITS << SPAN_BITS
        cdef size_t index = self.large.first_from(first)
        if with_earlier and index:
            self.window.add(self.large.items[index - 1])
        if first < boundary:
            self.add_shadowed(first, boundary)
        self.add_shadowed(max(first, boundary), end)
        for index in range(self.hashed.first_from(first), self.hashed.first_from(end)):
            self.window.add(self.hashed.items[index])
        self.window.sort()
        return 0

    def large_spans(self):
        cdef uint64_t mask = self.space.page_bytes - 1, start = 0, end = 0
        cdef live_block block
        spans = []
        for block in self.large.items[: self.large.count]:
            if block.address & ~mask > end:
                spans.append((start, end))
                start = block.address & ~mask
            end = max(end, block.address + block.size_bytes + mask & ~mask)
        return [*spans, (start, end)][1:]

    def untouched_bytes(self):
        cdef uint64_t page_bytes = self.space.page_bytes, total_pages = 0, position = 0, probed = 0, absent = 0
        cdef uint64_t block_pages, count, page
        cdef live_block block
        for block in self.large.items[: self.large.count]:
            total_pages += block.size_bytes // page_bytes
        cdef uint64_t step = max(total_pages // PROBES | 1, <uint64_t>PROBE_PAGES)
        for block in self.large.items[: self.large.count]:
            block_pages = block.size_bytes // page_bytes
            while position < block_pages:
                count = min(block_pages - position, <uint64_t>PROBE_PAGES)
                self.space.read_pages(block.address + position * page_bytes, count, self.pages)
                for page in range(count):
                    absent += not self.pages[page] >> PRESENT_BIT
                probed += count
                position += step
            position -= block_pages
        return total_pages * absent // (probed or 1) * page_bytes

    # Of the window whose pages were read last.
    cdef uint64_t resident_between(self, uint64_t window_start, uint64_t start, uint64_t end) noexcept:
        cdef uint64_t page_bytes = self.space.page_bytes, size_bytes = 0, page_end
        while start < end:
            page_end = min((start | page_bytes - 1) + 1, end)
            size_bytes += (page_end - start) * (self.pages[(start - window_start) // page_bytes] >> PRESENT_BIT)
            start = page_end
        return size_bytes

    # Free bytes go to the next block above. `waiting_bytes` are those that have met none yet.
    cdef uint32_t pin_window(
        self, Sums sums, uint64_t start, uint64_t end, uint64_t *covered, uint64_t *waiting_bytes, int64_t weight
    ) except? 0:
        cdef live_block block
        cdef uint32_t last_stack = 0
        self.space.read_pages(start, (end - start) // self.space.page_bytes, self.pages)
        self.read_window(start, end, covered[0] < start)
        covered[0] = max(covered[0], start)
        for block in self.window.items[: self.window.count]:
            if block.address > covered[0] + MOST_PADDING_BYTES or waiting_bytes[0]:
                sums.add(
                    block.stack, weight * (waiting_bytes[0] + self.resident_between(start, covered[0], block.address)),
                    weight,
                )
                waiting_bytes[0] = 0
            covered[0] = max(covered[0], block.address + block.size_bytes)
            last_stack = block.stack
        if covered[0] + MOST_PADDING_BYTES < end:
            waiting_bytes[0] += self.resident_between(start, covered[0], end)
        covered[0] = max(covered[0], end)
        return last_stack

    def pinned(self, list spans, uint64_t stride, *, bint trims_tops):
        cdef Sums sums = Sums()
        cdef uint64_t first, last, start, end, covered, waiting_bytes, group_end, weight
        cdef uint32_t last_stack
        for first, last in spans:
            covered = waiting_bytes = last_stack = 0
            start = first
            while start < last:
                end, group_end = min(start + WINDOW_BYTES, last), min(start + stride * WINDOW_BYTES, last)
                # One window stands for its group, unless a long gap is open: the block that ends it must be found.
                weight = 1 if waiting_bytes > WINDOW_BYTES // 2 else (group_end - start) // (end - start)
                last_stack = self.pin_window(sums, start, end, &covered, &waiting_bytes, weight) or last_stack
                start = end if waiting_bytes > WINDOW_BYTES // 2 else start + weight * (end - start)
            if not trims_tops:
                sums.add(last_stack, waiting_bytes, 0)
        return sums.take()

    def in_copied_pages(self, dict windows, uint64_t stride):
        cdef Sums sums = Sums()
        cdef uint64_t page_bytes = self.space.page_bytes, first, page_count, start, end, address, last, page_end
        cdef int64_t size_bytes
        cdef const unsigned char[::1] counts
        cdef live_block block
        for (first, page_count), counts in [item for item in sorted(windows.items()) if any(item[1])][::stride]:
            for start in range(first, first + page_count * page_bytes, WINDOW_BYTES):
                end = min(start + WINDOW_BYTES, first + page_count * page_bytes)
                self.read_window(start, end, True)
                for block in self.window.items[: self.window.count]:
                    address, last, size_bytes = max(block.address, start), min(block.address + block.size_bytes, end), 0
                    while address < last:
                        page_end = min((address | page_bytes - 1) + 1, last)
                        size_bytes += (page_end - address) * counts[(address - first) // page_bytes]
                        address = page_end
                    if size_bytes:
                        sums.add(block.stack, size_bytes * stride, stride * (block.address >= start))
        return sums.take()
