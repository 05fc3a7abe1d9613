"""Many numbers and stacks as bytes, for the exports and the page."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from heapsnap_ext.call_tree import check_tree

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


def spell_stacks(parents, frame_ids, list words, stacks, bint innermost_first=False):
    check_tree(parents, frame_ids, len(words) - 1)
    cdef const uint32_t[::1] parent_of = parents, frame_of = frame_ids
    cdef uint32_t stack, node
    cdef size_t length, done
    cdef bytes word, text
    for stack in stacks:
        if stack >= parent_of.shape[0]:
            raise ValueError("a stack is not in the table")
        length, node = 0, stack
        while node:
            length += len(<bytes?>words[frame_of[node]])
            node = parent_of[node]
        text, done, node = PyBytes_FromStringAndSize(NULL, length), 0, stack
        while node:
            word = <bytes>words[frame_of[node]]
            memcpy(
                PyBytes_AS_STRING(text) + (done if innermost_first else length - done - len(word)),
                PyBytes_AS_STRING(word),
                len(word),
            )
            done += len(word)
            node = parent_of[node]
        yield text if stack else words[len(words) - 1]


def protobuf_field(int number, bytes payload not None):
    cdef char[2 * MAX_VARINT_BYTES] out
    cdef size_t length = put_varint(out, number << 3 | 2)
    length += put_varint(out + length, len(payload))
    return out[:length] + payload
