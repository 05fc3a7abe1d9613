"""Seeded runs in which one line follows a shape whose trend is known, and the snapshots that a recording keeps."""

import math
import random
from bisect import bisect_right
from itertools import accumulate, pairwise

from profiles import profile_of

from heapsnap.analysis.growth import Trend

TICKS = 2000
KIB, MIB = 1 << 10, 1 << 20
NONE = (Trend.NO_GROWTH, Trend.LEVELLED_OFF)


# A shape takes a generator and gives a function from the share of the run that has passed to a share of the size.


def leak(rng):
    start, power = rng.choice([0, 0, rng.uniform(0, 0.7)]), rng.choice([1, 1, 0.6, 2])
    return lambda at: (max(at - start, 0) / (1 - start)) ** power


def leak_in_batches(rng):
    batches, phase = rng.randrange(6, 40), rng.random()
    return lambda at: int(at * batches + phase) / batches


def leak_that_doubles(rng):
    factor, phase = rng.choice([1.125, 1.5, 2]), rng.random()
    return lambda at: factor ** (math.ceil(math.log(at + 1e-4, factor) + phase) - 1)


def leak_on_a_step(rng):
    when, height = rng.random(), rng.choice([3, 30, 1000])
    return lambda at: at + height * (at > when)


def leak_after_a_warm_up(rng):
    full, height = rng.uniform(0.02, 0.3), rng.choice([1, 5, 100])
    return lambda at: at + height * min(at / full, 1)


def leak_under_a_sawtooth(rng):
    teeth, height = sawtooth(rng, 10), rng.uniform(0.02, 0.2)
    return lambda at: at + height * teeth(at)


def leak_under_noise(rng):
    height = rng.uniform(0.02, 0.2)
    return lambda at: at + height * rng.random()


def leak_under_spikes(rng):
    return lambda at: at + 20 * (rng.random() < 0.03 and at < 1)


def clean_up(rng):
    grows, start = rng.choice([leak, leak_under_noise, leak_that_doubles])(rng), rng.uniform(0.85, 0.999)
    end = rng.uniform(start, 1)
    top = grows(1)
    return lambda at: grows(at / start) if at <= start else top * max((end - at) / (end - start), 0)


def warm_up(rng):
    full = rng.uniform(0.05, 0.75)
    return lambda at: min(at / full, 1)


def cache_that_fills(rng):
    scale = rng.uniform(0.02, 0.14)
    return lambda at: 1 - math.exp(-at / scale)


def warm_up_then_noise(rng):
    fills, height = warm_up(rng), rng.uniform(0.001, 0.2)
    return lambda at: fills(at) * (1 + height * rng.random())


def warm_up_and_clean_up(rng):
    full, end = rng.uniform(0.05, 0.6), rng.uniform(0.9, 0.999)
    return lambda at: min(at / full, 1) * (at < end)


def idle(rng):
    full = rng.uniform(0.005, 0.15)
    return lambda at: min(at / full, 1)


def sawtooth(rng, fewest=3):
    teeth, phase = math.exp(rng.uniform(math.log(fewest), math.log(200))), rng.random()
    return lambda at: (at * teeth + phase) % 1


def step(rng):
    whens = [rng.random() for _ in range(rng.randrange(1, 4))]
    return lambda at: sum(at > when for when in whens)


def quick_load(rng):
    length = rng.uniform(0.005, 0.08)
    start = rng.uniform(0, 1 - length)
    return lambda at: min(max((at - start) / length, 0), 1)


def noise(rng):
    base, draw = (
        rng.choice([0, 1, 10]),
        rng.choice([rng.random, lambda: abs(rng.gauss(3, 1)), lambda: rng.random() ** 4]),
    )
    return lambda at: base + draw()


def wandering_queue(rng):
    lengths = [*accumulate(range(TICKS + 1), lambda length, _: max(0.97 * length + rng.gauss(0, 0.1), 0))]
    return lambda at: lengths[int(at * TICKS)]


LEAKS = [leak, leak_in_batches, leak_that_doubles, leak_on_a_step, leak_after_a_warm_up]
LEAKS += [leak_under_a_sawtooth, leak_under_noise, leak_under_spikes]
HARMLESS = [warm_up, cache_that_fills, warm_up_then_noise, warm_up_and_clean_up, idle, sawtooth, step, quick_load]
HARMLESS += [noise, wandering_queue]
RIGHT_TRENDS = (
    dict.fromkeys(LEAKS, (Trend.GROWING,)) | {clean_up: (Trend.FREED_AT_EXIT,)} | dict.fromkeys(HARMLESS, NONE)
)


def recorded(shape, seed, time_unit):
    """The profile of a run of seconds in which `line` has the shape. Other churn is absent, even or a burst."""
    rng = random.Random(f"{shape.__name__} {seed}")
    size_at, size_bytes = shape(rng), rng.choice([100 * KIB, 5 * MIB, 300 * MIB])
    levels = [0, *(int(size_bytes * size_at(tick / TICKS)) for tick in range(1, TICKS + 1))]
    tick_ms, burst = rng.uniform(1, 10), rng.randrange(TICKS)
    churn = rng.choice(
        [lambda tick: 0, lambda tick: size_bytes, lambda tick: size_bytes * 50 * (abs(tick - burst) < 50)]
    )
    count = rng.randrange(49, 98)
    if time_unit == "ms":
        ticks = {TICKS * index // count for index in range(count)}
    else:
        times = [0, *accumulate(abs(levels[tick] - levels[tick - 1]) + churn(tick) for tick in range(1, TICKS + 1))]
        ticks = {min(bisect_right(times, times[-1] * index // count), TICKS) for index in range(1, count)}
        ticks |= _in_gaps(sorted({0, *ticks, TICKS}), rng.randrange(16, 32))
    ticks = sorted({0, *ticks, levels.index(max(levels)), TICKS})
    return profile_of(*({"line": levels[tick]} for tick in ticks), at_ms=[tick * tick_ms for tick in ticks])


def _in_gaps(ticks, paces):
    """Where the clock's snapshots fill a gap of byte time."""
    by_clock = range(0, TICKS, TICKS // paces)
    gaps = [(start, end) for start, end in pairwise(ticks) if end - start >= TICKS / 8]
    return {tick for start, end in gaps for tick in by_clock if start < tick < end}
