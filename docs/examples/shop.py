"""Prices orders, and needs more memory with each one."""

import functools
import time


def load_record():
    return bytes(100_000)


class Pricer:
    def __init__(self, record):
        self.record = record

    @functools.cache  # noqa: B019
    def price(self):
        return len(self.record) // 1000


for _ in range(300):
    Pricer(load_record()).price()
    time.sleep(0.002)
