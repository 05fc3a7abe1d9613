"""Reads the log in which the core defines frames and stacks, and puts the stacks into a profile's tree."""

from cpython cimport array
from libc.stdint cimport uint16_t, uint32_t
from libc.string cimport memcpy

from heapsnap_ext.collect cimport state as hs
from heapsnap_ext.model.call_tree cimport CallTreeBuilder

import array

from heapsnap_ext.collect.state_file import DamagedStateError

CUT, UNKNOWN, IMPORT, INTERPRETER = hs.HS_FRAME_CUT, hs.HS_FRAME_UNKNOWN, hs.HS_FRAME_IMPORT, hs.HS_FRAME_INTERPRETER

cpdef enum Role:
    PLAIN
    C_LIBRARY
    STARTS_MAIN

cdef uint32_t UNSET = 0xFFFFFFFF, WANTED = 0xFFFFFFFE
# Stacks that are cut at different places share no nodes. Past so many nodes, they are cut only at every few frames.
cdef size_t MOST_CUT_NODES = 1 << 19, CUTS_PER_DEPTH = 4

# What stands in the tree for one of the core's frames: `count` entries of `chains`, or `innermost_count` at a leaf.
cdef struct Meaning:
    uint32_t start, count, innermost_count, role

# A node of the core's own tree. `depth` counts the frames that are shown. `node` is the profile's, once needed, for
# the stack without its `dropped` outermost frames.
cdef struct Link:
    uint32_t parent, frame, node
    uint16_t length, depth, dropped


cdef inline void *grow(array.array words, size_t size_bytes) except NULL:
    cdef size_t count = len(words)
    array.resize_smart(words, count + size_bytes // sizeof(uint32_t))
    return words.data.as_uints + count


cdef class Definitions:
    cdef readonly list owners, frames, labels, children
    cdef readonly bytes command
    cdef readonly size_t size_bytes
    cdef readonly bint cuts_coarsely
    cdef size_t cut_nodes
    cdef readonly array.array nodes
    cdef CallTreeBuilder tree
    cdef object describe
    cdef uint32_t depth
    cdef array.array meanings, chains, links, leaves, path

    def __init__(self, CallTreeBuilder tree, uint32_t depth, describe):
        self.tree, self.depth, self.describe = tree, depth, describe
        self.owners, self.labels, self.children, self.command = [None], [""], [], b""
        self.frames = [(0, frame) for frame in range(hs.HS_FIRST_FRAME)]
        self.meanings = array.array("I", [UNSET, 0, 0, 0] * hs.HS_FIRST_FRAME)
        self.chains, self.path = array.array("I"), array.array("I", [0]) * depth
        self.links = array.array("I", [0] * 5)
        self.leaves = array.array("I", [0] * hs.HS_STACK_CUT)
        self.nodes = array.array("I", [0] * hs.HS_STACK_CUT)
        self.learn([hs.HS_FRAME_CUT, hs.HS_FRAME_UNKNOWN])
        self.add_stack(self.add_link(0, hs.HS_FRAME_CUT), 0)

    cdef inline Meaning *meaning(self, uint32_t frame) noexcept:
        return <Meaning *>self.meanings.data.as_uints + frame

    cdef inline Link *link(self, uint32_t index) noexcept:
        return <Link *>self.links.data.as_uints + index

    def feed(self, const unsigned char[::1] data):
        if not data.shape[0]:
            return
        cdef const uint32_t *start = <const uint32_t *>&data[0]
        cdef const uint32_t *end = start + data.shape[0] // 4
        cdef const uint32_t *record = start
        cdef list wanted = []
        while record < end:
            if record + 1 + ((record[0] >> 8) + 3) // 4 > end:
                raise DamagedStateError
            self.scan(record[0] & 0xFF, record + 1, record[0] >> 8, wanted)
            record += 1 + ((record[0] >> 8) + 3) // 4
        self.learn(wanted)
        while start < end:
            if start[0] & 0xFF == hs.HS_DEFINE_STACK:
                self.read_stack(start + 1, (start[0] >> 8) // 4)
            start += 1 + ((start[0] >> 8) + 3) // 4
        self.size_bytes += data.shape[0]

    cdef int scan(self, int kind, const uint32_t *payload, size_t size_bytes, list wanted) except -1:
        cdef const char *text = <const char *>payload
        cdef size_t index, frame_count = len(self.frames)
        cdef hs.hs_module_record module
        cdef hs.hs_child_record child
        if kind == hs.HS_DEFINE_STACK and size_bytes >= sizeof(hs.hs_stack_record):
            for index in range(2, size_bytes // 4):
                if payload[index] >= frame_count or payload[index] == hs.HS_FRAME_HIDDEN:
                    raise DamagedStateError
                if self.meaning(payload[index]).start == UNSET:
                    self.meaning(payload[index]).start = WANTED
                    wanted.append(payload[index])
        elif kind == hs.HS_DEFINE_FRAME and size_bytes == 8 and 0 < payload[0] < len(self.owners):
            self.frames.append((payload[0], payload[1]))
            (<Meaning *>grow(self.meanings, sizeof(Meaning))).start = UNSET
        elif kind == hs.HS_DEFINE_MODULE and size_bytes >= sizeof(module):
            memcpy(&module, text, sizeof(module))
            build_id = module.build_id[: min(module.build_id_bytes, sizeof(module.build_id))]
            path = text[sizeof(module) : size_bytes]
            self.owners.append((path, build_id, module.size_bytes, module.mtime_ns, module.first_address))
        elif kind == hs.HS_DEFINE_FUNCTION and size_bytes >= 4 + <size_t>payload[0]:
            self.owners.append((text[4 : 4 + payload[0]], text[4 + payload[0] : size_bytes]))
        elif kind == hs.HS_DEFINE_LABEL:
            self.labels.append(text[:size_bytes].decode(errors="surrogateescape"))
        elif kind == hs.HS_DEFINE_COMMAND:
            self.command = text[:size_bytes]
        elif kind == hs.HS_DEFINE_CHILD and size_bytes == sizeof(child):
            memcpy(&child, text, sizeof(child))
            self.children.append((child.pid, child.reaped_ns, child.wait_status))
        else:
            raise DamagedStateError
        return 0

    cdef int learn(self, list frames) except -1:
        if frames:
            meanings = self.describe(self.owners, [self.frames[frame] for frame in frames])
            for frame, (chain, innermost_count, role) in zip(frames, meanings):
                self.meaning(frame)[0] = Meaning(len(self.chains), len(chain), innermost_count, role)
                self.chains.extend(chain)
        return 0

    cdef int read_stack(self, const uint32_t *words, size_t count) except -1:
        cdef const hs.hs_stack_record *record = <const hs.hs_stack_record *>words
        if record.base >= len(self.leaves) or record.shared + count > 0xFFFF:
            raise DamagedStateError
        cdef uint32_t leaf = self.leaves.data.as_uints[record.base]
        cdef size_t index
        while self.link(leaf).length > record.shared:
            leaf = self.link(leaf).parent
        for index in range(2, count):
            leaf = self.add_link(leaf, words[index])
        return self.add_stack(leaf, record.window)

    # Frames up to the C library's call of main are left out, by giving them the depth 0.
    cdef uint32_t add_link(self, uint32_t parent, uint32_t frame) except 0:
        cdef Link above = self.link(parent)[0]
        cdef uint32_t role = self.meaning(frame).role
        cdef bint is_hidden = role == STARTS_MAIN or (
            role == C_LIBRARY and parent and self.meaning(above.frame).role == STARTS_MAIN
        )
        cdef Link link = Link(parent, frame, UNSET, above.length + 1, above.depth + 1, 0)
        if is_hidden:
            link.depth = 0
        (<Link *>grow(self.links, sizeof(Link)))[0] = link
        return len(self.links) * sizeof(uint32_t) // sizeof(Link) - 1

    cdef uint32_t insert(self, uint32_t node, uint32_t frame, uint32_t count) except? 0:
        cdef uint32_t index
        for index in range(count):
            node = self.tree.child(node, self.chains.data.as_uints[self.meaning(frame).start + index])
        return node

    cdef uint32_t node_of(self, uint32_t index, uint32_t dropped) except? 0:
        cdef uint32_t count = 0, node
        cdef Link *link = self.link(index)
        while link.depth > dropped and (link.node == UNSET or link.dropped != dropped):
            self.path.data.as_uints[count] = index
            index = link.parent
            link = self.link(index)
            count += 1
        node = link.node if link.depth > dropped else self.insert(0, hs.HS_FRAME_CUT, dropped > 0)
        self.cut_nodes += count if dropped else 0
        while count:
            count -= 1
            link = self.link(self.path.data.as_uints[count])
            node = link.node = self.insert(node, link.frame, self.meaning(link.frame).count)
            link.dropped = dropped
        return node

    cdef int add_stack(self, uint32_t leaf, int window) except -1:
        (<uint32_t *>grow(self.leaves, sizeof(leaf)))[0] = leaf
        cdef int dropped = self.link(leaf).depth - window if window else 0
        while self.link(leaf).depth > max(dropped, 0) + 1 and not self.meaning(self.link(leaf).frame).innermost_count:
            leaf = self.link(leaf).parent
        cdef Link link = self.link(leaf)[0]
        cdef int step = self.depth // CUTS_PER_DEPTH
        dropped = max(dropped, link.depth - <int>self.depth, 0)
        if self.cut_nodes > MOST_CUT_NODES and step > 1 and dropped % step and dropped + step < link.depth:
            dropped += step - dropped % step
            self.cuts_coarsely = True
        cdef uint32_t frame = link.frame if leaf else hs.HS_FRAME_UNKNOWN
        cdef uint32_t node = self.node_of(link.parent, dropped) if link.depth else 0
        node = self.insert(node, frame, self.meaning(frame).innermost_count or self.meaning(frame).count)
        (<uint32_t *>grow(self.nodes, sizeof(node)))[0] = node
        return 0
