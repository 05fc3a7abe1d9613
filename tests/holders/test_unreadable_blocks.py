"""A scan that meets blocks which it cannot read ends, and calls nothing lost."""

from recording import record
from support import compile_text

from heapsnap.model import CaveatKind

PROGRAM = """
#include <stdlib.h>
#include <sys/mman.h>
void *volatile kept[1000];
int main(void) {
    for (int index = 0; index < 1000; index++) {
        kept[index] = aligned_alloc(4096, 4096);
        *(void **)kept[index] = malloc(100);
    }
    for (int index = 0; index < 1000; index++)
        madvise(kept[index], 4096, MADV_DONTFORK);
}
"""


def test_blocks_that_the_frozen_copy_lacks_cost_only_the_lost_ones(tmp_path):
    process = record(tmp_path, compile_text(PROGRAM, tmp_path / "hidden.c")).combined
    assert [caveat.kind for caveat in process.caveats] == [CaveatKind.PARTLY_SCANNED]
    assert "lost" not in process.measures and process.measures["held"].total_bytes == 1000 * 4196
