from collections.abc import Callable
from enum import IntEnum
from typing import NoReturn

SHARED_BYTES: int  # the size of the run's configuration file

class Kind(IntEnum):
    """The values of hs_question."""

    SURVEY = ...
    IGNORE_FN = ...
    PLAN = ...

class SharedPage:
    """The run's configuration file, mapped."""

    def __init__(self, config_file: int) -> None: ...
    def beat_forever(self) -> NoReturn:
        """Keeps the pulse going. It does not need the GIL."""

    def wait_for_bell(self) -> None:
        """Until a process has a question, or for a short while."""

def serve(file: int, answer_for: Callable[[int, bytes], bytes | None]) -> None:
    """Gives the process of this state file what it waits for, if anything. `answer_for` gets a kind and a question."""
