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
_CALM_INTERVAL_NS, _CALM_SHARE = 500 * _MS, 0.1  # between surveys, while nothing seems to change
_LEAST_CHANGE_BYTES, _LEAST_CHANGE_SHARE, _LARGE_CHANGE_BYTES = 4 * _MIB, 0.03, 32 * _MIB
# For a first guess at a survey's cost.
_PROCESS_COST_NS, _MIB_COST_NS = 500_000, 5000


class Schedule:
    def __init__(self) -> None:
        self.is_calm = False  # the latest counts were much like those before
        self.longest_rest_ns = 0
        self._counting_paid_ns = -_COUNTING_IN_HAND_NS * _TIME_PER_COUNTING  # the run's time by which it is earned
        self._surveying_paid_ns = -_SURVEYING_IN_HAND_NS * _TIME_PER_SURVEYING
        self._elapsed_ns = self._surveyed_ns = self._survey_cost_ns = 0
        self._counted = self._surveyed = (0, 0)  # resident and live bytes
        self._highest_surveyed_bytes = self._uncounted_bytes = 0
        self._was_surveyed_calm = False

    def rest_s(self, elapsed_ns: int) -> float:
        rest_ns = min(max(elapsed_ns * _REST_SHARE, _SHORTEST_REST_NS), _LONGEST_REST_NS)
        rest_ns = max(rest_ns, self._counting_paid_ns - elapsed_ns)
        self.longest_rest_ns = max(self.longest_rest_ns, int(rest_ns))
        return rest_ns / 1e9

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

    def wants_survey(self, elapsed_ns: int, members: Sequence[Member], uncounted_bytes: int, other_bytes: int) -> bool:
        """`uncounted_bytes` may have changed since the last survey without showing in the counts.

        `other_bytes` show in them, but the estimate cannot place them.
        """
        before, self._counted, self._elapsed_ns = self._counted, _sums(members), elapsed_ns
        size_bytes = self._counted[0]
        least_bytes = max(_LEAST_CHANGE_BYTES, _LEAST_CHANGE_SHARE * self._surveyed[0])
        self.is_calm = _distance(before, self._counted) + uncounted_bytes - self._uncounted_bytes < least_bytes / 8
        self._uncounted_bytes = uncounted_bytes
        guess_ns = len(members) * _PROCESS_COST_NS + size_bytes // _MIB * _MIB_COST_NS
        if not members or guess_ns > _most_cost_ns(elapsed_ns):
            return False
        in_hand_ns = self._in_hand_ns(elapsed_ns)
        # A survey after each doubling costs about as much as all before it together, so the debt stays bounded.
        has_doubled = size_bytes > 2 * self._highest_surveyed_bytes + _LARGE_CHANGE_BYTES
        if has_doubled and other_bytes + uncounted_bytes > _LEAST_CHANGE_SHARE * size_bytes:
            return in_hand_ns > -guess_ns
        if uncounted_bytes > self._highest_surveyed_bytes / 4 + _LARGE_CHANGE_BYTES:
            return in_hand_ns > 0
        if _distance(self._surveyed, self._counted) + uncounted_bytes >= least_bytes:
            return in_hand_ns > (0 if self.is_calm else 2 * guess_ns + _SURVEYING_IN_HAND_NS)
        is_due = elapsed_ns > self._surveyed_ns * (1 + _CALM_SHARE) + _CALM_INTERVAL_NS
        is_due |= self.is_calm and not self._was_surveyed_calm and bool(self._surveyed_ns)
        return is_due and in_hand_ns > 2 * self._survey_cost_ns

    def can_afford_ending(self, elapsed_ns: int, process_count: int, *, is_root: bool) -> bool:
        """The program itself ends only once. Of a burst of others, the first speaks for all."""
        if process_count * _PROCESS_COST_NS > _most_cost_ns(elapsed_ns):
            return False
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


def _most_cost_ns(elapsed_ns: int) -> int:
    """Of one survey."""
    return _SURVEYING_IN_HAND_NS + elapsed_ns // 100


def _sums(members: Sequence[Member]) -> tuple[int, int]:
    return sum(sum(member.counts[:3]) for member in members), sum(member.counts.live_bytes for member in members)


def _distance(before: tuple[int, int], after: tuple[int, int]) -> int:
    return max(abs(after[0] - before[0]), abs(after[1] - before[1]))
