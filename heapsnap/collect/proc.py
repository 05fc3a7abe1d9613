"""What /proc says about processes. Each answer is empty or 0 where it says nothing."""

import os
from contextlib import suppress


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


def maps_file(pid: int, name: str) -> bool:
    return os.fsencode(name) in read(f"/proc/{pid}/maps")


def environment(pid: int) -> dict[bytes, bytes]:
    """As the process was given it. Python changes its own as it starts."""
    entries = (entry.partition(b"=") for entry in read(f"/proc/{pid}/environ").split(b"\0"))
    return {name: value for name, sign, value in entries if name and sign}
