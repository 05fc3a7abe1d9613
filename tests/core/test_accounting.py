"""The core's accounting against a simple model, on random sequences of events."""

import random
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import pytest
from recording import CORE_FLAGS, PROGRAMS, functions, record
from support import compile_program, run


class Instant(NamedTuple):
    time: int
    heap_bytes: int
    extra_bytes: int
    sites: dict  # live bytes and blocks


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    return compile_program(PROGRAMS / "replay.c", tmp_path_factory.mktemp("replay") / "replay", "-fno-builtin")


def random_script(seed, length):
    """Phases of growth and shrinking, with sizes on both sides of each limit in the block map."""
    chance, live = random.Random(seed), set()
    for step in range(length):
        slot, site = chance.randrange(300), chance.randrange(8)
        size = chance.choice([chance.randrange(1, 200)] * 20 + [chance.randrange(1015, 1030), 131071, 131072, 400_000])
        if slot not in live:
            live.add(slot)
            yield chance.choice("mc"), site, slot, size if step % 97 else 0
        elif chance.random() < (0.9 if step * 7 // length % 2 else 0.2):
            live.remove(slot)
            yield "f", site, slot, 0
        else:
            yield "r", site, slot, size


def model(script):
    """Every instant, and all that each site allocated."""
    blocks, sizes, counts, allocated = {}, Counter(), Counter(), Counter()
    instants = [Instant(0, 0, 0, {})]
    for action, site, slot, size in script:
        time, heap_bytes, extra_bytes, _ = last = instants[-1]
        changes = [(-1, *blocks.pop(slot))] if action in "fr" else []
        if action != "f":
            blocks[slot] = (f"site{site}", size)
            changes.append((1, *blocks[slot]))
            allocated += {(f"site{site}", "bytes"): size, (f"site{site}", "blocks"): 1}
        for sign, name, size in changes:
            sizes[name] += sign * size
            counts[name] += sign
            heap_bytes += sign * size
            extra_bytes += sign * (8 + (-size % 16 if size else 16))
        time += abs(heap_bytes + extra_bytes - last.heap_bytes - last.extra_bytes)
        instants.append(Instant(time, heap_bytes, extra_bytes, {name: (sizes[name], counts[name]) for name in +counts}))
    return instants, allocated


def by_site(profile, usage):
    sites = {}
    for stack, *amounts in usage:
        name = functions(profile, stack)[-1]
        sites[name] = tuple(map(sum, zip(sites.get(name, (0, 0)), amounts, strict=True)))
    return sites


def instant_of(profile, snapshot):
    return Instant(snapshot.time, snapshot.heap_bytes, snapshot.extra_bytes, by_site(profile, snapshot.usage))


def play(folder, replay, script, threads, *options):
    (folder / "script").write_text("".join(f"{action} {site} {slot} {size}\n" for action, site, slot, size in script))
    # Each new thread gets a block from the C library.
    ignored = ("--alloc-fn=calloc", "--ignore-fn=allocate_dtv", "--ignore-fn=_dl_allocate_tls") * (threads > 1)
    return record(folder, *ignored, *options, replay, folder / "script", threads)


@pytest.mark.parametrize(
    ("seed", "length", "threads", "most"),
    [
        (1, 5, 1, 100),
        (2, 300, 1, 10),
        (3, 20_000, 1, 100),
        (4, 20_000, 1, 1000),
        (5, 20_000, 2, 37),
        (6, 20_000, 8, 100),
    ],
)
def test_every_snapshot_is_an_instant_of_the_model(tmp_path, replay, seed, length, threads, most):
    script = list(random_script(seed, length))
    instants, allocated = model(script)
    profile = play(tmp_path, replay, script, threads, f"--max-snapshots={most}")

    assert instant_of(profile, profile.peak) == max(instants, key=lambda at: at.heap_bytes + at.extra_bytes)
    assert instant_of(profile, profile.end) == instants[-1]
    first_at = {instant.time: instant for instant in reversed(instants)}
    for snapshot in profile.snapshots[:-1]:
        assert instant_of(profile, snapshot) == first_at[snapshot.time]
    totals = by_site(profile, profile.combined.allocated)
    assert totals == {name: (allocated[name, "bytes"], allocated[name, "blocks"]) for name, _ in allocated}
    assert len(profile.snapshots) <= most


def test_snapshots_are_spread_evenly(tmp_path, replay):
    script = [("mf"[step % 2], step % 8, 0, 100) for step in range(100_000)]
    times = [snapshot.time for snapshot in play(tmp_path, replay, script, 1).snapshots]
    assert 50 <= len(times) <= 100
    assert max(later - earlier for earlier, later in pairwise(times)) <= times[-1] / 48


def test_snapshots_in_wall_time_are_instants_too(tmp_path, replay):
    script = list(random_script(7, 20_000))
    instants, _ = model(script)
    profile = play(tmp_path, replay, script, 4, "--time-unit=ms", "--max-snapshots=20")
    heaps = [instant[1:] for instant in instants]
    places = [heaps.index(instant_of(profile, snapshot)[1:]) for snapshot in profile.snapshots]
    assert places == sorted(places)
    assert 3 < len(places) <= 20
    assert profile.peak.total_bytes == max(instant.heap_bytes + instant.extra_bytes for instant in instants)


@pytest.mark.parametrize("arguments", [(), ("wall",)], ids=["byte time", "wall time"])
def test_the_ledger_adds_up_after_a_death_at_any_point(tmp_path, arguments):
    program = compile_program(PROGRAMS / "dying_ledger.c", tmp_path / "dying_ledger", *CORE_FLAGS)
    assert int(run(program, *arguments).stdout) > 5000
