"""Times `heapsnap snapshot` on a program that waits. Usage: outside.py HEAPSNAP STACKS_PROGRAM LEVELS"""

import subprocess
import sys
import time

heapsnap, program, levels = sys.argv[1:]
command = [heapsnap, "run", "-q", "-o", "../waiting.hs", program, levels, "wait"]
with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
    run.stdout.readline()
    start = time.perf_counter()
    subprocess.run([heapsnap, "snapshot", str(run.pid), "-o", "now.hs"], check=True)
    seconds = time.perf_counter() - start
print("seconds:", seconds)
