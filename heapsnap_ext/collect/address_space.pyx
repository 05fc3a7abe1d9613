"""Another process's mappings, pages and memory, as /proc shows them."""

from libc.stdint cimport uint64_t
from libc.stdlib cimport strtoull
from libc.string cimport memchr, memset, strncmp, strspn, strstr
from posix.fcntl cimport O_CLOEXEC, O_RDONLY
from posix.fcntl cimport open as open_file
from posix.unistd cimport close, pread

import os
from collections import namedtuple


cdef extern from "state/residency.h" nogil:
    enum:
        WINDOW_PAGES
    ctypedef uint64_t page_counter(void *context, uint64_t start, uint64_t page_count) noexcept nogil
    uint64_t resident_bytes_of(uint64_t start, uint64_t end, uint64_t page_bytes, page_counter *count, void *context)

cdef extern from "heap/glibc_layout.h" nogil:
    struct glibc_chunk:
        pass
    struct glibc_heap:
        uint64_t accessible_bytes
    bint is_glibc_heap(glibc_heap heap, uint64_t address)
    uint64_t glibc_mapped_chunk_bytes(glibc_chunk chunk)
    bint opens_glibc_main_arena(glibc_chunk chunk, uint64_t mapping_bytes)

cdef extern from "<elf.h>" nogil:
    enum:
        PT_LOAD
    ctypedef struct Elf64_Ehdr:
        unsigned char e_ident[16]
        uint64_t e_phoff
        unsigned short e_phnum
    ctypedef struct Elf64_Phdr:
        unsigned p_type
        uint64_t p_vaddr, p_memsz

cdef enum:
    MOST_SEGMENTS = 32
    COMPARED_PAGES = 512  # at a time
    MOST_COMPARISONS = 128

Pages = namedtuple("Pages", "resident_bytes exclusive_bytes")
Copies = namedtuple("Copies", "by_child_bytes by_parent_bytes")


cdef class Region:
    cdef readonly uint64_t start, end, offset, inode
    cdef readonly uint64_t resident_bytes, anonymous_bytes, exclusive_bytes, share_bytes, huge_shared_bytes
    cdef readonly bint is_accessible, is_shared, is_profilers, is_for_stacks
    cdef readonly bytes path


cdef inline bint opens_with(const char *line, const char *name, size_t length) noexcept:
    return line[0] == name[0] and not strncmp(line, name, length)


cdef Region region_of(const char *line, const char *line_end):
    cdef Region region = Region.__new__(Region)
    cdef char *rest
    region.start = strtoull(line, &rest, 16)
    region.end = strtoull(rest + 1, &rest, 16)
    region.is_accessible, region.is_shared = strncmp(rest + 1, b"---", 3) != 0, rest[4] == ord("s")
    region.offset = strtoull(rest + 5, &rest, 16)
    strtoull(rest, &rest, 16)  # the device
    strtoull(rest + 1, &rest, 16)
    region.inode = strtoull(rest, &rest, 10)
    rest += strspn(rest, b" ")
    region.path = rest[: line_end - rest]
    return region


cdef void add_field(Region region, char *line) noexcept:
    cdef uint64_t size_bytes
    if opens_with(line, b"Rss:", 4):
        region.resident_bytes += strtoull(line + 4, NULL, 10) << 10
    elif opens_with(line, b"Pss:", 4):
        region.share_bytes += strtoull(line + 4, NULL, 10) << 10
    elif opens_with(line, b"Anonymous:", 10):
        region.anonymous_bytes = strtoull(line + 10, NULL, 10) << 10
    elif opens_with(line, b"Private_Hugetlb:", 16):  # which is in none of the other figures
        size_bytes = strtoull(line + 16, NULL, 10) << 10
        region.resident_bytes += size_bytes
        region.share_bytes += size_bytes
        region.exclusive_bytes += size_bytes
    elif opens_with(line, b"Private_", 8):
        region.exclusive_bytes += strtoull(line + 14, NULL, 10) << 10
    elif opens_with(line, b"Shared_Hugetlb:", 15):
        region.huge_shared_bytes = strtoull(line + 15, NULL, 10) << 10
    elif opens_with(line, b"VmFlags:", 8):
        region.is_profilers = strstr(line, b" rr") != NULL and strstr(line, b" dd") != NULL  # see core/base/memory.c
        region.is_for_stacks = strstr(line, b" nh") != NULL


def parse_regions(bytes smaps):
    cdef bytearray text = bytearray(smaps)
    cdef char *line = text
    cdef char *text_end = line + len(text)
    cdef char *line_end
    cdef Region region = None
    regions = []
    while line_end := <char *>memchr(line, ord("\n"), text_end - line):
        line_end[0] = 0
        if not ord("A") <= line[0] <= ord("Z"):
            region = region_of(line, line_end)
            # The text is not from one instant: a region that has been merged into this one may have been listed.
            while regions and (<Region>regions[len(regions) - 1]).end > region.start:
                regions.pop()
            regions.append(region)
        elif region is not None:
            add_field(region, line)
        line = line_end + 1
    return regions


cdef uint64_t count_present(void *space, uint64_t start, uint64_t page_count) noexcept nogil:
    return (<AddressSpace>space).count_window(start, page_count)


cdef class AddressSpace:
    def __cinit__(self, str folder):
        self.pagemap = open_file(os.fsencode(f"{folder}/pagemap"), O_RDONLY | O_CLOEXEC)
        self.memory = open_file(os.fsencode(f"{folder}/mem"), O_RDONLY | O_CLOEXEC)
        self.page_bytes = os.sysconf("SC_PAGE_SIZE")

    def __dealloc__(self):
        if self.pagemap >= 0:
            close(self.pagemap)
        if self.memory >= 0:
            close(self.memory)

    @property
    def shows_pages(self):
        return self.pagemap >= 0

    @property
    def shows_memory(self):
        return self.memory >= 0

    # Both leave zeros where they fail.
    cdef bint read_pages(self, uint64_t start, uint64_t page_count, uint64_t *words) noexcept nogil:
        if pread(self.pagemap, words, 8 * page_count, start // self.page_bytes * 8) == <Py_ssize_t>(8 * page_count):
            return True
        memset(words, 0, 8 * page_count)
        return False

    cdef bint read_into(self, void *target, uint64_t address, size_t size_bytes) noexcept nogil:
        if pread(self.memory, target, size_bytes, address) == <Py_ssize_t>size_bytes:
            return True
        memset(target, 0, size_bytes)
        return False

    cdef uint64_t count_window(self, uint64_t start, uint64_t page_count) noexcept nogil:
        cdef uint64_t words[WINDOW_PAGES]
        cdef uint64_t page, present_pages = 0
        self.read_pages(start, page_count, words)
        for page in range(page_count):
            present_pages += words[page] >> PRESENT_BIT
            self.exclusive_pages += words[page] >> PRESENT_BIT & words[page] >> EXCLUSIVE_BIT
        self.counted_pages += present_pages
        return present_pages

    def word_at(self, uint64_t address):
        cdef uint64_t word
        self.read_into(&word, address, sizeof(word))
        return word

    def pages(self, uint64_t start, uint64_t end):
        cdef uint64_t size_bytes
        self.counted_pages = self.exclusive_pages = 0
        with nogil:
            size_bytes = resident_bytes_of(start, end, self.page_bytes, count_present, <void *>self)
        return Pages(size_bytes, size_bytes // (self.counted_pages or 1) * self.exclusive_pages)

    def glibc_bytes_at(self, uint64_t start, uint64_t end):
        cdef glibc_heap heap
        cdef uint64_t word
        # Reading a page that is not there would bring it in.
        if not self.read_pages(start, 1, &word) or not word >> PRESENT_BIT:
            return 0
        self.read_into(&heap, start, sizeof(heap))
        cdef glibc_chunk chunk = (<glibc_chunk *>&heap)[0]
        if is_glibc_heap(heap, start):
            return min(heap.accessible_bytes, end - start)
        if opens_glibc_main_arena(chunk, end - start):
            return end - start
        return min(glibc_mapped_chunk_bytes(chunk), end - start)

    def module_end(self, uint64_t start):
        cdef Elf64_Ehdr header
        cdef Elf64_Phdr segments[MOST_SEGMENTS]
        cdef Elf64_Phdr segment
        self.read_into(&header, start, sizeof(header))
        if strncmp(<char *>header.e_ident, b"\177ELF", 4) or header.e_phnum > MOST_SEGMENTS:
            return start
        self.read_into(segments, start + header.e_phoff, header.e_phnum * sizeof(segment))
        cdef uint64_t lowest = <uint64_t>-1, highest = 0
        for segment in segments[: header.e_phnum]:
            if segment.p_type == PT_LOAD:
                lowest, highest = min(lowest, segment.p_vaddr), max(highest, segment.p_vaddr + segment.p_memsz)
        return start + (highest and (highest + self.page_bytes - 1 & -self.page_bytes) - (lowest & -self.page_bytes))

    def copies(self, AddressSpace parent not None, uint64_t first, uint64_t end, dict windows not None):
        cdef uint64_t own[COMPARED_PAGES]
        cdef uint64_t parents[COMPARED_PAGES]
        cdef uint64_t window_bytes = COMPARED_PAGES * self.page_bytes, by_child = 0, by_parent = 0
        cdef uint64_t stride = (end - first) // (window_bytes * MOST_COMPARISONS) + 1, page, count, start, window
        cdef unsigned char[::1] counts
        for window in range(first // window_bytes // stride, (end - 1) // window_bytes // stride + 1):
            start = max(window * stride * window_bytes, first)
            if min((window * stride + 1) * window_bytes, end) <= start:
                continue
            count = (min((window * stride + 1) * window_bytes, end) - start) // self.page_bytes
            with nogil:
                self.read_pages(start, count, own)
                parent.read_pages(start, count, parents)
            counts = windows.setdefault((start, count), bytearray(count))
            for page in range(count):
                if (own[page] & parents[page]) >> PRESENT_BIT and (own[page] | parents[page]) >> EXCLUSIVE_BIT & 1:
                    counts[page] += counts[page] < 255
                    by_child += own[page] >> EXCLUSIVE_BIT & 1
                    by_parent += not own[page] >> EXCLUSIVE_BIT & 1
        return Copies(by_child * stride * self.page_bytes, by_parent * stride * self.page_bytes)
