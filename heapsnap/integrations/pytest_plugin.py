"""The pytest plugin's hooks. pytest loads this file on every run, so the measuring is imported only when it is used."""

from __future__ import annotations

import pytest

PEAK_PROPERTY = "heap_peak_bytes"
MARKERS = {
    "heap_limit": "(size, current_thread_only=False): fail if the test's peak heap is above the size, such as '50 MB'.",
    "heap_no_leaks": "(allow='1 KiB', current_thread_only=False): fail if more than this outlives the test.",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("heapsnap").addoption("--heapsnap", action="store_true", help="Report each test's peak heap.")


def pytest_configure(config: pytest.Config) -> None:
    for name, description in MARKERS.items():
        config.addinivalue_line("markers", name + description)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    if item.config.option.heapsnap or any(marker.name in MARKERS for marker in item.iter_markers()):
        from heapsnap.integrations.pytest_checks import measure_next_run

        measure_next_run(item)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if not config.option.heapsnap:
        return
    from heapsnap.text import format_bytes, printable

    # Reports carry the peaks, so they also arrive from xdist's workers.
    peaks = [
        (size_bytes, report.nodeid)
        for reports in terminalreporter.stats.values()
        for report in reports
        if isinstance(report, pytest.TestReport) and report.when == "call"
        for name, size_bytes in report.user_properties
        if name == PEAK_PROPERTY and isinstance(size_bytes, int)
    ]
    if peaks:
        terminalreporter.section("peak heap")
    for size_bytes, test in sorted(peaks, key=lambda peak: (-peak[0], peak[1])):
        terminalreporter.line(f"{format_bytes(size_bytes):>10}  {printable(test)}")
