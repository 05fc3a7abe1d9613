"""What every call into the API shares: one lock, and imports that are safe however late they come."""

from __future__ import annotations

import gc
import os
from _thread import RLock
from types import ModuleType

from heapsnap_ext.base.unrecorded import unrecorded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    _Function = TypeVar("_Function", bound=Callable[..., Any])

# A fork waits for it, or the child would inherit an import or a table that no thread is left to finish.
lock = RLock()
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def api_call(function: _Function) -> _Function:
    """The function holds the lock, and what it allocates is not recorded."""
    return unrecorded(function, lock)


@api_call
def import_late(name: str) -> ModuleType:
    """No finaliser runs meanwhile, since one that used the API would find the module half made."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        return __import__(name, fromlist=["__name__"])
    finally:
        if was_enabled:
            gc.enable()


class LateModule:
    """Imports a module when it is first used. Unlike an import statement, it then works as Python shuts down."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._module: ModuleType | None = None

    def __getattr__(self, name: str) -> Any:
        self._module = self._module or import_late(self._name)
        return getattr(self._module, name)
