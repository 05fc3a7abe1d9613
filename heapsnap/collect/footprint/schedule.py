"""Spaces the measurements of a footprint by their own cost and by what they can be expected to find."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from heapsnap.collect.footprint.members import Member

_MS, _MIB = 1_000_000, 1 << 20
# Counts and surveys each earn one part in so many of the run's time. A run starts with a little in hand.
_TIME_PER_COUNTING = _TIME_PER_SURVEYING = 250
_COUNTING_IN_HAND_NS, _SURVEYING_IN_HAND_NS = 10 * _MS, 30 * _MS
_SHORTEST_REST_NS, _LONGEST_REST_NS, _REST_SHARE = 10 * _MS, 200 * _MS, 0.02
_LONGEST_RUN_IN_HAND_NS = 300_000 * _MS  # what an idle time has earned lapses
_CALM_INTERVAL_NS = 1000 * _MS
_LEAST_CHANGE_BYTES, _LEAST_CHANGE_SHARE = 4 * _MIB, 0.03
# For a first guess at a survey's cost.
_PROCESS_COST_NS, _MIB_COST_NS = 500_000, 5000


class Schedule:
    def __init__(self) -> None:
        self.is_calm = False  # the latest counts were much like those before
        self._counting_paid_ns = -_COUNTING_IN_HAND_NS * _TIME_PER_COUNTING  # the run's time by which it is earned
        self._surveying_paid_ns = -_SURVEYING_IN_HAND_NS * _TIME_PER_SURVEYING
        self._elapsed_ns = self._surveyed_ns = self._survey_cost_ns = 0
        self._counted = self._surveyed = (0, 0)  # resident and live bytes
        self._highest_surveyed_bytes = self._uncounted_bytes = 0
        self._was_surveyed_calm = False

    def rest_s(self, elapsed_ns: int) -> float:
        rest_ns = min(max(elapsed_ns * _REST_SHARE, _SHORTEST_REST_NS), _LONGEST_REST_NS)
        return max(rest_ns, self._counting_paid_ns - elapsed_ns) / 1e9

    @contextmanager
    def timing_counts(self) -> Iterator[None]:
        start_ns = time.thread_time_ns()
        yield
        self._counting_paid_ns = max(self._counting_paid_ns, self._elapsed_ns - _LONGEST_RUN_IN_HAND_NS)
        self._counting_paid_ns += (time.thread_time_ns() - start_ns) * _TIME_PER_COUNTING

    @contextmanager
    def timing_survey(self, members: Sequence[Member]) -> Iterator[None]:
        start_ns = time.thread_time_ns()
        yield
        self._survey_cost_ns = time.thread_time_ns() - start_ns
        self._surveying_paid_ns = max(self._surveying_paid_ns, self._elapsed_ns - _LONGEST_RUN_IN_HAND_NS)
        self._surveying_paid_ns += self._survey_cost_ns * _TIME_PER_SURVEYING
        self._surveyed, self._surveyed_ns, self._was_surveyed_calm = _sums(members), self._elapsed_ns, self.is_calm
        self._highest_surveyed_bytes = max(self._highest_surveyed_bytes, self._surveyed[0])
        self._uncounted_bytes = 0

    def wants_survey(self, elapsed_ns: int, members: Sequence[Member], uncounted_bytes: int) -> bool:
        """`uncounted_bytes` may have changed since the last survey without showing in the counts."""
        before, self._counted, self._elapsed_ns = self._counted, _sums(members), elapsed_ns
        size_bytes = self._counted[0]
        least_bytes = max(_LEAST_CHANGE_BYTES, _LEAST_CHANGE_SHARE * self._surveyed[0])
        self.is_calm = _distance(before, self._counted) + uncounted_bytes - self._uncounted_bytes < least_bytes / 8
        self._uncounted_bytes = uncounted_bytes
        guess_ns = len(members) * _PROCESS_COST_NS + size_bytes // _MIB * _MIB_COST_NS
        if not members or guess_ns > _SURVEYING_IN_HAND_NS + elapsed_ns // 100:
            return False
        in_hand_ns = self._in_hand_ns(elapsed_ns)
        # Each of these costs about as much as all before it together, so borrowing for them stays bounded.
        if size_bytes > 2 * self._highest_surveyed_bytes + 8 * _LEAST_CHANGE_BYTES:
            return in_hand_ns > -guess_ns
        if uncounted_bytes > self._highest_surveyed_bytes / 4 + 8 * _LEAST_CHANGE_BYTES and in_hand_ns > 0:
            return True
        if _distance(self._surveyed, self._counted) + uncounted_bytes >= least_bytes or not self._surveyed_ns:
            return in_hand_ns > (0 if self.is_calm else 2 * self._survey_cost_ns + _SURVEYING_IN_HAND_NS)
        is_due = elapsed_ns > self._surveyed_ns + _CALM_INTERVAL_NS or (self.is_calm and not self._was_surveyed_calm)
        return is_due and in_hand_ns > 2 * self._survey_cost_ns

    def can_afford_ending(self, elapsed_ns: int, *, is_root: bool) -> bool:
        """The program itself ends only once. Of a burst of others, the first speaks for all."""
        is_fresh = self._surveyed_ns and elapsed_ns < self._surveyed_ns + 5 * self._survey_cost_ns
        self._elapsed_ns = elapsed_ns
        return is_root or (
            not is_fresh and self._in_hand_ns(elapsed_ns) > -self._survey_cost_ns - _SURVEYING_IN_HAND_NS
        )

    def can_afford_reading(self, elapsed_ns: int) -> bool:
        self._elapsed_ns = elapsed_ns
        return elapsed_ns > self._surveyed_ns + self._survey_cost_ns * _TIME_PER_SURVEYING

    def _in_hand_ns(self, elapsed_ns: int) -> int:
        return (elapsed_ns - self._surveying_paid_ns) // _TIME_PER_SURVEYING


def _sums(members: Sequence[Member]) -> tuple[int, int]:
    return sum(sum(member.counts[:3]) for member in members), sum(member.counts.live_bytes for member in members)


def _distance(before: tuple[int, int], after: tuple[int, int]) -> int:
    return max(abs(after[0] - before[0]), abs(after[1] - before[1]))
