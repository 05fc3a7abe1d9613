"""Leaks rank above everything that only looks large."""

import pytest
from growth_shapes import NONE, RIGHT_TRENDS, recorded
from profiles import ProfileBuilder, profile_of

from heapsnap.analysis.blame import Blame
from heapsnap.analysis.growth import Trend, find_growth, growth_over, series
from heapsnap.model import Ending, EndingKind
from heapsnap.model.frame import IMPORT_FRAME

MIB = 1 << 20
SHAPES = {
    "leak": lambda step: 10_000 * step,
    "constant": lambda step: 500 * MIB,
    "step": lambda step: 100 * MIB * (step > 50),
    "two_steps": lambda step: 100 * MIB * ((step > 20) + (step > 95)),
    "warm_up": lambda step: MIB * min(step, 30),
    "trickle_into_a_full_table": lambda step: MIB * min(step, 10) + 100 * step,
    "sawtooth": lambda step: MIB * (step % 7),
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
    assert growing == [*found][:4] == ["leak", "doubling", "leak_on_a_buffer", "trickle_into_a_full_table"]
    assert found["warm_up"].trend == Trend.LEVELLED_OFF
    assert found["leak"].growth_bytes == 990_000
    assert found["leak_on_a_buffer"].growth_bytes == pytest.approx(99_000, rel=0.03)
    assert found["trickle_into_a_full_table"].growth_bytes == pytest.approx(9_900, rel=0.1)
    assert not found.keys() & {"constant", "step", "two_steps", "sawtooth"}


@pytest.mark.parametrize("time_unit", ["B", "ms"])
def test_under_two_in_a_hundred_generated_shapes_are_misjudged(time_unit):
    misses, false_alarms = [], []
    for shape, right_trends in RIGHT_TRENDS.items():
        for seed in range(5000, 5030):
            growth = growth_of(recorded(shape, seed, time_unit)).get("line")
            is_wrong = (growth.trend if growth else Trend.NO_GROWTH) not in right_trends
            (false_alarms if right_trends == NONE else misses).append(is_wrong)
    assert min(len(misses), len(false_alarms)) > 200
    assert sum(misses) < 0.02 * len(misses) and sum(false_alarms) < 0.02 * len(false_alarms)


def test_wall_time_shows_the_idle_part_that_has_no_snapshots():
    filling = timeline("leak")
    assert growth_of(profile_of(*filling, filling[-1], at_ms=[*range(101), 110]))["leak"].trend == Trend.GROWING
    assert growth_of(profile_of(*filling, filling[-1], at_ms=[*range(101), 2000]))["leak"].trend == Trend.LEVELLED_OFF


def test_a_clean_up_that_takes_half_of_the_snapshots_but_little_time_is_the_end():
    heaps = [{"queue": MIB * min(step, 100 - step)} for step in range(101)]
    (growth,) = growth_of(profile_of(*heaps, at_ms=[step + 9 * min(step, 50) for step in range(101)])).values()
    assert growth.trend == Trend.FREED_AT_EXIT and growth.growth_bytes >= 49 * MIB


def test_neither_a_slow_clean_up_nor_an_interpreters_teardown_is_a_pause():
    heaps = [{"leak": MIB * min(step, 70), "table": MIB * min(step, 100 - step, 30)} for step in range(101)]
    assert growth_of(profile_of(*heaps, at_ms=range(0, 10_100, 100)))["leak"].trend == Trend.GROWING
    heaps, at_ms = [*timeline("leak"), timeline("leak")[-1]], [*range(0, 1010, 10), 2000]
    assert growth_of(profile_of(*heaps, at_ms=at_ms, exit_ns=990_000_000))["leak"].trend == Trend.GROWING


def test_slow_imports_do_not_make_the_work_after_them_look_like_one_step():
    loading = [{(IMPORT_FRAME,): step * MIB} for step in range(50)]
    working = [loading[-1] | {"leak": step * MIB} for step in range(1, 31)]
    at_ms = [*range(0, 10_000, 200), *range(10_000, 10_600, 20)]
    assert growth_of(profile_of(*loading, *working, at_ms=at_ms))["leak"].trend == Trend.GROWING


def test_a_workers_last_task_is_no_growth():
    heaps = [{"task": MIB * (min(step, 10) * 7 if step < 15 else max(step - 30, 0))} for step in range(100)]
    assert not growth_of(profile_of(*heaps, {}))


def test_much_that_was_freed_at_exit_ranks_above_little_that_was_not():
    heaps = [{"queue": MIB * step // 4, "log": 9000 * step} for step in range(100)]
    assert [*growth_of(profile_of(*heaps, {"log": 900_000}))] == ["queue", "log"]


def test_any_series_of_amounts_can_be_judged():
    builder = ProfileBuilder()
    changes = [builder.usage({"segments": MIB, "arena": 500 * MIB * (not step)}) for step in range(20)]
    process = builder.process({})
    blame = Blame(builder.stacks.table)
    (growth,) = growth_over(blame, process, [10**9 * step for step in range(20)], changes)
    assert (blame.site(growth.group).function, growth.trend, growth.growth_bytes) == (
        "segments",
        Trend.GROWING,
        20 * MIB,
    )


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
