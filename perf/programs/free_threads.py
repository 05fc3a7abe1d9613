"""Four threads that build and drop small containers. Usage: free_threads.py [ROUNDS]"""

import json
import sys
import threading


def work(rounds):
    kept = []
    for _ in range(rounds):
        rows = [{"id": n, "name": f"user-{n}", "score": n / 7} for n in range(1000)]
        kept = [*kept[-9:], json.loads(json.dumps(rows))]


threads = [threading.Thread(target=work, args=[int(sys.argv[1]) if len(sys.argv) > 1 else 400]) for _ in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
