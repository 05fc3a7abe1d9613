"""perf_event_open, which the C library does not wrap."""

from cpython.exc cimport PyErr_SetFromErrno
from libc.stdint cimport uint32_t, uint64_t


cdef extern from *:
    """
    #include <linux/perf_event.h>
    #include <sys/syscall.h>
    #include <unistd.h>

    static int open_perf_event(uint32_t type, uint64_t config, int thread_id, int threads_only) {
        struct perf_event_attr event = {
            .type = type, .size = sizeof event, .config = config, .inherit = 1, .exclude_kernel = 1, .exclude_hv = 1,
            .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING};
        // `inherit_thread` is bit 35 of the flags; headers before Linux 5.13 have no name for it.
        if (threads_only)
            ((unsigned char *)(&event.read_format + 1))[4] |= __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 0x08 : 0x10;
        return syscall(SYS_perf_event_open, &event, thread_id, -1, -1, PERF_FLAG_FD_CLOEXEC);
    }
    """
    int open_perf_event(uint32_t type, uint64_t config, int thread_id, bint threads_only)


def open_event(uint32_t type, uint64_t config, int thread_id, bint threads_only):
    cdef int descriptor = open_perf_event(type, config, thread_id, threads_only)
    if descriptor < 0:
        PyErr_SetFromErrno(OSError)
    return descriptor
