"""The reports of real runs answer the question on their first screen."""

import re
import sys

from support import ROOT, compile_program, heapsnap, require, require_module, run

PROGRAMS = ROOT / "tests/programs/reports"


def report_of(folder, *command):
    heapsnap("run", "-q", *command, cwd=folder)
    return heapsnap("print", cwd=folder).stdout


def section(report, heading):
    """Its rows, without the remarks on holders."""
    lines = re.search(rf"^{heading}.*\n((?:  .*\n)+)", report, re.MULTILINE)[1].splitlines()
    return [line for line in lines if not re.search("kept by|--holders", line)]


def test_a_cxx_peak_is_blamed_on_the_users_lines_past_the_stl(tmp_path):
    report = report_of(tmp_path, compile_program(PROGRAMS / "containers.cpp", tmp_path / "containers"))
    first, second = section(report, "At the peak")[:2]
    assert re.match(r" +8\.0 MiB .*containers\.cpp:7 .*std::vector<double> samples", first)
    assert re.match(r" +2\.6 MiB .*containers\.cpp:10 ", second)


def test_a_rust_peak_is_blamed_past_std_and_its_tree_has_no_start_up(tmp_path):
    run(require("rustc"), "-O", "-g", PROGRAMS / "containers.rs", "-o", tmp_path / "containers")
    report = report_of(tmp_path, tmp_path / "containers")
    assert re.findall(r"containers\.rs:(\d+)", "".join(section(report, "At the peak"))) == ["6", "9", "10"]
    assert "containers::main (containers.rs:6)" in report.replace(f"{PROGRAMS}/", "")
    assert "lang_start" not in report and ":: (" not in report


def test_derived_and_implicit_copies_are_blamed_on_the_line_that_copied(tmp_path):
    run(require("rustc"), "-O", "-g", PROGRAMS / "copies.rs", "-o", tmp_path / "rust")
    for program in (tmp_path / "rust", compile_program(PROGRAMS / "copies.cpp", tmp_path / "cxx")):
        assert re.search(r"19\.1 MiB .* all\.push", section(report_of(tmp_path, program), "At the peak")[0])


def test_work_under_asyncio_run_is_the_librarys(tmp_path):
    (tmp_path / "loop.py").write_text(
        "import asyncio, json\n"
        "async def main():\n"
        "    asyncio.get_running_loop().call_soon(json.loads, text)\n"
        "    await asyncio.sleep(0.01)\n"
        "text = str([[]] * 400_000)\n"
        "asyncio.run(main())\n"
    )
    first = section(report_of(tmp_path, sys.executable, "loop.py"), "At the peak")[0]
    assert re.search(r"json/decoder\.py:\d+ .* under loop\.py:6$", first), first


def test_churn_tells_temporaries_from_a_growing_buffer(tmp_path):
    rows = section(report_of(tmp_path, compile_program(PROGRAMS / "churn.cpp", tmp_path / "churn")), "Heavy churn")
    assert "churn.cpp:15" in rows[0] and "grow step by step, copying 250.0 MiB" in rows[1]
    assert "churn.cpp:9" in rows[2] and "temporaries of 28 B" in rows[3]


def test_a_slow_leak_through_a_helper_is_found_beside_a_buffer(tmp_path):
    report = report_of(tmp_path, compile_program(PROGRAMS / "slow_leak.c", tmp_path / "slow_leak"))
    leak, caller = section(report, "Still growing")
    assert "slow_leak.c:8" in leak and caller.endswith("called from slow_leak.c:14")


def test_a_python_leak_ranks_above_a_larger_buffer(tmp_path):
    (tmp_path / "leak.py").write_text(
        "buffer, seen = bytearray(50 << 20), []\n"
        "for number in range(100_000):\n"
        "    scratch = bytes(20_000)\n"
        "    seen.append(str(number))\n"
    )
    report = report_of(tmp_path, sys.executable, "leak.py")
    assert "leak.py:1 " in section(report, "At the peak")[0]
    assert ["leak.py:4 " in line for line in section(report, "Still growing")] == [True]


def test_a_slow_exit_does_not_hide_a_python_leak(tmp_path):
    (tmp_path / "leak.py").write_text(
        "import time\n"
        "class Slow:\n"
        "    def __del__(self, sleep=time.sleep): sleep(1)\n"
        "slow, seen = Slow(), []\n"
        "for _ in range(300):\n"
        "    seen.append(bytes(50_000)); time.sleep(0.001)\n"
    )
    assert "leak.py:6 " in section(report_of(tmp_path, sys.executable, "leak.py"), "Still growing")[0]


def test_a_pandas_job_is_blamed_on_its_own_lines_and_imports(tmp_path):
    require_module("pandas")
    (tmp_path / "etl.py").write_text(
        "import pandas\n"
        "orders = pandas.DataFrame({'customer': range(1_000_000)}) % 1000\n"
        "totals = orders.groupby('customer').size()\n"
    )
    rows = section(report_of(tmp_path, sys.executable, "etl.py"), "At the peak")[:2]
    assert all(re.search(r"%  (etl\.py:[23] |imports)", row) for row in rows) and "imports" in "".join(rows)
    assert re.search(r"pandas/…/\w+\.py:\d+", heapsnap("top", "--focus=pandas", cwd=tmp_path).stdout)


def test_a_spawned_worker_is_not_blamed_on_the_line_that_started_it(tmp_path):
    (tmp_path / "pool.py").write_text(
        "import multiprocessing, os\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.get_context('spawn').Pool(1) as pool:\n"
        "        pool.apply(os.urandom, [30 << 20])\n"
    )
    report = report_of(tmp_path, sys.executable, "pool.py")
    assert "<multiprocessing.spawn>" in report
    assert "<string>" not in heapsnap("top", "--by=allocated", "--limit=3", cwd=tmp_path).stdout


def test_a_slow_leak_is_found_where_byte_time_has_no_snapshots(tmp_path):
    program = compile_program(PROGRAMS / "leak_after_churn.c", tmp_path / "leak_after_churn")
    (leak,) = section(report_of(tmp_path, program), "Still growing")
    assert "leak_after_churn.c:11" in leak
