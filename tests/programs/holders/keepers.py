"""Each way of keeping memory holds its own number of megabytes."""

import asyncio
import gc
import threading
import types
import weakref


def megabytes(count):
    return [bytes(100_000) for _ in range(10 * count)]


class Service:
    def __init__(self):
        self.sessions = megabytes(2)
        self.replies = megabytes(3)


class Slotted:
    __slots__ = ("rows",)


class Link:
    def __init__(self, following):
        self.payload, self.following = bytes(10_000), following


class Cycle:
    def __init__(self):
        self.me, self.payload = self, bytes(100_000)


def make_counter():
    seen = megabytes(5)
    return lambda: len(seen)


def remember(more, known=[]):  # noqa: B006
    known += more


def serve(ready):
    pending = megabytes(7)
    ready.set()
    threading.Event().wait()
    return pending


async def handle():
    body = megabytes(8)
    await asyncio.sleep(0)
    return body


gc.disable()
BY_KEY = {"secret-key": megabytes(1)}
service = Service()
slotted = Slotted()
slotted.rows = megabytes(4)
counter = make_counter()
remember(megabytes(6))
ready = threading.Event()
threading.Thread(target=serve, args=[ready], daemon=True).start()
ready.wait()
task = handle()
task.send(None)
chain = None
for _ in range(900):
    chain = Link(chain)
first_owner = megabytes(10)
second_owner = list(first_owner)
watched = weakref.WeakSet(Cycle() for _ in range(110))
parsed = types.SimpleNamespace()
setattr(parsed, "_".join(["secret", "attribute"]), megabytes(12))
