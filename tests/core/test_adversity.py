"""Programs that jump out of a hook, that nearly fill a limit on memory, or that have no unwind tables."""

import os
import platform
import resource
from collections import Counter

import pytest
from recording import PROGRAMS, bytes_by_innermost, functions, record
from support import compile_program, require, run

from heapsnap.model import CaveatKind
from heapsnap.model.frame import CUT_FRAME


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [((), ()), (("-D_FORTIFY_SOURCE=2",), ()), ((), ("stay",))],
    ids=["siglongjmp", "fortified", "within the handler"],
)
def test_a_thread_is_still_recorded_after_a_handler_jumps(tmp_path, flags, arguments):
    allocator = compile_program(PROGRAMS / "bump_allocator.c", tmp_path / "bump.so", "-shared", "-fPIC", "-fno-builtin")
    program = compile_program(PROGRAMS / "jumps.c", tmp_path / "jumps", allocator, *flags)
    profile = record(tmp_path, "--holders=no", program, *arguments)
    assert not profile.combined.caveats
    kept = bytes_by_innermost(profile, profile.end.usage)
    assert kept["after_timeout"] == 1500 * 1000
    assert not (arguments and kept["churn"])
    for snapshot in profile.snapshots:
        assert snapshot.usage.total_bytes == snapshot.heap_bytes
        assert min(snapshot.usage.sizes, default=0) >= 0
    assert {len(functions(profile, stack)) for stack, _, _ in profile.combined.allocated} == {2, 16}


def test_a_hook_that_was_left_unseen_is_noticed_and_one_that_exit_interrupts_is_not(tmp_path):
    allocator = compile_program(PROGRAMS / "bump_allocator.c", tmp_path / "bump.so", "-shared", "-fPIC", "-fno-builtin")
    program = compile_program(PROGRAMS / "leaves_unseen.c", tmp_path / "leaves", allocator)
    assert CaveatKind.STOPPED_EARLY in [caveat.kind for caveat in record(tmp_path, program).combined.caveats]
    for _ in range(5):
        assert not record(tmp_path, "--holders=no", program, "exit").combined.caveats


@pytest.fixture(scope="module")
def near_limit(tmp_path_factory):
    return compile_program(PROGRAMS / "near_limit.c", tmp_path_factory.mktemp("limit") / "near_limit")


@pytest.mark.parametrize("call", ["malloc", "calloc", "realloc", "aligned", "mmap", "mremap"])
def test_a_program_that_fits_its_address_space_alone_fits_and_keeps_its_profile(tmp_path, near_limit, call):
    profile = record(tmp_path, require("prlimit"), f"--as={100 << 20}", near_limit, "address", call)
    process = profile.processes[-1]
    assert [caveat.kind for caveat in process.caveats] == [CaveatKind.STOPPED_EARLY]
    assert bytes_by_innermost(profile, process.end.usage)["small_block"] > 50 << 20


@pytest.mark.parametrize("limit_bytes", [5 << 20, 8 << 20])
def test_a_program_that_locks_its_memory_fits_as_it_does_alone(tmp_path, near_limit, limit_bytes):
    if os.geteuid() and 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] < limit_bytes:
        pytest.skip("this user may lock too little memory")
    unprivileged = (require("setpriv"), "--bounding-set=-ipc_lock") if os.geteuid() == 0 else ()
    command = (require("prlimit"), f"--memlock={limit_bytes}", *unprivileged, near_limit, "locked", "malloc")
    run(*command)
    profile = record(tmp_path, *command)
    assert CaveatKind.STOPPED_EARLY in [caveat.kind for caveat in profile.processes[-1].caveats]


def stacks_without_tables(folder, *flags):
    flags = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables", *flags)
    profile = record(folder, compile_program(PROGRAMS / "no_tables.c", folder / "no_tables", *flags))
    sizes = Counter()
    for stack, size_bytes, _ in profile.end.usage:
        sizes[functions(profile, stack)] += size_bytes
    return sizes


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors mark the cut instead")
def test_without_unwind_tables_frame_pointers_lead_to_main(tmp_path):
    assert stacks_without_tables(tmp_path, "-fno-omit-frame-pointer") == {
        ("main", "left", "inner"): 1_000_000,
        ("main", "right", "inner"): 3_000_000,
    }


def test_without_frame_pointers_either_the_cut_is_marked(tmp_path):
    assert stacks_without_tables(tmp_path, "-fomit-frame-pointer") == {(CUT_FRAME.name, "inner"): 4_000_000}
