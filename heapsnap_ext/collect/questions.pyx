"""The supervisor's end of core/state/questions.h."""

from libc.stdint cimport uint32_t, uint64_t
from posix.mman cimport MAP_FAILED, MAP_SHARED, PROT_READ, PROT_WRITE, mmap, munmap
from posix.time cimport nanosleep, timespec

from heapsnap_ext.collect cimport state as hs
from heapsnap_ext.collect.state_file cimport fetch_header, read_region, write_field, write_region

import os


cdef extern from "state/layout.h":
    const uint64_t HS_REFUSED
    cpdef enum Kind "hs_question":
        SURVEY "HS_ASK_SURVEY"
        IGNORE_FN "HS_ASK_IGNORE_FN"
        PLAN "HS_ASK_PLAN"
    struct hs_shared:
        uint32_t pulse, bell

cdef extern from "<sys/syscall.h>" nogil:
    enum:
        SYS_futex
    long syscall(long number, ...)

cdef extern from "<linux/futex.h>":
    enum:
        FUTEX_WAIT

SHARED_BYTES = sizeof(hs_shared)
cdef long PULSE_NS = 100_000_000, LONGEST_WAIT_NS = 250_000_000  # a sandbox may forbid a process to ring the bell
cdef uint32_t NO_ANSWER = 0xFFFFFFFF


cdef class SharedPage:
    cdef hs_shared *shared

    def __cinit__(self, int config_file):
        cdef void *page = mmap(NULL, sizeof(hs_shared), PROT_READ | PROT_WRITE, MAP_SHARED, config_file, 0)
        if page == MAP_FAILED:
            raise OSError(None, "its files cannot be mapped")
        self.shared = <hs_shared *>page

    def __dealloc__(self):
        if self.shared:
            munmap(self.shared, sizeof(hs_shared))

    def beat_forever(self):
        cdef timespec pause = timespec(0, PULSE_NS)
        with nogil:
            while True:
                self.shared.pulse += 1
                nanosleep(&pause, NULL)

    def wait_for_bell(self):
        cdef timespec most = timespec(0, LONGEST_WAIT_NS)
        with nogil:
            syscall(SYS_futex, &self.shared.bell, FUTEX_WAIT, 0, &most)


def serve(int file, answer_for):
    cdef hs.hs_header header
    if not fetch_header(file, &header):
        return
    if header.wanted_file_bytes > header.granted_file_bytes:
        lengthen(file, &header)
    # The number is written last, so only a second reading is sure to have all that goes with it.
    if header.question.number == header.answer.number or not fetch_header(file, &header):
        return
    header.answer.number, header.answer.size_bytes = header.question.number, NO_ANSWER
    try:
        question = bytes(read_region(file, &header, hs.HS_MESSAGES, 0, header.question.size_bytes))
        answer = answer_for(header.question.kind, question)
        if answer is not None and len(answer) <= header.question.room_bytes:
            write_region(file, &header, hs.HS_MESSAGES, len(question), bytes(answer))
            header.answer.size_bytes = len(answer)
    finally:
        write_field(file, &header, &header.answer.size_bytes, sizeof(uint32_t))
        write_field(file, &header, &header.answer.number, sizeof(uint32_t))


cdef lengthen(int file, hs.hs_header *header):
    header.granted_file_bytes = header.wanted_file_bytes
    try:
        os.ftruncate(file, max(header.wanted_file_bytes, os.fstat(file).st_size))
    except (OSError, OverflowError):
        header.granted_file_bytes = HS_REFUSED
    write_field(file, header, &header.granted_file_bytes, sizeof(uint64_t))
