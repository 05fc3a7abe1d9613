"""--pages-as-heap follows glibc's arenas and the program break."""

import pytest
from recording import bytes_by_innermost, record
from support import ROOT, compile_program


@pytest.mark.parametrize("tunables", ["", "glibc.malloc.hugetlb=2"])
def test_pages_of_arenas_and_of_the_break_stand_on_their_lines(tmp_path, tunables):
    program = compile_program(ROOT / "tests/programs/footprint/arena_pages.c", tmp_path / "program")
    profile = record(tmp_path, "--pages-as-heap=yes", "env", f"GLIBC_TUNABLES={tunables}", program)
    sizes = bytes_by_innermost(profile, profile.largest.end.usage)
    assert (sizes["by_sbrk"], sizes["by_brk"]) == (4 << 20, 1 << 20)
    assert sizes["on_thread"] == pytest.approx(24000 * 1008, abs=2 << 20)
    assert sizes["on_main"] == pytest.approx(8000 * 1008, abs=300_000)
