"""Imports run one way, and each command loads only what it needs."""

import ast
import sys

import pytest
from profiles import profile_of
from support import ROOT, run

from heapsnap.formats import hs

LAYERS = [
    {"errors", "text"},
    {"model"},
    {"formats", "symbols", "analysis"},
    {"record"},
    {"reports"},
    {"integrations", "cli"},
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names}
HEAVY = {"numpy", "matplotlib", "rich", "symbolic", "heapsnap.collect.collector", "heapsnap.symbols", "subprocess"}


def imported_parts(path):
    """The parts of heapsnap that a file imports, also late or for types only."""
    tree = ast.parse(path.read_text())
    # The public API's methods, such as Profile.save, hand over to a higher layer when they are called.
    for node in tree.body if path == ROOT / "heapsnap/model/profile.py" else ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("heapsnap."))


def test_imports_run_one_way():
    edges = {}
    for path in (ROOT / "heapsnap").rglob("*.py"):
        part = path.relative_to(ROOT / "heapsnap").parts[0].removesuffix(".py")
        if part.startswith("__"):  # the public API and `python -m` stand above all
            continue
        edges |= {(part, other): str(path) for other in imported_parts(path) if other != part}
    assert ("reports", "model") in edges
    backwards = {
        (part, other): path
        for (part, other), path in edges.items()
        if HEIGHTS[other] > HEIGHTS[part] or (HEIGHTS[other] == HEIGHTS[part] and (other, part) in edges)
    }
    assert not backwards


@pytest.mark.parametrize("arguments", [["print"], ["top"], ["check", "--max-peak=1M"], ["export"]], ids=" ".join)
def test_text_commands_load_nothing_heavy(arguments, tmp_path):
    hs.save(profile_of({"main app.c:3": 100}), tmp_path / "out.hs")
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    script += "import heapsnap.__main__; heapsnap.__main__.main()"
    modules = set(run(sys.executable, "-c", script, *arguments, cwd=tmp_path).stderr.split())
    assert "heapsnap.formats.hs" in modules and not modules & HEAVY
