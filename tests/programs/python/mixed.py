"""Python calls C, which calls Python, which calls C."""

import ctypes
import sys

library = ctypes.CDLL(sys.argv[1])


def innermost():
    library.native_leaf(201_000)


def callback():
    innermost()


def outer():
    library.native_relay(ctypes.CFUNCTYPE(None)(callback))


outer()
# No Python thread is inside the library while this thread runs.
libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
libc.pthread_create(ctypes.byref(thread), None, library.native_worker, ctypes.c_size_t(203_000))
libc.pthread_join(thread, None)
library.run_thread(202_000)
