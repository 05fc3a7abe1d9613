"""What /proc and /sys say about processes. Each answer is empty or 0 where they say nothing."""

import os
from contextlib import suppress


def read(path: str) -> bytes:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.readall()
    return b""


def status_field(pid: int, name: bytes) -> bytes:
    words = read(f"/proc/{pid}/status").partition(b"\n" + name + b":")[2].split(maxsplit=1)
    return words[0] if words else b""


def peak_rss_bytes(pid: int) -> int:
    return int(status_field(pid, b"VmHWM") or 0) * 1024


def environment(pid: int) -> dict[bytes, bytes]:
    """As the process was given it. Python changes its own as it starts."""
    entries = (entry.partition(b"=") for entry in read(f"/proc/{pid}/environ").split(b"\0"))
    return {name: value for name, sign, value in entries if name and sign}


def oom_kill_count() -> int:
    """Of this process's memory control group, which its descendants share; or else of the whole machine."""
    paths: list[str] = []
    for line in os.fsdecode(read("/proc/self/cgroup")).splitlines():
        _, controllers, group = line.split(":", 2)
        # In a container the group's own folder may be mounted as the root.
        if "memory" in controllers.split(","):
            paths[:0] = [f"/sys/fs/cgroup/memory{folder}/memory.oom_control" for folder in (group, "")]
        elif not controllers:
            paths += [f"/sys/fs/cgroup{folder}/memory.events" for folder in (group, "")]
    for path in (*paths, "/proc/vmstat"):
        if count := read(path).partition(b"\noom_kill ")[2].split():
            return int(count[0])
    return 0
