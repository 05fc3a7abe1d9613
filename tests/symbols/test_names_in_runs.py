"""What real runs do with code whose file changes, or has no names."""

import pytest
from actors import finish, read_line, started
from support import compile_text, heapsnap, require, run

from heapsnap.formats import load

LIBRARY = """#include <stdlib.h>
void *volatile kept;
void fill(void) { kept = malloc(700000); }
"""
PROGRAM = """#include <stdio.h>
void fill(void);
int main(void) {
    fill();
    puts("filled");
    fflush(stdout);
    return getchar() != EOF;
}
"""
WRAPPED = """#include <stdlib.h>
void *volatile kept;
static __attribute__((noinline)) void nameless(int size) { kept = malloc(size); }
__attribute__((noinline)) void noisy(void) { nameless(50000); kept = 0; }
int main(void) { noisy(); nameless(3000); kept = 0; }
"""


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_snapshot_keeps_names_after_the_program_and_its_library_are_rebuilt(tmp_path, build_id):
    def build(padding):
        flag = f"-Wl,--build-id={build_id}"
        library = compile_text(padding + LIBRARY, tmp_path / "libfill.so.c", "-shared", "-fPIC", flag)
        return compile_text(padding + PROGRAM, tmp_path / "prog.c", library, flag)

    def places(name):
        profile = load(tmp_path / name)
        (stack,) = [stack for stack, size, _ in profile.end.usage if size == 700_000]
        return [(frame.function, frame.line) for frame in profile.stacks.traceback(stack)]

    with started("-o", tmp_path / "out.hs", build("")) as child:
        assert read_line(child) == "filled"
        heapsnap("snapshot", child.pid, "-o", tmp_path / "before.hs")
        build("\n\n")
        heapsnap("snapshot", child.pid, "-o", tmp_path / "after.hs")
        finish(child)
    assert places("before.hs") == places("after.hs") == places("out.hs") == [("main", 4), ("fill", 3)]


def test_ignore_fn_looks_past_nameless_frames_as_massif_does(tmp_path):
    program = compile_text(WRAPPED, tmp_path / "prog.c", "-rdynamic", "-s")
    run(require("valgrind"), "--tool=massif", "--ignore-fn=noisy", "--massif-out-file=theirs", program, cwd=tmp_path)
    heapsnap("run", "--ignore-fn=noisy", program, cwd=tmp_path)
    assert load(tmp_path / "out.hs").end.heap_bytes == load(tmp_path / "theirs").end.heap_bytes == 3000
