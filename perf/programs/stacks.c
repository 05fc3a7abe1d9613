// 2^LEVELS blocks of 100 bytes, each from its own path through LEVELS levels of two call sites.
// The outermost branch changes fastest, so a stack shares nothing with the one before it.
// Usage: stacks [LEVELS [wait]]
#include <stdlib.h>
#include <unistd.h>

void *volatile kept;
volatile int went_left, went_right; // work after each call keeps the two call sites apart

__attribute__((noinline)) static void descend(int levels, long path) {
    if (levels == 0) {
        kept = malloc(100);
    } else if (path & 1) {
        descend(levels - 1, path >> 1);
        went_left++;
    } else {
        descend(levels - 1, path >> 1);
        went_right++;
    }
}

int main(int argc, char **argv) {
    int levels = argc > 1 ? atoi(argv[1]) : 18;
    for (long path = 0; path < 1L << levels; path++)
        descend(levels, path);
    char line_end = '\n';
    if (argc > 2) // says that it is ready, and stays until its input ends
        return write(1, &line_end, 1) < 0 || read(0, &line_end, 1) < 0;
    return 0;
}
