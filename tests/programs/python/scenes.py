"""Keeps a known number of bytes from each of many situations. Tests find a line by the comment that ends it."""

import asyncio
import atexit
import ctypes
import functools
import gc
import sys
import threading

kept = []
libc = ctypes.CDLL(None)  # calls release the GIL


def take(size):
    kept.append(b"x" * size)  # take


class Outer:
    class Inner:
        def method(self):
            def local():
                kept.append(b"x" * 101_000)  # local

            local()


def größe_测试_𐐀():
    kept.append(b"x" * 102_000)  # unicode


def several_lines(size):
    kept.append(
        [
            b"x" * size,  # first of a statement
            b"y" * (size + 1000),  # second of a statement
        ]
    )


def small_objects(size):
    items = [None] * 10_000
    for index in range(len(items)):
        items[index] = b"x" * size  # small
    kept.append(items)


def produce():
    while True:
        yield take(105_000)


def relay(source):
    yield from source


def first_reader(source):
    next(source)


def second_reader(source):
    next(source)


async def fetch():
    await asyncio.sleep(0)
    take(106_000)


async def serve():
    await fetch()


def without_gil():
    libc.malloc(107_000)  # malloc


def in_thread():
    take(108_000)
    libc.malloc(109_000)  # malloc in a thread


def generated():
    for index in range(30):
        source = "\n" * index + f"def made_{index}(): take(1000 + {index})\nmade_{index}()"
        exec(compile(source, f"<made {index}>", "exec"), {"take": take})
        gc.collect(1)  # each function and its globals are a cycle


class Constructed:
    def __init__(self):
        take(1100)


def construct():
    for _ in range(100):  # often enough for the call to be specialised
        Constructed()


def recurse(depth):
    return recurse(depth - 1) if depth else take(111_000)


def through_c():
    functools.reduce(lambda first, second: take(112_000), [1, 2])


def handle():
    try:
        raise ValueError
    except ValueError:
        kept.append(b"x" * 113_000)  # handler


def dropped():
    return len(b"x" * 114_000)  # dropped


def at_exit():
    take(115_000)
    doomed.clear()


def main():
    Outer.Inner().method()
    größe_测试_𐐀()
    several_lines(103_000)
    small_objects(67)
    source = relay(produce())
    first_reader(source)
    second_reader(source)
    asyncio.run(serve())
    without_gil()
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()
    generated()
    construct()
    recurse(50)
    through_c()
    handle()
    dropped()


doomed = [b"x" * 116_000]  # doomed
atexit.register(at_exit)
main()
print(sys.argv, sys.path, __name__, sorted(globals()), threading.active_count())
