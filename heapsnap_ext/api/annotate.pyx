"""Asks for a named snapshot as a C program does, so that it reaches `heapsnap run` and the in-process tracer alike."""


cdef extern from "../include/heapsnap.h":
    void heapsnap_snapshot(const char *label)


def request_snapshot(bytes label not None):
    heapsnap_snapshot(label)
