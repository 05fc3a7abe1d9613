"""Stacks say which thread allocated, under the name that the program gave it."""

from collections import Counter

import pytest
from recording import PROGRAMS, functions, record
from support import compile_program


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(PROGRAMS / "named_threads.c", tmp_path_factory.mktemp("threads") / "named_threads")


def kept_by_thread(profile):
    sizes = Counter()
    for stack, size_bytes, _ in profile.end.usage:
        if functions(profile, stack)[-1] == "keep":
            sizes[profile.stacks.labels_of(stack)["thread"]] += size_bytes
    return sizes


def test_threads_have_their_names_however_and_whenever_they_get_them(tmp_path, program):
    assert kept_by_thread(record(tmp_path, program)) == {
        "own": 1000,
        "a-name-that-is-": 2000,
        "thread-1": 3000,
        "first": 4000,
        "last": 5000,
        "first-job": 6000,
        "second-job": 7000,
        "main": 8000,
    }


def test_threads_past_the_first_hundreds_count_for_their_pool(tmp_path, program):
    profile = record(tmp_path, program, 5000)
    sizes = kept_by_thread(profile)
    assert sizes.total() == 5000 * 10
    assert sizes["request-0"] == sizes["request-300"] == 10
    assert sizes["request-*"] >= 4400 * 10
    assert len(profile.stacks) < 2000
