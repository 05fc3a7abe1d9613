"""Allocators that no symbol look-up reaches, in native programs whose sizes are known."""

import os
import platform
import re

import pytest
from recording import build_core, bytes_by_innermost, functions, record
from support import ROOT, compile_program, compile_text, heapsnap, require, run

from heapsnap import load
from heapsnap.model import CaveatKind

PROGRAMS = ROOT / "tests/programs/allocators"
AS_WRITTEN = "-fno-optimize-sibling-calls"
ENTRY_POINTS = {"keep_tiny": 240_000, "keep_own": 10_000_000, "keep_resized": 5_000_000, "keep_aligned": 7_000_000}
PROLOGUES = ["carve", "with_pushes", "with_landing_pad", "with_short_branch", "with_constant", "with_only_a_jump"]


def kept(profile, prefixes=("keep", "give", "fill", "plugin")):
    """Bytes at the end, by the innermost of the test's own functions."""
    sizes = {}
    for stack, size_bytes, _ in profile.snapshot("end").usage:
        names = (re.sub(r"^global_allocator::|\(.*", "", name) for name in reversed(functions(profile, stack)))
        if size_bytes and (name := next((name for name in names if name.startswith(prefixes)), None)):
            sizes[name] = sizes.get(name, 0) + size_bytes
    return sizes


def refusals(profile):
    caveats = [caveat for process in profile.processes for caveat in process.caveats]
    return " ".join(caveat.detail for caveat in caveats if caveat.kind is CaveatKind.UNPATCHED_ALLOCATOR)


@pytest.mark.parametrize(
    "flags",
    [
        "-ljemalloc",
        "-l:libjemalloc_pic.a -lm",
        "-DMIMALLOC -lmimalloc",
        "-DTCMALLOC -ltcmalloc_minimal",
        "-DTCMALLOC -l:libtcmalloc_minimal.a -lstdc++ -lm -no-pie",
    ],
)
def test_own_entry_points_and_mallocs_count_each_block_once(tmp_path, flags):
    program = compile_program(PROGRAMS / "entry_points.c", tmp_path / "program", AS_WRITTEN, *flags.split())
    profile = record(tmp_path, program)
    assert kept(profile) == ENTRY_POINTS
    assert not refusals(profile)
    assert sum(site.reserved_bytes for site in profile.processes[0].mapped) < 1_000_000
    sampled = kept(record(tmp_path, "--sample=16K", program))
    assert "give_back" not in sampled
    assert sum(sampled.values()) == pytest.approx(sum(ENTRY_POINTS.values()), rel=0.15)


def check_prologues(folder, *command, names):
    options = [f"--allocator={name}(size)" for name in names]
    result = heapsnap("run", "-q", "-o", folder / "out.hs", *options, *command)
    assert result.stdout == "255000\n"
    return load(folder / "out.hs")


def test_patched_functions_work_and_keep_their_callers_registers(tmp_path):
    program = compile_program(PROGRAMS / "prologues.c", tmp_path / "program", "-mno-red-zone")
    for index, name in [*enumerate(PROLOGUES), (7, "with_many_arguments")][1:]:
        profile = check_prologues(tmp_path, program, names=[name])
        expected = (1000 << index) + (name == "with_constant") * 32000  # with_only_a_jump leads to it
        assert profile.snapshot("end").heap_bytes - 4096 == expected, name
    profile = check_prologues(tmp_path, program, names=[*PROLOGUES, "with_many_arguments"])
    assert profile.snapshot("end").heap_bytes - 4096 == 255000


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors replace only one instruction")
def test_a_function_that_branches_into_its_start_is_left_alone(tmp_path):
    program = compile_program(PROGRAMS / "prologues.c", tmp_path / "program", "-mno-red-zone")
    profile = check_prologues(tmp_path, program, names=["with_loop"])
    assert "with_loop branches back" in refusals(profile)
    assert profile.snapshot("end").heap_bytes == 4096


@pytest.mark.skipif(platform.machine() == "aarch64", reason="the other tests run on this processor")
def test_arm_functions_are_patched(tmp_path):
    library = build_core(tmp_path / "arm.so", compiler="aarch64-linux-gnu-gcc")
    emulator = (require("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_PRELOAD={library}")
    emulator += ("-E", "LD_LIBRARY_PATH=/usr/aarch64-linux-gnu/lib", tmp_path / "program")
    build = (require("aarch64-linux-gnu-g++"), "-O2", "-g", AS_WRITTEN, "-o", tmp_path / "program")
    run(*build, "-mbranch-protection=standard", PROGRAMS / "throwing_new.cpp")
    assert kept(record(tmp_path, *emulator)) == {"keep_new": 30000, "keep_malloc": 20000}
    run("aarch64-linux-gnu-gcc", *build[1:], PROGRAMS / "prologues.c")
    profile = check_prologues(tmp_path, *emulator, names=[*PROLOGUES, "with_many_arguments"])
    assert not refusals(profile)
    assert profile.processes[-1].end.heap_bytes - 4096 == 255000


def test_blocks_count_after_an_own_operator_new_has_thrown(tmp_path):
    profile = record(tmp_path, compile_program(PROGRAMS / "throwing_new.cpp", tmp_path / "program", AS_WRITTEN))
    assert kept(profile) == {"keep_new": 30000, "keep_malloc": 20000}
    assert [failure.size_bytes for failure in profile.processes[0].failures] == [1 << 60]


def test_an_allocator_whose_free_is_inlined_shows_no_false_leak(tmp_path):
    flags = (AS_WRITTEN, "-DINLINED_DELETE", "-w")
    profile = record(tmp_path, compile_program(PROGRAMS / "throwing_new.cpp", tmp_path / "program", *flags))
    assert kept(profile) == {"keep_malloc": 20000}
    assert "inlined into give_back" in refusals(profile)


@pytest.mark.parametrize("flags", ["-Copt-level=0", "-O --cfg wraps"])
def test_rusts_global_allocator(tmp_path, flags):
    run(require("rustc"), "-g", *flags.split(), PROGRAMS / "global_allocator.rs", "-o", tmp_path / "program")
    profile = record(tmp_path, tmp_path / "program")
    assert kept(profile) == {"keep_grown": 3_000_000}
    assert 5_000_000 <= profile.snapshot("peak").heap_bytes < 5_010_000


@pytest.mark.parametrize("flags", [(), ("-l:libjemalloc_pic.a",)])
def test_a_named_allocators_blocks_are_carved_out_of_its_chunks(tmp_path, flags):
    program = compile_program(PROGRAMS / "arenas.cpp", tmp_path / "program", AS_WRITTEN, *flags)
    named = """store::Arena::get(pool, size) store::Arena::get_array(pool, count, size) store::Arena::reset(pool)
        store::grow(block, pool, size) store::put(block)"""
    profile = record(tmp_path, "--allocator", named, program)
    by_line = bytes_by_innermost(profile, profile.snapshot("end").usage)
    assert (by_line["keep_rows()"], by_line["keep_grown()"]) == (30000, 5000)
    assert not by_line.keys() & {"give_back()", "fill_scratch()", "fill_dropped()"}
    assert profile.snapshot("end").heap_bytes == record(tmp_path, program).snapshot("end").heap_bytes


@pytest.mark.parametrize(
    ("functions", "words"),
    [
        ("get", "with their parameters"),
        ("get(bytes)", "does not know the parameter 'bytes'"),
        ("put(block)", "needs a function that has a size"),
        ("get(size) put(block, count)", "cannot tell what put"),
        ("get(_,_,_,_,_,_,size)", "only the first 6"),
    ],
)
def test_a_bad_allocator_option_gets_one_sentence(tmp_path, functions, words):
    result = heapsnap("run", "--allocator", functions, "true", status=None, cwd=tmp_path)
    assert result.returncode and words in result.stderr and result.stderr.count("\n") == 1


def test_a_named_allocator_that_no_module_has_is_reported(tmp_path):
    program = compile_program(PROGRAMS / "arenas.cpp", tmp_path / "program")
    options = ("--allocator=store::Arena::get(pool,size)", "--allocator=misspelt(size)")
    (caveat,) = record(tmp_path, *options, program).processes[0].caveats
    assert "misspelt" in str(caveat)


@pytest.mark.parametrize(
    ("way", "flags", "least_bytes"),
    [
        ("dlopen", "", 3_000_000),
        ("dlopen", "-nostartfiles", 2_900_000),  # it is noticed only at its first mmap
        ("deepbind", "-DUSES_MALLOC", 3_000_000),
        ("dlmopen", "-DUSES_MALLOC", 3_000_000),
        ("dlmopen", "", 3_000_000),
    ],
)
def test_plugins_are_seen_however_they_are_loaded(tmp_path, way, flags, least_bytes):
    plugin = compile_program(PROGRAMS / "plugin.c", tmp_path / "a.so", "-shared", "-fPIC", AS_WRITTEN, *flags.split())
    host = compile_program(PROGRAMS / "plugin_host.c", tmp_path / "host")
    sizes = kept(record(tmp_path, host, way, plugin))
    assert least_bytes <= sizes["plugin_keep"] <= 3_000_000
    assert sizes.get("plugin_give_back", 0) < 1000  # the loader's room for thread-locals


@pytest.mark.parametrize("allocator", ["-Wl,--no-as-needed,-ljemalloc", "-Wl,-u,mallocx,-l:libjemalloc_pic.a,-lm"])
def test_a_deeply_bound_plugin_is_seen_beside_another_malloc(tmp_path, allocator):
    plugin = compile_program(PROGRAMS / "plugin.c", tmp_path / "a.so", "-shared", "-fPIC", AS_WRITTEN, "-DUSES_MALLOC")
    host = compile_program(PROGRAMS / "plugin_host.c", tmp_path / "host", allocator)
    assert kept(record(tmp_path, host, "deepbind", plugin)) == {"plugin_keep": 3_000_000}


@pytest.mark.parametrize("way", ["deepbind", "dlmopen"])
def test_plugins_are_still_found_by_their_callers_run_path(tmp_path, way):
    compile_program(PROGRAMS / "plugin.c", tmp_path / "a.so", "-shared", "-fPIC", "-DUSES_MALLOC")
    host = compile_program(PROGRAMS / "plugin_host.c", tmp_path / "host", "-Wl,--enable-new-dtags,-rpath,$ORIGIN")
    kinds = [caveat.kind for caveat in record(tmp_path, host, way, "a.so").processes[0].caveats]
    assert kinds == [CaveatKind.UNSEEN_NAMESPACE] * (way == "dlmopen")


def test_where_code_may_not_change_the_memory_counts_as_unseen(tmp_path):
    forbid = "#include <sys/prctl.h>\n#include <unistd.h>\n"
    forbid += "int main(int n, char **v) { return prctl(65, 1, 0, 0, 0) ? 77 : execv(v[1], v + 1); }"
    launcher = compile_text(forbid, tmp_path / "forbid.c")  # PR_SET_MDWE
    program = compile_program(PROGRAMS / "entry_points.c", tmp_path / "program", "-l:libjemalloc_pic.a", "-lm")
    if run(launcher, program, status=None).returncode == 77:
        pytest.skip("this kernel is older than Linux 6.3")
    profile = record(tmp_path, launcher, program)
    assert "the system forbids" in refusals(profile) and not kept(profile)
    heapsnap("check", "--max-peak=1M", tmp_path / "out.hs", status=1)


def test_plans_are_cached_and_a_damaged_one_is_made_again(tmp_path):
    program = compile_program(PROGRAMS / "throwing_new.cpp", tmp_path / "program", AS_WRITTEN)
    environment = {"XDG_CACHE_HOME": tmp_path}
    record(tmp_path, program, env=environment)
    (plan,) = tmp_path.glob("heapsnap/*/*.plan")
    whole = plan.read_bytes()
    plan.write_bytes(whole[:600] + os.urandom(100) + whole[700:])
    assert kept(record(tmp_path, program, env=environment))["keep_new"] == 30000
    assert plan.read_bytes() == whole


def test_a_program_with_no_allocator_of_its_own_waits_for_no_plan(tmp_path):
    program = compile_text("#include <string>\nint main() { delete new std::string(99, 'x'); }", tmp_path / "plain.cpp")
    environment = {"XDG_CACHE_HOME": tmp_path, "PYTHONPROFILEIMPORTTIME": 1}
    imports = heapsnap("run", "-q", "-o", tmp_path / "out.hs", program, env=environment).stderr
    assert "heapsnap.allocators.query" in imports and "heapsnap.allocators.planner" not in imports
