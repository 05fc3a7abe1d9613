"""The summary says what matters, and no more, in a screen."""

import io
import re

import pytest
from profiles import ProfileBuilder, empty_profile, many_processes, profile_of

from heapsnap.model import Ending, EndingKind, FailedAllocation, Frame, MappedSite, Usage
from heapsnap.reports.style import Style
from heapsnap.reports.summary import summary
from heapsnap.text import width_of

MIB = 1 << 20
LONG_NAME = "void app::detail::Index<std::map<std::string, std::vector<int> >, 12ul>::rebuild<int>(int const&, bool)"


def test_a_plain_run_gets_the_peak_and_the_leak():
    def heap(step):
        frames = {"<module> etl.py:12": 111 * MIB, "<module> etl.py:8": 72 * MIB}
        return frames | {"<module> etl.py:20;remember cache.py:9": step * 30_000}

    sources = {("etl.py", 12): 'totals = m.groupby("cust").sum()', ("cache.py", 9): "    seen[key] = row"}
    profile = profile_of(*map(heap, range(100)), sources=sources, command=("python", "etl.py"), rss_bytes=200 * MIB)
    assert summary(profile).splitlines() == [
        "python etl.py: exited 0 after 99 ms",
        "Peak heap 185.8 MiB at 99 ms; peak RSS 200.0 MiB; 101 allocations",
        "",
        "At the peak",
        '  111.0 MiB  60%  etl.py:12               totals = m.groupby("cust").sum()',
        "   72.0 MiB  39%  etl.py:8",
        "    2.8 MiB   2%  cache.py:9 in remember  seen[key] = row",
        "Still growing at the end",
        "  +2.8 MiB  ▁▂▃▄▅▆▇█  cache.py:9 in remember  seen[key] = row",
    ]


def everything_at_once():
    builder = ProfileBuilder()
    odd = (Frame("\x1b[2J\n日本語\udcff" * 9, "/a/\x1b]0;x\x07.c", 3),)
    heaps = [
        {f"{LONG_NAME} index{site}.cpp:7": step * MIB for site in range(30)} | {odd: 99 * MIB} for step in range(20)
    ]
    builder.process({}, {"main sh.c:1": 10}, at_ms=[0, 30], command=("sh", "-c", "x\ty " * 500))
    builder.process(
        *heaps,
        ending=Ending(EndingKind.OUT_OF_MEMORY, 9),
        failures=(FailedAllocation(builder.stack("main a.c:1;load a.c:4;grow a.c:9"), 8 << 30),),
        mapped=(MappedSite(builder.stack("arena a.c:20"), 4 << 30, 300 * MIB, 0, 0),),
        allocated={"parse a.c:30": (900 << 30, 10**8)},
        rss_bytes=9 << 30,
        notes=("The disk filled up after 2 s.",),
    )
    builder.process({}, {"serve b.c:1": MIB}, ending=Ending(EndingKind.RUNNING))
    return builder.profile(sample_bytes=128 << 10, sources={("index0.cpp", 7): "\x1b[31m" + "x = 1; " * 99})


@pytest.mark.parametrize("width", [30, 45, 80, 200])
def test_it_fits_the_terminal_whatever_happened(width):
    lines = summary(everything_at_once(), style=Style(width)).split("\n")
    assert len(lines) < 20
    assert all(line.isprintable() and width_of(line) <= width for line in lines), lines


def test_the_gravest_findings_come_first():
    text = summary(everything_at_once())
    for expected in (
        "Peak heap about",
        "in 3 processes (sampled)",
        "An allocation failed\n  8.0 GiB  a.c:9 in grow\n    called from load (a.c:4) < main (a.c:1)",
        "(1 killed, 1 still running)",
        "pid 101  killed by SIGKILL (out of memory)",
        "Index::rebuild",
        "estimates",
        "The disk filled up after 2 s.",
    ):
        assert expected in text, text


def test_full_names_are_not_shortened():
    assert LONG_NAME in summary(everything_at_once(), style=Style(full_names=True))


def test_colour_changes_no_text_and_is_for_terminals_that_want_it(monkeypatch):
    profile = everything_at_once()
    coloured = summary(profile, style=Style(colour=True))
    assert coloured != summary(profile) == re.sub(r"\x1b\[[\d;]+m", "", coloured)
    terminal = io.StringIO()
    monkeypatch.setenv("COLUMNS", "99")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", "")
    assert Style.of(terminal) == Style(99, colour=False)
    terminal.isatty = lambda: True
    assert Style.of(terminal).colour
    monkeypatch.setenv("NO_COLOR", "1")
    assert not Style.of(terminal).colour


def test_an_empty_profile_says_so():
    assert summary(empty_profile()).endswith("Peak heap 0 B\n\nNo heap memory was recorded.")


def test_churn_is_marked_as_cumulative_and_only_shown_when_heavy():
    heavy = summary(profile_of({"keep a.c:1": MIB}, allocated={"keep a.c:1": MIB, "parse a.c:2": (2 << 30, 5000)}))
    assert heavy.endswith("not live at once)\n  2.0 GiB  in 5,000 blocks  a.c:2 in parse\n    blocks of 419.4 KiB")
    assert "churn" not in summary(profile_of({"keep a.c:1": 500 * MIB}, allocated={"keep a.c:1": (2 << 30, 4)}))


@pytest.mark.parametrize(
    ("peak_mib", "end_mib", "rss_mib", "expected"),
    [
        (1000, 1000, 10, "At least 990.0 MiB of the heap was not in RSS"),
        (5, 5, 30, None),
        (500, 500, 560, None),
    ],
)
def test_a_large_gap_to_rss_is_explained(peak_mib, end_mib, rss_mib, expected):
    text = summary(profile_of({"f": peak_mib * MIB}, {"f": end_mib * MIB}, rss_bytes=rss_mib * MIB))
    assert expected in text if expected else text.count("RSS") == 1


def test_mapped_memory_explains_rss_and_reserved_is_told_from_resident():
    builder = ProfileBuilder()
    mapped = (MappedSite(builder.stack("arena a.c:20"), 4 << 30, 300 * MIB, 0, 0),)
    builder.process({"f": MIB}, mapped=mapped, rss_bytes=310 * MIB)
    assert summary(builder.profile()).endswith("(resident of reserved)\n  300.0 MiB of 4.0 GiB  a.c:20 in arena")


def test_ranks_show_their_spread_and_what_the_outlier_has_more_of():
    builder = ProfileBuilder()
    for rank in range(5):
        heap = {"grid a.c:1": 100 * MIB, "halo a.c:2": (60 if rank == 3 else rank) * MIB}
        builder.process({}, heap, parent=None, rank=rank, host=f"node{rank}")
    text = summary(builder.profile())
    assert "Peaks of 5 ranks: min 100.0 MiB, median 102.0 MiB, max 160.0 MiB" in text
    assert text.endswith("The outlier is rank 3 on node3; above the median rank:\n  +58.0 MiB  a.c:2 in halo")


def test_the_ending_is_that_of_the_program_after_its_exec():
    builder = ProfileBuilder()
    builder.process({}, {"f": 1}, pid=7, command=("./start.sh",), ending=Ending(EndingKind.EXEC))
    builder.process({}, {"g": 9}, pid=7, at_ms=[2, 50], ending=Ending(EndingKind.SIGNALLED, 11))
    text = summary(builder.profile())
    assert text.startswith("./start.sh: killed by SIGSEGV after 50 ms")
    assert "processes" not in text


def test_every_killed_process_is_accounted_for():
    builder = ProfileBuilder()
    builder.process({}, {"f": 100 * MIB})
    for child in range(1, 6):
        builder.process({}, {"g": child * MIB}, ending=Ending(EndingKind.SIGNALLED, 9))
    text = summary(builder.profile())
    assert "(5 killed)" in text and text.count("killed by SIGKILL") == 3
    assert text.endswith("and 2 more killed, with peaks up to 2.0 MiB")


def test_a_large_queue_that_is_freed_at_exit_is_shown_above_a_small_leak():
    heaps = [{"queue a.c:1": MIB * step // 4, "log a.c:2": 9000 * step} for step in range(100)]
    text = summary(profile_of(*heaps, {"log a.c:2": 900_000}))
    assert re.search(r"clean-up at exit\n +\+24.* queue\nStill growing at the end\n +\+87.* log$", text), text


@pytest.mark.parametrize(("traffic_bytes", "is_shown"), [(0, True), (50 * MIB, False)])
def test_growth_that_stopped_is_shown_only_if_the_work_stopped_with_it(traffic_bytes, is_shown):
    heaps = [{"cache": MIB * min(step, 50), "reply": traffic_bytes * (step % 2)} for step in range(100)]
    text = summary(profile_of(*heaps, at_ms=range(0, 10_000, 100)))
    assert ("Rose until the program went idle" in text) == is_shown and "growing" not in text


@pytest.mark.parametrize(
    ("key", "amount", "diagnosis"),
    [
        ("temporary", (1 << 30, 1 << 25), "temporaries of 32 B that live 40 ns: pass by reference, or reuse one"),
        ("regrown", (1 << 29, 1 << 24), "buffers that grow step by step, copying 512.0 MiB: reserve their size"),
        ("temporary", (3200, 100), "blocks of 32 B that live 40 ns: pass by reference, or reuse one"),
    ],
)
def test_churn_says_what_kind_it_is(key, amount, diagnosis):
    builder = ProfileBuilder()
    process = builder.process({"keep a.c:1": MIB}, allocated={"parse a.c:2": (1 << 30, 1 << 25)})
    process.measures[key] = builder.usage({"parse a.c:2": amount})
    process.measures["lifetime"] = builder.usage({"parse a.c:2": (4000, 100)})
    assert summary(builder.profile()).endswith(f"a.c:2 in parse\n    {diagnosis}")


@pytest.mark.parametrize(
    ("by_thread", "expected"),
    [
        ({"io-1": 1, "io-2": 18, "rpc": 1}, "90% of it from thread io-2"),
        ({"io-1": 9, "io-2": 9, "rpc": 2}, "90% of it from the 2 threads io-*"),
        ({"io-1": 9, "io-2": 9}, None),
        ({"io-1": 9, "rpc": 9}, None),
    ],
)
def test_one_thread_or_pool_that_holds_most_of_a_line_is_named(by_thread, expected):
    builder = ProfileBuilder()
    stack = builder.stack("work a.c:1")
    rows = [(builder.stacks.labelled(stack, {"thread": name}), size * MIB, 1) for name, size in by_thread.items()]
    builder.process(Usage.from_rows(rows))
    assert summary(builder.profile()).endswith(f"in work\n    {expected}" if expected else "in work")


def test_the_only_thread_of_a_process_is_not_named():
    builder = ProfileBuilder()
    builder.process({"launch a.c:9": 100})
    builder.process(
        Usage.from_rows([(builder.stacks.labelled(builder.stack("work a.c:1"), {"thread": "app"}), MIB, 1)])
    )
    assert "thread" not in summary(builder.profile())


def test_stripped_code_that_holds_much_gets_the_command_that_names_it():
    builder = ProfileBuilder()
    builder.process({(Frame("", module="/opt/app", address=9),): MIB, "f a.c:1": MIB})
    assert "app is stripped; `heapsnap symbolize" in summary(builder.profile(build_ids={"/opt/app": "ab"}))
    assert "symbolize" not in summary(builder.profile())


@pytest.mark.parametrize(("other_blocks", "is_shown"), [(0, False), (10_000, True)])
def test_what_a_cell_sets_out_to_build_is_no_leak(other_blocks, is_shown):
    heaps = [{"f cell.py:2": (MIB * step, step)} for step in range(100)]
    profile = profile_of(*heaps, allocated=heaps[-1] | {"g cell.py:3": (0, other_blocks)})
    assert ("growing" in summary(profile, builds_result=True)) == is_shown


def test_growth_in_several_processes_says_that_it_is_a_sum():
    builder = ProfileBuilder()
    for _ in range(3):
        builder.process(*({"keep a.c:1": step * MIB} for step in range(11)))
    assert "Still growing at the end, summed over 3 processes\n  +30.0 MiB" in summary(builder.profile())


def test_lost_blocks_of_several_processes_say_that_they_are_a_sum():
    builder = ProfileBuilder()
    for _ in range(3):
        builder.process({}, {"drop a.c:1": MIB}).measures["lost"] = builder.usage({"drop a.c:1": MIB})
    assert "points to these, summed over 3 processes\n  3.0 MiB" in summary(builder.profile())


def test_of_many_processes_only_the_largest_are_listed():
    assert re.findall(r"cc (\d+)\.c", summary(many_processes(50))) == ["50", "49", "48", "47"]
