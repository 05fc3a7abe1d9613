"""Shows on a terminal that a slow step is under way."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE_S = 0.5


@contextmanager
def progress(text: str, *, is_shown: bool = True) -> Iterator[None]:
    if not (is_shown and sys.stderr and sys.stderr.isatty()):
        yield
        return
    is_done = threading.Event()

    def show() -> None:
        if not is_done.wait(_PATIENCE_S):
            from rich.console import Console

            with Console(stderr=True).status(text):
                is_done.wait()

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
