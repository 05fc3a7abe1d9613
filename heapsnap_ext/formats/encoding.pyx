"""Many numbers and stacks as bytes, for the exports and the page."""

from cpython.bytearray cimport PyByteArray_AS_STRING
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from heapsnap_ext.formats.text_buffer cimport extend

import array

from heapsnap_ext.model.call_tree import deepest

ctypedef fused Number:
    uint32_t
    int64_t

cdef enum:
    MAX_VARINT_BYTES = 10


cdef inline size_t put_varint(char *out, uint64_t value) noexcept:
    cdef size_t length = 0
    while value > 127:
        out[length] = <char>(value | 128)
        value >>= 7
        length += 1
    out[length] = <char>value
    return length + 1


def varints(*values):
    cdef char[MAX_VARINT_BYTES] out
    cdef bytes encoded = b""
    cdef int64_t value
    for value in values:
        encoded += out[:put_varint(out, <uint64_t>value)]
    return encoded


def difference_varints(const Number[::1] values):
    cdef bytearray encoded = bytearray(MAX_VARINT_BYTES * values.shape[0])
    cdef char *out = encoded
    cdef size_t length = 0
    cdef Py_ssize_t index
    cdef uint64_t step, previous = 0
    for index in range(values.shape[0]):
        step, previous = <uint64_t>values[index] - previous, <uint64_t>values[index]
        length += put_varint(out + length, step << 1 ^ -(step >> 63))
    return out[:length]


def spell_stacks(parents, frame_ids, words, bytes separator not None, stacks):
    cdef list pieces = [separator + <bytes?>word for word in words]
    cdef const uint32_t[::1] parent_of = parents, frame_of = frame_ids
    # Neighbouring stacks share most callers, so the last one's text stays, with its nodes and where each one's ends.
    cdef Py_ssize_t room = deepest(parents, frame_ids, len(pieces) - 1) + 1, depth = 0, count
    cdef uint32_t[::1] path = array.array("I", [0]) * room, new_nodes = array.array("I", [0]) * room
    cdef int64_t[::1] ends = array.array("q", [0]) * room
    cdef bytearray text = bytearray()
    cdef uint32_t stack, node
    for stack in stacks:
        if stack >= parent_of.shape[0]:
            raise ValueError("a stack is not in the table")
        node, count = stack, 0
        while node != path[depth]:
            if node < path[depth]:
                depth -= 1
            else:
                new_nodes[count], node = node, parent_of[node]
                count += 1
        while count:
            count -= 1
            depth += 1
            path[depth] = new_nodes[count]
            ends[depth] = put(text, ends[depth - 1], pieces[frame_of[path[depth]]])
        yield PyByteArray_AS_STRING(text)[len(separator):ends[depth]] if stack else words[len(words) - 1]


cdef Py_ssize_t put(bytearray text, Py_ssize_t start, bytes piece) except -1:
    if start + len(piece) > len(text):
        extend(text, start + len(piece))
    memcpy(PyByteArray_AS_STRING(text) + start, <const char *>piece, len(piece))
    return start + len(piece)


def protobuf_field(int number, bytes payload not None):
    cdef char[2 * MAX_VARINT_BYTES] out
    cdef size_t length = put_varint(out, number << 3 | 2)
    length += put_varint(out + length, len(payload))
    return out[:length] + payload
