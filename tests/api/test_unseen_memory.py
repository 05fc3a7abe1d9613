"""A tracer counts the resident memory that no allocator owns, and only that."""

import sys

import pytest
from support import run

PROGRAM = """
import ctypes, mmap, platform, sys, heapsnap
SIZE = 64 << 20
def by_mmap():
    with mmap.mmap(-1, SIZE) as pages:
        pages[::4096] = bytes(SIZE // 4096)
def by_system_call():
    libc = ctypes.CDLL(None)
    libc.syscall.restype = ctypes.c_long
    number = {"x86_64": 9, "aarch64": 222}[platform.machine()]
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    ctypes.memset(libc.syscall(*map(ctypes.c_long, (number, 0, SIZE, 3, flags, -1, 0))), 1, SIZE)
def by_objects():
    global few
    few = [str(number) for number in range(1_000_000)][::50]
earlier = [str(number) for number in range(300_000)][::50]
with heapsnap.Tracer() as tracer:
    globals()[sys.argv[1]]()
print(tracer.profile.combined.peak_unseen_bytes / SIZE)
"""


@pytest.mark.parametrize(("function", "share"), [("by_mmap", 1), ("by_system_call", 1), ("by_objects", 0)])
def test_unseen_memory_is_what_the_block_mapped(function, share):
    assert float(run(sys.executable, "-c", PROGRAM, function).stdout) == pytest.approx(share, rel=0.1)
