"""Judges, for each group, whether its bytes kept rising. heapsnap/analysis/growth.py states the rule."""

from cpython cimport array
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memset

from heapsnap_ext.model.usage cimport Usage

import array

cdef enum:
    LAST = 64  # the moments run from 0, before any change, to this
    MIN_STEPS = 4
    MIN_STEPS_BY_QUARTER = 2
    SHAPE_POINTS = 8

LAST_MOMENT = LAST
cdef double MIN_SPAN = 0.125  # of the run: a shorter climb is one step
cdef double CLOSING_STRETCH = 0.2  # of the run
cdef double MIN_PACE = 0.33  # of the stretch before; a cache that is nearly full slows down more
cdef double NOISE_FACTOR = 2  # growth must be so many times what is usually held in passing
cdef double MIN_RECENT_SHARE = 0.15  # of all its growth, for a line under heavy noise
cdef double TRICKLE_SHARE = 0.01  # of its growth: what comes first or last does not lengthen a climb
cdef double MIN_FALL = 0.1  # of its growth: less is noise, not a clean-up
cdef double EARLIEST_TOP = 0.4, EARLIEST_RELEASE = 0.7  # of the run: where a final fall begins, and is half done
cdef array.array AMOUNTS = array.array("q"), INDICES = array.array("I"), MOMENTS = array.array("B")


cdef struct Climb:
    int64_t size_bytes  # 0 if there was none
    int first, last  # the moments between which nearly all of it came
    bint goes_on


cdef struct Gain:
    int64_t size_bytes
    int64_t largest_bytes  # of its steps


cdef class GroupClimb:
    cdef readonly uint32_t group
    cdef readonly int64_t size_bytes
    cdef readonly int first_moment, last_moment
    cdef readonly bint goes_on, is_freed
    cdef readonly tuple shape


def find_climbs(list changes, list moments, const uint32_t[::1] groups, uint32_t group_limit, int64_t min_bytes):
    cdef ChangesByGroup table = ChangesByGroup(changes, moments, groups, group_limit)
    cdef int64_t levels[LAST + 1]
    cdef uint32_t group
    found = []
    for group in range(1, group_limit):
        if table.read_levels(group, levels) and (climb := judge(levels, max(min_bytes, 1))) is not None:
            (<GroupClimb>climb).group = group
            found.append(climb)
    return found


cdef class ChangesByGroup:
    """The changes, sorted by group and summed by moment."""

    cdef array.array starts, ends  # of each group's entries
    cdef array.array moments, sizes  # by entry

    def __init__(self, list changes, list moments, const uint32_t[::1] groups, uint32_t group_limit):
        self.starts, self.ends = array.clone(INDICES, group_limit, True), array.clone(INDICES, group_limit, True)
        self.visit(changes, moments, groups, False)
        cdef uint32_t group, count = 0
        for group in range(group_limit):
            self.starts.data.as_uints[group] = count
            count += self.ends.data.as_uints[group]
            self.ends.data.as_uints[group] = self.starts.data.as_uints[group]
        self.moments, self.sizes = array.clone(MOMENTS, count, False), array.clone(AMOUNTS, count, True)
        self.visit(changes, moments, groups, True)

    cdef int visit(self, list changes, list moments, const uint32_t[::1] groups, bint fills) except -1:
        cdef uint8_t[::1] latest_moments = bytearray(len(self.ends))
        cdef uint32_t *ends = self.ends.data.as_uints
        cdef Usage change
        cdef uint8_t moment
        cdef uint32_t stack, group
        cdef Py_ssize_t row
        for change, moment in zip(changes, moments, strict=True):
            if not 0 < moment <= LAST:
                raise ValueError("there is no such moment")
            for row in range(len(change.stacks)):
                stack = change.stacks.data.as_uints[row]
                if stack >= groups.shape[0] or groups[stack] >= latest_moments.shape[0]:
                    raise ValueError("a stack has no group")
                group = groups[stack]
                ends[group] += latest_moments[group] != moment
                latest_moments[group] = moment
                if fills:
                    self.moments.data.as_uchars[ends[group] - 1] = moment
                    self.sizes.data.as_longlongs[ends[group] - 1] += change.sizes.data.as_longlongs[row]
        return 0

    cdef bint read_levels(self, uint32_t group, int64_t *levels) noexcept:
        """False, with nothing read, if the group changed too seldom to have climbed."""
        cdef uint32_t entry, start = self.starts.data.as_uints[group], end = self.ends.data.as_uints[group]
        cdef int moment
        if end - start < MIN_STEPS:
            return False
        memset(levels, 0, (LAST + 1) * sizeof(int64_t))
        for entry in range(start, end):
            levels[self.moments.data.as_uchars[entry]] += self.sizes.data.as_longlongs[entry]
        for moment in range(LAST):
            levels[moment + 1] += levels[moment]
        return True


cdef GroupClimb judge(const int64_t *levels, int64_t min_bytes):
    cdef Climb earlier, climb = climb_until(levels, LAST)
    cdef int point, top = start_of_final_fall(levels)
    cdef int64_t fall_bytes = levels[top] - levels[LAST]
    cdef bint is_freed = False
    if not climb.goes_on and top < LAST:
        earlier = climb_until(levels, top)
        # A worker's last task looks like this too, but the one before it took as much.
        halfway = (earlier.first + earlier.last) // 2
        is_new_high = levels[top] - highest(levels, 0, halfway) > MIN_FALL * earlier.size_bytes
        if earlier.size_bytes and is_new_high and fall_bytes >= MIN_FALL * earlier.size_bytes:
            climb, is_freed = earlier, 2 * fall_bytes > earlier.size_bytes
    if climb.size_bytes < min_bytes:
        return None
    cdef GroupClimb found = GroupClimb()
    found.size_bytes, found.first_moment, found.last_moment = climb.size_bytes, climb.first, climb.last
    found.goes_on, found.is_freed = climb.goes_on, is_freed
    top = top if is_freed else LAST
    shape = [levels[top * point // (SHAPE_POINTS - 1)] for point in range(1, SHAPE_POINTS)]
    found.shape = (max(min(shape[0], levels[top] - climb.size_bytes), 0), *shape)
    return found


cdef int start_of_final_fall(const int64_t *levels) noexcept:
    """LAST if there is none."""
    cdef int moment, top = LAST
    cdef int64_t high = highest(levels, <int>(EARLIEST_TOP * LAST), LAST)
    while top and 2 * levels[top] < high + levels[LAST]:
        top -= 1
    if top < EARLIEST_RELEASE * LAST:
        return LAST
    moment = top
    while moment and levels[moment - 1] >= levels[moment]:
        moment -= 1
        top = moment if levels[moment] > levels[top] else top
    return top if top >= EARLIEST_TOP * LAST else LAST


cdef Climb climb_until(const int64_t *levels, int end) noexcept:
    cdef int64_t steps[LAST + 1]  # bytes that were gained at a moment and kept until the end
    cdef int64_t passing[LAST + 1]  # bytes that were held at a moment and not kept
    cdef int64_t kept = levels[end]
    cdef int moment
    steps[0] = passing[end] = 0
    for moment in range(end, 0, -1):
        steps[moment] = max(kept - levels[moment - 1], 0)
        kept -= steps[moment]
        passing[moment - 1] = levels[moment - 1] - kept
    # A leak may follow a warm-up on the same line, so the later steps are the first measure of what is usual.
    cdef Climb climb = climb_of(steps, passing, end, usual_step(steps, end // 2, end))
    if not climb.goes_on:
        climb = climb_of(steps, passing, end, usual_step(steps, 0, end))
    return climb


cdef Climb climb_of(const int64_t *all_steps, const int64_t *passing, int end, int64_t usual_bytes) noexcept:
    cdef int64_t steps[LAST + 1]
    cdef int[4] by_quarter = [0, 0, 0, 0]
    cdef Climb climb = Climb(0, 0, 0, False)
    cdef int moment, count = 0, wait = 0
    for moment in range(1, end + 1):
        if all_steps[moment]:
            count += 1
            by_quarter[4 * (moment - 1) // end] += 1
            wait = moment - climb.last
            climb.first, climb.last = climb.first or moment, moment
    if count < MIN_STEPS or climb.last - climb.first < MIN_SPAN * end:
        return climb
    # A step that outweighs all the usual ones together is a buffer, not growth.
    for moment in range(1, end + 1):
        steps[moment] = usual_bytes if all_steps[moment] // count > usual_bytes else all_steps[moment]

    cdef Gain whole = gain_in(steps, 0, end)
    cdef int stretch = <int>(CLOSING_STRETCH * end)
    # A container that doubles takes large steps, and waits twice as long for each as for the one before.
    if 2 * steps[climb.last] >= whole.size_bytes // count:
        stretch = min(max(stretch, 2 * wait + 2), end // 2 + 1)
    cdef Gain closing = gain_in(steps, end - stretch, end), recent = gain_in(steps, max(end - 2 * stretch, 0), end)
    cdef double noise_bytes = NOISE_FACTOR * max(
        upper_quartile(passing, 0, end), upper_quartile(passing, end - stretch, end)
    )
    # Noise and a sawtooth keep bytes only near the end, so steps in every quarter stand out under any amount of them.
    if min(by_quarter[0], by_quarter[1], by_quarter[2], by_quarter[3]) >= MIN_STEPS_BY_QUARTER:
        noise_bytes = min(noise_bytes, MIN_RECENT_SHARE * whole.size_bytes)
    if whole.size_bytes - whole.largest_bytes > noise_bytes:
        climb.first = moment_of_gaining(steps, TRICKLE_SHARE * whole.size_bytes)
        climb.last = moment_of_gaining(steps, (1 - TRICKLE_SHARE) * whole.size_bytes)
        climb.size_bytes = whole.size_bytes
        climb.goes_on = (
            closing.size_bytes > MIN_PACE * (recent.size_bytes - closing.size_bytes)
            and recent.size_bytes - recent.largest_bytes > noise_bytes
        )
    return climb


cdef int moment_of_gaining(const int64_t *steps, double size_bytes) noexcept:
    cdef int moment = 0
    while size_bytes > 0:
        moment += 1
        size_bytes -= steps[moment]
    return moment


cdef Gain gain_in(const int64_t *steps, int start, int end) noexcept:
    cdef Gain gain = Gain(0, 0)
    cdef int moment
    for moment in range(start + 1, end + 1):
        gain.size_bytes += steps[moment]
        gain.largest_bytes = max(gain.largest_bytes, steps[moment])
    return gain


cdef int64_t highest(const int64_t *levels, int start, int end) noexcept:
    cdef int64_t high = 0
    cdef int moment
    for moment in range(start, end + 1):
        high = max(high, levels[moment])
    return high


cdef int64_t usual_step(const int64_t *steps, int start, int end) noexcept:
    cdef int64_t taken[LAST + 1]
    cdef int moment, count = 0
    for moment in range(start, end + 1):
        if steps[moment]:
            count = insert_sorted(taken, count, steps[moment])
    return taken[(count - 1) // 2] if count else 0


cdef int64_t upper_quartile(const int64_t *values, int start, int end) noexcept:
    cdef int64_t in_order[LAST + 1]
    cdef int moment, count = 0
    for moment in range(start, end + 1):
        count = insert_sorted(in_order, count, values[moment])
    return in_order[3 * (count - 1) // 4]


cdef inline int insert_sorted(int64_t *values, int count, int64_t value) noexcept:
    cdef int place = count
    while place and values[place - 1] > value:
        values[place] = values[place - 1]
        place -= 1
    values[place] = value
    return count + 1
