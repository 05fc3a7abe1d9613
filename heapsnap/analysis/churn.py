"""What a line's many allocations are like: their size, their lifetime, and whether they were waste."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from heapsnap.analysis.blame import Blame
from heapsnap.model import Process, Usage
from heapsnap.model.measures import LIFETIME

_REGROWN_SHARE = 0.2  # of the bytes allocated: a buffer that doubles copies half of them


class Churn(NamedTuple):
    """A figure that the profile lacks is None."""

    allocated_bytes: int
    allocations: int
    temporary_allocations: int | None
    regrown_bytes: int | None  # copied as buffers grew
    typical_lifetime_ns: int | None  # the mean, of sampled blocks that were freed

    @property
    def typical_bytes(self) -> int:
        return self.allocated_bytes // max(self.allocations, 1)

    @property
    def is_regrown(self) -> bool:
        """Whether it is mostly buffers that grow step by step."""
        return (self.regrown_bytes or 0) > _REGROWN_SHARE * self.allocated_bytes


def churn_by_group(blame: Blame, process: Process, groups: Iterable[int]) -> dict[int, Churn]:
    wanted = set(groups)

    def sums(key: str) -> dict[int, tuple[int, int]]:
        totals = blame.totals(process.measures.get(key) or Usage())
        return dict.fromkeys(wanted, (0, 0)) | {row[0]: row[1:] for row in totals if row[0] in wanted}

    allocated, temporary, regrown, lifetimes = map(sums, ("allocated", "temporary", "regrown", LIFETIME))
    return {
        group: Churn(
            *allocated[group],
            temporary_allocations=temporary[group][1] if "temporary" in process.measures else None,
            regrown_bytes=regrown[group][0] if "regrown" in process.measures else None,
            typical_lifetime_ns=lifetimes[group][0] // lifetimes[group][1] if lifetimes[group][1] else None,
        )
        for group in wanted
    }
