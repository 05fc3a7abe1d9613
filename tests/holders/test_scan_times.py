"""When scans happen, and that the program cannot tell."""

import subprocess
import sys
import sysconfig

import pytest
from python_runs import record_source
from recording import record
from scans import PROGRAMS, by_label
from support import HEAPSNAP, compile_program, compile_text, heapsnap

from heapsnap import load

GROWING = """
import os, signal
queue = []
for _ in range(200):
    queue.append(bytes(100_000))
"""
SERVICE = """
import select, sys
sessions = []
for line in sys.stdin:
    sessions.extend(bytes(100_000) for _ in range(int(line)))
    print(flush=True)
    while "busy" in sys.argv and not select.select([0], [], [], 0)[0]:
        scratch = [str(number) for number in range(1000)]
"""
LOSING = (
    "#include <stdlib.h>\nvoid *volatile last;\nint main() { for (int i = 0; i < 100; i++) last = malloc(1000); %s }"
)


def kinds_of_caveats(profile):
    return [caveat.kind.name for process in profile.processes for caveat in process.caveats]


def test_always_names_the_holder_of_a_leak_that_is_cleared_at_shutdown(tmp_path):
    profile = record_source(tmp_path, sys.executable, GROWING + "queue.clear()\n", "--holders=always")
    ((holder, size_bytes),) = by_label(profile, measure="held_at_peak").most_common(1)
    assert holder.startswith("app.queue → ")
    assert size_bytes > 0.55 * 20_000_000
    assert by_label(profile).total() < 5_000_000


@pytest.mark.parametrize(("when", "expected"), [("end", "--holders=always"), ("always", "kept by kept")])
def test_the_summary_names_the_holder_of_what_grew_or_else_the_option(tmp_path, when, expected):
    source = """
        #include <stdlib.h>
        #include <unistd.h>
        void *volatile kept[400];
        int main(void) {
            for (int i = 0; i < 400; i++, usleep(2000)) kept[i] = malloc(50000);
            for (int i = 0; i < 400; i++) free(kept[i]);
        }
    """
    record(tmp_path, f"--holders={when}", compile_text(source, tmp_path / "clearing.c"))
    assert expected in heapsnap("print", tmp_path / "out.hs").stdout


def test_a_killed_run_has_the_holders_of_its_last_scan_and_passes_no_budget(tmp_path):
    source = GROWING + "os.kill(os.getpid(), signal.SIGKILL)\n"
    profile = record_source(tmp_path, sys.executable, source, "--holders=always", status=None)
    assert by_label(profile).most_common(1)[0][0].startswith("app.queue → ")
    assert kinds_of_caveats(profile) == ["OLD_SCAN"]
    heapsnap("check", "--max-lost=1M", tmp_path / "out.hs", status=2)


def test_a_python_that_ctrl_c_ends_has_its_holders(tmp_path, python):
    profile = record_source(tmp_path, python, GROWING + "raise KeyboardInterrupt\n", status=None)
    assert profile.processes[0].ending.kind == "signalled"
    assert by_label(profile).most_common(1)[0][0] == "app.queue → 200 bytes objects"


def test_no_scan_when_told_so_or_for_a_small_descendant(tmp_path):
    program = compile_text(LOSING % "", tmp_path / "losing.c")
    assert record(tmp_path, program).processes[0].measures["lost"].total_bytes in (98_000, 99_000)
    assert "lost" not in record(tmp_path, "--holders=no", program).processes[0].measures
    for option, is_scanned in ("--holders=end", False), ("--holders=always", True):
        profile = record(tmp_path, option, "sh", "-c", f"{program}; true")
        (child,) = [process for process in profile.processes if process.command == (str(program),)]
        assert ("lost" in child.measures) == is_scanned


def test_a_heap_above_the_limit_is_not_scanned_and_says_so(tmp_path):
    program = compile_text(LOSING % "for (int i = 0; i < 9; i++) last = malloc(1 << 30);", tmp_path / "large.c")
    profile = record(tmp_path, program)
    assert "--holders=always" in str(profile.processes[0].caveats[0])
    assert "lost" not in profile.processes[0].measures
    assert record(tmp_path, "--holders=always", program).processes[0].measures["lost"].total_bytes >= 7 << 30


@pytest.mark.parametrize("manner", ["idle", "busy"])
def test_two_snapshots_of_a_service_differ_by_its_holder(tmp_path, manner):
    (tmp_path / "app.py").write_text(SERVICE)
    command = [HEAPSNAP, "run", "-q", "-o", tmp_path / "out.hs", sys.executable, tmp_path / "app.py", manner]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as service:
        for count in 20, 100:
            print(count, file=service.stdin, flush=True)
            service.stdout.readline()
            heapsnap("snapshot", service.pid, "--holders", "-o", tmp_path / f"{count}.hs")
    assert service.returncode == 0
    assert by_label(load(tmp_path / "100.hs")).most_common(1)[0][0] == "app.sessions → 120 bytes objects"
    changes = heapsnap("diff", "--by=end", "--group-by=holder", tmp_path / "20.hs", tmp_path / "100.hs").stdout
    assert any("+9.5 MiB" in line and "app.sessions" in line for line in changes.splitlines()), changes


def test_the_program_sees_no_child_no_signal_and_no_interrupted_call(tmp_path):
    program = compile_program(PROGRAMS / "threads.c", tmp_path / "threads")
    assert heapsnap("run", "-q", "--holders=always", "-o", tmp_path / "out.hs", program).stdout == ""
    source = (
        "import os, signal\nsignal.signal(signal.SIGCHLD, lambda *_: os._exit(1))\nkept = []\n"
        "for _ in range(200):\n    kept.append(bytes(100_000))\n"
        "    try: os.waitpid(-1, os.WNOHANG); os._exit(2)\n    except ChildProcessError: pass\n"
    )
    assert "held_at_peak" in record_source(tmp_path, sys.executable, source, "--holders=always").processes[0].measures


@pytest.mark.parametrize("hangs", [False, True])
def test_an_extension_that_crashes_or_hangs_the_scan_harms_nothing_else(tmp_path, hangs):
    flags = "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"
    compile_program(PROGRAMS / "awkward_type.c", tmp_path / "awkward_type.so", *flags)
    source = f"import awkward_type\nawkward = awkward_type.Awkward(bytes(9_000_000), {hangs})\n"
    profile = record_source(tmp_path, sys.executable, source)
    assert profile.processes[0].end.heap_bytes > 9_000_000
    if hangs:
        assert kinds_of_caveats(profile) == ["NOT_SCANNED"]
        heapsnap("check", "--max-lost=1M", tmp_path / "out.hs", status=2)
    else:
        assert by_label(profile).most_common(1)[0][0] == "app.awkward → bytes"


def test_nothing_is_called_lost_when_a_block_could_not_be_read(tmp_path):
    hide = "void **hidden = last = valloc(1 << 16); *hidden = malloc(50); mprotect(hidden, 1 << 16, PROT_NONE);"
    profile = record(tmp_path, compile_text("#include <sys/mman.h>\n" + LOSING % hide, tmp_path / "hiding.c"))
    assert kinds_of_caveats(profile) == ["PARTLY_SCANNED"]
    assert "lost" not in profile.processes[0].measures
