"""`heapsnap live` on a real job, in tmux at 80 by 24."""

import shlex
import subprocess
import sys
import time

import pytest
from support import HEAPSNAP, heapsnap, require, run

from heapsnap import formats

SERVICE = """import sys
rows = []
print(flush=True)
for line in sys.stdin:
    rows.append(bytearray(int(line) << 20))
"""


@pytest.fixture
def job(tmp_path):
    (tmp_path / "service.py").write_text(SERVICE)
    command = [HEAPSNAP, "run", "-q", sys.executable, "service.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as job:
        job.stdout.readline()
        yield job


@pytest.fixture
def tmux(tmp_path):
    def tmux(*arguments, **options):
        return run(require("tmux"), "-u", "-f", "/dev/null", "-S", "tmux", *arguments, cwd=tmp_path, **options).stdout

    yield tmux
    tmux("kill-server", status=None)


def test_live_follows_a_job_and_obeys_its_keys(job, tmux, tmp_path):
    def screen_with(*texts):
        deadline_s = time.monotonic() + 60
        while True:
            screen = tmux("capture-pane", "-p")
            if all(text in screen for text in texts):
                return screen
            assert time.monotonic() < deadline_s, screen

    command = f"{shlex.quote(HEAPSNAP)} live --interval=0.1 {job.pid}; echo status $?; read line"
    tmux("new-session", "-d", "-x", 80, "-y", 24, command)
    job.stdin.write(b"40\n")
    screen = screen_with("40.0 MiB", "service.py:5", "q quit").splitlines()
    assert "still running" in screen[0] and "q quit" in screen[23]
    assert any("40.0 MiB" in line and "service.py:5" in line for line in screen)

    tmux("send-keys", "p")
    screen_with("PAUSED")
    job.stdin.write(b"20\n")
    tmux("send-keys", "w")
    screen_with("Saved")
    (saved,) = tmp_path.glob("live.*.hs")
    assert 40 << 20 < formats.load(saved).end.heap_bytes < 60 << 20

    tmux("send-keys", "p", "s", "s")
    screen_with("At the peak", "60.0 MiB")
    job.stdin.close()
    assert job.wait() == 0
    screen_with("has ended")
    tmux("send-keys", "q")
    screen_with("status 0")


def test_live_needs_a_terminal(job):
    assert "needs a terminal" in heapsnap("live", job.pid, status=2).stderr
