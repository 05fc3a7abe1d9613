"""Real MPI and Dask jobs on this machine."""

import json
import re
import sys
from pathlib import Path

import pytest
from support import HEAPSNAP, heapsnap, require, require_module, run

from heapsnap import formats
from heapsnap.model import EndingKind

PROGRAMS = Path(__file__).parents[1] / "programs" / "clusters"
MIB = 1 << 20
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": 1,
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    binary = tmp_path_factory.mktemp("mpi") / "ranks"
    run(require("mpicc"), "-O2", "-g", PROGRAMS / "ranks.c", "-o", binary)
    return binary


@pytest.mark.parametrize("output", [["-o", "out.%q{OMPI_COMM_WORLD_RANK}.hs"], []], ids=["named", "default"])
def test_mpi_ranks_merge_into_a_report_of_the_outlier(ranks, output, tmp_path):
    launcher = [require("mpirun"), "--oversubscribe", "-n", 4]
    run(*launcher, HEAPSNAP, "run", "-q", *output, ranks, cwd=tmp_path, env=OPEN_MPI)
    files = sorted(tmp_path.glob("*.hs"))
    assert len(files) == 4
    if output:
        assert [formats.load(tmp_path / f"out.{rank}.hs").processes[0].rank for rank in range(4)] == [0, 1, 2, 3]
    heapsnap("merge", *files, "-o", "all.hs", cwd=tmp_path)
    report = heapsnap("print", "all.hs", cwd=tmp_path).stdout
    assert "Peaks of 4 ranks" in report
    assert re.search(r"The outlier is rank 2 .*\n +\+40\.0 MiB +\S*ranks\.c:13 ", report)
    rows = json.loads(heapsnap("top", "all.hs", "--by=allocated", "--json", cwd=tmp_path).stdout)["rows"]
    assert {row["line"]: row["allocated_bytes"] for row in rows}[11] == 4 * 8 * MIB


def test_a_dask_worker_that_its_nanny_killed_is_in_the_profile(tmp_path):
    require_module("distributed")
    command = [sys.executable, PROGRAMS / "dask_job.py"]
    summary = heapsnap("run", *command, cwd=tmp_path, env={"TMPDIR": tmp_path}).stderr
    profile = formats.load(tmp_path / "out.hs")
    assert sum("spawn_main" in " ".join(process.command) for process in profile.processes) >= 2
    assert profile.largest.ending.kind == EndingKind.SIGNALLED
    assert re.search(r"400\.0 MiB .*in hoard", summary)
    assert re.search(rf"pid {profile.largest.pid}\S* +killed by SIG", summary)
