// Allocates and frees 32 bytes from random paths, 120 levels deep, and at last keeps 1 MB from one more.
// Usage: tangle [STACKS]
#include <stdint.h>
#include <stdlib.h>

static uint64_t state = 88172645463325252u;
void *volatile kept;
volatile int went_left, went_right; // work after each call keeps the two call sites apart

__attribute__((noipa)) static void descend(int levels, size_t size) {
    state ^= state << 13, state ^= state >> 7, state ^= state << 17;
    if (levels == 0) {
        free(kept);
        kept = malloc(size);
    } else if (state >> 40 & 1) {
        descend(levels - 1, size);
        went_left++;
    } else {
        descend(levels - 1, size);
        went_right++;
    }
}

int main(int argc, char **argv) {
    for (long count = argc > 1 ? atol(argv[1]) : 200000; count > 0; count--)
        descend(120, 32);
    descend(120, 1000000);
    return !kept;
}
