# One innocent line makes every record. A cache on a method, a class's list and a reused exception keep them.
# status: 0
# rows: --by=end --group-by=holder => live_bytes 30000000..31000000 Pricer.price
# rows: --by=end --group-by=holder => live_bytes 20000000..21000000 Audit.entries
# rows: --by=end --group-by=holder => live_bytes 10000000..11500000 REJECTED
# first: --by=end --group-by=type => live_bytes 60000000..62000000 bytes
# rows: --by=lost => lost_bytes 0 three_keepers.py
# says: Pricer.price
import functools
import time

REJECTED = ValueError("rejected")


def load_record():
    return bytes(100_000)


class Pricer:
    def __init__(self, record):
        self.record = record

    @functools.cache  # noqa: B019
    def price(self):
        return 1


class Audit:
    entries = []  # noqa: RUF012


def validate(record):
    raise REJECTED


def handle():
    for _ in range(3):
        Pricer(load_record()).price()
    Audit.entries.append({"before": load_record(), "after": load_record()})
    try:
        validate(load_record())
    except ValueError:
        time.sleep(0.003)


for _ in range(100):
    handle()
