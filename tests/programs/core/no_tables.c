// Built without unwind tables. `inner` is reached by two paths that end at the same stack pointer.
#include <stdlib.h>

void *volatile sink;

__attribute__((noipa)) void inner(size_t size) { sink = malloc(size); }
__attribute__((noipa)) void left(void) { inner(1000), sink = NULL; }
__attribute__((noipa)) void right(void) { inner(3000), sink = NULL; }

int main(void) {
    for (int round = 0; round < 1000; round++)
        left(), right();
}
