"""A holder's path starts at a name that the user knows, and has none of the program's data."""

import json
import sys

from python_runs import record_source
from recording import record
from scans import PROGRAMS, by_label, holder_of
from support import compile_program, compile_text, heapsnap, require_module

MEGABYTE = 1_000_000


def test_each_way_of_keeping_python_objects_is_named(tmp_path, python):
    profile = record(tmp_path, "--no-source", python, PROGRAMS / "keepers.py")
    held = by_label(profile)
    assert [holder_of(held, count * MEGABYTE) for count in range(1, 13)] == [
        "keepers.BY_KEY → 10 bytes objects",
        "keepers.service.sessions → 20 bytes objects",
        "keepers.service.replies → 30 bytes objects",
        "keepers.slotted.rows → 40 bytes objects",
        "keepers.counter → seen (closure) → 50 bytes objects",
        "keepers.remember.__defaults__ → 60 bytes objects",
        "running serve → pending (local) → 70 bytes objects",
        "keepers.task → body (local) → 80 bytes objects",
        "keepers.chain → 899 .following → .payload → bytes",
        "keepers.first_owner → 100 bytes objects (shared with keepers.second_owner)",
        "garbage in cycles, not yet collected → 110 bytes objects",
        "keepers.parsed.? → 120 bytes objects",
    ]
    assert not [holder for holder in held if "secret" in holder]
    assert sum(held.values()) == profile.processes[0].end.heap_bytes
    assert by_label(profile, "holder", "lost").total() < 1000


def test_a_block_that_is_no_object_counts_for_its_owner(tmp_path):
    require_module("pyarrow")
    source = (
        "import numpy, pyarrow\n"
        "corner = numpy.ones(3_000_000)[:2]\n"
        "table = pyarrow.table({'a': pyarrow.repeat(1, 2_000_000)})\n"
        "numbers = [None] * 1_000_000\n"
    )
    profile = record_source(tmp_path, sys.executable, source)
    held, types = by_label(profile), by_label(profile, "type")
    assert holder_of(held, 24 * MEGABYTE) == "app.corner"
    assert holder_of(held, 16 * MEGABYTE) == "app.table"
    assert 24 * MEGABYTE < types["numpy.ndarray"] < 25 * MEGABYTE
    assert 16 * MEGABYTE < types["pyarrow.lib.Table"] < 17 * MEGABYTE
    assert 8 * MEGABYTE < types["list"] < 9 * MEGABYTE
    assert "Lost" not in heapsnap("print", tmp_path / "out.hs").stdout


def test_threads_variables_and_mappings_keep_native_blocks(tmp_path):
    program = compile_program(PROGRAMS / "threads.c", tmp_path / "threads")
    profile = record(tmp_path, program)
    held = by_label(profile)
    starts = [holder_of(held, count * MEGABYTE).split(" → ")[0] for count in (1, 2, 5, 6)]
    assert starts == ["a thread's stack", "per_thread (thread-local)", "table", "memory outside the heap"]
    assert (
        by_label(profile, measure="lost").total() == by_label(profile, measure="lost", function="lose").total() == 4000
    )


def test_a_line_with_very_many_stacks_keeps_its_holder_and_its_lost_blocks(tmp_path):
    source = """
        #include <stdlib.h>
        void *volatile kept[1 << 14], *volatile last;
        int count;
        __attribute__((noinline)) void make(void) { kept[count++] = malloc(5000); last = malloc(100); last = 0; }
        void descend(int depth) { if (depth) { descend(depth - 1); descend(depth - 1); } else make(); }
        int main(void) { descend(14); }
    """
    profile = record(tmp_path, compile_text(source, tmp_path / "tree.c", "-O0"))
    measures, held = profile.processes[0].measures, by_label(profile, function="make")
    assert len(measures["held"]) < 11_000
    assert sum(size for holder, size in held.items() if holder.startswith("kept")) == 5000 << 14
    assert (1 << 14) - 2 <= len(measures["lost"]) == measures["lost"].total_count <= 1 << 14


def test_focus_asks_who_keeps_one_functions_blocks(tmp_path):
    record(tmp_path, sys.executable, PROGRAMS / "keepers.py")
    listing = heapsnap("top", "--json", "--by=end", "--group-by=holder", "--focus=Link.__init__", tmp_path / "out.hs")
    assert json.loads(listing.stdout)["rows"][0]["holder"].startswith("keepers.chain → ")


def test_a_forked_child_finds_its_blocks_through_inherited_objects(tmp_path):
    source = (
        "import os\n"
        "class Store: pass\n"
        "store = Store(); store.rows = []\n"
        "if not os.fork():\n"
        "    store.rows.extend(bytes(100_000) for _ in range(50))\n"
        "    os._exit(0)\n"
        "os.wait(); store.rows\n"
    )
    profile = record_source(tmp_path, sys.executable, source)
    child = profile.processes[1]
    assert holder_of(by_label(profile, process=child), 5 * MEGABYTE).startswith("app.store.")
    assert child.measures["lost"].total_bytes == 0
