"""Valgrind's Massif and heapsnap profile the same programs, and must find the same bytes for each stack."""

import os
import random
from collections import Counter

import pytest
from random_programs import random_program
from support import ROOT, compile_program, compile_text, heapsnap, require, run

from heapsnap import formats

SEEDS = range(int(os.environ.get("HEAPSNAP_TEST_SEEDS", 12)))
EXACT = ["--time-unit=B", "--threshold=0", "--peak-inaccuracy=0"]
# Unlike a real run, Valgrind has the C and C++ libraries free their own blocks at exit.
AS_IT_RUNS_ALONE = ["--run-libc-freeres=no", "--run-cxx-freeres=no"]


def profile_with_both(folder, options, *command):
    valgrind = [require("valgrind"), "-q", "--tool=massif", "--read-inline-info=yes", *AS_IT_RUNS_ALONE]
    theirs = run(*valgrind, *EXACT, *options, "--massif-out-file=theirs", *command, cwd=folder)
    ours = heapsnap("run", "-q", *EXACT, *options, "--massif-out-file=ours", *command, cwd=folder)
    assert ours.stdout == theirs.stdout
    return formats.load(folder / "ours"), formats.load(folder / "theirs")


def bytes_by_stack(snapshot, file):
    """A stack is its lines in the file. Libraries' frames are named by whichever debug files each tool finds."""
    sizes = Counter()
    for stack, size_bytes, _ in snapshot.usage:
        frames = snapshot.stacks.traceback(stack)
        sizes[tuple((frame.function.partition("(")[0], frame.line) for frame in frames if frame.file == file)] += (
            size_bytes
        )
    return sizes


def random_options(rng, program):
    choices = [
        [f"--heap-admin={rng.choice([0, 4, 24, 1024])}"],
        [f"--alignment={rng.choice([16, 32, 256, 4096])}"],
        [f"--depth={rng.choice([1, 2, 3, 5, 100])}"],
        [f"--alloc-fn={name}" for name in rng.sample(program.wrappers, rng.randint(1, 2))],
        [f"--ignore-fn={rng.choice(program.leaves)}"],
    ]
    return [option for options in choices if rng.random() < 0.5 for option in options]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs_with_random_options(seed, tmp_path):
    rng, is_cxx = random.Random(seed), seed % 2
    program, source = random_program(seed, is_cxx), tmp_path / ("random.cpp" if is_cxx else "random.c")
    binary = compile_text(program.text, source, rng.choice(["-O0", "-O1", "-O2", "-O3"]), "-w")
    options = [*random_options(rng, program), "--detailed-freq=1", "--max-snapshots=1000"]
    ours, theirs = profile_with_both(tmp_path, options, binary)
    # The peak includes extra bytes, and Massif's are its own allocator's: where two instants are nearer than the tools'
    # extra bytes differ, either may be the peak. Massif has a snapshot of each instant.
    floor_bytes = theirs.peak.total_bytes - max(ours.peak.extra_bytes, theirs.peak.extra_bytes)
    highest = [theirs.peak] if ours.peak.heap_bytes == theirs.peak.heap_bytes else theirs.snapshots
    trees = [bytes_by_stack(snapshot, source.name) for snapshot in highest if snapshot.total_bytes >= floor_bytes]
    assert bytes_by_stack(ours.peak, source.name) in trees, options
    assert bytes_by_stack(ours.end, source.name) == bytes_by_stack(theirs.end, source.name), options
    assert ours.end.heap_bytes == theirs.end.heap_bytes > 0


REAL_PROGRAMS = {
    "sqlite3": [":memory:", "create table t as select value, hex(value * 7919) h from generate_series(1, 20000);"],
    "perl": ["-e", "my %seen = map { $_ => 'x' x ($_ % 97) } 1 .. 20000; print scalar(keys %seen)"],
    "sort": ["--parallel=1", "--buffer-size=1M", __file__],
}


@pytest.mark.parametrize("name", REAL_PROGRAMS)
def test_real_programs_have_the_same_peak(name, tmp_path):
    ours, theirs = profile_with_both(tmp_path, [], require(name), *REAL_PROGRAMS[name])
    assert ours.peak.heap_bytes == pytest.approx(theirs.peak.heap_bytes, rel=0.002)


def test_a_cxx_program_has_the_same_peak_tree(tmp_path):
    binary = compile_program(ROOT / "tests/programs/massif/table.cpp", tmp_path / "table")
    ours, theirs = profile_with_both(tmp_path, [], binary)
    assert bytes_by_stack(ours.peak, "table.cpp") == bytes_by_stack(theirs.peak, "table.cpp")
