from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

def unrecorded(function: _Function, lock: object = None) -> _Function:
    """While the function runs, its thread's new blocks are not recorded. Frees still are.

    It holds the lock meanwhile. Unlike a `with` statement in Python, this cannot be interrupted just after taking it.
    """

def if_interrupted(repair: Callable[..., object]) -> Callable[[_Function], _Function]:
    """For an unrecorded function: if Ctrl-C or the like ends a call, `repair` gets the same arguments first.

    A `try` in Python could not do this, as an interrupt may come before the first statement or after the last.
    """
