"""Gives the supervisor the code with which the core prepares the programs that a traced process starts."""

from libc.string cimport strncpy


cdef extern from "hosts/preloaded/folder.h":
    """
    #include <errno.h>
    #include <unistd.h>

    #include "base/bpf.c"
    #include "hosts/preloaded/folder.c"
    #include "hosts/preloaded/programs.c"

    long system_call(long number, long a, long b, long c, long d, long e, long f) {
        long result = syscall(number, a, b, c, d, e, f);
        return result == -1 ? -errno : result;
    }
    """
    enum:
        UNRECORDABLE_STATIC, UNRECORDABLE_SETUID, UNRECORDABLE_SETGID, UNRECORDABLE_CAPABILITIES, UNRECORDABLE_PROCESSOR
        UNRECORDABLE_C_LIBRARY, UNRECORDABLE_SANITIZER, UNRECORDABLE_OUT_OF_REACH, UNRECORDABLE_NO_FILES
        UNRECORDABLE_SECCOMP, UNRECORDABLE_OLD_GLIBC, STATE_FOLDER_BYTES
    const char *library_name "LIBRARY_NAME"
    const char *note_prefix "NOTE_PREFIX"
    char state_folder[STATE_FOLDER_BYTES]
    int why_unrecordable(const char *path, const char *preloads)
    bint is_forbidding "forbids_preloading"(int reason)
    void folder_admit_other_users()

cdef extern from "base/bpf.h":
    struct sock_filter:
        pass
    bint bpf_allows_attaching(const sock_filter *program)

LIBRARY_NAME, NOTE_PREFIX = library_name.decode(), note_prefix.decode()
STATIC, SETUID, SETGID = UNRECORDABLE_STATIC, UNRECORDABLE_SETUID, UNRECORDABLE_SETGID
PROCESSOR, C_LIBRARY, SANITIZER = UNRECORDABLE_PROCESSOR, UNRECORDABLE_C_LIBRARY, UNRECORDABLE_SANITIZER
OUT_OF_REACH, NO_FILES, SECCOMP = UNRECORDABLE_OUT_OF_REACH, UNRECORDABLE_NO_FILES, UNRECORDABLE_SECCOMP
CAPABILITIES, OLD_GLIBC = UNRECORDABLE_CAPABILITIES, UNRECORDABLE_OLD_GLIBC


def of_program(bytes path, bytes preloads):
    return why_unrecordable(path, preloads)


def forbids_preloading(int reason):
    return is_forbidding(reason)


def filter_allows_attaching(bytes program):
    return bpf_allows_attaching(<const sock_filter *><const char *>program)


def admit_other_users(bytes folder):
    strncpy(state_folder, folder, STATE_FOLDER_BYTES - 1)
    folder_admit_other_users()
