"""Puts the core's stacks into a profile's tree, and keeps that tree's size bounded.

The log gives each stack as a change to a path, so only each path's latest frames are kept here. Once the tree is full,
a stack gets only its innermost frames. The rest go to a temporary file, from which those that matter are restored.
"""

cimport cython
from libc.stdlib cimport free, realloc

from heapsnap_ext.collect cimport state as hs
from heapsnap_ext.model.call_tree cimport child_in

import array
import os
from contextlib import suppress

from heapsnap_ext.collect.state_file import DamagedStateError

MOST_NODES = 5_000_000

cpdef enum Role:
    PLAIN
    C_LIBRARY
    STARTS_MAIN

cdef enum:
    MOST_LEVELS = 0xFFFF
    # Stacks that are cut at different places share no nodes. Past so many nodes, they are cut only at every few frames.
    MOST_CUT_NODES = 1 << 19
    CUTS_PER_DEPTH = 4
    # A full tree may grow by a fifth for short stacks. After that, they get one frame.
    SHORT_DEPTH = 8
    SHORT_SHARE = 5
    MOST_SPILL_BYTES = 1 << 29


cdef inline void *append(array.array words, size_t size_bytes) except NULL:
    cdef size_t count = len(words)
    array.resize_smart(words, count + size_bytes // sizeof(uint32_t))
    return words.data.as_uints + count


cdef inline Meaning *meaning_of(StackPaths paths, uint32_t frame) noexcept:
    return <Meaning *>paths.meanings.data.as_uints + frame


cdef inline uint32_t insert(StackPaths paths, uint32_t node, uint32_t frame, uint32_t count) except? 0:
    """Adds the first so many of the profile's frames that stand for one of the core's."""
    cdef const uint32_t *chain = paths.chains.data.as_uints + meaning_of(paths, frame).start
    cdef uint32_t index
    for index in range(count):
        node = child_in(paths.tree, node, chain[index])
    return node


@cython.final
cdef class Path:
    def __dealloc__(self):
        free(self.levels)


@cython.final
cdef class StackPaths:
    def __init__(self, CallTreeBuilder tree not None, size_t depth):
        self.tree, self.depth, self.most_nodes = tree, depth, MOST_NODES
        self.nodes, self.meanings, self.chains = array.array("I"), array.array("I"), array.array("I")
        self.paths = [Path()]  # the log numbers its own from 1
        self.spill_offsets = array.array("I")  # by stack: one more than the word at which its frames start, or 0

    def __dealloc__(self):
        if self.spill:
            with suppress(OSError):
                self.spill.close()

    cdef int add_frame(self) except -1:
        (<Meaning *>append(self.meanings, sizeof(Meaning)))[0] = Meaning(0, 0, 0, PLAIN)
        return 0

    cdef int set_meaning(self, uint32_t frame, chain, uint32_t innermost_count, uint32_t role) except -1:
        meaning_of(self, frame)[0] = Meaning(len(self.chains), len(chain), innermost_count, role)
        self.chains.extend(chain)
        return 0

    cdef int add_node(self, uint32_t node) except -1:
        (<uint32_t *>append(self.nodes, sizeof(node)))[0] = node
        return 0

    cdef int add_stack(
        self, size_t path_number, size_t shared, const uint32_t *frames, size_t count, size_t window
    ) except -1:
        """The frames have their meanings. If `window` is not 0, the core told stacks apart by only so many."""
        if path_number >= 1 << hs.HS_STACK_BITS:
            raise DamagedStateError
        while path_number >= <size_t>len(self.paths):
            self.paths.append(Path())
        cdef Path path = <Path>self.paths[path_number]
        self.refill(path, shared, frames, count)
        if not path.length:
            return self.add_node(insert(self, 0, hs.HS_FRAME_UNKNOWN, 1))

        cdef size_t end = path.length, first_shown = min(path.levels[end - 1].first_shown, end - 1)
        cdef size_t window_start = max(first_shown, end - window if 0 < window < end else 0)
        while end > window_start + 1 and not meaning_of(self, path.levels[end - 1].frame).innermost_count:
            end -= 1  # an allocation function
        cdef size_t start = self.first_kept_level(first_shown, end, window_start)
        cdef size_t node_count = len(self.tree.parents)
        cdef size_t short_depth = SHORT_DEPTH if node_count < self.most_nodes + self.most_nodes // SHORT_SHARE else 1
        if node_count >= self.most_nodes and end - start > short_depth:
            self.write_spill(path, start, end, start > first_shown)
            self.shortened_count += 1
            start = end - short_depth
        return self.add_node(self.node_of(path, start, end, start > first_shown))

    cdef int refill(self, Path path, size_t shared, const uint32_t *frames, size_t count) except -1:
        cdef size_t index, length = shared + count
        cdef Level *levels = path.levels
        if shared > path.length or length > MOST_LEVELS:
            raise DamagedStateError
        if length > path.capacity:
            levels = <Level *>realloc(levels, 2 * length * sizeof(Level))
            if not levels:
                raise MemoryError
            path.levels, path.capacity = levels, 2 * length
        cdef uint32_t role, first_shown = levels[shared - 1].first_shown if shared else 0
        for index in range(shared, length):
            role = meaning_of(self, frames[index - shared]).role
            if role == STARTS_MAIN or (
                role == C_LIBRARY and index and meaning_of(self, levels[index - 1].frame).role == STARTS_MAIN
            ):
                first_shown = index + 1
            levels[index].frame, levels[index].first_shown = frames[index - shared], first_shown
        path.length, path.known_end = length, min(path.known_end, shared)
        return 0

    cdef size_t first_kept_level(self, size_t first_shown, size_t end, size_t window_start) noexcept:
        cdef size_t start = max(window_start, end - self.depth if end > self.depth else 0)
        cdef size_t step = self.depth // CUTS_PER_DEPTH
        if self.cut_node_count > MOST_CUT_NODES and step > 1 and (start - first_shown) % step and start + step < end:
            self.cuts_coarsely = True
            return start + step - (start - first_shown) % step
        return start

    cdef uint32_t node_of(self, Path path, size_t start, size_t end, bint is_cut) except? 0:
        """For the levels from `start` up to `end`. It looks up only those that differ from the last stack's."""
        cdef Level *levels = path.levels
        cdef size_t index, known_end = min(path.known_end, end - 1)
        if start != path.start or is_cut != path.is_cut or known_end < start:
            known_end = start
        cdef uint32_t node = insert(self, 0, hs.HS_FRAME_CUT, is_cut)
        if known_end > start:
            node = levels[known_end - 1].node
        for index in range(known_end, end - 1):
            node = insert(self, node, levels[index].frame, meaning_of(self, levels[index].frame).count)
            levels[index].node = node
        self.cut_node_count += end - 1 - known_end if is_cut else 0
        path.start, path.is_cut, path.known_end = start, is_cut, end - 1
        cdef Meaning *innermost = meaning_of(self, levels[end - 1].frame)
        return insert(self, node, levels[end - 1].frame, innermost.innermost_count or innermost.count)

    cdef int write_spill(self, Path path, size_t start, size_t end, bint is_cut) except -1:
        """Writes the number of frames, whether they are cut, and the frames. Without room, the stack stays short."""
        if self.spill_bytes >= MOST_SPILL_BYTES:
            return 0
        cdef array.array words = array.clone(self.nodes, 2 + end - start, False)
        cdef size_t index, stack = len(self.nodes)
        words.data.as_uints[0], words.data.as_uints[1] = end - start, is_cut
        for index in range(start, end):
            words.data.as_uints[2 + index - start] = path.levels[index].frame
        try:
            if not self.spill:
                import tempfile

                self.spill = tempfile.TemporaryFile(buffering=1 << 16)
            self.spill.write(words)
        except OSError:
            self.spill_bytes = MOST_SPILL_BYTES
            return 0
        while <size_t>len(self.spill_offsets) <= stack:
            (<uint32_t *>append(self.spill_offsets, sizeof(uint32_t)))[0] = 0
        self.spill_offsets.data.as_uints[stack] = 1 + self.spill_bytes // sizeof(uint32_t)
        self.spill_bytes += len(words) * sizeof(uint32_t)
        return 0

    cdef bint restore(self, size_t stack) except -1:
        """Gives a shortened stack all its frames. False if there was nothing to do."""
        if stack >= <size_t>len(self.spill_offsets) or not self.spill_offsets.data.as_uints[stack]:
            return False
        cdef size_t offset_bytes = (self.spill_offsets.data.as_uints[stack] - 1) * sizeof(uint32_t)
        with suppress(OSError):
            self.spill.flush()
        data = os.pread(self.spill.fileno(), (2 + self.depth) * sizeof(uint32_t), offset_bytes)
        cdef array.array words = array.array("I", data[: len(data) // sizeof(uint32_t) * sizeof(uint32_t)])
        if not words or len(words) < 2 + words[0] or <size_t>len(self.tree.parents) >= 2 * self.most_nodes:
            return False
        cdef Path path = <Path>self.paths[0]
        self.refill(path, 0, words.data.as_uints + 2, words[0])
        self.nodes.data.as_uints[stack] = self.node_of(path, 0, path.length, words[1])
        self.spill_offsets.data.as_uints[stack] = 0
        self.shortened_count -= 1
        return True
