"""What `Counters` can count."""

from __future__ import annotations

from enum import Enum, EnumType, IntEnum
from typing import TYPE_CHECKING, Any, Self

from heapsnap.errors import HeapsnapError


class UnknownEventError(HeapsnapError, ValueError, KeyError):
    """It is also what an enumeration raises for a missing value or name."""

    __str__ = HeapsnapError.__str__


class _AnyCaseType(EnumType):
    def __getitem__(cls, name: str) -> Any:
        return cls(name)


class _Named(IntEnum, metaclass=_AnyCaseType):
    """Found by code or by name in any letter case, and printed by name."""

    if TYPE_CHECKING:

        def __new__(cls, value: int | str) -> Self: ...

    @classmethod
    def _missing_(cls, value: object) -> Self:
        name = value.strip().upper().replace("-", "_") if isinstance(value, str) else ""
        if name in cls.__members__:
            return cls.__members__[name]
        raise UnknownEventError(f"There is no {cls.__name__} {value!r}; choose from {', '.join(map(str, cls))}.")

    def __str__(self) -> str:
        return self.name.lower()

    __format__ = Enum.__format__

    @property
    def code(self) -> int:
        return int(self)


class EventKind(_Named):
    HEAP = 1  # counted by heapsnap's hooks
    SOFTWARE = 2  # by the kernel
    HARDWARE = 3  # by the processor


class Event(_Named):
    ALLOCATIONS = 1
    FREES = 2
    BYTES_ALLOCATED = 3
    BYTES_FREED = 4
    PAGE_FAULTS = 5
    TASK_CLOCK = 6
    INSTRUCTIONS = 7
    CYCLES = 8

    @property
    def kind(self) -> EventKind:
        return _DETAILS[self][0]

    @property
    def description(self) -> str:
        return _DETAILS[self][1]


_DETAILS = {
    Event.ALLOCATIONS: (EventKind.HEAP, "blocks allocated"),
    Event.FREES: (EventKind.HEAP, "of those blocks, the ones freed"),
    Event.BYTES_ALLOCATED: (EventKind.HEAP, "useful bytes allocated"),
    Event.BYTES_FREED: (EventKind.HEAP, "of those bytes, the ones freed"),
    Event.PAGE_FAULTS: (EventKind.SOFTWARE, "page faults in user space"),
    Event.TASK_CLOCK: (EventKind.SOFTWARE, "processor time, in nanoseconds"),
    Event.INSTRUCTIONS: (EventKind.HARDWARE, "instructions run in user space"),
    Event.CYCLES: (EventKind.HARDWARE, "processor cycles in user space"),
}
