"""Leaks rank above everything that only looks large."""

import random

import pytest
from profiles import ProfileBuilder, profile_of

from heapsnap.analysis.blame import Blame
from heapsnap.analysis.growth import Trend, find_growth, series
from heapsnap.model import Ending, EndingKind

MIB = 1 << 20
SHAPES = {
    "leak": lambda step: 10_000 * step,
    "constant": lambda step: 500 * MIB,
    "step": lambda step: 100 * MIB * (step > 50),
    "two_steps": lambda step: 100 * MIB * ((step > 20) + (step > 95)),
    "warm_up": lambda step: MIB * min(step, 30),
    "filled_table": lambda step: MIB * min(step, 10) + 100 * step,
    "sawtooth": lambda step: MIB * (step % 7),
    "hill": lambda step: MIB * min(step, 99 - step),
    "doubling": lambda step: 1024 << step.bit_length(),
    "leak_on_a_buffer": lambda step: 50 * MIB + 1000 * step,
}


def timeline(*names, steps=100):
    return [{}, *({name: SHAPES[name](step) for name in names} for step in range(steps))]


def growth_of(profile):
    blame = Blame(profile.stacks)
    return {blame.site(growth.group).function: growth for growth in find_growth(blame, profile.processes)}


def test_only_what_keeps_rising_is_growing():
    found = growth_of(profile_of(*timeline(*SHAPES)))
    growing = [name for name, growth in found.items() if growth.trend == Trend.GROWING]
    assert growing == [*found][:3] == ["leak", "doubling", "leak_on_a_buffer"]
    assert found["warm_up"].trend == found["filled_table"].trend == Trend.LEVELLED_OFF
    assert (found["leak"].growth_bytes, found["leak_on_a_buffer"].growth_bytes) == (990_000, 99_000)
    assert not found.keys() & {"constant", "step", "sawtooth"}


@pytest.mark.parametrize("seed", range(5))
def test_a_leak_is_found_under_noise_and_noise_alone_is_no_leak(seed):
    noise = random.Random(seed).randrange
    heaps = [{"leak": 5000 * step + noise(50_000), "noise": 10 * MIB + noise(MIB)} for step in range(100)]
    found = growth_of(profile_of({}, *heaps))
    assert [name for name, growth in found.items() if growth.trend == Trend.GROWING] == ["leak"]


def test_a_clean_up_at_exit_does_not_hide_the_growth_before_it():
    found = growth_of(profile_of(*timeline("leak", "constant"), {"constant": 500 * MIB}, {}))
    assert {name: growth.trend for name, growth in found.items()} == {"leak": Trend.FREED_AT_EXIT}


def test_workers_add_up_and_images_that_ended_by_exec_are_skipped():
    builder = ProfileBuilder()
    builder.process(*timeline("doubling"), ending=Ending(EndingKind.EXEC))
    builder.process(*timeline("leak"))
    builder.process(*timeline("leak"))
    assert {name: growth.growth_bytes for name, growth in growth_of(builder.profile()).items()} == {"leak": 1_980_000}


def test_series_gives_live_bytes_in_each_snapshot():
    profile = profile_of({"a": 1}, {"a": 1, "b": 5}, {"b": 7})
    blame = Blame(profile.stacks)
    groups = [row.group for row in blame.rows(profile.snapshots[1].usage)]
    assert series(blame, profile.combined, groups) == [[0, 5, 7], [1, 1, 0]]
