"""One of two workers outgrows its memory limit, so its nanny kills it."""

import contextlib
import threading

import dask
from distributed import Client, KilledWorker, LocalCluster


def hoard():
    rows = b"x" * (400 << 20)
    threading.Event().wait()
    return rows


if __name__ == "__main__":
    dask.config.set({"distributed.scheduler.allowed-failures": 0, "distributed.worker.memory.pause": False})
    limits = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "300 MiB"}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**limits, **loopback) as cluster, Client(cluster) as client, contextlib.suppress(KilledWorker):
        client.submit(hoard).result()
