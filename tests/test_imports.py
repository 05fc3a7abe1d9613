"""Imports run one way, and each command loads only what it needs."""

import re
import sys

import pytest
from profiles import profile_of
from support import ROOT, run

from heapsnap.formats import hs

# From the bottom up. A part may use those below it; two of one layer may not both use each other.
LAYERS = [
    {"base", "errors", "text", "_cython"},
    {"model"},
    {"analysis"},
    {"formats", "symbols"},
    {"allocators"},
    {"reports"},
    {"collect"},
    {"api"},
    {"run"},
    {"integrations", "cli"},
]
CORE_LAYERS = [{"base"}, {"state"}, {"stacks"}, {"heap"}, {"hooks", "cpython"}, {"allocators", "holders"}, {"hosts"}]
CORE = ROOT / "heapsnap_ext/core"
HEAVY = {"numpy", "matplotlib", "rich", "capstone", "heapsnap.collect.collector", "heapsnap.symbols", "subprocess"}
# Also those that are late, for types only, or Cython's.
IMPORT = r"(?m)^ *(?:from heapsnap(?:_ext)? c?import |(?:from|c?import) heapsnap(?:_ext)?\.)(\w+)"


def uses(folder, patterns, mention):
    """For each pair of parts of which the first uses the second, a file that shows it."""
    edges = {}
    for path in (path for pattern in patterns for path in folder.rglob(pattern)):
        part = path.relative_to(folder).parts[0].removesuffix(".py")
        if not part.startswith("__"):  # the public names and `python -m` stand above all
            edges |= {(part, other): str(path) for other in re.findall(mention, path.read_text()) if other != part}
    return edges


def backwards(edges, layers):
    heights = {name: height for height, names in enumerate(layers) for name in names}
    return {
        (part, other): path
        for (part, other), path in edges.items()
        if heights[other] > heights[part] or (heights[other] == heights[part] and (other, part) in edges)
    }


def test_imports_run_one_way():
    edges = uses(ROOT / "heapsnap", ["*.py"], IMPORT) | uses(ROOT / "heapsnap_ext", ["*.pyx", "*.pxd"], IMPORT)
    assert ("reports", "model") in edges
    assert not backwards(edges, LAYERS)


def test_the_cores_includes_run_one_way():
    edges = uses(CORE, ["*.c", "*.h"], r'#include "(\w+)/')
    assert ("heap", "stacks") in edges
    assert not backwards(edges, CORE_LAYERS)


@pytest.mark.parametrize("arguments", [["print"], ["top"], ["check", "--max-peak=1M"], ["export"]], ids=" ".join)
def test_text_commands_load_nothing_heavy(arguments, tmp_path):
    hs.save(profile_of({"main app.c:3": 100}), tmp_path / "out.hs")
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    script += "import heapsnap.__main__; heapsnap.__main__.main()"
    modules = set(run(sys.executable, "-c", script, *arguments, cwd=tmp_path).stderr.split())
    assert "heapsnap.formats.hs" in modules and not modules & HEAVY
