"""Does ptrace's work in a child process, which a kill of heapsnap or of its process group does not reach.

Stopping a thread makes calls such as epoll_wait fail with EINTR, and only a living tracer can undo that. So the child
ends with its parent too, but never between the two steps.
"""

from __future__ import annotations

import ctypes
import gc
import os
import pickle
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn, TypeVar, cast

_Result = TypeVar("_Result")
_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_libc = ctypes.CDLL(None)


def sheltered(work: Callable[[], _Result]) -> _Result:
    """Only its result or its exception comes back. ChildProcessError if the child is killed."""
    parent, (reading, writing) = os.getpid(), os.pipe()
    with open(reading, "rb") as replies:
        try:
            with warnings.catch_warnings(action="ignore"):  # the work takes no lock that another thread could hold
                child = os.fork()
            if not child:
                _work_and_reply(work, parent, writing)
        finally:
            os.close(writing)
        reply = replies.read()
    with suppress(ChildProcessError):  # where SIGCHLD is ignored
        os.waitpid(child, 0)
    if not reply:
        raise ChildProcessError(0, "heapsnap's tracing process was killed")
    result, error = pickle.loads(reply)
    if error:
        raise error
    return cast("_Result", result)


def _work_and_reply(work: Callable[[], object], parent: int, pipe: int) -> NoReturn:
    try:
        gc.disable()  # the parent's garbage is the parent's to finalize
        os.setpgid(0, 0)
        _libc.prctl(_PR_SET_NAME, b"hs-tracer")  # out of the way of `killall heapsnap`
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGTERM})
        _libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
        if os.getppid() == parent:
            try:
                reply = pickle.dumps((work(), None))
            except Exception as error:
                reply = pickle.dumps((None, error))
            os.write(pipe, reply)
    finally:
        os._exit(0)


@contextmanager
def outliving_heapsnap() -> Iterator[None]:
    """For the few steps of sheltered work that must not be left half done."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
