"""A profile that a release saved opens whole in every later one. Add samples here; never record one again."""

import pytest
from support import ROOT, heapsnap

from heapsnap import formats
from heapsnap.model import EndingKind, FrameKind

# A shell runs a C program that kills itself, and then becomes Python.
VERSION_1 = ROOT / "tests/samples/version-1.hs"


def test_version_1_opens_whole():
    profile = formats.load(VERSION_1)
    shell, native, python = profile.processes
    assert [(process.pid, process.parent, *process.ending) for process in profile.processes] == [
        (4237, None, EndingKind.EXEC, 0),
        (4240, 0, EndingKind.SIGNALLED, 9),
        (4237, 0, EndingKind.EXITED, 0),
    ]
    assert (profile.time_unit, profile.options, profile.started_unix_ns) == ("B", ("-o", "v1.hs"), 1799063584640030010)
    assert (shell.host, native.command, native.peak_rss_bytes) == ("node1", ("./keep",), 1908736)
    assert [len(process.snapshots) for process in profile.processes] == [40, 6, 51]
    assert all(each.usage.total_bytes == each.heap_bytes for one in profile.processes for each in one.snapshots)

    assert (native.peak.heap_bytes, native.end.heap_bytes, native.end.extra_bytes) == (3_000_000, 100_000, 20_000)
    assert (native.allocated.total_bytes, native.allocated.total_count) == (3_100_000, 1001)
    assert (native.mapped[0].peak_reserved_bytes, native.failures[0].size_bytes) == (8 << 20, 1 << 60)
    caller, inlined = profile.stacks.traceback(native.peak.usage.stacks[0])[-2:]
    assert (caller.function, inlined.function, inlined.kind) == ("main", "keep", FrameKind.INLINED)
    assert profile.sources[caller.file, caller.line] == "keep(3000000);"

    largest = python.peak.tree.children[0]
    assert (largest.frame.function, largest.frame.line, largest.frame.kind) == ("<module>", 1, FrameKind.PYTHON)
    assert 2_000_000 < largest.size_bytes < 2_002_000


@pytest.mark.parametrize("arguments", [["print"], ["top"], ["export", "--format=massif"]], ids=" ".join)
def test_version_1_is_reported(arguments):
    report = heapsnap(*arguments, VERSION_1).stdout
    assert "rows.py:1" in report and "Still growing" not in report
