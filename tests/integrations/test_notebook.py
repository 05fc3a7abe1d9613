"""%%heapsnap and a Profile's display, in a real IPython."""

import base64
import json
import re
import sys
from xml.etree import ElementTree

import pytest
from support import require_module, run

import heapsnap

SESSION = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
shell = InteractiveShell.instance()
shell.display_formatter.active_types = ["text/plain", "text/html"]
answers = []
for cell in json.loads(sys.argv[1]):
    with capture_output() as captured:
        result = shell.run_cell(cell, store_history=True)
    shown = "".join(output.data["text/plain"] for output in captured.outputs)
    html = shell.display_formatter.format(result.result)[0].get("text/html")
    answers.append({"text": captured.stdout + captured.stderr + shown, "html": html, "ok": result.success})
print(json.dumps(answers))
"""
CELLS = {
    "load": "%load_ext heapsnap",
    "define": "def make(size):\n    return b'x' * size",
    "profile": "%%heapsnap -o cell.hs\nsmall = make(1_000_000)\nlarge = bytearray(3_000_000)  # <script>",
    "reuse": "print(len(large), _.peak.heap_bytes // 1_000_000)",
    "raise": "%%heapsnap --tracer=tracemalloc\nkept = make(2_000_000)\n1 / 0",
    "await": "%%heapsnap\nimport asyncio\nawait asyncio.sleep(0)\nlater = bytearray(5_000_000)",
    "list": "%%heapsnap\nimport time\nrows = [time.sleep(0.005) or bytearray(100_000) for _ in range(300)]",
    "api": "import heapsnap\nwith heapsnap.trace() as run:\n    kept = make(900_000)\nprint(run.profile.top()[0])",
    "misuse": "%%heapsnap --depth=0\nprint('ran')",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def answers(folder):
    require_module("IPython")
    output = run(sys.executable, "-c", SESSION, json.dumps([*CELLS.values()]), cwd=folder, env={"IPYTHONDIR": folder})
    return dict(zip(CELLS, json.loads(output.stdout), strict=True))


def test_the_magic_names_the_lines_of_this_cell_and_of_others(answers, folder):
    assert re.search(r"2.9 MiB +75% +In\[3\]:3 +large = bytearray", answers["profile"]["text"])
    assert re.search(r"In\[2\]:2 in make +return b'x' \* size", answers["profile"]["text"])
    assert answers["api"]["text"].startswith("make (In[2]:2): 878.9 KiB")
    assert heapsnap.load(folder / "cell.hs").peak.heap_bytes // 1_000_000 == 4


def test_the_variables_and_the_profile_stay_in_the_session(answers):
    assert answers["reuse"]["text"] == "3000000 4\n"


def test_a_notebook_gets_the_chart_and_the_lines_as_text(answers):
    html = answers["profile"]["html"]
    assert "# &lt;script&gt;" in html and "<script" not in html
    chart = ElementTree.fromstring(base64.b64decode(re.search(r'base64,([^"]+)"', html)[1]))
    assert "peak 3.8 MiB" in "".join(chart.itertext())


def test_a_cell_that_raises_shows_its_profile_and_its_error(answers):
    assert not answers["raise"]["ok"]
    assert "ZeroDivisionError" in answers["raise"]["text"] and "1.9 MiB" in answers["raise"]["text"]


def test_a_cell_may_await(answers):
    assert re.search(r"4.8 MiB +\d+% +In\[6\]:4 +later = bytearray", answers["await"]["text"])


def test_a_cell_that_builds_its_result_is_not_a_leak(answers):
    assert "28.6 MiB" in answers["list"]["text"] and "growing" not in answers["list"]["text"]


def test_a_bad_option_is_one_sentence(answers):
    assert answers["misuse"]["text"] == "UsageError: The depth must be a whole number from 1 to 1024, not 0.\n"
