"""Writes stacks as lines of frames."""

from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from heapsnap_ext.text_buffer cimport append, append_bytes, append_number, extend
from heapsnap_ext.usage cimport Usage

from heapsnap_ext.call_tree import check_tree

cdef Py_ssize_t CHUNK_BYTES = 1 << 18


def write_lines(write, const uint32_t[::1] parents, const uint32_t[::1] frame_ids, list names, bytes no_name,
                Usage usage not None):
    check_tree(parents, frame_ids, len(names))
    if usage.stack_limit > parents.shape[0]:
        raise ValueError("a stack is not in the table")
    cdef bytearray text = bytearray()
    cdef Py_ssize_t row, length
    cdef uint32_t stack, leaf
    cdef bytes name
    cdef char *end
    for row in range(len(usage.stacks)):
        if usage.sizes.data.as_longlongs[row] <= 0:
            continue
        leaf = stack = usage.stacks.data.as_uints[row]
        if not leaf:
            append_bytes(text, no_name + b" ")
        length = 0
        while stack:
            name = names[frame_ids[stack]]
            length += len(name) + 1
            stack = parents[stack]
        # The walk goes from the leaf to the root, so the line is filled from its end.
        end = extend(text, length) + length
        stack = leaf
        while stack:
            name = names[frame_ids[stack]]
            end -= len(name) + 1
            memcpy(end, <char *>name, len(name))
            end[len(name)] = b" " if stack == leaf else b";"
            stack = parents[stack]
        append_number(text, usage.sizes.data.as_longlongs[row], False)
        append(text, b"\n", 1)
        if len(text) >= CHUNK_BYTES:
            write(text)
            text = bytearray()
    write(text)
