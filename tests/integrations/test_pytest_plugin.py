"""The pytest plugin, in real runs of pytest."""

import re
import shutil
import sys
from xml.etree import ElementTree

import pytest
from support import ROOT, require_module, run


def run_pytest(folder, *options, status=1):
    command = sys.executable, "-m", "pytest", "-q", "-pheapsnap", "--strict-markers", "--junit-xml=result.xml"
    output = run(*command, *options, cwd=folder, status=status, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}).stdout
    failures = {
        case.get("name"): "".join(each.text for each in case if each.tag in ("failure", "error"))
        for case in ElementTree.parse(folder / "result.xml").iter("testcase")
    }
    return output, failures


@pytest.fixture(scope="module", params=["alone", "xdist"])
def outcome(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    shutil.copy(ROOT / "tests/programs/api/marked_tests.py", folder / "test_marked.py")
    if request.param == "xdist":
        require_module("xdist")
        return run_pytest(folder, "--heapsnap", "-pxdist", "-n2")
    return run_pytest(folder, "--heapsnap")


def test_only_the_tests_that_should_fail_do(outcome):
    _, failures = outcome
    assert len(failures) == 26
    assert {name: text for name, text in failures.items() if bool(text) != ("fails" in name)} == {}


def test_a_failure_names_the_top_lines_briefly(outcome):
    _, failures = outcome
    heading, first, second = failures["test_fails_above_the_limit"].splitlines()
    assert re.fullmatch(
        r"The heap peaked at 5.7 MiB \(6,00\d,\d+ bytes\), above the limit of 5,000,000 bytes:", heading
    )
    assert re.fullmatch(r' +3.8 MiB +67% +test_marked.py:\d+ in make +return b"x" \* size_bytes', first)
    assert second.endswith("second = bytearray(2_000_000)")
    assert "ctypes.CDLL(None).malloc(3000)" in failures["test_fails_for_leaked_malloc"].splitlines()[1]
    assert max(text.count("\n") for text in failures.values()) < 12


def test_other_failures_keep_their_own_words(outcome):
    _, failures = outcome
    assert "its own reason" in failures["test_fails_for_its_own_reason"]
    assert "heapsnap" not in failures["test_fails_for_its_own_reason"]
    assert failures["test_fails_for_a_bad_size"].startswith("'lots' is not a size")
    assert failures["test_fails_without_a_size"].startswith("heap_limit takes one size")


def test_the_option_lists_each_peak(outcome):
    output, _ = outcome
    rows = [line.split() for line in output.partition(" peak heap ")[2].splitlines() if "test_marked.py::" in line]
    assert rows[0] == ["28.6", "MiB", "test_marked.py::test_unmarked"]
    assert ["6.7", "MiB", "test_marked.py::test_with_a_tracer_of_its_own"] in rows
    assert ["5.7", "MiB", "test_marked.py::test_fails_above_the_limit"] in rows
    assert sum(row[1].endswith("B") for row in rows) == 24


CUT_SHORT = """
import resource, pytest
resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, 4 << 20))
def fill_the_state():
    for number in range(30_000):
        exec(compile("[]", f"{number:0400}", "exec"))
@pytest.mark.heap_limit("40 MB")
def test_limit():
    fill_the_state()
@pytest.mark.heap_limit("40 MB")
def test_exceeded():
    bytes(50_000_000)
    fill_the_state()
@pytest.mark.heap_no_leaks("40 MB")
def test_leaks():
    fill_the_state()
def test_unmarked():
    pass
"""


def test_no_marker_passes_when_the_recording_stopped(tmp_path):
    (tmp_path / "test_cut.py").write_text(CUT_SHORT)
    _, failures = run_pytest(tmp_path, "--heapsnap")
    assert re.match(r"The limit cannot be checked\. The profile of \S+ is incomplete", failures["test_limit"])
    assert failures["test_exceeded"].startswith("The heap peaked at 47.7 MiB")
    assert re.match(r"Leaks cannot be ruled out\. The profile of \S+ is incomplete", failures["test_leaks"])
    assert failures["test_unmarked"] == ""


def test_unused_it_loads_nothing(tmp_path):
    (tmp_path / "test_plain.py").write_text(
        "import sys\ndef test():\n    assert not {'heapsnap.model', 'heapsnap.api'} & sys.modules.keys()"
    )
    output, failures = run_pytest(tmp_path, status=0)
    assert failures == {"test": ""} and "peak heap" not in output
