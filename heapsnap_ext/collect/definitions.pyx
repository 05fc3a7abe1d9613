"""Reads the log in which the core defines frames, stacks and threads."""

cimport cython
from cpython cimport array
from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

from heapsnap_ext.collect cimport state as hs
from heapsnap_ext.collect.stack_paths cimport StackPaths

import array
from collections import namedtuple

from heapsnap_ext.collect.state_file import DamagedStateError

CUT, UNKNOWN, IMPORT, INTERPRETER = hs.HS_FRAME_CUT, hs.HS_FRAME_UNKNOWN, hs.HS_FRAME_IMPORT, hs.HS_FRAME_INTERPRETER

PythonFunction = namedtuple("PythonFunction", "name file")
NativeModule = namedtuple("NativeModule", "path build_id size_bytes mtime_ns first_address")
CoreFrame = namedtuple("CoreFrame", "owner place")
FrameMeaning = namedtuple("FrameMeaning", "frame_ids innermost_count role")
SignalledChild = namedtuple("SignalledChild", "pid reaped_ns wait_status")

cdef enum:
    MOST_STACK_FRAMES = 0xFFFF

cdef struct Twin:
    uint32_t stack, plain_stack, thread_label
    uint32_t plain_node, label_set_id  # that its node was made from


cdef inline int type_of(const uint32_t *record) noexcept:
    return record[0] & 0xFF


cdef inline size_t payload_bytes(const uint32_t *record) noexcept:
    return record[0] >> 8


cdef inline const uint32_t *next_record(const uint32_t *record) noexcept:
    return record + 1 + (payload_bytes(record) + 3) // 4


@cython.final
cdef class Definitions:
    cdef readonly object builder
    cdef readonly list owners, frames, labels, children, scans
    cdef readonly bytes command
    cdef readonly size_t size_bytes
    cdef object describe
    cdef StackPaths paths
    cdef bytes unfinished  # the start of a record
    cdef bytearray used_frames  # a flag for each
    cdef array.array twins, stack_frames
    cdef size_t settled_twins
    cdef dict label_set_ids  # by thread label
    cdef dict thread_names  # the same

    def __init__(self, builder, uint32_t depth, describe):
        self.builder, self.describe, self.paths = builder, describe, StackPaths(builder.tree, depth)
        self.owners, self.frames, self.labels, self.children = [None], [], [""], []
        self.scans = []
        self.command, self.unfinished, self.used_frames = b"", b"", bytearray()
        self.twins, self.label_set_ids, self.thread_names = array.array("I"), {}, {}
        self.stack_frames = array.array("I")
        for place in range(hs.HS_FIRST_FRAME):
            self.add_frame(0, place)
        self.learn([hs.HS_FRAME_CUT, hs.HS_FRAME_UNKNOWN])
        for _ in range(hs.HS_STACK_CUT):
            self.paths.add_node(0)
        cdef uint32_t cut = hs.HS_FRAME_CUT
        self.paths.add_stack(0, 0, &cut, 1, 0)

    @property
    def nodes(self):
        return self.paths.nodes

    @property
    def cuts_coarsely(self):
        return self.paths.cuts_coarsely

    @property
    def shortened_count(self):
        return self.paths.shortened_count

    # Frames are described in bulk, which is far faster. So a first pass finds those that the stacks use.
    def feed(self, data):
        cdef const unsigned char[::1] log = self.unfinished + data if self.unfinished else data
        if not log.shape[0]:
            return
        cdef const uint32_t *start = <const uint32_t *>&log[0]
        cdef const uint32_t *end = start + log.shape[0] // 4
        cdef const uint32_t *record = start
        cdef list new_frames = []
        cdef size_t frame_count = len(self.frames)
        while record < end and next_record(record) <= end:
            if type_of(record) == hs.HS_DEFINE_STACK:
                self.note_frames(record, new_frames)
            elif type_of(record) != hs.HS_DEFINE_TWIN:
                self.read_record(type_of(record), record + 1, payload_bytes(record))
            record = next_record(record)
        self.learn(new_frames)
        self.read_stacks(start, record, frame_count)
        self.settle_twins()
        self.unfinished = (<const char *>start)[4 * (record - start) : log.shape[0]]
        self.size_bytes += len(data)

    def restore(self, stacks):
        plain_stacks = set(stacks)
        cdef size_t index
        for index in range(self.twin_count()):
            if self.twin(index).stack in plain_stacks:
                plain_stacks.add(self.twin(index).plain_stack)
        for stack in sorted(plain_stacks):
            if self.paths.restore(stack):
                self.settled_twins = 0
        self.settle_twins()

    cdef int add_frame(self, uint32_t owner, uint32_t place) except -1:
        self.frames.append(tuple.__new__(CoreFrame, (owner, place)))
        self.used_frames.append(False)
        return self.paths.add_frame()

    cdef Py_ssize_t unpack_frames(self, const uint32_t *record, size_t frame_count) except -1:
        """Puts a stack record's frames in `stack_frames`, and returns how many. So many were defined before it."""
        cdef size_t index, frame_bytes = hs.hs_frame_bytes(frame_count)
        cdef size_t count = (payload_bytes(record) - sizeof(hs.hs_stack_record)) // frame_bytes
        if count > MOST_STACK_FRAMES:
            raise DamagedStateError
        if count > <size_t>len(self.stack_frames):
            array.resize(self.stack_frames, count)
        cdef uint32_t *frames = self.stack_frames.data.as_uints
        cdef const void *packed = <const hs.hs_stack_record *>(record + 1) + 1
        if frame_bytes == sizeof(uint8_t):
            for index in range(count):
                frames[index] = (<const uint8_t *>packed)[index]
        elif frame_bytes == sizeof(uint16_t):
            for index in range(count):
                frames[index] = (<const uint16_t *>packed)[index]
        else:
            memcpy(frames, packed, count * frame_bytes)
        return count

    cdef int note_frames(self, const uint32_t *record, list new_frames) except -1:
        cdef char *is_used = self.used_frames
        cdef size_t index, frame_count = len(self.frames), count = self.unpack_frames(record, frame_count)
        cdef uint32_t frame
        for index in range(count):
            frame = self.stack_frames.data.as_uints[index]
            if frame >= frame_count or frame == hs.HS_FRAME_HIDDEN:
                raise DamagedStateError
            if not is_used[frame]:
                is_used[frame] = True
                new_frames.append(frame)
        return 0

    cdef int read_record(self, int kind, const uint32_t *payload, size_t size_bytes) except -1:
        cdef const char *text = <const char *>payload
        cdef hs.hs_module_record module
        cdef hs.hs_child_record child
        if kind == hs.HS_DEFINE_FRAME and size_bytes == 8 and 0 < payload[0] < len(self.owners):
            self.add_frame(payload[0], payload[1])
        elif kind == hs.HS_DEFINE_MODULE and size_bytes >= sizeof(module):
            memcpy(&module, text, sizeof(module))
            build_id = module.build_id[: min(module.build_id_bytes, sizeof(module.build_id))]
            path = text[sizeof(module) : size_bytes]
            self.owners.append(NativeModule(path, build_id, module.size_bytes, module.mtime_ns, module.first_address))
        elif kind == hs.HS_DEFINE_FUNCTION and size_bytes >= 4 and size_bytes - 4 >= payload[0]:
            self.owners.append(PythonFunction(text[4 : 4 + payload[0]], text[4 + payload[0] : size_bytes]))
        elif kind == hs.HS_DEFINE_THREAD and size_bytes >= 4:
            self.thread_names[payload[0]] = text[4:size_bytes].decode(errors="replace")
            if self.label_set_ids.pop(payload[0], None) is not None:
                self.settled_twins = 0
        elif kind == hs.HS_DEFINE_LABEL:
            self.labels.append(text[:size_bytes].decode(errors="surrogateescape"))
        elif kind == hs.HS_DEFINE_SCAN:
            self.scans.append(text[:size_bytes])
        elif kind == hs.HS_DEFINE_COMMAND:
            self.command = text[:size_bytes]
        elif kind == hs.HS_DEFINE_CHILD and size_bytes == sizeof(child):
            memcpy(&child, text, sizeof(child))
            self.children.append(SignalledChild(child.pid, child.reaped_ns, child.wait_status))
        else:
            raise DamagedStateError
        return 0

    cdef int learn(self, list frames) except -1:
        if frames:
            meanings = self.describe(self.owners, [self.frames[frame] for frame in frames])
            for frame, (frame_ids, innermost_count, role) in zip(frames, meanings):
                self.paths.set_meaning(frame, frame_ids, innermost_count, role)
        return 0

    cdef int read_stacks(self, const uint32_t *record, const uint32_t *end, size_t frame_count) except -1:
        cdef const hs.hs_stack_record *stack
        cdef size_t count
        while record < end:
            if type_of(record) == hs.HS_DEFINE_FRAME:
                frame_count += 1
            elif type_of(record) == hs.HS_DEFINE_STACK:
                stack, count = <const hs.hs_stack_record *>(record + 1), self.unpack_frames(record, frame_count)
                self.paths.add_stack(stack.path, stack.shared, self.stack_frames.data.as_uints, count, stack.window)
            elif type_of(record) == hs.HS_DEFINE_TWIN:
                self.add_twin(<const hs.hs_twin_record *>(record + 1), payload_bytes(record))
            record = next_record(record)
        return 0

    cdef inline size_t twin_count(self) noexcept:
        return len(self.twins) * sizeof(uint32_t) // sizeof(Twin)

    cdef inline Twin *twin(self, size_t index) noexcept:
        return <Twin *>self.twins.data.as_uints + index

    cdef int add_twin(self, const hs.hs_twin_record *record, size_t size_bytes) except -1:
        cdef uint32_t stack = len(self.paths.nodes)
        if size_bytes != sizeof(record[0]) or record.stack >= stack or record.thread_label not in self.thread_names:
            raise DamagedStateError
        array.resize_smart(self.twins, len(self.twins) + sizeof(Twin) // sizeof(uint32_t))
        self.twin(self.twin_count() - 1)[0] = Twin(stack, record.stack, record.thread_label, 0, 0)
        return self.paths.add_node(0)

    cdef int settle_twins(self) except -1:
        """Gives a node to each twin that is new, or whose thread's name or plain stack has changed."""
        cdef uint32_t *nodes = self.paths.nodes.data.as_uints
        cdef uint32_t label_set_id
        cdef Twin *twin
        cdef size_t index
        for index in range(self.settled_twins, self.twin_count()):
            twin = self.twin(index)
            if twin.thread_label not in self.label_set_ids:
                name = self.thread_names[twin.thread_label]
                self.label_set_ids[twin.thread_label] = self.builder.label_set_id({"thread": name})
            label_set_id = self.label_set_ids[twin.thread_label]
            if twin.plain_node != nodes[twin.plain_stack] or twin.label_set_id != label_set_id:
                twin.plain_node, twin.label_set_id = nodes[twin.plain_stack], label_set_id
                nodes[twin.stack] = self.builder.twin(twin.plain_node, label_set_id)
        self.settled_twins = self.twin_count()
        return 0
