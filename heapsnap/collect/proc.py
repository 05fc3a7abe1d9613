"""What /proc says about processes. Each answer is empty or 0 where it says nothing."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

_STATE, _THREADS, _START_TICKS, _STACK_ADDRESS = 3, 20, 22, 28


def read(path: str, most_bytes: int = -1) -> bytes:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read(most_bytes)
    return b""


def status_fields(pid: int, *names: bytes) -> list[bytes]:
    status = read(f"/proc/{pid}/status")
    return [b"".join(status.partition(b"\n" + name + b":")[2].split(maxsplit=1)[:1]) for name in names]


def rss_and_peak_bytes(pid: int) -> tuple[int, int]:
    current, peak = status_fields(pid, b"VmRSS", b"VmHWM")
    return int(current or 0) * 1024, int(peak or 0) * 1024


def inherited_descriptors() -> list[int]:
    """This process's. Those that Python opens close on exec."""
    inherited = []
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with suppress(OSError):  # the listing's own
                inherited += [descriptor] * os.get_inheritable(descriptor)
    return inherited


class Identity(NamedTuple):
    """What tells a process from a later one with its pid and, mostly, from itself after an exec."""

    pid: int
    start_ticks: int
    name: bytes
    stack_address: int

    @property
    def start_ns(self) -> int:
        """By the monotonic clock, rounded down to a tick."""
        suspended_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - time.monotonic_ns()
        return self.start_ticks * 1_000_000_000 // os.sysconf("SC_CLK_TCK") - suspended_ns


def identity(pid: int) -> Identity | None:
    """None once the process has ended. One whose main thread has is a zombie with other threads."""
    name, _, rest = read(f"/proc/{pid}/stat").rpartition(b") ")
    fields = dict(enumerate(rest.split(), start=3))  # as proc_pid_stat(5) numbers them
    if not fields or (fields[_STATE] in b"ZX" and int(fields[_THREADS]) <= 1):
        return None
    return Identity(pid, int(fields[_START_TICKS]), name, int(fields[_STACK_ADDRESS]))


def own_pid(pid: int) -> int:
    """The pid that the process has in its own PID namespace."""
    nested = read(f"/proc/{pid}/status").partition(b"\nNSpid:")[2].partition(b"\n")[0].split()
    return int(nested[-1]) if nested else pid


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()]


def thread_ids(pid: int) -> list[int]:
    with suppress(OSError):
        return [*map(int, os.listdir(f"/proc/{pid}/task"))]
    return []


def descendants(pid: int) -> list[int]:
    """Parents first."""
    if os.path.exists("/proc/thread-self/children"):
        children_of = _listed_children
    else:  # a kernel that was built without that file
        children: defaultdict[int, list[int]] = defaultdict(list)
        for each in pids():
            children[int(status_fields(each, b"PPid")[0] or 0)].append(each)
        children_of = children.__getitem__
    found = [pid]
    for parent in found:
        found += children_of(parent)
    return found[1:]


def _listed_children(pid: int, /) -> list[int]:
    return [int(child) for thread in thread_ids(pid) for child in read(f"/proc/{pid}/task/{thread}/children").split()]


def maps_file(pid: int, name: str) -> bool | None:
    """None if that is not ours to know."""
    for thread in thread_ids(pid):  # one that has ended shows no mappings
        try:
            with open(f"/proc/{pid}/task/{thread}/maps", "rb", buffering=0) as file:
                if mappings := file.read():
                    return os.fsencode(name) in mappings
        except PermissionError:
            return None
        except OSError:
            continue
    return False


def environment(pid: int) -> dict[bytes, bytes]:
    """As the process was given it. Python changes its own as it starts."""
    entries = (entry.partition(b"=") for entry in read(f"/proc/{pid}/environ").split(b"\0"))
    return {name: value for name, sign, value in entries if name and sign}
