"""Turns the frame columns of .hs files into frames. One that several files have is made once."""

from cpython cimport array
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcmp

import array


cdef enum:
    FRAME_WIDTH = 6  # function, file, line, module, address and kind
    FIRST_SLOTS = 1024

cdef array.array INDICES = array.array("I")
cdef uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15


cdef class FramePool:
    cdef readonly list frames
    cdef object frame_type
    cdef list kinds
    cdef dict text_ids
    cdef array.array rows  # each frame as in a file, but with the pool's numbers for its texts
    cdef array.array slots  # a hash table of one more than each frame's index

    def __init__(self, frame_type, list kinds):
        self.frames, self.frame_type, self.kinds, self.text_ids = [], frame_type, kinds, {}
        self.rows, self.slots = array.array("q"), array.clone(INDICES, FIRST_SLOTS, True)

    def add(self, list texts, const long long[::1] column):
        if column.shape[0] % FRAME_WIDTH:
            raise ValueError("the column holds no whole number of frames")
        cdef array.array text_ids = array.array("I", [self.text_ids.setdefault(x, len(self.text_ids)) for x in texts])
        cdef Py_ssize_t index, count = column.shape[0] // FRAME_WIDTH
        cdef array.array frame_ids = array.clone(INDICES, count, False)
        cdef const uint32_t *text_id = text_ids.data.as_uints
        cdef const long long *row
        cdef long long[FRAME_WIDTH] key
        cdef uint32_t *slot
        new_tuple = getattr(tuple, "__new__")  # as the named tuple's own, without a Python call for each
        self.make_room(len(self.frames) + count)
        for index in range(count):
            row = &column[index * FRAME_WIDTH]
            if max(<uint64_t>row[0], <uint64_t>row[1], <uint64_t>row[3]) >= <uint64_t>len(texts):
                raise ValueError("a frame's text is not in the list")
            if not 0 <= row[5] < len(self.kinds):
                raise ValueError("a frame is of no known kind")
            key[:] = [text_id[row[0]], text_id[row[1]], row[2], text_id[row[3]], row[4], row[5]]
            slot = self.find_slot(key)
            if not slot[0]:
                fields = texts[row[0]], texts[row[1]], row[2], texts[row[3]], <uint64_t>row[4], self.kinds[row[5]]
                self.frames.append(new_tuple(self.frame_type, fields))
                array.extend_buffer(self.rows, <char *>key, FRAME_WIDTH)
                slot[0] = len(self.frames)
            frame_ids.data.as_uints[index] = slot[0] - 1
        return frame_ids

    cdef int make_room(self, Py_ssize_t frame_count) except -1:
        cdef Py_ssize_t index, size = len(self.slots)
        while 2 * size < 3 * frame_count:
            size *= 2
        if size > len(self.slots):
            self.slots = array.clone(INDICES, size, True)
            for index in range(len(self.frames)):
                self.find_slot(self.rows.data.as_longlongs + index * FRAME_WIDTH)[0] = index + 1
        return 0

    cdef uint32_t *find_slot(self, const long long *key) noexcept:
        cdef uint64_t index = 0, mask = len(self.slots) - 1
        cdef uint32_t *slots = self.slots.data.as_uints
        cdef const long long *rows = self.rows.data.as_longlongs
        for place in range(FRAME_WIDTH):
            index = (index ^ index >> 29 ^ <uint64_t>key[place]) * GOLDEN_RATIO
        index >>= 32
        while slots[index & mask] and memcmp(rows + (slots[index & mask] - 1) * FRAME_WIDTH, key, 8 * FRAME_WIDTH):
            index += 1
        return &slots[index & mask]
