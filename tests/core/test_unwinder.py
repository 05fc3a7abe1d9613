"""The cached unwinder against libgcc's, which a portable build of the core uses for every stack."""

import platform
import sys
from collections import Counter

import pytest
from recording import PROGRAMS, build_core, record
from support import compile_program, require, run

SQL = (
    "create table t as with recursive n(i) as (select 1 union all select i + 1 from n limit 3000) "
    "select i, printf('%x', i * 7919) as name from n; create index names on t(name); "
    "select count(*) from t a join t b on a.name = b.name group by a.i % 7 order by 1"
)
REAL_PROGRAMS = {
    "sqlite3": ("sqlite3", ":memory:", SQL),
    "perl": ("perl", "-MData::Dumper", "-e", "my %h = map { $_ => [1..$_ % 9] } 1..500; Dumper([sort keys %h])"),
    "git": ("git", "diff", "--no-index", "--stat", __file__, __file__),
    "python": (sys.executable, "-c", "import ast, json; ast.dump(ast.parse(open(json.__file__).read()))"),
}


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    return build_core(tmp_path_factory.mktemp("portable") / "libheapsnap.so", "-DHS_PORTABLE")


def allocations(profile, process):
    counts = Counter()
    for stack, _, count in process.allocated:
        counts[tuple((frame.name, frame.line, frame.address) for frame in profile.stacks.traceback(stack))] += count
    return counts


def compare(folder, portable, *command, least_stacks):
    """Without random addresses and hashes, a program allocates the same in each run."""
    words = ("--native", require("setarch"), "--addr-no-randomize", *command)
    environment = {"PERL_HASH_SEED": 1, "PYTHONHASHSEED": 1}
    ours, theirs = (record(folder, *words, library=library, env=environment) for library in (None, portable))
    found, expected = (allocations(profile, profile.processes[-1]) for profile in (ours, theirs))
    assert len(expected) >= least_stacks
    assert found.keys() == expected.keys()
    # The environment names the core's file, and Python's blocks depend a little on that.
    assert (found - expected).total() + (expected - found).total() <= (10 if command[0] == sys.executable else 0)


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O3 -fno-omit-frame-pointer", "-Os -no-pie"])
def test_odd_frames_unwind_as_with_libgcc(tmp_path, portable, flags):
    program = compile_program(PROGRAMS / "frames.cpp", tmp_path / "frames", "-g0", *flags.split())
    compare(tmp_path, portable, program, least_stacks=400)


@pytest.mark.parametrize("name", REAL_PROGRAMS)
def test_real_programs_unwind_as_with_libgcc(tmp_path, portable, name):
    program, *arguments = REAL_PROGRAMS[name]
    compare(tmp_path, portable, require(program), *arguments, least_stacks=30)


@pytest.mark.skipif(platform.machine() == "aarch64", reason="the other tests run on this processor")
def test_arm_unwinds_as_with_libgcc(tmp_path):
    program, compiler = tmp_path / "frames", "aarch64-linux-gnu-gcc"
    flags = ("-O2", "-pthread", "-fomit-frame-pointer", "-mbranch-protection=standard")
    run(require("aarch64-linux-gnu-g++"), *flags, PROGRAMS / "frames.cpp", "-o", program)
    counts = []
    for defines in (), ("-DHS_PORTABLE",):
        library = build_core(tmp_path / "arm.so", *defines, compiler=compiler)
        emulator = (require("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_PRELOAD={library}")
        profile = record(tmp_path, *emulator, "-E", "LD_LIBRARY_PATH=/usr/aarch64-linux-gnu/lib", program)
        counts.append(allocations(profile, profile.processes[-1]))
    assert any(stack[0][0] == "main" and stack[-1][0] == "leaf(unsigned long)" for stack in counts[0])
    assert len(counts[0]) >= 400
    assert counts[0] == counts[1]


def test_coroutines_on_ever_shorter_stacks_unwind_as_with_libgcc(tmp_path, portable):
    program = compile_program(PROGRAMS / "shrinking_stacks.c", tmp_path / "shrinking_stacks")
    compare(tmp_path, portable, program, least_stacks=12)
