LIBRARY_NAME: str
NOTE_PREFIX: str
# The reasons of core/hosts/preloaded/programs.h; 0 is none.
STATIC: int
SETUID: int
SETGID: int
CAPABILITIES: int
PROCESSOR: int
C_LIBRARY: int
OLD_GLIBC: int
SANITIZER: int
OUT_OF_REACH: int
NO_FILES: int
SECCOMP: int

def of_program(path: bytes, preloads: bytes) -> int: ...
def forbids_preloading(reason: int) -> bool: ...
def admit_other_users(folder: bytes) -> None:
    """Only if this process is root's."""

def filter_allows_attaching(program: bytes) -> bool:
    """Whether this seccomp filter, which the kernel has accepted, spares a process that heapsnap attaches to."""
