"""Runs the examples of docs/api.md in order, in one folder, and compares what they print with what the page says."""

import os
import re
import sys
from pathlib import Path

import pytest
from support import ROOT, require, require_module, run

BLOCKS = re.findall(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', (ROOT / "docs/api.md").read_text(), re.M | re.S)
IPYTHON = """
import sys, IPython
shell = IPython.InteractiveShell.instance()
for cell in sys.argv[1:]:
    shell.run_cell(cell).raise_error()
"""


@pytest.mark.skipif("t" in sys.abiflags, reason="the page gives the sizes that objects have with the GIL")
def test_the_examples_print_what_the_page_says(tmp_path):
    require("cc")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    as_at_a_desk = {"CI": "", "BUILD_NUMBER": "", "COLUMNS": 80}  # in CI, pytest does not shorten its summary
    options = {
        "cwd": tmp_path,
        "env": {"PATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1, "PYTEST_ADDOPTS": "-pheapsnap", **as_at_a_desk},
    }
    printed, compared = None, 0
    for language, title, text in BLOCKS:
        if title:
            (tmp_path / title).write_text(text)
        elif language == "python":
            assert printed is None, "the example before this one has no output on the page"
            (tmp_path / "example.py").write_text(text)
            printed = run(sys.executable, "example.py", **options).stdout
        elif language == "text":
            assert printed == text
            printed, compared = None, compared + 1
        elif language == "console":
            commands = re.findall(r"^\$ (.*)", text, re.M)
            assert run("sh", "-ec", "\n".join(commands), **options).stdout == re.sub(r"(?m)^\$ .*\n", "", text)
            compared += 1
        else:
            assert language == "ipython"
    assert printed is None and compared >= 9


def test_the_notebook_example_runs(tmp_path):
    require_module("IPython")
    cells = [text for language, _, text in BLOCKS if language == "ipython"]
    output = run(sys.executable, "-c", IPYTHON, *cells, cwd=tmp_path, env={"IPYTHONDIR": tmp_path}).stdout
    assert "rows = [str(number)" in output and (tmp_path / "cell.hs").exists()
