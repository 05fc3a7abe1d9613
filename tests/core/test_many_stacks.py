"""The tree and the timeline stay bounded, with exact totals, whatever number of stacks a program has."""

import sys

from recording import PROGRAMS, functions, record
from support import ROOT, compile_program, run

from heapsnap import load
from heapsnap.model import CaveatKind
from heapsnap.model.frame import CUT_FRAME

WITH_SMALL_TREE = (
    "import heapsnap.cli, heapsnap_ext.collect.stack_paths as paths; paths.MOST_NODES = 50_000; heapsnap.cli.main()"
)


def test_a_full_tree_shortens_minor_stacks_and_keeps_a_late_large_one_whole(tmp_path):
    program = compile_program(ROOT / "perf/programs/tangle.c", tmp_path / "tangle")
    run(sys.executable, "-c", WITH_SMALL_TREE, "run", "-q", "-o", tmp_path / "out.hs", program, 20_000)
    profile = load(tmp_path / "out.hs")
    (process,) = profile.processes
    assert len(profile.stacks) < 60_000
    assert (process.allocated.total_bytes, process.allocated.total_count) == (20_000 * 32 + 1_000_000, 20_001)
    ((stack, size_bytes, _),) = process.end.usage
    assert (functions(profile, stack), size_bytes) == (("main", *["descend"] * 121), 1_000_000)
    assert {functions(profile, stack) for stack, _, _ in process.allocated} == {
        ("main", *["descend"] * 121),
        (CUT_FRAME.name, *["descend"] * 8),
    }
    assert [caveat.kind for caveat in process.caveats] == [CaveatKind.SHORTENED_STACKS]


def test_stacks_are_right_however_wide_their_frames_are_in_the_log(tmp_path):
    """Frames take one byte each at first, then two, then four."""
    (tmp_path / "lines.py").write_text("kept = []\n" + "kept.append(bytes(600))\n" * 70_000)
    run(sys.executable, "-m", "heapsnap", "run", "-q", "-o", "out.hs", sys.executable, "-S", "lines.py", cwd=tmp_path)
    profile = load(tmp_path / "out.hs")
    frames = [profile.stacks.traceback(stack)[-1] for stack, size_bytes, _ in profile.end.usage if size_bytes >= 600]
    assert {frame.line for frame in frames if frame.file.endswith("lines.py")} >= set(range(2, 70_002))


def test_a_history_that_outgrows_its_limit_keeps_fewer_snapshots_that_are_still_exact(tmp_path):
    profile = record(tmp_path, compile_program(PROGRAMS / "many_leaks.c", tmp_path / "many_leaks"))
    assert profile.end.heap_bytes == 48 * 8 << 17
    assert 4 <= len(profile.snapshots) <= 36  # 32 snapshots of all the stacks reach the limit
    for snapshot in profile.snapshots[1:]:
        rounds, further_stacks = divmod(snapshot.heap_bytes // 8, 1 << 17)
        counts = snapshot.usage.counts
        assert snapshot.usage.total_bytes == snapshot.heap_bytes
        assert counts.count(rounds + 1) == further_stacks
