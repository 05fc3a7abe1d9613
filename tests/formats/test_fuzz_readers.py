"""No damaged file makes a reading command crash, hang or take much memory."""

import sys
from pathlib import Path

import pytest
from profiles import everything
from support import heapsnap, run

from heapsnap.formats import hs

CASES = 600


@pytest.mark.parametrize("name", ["good.hs", "massif.out"])
def test_damaged_files_are_read_or_refused(name, tmp_path):
    hs.save(everything(), tmp_path / "good.hs")
    heapsnap("export", "--format=massif", "--detailed-freq=1", "good.hs", "-o", "massif.out", cwd=tmp_path)
    result = run(
        sys.executable, Path(__file__).parents[1] / "helpers/fuzz_readers.py", tmp_path, 0, CASES, tmp_path / name
    )
    assert CASES / 10 < int(result.stdout) < CASES * 9 / 10
