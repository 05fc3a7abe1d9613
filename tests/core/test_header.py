"""heapsnap.h, and named snapshots from Python under `heapsnap run`."""

import sys

import pytest
from support import ROOT, compile_program, compile_text, require, run
from support import heapsnap as command

import heapsnap

SOURCE = ROOT / "tests/programs/api/annotated.c"
INCLUDE = f"-I{ROOT / 'heapsnap_ext/include'}"
STRICT = ("-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror")


def record(tmp_path, *arguments):
    output = command("run", "-q", "-o", tmp_path / "out.hs", *arguments).stdout
    return output, heapsnap.load(tmp_path / "out.hs")


def by_function(snapshot):
    assert snapshot.usage.total_bytes == snapshot.heap_bytes
    return {each.function: (each.size, each.count) for each in snapshot.statistics("function")}


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    return compile_program(SOURCE, tmp_path_factory.mktemp("header") / "annotated", INCLUDE, "-fno-ipa-cp")


@pytest.mark.parametrize("zone_bytes", [1000, 5000, 130_000, 3_000_000])
def test_a_zone_from_malloc_counts_once_on_the_stacks_that_use_it(annotated, tmp_path, zone_bytes):
    _, profile = record(tmp_path, annotated, zone_bytes)
    filled = {"open_zone": (zone_bytes - 1000, 1), "carve": (1000, 10)}
    assert by_function(profile.snapshot("filled")) == by_function(profile.peak) == filled
    assert by_function(profile.snapshot("one freed")) == {"open_zone": (zone_bytes - 900, 1), "carve": (900, 9)}
    assert by_function(profile.snapshot("cleared")) == {"open_zone": (zone_bytes, 1)}
    assert by_function(profile.snapshot("resized")) == {"use_zone": (50, 1)}
    assert profile.snapshot("released").total_bytes == 0


def test_pauses_nest_and_blocks_from_other_memory_add_to_the_heap(annotated, tmp_path):
    output, profile = record(tmp_path, annotated)
    assert output == "errno kept\n"
    assert by_function(profile.snapshot("lent")) == {"lend": (400, 1)}
    assert by_function(profile.snapshot("paused")) == {}
    assert by_function(profile.snapshot("resumed")) == by_function(profile.snapshot("snapshot")) == {"seen": (111, 1)}


@pytest.mark.parametrize(
    "flags",
    [
        ("-std=c89", "-O0"),
        ("-fno-pie", "-no-pie"),
        ("-flto", "-fvisibility=hidden", "-Wl,-z,now,--as-needed"),
        ("-xc++", "-std=c++11"),
    ],
)
def test_it_needs_no_flags_and_is_inert_alone(tmp_path, flags):
    run(require("cc"), "-O2", *STRICT, *flags, INCLUDE, SOURCE, "-o", tmp_path / "a")
    assert run(tmp_path / "a").stdout == "errno kept\n"
    assert record(tmp_path, tmp_path / "a")[1].snapshot("resumed").heap_bytes == 111


def test_it_can_be_compiled_out(tmp_path):
    program = compile_program(SOURCE, tmp_path / "a", INCLUDE, *STRICT, "-DHEAPSNAP_DISABLE")
    assert not any(snapshot.label for snapshot in record(tmp_path, program)[1].snapshots)


def test_threads_share_pools_and_hosts(tmp_path):
    source = """
    #include <heapsnap.h>
    #include <pthread.h>
    #include <stdlib.h>
    static char *shared;
    static void *work(void *number) {
        char *mine = shared + 100000 * (long)number;
        for (int round = 0; round < 200; round++) {
            char *own = malloc(2000);
            for (int index = 0; index < 100; index++) {
                heapsnap_pool_alloc(&shared, mine + 10 * index, 10);
                heapsnap_pool_alloc(own, own + 20 * index, 20);
            }
            free(own);
        }
        return NULL;
    }
    int main(void) {
        pthread_t threads[4];
        shared = malloc(400000);
        for (long number = 0; number < 4; number++)
            pthread_create(&threads[number], NULL, work, (void *)number);
        for (int number = 0; number < 4; number++)
            pthread_join(threads[number], NULL);
    }
    """
    sums = by_function(record(tmp_path, compile_text(source, tmp_path / "threads.c", INCLUDE))[1].end)
    assert (sums["work"], sums["main"]) == ((4000, 400), (396_000, 1))


def test_python_names_snapshots_of_a_run_and_traces_within_it(tmp_path):
    script = """if 1:
    import heapsnap
    first = b"x" * int("3000000")
    heapsnap.snapshot("first é")
    with heapsnap.trace() as tracer:
        second = [[] for _ in range(1000)], b"x" * int("2000000")
        heapsnap.snapshot("second")
    third = b"x" * int("1000000")
    heapsnap.snapshot("third")
    print(*[(each.lineno, each.size // 50_000) for each in tracer.profile.snapshot("second").statistics()[:1]])
    print(tracer.profile.processes[0].notes)
    """
    output, profile = record(tmp_path, sys.executable, "-c", script)
    assert output == "(6, 41)\n()\n" == run(sys.executable, "-c", script).stdout
    own = [heapsnap.Filter(True, "<string>")]
    sizes = [profile.snapshot(label).filter_traces(own).heap_bytes for label in ("first é", "second", "third")]
    assert [size // 1_000_000 for size in sizes] == [3, 5, 6]


def test_a_named_snapshot_does_nothing_alone():
    script = "import sys, heapsnap; heapsnap.snapshot('a'); print('heapsnap_ext.api.embedded_core' in sys.modules)"
    assert run(sys.executable, "-c", script).stdout == "False\n"
