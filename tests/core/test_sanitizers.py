"""The core's logic under the address, undefined-behaviour and thread sanitizers."""

import pytest
from recording import CORE, CORE_FLAGS, PROGRAMS, core_sources
from support import require, run

from heapsnap.collect.frames import FrameReader
from heapsnap.collect.process_state import read_process
from heapsnap.collect.settings import Settings
from heapsnap_ext.collect import state_file

SETTINGS = {
    "plain": Settings(depth=40),
    "limited": Settings(depth=8, max_stacks=100, max_snapshots=10, time_unit="ms", stacks=True),
    "sampled": Settings(sample_bytes=1024),
}


@pytest.fixture(scope="module", params=["address,undefined", "thread"])
def driver(request, tmp_path_factory):
    program = tmp_path_factory.mktemp("sanitized") / "driver"
    sources = [
        *core_sources(),
        *(CORE / f"hooks/{name}.c" for name in ("allocator", "jump", "pages")),
        PROGRAMS / "sanitized.c",
    ]
    flags = ("-O1", "-g", f"-fsanitize={request.param}", "-fno-sanitize-recover=all", "-Wno-tsan")
    run(require("gcc"), *CORE_FLAGS, *flags, *sources, "-o", program)
    return program


@pytest.mark.parametrize("name", SETTINGS)
def test_busy_threads_raise_no_alarm_and_add_up(tmp_path, driver, name):
    settings = SETTINGS[name]
    (tmp_path / "config").write_bytes(settings.for_core(0))
    # Older sanitizers cannot place their shadow among a newer kernel's random addresses.
    result = run(require("setarch"), "--addr-no-randomize", driver, tmp_path / "config", tmp_path / "state")
    assert not result.stderr
    size_bytes, blocks = map(int, result.stdout.split())

    frames = FrameReader(settings)
    known = frames.new_definitions()
    with open(tmp_path / "state", "rb") as file:
        known.feed(state_file.read_definitions(file.fileno(), 0))
        state = state_file.copy_state(file.fileno())
    process = read_process(state, known, frames.builder.table, settings, origin_ns=0, last_seen_ns=0)
    assert all(snapshot.usage.total_bytes == snapshot.heap_bytes for snapshot in process.snapshots)
    if settings.sample_bytes:
        assert process.end.heap_bytes == pytest.approx(size_bytes, rel=0.1)
    else:
        assert (process.end.heap_bytes, process.end.usage.total_count) == (size_bytes, blocks)
