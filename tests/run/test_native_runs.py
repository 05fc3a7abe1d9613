"""`heapsnap run` on native programs whose heaps are known."""

import ctypes.util
import shutil

import pytest
from recording import bytes_by_innermost, functions, record
from support import ROOT, compile_program, compile_text, missing, require, run

from heapsnap.model.frame import CUT_FRAME

PRELUDE = "#include <pthread.h>\n#include <stdlib.h>\n#include <unistd.h>\nvoid *volatile sink; volatile int work;\n"
PRELUDE += "#define FRAME __attribute__((noipa))\n"
RECURSION = "FRAME void dive(int n) { if (n) dive(n - 1); else sink = malloc(77); work++; }"
RECURSION += "int main(int c, char **v) { dive(atoi(v[1])); return 0; }"


def build(folder, text, *flags, suffix=".c"):
    return compile_text(PRELUDE + text, folder / f"program{suffix}", *flags)


def workload(folder, name):
    return compile_program(ROOT / "perf/programs" / name, folder / "workload")


def test_each_of_many_stacks_is_counted_in_little_memory(tmp_path):
    profile = record(tmp_path, "--time-unit=B", "--depth=100", workload(tmp_path, "stacks.c"))
    peak = profile.peak
    assert (peak.heap_bytes, peak.extra_bytes, len(peak.usage)) == (26_214_400, 5_242_880, 262_144)
    assert {(size_bytes, count) for _, size_bytes, count in peak.usage} == {(100, 1)}
    bare_bytes = 262_144 * 112
    assert profile.combined.peak_rss_bytes <= 1.25 * bare_bytes + 16e6 + 200 * 262_144


@pytest.mark.parametrize(
    ("depth", "levels"), [(1, 5), (10, 8), (10, 9), (10, 13), (128, 5000), (1024, 1022), (1024, 1023)]
)
def test_a_cut_stack_keeps_its_innermost_frames(tmp_path, depth, levels):
    profile = record(tmp_path, f"--depth={depth}", build(tmp_path, RECURSION), levels)
    ((stack, _, _),) = profile.end.usage
    whole = ("main", *["dive"] * (levels + 1))
    assert functions(profile, stack) == (whole if len(whole) <= depth else (CUT_FRAME.name, *whole[-depth:]))


def test_frames_have_files_lines_and_inlined_calls(tmp_path):
    text = "static inline __attribute__((always_inline)) void inner() { sink = new char[50000]; }\n"
    text += "namespace shop { template <class T> FRAME void outer(T) { inner(); work++; } }\n"
    text += "int main() { shop::outer(1); }"
    profile = record(tmp_path, build(tmp_path, text, suffix=".cpp"))
    (stack,) = [stack for stack, size_bytes, _ in profile.end.usage if size_bytes == 50000]
    frames = profile.stacks.traceback(stack)
    assert [(frame.function.partition("(")[0], frame.line) for frame in frames] == [
        ("main", 8),
        ("void shop::outer<int>", 7),
        ("inner", 6),
    ]
    assert profile.sources[frames[0].file, 8] == "int main() { shop::outer(1); }"


def test_a_stripped_program_shows_module_and_offset(tmp_path):
    profile = record(tmp_path, build(tmp_path, RECURSION, "-s"), 1)
    ((stack, _, _),) = profile.end.usage
    assert [name.partition("+0x")[0] for name in functions(profile, stack)] == ["program"] * 3


def test_rust_names_are_demangled(tmp_path):
    (tmp_path / "demo.rs").write_text(
        "#[inline(never)] fn table() -> Vec<u64> { vec![7; 125_000] }\n"
        "fn main() { std::mem::forget(std::hint::black_box(table())); }"
    )
    run(require("rustc"), "-O", "-g", "demo.rs", cwd=tmp_path)
    profile = record(tmp_path, tmp_path / "demo")
    stack, size_bytes, _ = max(profile.end.usage, key=lambda row: row[1])
    assert size_bytes == 1_000_000
    assert {"demo::main", "demo::table"} <= set(functions(profile, stack))


@pytest.mark.parametrize("library", ["", "jemalloc", "tcmalloc_minimal"])
def test_every_form_of_new_counts_once_on_any_allocator(tmp_path, library):
    path = library and (ctypes.util.find_library(library) or missing(library))
    forms = ["", ", std::nothrow", ", std::align_val_t(64)", ", std::align_val_t(64), std::nothrow"]
    text, calls, expected = "#include <new>\n", "", {}
    for number, (brackets, rest) in enumerate((brackets, rest) for brackets in ("", "[]") for rest in forms):
        new, size_bytes = f"sink = operator new{brackets}", 1000 + number
        text += f"""extern "C" FRAME void form{number}() {{
            {new}(5000{rest}); operator delete{brackets}(sink{rest});
            {new}(6000{rest}); operator delete{brackets}(sink, 6000{rest.removesuffix(", std::nothrow")});
            {new}({size_bytes}{rest}); }}"""
        calls += f"form{number}();"
        expected[f"form{number}"] = size_bytes
    program = build(tmp_path, f"{text} int main() {{ {calls} }}", "-std=c++17", suffix=".cpp")
    profile = record(tmp_path, program, env={"LD_PRELOAD": path})
    for usage, freed_bytes in (profile.end.usage, 0), (profile.combined.allocated, 11_000):
        found = bytes_by_innermost(profile, usage)
        assert {name: found[name] - freed_bytes for name in expected} == expected
    assert not profile.combined.mapped


def test_a_cxx_library_that_a_c_program_loads_can_fail_to_allocate(tmp_path):
    text = """#include <new>
        extern "C" int plugin() {
            sink = new char[4321];
            try { sink = new char[(1L << 60) + work]; } catch (std::bad_alloc &) { return 0; }
            return 1; }"""
    library = shutil.move(build(tmp_path, text, "-shared", "-fPIC", suffix=".cpp"), tmp_path / "plugin.so")
    host = (
        '#include <dlfcn.h>\nint main(int c, char **v) { int (*f)() = dlsym(dlopen(v[1], 1), "plugin"); return f(); }'
    )
    profile = record(tmp_path, build(tmp_path, host), library)
    assert bytes_by_innermost(profile, profile.end.usage)["plugin"] == 4321
    assert [(functions(profile, stack)[-1], size) for stack, size in profile.combined.failures] == [("plugin", 1 << 60)]


def test_the_peak_of_threads_that_meet_at_a_barrier_is_exact(tmp_path):
    text = """pthread_barrier_t barrier;
        FRAME void *hold(size_t size) { void *block = malloc(size); work++; return block; }
        void *thread(void *number) {
            for (int round = 0; round < 2000; round++) {
                void *block = hold(100 + (long)number + (round == 1234));
                pthread_barrier_wait(&barrier);
                free(block);
                pthread_barrier_wait(&barrier);
            }
            return NULL; }
        int main() {
            pthread_t threads[4];
            pthread_barrier_init(&barrier, NULL, 4);
            for (long n = 0; n < 4; n++) pthread_create(&threads[n], NULL, thread, (void *)(n * 16 + 12));
            for (int n = 0; n < 4; n++) pthread_join(threads[n], NULL); }"""
    profile = record(tmp_path, build(tmp_path, text))
    assert bytes_by_innermost(profile, profile.peak.usage)["hold"] == 113 + 129 + 145 + 161


def test_snapshots_note_wall_time_and_resident_memory(tmp_path):
    text = """#include <string.h>
        int main() { usleep(50000); memset(sink = malloc(40 << 20), 1, 40 << 20); usleep(50000); free(sink); }"""
    process = record(tmp_path, build(tmp_path, text)).combined
    assert 50e6 <= process.peak.elapsed_ns <= process.end.elapsed_ns - 50e6
    assert 40 << 20 <= process.peak.rss_bytes <= process.peak_rss_bytes <= 50 << 20
    assert process.end.rss_bytes < 10 << 20


def test_past_the_limit_stacks_are_cut_shorter_and_totals_stay_exact(tmp_path):
    profile = record(tmp_path, "--max-stacks=1000", workload(tmp_path, "stacks.c"), 14)
    usage = profile.end.usage
    assert (usage.total_bytes, usage.total_count, profile.end.heap_bytes) == (100 << 14, 1 << 14, 100 << 14)
    assert 990 <= len(usage) <= 1010
    assert functions(profile, max(usage, key=lambda row: row[1])[0]) == (CUT_FRAME.name, *["descend"] * 3)
    assert "limit of 1,000 stacks" in profile.combined.notes[0]


def test_sampling_estimates_each_function_without_bias(tmp_path):
    sizes = {"tiny": 24, "small": 1000, "medium": 70_000, "near": 131_000, "large": 300_000}
    text = "".join(f"FRAME void {name}(void) {{ sink = malloc({size}); work++; }}\n" for name, size in sizes.items())
    text += """FRAME void brief(void) { free(sink = malloc(500)); work++; }
        int main() { for (int round = 0; round < 1000; round++) {
            for (int n = 0; n < 3000; n++) tiny();
            for (int n = 0; n < 100; n++) small(), brief();
            medium(), near(), large(); } }"""
    profile = record(tmp_path, "--sample=128K", build(tmp_path, text))
    found = bytes_by_innermost(profile, profile.end.usage)
    expected = {"tiny": 72e6, "small": 100e6, "medium": 70e6, "near": 131e6, "large": 300e6}
    assert found == pytest.approx(expected, rel=0.2)
    assert found["large"] == 300e6
    assert profile.peak.heap_bytes == pytest.approx(sum(expected.values()), rel=0.02)
    assert profile.sample_bytes == 128 << 10


def test_very_many_deep_stacks_keep_their_innermost_frames_in_few_nodes(tmp_path):
    text = """FRAME void left(int, unsigned), right(int, unsigned);
        #define NEXT path * 1664525 + 1013904223
        #define BODY { if (n < 1500) (path >> 31 ? left : right)(n + 1, NEXT); sink = malloc(8); }
        void left(int n, unsigned path) BODY
        void right(int n, unsigned path) BODY
        int main() { for (unsigned seed = 0; seed < 20; seed++) left(0, seed * 2654435761); }"""
    profile = record(tmp_path, build(tmp_path, text))
    assert (profile.end.usage.total_count, profile.end.heap_bytes) == (20 * 1501, 20 * 1501 * 8)
    assert len(profile.stacks) < 1_000_000  # not 128 for each stack
    chains = []
    for seed in range(20):
        path, names = seed * 2654435761 % 2**32, "l"
        for _ in range(1500):
            path, names = (path * 1664525 + 1013904223) % 2**32, names + "rl"[path >> 31]
        chains.append(f"m{names}")
    for stack, _, _ in list(profile.end.usage)[::50]:
        first, *names = functions(profile, stack)
        assert first == "main" or (first == CUT_FRAME.name and 96 < len(names) <= 128)
        assert any("".join(name[0] for name in names) in chain for chain in chains)
