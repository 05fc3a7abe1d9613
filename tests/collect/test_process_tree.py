"""Endings are worked out in time that grows as the number of processes does."""

import signal
import sys
from dataclasses import replace

from profiles import profile_of

from heapsnap.collect.out_of_memory import KillWindow
from heapsnap.collect.process_tree import Image, Reaped, link
from heapsnap.model import Ending, EndingKind

SECOND = 10**9


def steps_to_link(count):
    """A parent whose children are killed in turn. It learns every second pid, and every third kill is for memory."""
    template = replace(profile_of({"main": 1}).processes[0], ending=Ending(EndingKind.UNKNOWN))
    pids = range(2, count + 2)
    reaped = [Reaped(pid * (pid % 2), (10 * pid + 2) * SECOND, signal.SIGKILL) for pid in pids]
    images = [Image(replace(template, pid=1), 0, 0, 0, False, False, reaped)]
    images += [
        Image(replace(template, pid=pid), 10 * pid * SECOND, 10 * pid * SECOND, 1, True, False, []) for pid in pids
    ]
    windows = [KillWindow(10 * pid * SECOND, (10 * pid + 1) * SECOND, 1) for pid in pids if pid % 3 == 0]
    steps = []

    def count_step(*_):
        steps.append(None)
        return count_step

    sys.settrace(count_step)
    try:
        processes = link(images, [], windows, "", None)
    finally:
        sys.settrace(None)
    for process in processes[1:]:
        assert (process.parent, *process.ending) == (0, "signalled" if process.pid % 3 else "out-of-memory", 9)
    return len(steps)


def test_ten_times_the_signalled_children_take_about_ten_times_the_steps():
    assert steps_to_link(2000) < 15 * steps_to_link(200)
