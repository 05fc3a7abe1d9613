from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

def unrecorded(function: _Function) -> _Function:
    """While the function runs, its thread's new blocks are not recorded. Frees still are."""
