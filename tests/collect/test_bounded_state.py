"""A run's state depends on its distinct stacks and live blocks, not on its length."""

import sys

from recording import record
from support import ROOT, compile_program

SERVICE = """
import os, sys, threading

def state_bytes():
    folder = os.environ["HEAPSNAP_STATE"]
    return sum(entry.stat().st_blocks * 512 for entry in os.scandir(folder) if entry.name.endswith(".state"))

def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

def serve(number):
    exec(compile(f"def handler():\\n    return [{number}] * 50\\nhandler()", "<request>", "exec"), {})

for round in range(2):
    for number in range(1000 + 2000 * round):
        thread = threading.Thread(target=serve, args=[number])
        thread.start()
        thread.join()
    print(state_bytes(), resident_bytes())
"""


def test_a_service_that_keeps_compiling_and_starting_threads_stays_the_same_size(tmp_path):
    with open(tmp_path / "sizes", "w") as output:
        profile = record(tmp_path, sys.executable, "-c", SERVICE, stdout=output)
    early_state, early_resident, late_state, late_resident = map(int, (tmp_path / "sizes").read_text().split())
    assert profile.combined.allocated.total_count > 4000 * 50
    assert sum(frame.file == "<request>" for frame in profile.stacks.frames) <= 4
    # Each thread that is alive at once takes about 70 KiB, and on a busy machine some linger.
    assert late_state - early_state < 8 << 20
    assert late_resident - early_resident < 16 << 20


def test_a_hundred_times_the_events_need_no_more_memory(tmp_path):
    program = compile_program(ROOT / "perf/programs/churn.c", tmp_path / "churn")
    short, long = (record(tmp_path, program, pairs, 2, 1000).combined for pairs in (50_000, 5_000_000))
    assert long.allocated.total_count - short.allocated.total_count == 4_950_000
    assert long.peak_rss_bytes - short.peak_rss_bytes < 1 << 20
