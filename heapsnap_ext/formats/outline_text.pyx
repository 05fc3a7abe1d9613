"""Spells out a tree: as lines of a massif.out file, or as a drawing in ms_print's style."""

from libc.stdint cimport int64_t, uint32_t
from libc.stdio cimport snprintf
from libc.string cimport memset

from heapsnap_ext.formats.text_buffer cimport append, append_bytes, append_number, extend

import array

cdef Py_ssize_t CHUNK_BYTES = 1 << 18
cdef char BAR = b"|", SPACE = b" "


cdef class Walk:
    """Follows an outline node by node. Level N is about the open node at depth N."""

    cdef const uint32_t[::1] child_counts
    cdef const int64_t[::1] sizes, label_ids
    cdef object labels, write
    cdef int64_t[::1] unvisited_children
    cdef Py_ssize_t depth
    cdef bytearray text

    def __init__(self, write, outline):
        self.child_counts, self.sizes, self.label_ids, self.labels = outline
        if not self.child_counts.shape[0] == self.sizes.shape[0] == self.label_ids.shape[0]:
            raise ValueError("the columns differ in length")
        self.unvisited_children = self.column()
        self.write, self.text, self.depth = write, bytearray(), -1

    cdef column(self):
        return array.array("q", [0]) * (self.sizes.shape[0] + 1)

    cdef void enter(self, Py_ssize_t node) noexcept:
        if self.depth >= 0:
            self.unvisited_children[self.depth] -= 1
        self.depth += 1
        self.unvisited_children[self.depth] = self.child_counts[node]

    cdef bint can_leave(self) noexcept:
        return self.depth >= 0 and not self.unvisited_children[self.depth]

    cdef int end_line(self, Py_ssize_t node) except -1:
        append_bytes(self.text, self.labels[self.label_ids[node]])
        append(self.text, b"\n", 1)
        if len(self.text) >= CHUNK_BYTES:
            self.write(self.text)
            self.text = bytearray()
        return 0


def write_massif_tree(write, outline):
    cdef Walk walk = Walk(write, outline)
    cdef Py_ssize_t node
    for node in range(walk.sizes.shape[0]):
        walk.enter(node)
        memset(extend(walk.text, walk.depth), SPACE, walk.depth)
        append(walk.text, b"n", 1)
        append_number(walk.text, walk.child_counts[node], False)
        append(walk.text, b": ", 2)
        append_number(walk.text, walk.sizes[node], False)
        walk.end_line(node)
        while walk.can_leave():
            walk.depth -= 1
    write(walk.text)


cdef int append_amount(bytearray text, int64_t size_bytes, double total_bytes) except -1:
    cdef char share[48]
    append(text, share, snprintf(share, 48, "%05.2f%% (", 100.0 * size_bytes / total_bytes if total_bytes else 0.0))
    append_number(text, size_bytes, True)
    return append(text, b"B)", 2)


def draw_tree(write, outline, double total_bytes, double threshold):
    cdef Walk walk = Walk(write, outline)
    cdef int64_t[::1] hidden_counts = walk.column(), hidden_bytes = walk.column()
    cdef bytearray rails = bytearray(2 * walk.sizes.shape[0])  # two characters for each level below the root
    cdef bytes hidden_text = b"+ places, all below ms_print's threshold (%05.2f%%)\n" % threshold
    cdef Py_ssize_t node, width, shown_depth = -1
    cdef int64_t size_bytes
    cdef bint is_leaf
    for node in range(walk.sizes.shape[0]):
        walk.enter(node)
        size_bytes, is_leaf = walk.sizes[node], not walk.child_counts[node]
        if walk.depth == shown_depth + 1:
            if walk.depth and threshold and not (total_bytes and size_bytes * 100.0 / total_bytes >= threshold):
                hidden_counts[shown_depth] += 1
                hidden_bytes[shown_depth] += size_bytes
            else:
                shown_depth += 1
                hidden_counts[shown_depth] = hidden_bytes[shown_depth] = 0
                if walk.depth:
                    width = 2 * (walk.depth - 1)
                    append(walk.text, rails, width)
                    append(walk.text, b"->", 2)
                    rails[width] = BAR if walk.unvisited_children[walk.depth - 1] else SPACE
                    rails[width + 1] = SPACE
                append_amount(walk.text, size_bytes, total_bytes)
                walk.end_line(node)
        while walk.can_leave():
            if walk.depth == shown_depth:
                if hidden_counts[shown_depth]:
                    append(walk.text, rails, 2 * shown_depth)
                    append(walk.text, b"->", 2)
                    append_amount(walk.text, hidden_bytes[shown_depth], total_bytes)
                    append(walk.text, b" in ", 4)
                    append_number(walk.text, hidden_counts[shown_depth], False)
                    append_bytes(walk.text, hidden_text)
                if hidden_counts[shown_depth] or is_leaf:
                    append(walk.text, rails, 2 * shown_depth)
                    append(walk.text, b"\n", 1)
                shown_depth -= 1
            is_leaf = False
            walk.depth -= 1
    write(walk.text)
