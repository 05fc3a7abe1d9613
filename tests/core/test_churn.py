"""Temporary blocks, growing buffers and lifetimes, against known numbers, heaptrack and DHAT."""

import json
import re
from collections import Counter, defaultdict

import pytest
from recording import PROGRAMS, functions, record
from support import compile_program, require, run
from test_unwinder import REAL_PROGRAMS

ROUNDS = 200


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(PROGRAMS / "habits.cpp", tmp_path_factory.mktemp("habits") / "habits")


@pytest.fixture(scope="module")
def profile(program):
    return record(program.parent, program)


def by_habit(profile, measure):
    """The sizes and the counts, by the function that main called."""
    sizes, counts = Counter(), Counter()
    for stack, size, count in profile.combined.measures[measure]:
        if (names := functions(profile, stack))[0] == "main":
            sizes[names[1]] += size
            counts[names[1]] += count
    return sizes, counts


def test_a_block_is_temporary_if_its_free_is_the_next_thing_that_its_thread_does(profile):
    sizes, counts = by_habit(profile, "temporary")
    assert (sizes["frees_at_once"], counts["frees_at_once"]) == (10 * ROUNDS * 40, 10 * ROUNDS)
    assert counts["works_long"] == counts["reserves"] == ROUNDS
    assert counts["reallocates"] == 11 * ROUNDS  # a realloc frees the old block first, as in heaptrack
    assert counts["frees_the_one_before"] == counts["never_frees"] == counts["pushes_numbers"] == 0


def test_sampling_estimates_temporaries(tmp_path, program):
    _, counts = by_habit(record(tmp_path, "--sample=256", program), "temporary")
    assert counts["frees_at_once"] == pytest.approx(10 * ROUNDS, rel=0.3)
    assert counts["frees_the_one_before"] == 0


@pytest.mark.parametrize("name", ["sqlite3", "perl"])
def test_temporaries_are_those_that_heaptrack_counts(tmp_path, name):
    program, *arguments = REAL_PROGRAMS[name]
    command, environment = (require(program), *arguments), {"PERL_HASH_SEED": 1}
    output = run(require("heaptrack"), "-o", tmp_path / "theirs", *command, env=environment)
    expected = int(re.search(r"temporary allocations:\s*(\d+)", output.stdout + output.stderr)[1])
    found = record(tmp_path, *command, env=environment).combined.measures["temporary"].total_count
    assert expected > 40
    assert found == pytest.approx(expected, abs=2)


def test_growing_buffers_have_their_steps_and_the_bytes_that_were_copied(profile):
    sizes, counts = by_habit(profile, "regrown")
    assert counts == {"pushes_numbers": 10 * ROUNDS, "pushes_strings": 4 * ROUNDS, "reallocates": 9 * ROUNDS}
    assert sizes["pushes_numbers"] == ROUNDS * 1023 * 4
    assert sizes["pushes_strings"] == ROUNDS * 15 * 32
    assert sizes["reallocates"] <= ROUNDS * 4500  # a block that grows in place is not copied


def test_lifetimes_rank_lines_as_dhat_does(tmp_path, program, profile):
    run(require("valgrind"), "--tool=dhat", f"--dhat-out-file={tmp_path}/dhat.json", program)
    report = json.loads((tmp_path / "dhat.json").read_text())
    habits = ["frees_at_once", "works_briefly", "works_long", "never_frees"]
    theirs = defaultdict(float)
    for point in report["pps"]:
        for habit in habits:
            if any(f": {habit} " in report["ftbl"][frame] for frame in point["fs"]):
                theirs[habit] = point["tl"] / point["tbk"]
    assert sorted(theirs, key=theirs.get) == habits

    # A loaded machine can only make a lifetime longer, so the shortest of a few runs is taken.
    profiles = [profile, *(record(tmp_path, program) for _ in range(4))]
    measured = [by_habit(each, "lifetime") for each in profiles]
    ours = {habit: min(lived_ns[habit] / counts[habit] for lived_ns, counts in measured) for habit in habits}
    assert sorted(ours, key=ours.get) == habits
