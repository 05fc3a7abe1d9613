"""Finds when each group gained the bytes that it still holds at the end of a timeline."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uint32_t

from heapsnap_ext.model.usage cimport Usage


cdef enum:
    STEPS = 3


cdef struct Track:
    int64_t level  # live bytes at the snapshot being visited
    int64_t floor  # the lowest level from there to the end
    int64_t kept, count
    int64_t late  # the sum of the rises in the second half
    int64_t largest[STEPS]  # rises, in descending order
    float first, last, longest_wait
    float next_change  # the position up to which `level` holds
    double passing  # the integral of level - floor


def find_rises(
    list changes, list positions, const uint32_t[::1] groups, uint32_t group_limit, int64_t min_count, int64_t min_bytes
):
    cdef Usage change
    cdef Py_ssize_t row
    cdef uint32_t stack, group
    cdef Track *track
    cdef Track *tracks = <Track *>PyMem_Calloc(group_limit, sizeof(Track))
    if not tracks:
        raise MemoryError
    try:
        for change in changes:
            for row in range(len(change.stacks)):
                stack = change.stacks.data.as_uints[row]
                if stack >= groups.shape[0] or groups[stack] >= group_limit:
                    raise ValueError("a stack has no group")
                tracks[groups[stack]].level += change.sizes.data.as_longlongs[row]
        for group in range(group_limit):
            tracks[group].kept = tracks[group].floor = tracks[group].level
            tracks[group].next_change = 1
        for change, position in zip(reversed(changes), reversed(positions)):
            undo(change, position, groups, tracks)
        found = []
        for group in range(1, group_limit):
            track = &tracks[group]
            if track.count >= min_count and gradual_bytes(track) >= min_bytes:
                amounts = gradual_bytes(track), track.late, track.passing
                found.append((group, *amounts, track.first, track.last, track.longest_wait))
        return found
    finally:
        PyMem_Free(tracks)


cdef int64_t gradual_bytes(Track *track) noexcept:
    # Each rise of a container that doubles equals all those before it, so a step has to be twice that.
    cdef int64_t rest = track.kept, gradual = track.kept
    cdef Py_ssize_t place
    for place in range(min(<int64_t>STEPS, track.count - 1)):
        rest -= track.largest[place]
        if track.largest[place] > 2 * rest:
            gradual = rest
    return gradual


cdef void undo(Usage change, float position, const uint32_t[::1] groups, Track *tracks) noexcept:
    cdef Py_ssize_t place, row, rows = len(change.stacks)
    cdef int64_t rise
    cdef Track *track
    for row in range(rows):
        track = &tracks[groups[change.stacks.data.as_uints[row]]]
        if track.next_change > position:
            track.passing += <double>(track.level - track.floor) * (track.next_change - position)
            track.next_change = position
        track.level -= change.sizes.data.as_longlongs[row]
    for row in range(rows):
        track = &tracks[groups[change.stacks.data.as_uints[row]]]
        if track.level < track.floor:
            rise = track.floor - track.level
            if position >= 0.5:
                track.late += rise
            for place in range(STEPS):
                if rise > track.largest[place]:
                    track.largest[place], rise = rise, track.largest[place]
            track.floor = track.level
            if track.count:
                track.longest_wait = max(track.longest_wait, track.first - position)
            else:
                track.last = position
            track.first = position
            track.count += 1
