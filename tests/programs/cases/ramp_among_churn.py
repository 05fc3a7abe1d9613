# One of four threads grows to 40 MB and frees it as it ends, while three others fill and flush on the same line.
# status: 0
# first: --by=growth => growth_bytes 30000000..45000000 batch.append
import threading
import time


def work(limit):
    batch = []
    for _ in range(400):
        batch.append(bytes(100_000))
        time.sleep(0.003)
        if len(batch) >= limit:
            batch.clear()


threads = [threading.Thread(target=work, args=[limit]) for limit in (5, 10**9, 5, 5)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
