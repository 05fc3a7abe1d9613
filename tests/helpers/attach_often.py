"""Attaches to a process and detaches, again and again: `attach_often.py PID TIMES`. Prints the pauses in ms."""

import random
import statistics
import sys
import tempfile
import time

from heapsnap.collect.out_of_memory import KillCounter
from heapsnap.collect.settings import Settings
from heapsnap.collect.state_folder import StateFolder, describe_run
from heapsnap.run.attach.injection import Planner, start_recording, stop_recording
from heapsnap.run.attach.ptrace import TracedThread
from heapsnap.run.attach.target import opened_target
from heapsnap.run.chores import Chores


def time_pauses(log):
    """The tracers are child processes, so they write to a file."""
    starts_s, seize, detach = {}, TracedThread.__init__, TracedThread.detach

    def timed_seize(self, thread_id):
        starts_s[thread_id] = time.monotonic()
        seize(self, thread_id)

    def timed_detach(self):
        pause_ms = 1000 * (time.monotonic() - starts_s[self.id])
        detach(self)
        log.write(b"%f\n" % pause_ms)

    TracedThread.__init__, TracedThread.detach = timed_seize, timed_detach


def attach_often(pid, times):
    folder = StateFolder.create()
    try:
        folder.begin(run := describe_run(folder, Settings(), ["target"], [], pid, ""))
        Chores(folder, run, KillCounter(), (planner := Planner()).answer)
        print("ready", flush=True)
        for _ in range(times):
            with opened_target(pid) as target:
                name = start_recording(target, folder, planner)
                time.sleep(random.uniform(0, 0.005))
                stop_recording(target)
            folder.remove_state(name)
    finally:
        folder.remove()


def main(pid, times):
    with tempfile.TemporaryFile(buffering=0) as log:
        time_pauses(log)
        attach_often(pid, times)
        log.seek(0)
        pauses_ms = [*map(float, log.read().split())]
    longest_ms = sorted(pauses_ms)[-3 * times :]
    print(f"median {statistics.median(longest_ms):.1f} most {longest_ms[-1]:.1f} stops {len(pauses_ms)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
