"""A program can overwrite its state, and a scan's result with it. That must cost no more than the holders."""

import sys

from scans import PROGRAMS
from support import run

# Runs heapsnap, and reads many damaged copies of the result besides the true one.
DAMAGING = """
import random, sys
import heapsnap.cli
from heapsnap.collect import holders

def with_holders(process, known, reader, end_ns, read=holders.with_holders):
    rng, (whole,), refused = random.Random(0), known.scans, 0
    for _ in range(150):
        damaged = bytearray(whole)
        for _ in range(3):
            damaged[int(len(whole) * rng.random() ** 4)] = rng.choice((0, 1, 255, rng.randrange(20)))
        known.scans[0] = bytes(damaged)
        refused += "overwritten" in str(read(process, known, reader, end_ns).caveats)
    known.scans[0] = whole
    print("refused", refused, file=sys.stderr)
    return read(process, known, reader, end_ns)

holders.with_holders = with_holders
heapsnap.cli.main()
"""


def test_a_damaged_result_is_refused_or_read_and_never_raises(tmp_path):
    words = "run", "-q", "-o", tmp_path / "out.hs", sys.executable, "-S", PROGRAMS / "keepers.py"
    refused = int(run(sys.executable, "-c", DAMAGING, *words).stderr.split("refused ")[1].split()[0])
    assert 0 < refused < 150
