"""The loops over all stacks that blame needs."""

from cpython cimport array
from libc.stdint cimport uint8_t, uint32_t

import array
from heapq import heappush, heapreplace

from heapsnap_ext.model.call_tree import check_tree

cdef array.array INDICES = array.array("I")


def strongest_frames(
    const uint32_t[::1] parents, const uint32_t[::1] frame_ids, bytes ranks, uint32_t no_frame, bytes restarts=None
):
    cdef array.array chosen = array.clone(INDICES, parents.shape[0], False)
    cdef const uint8_t *rank = ranks
    cdef const uint8_t[::1] restart = restarts or bytes(len(ranks))
    cdef uint32_t stack, inherited, frame_id, frame_count = min(len(ranks), restart.shape[0])
    if no_frame >= frame_count or frame_ids.shape[0] != parents.shape[0] or not parents.shape[0]:
        raise ValueError("the stacks do not form a tree")
    chosen.data.as_uints[0] = no_frame
    for stack in range(1, parents.shape[0]):
        frame_id = frame_ids[stack]
        if parents[stack] >= stack or frame_id >= frame_count:
            raise ValueError("the stacks do not form a tree")
        inherited = chosen.data.as_uints[parents[stack]]
        chosen.data.as_uints[stack] = frame_id if rank[frame_id] >= rank[inherited] or restart[frame_id] else inherited
    return chosen


def blame_direct_callers(
    uint32_t[::1] blamed, const uint32_t[::1] parents, const uint32_t[::1] frame_ids, bytes wanted, bytes wrappers
):
    check_tree(parents.base, frame_ids.base, min(len(wanted), len(wrappers)))
    if blamed.shape[0] != parents.shape[0]:
        raise ValueError("the columns differ in length")
    cdef const uint8_t *is_wanted = wanted
    cdef const uint8_t *is_wrapper = wrappers
    cdef uint32_t stack, frame_id
    for stack in range(1, parents.shape[0]):
        frame_id = frame_ids[stack]
        if is_wanted[frame_id]:
            blamed[stack] = frame_id
        elif is_wrapper[frame_id] and blamed[stack] != frame_id:
            blamed[stack] = blamed[parents[stack]]


def common_values(const uint32_t[::1] keys, const uint32_t[::1] values, uint32_t limit):
    if keys.shape[0] != values.shape[0]:
        raise ValueError("the columns differ in length")
    cdef uint32_t[::1] common = array.clone(INDICES, limit, True)
    cdef uint8_t[::1] kinds = bytearray(limit)  # how many different values each key has, up to 2
    cdef Py_ssize_t index
    cdef uint32_t key
    for index in range(keys.shape[0]):
        key = keys[index]
        if key >= limit:
            raise ValueError("a key is past the limit")
        if not kinds[key]:
            common[key], kinds[key] = values[index], 1
        elif common[key] != values[index]:
            kinds[key] = 2
    return {key: common[key] for key in range(limit) if kinds[key] == 1 and common[key] != key}


def distinct(const uint32_t[::1] values, uint32_t limit):
    cdef bytearray seen = bytearray(limit)
    cdef char *marks = seen
    cdef Py_ssize_t index
    for index in range(values.shape[0]):
        if values[index] >= limit:
            raise ValueError("a value is past the limit")
        marks[values[index]] = 1
    return [index for index in range(limit) if marks[index]]


def translate(const uint32_t[::1] values, const uint32_t[::1] table):
    cdef array.array result = array.clone(INDICES, values.shape[0], False)
    cdef Py_ssize_t index
    for index in range(values.shape[0]):
        if values[index] >= table.shape[0]:
            raise ValueError("a value is not in the table")
        result.data.as_uints[index] = table[values[index]]
    return result


def first_of_each(const uint32_t[::1] classes, const uint32_t[::1] wanted):
    cdef uint32_t index, kind, count = wanted.shape[0]
    cdef array.array result = array.clone(INDICES, count, True), firsts = array.clone(INDICES, count, True)
    if classes is not None and classes.shape[0] != count:
        raise ValueError("the columns differ in length")
    for index in range(count):
        kind = index if classes is None else classes[index]
        if kind >= count:
            raise ValueError("there are more classes than members")
        if wanted[index]:
            if not firsts.data.as_uints[kind]:
                firsts.data.as_uints[kind] = index + 1
            result.data.as_uints[index] = firsts.data.as_uints[kind]
    return result


def largest(const long long[::1] values, Py_ssize_t limit, bint ignore_sign=False):
    cdef list heap = []
    cdef Py_ssize_t index
    cdef long long value, smallest = 0
    if limit <= 0:
        return []
    for index in range(values.shape[0]):
        value = -values[index] if ignore_sign and values[index] < 0 else values[index]
        if index < limit:
            heappush(heap, (value, -index))
        elif value > smallest:
            heapreplace(heap, (value, -index))
        else:
            continue
        smallest = heap[0][0]
    return [-negated for _, negated in sorted(heap, reverse=True)]


def keep_where_equal(uint32_t[::1] values, const uint32_t[::1] keys, uint32_t key, uint32_t otherwise):
    if keys.shape[0] != values.shape[0]:
        raise ValueError("the columns differ in length")
    cdef Py_ssize_t index
    for index in range(values.shape[0]):
        values[index] = values[index] if keys[index] == key else otherwise
