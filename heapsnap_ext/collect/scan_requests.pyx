"""Asks a running process for a scan, through its state file's header."""

from libc.stdint cimport uint32_t, uint64_t
from posix.unistd cimport pread

import os


cdef extern from "state/layout.h":
    struct hs_header:
        uint32_t scans_asked, scans_answered
        uint64_t tend_scans_address


cdef int fetch(int file, hs_header *header) except -1:
    if pread(file, header, sizeof(hs_header), 0) != sizeof(hs_header):
        raise OSError(0, "the state file is too short")
    return 0


def ask(int file):
    cdef hs_header header
    fetch(file, &header)
    header.scans_asked += 1
    os.pwrite(file, (<char *>&header.scans_asked)[:4], <char *>&header.scans_asked - <char *>&header)
    return header.tend_scans_address


def is_answered(int file):
    cdef hs_header header
    fetch(file, &header)
    return header.scans_answered == header.scans_asked
