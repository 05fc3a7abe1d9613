"""A profile that a release saved opens whole in every later one. Add samples here; never record one again."""

import pytest
from support import ROOT, heapsnap

from heapsnap import formats
from heapsnap.formats.hs_version_1 import upgrade_document
from heapsnap.model import CaveatKind, EndingKind, FrameKind

# A shell runs a C program that kills itself, and then becomes Python.
VERSION_1 = ROOT / "tests/samples/version-1.hs"
# A shell runs a C program with a named thread that loses blocks, then a static program, and then becomes Python.
VERSION_2 = ROOT / "tests/samples/version-2.hs"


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


def test_a_note_of_version_1_that_tells_of_missing_memory_keeps_budgets_from_passing():
    document = {"processes": [{"allocated_rows": 0, "notes": ["The profile of a is incomplete from 2 s on.", "Hm."]}]}
    upgrade_document(document)
    assert [caveat[0] for caveat in document["processes"][0]["caveats"]] == ["INCOMPLETE", "NOTE"]


def test_version_2_opens_whole():
    profile = formats.load(VERSION_2)
    shell, native, python = profile.processes
    assert [len(process.snapshots) for process in profile.processes] == [29, 36, 84]
    assert all(each.usage.total_bytes == each.heap_bytes for one in profile.processes for each in one.snapshots)
    assert [(caveat.kind, caveat.subject) for caveat in shell.caveats] == [(CaveatKind.UNRECORDABLE, "/sbin/ldconfig")]
    totals = {key: (usage.total_bytes, usage.total_count) for key, usage in native.measures.items()}
    assert (totals["lost"], totals["temporary"], totals["allocated"]) == (
        (2_000_000, 100),
        (40_000, 1000),
        (5040288, 1102),
    )
    assert {profile.stacks.labels_of(stack)["thread"] for stack in native.measures["lost"].stacks} == {"loader-1"}
    largest, _, _ = max(python.measures["held"], key=lambda row: row[1])
    assert (
        profile.stacks.labels_of(largest).items()
        >= {"holder": "rows.ROWS → 1,000 bytes objects", "type": "bytes"}.items()
    )
    assert profile.build_ids["/srv/keep"] == "06da1fec6940b1420933443a2185d8c47b8f67d5"
    assert (profile.footprint.peak.heap_bytes, profile.footprint.peak.file_bytes) == (3476464, 6328320)


@pytest.mark.parametrize("arguments", [["print"], ["top", "--by=lost"], ["export", "--format=massif"]], ids=" ".join)
def test_version_2_is_reported(arguments):
    assert "keep.c:12" in heapsnap(*arguments, VERSION_2).stdout
