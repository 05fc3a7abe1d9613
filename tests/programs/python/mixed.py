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
library.run_thread(202_000)
