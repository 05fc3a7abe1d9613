"""The loops over a snapshot's stacks that its statistics and filters need."""

from libc.stdint cimport uint32_t

from heapsnap_ext.model.usage cimport Usage, without_zeros

import array


cpdef enum Mark:
    INNERMOST = 1
    ANYWHERE = 2


def sum_by_frame(
    const uint32_t[::1] parents,
    const uint32_t[::1] frame_ids,
    const uint32_t[::1] groups,
    Usage usage not None,
    bint all_frames,
):
    if usage.stack_limit > parents.shape[0]:
        raise ValueError("a stack is not in the table")
    cdef size_t row, limit = max(groups) + 1
    cdef uint32_t stack, group
    zeros = array.array("q", [0]) * limit
    cdef Usage totals = Usage(array.array("I", range(limit)), zeros, zeros[:])
    cdef uint32_t[::1] last_rows = array.array("I", bytes(4 * limit))
    for row in range(<size_t>len(usage)):
        stack = usage.stacks.data.as_uints[row]
        while True:
            group = groups[frame_ids[stack] if stack else groups.shape[0] - 1]
            if last_rows[group] != row + 1:
                last_rows[group] = row + 1
                totals.sizes.data.as_longlongs[group] += usage.sizes.data.as_longlongs[row]
                totals.counts.data.as_longlongs[group] += usage.counts.data.as_longlongs[row]
            stack = parents[stack]
            if not (stack and all_frames):
                break
    return without_zeros(totals)


def select_stacks(const uint32_t[::1] parents, const uint32_t[::1] frame_ids, bytes marks, Usage usage not None):
    if usage.stack_limit > parents.shape[0]:
        raise ValueError("a stack is not in the table")
    cdef const unsigned char *mark = marks
    cdef size_t row
    cdef uint32_t stack
    cdef Usage selected = Usage(usage.stacks[:], usage.sizes[:], usage.counts[:])
    for row in range(<size_t>len(usage)):
        stack = usage.stacks.data.as_uints[row]
        if not stack and len(marks) and mark[len(marks) - 1]:
            continue
        if stack and not mark[frame_ids[stack]]:
            while stack and mark[frame_ids[stack]] < ANYWHERE:
                stack = parents[stack]
        if not stack:
            selected.sizes.data.as_longlongs[row] = selected.counts.data.as_longlongs[row] = 0
    return without_zeros(selected)
