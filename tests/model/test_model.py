"""Sums by stack, trees, several processes as one, and allocator functions."""

import random
from collections import Counter

import pytest
from profiles import MS, ProfileBuilder, everything, heap_of, many_processes, profile_of

from heapsnap.analysis.patterns import function_matcher
from heapsnap.analysis.regroup import apply_alloc_fns
from heapsnap.errors import HeapsnapError
from heapsnap.model import Ending, EndingKind, Usage
from heapsnap.model.selection import select_process, select_snapshot


def random_heap(rng):
    stacks = (";".join(rng.choices("abc", k=rng.randint(1, 4))) for _ in range(rng.randint(0, 12)))
    return {stack: rng.randint(1, 1000) for stack in stacks}


@pytest.mark.parametrize("limit", [10, 1_000_000])
def test_sums_agree_with_a_counter(limit):
    rng = random.Random(limit)
    stacks = rng.sample(range(limit), 10)
    for _ in range(100):
        added, taken = ([(rng.choice(stacks), rng.randint(-2, 2), 0) for _ in range(8)] for _ in range(2))
        expected = Counter()
        for stack, size, _ in added + [(stack, -size, 0) for stack, size, _ in taken]:
            expected[stack] += size
        found = Usage.sum([Usage.from_rows(added)], [Usage.from_rows(taken)])
        assert list(found) == sorted((stack, size, 0) for stack, size in expected.items() if size)


def test_a_tree_leads_from_allocation_sites_to_their_callers():
    rng = random.Random(1)
    for heap in (random_heap(rng) for _ in range(100)):
        expected, found = Counter(), {}
        for stack, size in heap.items():
            path = stack.split(";")[::-1]
            expected.update({tuple(path[:depth]): size for depth in range(len(path) + 1)})
        pending = [((), profile_of(heap).peak.tree)]
        for path, node in pending:
            found[path] = node.size_bytes
            sizes = [child.size_bytes for child in node.children]
            assert sizes == sorted(sizes, reverse=True)
            pending += [((*path, child.frame.name), child) for child in node.children]
        assert Counter(found) == expected


def test_the_combined_timeline_is_the_sum_of_what_is_alive():
    rng = random.Random(2)
    for _ in range(30):
        builder, lives, instants = ProfileBuilder(), [], rng.sample(range(10_000), 400)
        for _ in range(rng.randint(2, 40)):
            life = {instants.pop(): random_heap(rng) for _ in range(rng.randint(1, 10))}
            lives.append(life)
            builder.process(*map(life.get, sorted(life)), at_ms=sorted(life))

        def alive(ms, lives=lives):
            heaps = (life[max(at for at in life if at <= ms)] for life in lives if min(life) <= ms <= max(life))
            return sum(map(Counter, heaps), Counter())

        combined = builder.profile().combined
        assert combined.peak.heap_bytes == max(alive(ms).total() for life in lives for ms in life)
        assert heap_of(combined.end) == sum((Counter(life[max(life)]) for life in lives), Counter())
        assert [s.time for s in combined.snapshots] == sorted(s.time for s in combined.snapshots)
        for snapshot in combined.snapshots:
            ms = snapshot.elapsed_ns // MS
            assert heap_of(snapshot) in (alive(ms), alive(ms + 0.5))  # just before or after a process's end
            assert snapshot.heap_bytes == snapshot.usage.total_bytes


def test_an_idle_process_holds_its_memory_and_an_ended_one_does_not():
    builder = ProfileBuilder()
    builder.process({}, {"idle": 100}, {"idle": 100}, at_ms=[0, 1, 1000])
    builder.process({}, {"first": 50}, at_ms=[10, 11])
    builder.process({}, {"spike": 60}, {}, at_ms=[500, 500.001, 500.002], labels={2: "done"})
    builder.process({"daemon": 7}, at_ms=[20], ending=Ending(EndingKind.RUNNING))
    profile = builder.profile()
    assert heap_of(profile.peak) == {"idle": 100, "spike": 60, "daemon": 7}
    assert heap_of(select_snapshot(profile.combined, "done")) == {"idle": 100, "daemon": 7}
    assert profile.combined.peak_is_sampled


def test_thousands_of_processes_make_a_bounded_timeline():
    profile = many_processes()
    assert len(profile.snapshots) <= 100
    assert heap_of(profile.peak) == {"main;read": 500, "main;parse": 3000, "main;job0": 2000}


@pytest.mark.parametrize(
    ("pattern", "name", "matches"),
    [
        ("grow", "grow", True),
        ("grow", "regrow", False),
        ("grow", "grow_all", False),
        ("grow", "grow.constprop.0.isra.0", True),
        ("Cache", "Cache.put", False),
        ("Cache.put", "Cache.put", True),
        ("Pool::get", "Pool::get(unsigned long) const [clone .cold]", True),
        ("Pool::get", "Pool::get(int)::{lambda()#1}::operator()() const", False),
        ("Pool::get", "Pool::get(void (*)(int))", True),
        ("Pool::operator()", "Pool::operator()(int)", True),
        ("(anonymous namespace)::get", "(anonymous namespace)::get(int)", True),
        ("Pool::make", "int* Pool<int>::make<long>(long)", True),
        ("copy(char*)", "copy(char*)", True),
        ("copy(char*)", "copy(char*, int)", False),
        ("std::*::allocate", "std::allocator<int>::allocate(unsigned long)", True),
        ("*a*a*a*a*a*a*a*a*b", "a" * 200, False),
        ("*", "", False),
        ("grow", "grow.specialized.1", True),
        ("grow", "grow.__uniq.42.cold", True),
        ("Cache", "Cache.specialized", False),
    ],
)
def test_function_patterns(pattern, name, matches):
    assert function_matcher(["other", pattern])(name) == matches


def test_only_innermost_allocator_functions_pass_their_bytes_on():
    profile = profile_of({}, {"main;a;wrap;inner": 1, "main;a;wrap": 2, "main;wrap;b": 4, "wrap;inner": 8})
    changed = apply_alloc_fns(profile, ["wrap", "inner"])
    assert heap_of(changed.peak) == {"main;a": 3, "main;wrap;b": 4, "wrap": 8}
    assert changed.combined.allocated == changed.peak.usage


def test_mappings_follow_allocator_functions():
    profile = apply_alloc_fns(everything(), ["map"])
    (site,) = profile.processes[0].mapped
    assert [frame.name for frame in profile.stacks.traceback(site.stack)] == ["main"]
    assert site[1:] == (4096, 2048, 1024, 512)


def test_processes_and_snapshots_are_found_by_name():
    builder = ProfileBuilder()
    shell = builder.process({"a": 1}, pid=7, command=("/bin/sh",))
    program = builder.process({"a": 5}, {"a": 9}, {}, pid=7, rank=2, labels={0: "Ready"})
    profile = builder.profile()
    found = [select_process(profile, name) for name in ("7", "7.2", "sh", "rank:2", "all")]
    assert found == [program, shell, shell, program, profile.combined]
    assert [select_snapshot(program, name).heap_bytes for name in ("Ready", "PEAK", "end", "1")] == [5, 9, 0, 9]
    with pytest.raises(HeapsnapError, match="no process '8'"):
        select_process(profile, "8")
    with pytest.raises(HeapsnapError, match="'Ready', or a number from 0 to 2"):
        select_snapshot(program, "3")
